/* Runs the conversion pipeline and verifies the result against the original model. */
#include "jobs/convert/convert.h"

#include "core/cleanup.h"
#include "graph/lineage.h"
#include "jobs/convert/fix.h"
#include "jobs/convert/retarget.h"
#include "transform/edit/removed_inputs.h"
#include "transform/edit/tensor_mapping.h"
#include "transform/opset/opset.h"

#include <string.h>

typedef struct {
    nnpar_context *ctx;
    const nnpar_feed *feed;
    nnpar_convert_options options;
    nnpar_conversion *result;
    nnpar_runner runner; /* `run` is NULL if there is none */
} converter;

/* Derives a new graph from `graph`, or leaves `*out` NULL if the stage is disabled. */
typedef nnpar_status stage_function(converter *c, const nnpar_graph *graph, nnpar_graph **out);

/* Only explicitly set shapes become static, not the shapes of the feed's tensors. */
static nnpar_status set_static_shapes(converter *c, const nnpar_graph *graph, nnpar_graph **out)
{
    bool has_shapes = false;
    for (size_t i = 0; i < graph->input_count; i++) {
        has_shapes = has_shapes || c->feed->input_shapes[i].rank != NP_UNKNOWN_RANK;
    }
    if (!has_shapes) {
        return NNPAR_OK;
    }
    NP_AUTO(feed) *shapes = nullptr;
    NP_TRY(nnpar_feed_new(c->ctx, graph, &shapes));
    memcpy(shapes->input_shapes, c->feed->input_shapes, graph->input_count * sizeof(np_shape));
    return nnpar_pass_set_shapes(c->ctx, shapes, out);
}

static nnpar_status cut_graph(converter *c, const nnpar_graph *graph, nnpar_graph **out)
{
    const nnpar_convert_options *options = &c->options;
    if (options->start_count + options->end_count == 0) {
        return NNPAR_OK;
    }
    nnpar_cut_options cut_options = {.size = sizeof cut_options,
                                     .starts = options->starts,
                                     .start_count = options->start_count,
                                     .ends = options->ends,
                                     .end_count = options->end_count};
    bool keeps_remainder = options->flags & NNPAR_CONVERT_REMAINDER;
    return nnpar_pass_cut(c->ctx, graph, &cut_options, out,
                          keeps_remainder ? &c->result->parts[NP_REMAINDER].graph : nullptr);
}

static nnpar_status expose_named_tensors(converter *c, const nnpar_graph *graph, nnpar_graph **out)
{
    size_t count = c->options.exposed_count;
    return count > 0 ? nnpar_pass_expose(c->ctx, graph, c->options.exposed, count, out) : NNPAR_OK;
}

static nnpar_status apply_fixes(converter *c, const nnpar_graph *graph, nnpar_graph **out)
{
    const nnpar_convert_options *options = &c->options;
    return options->fix_count > 0 && !c->runner.run
               ? np_apply_fixes(c->ctx, graph, options->fixes, options->fix_count,
                                options->flags & NNPAR_CONVERT_APPROXIMATE, out)
               : NNPAR_OK;
}

static nnpar_status fold_constants(converter *c, const nnpar_graph *graph, nnpar_graph **out)
{
    /* A target folds anyway, and folding removes nodes that an older opset may lack. */
    bool folds =
        c->options.flags & NNPAR_CONVERT_FOLD || (c->options.profile && c->options.opset != 0);
    return folds ? nnpar_pass_fold(c->ctx, graph, out) : NNPAR_OK;
}

static nnpar_status change_opset(converter *c, const nnpar_graph *graph, nnpar_graph **out)
{
    int64_t opset = c->options.opset;
    int64_t source_opset = nnpar_graph_opset(graph, "");
    if (opset == 0 || source_opset == 0) {
        return NNPAR_OK;
    }
    if (opset < NP_MIN_LOWERED_OPSET || opset > NP_MAX(source_opset, NP_MAX_UPGRADED_OPSET)) {
        return NP_FAIL(c->ctx, NNPAR_INVALID_ARGUMENT,
                       "opset must be between %d and %lld for a model of opset %lld, got %lld",
                       NP_MIN_LOWERED_OPSET, (long long)NP_MAX(source_opset, NP_MAX_UPGRADED_OPSET),
                       (long long)source_opset, (long long)opset);
    }
    int64_t max_opset = c->options.profile ? (int64_t)c->options.profile->max_opset : 0;
    if (max_opset > 0 && opset > max_opset) {
        return NP_FAIL(c->ctx, NNPAR_INVALID_ARGUMENT,
                       "opset %lld exceeds %lld, the newest that the target supports",
                       (long long)opset, (long long)max_opset);
    }
    return np_prefix_path(c->ctx, graph->model.path,
                          opset > source_opset
                              ? np_upgrade_opset(c->ctx, graph, opset, "the options", out)
                              : np_lower_opset(c->ctx, graph, opset, out));
}

