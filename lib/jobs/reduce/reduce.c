/* Searches for a minimal reproducer. Grows a region from the faulty node until the fault occurs on
 * random data, then removes nodes and reduces dimensions while the fault persists. */
#include "jobs/reduce/reduce.h"

#include "core/cleanup.h"
#include "core/clock.h"
#include "core/limits.h"
#include "dumps/container/dump.h"
#include "faults/input_transform_record.h"
#include "jobs/live/rejection.h"

#include <math.h>
#include <string.h>
#include <strings.h>

/* A nondeterministic engine may be correct by chance. */
constexpr int nondeterministic_run_count = 4;
constexpr size_t default_distribution_count = 3;
constexpr double proof_timeout_seconds = 10;

/* The extreme amplitudes are only for overflow faults; otherwise they would cause an overflow. */
static const np_input_distribution distributions[] = {{1},         {1, true}, {8},
                                                      {300, true}, {1e5},     {1e-6}};

typedef struct {
    nnpar_context *ctx;
    nnpar_reduce_options options;
    np_engine engine; /* `run` is NULL when reducing from a dump */
    nnpar_reproducer *result;
    const np_finding_record *record;
    const char *cause; /* required proven cause, or NULL for any divergence */
    np_analysis analysis;
    np_partial_run reference;
    np_region_spec region;
    bool *saved_members; /* scratch copy of the region's node mask */
    double deadline;
} reducer;

static bool is_confirmed(const reducer *r)
{
    return r->result->confirmation != NNPAR_UNCONFIRMED;
}

static bool is_same_fault(const reducer *r, const nnpar_finding *finding)
{
    if (!finding || !r->cause) {
        /* A value mismatch does not reproduce a shape mismatch, or vice versa. */
        return finding && (finding->layer->isolated || !r->record->finding.layer->isolated);
    }
    bool reproduces = strcmp(finding->cause, r->cause) == 0;
    for (size_t i = 0; i < finding->alternative_count; i++) {
        reproduces = reproduces || strcmp(finding->alternatives[i]->cause, r->cause) == 0;
    }
    return finding->proven && reproduces;
}

static nnpar_status compare_candidate(reducer *r, np_reproducer_candidate *candidate,
                                      const np_engine_outputs *actual, bool *reproduces)
{
    NP_AUTO(dump) *dump = nullptr;
    nnpar_compare_options options = {sizeof options, r->options.tier,
                                     r->cause ? proof_timeout_seconds : -1};
    /* Without a runner, the outputs are a float32 replay, not the target's. */
    if (r->engine.runner.run) {
        options.precision = r->options.precision;
        options.min_sqnr_db = r->options.min_sqnr_db;
    }
    nnpar_comparison_free(candidate->comparison);
    candidate->comparison = nullptr;
    NP_TRY(np_engine_outputs_create_dump(r->ctx, actual, true, &dump));
    nnpar_status status =
        nnpar_compare(r->ctx, candidate->reference.feed, dump, &options, &candidate->comparison);
    *reproduces =
        status == NNPAR_OK && is_same_fault(r, np_get_first_finding(candidate->comparison));
    return status;
}

static nnpar_status test_candidate(reducer *r, np_reproducer_candidate *candidate, bool *reproduces)
{
    NP_TRY(np_build_reproducer_candidate(r->ctx, &r->region, r->options.tier, candidate));
    if (is_confirmed(r) && np_has_oversized_reflect_pad(candidate)) {
        return NNPAR_OK;
    }
    NP_TRY(r->cause ? np_predict_faulty_outputs(r->record, &r->region, candidate) : NNPAR_OK);
    if (!r->engine.runner.run) {
        return candidate->predicted.tensors
                   ? compare_candidate(r, candidate, &candidate->predicted, reproduces)
                   : NNPAR_OK;
    }
    int run_count =
        r->result->comparison->engine->is_nondeterministic ? nondeterministic_run_count : 1;
    for (int i = 0; i < run_count && !*reproduces; i++) {
        NP_TRY(np_engine_run(&r->engine, candidate->reference.feed, &candidate->observed));
        NP_TRY(compare_candidate(r, candidate, &candidate->observed, reproduces));
    }
    return NNPAR_OK;
}

