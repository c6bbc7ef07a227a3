/* Implements the worker of a distributed comparison: summarizes a sample, or replays a cause on it.
 */
#include "core/cleanup.h"
#include "jobs/distributed/summary.h"
#include "jobs/samples/converted_sample.h"

#include <string.h>

typedef struct {
    np_comparison_set comparison_set;
    nnpar_sample sample;
    np_fingerprinted_graph model;
    np_converted_run *converted_run;
    np_sample_result result; /* its comparison is NULL until compare_sample() */
} worker;

static void clear_worker(worker *state)
{
    np_comparison_set_clear(&state->comparison_set);
    np_free_converted_run(state->converted_run);
}

static nnpar_status initialize_worker(nnpar_context *ctx, const nnpar_sample *sample,
                                      const nnpar_compare_options *options, worker *state)
{
    NP_TRY(np_comparison_set_begin(ctx, options, &state->comparison_set));
    state->comparison_set.options.keep_pictures = false;
    NP_TRY(np_import_struct(ctx, &state->sample, sizeof state->sample, sample));
    NP_REQUIRE(ctx, state->sample.feed && state->sample.dump);
    state->comparison_set.is_data_set = true;
    state->comparison_set.reads_decisions = !state->sample.dump->converted;
    const nnpar_graph *graph = state->sample.feed->graph;
    state->model = (np_fingerprinted_graph){graph, np_compute_graph_fingerprint(graph)};
    state->result = (np_sample_result){.feed = state->sample.feed, .dump = state->sample.dump};
    return NNPAR_OK;
}

/* The sample's label ends with that of the file's stage. */
static nnpar_status select_file_stage(const worker *state, size_t *out)
{
    const nnpar_converted_model *model = state->sample.dump->converted;
    const char *label = state->sample.stage ? state->sample.stage : "";
    for (*out = 0; *out < model->stage_count; (*out)++) {
        if (model->stage_count == 1 || np_ends_with(label, model->stage_labels[*out])) {
            return NNPAR_OK;
        }
    }
    return np_prefix_path(
        state->comparison_set.ctx, state->sample.dump->path,
        NP_FAIL(state->comparison_set.ctx, NNPAR_INVALID_ARGUMENT,
                "the file has %zu stages, and the sample's `stage` is '%s'; expected "
                "it to end with one of their labels, such as '%s'",
                model->stage_count, label, model->stage_labels[0]));
}

/* Sets `state->result`, unless that was done before. */
static nnpar_status compare_sample(worker *state)
{
    np_sample_result *result = &state->result;
    if (result->comparison) {
        return NNPAR_OK;
    }
    if (!result->dump->converted) {
        return np_comparison_set_compare(&state->comparison_set, result->feed, result->dump, 1,
                                         nullptr, &result->comparison);
    }
    np_converted_request request = {
        .feed = result->feed, .source = result->dump, .compares_parameters = true};
    NP_TRY(select_file_stage(state, &request.stage_index));
    return np_compare_converted_sample(&state->comparison_set, request, 1, &state->converted_run,
                                       result);
}

static nnpar_status summarize_sample(worker *state, void **out, size_t *size)
{
    nnpar_context *ctx = state->comparison_set.ctx;
    np_summary summary = {state->sample.name, state->sample.stage,
                          np_compute_feed_fingerprint(state->sample.feed)};
    NP_TRY(compare_sample(state));
    NP_TRY(np_summarize_sample_outputs(&state->comparison_set, &state->result));
    summary.comparison = state->result.comparison;
    bool *layer_mask;
    NP_ARENA_NEW(ctx, &state->comparison_set.arena, layer_mask, summary.comparison->layer_count);
    memset(layer_mask, true, summary.comparison->layer_count * sizeof *layer_mask);
    np_serializer serializer = np_begin_writing_message(ctx, &state->model, NP_MESSAGE_SUMMARY);
    np_serialize_summary(&serializer, &summary, layer_mask);
    return np_finish_writing_message(&serializer, out, size);
}

nnpar_status nnpar_sample_summarize(nnpar_context *ctx, const nnpar_sample *sample,
                                    const nnpar_compare_options *options, void **out, size_t *size)
{
    NP_BEGIN(ctx, out, sample && size);
    NP_CLEANUP(clear_worker) worker state = {};
    NP_TRY(initialize_worker(ctx, sample, options, &state));
    return summarize_sample(&state, out, size);
}

/* The description of a fitted hypothesis is not compared: its last digits are machine-dependent. */
static bool is_same_proof(const np_finding_record *recomputed, const np_finding_record *received)
{
    return recomputed->finding.proven && recomputed->finding.output == received->finding.output &&
           strcmp(recomputed->finding.cause, received->finding.cause) == 0 &&
           (np_is_fitted(&received->hypothesis)
                ? np_is_fitted(&recomputed->hypothesis)
                : strcmp(recomputed->finding.detail, received->finding.detail) == 0);
}