static nnpar_status convert_layout(converter *c, const nnpar_graph *graph, nnpar_graph **out)
{
    return c->options.flags & NNPAR_CONVERT_LAYOUT
               ? nnpar_pass_layout(c->ctx, graph, c->options.layout, out)
               : NNPAR_OK;
}

static nnpar_status retarget_graph(converter *c, const nnpar_graph *graph, nnpar_graph **out)
{
    return c->options.profile ? np_retarget_graph(c->ctx, graph, c->options.profile,
                                                  c->options.flags & NNPAR_CONVERT_APPROXIMATE,
                                                  &c->result->remaining_error_count, out)
                              : NNPAR_OK;
}

/* Follows the other passes, so that the engine is tested on the model that it will get. */
static nnpar_status fix_with_runner(converter *c, const nnpar_graph *graph, nnpar_graph **out)
{
    const nnpar_convert_options *options = &c->options;
    np_runner_fix_request request = {c->feed,
                                     options->fixes,
                                     options->fix_count,
                                     options->flags & NNPAR_CONVERT_APPROXIMATE,
                                     c->runner,
                                     {sizeof request.compare_options, options->tier, .seconds = -1,
                                      .precision = options->precision,
                                      .min_sqnr_db = options->min_sqnr_db}};
    request.runner.size = sizeof request.runner;
    request.runner.destroy = nullptr;
    if (!c->runner.run) {
        return NNPAR_OK;
    }
    NP_TRY(np_fix_with_runner(c->ctx, graph, &request, &c->result->engine_fault_count, out));
    c->result->is_engine_tested = true;
    c->result->remaining_error_count += c->result->engine_fault_count;
    return NNPAR_OK;
}

static nnpar_status expose_all_tensors(converter *c, const nnpar_graph *graph, nnpar_graph **out)
{
    return c->options.flags & NNPAR_CONVERT_EXPOSE_ALL
               ? nnpar_pass_expose(c->ctx, graph, nullptr, 0, out)
               : NNPAR_OK;
}

/* Options use the original tensor names, so stages that look up names precede those that remove
 * tensors. */
static const struct {
    stage_function *apply;
    bool on_remainder;
} stages[] = {{set_static_shapes, false}, {cut_graph, false},      {expose_named_tensors, false},
              {apply_fixes, false},       {fold_constants, true},  {change_opset, true},
              {convert_layout, true},     {retarget_graph, false}, {fix_with_runner, false},
              {expose_all_tensors, false}};

static nnpar_status apply_stage(converter *c, stage_function *apply, nnpar_graph **graph)
{
    nnpar_graph *next = nullptr;
    NP_TRY(apply(c, *graph, &next));
    if (next) {
        nnpar_graph_free(*graph);
        *graph = next;
    }
    return NNPAR_OK;
}

/* Layouts are assigned per partition, so the tensors at the boundary must be checked to match. */
static nnpar_status check_boundary_layouts(converter *c)
{
    const nnpar_graph *graph = c->result->parts[NP_MAIN_PART].graph;
    const nnpar_graph *remainder = c->result->parts[NP_REMAINDER].graph;
    for (size_t i = 0; remainder && i < remainder->input_count; i++) {
        const nnpar_value *boundary_value =
            nnpar_graph_find_value(graph, remainder->inputs[i]->name);
        np_permutation orders[2];
        np_trace_value(graph, boundary_value, c->result->original, &orders[0]);
        np_trace_value(remainder, remainder->inputs[i], c->result->original, &orders[1]);
        if (boundary_value && !np_is_same_permutation(&orders[0], &orders[1])) {
            return NP_FAIL(
                c->ctx, NNPAR_UNSUPPORTED,
                "tensor '%s' would have different layouts in the two models; convert the "
                "layout first, and cut the result",
                boundary_value->name);
        }
    }
    return NNPAR_OK;
}