/* Keeps the candidate if it reproduces the fault. A rejected model counts as not reproducing. */
static nnpar_status try_region(reducer *r, bool *reproduces)
{
    np_reproducer_candidate candidate = {0};
    *reproduces = false;
    nnpar_status status = test_candidate(r, &candidate, reproduces);
    if (*reproduces) {
        np_reproducer_candidate_clear(&r->result->candidate);
        r->result->candidate = candidate;
        r->result->confirmation =
            r->engine.runner.run ? NNPAR_CONFIRMED_BY_RUNNER : NNPAR_CONFIRMED_BY_REPLAY;
    } else {
        np_reproducer_candidate_clear(&candidate);
    }
    bool is_rejected = np_is_local_failure(status) || status == NNPAR_CALLBACK_FAILED ||
                       status == NNPAR_NOTHING_COMPARED || np_is_too_large(r->ctx, status);
    return is_rejected ? NNPAR_OK : status;
}

static nnpar_status try_distributions(reducer *r, bool keeps_data)
{
    np_cause_kind kind = np_find_cause_kind(r->record->finding.cause);
    size_t count = kind == NP_CAUSE_PRECISION_OVERFLOW || kind == NP_CAUSE_PRECISION_ACCUMULATOR
                       ? NP_COUNT(distributions)
                       : default_distribution_count;
    bool reproduces = false;
    for (size_t i = 0; i < (keeps_data ? 1 : count) && !reproduces; i++) {
        r->region.distribution = keeps_data ? (np_input_distribution){0} : distributions[i];
        NP_TRY(try_region(r, &reproduces));
    }
    return NNPAR_OK;
}

/* Returns true if `node` was added. Nodes with constant outputs are folded and never added. */
static bool add_node_to_region(reducer *r, const nnpar_node *node)
{
    const nnpar_value *first_output = node ? np_node_get_first_output(node) : nullptr;
    if (!first_output || r->region.members[node->index] ||
        !r->reference.runnable[first_output->index] ||
        r->analysis.values[first_output->index].origin != NP_FROM_DATA) {
        return false;
    }
    r->region.members[node->index] = true;
    return true;
}

/* For a fault at a graph input, the region starts at the input's first consumer. */
static void reset_region_to_faulty_node(reducer *r)
{
    const nnpar_finding *finding = &r->record->finding;
    const nnpar_node *node = finding->node ? finding->node : finding->output->consumers[0];
    memset(r->region.members, 0, r->analysis.graph->node_count);
    r->region.members[node->index] = true;
    /* A roll may be written as a Concat of Slices. */
    bool is_roll = np_node_is_op(node, "Concat") &&
                   np_find_cause_kind(finding->cause) == NP_CAUSE_GATHER_SHIFT;
    for (size_t i = 0; is_roll && i < node->input_count; i++) {
        add_node_to_region(r, node->inputs[i]->producer);
    }
    const nnpar_value *extra_operand = r->record->hypothesis.extra_operand;
    add_node_to_region(r, extra_operand ? extra_operand->producer : nullptr);
}

static bool add_candidate_nodes(reducer *r)
{
    bool grew = false;
    for (size_t i = 0; i < r->record->finding.suspect_count; i++) {
        grew |= add_node_to_region(r, r->record->finding.suspects[i]);
    }
    return grew;
}

/* Engines fuse a node with the DequantizeLinear and QuantizeLinear nodes around it. */
static void add_quantized_group(reducer *r, const nnpar_node *node)
{
    node = np_node_is_op(node, "QuantizeLinear") ? node->inputs[0]->producer : node;
    bool is_quantized = false;
    for (size_t i = 0; node && i < node->input_count; i++) {
        const nnpar_node *producer = node->inputs[i] ? node->inputs[i]->producer : nullptr;
        if (np_node_is_op(producer, "DequantizeLinear")) {
            add_node_to_region(r, producer);
            is_quantized = true;
        }
    }
    if (is_quantized) {
        add_node_to_region(r, node);
        const nnpar_node *consumer = np_get_sole_consumer(np_node_get_first_output(node));
        add_node_to_region(r, np_node_is_op(consumer, "QuantizeLinear") ? consumer : nullptr);
    }
}

/* Only a runner can show that a node is faulty in isolation, so without its confirmation the region
 * keeps the nodes that the engine may have fused. A tensor.* cause describes only their result. */
