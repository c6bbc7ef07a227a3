/*
 * Merges the summaries of samples that were compared by workers.
 *
 * It runs the merge of nnpar_compare_samples() with a replay callback that looks up cached
 * responses. On a cache miss, the callback queues a request and assumes that the cause is
 * confirmed. The result of that round is discarded, and the next round starts over with more
 * responses.
 */
#include "compare/result/coverage.h"
#include "core/cleanup.h"
#include "jobs/distributed/summary.h"

#include <string.h>

/* One refutation makes the other replays of a cause unnecessary, so the first round is small. */
enum {
    FIRST_ROUND_REQUEST_COUNT = 32,
    REQUESTS_PER_RESPONSE = 8
};

typedef enum {
    UNRESOLVED,
    CONFIRMED,
    REFUTED
} outcome;

/* The replay outcomes of one proven cause, indexed by sample. */
typedef struct replay_outcomes {
    struct replay_outcomes *next;
    const np_finding_record *cause;
    uint8_t *outcomes;
} replay_outcomes;

typedef struct {
    nnpar_replay_request request;
    uint32_t checksum;
    uint8_t *outcome;
} pending_request;

struct nnpar_merger {
    np_fingerprinted_graph model;
    np_arena arena; /* ownership moves to the result */
    np_summary *summaries;
    size_t count;
    const nnpar_layer **worst_layers; /* by value, in the last stage */
    np_sample_rank rank;              /* highest in the last stage */
    replay_outcomes *outcome_lists;
    size_t response_count;
    pending_request *requests;
    size_t request_count;
    const nnpar_baseline *baseline;
    bool finished;
};

nnpar_status nnpar_merger_new(nnpar_context *ctx, const nnpar_graph *graph, nnpar_merger **out)
{
    NP_BEGIN(ctx, out, graph);
    nnpar_merger *merger;
    NP_NEW(ctx, merger, 1);
    merger->model =
        (np_fingerprinted_graph){np_graph_retain(graph), np_compute_graph_fingerprint(graph)};
    *out = merger;
    return NNPAR_OK;
}

void nnpar_merger_set_baseline(nnpar_merger *merger, const nnpar_baseline *baseline)
{
    merger->baseline = baseline;
}

static void clear_requests(nnpar_merger *merger)
{
    for (; merger->request_count > 0; merger->request_count--) {
        np_free((void *)merger->requests[merger->request_count - 1].request.message);
    }
}

void nnpar_merger_free(nnpar_merger *merger)
{
    if (merger) {
        clear_requests(merger);
        np_free(merger->requests);
        np_free(merger->summaries);
        np_free(merger->worst_layers);
        np_arena_clear(&merger->arena);
        nnpar_graph_free((nnpar_graph *)merger->model.graph);
        np_free(merger);
    }
}

/* Selects the layers that the merged report may show: those worse than in all earlier samples, and
 * the worst output. Drops the unpaired names unless this sample has the highest rank so far. */
static void select_layers(const nnpar_merger *merger, bool starts_stage,
                          nnpar_comparison *comparison, bool *layer_mask)
{
    const nnpar_layer *output = np_find_worst_output(comparison);
    for (size_t i = 0; i < comparison->layer_count; i++) {
        const nnpar_layer *layer = &comparison->layers[i].layer;
        const nnpar_layer *worst_layer =
            starts_stage ? nullptr : merger->worst_layers[layer->value->index];
        layer_mask[i] = !worst_layer || np_layer_is_worse(layer, worst_layer) || layer == output;
    }
    if (!starts_stage && np_get_sample_rank(comparison) <= merger->rank) {
        comparison->unpaired_count = 0;
    }
}

static void update_worst_layers(nnpar_merger *merger, bool starts_stage,
                                const nnpar_comparison *comparison)
{
    if (starts_stage) {
        memset(merger->worst_layers, 0,
               comparison->graph->value_count * sizeof *merger->worst_layers);
    }
    np_sample_rank rank = np_get_sample_rank(comparison);
    merger->rank = starts_stage ? rank : NP_MAX(merger->rank, rank);
    for (size_t i = 0; i < comparison->layer_count; i++) {
        const nnpar_layer *layer = &comparison->layers[i].layer;
        const nnpar_layer **worst_layer = &merger->worst_layers[layer->value->index];
        *worst_layer =
            !*worst_layer || np_layer_is_worse(layer, *worst_layer) ? layer : *worst_layer;
    }
}