static nnpar_status collect_notes(converter *c, const nnpar_graph *graph,
                                  np_converted_partition *part)
{
    if (graph == c->result->original) {
        return NNPAR_OK;
    }
    bool is_shared = part != c->result->parts && np_is_derived_from(c->result->parts->graph, graph);
    if (is_shared) {
        return NNPAR_OK;
    }
    NP_TRY(collect_notes(c, graph->source, part));
    for (size_t i = 0; i < graph->note_count; i++) {
        NP_RESERVE(c->ctx, part->notes, part->note_count + 1);
        part->notes[part->note_count++] = &graph->notes[i];
    }
    return NNPAR_OK;
}

/* Serializes and reparses the graph. `*out` is NULL if it exceeds the size limit of one file. */
static nnpar_status round_trip_graph(nnpar_context *ctx, const nnpar_graph *graph,
                                     nnpar_graph **out)
{
    size_t size;
    void *bytes;
    *out = nullptr;
    nnpar_status status = nnpar_graph_serialize(ctx, graph, &size, &bytes);
    if (status != NNPAR_OK) {
        return status == NNPAR_UNSUPPORTED ? NNPAR_OK : status;
    }
    status = nnpar_graph_parse(ctx, bytes, size, nullptr, out);
    nnpar_memory_free(bytes);
    return status;
}

static nnpar_status verify_partition(converter *c, np_converted_partition *part)
{
    NP_AUTO(graph) *reloaded = nullptr;
    NP_TRY(collect_notes(c, part->graph, part));
    NP_TRY(np_analyze_graph(c->ctx, &(np_analysis_request){.graph = part->graph}, &part->analysis));
    NP_TRY(np_find_removed_inputs(c->ctx, &part->analysis.arena, c->result->original, part->graph,
                                  &part->removed_inputs, &part->removed_input_count));
    NP_TRY(round_trip_graph(c->ctx, part->graph, &reloaded));
    np_verify_request request = {c->result->original, part->graph, reloaded, c->feed,
                                 c->options.tier};
    nnpar_status status = np_verify_equivalence(c->ctx, &request, &part->verification);
    NP_TRY(np_prefix_path(c->ctx, c->result->original->model.path, status));
    return np_warnings_copy(c->ctx, &c->result->warnings, &part->verification.warnings);
}

static nnpar_status run_pipeline(converter *c)
{
    np_converted_partition *parts = c->result->parts;
    c->result->original = np_graph_retain(c->feed->graph);
    c->result->tier = c->options.tier;
    parts[NP_MAIN_PART].graph = np_graph_retain(c->feed->graph);
    NP_TRY(np_warnings_copy(c->ctx, &c->result->warnings, &c->feed->warnings));
    for (size_t i = 0; i < NP_COUNT(stages); i++) {
        NP_TRY(apply_stage(c, stages[i].apply, &parts[NP_MAIN_PART].graph));
        if (stages[i].on_remainder && parts[NP_REMAINDER].graph) {
            NP_TRY(apply_stage(c, stages[i].apply, &parts[NP_REMAINDER].graph));
        }
    }
    NP_TRY(check_boundary_layouts(c));
    for (size_t i = 0; i < NP_PART_COUNT && parts[i].graph; i++) {
        NP_TRY(verify_partition(c, &parts[i]));
    }
    return NNPAR_OK;
}

/* Attributes a mismatch to approximate rewrites only if the exact conversion is equivalent. */
static nnpar_status detect_approximation_error(converter *c)
{
    np_verification *measured = &c->result->parts[NP_MAIN_PART].verification;
    if (!(c->options.flags & NNPAR_CONVERT_APPROXIMATE) ||
        measured->equivalence != NNPAR_NOT_EQUIVALENT ||
        c->result->parts[NP_REMAINDER].verification.equivalence != NNPAR_EQUIVALENT) {
        return NNPAR_OK;
    }
    nnpar_convert_options options = c->options;
    nnpar_conversion *exact;
    options.size = sizeof options;
    options.runner = nullptr;
    options.flags &= ~(unsigned)NNPAR_CONVERT_APPROXIMATE;
    nnpar_status status = nnpar_convert(c->ctx, c->feed, &options, &exact);
    /* Fixes fail as NNPAR_UNSUPPORTED if none of them has an exact rewrite. */
    c->result->is_approximate = exact ? nnpar_conversion_equivalence(exact) == NNPAR_EQUIVALENT
                                      : status == NNPAR_UNSUPPORTED;
    nnpar_conversion_free(exact);
    if (c->result->is_approximate) {
        measured->reason =
            "approximate rewrites were requested, and the metrics below show the resulting error";
    }
    return status == NNPAR_UNSUPPORTED ? NNPAR_OK : status;
}

