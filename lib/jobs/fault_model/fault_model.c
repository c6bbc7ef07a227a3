/* Builds the fault model: the model with the proven causes applied. A cause is included only if the
 * edited model computes the same tensors as a replay of the hypotheses. */
#include "jobs/fault_model/fault_model.h"

#include "core/cleanup.h"
#include "faults/input_transform_record.h"
#include "kernels/metrics.h"

#include <math.h>

/* The edit and the replay differ only in the order of float32 operations. */
static constexpr double max_relative_error = 1e-4;

static nnpar_status require_same_tensor(nnpar_context *ctx, const char *name,
                                        const nnpar_tensor *expected, const nnpar_tensor *actual)
{
    NP_CLEANUP(np_difference_clear) np_difference difference = {};
    if (np_sequence_get_items(expected)) {
        return NNPAR_OK;
    }
    bool is_equal = actual && actual->dtype == expected->dtype &&
                    np_are_shapes_equal(&actual->shape, &expected->shape);
    NP_TRY(is_equal ? np_measure_difference(ctx, expected, actual, &difference) : NNPAR_OK);
    if (is_equal && difference.nonfinite_mismatches == 0 &&
        sqrt(difference.total.error) <= max_relative_error * sqrt(difference.total.reference)) {
        return NNPAR_OK;
    }
    return NP_FAIL(ctx, NNPAR_UNSUPPORTED,
                   "standard ONNX operators don't reproduce its replay at the tensor '%s'", name);
}

typedef struct {
    nnpar_context *ctx;
    const nnpar_tensor **expected; /* by value of the fault model; NULL if it is not checked */
} verifier;

/* Substitutes the replay's tensor, so that later nodes can't amplify a rounding difference. */
static nnpar_status verify_tensor(void *user, const nnpar_value *value, nnpar_tensor **slot)
{
    const verifier *state = user;
    const nnpar_tensor *expected = NP_STEAL(state->expected[value->index]);
    if (expected) {
        NP_TRY(require_same_tensor(state->ctx, value->name, expected, *slot));
        np_tensor_replace(slot, nnpar_tensor_retain(expected));
    }
    return NNPAR_OK;
}

static void expect_tensor(const verifier *state, const nnpar_graph *graph, const char *name,
                          const nnpar_tensor *tensor)
{
    const nnpar_value *value = name ? nnpar_graph_find_value(graph, name) : nullptr;
    if (value) {
        state->expected[value->index] = tensor;
    }
}

static nnpar_status verify_fault_model(np_fault_replay *replay, const nnpar_graph *graph)
{
    const nnpar_graph *original = replay->feed->graph;
    verifier state = {replay->ctx};
    NP_ARENA_NEW(replay->ctx, &replay->arena, state.expected, graph->value_count);
    for (size_t i = 0; i < original->value_count; i++) {
        const np_applied_fault *faults[] = {replay->faults[i].computation,
                                            replay->faults[i].decoding};
        if (original->values[i]->is_output) {
            expect_tensor(&state, graph, original->values[i]->name, replay->run.values[i]);
        }
        for (size_t k = 0; k < NP_COUNT(faults); k++) {
            if (faults[k]) {
                expect_tensor(&state, graph, faults[k]->name, faults[k]->replayed);
            }
        }
    }
    NP_CLEANUP(np_partial_run_clear) np_partial_run run = {};
    NP_TRY(np_begin_materialized_run(replay->ctx, graph, replay->feed, replay->tier, &run));
    NP_TRY(np_partial_run_execute(&run, verify_tensor, &state));
    for (size_t i = 0; i < graph->value_count; i++) {
        /* No step computed these: they are constant, or an added node is unsupported. */
        NP_TRY(state.expected[i] ? require_same_tensor(replay->ctx, graph->values[i]->name,
                                                       state.expected[i], run.values[i])
                                 : NNPAR_OK);
    }
    return NNPAR_OK;
}

typedef struct {
    nnpar_context *ctx;
    const nnpar_feed *feed;
    nnpar_comparison *comparison;
    np_fault_model_record *record;
} model_builder;

/* Builds and verifies the model with the causes that the record marks as applied. */
static nnpar_status build_model(const model_builder *builder, nnpar_graph **out)
{
    const nnpar_comparison *comparison = builder->comparison;
    NP_CLEANUP(np_fault_replay_clear)
    np_fault_replay replay = {builder->ctx, builder->feed, comparison->tier};
    NP_AUTO(graph) *graph = nullptr;
    for (size_t i = 0; i < comparison->finding_count; i++) {
        NP_TRY(builder->record->causes[i].is_applied
                   ? np_add_replayed_finding(&replay, &comparison->findings[i])
                   : NNPAR_OK);
    }
    if (!replay.faults) {
        return NNPAR_OK;
    }
    NP_TRY(np_replay_faults(&replay));
    NP_TRY(np_apply_fault_edits(&replay, &graph));
    NP_TRY(verify_fault_model(&replay, graph));
    nnpar_graph_free(*out);
    *out = NP_STEAL(graph);
    return NNPAR_OK;
}

/* Adds one cause at a time, and records why those that fail are left out. */
static nnpar_status build_model_incrementally(const model_builder *builder, nnpar_graph **out)
{
    nnpar_context *ctx = builder->ctx;
    nnpar_comparison *comparison = builder->comparison;
    np_fault_model_cause *causes = builder->record->causes;
    for (size_t i = 0; i < comparison->finding_count; i++) {
        causes[i].is_applied = false;
    }
    for (size_t i = 0; i < comparison->finding_count; i++) {
        causes[i].is_applied = comparison->findings[i].finding.proven;
        nnpar_status status = causes[i].is_applied ? build_model(builder, out) : NNPAR_OK;
        if (np_is_local_failure(status)) {
            causes[i].is_applied = false;
            NP_ALLOCATED(ctx, causes[i].reason,
                         np_arena_copy_string(ctx, &comparison->arena, nnpar_context_message(ctx)));
        } else {
            NP_TRY(status);
        }
    }
    return NNPAR_OK;
}

nnpar_status nnpar_build_fault_model(nnpar_context *ctx, const nnpar_feed *feed,
                                     nnpar_comparison *comparison, nnpar_graph **out)
{
    NP_BEGIN(ctx, out, feed && comparison);
    NP_REQUIRE(ctx, feed->graph == comparison->graph);
    feed = comparison->generated_feed ? comparison->generated_feed : feed;
    NP_AUTO(feed) *transformed = nullptr;
    NP_AUTO(graph) *graph = nullptr;
    NP_TRY(np_transform_feed(ctx, feed, &transformed));
    model_builder builder = {ctx, comparison->is_input_as_given ? feed : transformed, comparison};
    NP_ARENA_NEW(ctx, &comparison->arena, builder.record, 1);
    NP_ARENA_NEW(ctx, &comparison->arena, builder.record->causes, comparison->finding_count);
    for (size_t i = 0; i < comparison->finding_count; i++) {
        builder.record->causes[i].is_applied = comparison->findings[i].finding.proven;
    }
    nnpar_status status = build_model(&builder, &graph);
    NP_TRY(np_is_local_failure(status) ? build_model_incrementally(&builder, &graph) : status);
    builder.record->opset = graph ? nnpar_graph_opset(graph, "") : 0;
    comparison->fault_model = builder.record;
    *out = NP_STEAL(graph);
    return NNPAR_OK;
}