/* Deep-copies the selected layers into the merger's arena, by serializing and deserializing. */
static nnpar_status copy_summary(nnpar_context *ctx, nnpar_merger *merger, np_summary *summary,
                                 const bool *layer_mask, np_summary *copy)
{
    NP_AUTO_FREE void *message = nullptr;
    size_t size;
    np_serializer serializer = np_begin_writing_message(ctx, &merger->model, NP_MESSAGE_SUMMARY);
    np_serialize_summary(&serializer, summary, layer_mask);
    NP_TRY(np_finish_writing_message(&serializer, &message, &size));
    NP_TRY(
        np_begin_reading_message(ctx, &merger->model, message, size, &merger->arena, &serializer));
    *copy = (np_summary){};
    np_serialize_summary(&serializer, copy, nullptr);
    return np_finish_reading_message(&serializer);
}

/* Coverage requires all layers of `complete`, and `copy` has only a subset. */
static nnpar_status store_coverage(nnpar_context *ctx, nnpar_merger *merger,
                                   const nnpar_comparison *complete, nnpar_comparison *copy)
{
    size_t size = complete->graph->node_count * sizeof(bool);
    const bool *previous =
        merger->count > 0 ? merger->summaries[merger->count - 1].comparison->unverified : nullptr;
    NP_AUTO_FREE bool *unverified = nullptr;
    NP_TRY(np_find_unverified_nodes(ctx, complete, &unverified));
    copy->unverified = previous && memcmp(previous, unverified, size) == 0
                           ? previous
                           : np_arena_copy(ctx, &merger->arena, unverified, size);
    return copy->unverified ? NNPAR_OK : np_get_allocation_status(ctx);
}

static nnpar_status add_summary(nnpar_merger *merger, np_serializer *serializer)
{
    nnpar_context *ctx = serializer->ctx;
    np_summary summary = {0};
    np_serialize_summary(serializer, &summary, nullptr);
    if (!summary.comparison) {
        return serializer->status;
    }
    np_serializer_check(serializer, summary.comparison->layer_count > 0);
    NP_TRY(np_finish_reading_message(serializer));
    if (merger->outcome_lists) {
        return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                       "cannot add a summary after replays were requested; add all summaries "
                       "before nnpar_merger_finish()");
    }
    const np_summary *last = merger->count > 0 ? &merger->summaries[merger->count - 1] : nullptr;
    if (last && last->comparison->tier != summary.comparison->tier) {
        return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                       "summary has tier %d, expected tier %d as in the previous summaries; use "
                       "the same options on every machine",
                       (int)summary.comparison->tier, (int)last->comparison->tier);
    }
    bool starts_stage = !last || strcmp(last->stage, summary.stage) != 0;
    bool *layer_mask;
    NP_ARENA_NEW(ctx, serializer->arena, layer_mask, summary.comparison->layer_count);
    NP_RESERVE(ctx, merger->worst_layers, serializer->graph->value_count);
    NP_RESERVE(ctx, merger->summaries, merger->count + 1);
    select_layers(merger, starts_stage, summary.comparison, layer_mask);
    NP_TRY(copy_summary(ctx, merger, &summary, layer_mask, &merger->summaries[merger->count]));
    NP_TRY(store_coverage(ctx, merger, summary.comparison,
                          merger->summaries[merger->count].comparison));
    update_worst_layers(merger, starts_stage, merger->summaries[merger->count++].comparison);
    return NNPAR_OK;
}

static nnpar_status add_response(nnpar_merger *merger, np_serializer *serializer)
{
    np_response response = {0};
    np_serialize_response(serializer, &response);
    NP_TRY(np_finish_reading_message(serializer));
    if (response.index >= merger->request_count ||
        response.checksum != merger->requests[response.index].checksum) {
        return NP_FAIL(
            serializer->ctx, NNPAR_INVALID_ARGUMENT,
            "response %zu matches none of the %zu pending requests; add each response to "
            "the merger that issued the request, before finishing again",
            response.index, merger->request_count);
    }
    uint8_t *cached_outcome = merger->requests[response.index].outcome;
    merger->response_count += *cached_outcome == UNRESOLVED;
    *cached_outcome = response.is_confirmed && *cached_outcome != REFUTED ? CONFIRMED : REFUTED;
    return NNPAR_OK;
}

static nnpar_status add_message(nnpar_merger *merger, np_serializer *serializer)
{
    if (serializer->kind == NP_MESSAGE_REQUEST) {
        return NP_FAIL(
            serializer->ctx, NNPAR_INVALID_ARGUMENT,
            "message is a request, expected a summary or a response; pass the request to "
            "nnpar_sample_replay()");
    }
    return serializer->kind == NP_MESSAGE_SUMMARY ? add_summary(merger, serializer)
                                                  : add_response(merger, serializer);
}

nnpar_status nnpar_merger_add(nnpar_context *ctx, nnpar_merger *merger, const void *message,
                              size_t size)
{
    NP_REQUIRE(ctx, merger && message && !merger->finished);
    NP_CLEANUP(np_arena_clear) np_arena scratch = {};
    np_serializer serializer;
    NP_TRY(np_begin_reading_message(ctx, &merger->model, message, size, &scratch, &serializer));
    return add_message(merger, &serializer);
}