/* Copies the runnable hypothesis from a repeated comparison into a deserialized finding. */
static nnpar_status restore_proven_hypothesis(nnpar_context *ctx, const nnpar_comparison *repeated,
                                              const np_summary *summary,
                                              np_finding_record *received)
{
    for (size_t i = 0; i < repeated->finding_count; i++) {
        if (is_same_proof(&repeated->findings[i], received)) {
            received->hypothesis = repeated->findings[i].hypothesis;
            received->repeated_hypotheses = repeated->findings[i].repeated_hypotheses;
            received->finding.repeated_nodes = repeated->findings[i].finding.repeated_nodes;
            received->finding.repeated_node_count =
                repeated->findings[i].finding.repeated_node_count;
            received->at_output_decoding = repeated->findings[i].at_output_decoding;
            return NNPAR_OK;
        }
    }
    return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                   "%s proved %s at '%s' before, but not in the repeated comparison; use the same "
                   "input, dump and options each time, or increase the search time limit",
                   summary->name ? summary->name : "a sample", received->finding.cause,
                   received->finding.output->name);
}

/* The sample is compared again only if it has proven faults other than `fault`. */
static nnpar_status restore_other_hypotheses(worker *state, const np_summary *destination,
                                             const nnpar_finding *fault)
{
    for (size_t i = 0; i < destination->comparison->finding_count; i++) {
        np_finding_record *received = &destination->comparison->findings[i];
        if (received->finding.proven && !np_is_same_fault(&received->finding, fault)) {
            NP_TRY(compare_sample(state));
            NP_TRY(restore_proven_hypothesis(state->comparison_set.ctx, state->result.comparison,
                                             destination, received));
        }
    }
    return NNPAR_OK;
}

/* A converted model's comparison has all stages of its file. */
static const nnpar_comparison *find_stage(const nnpar_comparison *proof, const np_summary *source)
{
    for (size_t i = 0; i < proof->stage_count; i++) {
        if (np_ends_with(source->stage, proof->stages[i].label)) {
            return proof->stages[i].comparison;
        }
    }
    return proof;
}

static nnpar_status replay_cause(worker *state, const nnpar_comparison *proof,
                                 const np_request *request, bool *is_confirmed)
{
    nnpar_context *ctx = state->comparison_set.ctx;
    NP_REQUIRE(ctx, proof->graph == state->model.graph);
    uint32_t fingerprint = np_compute_feed_fingerprint(state->sample.feed);
    if (request->destination.input_fingerprint != fingerprint) {
        return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                       "input fingerprint %08x differs from %08x in the summary of %s; a sample "
                       "must be identical each time it is loaded",
                       (unsigned)fingerprint, (unsigned)request->destination.input_fingerprint,
                       request->destination.name ? request->destination.name : "the sample");
    }
    np_finding_record *cause = &request->source.comparison->findings[request->finding_index];
    NP_TRY(restore_proven_hypothesis(ctx, find_stage(proof, &request->source), &request->source,
                                     cause));
    NP_TRY(restore_other_hypotheses(state, &request->destination, &cause->finding));
    /* A converted model has no dump until it is run, and its pairs are revised. */
    NP_TRY(state->sample.dump->converted ? compare_sample(state) : NNPAR_OK);
    np_sample_result sample_result = state->result;
    sample_result.comparison = request->destination.comparison;
    return np_replay_cause(&state->comparison_set, &sample_result, cause, is_confirmed);
}

static nnpar_status handle_request(worker *state, const nnpar_comparison *proof,
                                   const np_bytes *message, void **out, size_t *size)
{
    nnpar_context *ctx = state->comparison_set.ctx;
    np_serializer serializer;
    NP_TRY(np_begin_reading_message(ctx, &state->model, message->data, message->size,
                                    &state->comparison_set.arena, &serializer));
    if (serializer.kind != NP_MESSAGE_REQUEST) {
        return NP_FAIL(
            ctx, NNPAR_INVALID_ARGUMENT,
            "message is a summary or a response, expected a request; pass the message to "
            "nnpar_merger_add()");
    }
    np_request request = {0};
    np_serialize_request(&serializer, &request);
    NP_TRY(np_finish_reading_message(&serializer));
    np_response response = {request.index, serializer.checksum};
    NP_TRY(replay_cause(state, proof, &request, &response.is_confirmed));
    serializer = np_begin_writing_message(ctx, &state->model, NP_MESSAGE_RESPONSE);
    np_serialize_response(&serializer, &response);
    return np_finish_writing_message(&serializer, out, size);
}

nnpar_status nnpar_sample_replay(nnpar_context *ctx, const nnpar_sample *sample,
                                 const nnpar_compare_options *options,
                                 const nnpar_comparison *proof, const void *request,
                                 size_t request_size, void **out, size_t *size)
{
    NP_BEGIN(ctx, out, sample && proof && request && size);
    NP_CLEANUP(clear_worker) worker state = {};
    NP_TRY(initialize_worker(ctx, sample, options, &state));
    return handle_request(&state, proof, &(np_bytes){request, request_size}, out, size);
}