static void reset_region_to_fused_nodes(reducer *r)
{
    const nnpar_finding *finding = &r->record->finding;
    np_cause_kind kind = np_find_cause_kind(finding->cause);
    reset_region_to_faulty_node(r);
    add_quantized_group(r, finding->node);
    if (!finding->proven ||
        (kind >= NP_CAUSE_TENSOR_PERMUTATION && kind <= NP_CAUSE_TENSOR_REINTERPRET)) {
        add_candidate_nodes(r);
    }
}

static bool add_node_neighbors(reducer *r, const nnpar_node *node)
{
    bool grew = false;
    for (size_t i = 0; i < node->read_count; i++) {
        grew |= node->inputs[i] && add_node_to_region(r, node->inputs[i]->producer);
    }
    for (size_t i = 0; i < node->output_count; i++) {
        for (size_t k = 0; node->outputs[i] && k < node->outputs[i]->consumer_count; k++) {
            grew |= add_node_to_region(r, node->outputs[i]->consumers[k]);
        }
    }
    return grew;
}

static bool add_neighbors_within(reducer *r, size_t distance)
{
    const nnpar_graph *graph = r->analysis.graph;
    bool grew = false;
    for (size_t step = 0; step < NP_MIN(distance, graph->node_count); step++) {
        memcpy(r->saved_members, r->region.members, graph->node_count);
        for (size_t n = 0; n < graph->node_count; n++) {
            grew |= r->saved_members[n] && add_node_neighbors(r, graph->nodes[n]);
        }
    }
    return grew;
}

static nnpar_status grow_region(reducer *r, bool keeps_data)
{
    if (!r->engine.runner.run) {
        reset_region_to_fused_nodes(r);
        return try_distributions(r, keeps_data);
    }
    reset_region_to_faulty_node(r);
    NP_TRY(try_distributions(r, keeps_data));
    NP_TRY(!is_confirmed(r) && add_candidate_nodes(r) ? try_distributions(r, keeps_data)
                                                      : NNPAR_OK);
    for (size_t distance = 1; !is_confirmed(r) && add_neighbors_within(r, distance);
         distance *= 8) {
        NP_TRY(try_distributions(r, keeps_data));
    }
    return NNPAR_OK;
}

static bool is_before_deadline(const reducer *r)
{
    return np_get_seconds() < r->deadline;
}

/* Tests the region with `count` nodes removed, starting at its node `first`. */
static nnpar_status try_removing_nodes(reducer *r, size_t first, size_t count, bool *reproduces)
{
    size_t node_count = r->analysis.graph->node_count;
    memcpy(r->saved_members, r->region.members, node_count);
    for (size_t n = 0, seen = 0; n < node_count; n++) {
        r->region.members[n] = r->saved_members[n] && (seen < first || seen >= first + count);
        seen += r->saved_members[n];
    }
    NP_TRY(try_region(r, reproduces));
    if (!*reproduces) {
        memcpy(r->region.members, r->saved_members, node_count);
    }
    return NNPAR_OK;
}

static size_t get_region_size(const reducer *r)
{
    return r->result->candidate.graph->node_count;
}

static nnpar_status minimize_region(reducer *r)
{
    for (size_t chunk_size = get_region_size(r) / 2; chunk_size > 0;) {
        bool dropped = false;
        for (size_t first = 0; first < get_region_size(r) && chunk_size < get_region_size(r) &&
                               is_before_deadline(r);) {
            bool reproduces;
            NP_TRY(try_removing_nodes(r, first, chunk_size, &reproduces));
            first += reproduces ? 0 : chunk_size;
            dropped |= reproduces;
        }
        chunk_size = chunk_size == 1 && dropped ? 1 : chunk_size / 2;
    }
    return NNPAR_OK;
}