/* `comparison_set` is the first member, so that the replay callback can downcast it. */
typedef struct {
    np_comparison_set comparison_set;
    nnpar_merger *merger;
    np_sample_result *samples;
} merge_round;

static nnpar_status find_or_add_outcomes(nnpar_context *ctx, nnpar_merger *merger,
                                         const np_finding_record *cause, replay_outcomes **out)
{
    for (*out = merger->outcome_lists; *out; *out = (*out)->next) {
        if ((*out)->cause == cause) {
            return NNPAR_OK;
        }
    }
    NP_ARENA_NEW(ctx, &merger->arena, *out, 1);
    **out = (replay_outcomes){merger->outcome_lists, cause};
    NP_ARENA_NEW(ctx, &merger->arena, (*out)->outcomes, merger->count);
    merger->outcome_lists = *out;
    return NNPAR_OK;
}

static nnpar_status add_request(nnpar_context *ctx, nnpar_merger *merger,
                                const replay_outcomes *entry, size_t source, size_t destination)
{
    const np_summary *summaries = merger->summaries;
    np_request request = {merger->request_count, summaries[source],
                          (size_t)(entry->cause - summaries[source].comparison->findings),
                          summaries[destination]};
    NP_RESERVE(ctx, merger->requests, merger->request_count + 1);
    void *message;
    size_t size;
    np_serializer serializer = np_begin_writing_message(ctx, &merger->model, NP_MESSAGE_REQUEST);
    np_serialize_request(&serializer, &request);
    NP_TRY(np_finish_writing_message(&serializer, &message, &size));
    merger->requests[merger->request_count++] =
        (pending_request){{sizeof(nnpar_replay_request), source, destination, message, size},
                          serializer.checksum,
                          &entry->outcomes[destination]};
    return NNPAR_OK;
}

static nnpar_status look_up_replay_outcome(np_comparison_set *comparison_set,
                                           const np_sample_result *source,
                                           const np_finding_record *cause,
                                           const np_sample_result *destination, bool *is_confirmed)
{
    const merge_round *round = (const merge_round *)comparison_set;
    nnpar_merger *merger = round->merger;
    size_t index = (size_t)(destination - round->samples);
    replay_outcomes *entry;
    NP_TRY(find_or_add_outcomes(comparison_set->ctx, merger, cause, &entry));
    *is_confirmed = entry->outcomes[index] != REFUTED;
    bool has_capacity = merger->request_count <
                        FIRST_ROUND_REQUEST_COUNT + REQUESTS_PER_RESPONSE * merger->response_count;
    return entry->outcomes[index] == UNRESOLVED && has_capacity
               ? add_request(comparison_set->ctx, merger, entry, (size_t)(source - round->samples),
                             index)
               : NNPAR_OK;
}

static nnpar_status run_merge_round(merge_round *round, nnpar_comparison **result)
{
    nnpar_merger *merger = round->merger;
    NP_NEW(round->comparison_set.ctx, round->samples, merger->count);
    for (size_t i = 0; i < merger->count; i++) {
        const np_summary *summary = &merger->summaries[i];
        round->samples[i] =
            (np_sample_result){summary->name, .comparison = summary->comparison, summary->stage};
    }
    NP_TRY(np_merge_sample_results(&round->comparison_set, round->samples, merger->count, result));
    if (merger->request_count > 0) {
        return NNPAR_OK;
    }
    /* The result points into the summaries, so a view takes ownership of their arena. */
    NP_TRY(np_comparison_set_create_view(&round->comparison_set, *result, result));
    (*result)->arena = merger->arena;
    merger->arena = (np_arena){0};
    merger->finished = true;
    return NNPAR_OK;
}

nnpar_status nnpar_merger_finish(nnpar_context *ctx, nnpar_merger *merger, nnpar_comparison **out)
{
    NP_BEGIN(ctx, out, merger && merger->count > 0 && !merger->finished);
    clear_requests(merger);
    nnpar_task_options tasks = {sizeof tasks, .baseline = merger->baseline};
    merge_round round = {
        {.ctx = ctx, .options.tasks = &tasks, .replay_remotely = look_up_replay_outcome}, merger};
    nnpar_comparison *result = nullptr;
    nnpar_status status = run_merge_round(&round, &result);
    np_free(round.samples);
    if (status == NNPAR_OK && !merger->finished) {
        np_comparison_set_clear(&round.comparison_set);
        return NNPAR_OK;
    }
    clear_requests(merger);
    return np_comparison_set_end(&round.comparison_set, status, result, out);
}

const nnpar_replay_request *nnpar_merger_request(const nnpar_merger *merger, size_t index)
{
    return index < merger->request_count ? &merger->requests[index].request : nullptr;
}