static void destroy_runner(converter *c)
{
    if (c->runner.destroy) {
        c->runner.destroy(c->runner.user);
    }
}

nnpar_status nnpar_convert(nnpar_context *ctx, const nnpar_feed *feed,
                           const nnpar_convert_options *options, nnpar_conversion **out)
{
    NP_BEGIN(ctx, out, true);
    NP_CLEANUP(destroy_runner) converter c = {ctx, feed};
    NP_TRY(np_import_struct(ctx, &c.options, sizeof c.options, options));
    NP_TRY(np_import_struct(ctx, &c.runner, sizeof c.runner, c.options.runner));
    NP_REQUIRE(ctx, feed && (c.runner.run || !c.options.runner));
    NP_REQUIRE(ctx, (unsigned)c.options.tier <= NNPAR_TIER_EXACT);
    NP_REQUIRE(ctx, c.options.flags < 2 * NNPAR_CONVERT_APPROXIMATE);
    NP_REQUIRE(ctx, c.options.fixes || c.options.fix_count == 0);
    if (c.options.flags & NNPAR_CONVERT_REMAINDER && c.options.end_count == 0) {
        return NP_FAIL(
            ctx, NNPAR_INVALID_ARGUMENT,
            "NNPAR_CONVERT_REMAINDER requires `ends` as the cut points, got end_count 0");
    }
    if (c.options.profile && c.options.flags & NNPAR_CONVERT_LAYOUT &&
        c.options.layout == NNPAR_CHANNELS_LAST) {
        return NP_FAIL(
            ctx, NNPAR_INVALID_ARGUMENT,
            "a channels-last layout cannot be combined with a target, whose toolchain expects "
            "channels-first and converts the layout itself; omit the layout or the target");
    }
    NP_NEW(ctx, c.result, 1);
    nnpar_status status = run_pipeline(&c);
    if (status == NNPAR_OK) {
        status = detect_approximation_error(&c);
    }
    if (status != NNPAR_OK) {
        nnpar_conversion_free(c.result);
        return status;
    }
    *out = c.result;
    return NNPAR_OK;
}

void nnpar_conversion_free(nnpar_conversion *conversion)
{
    if (!conversion) {
        return;
    }
    for (size_t i = 0; i < NP_PART_COUNT; i++) {
        np_converted_partition *part = &conversion->parts[i];
        np_free(part->notes);
        np_verification_clear(&part->verification);
        np_analysis_clear(&part->analysis);
        nnpar_graph_free(part->graph);
    }
    np_warnings_clear(&conversion->warnings);
    nnpar_graph_free(conversion->original);
    np_free(conversion);
}

nnpar_equivalence nnpar_conversion_equivalence(const nnpar_conversion *conversion)
{
    return NP_MAX(conversion->parts[NP_MAIN_PART].verification.equivalence,
                  conversion->parts[NP_REMAINDER].verification.equivalence);
}

int nnpar_conversion_is_approximate(const nnpar_conversion *conversion)
{
    return conversion->is_approximate;
}

size_t nnpar_conversion_errors_left(const nnpar_conversion *conversion)
{
    return conversion->remaining_error_count;
}

const nnpar_graph *nnpar_conversion_graph(const nnpar_conversion *conversion)
{
    return conversion->parts[NP_MAIN_PART].graph;
}

const nnpar_graph *nnpar_conversion_remainder(const nnpar_conversion *conversion)
{
    return conversion->parts[NP_REMAINDER].graph;
}

const nnpar_note *nnpar_conversion_note(const nnpar_conversion *conversion, size_t index)
{
    for (size_t i = 0; i < NP_PART_COUNT; i++) {
        if (index < conversion->parts[i].note_count) {
            return conversion->parts[i].notes[index];
        }
        index -= conversion->parts[i].note_count;
    }
    return nullptr;
}

const nnpar_output_difference *nnpar_conversion_difference(const nnpar_conversion *conversion,
                                                           size_t index)
{
    for (size_t i = 0; i < NP_PART_COUNT; i++) {
        const np_verification *verification = &conversion->parts[i].verification;
        if (index < verification->output_count) {
            return &verification->outputs[index];
        }
        index -= verification->output_count;
    }
    return nullptr;
}