/* Engines special-case dimensions of size 1, so that size requires a runner and a proven cause. */
static nnpar_status minimize_dims(reducer *r)
{
    np_dim_map *dim_map = &r->region.dim_map;
    int64_t min_size = r->cause && r->engine.runner.run ? 1 : 2;
    dim_map->count = 0;
    np_reproducer_candidate initial_candidate = {0};
    nnpar_status status =
        np_build_reproducer_candidate(r->ctx, &r->region, r->options.tier, &initial_candidate);
    np_reproducer_candidate_clear(&initial_candidate);
    NP_TRY(status);
    for (size_t i = 0; i < dim_map->count; i++) {
        bool reproduces = false;
        for (int64_t to = min_size; to < dim_map->from[i] && !reproduces && is_before_deadline(r);
             to *= 2) {
            dim_map->to[i] = to;
            NP_TRY(try_region(r, &reproduces));
        }
        dim_map->to[i] = reproduces ? dim_map->to[i] : dim_map->from[i];
    }
    return NNPAR_OK;
}

/* Without confirmation, the region from the comparison cannot be reduced further. */
static nnpar_status build_unconfirmed_reproducer(reducer *r)
{
    const nnpar_finding *finding = &r->record->finding;
    reset_region_to_fused_nodes(r);
    if (r->engine.runner.run) {
        r->result->unconfirmed_reason =
            "the engine did not reproduce the fault on any tested region of the model";
    } else if (finding->proven && r->record->hypothesis.fit_parameters.count > 0 &&
               !r->options.may_keep_data) {
        r->result->unconfirmed_reason = "the proven cause has parameters that were fitted to the "
                                        "original tensors, and cannot be replayed on random data";
    } else {
        r->result->unconfirmed_reason =
            finding->proven
                ? "the proven fault pattern has no effect on this model or cannot be applied to it"
                : "no cause was proven, and no runner was available to test the model";
    }
    r->region.distribution =
        r->options.may_keep_data ? (np_input_distribution){0} : distributions[0];
    return np_build_reproducer_candidate(r->ctx, &r->region, r->options.tier,
                                         &r->result->candidate);
}

static nnpar_status search_reproducer(reducer *r)
{
    const nnpar_finding *finding = &r->record->finding;
    for (int keeps_data = 0; keeps_data <= (r->options.may_keep_data != 0) && !is_confirmed(r);
         keeps_data++) {
        r->cause = finding->proven ? finding->cause : nullptr;
        NP_TRY(grow_region(r, keeps_data));
        /* Other data may give an inferred cause another description, or none. */
        if (!is_confirmed(r) && r->engine.runner.run && r->cause &&
            np_is_inferred_cause(np_find_cause_kind(r->cause))) {
            r->cause = nullptr;
            NP_TRY(grow_region(r, keeps_data));
        }
    }
    r->deadline = np_get_seconds() + r->options.seconds;
    NP_TRY(is_confirmed(r) ? NNPAR_OK : build_unconfirmed_reproducer(r));
    NP_TRY(r->result->confirmation == NNPAR_CONFIRMED_BY_RUNNER ? minimize_region(r) : NNPAR_OK);
    r->result->keeps_data = r->region.distribution.amplitude == 0;
    return is_confirmed(r) && !r->result->keeps_data ? minimize_dims(r) : NNPAR_OK;
}

static nnpar_status run_reference(reducer *r, const nnpar_feed *feed)
{
    const nnpar_graph *graph = feed->graph;
    NP_AUTO(feed) *transformed = nullptr;
    NP_TRY(np_analyze_graph(r->ctx, &(np_analysis_request){graph, feed}, &r->analysis));
    NP_TRY(np_transform_feed(r->ctx, feed, &transformed));
    NP_TRY(np_compute_all_values(r->ctx,
                                 r->result->comparison->is_input_as_given ? feed : transformed,
                                 r->options.tier, &r->reference));
    r->region = (np_region_spec){&r->analysis, r->reference.values};
    NP_NEW(r->ctx, r->region.members, graph->node_count);
    NP_NEW(r->ctx, r->saved_members, graph->node_count);
    return NNPAR_OK;
}

/* The path itself is private. A producer that the original has too is not the converter. */
static nnpar_status describe_conversion(reducer *r, const nnpar_converted_model *converted)
{
    static const char *const formats[][2] = {
        {".tflite", "TFLite"}, {".har", "Hailo HAR"}, {".hn", "Hailo HN"}, {".onnx", "ONNX"}};
    nnpar_reproducer *result = r->result;
    const char *extension = converted->path ? strrchr(converted->path, '.') : nullptr;
    for (size_t i = 0; extension && i < NP_COUNT(formats); i++) {
        result->converted_format =
            strcasecmp(extension, formats[i][0]) == 0 ? formats[i][1] : result->converted_format;
    }
    const np_model *model = &converted->graphs[0]->model;
    const char *original_producer = result->comparison->graph->model.producer_name;
    if (model->producer_name && model->producer_name[0] &&
        !(original_producer && strcmp(model->producer_name, original_producer) == 0)) {
        const char *version = model->producer_version ? model->producer_version : "";
        NP_ALLOCATED(r->ctx, result->converter,
                     np_arena_format(r->ctx, &result->comparison->arena, "%s%s%s",
                                     model->producer_name, version[0] ? " " : "", version));
    }
    return NNPAR_OK;
}

static nnpar_status build_reproducer(reducer *r, const nnpar_feed *feed, nnpar_dump *dump,
                                     const nnpar_reduce_options *options)
{
    nnpar_context *ctx = r->ctx;
    NP_REQUIRE(ctx, feed && !dump != !r->engine.runner.run);
    NP_TRY(np_import_struct(ctx, &r->options, sizeof r->options, options));
    r->options.seconds =
        r->options.seconds > 0 ? r->options.seconds : (double)NP_DEFAULT_TIMEOUT_SECONDS;
    NP_NEW(ctx, r->result, 1);
    nnpar_comparison **comparison = &r->result->comparison;
    nnpar_compare_options compare_options = {sizeof compare_options, r->options.tier,
                                             .precision = r->options.precision,
                                             .min_sqnr_db = r->options.min_sqnr_db};
    nnpar_runner borrowed_runner = r->engine.runner;
    borrowed_runner.size = sizeof borrowed_runner;
    borrowed_runner.destroy = nullptr;
    NP_TRY(
        dump ? nnpar_compare(ctx, feed, dump, &compare_options, comparison)
             : nnpar_compare_runner(ctx, &feed, 1, &borrowed_runner, &compare_options, comparison));
    if ((*comparison)->verdict == NNPAR_VERDICT_INCONCLUSIVE) {
        return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                       "there is no fault to reduce, and the comparison is inconclusive. %s",
                       (*comparison)->public_summary.inconclusive_reason);
    }
    if ((*comparison)->finding_count == 0) {
        return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                       "the target matches the model on this input, so there is no fault to "
                       "reduce");
    }
    r->record = &(*comparison)->findings[0];
    if (!r->record->finding.node && r->record->finding.output->consumer_count == 0) {
        return NP_FAIL(ctx, NNPAR_UNSUPPORTED,
                       "the fault is in the input '%s', which no node reads; a reproducer requires "
                       "an input with at least 1 consumer",
                       r->record->finding.output->name);
    }
    if (r->engine.runner.engine) {
        NP_ALLOCATED(ctx, r->result->engine,
                     np_arena_copy_string(ctx, &(*comparison)->arena, r->engine.runner.engine));
    }
    NP_TRY(dump && dump->converted ? describe_conversion(r, dump->converted) : NNPAR_OK);
    NP_TRY(run_reference(r, (*comparison)->generated_feed ? (*comparison)->generated_feed : feed));
    NP_TRY(np_prefix_path(ctx, feed->graph->model.path, search_reproducer(r)));
    r->result->run_count = dump ? 0 : r->engine.run_count + (*comparison)->engine->run_count;
    return NNPAR_OK;
}

nnpar_status nnpar_reduce(nnpar_context *ctx, const nnpar_feed *feed, nnpar_dump *dump,
                          const nnpar_runner *runner, const nnpar_reduce_options *options,
                          nnpar_reproducer **out)
{
    NP_BEGIN(ctx, out, true);
    reducer r = {ctx, .engine = {ctx}};
    NP_TRY(np_import_struct(ctx, &r.engine.runner, sizeof r.engine.runner, runner));
    nnpar_status status = build_reproducer(&r, feed, dump, options);
    if (r.engine.runner.destroy) {
        r.engine.runner.destroy(r.engine.runner.user);
    }
    np_free(r.saved_members);
    np_free(r.region.members);
    np_partial_run_clear(&r.reference);
    np_analysis_clear(&r.analysis);
    if (status != NNPAR_OK) {
        nnpar_reproducer_free(r.result);
        return status;
    }
    *out = r.result;
    return NNPAR_OK;
}
