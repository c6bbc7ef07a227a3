/* Tests the layers whose stored parameters differ from the model's, although they agree on the
 * given input. Converters may rewrite parameters in equivalent ways, so each such layer is run
 * alone on random operands, and only a difference there is a finding. */
#include "jobs/converted/run.h"

#include "analysis/value_ranges.h"
#include "compare/numerics/layout_detect.h"
#include "core/cleanup.h"
#include "core/random.h"

#include <math.h>

/* Adjacent layers cannot share a round, since one's output is the other's operand. */
constexpr size_t MAX_ROUNDS = 4;
/* Beyond the bounds of the usual activations, such as Relu6. */
static constexpr double min_float_amplitude = 16;
/* A larger constant is no bound that data reaches, but a stand-in for infinity. */
static constexpr double max_float_amplitude = 1e3;
/* A smaller increase of a layer's error is the deviation that the given input already showed. */
static constexpr double min_error_ratio = 4;

typedef struct {
    np_converted_run *run;
    nnpar_comparison *comparison;
    np_pair_index *index;
    /* By the model's value: the differences that await a round, and those of the current one. */
    np_parameter_difference *pending;
    np_parameter_difference *tested;
    np_converted_run *probe; /* of the current round */
    np_value_range *ranges;  /* by the model's value */
    uint64_t seed;
} layer_prober;

static const np_shape *get_model_shape(const layer_prober *prober, const nnpar_value *value)
{
    return &prober->run->model_analysis.values[value->index].shape;
}

static bool is_feedable(const layer_prober *prober, const np_layer_record *record)
{
    if (!record || record->has_axis_order) {
        return false;
    }
    const nnpar_value *converted = prober->index->converted_values[record->layer.value->index];
    const np_converted_value *state = &prober->run->values[converted->index];
    const np_value_info *info = &prober->run->analysis.values[converted->index];
    return !(state->axis_roles && strstr(state->axis_roles, "groups")) &&
           (state->scales || info->dtype == NNPAR_FLOAT32 || info->dtype == NNPAR_FLOAT16) &&
           prober->run->model_analysis.values[record->layer.value->index].dtype == NNPAR_FLOAT32 &&
           np_get_compatible_layouts(&record->dumped_shape,
                                     get_model_shape(prober, record->layer.value)) &&
           !prober->probe->values[converted->index].dump_name;
}

/* A quantized operand spans a part of its range, since a sum of uniform values would saturate. */
static double draw_element(const np_dump_scales *scales, size_t index, double amplitude,
                           uint64_t *seed)
{
    double unit = pow(2 * np_draw_uniform(seed) - 1, 3);
    return scales ? unit * ldexp(scales->scales[index % scales->count],
                                 8 * (int)nnpar_dtype_size(scales->stored) - 2)
                  : unit * amplitude;
}

/* Exceeds the scalars of the layer, which may be bounds, or offsets before a saturation. */
static double select_amplitude(const np_converted_run *run, np_layer_region region)
{
    double amplitude = min_float_amplitude;
    for (size_t i = 0; i < region.computed_count; i++) {
        const nnpar_node *node = region.values[i]->producer;
        for (size_t k = 0; k < node->input_count; k++) {
            const nnpar_value *input = node->inputs[k];
            const nnpar_tensor *scalar =
                input ? np_get_known_value(&run->model_analysis.values[input->index]) : nullptr;
            double needed = scalar && scalar->count == 1 && np_dtype_is(scalar->dtype, NP_FLOATING)
                                ? 4 * fabs(np_tensor_get_double(scalar, 0))
                                : 0;
            amplitude = needed <= max_float_amplitude ? fmax(amplitude, needed) : amplitude;
        }
    }
    return amplitude;
}

static nnpar_status feed_operand(layer_prober *prober, const np_layer_record *record,
                                 double amplitude)
{
    nnpar_context *ctx = prober->run->ctx;
    const nnpar_value *value = record->layer.value;
    const nnpar_value *converted = prober->index->converted_values[value->index];
    const np_dump_scales *scales = prober->run->values[converted->index].scales;
    nnpar_tensor **slot = &prober->probe->converted_feed->tensors[converted->index];
    if (*slot) {
        return NNPAR_OK;
    }
    NP_AUTO(tensor) *real = nullptr;
    NP_TRY(np_tensor_new(ctx, nullptr, NNPAR_FLOAT32, &record->dumped_shape, &real));
    /* A converter may rely on the operand's range, as when it pads a MaxPool after a Relu. */
    const np_value_range *range = &prober->ranges[value->index];
    for (size_t i = 0; i < real->count; i++) {
        double element = draw_element(scales, i, amplitude, &prober->seed);
        np_tensor_set_double(real, i, fmin(fmax(element, range->min), range->max));
    }
    NP_TRY(scales ? np_quantize_with_scales(ctx, scales, real, slot) : NNPAR_OK);
    if (scales) {
        np_tensor_replace(&real, nnpar_tensor_retain(*slot));
        NP_TRY(np_apply_dump_scales(ctx, scales, &real));
    } else {
        NP_AUTO(tensor) *narrow = nullptr;
        nnpar_dtype dtype = prober->run->analysis.values[converted->index].dtype;
        NP_TRY(np_tensor_convert(ctx, nullptr, real, dtype, &narrow));
        NP_TRY(np_tensor_widen(ctx, nullptr, narrow, slot));
        np_tensor_replace(&real, nullptr);
        NP_TRY(np_tensor_convert(ctx, nullptr, narrow, NNPAR_FLOAT32, &real));
    }
    np_tensor_layout layout = {record->layer.channels_last, *get_model_shape(prober, value)};
    return np_convert_to_model_layout(ctx, nullptr, real, &layout,
                                      &prober->probe->feed->tensors[value->index]);
}

/* Adds the layer to the round if both graphs compute it from the same pairs. */
static nnpar_status add_layer(layer_prober *prober, const np_layer_record *record, bool *is_added)
{
    np_pair_index *index = prober->index;
    const nnpar_value *converted = index->converted_values[record->layer.value->index];
    np_layer_region region = np_find_model_region(index, record);
    np_layer_region converted_region = np_find_converted_region(index, record);
    *is_added = is_feedable(prober, record) &&
                !prober->probe->converted_feed->tensors[converted->index] &&
                region.operand_count == converted_region.operand_count;
    for (size_t i = 0; *is_added && i < region.operand_count; i++) {
        const nnpar_value *operand = index->converted_values[region.operands[i]->index];
        *is_added = is_feedable(prober, index->model_records[region.operands[i]->index]) &&
                    index->visits[1][operand->index] == index->search;
    }
    for (size_t i = 0; *is_added && i < region.operand_count; i++) {
        NP_TRY(feed_operand(prober, index->model_records[region.operands[i]->index],
                            select_amplitude(prober->run, region)));
    }
    if (*is_added) {
        prober->probe->values[converted->index] = prober->run->values[converted->index];
        prober->probe->values[converted->index].counterpart = record->layer.value;
    }
    return NNPAR_OK;
}

/* Moves a finding, and its layer's metrics, into the main comparison. */
static nnpar_status adopt_finding(const layer_prober *prober, np_finding_record *source,
                                  const char *difference)
{
    nnpar_context *ctx = prober->run->ctx;
    nnpar_comparison *comparison = prober->comparison;
    const nnpar_layer *probed = source->finding.layer;
    np_layer_record *record =
        comparison->layers +
        (prober->index->model_records[probed->value->index] - comparison->layers);
    record->layer.state = NNPAR_LAYER_DIVERGES;
    record->layer.note = probed->note;
    record->layer.isolated = probed->isolated;
    record->isolated = probed->isolated ? *probed->isolated : record->isolated;
    record->reason = NP_REASON_NONE;
    size_t position = comparison->finding_count++;
    for (; position > 0 && comparison->findings[position - 1].finding.layer > &record->layer;
         position--) {
        comparison->findings[position] = comparison->findings[position - 1];
    }
    nnpar_finding *finding = &comparison->findings[position].finding;
    comparison->findings[position] = *source;
    source->arena = (np_arena){};
    finding->layer = &record->layer;
    finding->output_error = NAN;
    comparison->has_faulty_layer = true;
    comparison->verdict = NNPAR_VERDICT_DIVERGED;
    comparison->inconclusive_reason = nullptr;
    comparison->is_uninformative = false;
    NP_ALLOCATED(ctx, finding->remark,
                 np_arena_format(ctx, &comparison->arena,
                                 "The file's %s differ from the model's here. The input does not "
                                 "show that, so the layer was run on random operands.",
                                 difference));
    return NNPAR_OK;
}

static nnpar_status mark_undecidable(layer_prober *prober, const nnpar_value *value,
                                     const char *difference, const char *skip_reason)
{
    np_converted_run *run = prober->run;
    NP_ALLOCATED(run->ctx,
                 run->values[prober->index->converted_values[value->index]->index].unconfirmed_note,
                 np_arena_format(
                     run->ctx, &run->arena,
                     "the file's %s differ from the model's, which the input does not show, and %s",
                     difference, skip_reason));
    return NNPAR_OK;
}

static nnpar_status evaluate_finding(layer_prober *prober, np_finding_record *source)
{
    const nnpar_layer *probed = source->finding.layer;
    np_parameter_difference difference = prober->tested[probed->value->index];
    const np_layer_record *record = prober->index->model_records[probed->value->index];
    if (!difference.name ||
        (record->layer.state == NNPAR_LAYER_AGREES && probed->isolated && record->layer.isolated &&
         probed->isolated->relative < min_error_ratio * record->layer.isolated->relative)) {
        return NNPAR_OK;
    }
    return difference.is_certain ||
                   !np_find_marked_node(prober->index, record, NNPAR_LAYER_ASSUMPTIONS)
               ? adopt_finding(prober, source, difference.name)
               : mark_undecidable(prober, probed->value, difference.name,
                                  "no real file has confirmed how that layer is read");
}

static nnpar_status run_round(layer_prober *prober, bool *has_layer)
{
    np_converted_run *run = prober->run;
    nnpar_comparison *comparison = prober->comparison;
    NP_TRY(nnpar_feed_new(run->ctx, run->model, &prober->probe->feed));
    NP_TRY(nnpar_feed_new(run->ctx, run->graph, &prober->probe->converted_feed));
    *has_layer = false;
    for (size_t i = 0; i < comparison->layer_count; i++) {
        size_t value = comparison->layers[i].layer.value->index;
        bool is_added = false;
        NP_TRY(prober->pending[value].name ? add_layer(prober, &comparison->layers[i], &is_added)
                                           : NNPAR_OK);
        prober->tested[value] = is_added ? prober->pending[value] : (np_parameter_difference){};
        prober->pending[value] = is_added ? (np_parameter_difference){} : prober->pending[value];
        *has_layer |= is_added;
    }
    if (!*has_layer) {
        return NNPAR_OK;
    }
    nnpar_comparison *result;
    NP_TRY(np_create_layer_dump(prober->probe));
    NP_TRY(np_compare_quietly(prober->probe, true, &result));
    if (!result || !result->has_faulty_layer) {
        nnpar_comparison_free(result);
        return NNPAR_OK;
    }
    result->next_owned = comparison->layer_probe;
    comparison->layer_probe = result;
    for (size_t i = 0; i < result->finding_count; i++) {
        NP_TRY(evaluate_finding(prober, &result->findings[i]));
    }
    return NNPAR_OK;
}

/* Whether the file's tensor stands for the model's, so that both can be given the same values. */
static bool is_equivalent(const np_layer_record *record)
{
    return !record ||
           (record->reason != NP_REASON_RESCALED && record->reason != NP_REASON_CONTRADICTED);
}

static bool is_testable(np_pair_index *index, const np_layer_record *record)
{
    bool is_testable =
        record->layer.state != NNPAR_LAYER_DIVERGES && record->layer.value->producer &&
        index->converted_values[record->layer.value->index] &&
        record->reason != NP_REASON_UNCONFIRMED && record->reason != NP_REASON_RESCALED;
    np_layer_region region = np_find_model_region(index, record);
    for (size_t i = 0; is_testable && i < region.operand_count; i++) {
        is_testable = is_equivalent(index->model_records[region.operands[i]->index]);
    }
    return is_testable;
}

static nnpar_status list_differences(layer_prober *prober, bool *has_difference)
{
    np_pair_index *index = prober->index;
    for (size_t i = 0; i < prober->comparison->layer_count; i++) {
        const np_layer_record *record = &prober->comparison->layers[i];
        size_t value = record->layer.value->index;
        if (!is_testable(index, record)) {
            continue;
        }
        np_parameter_difference *difference = &prober->pending[value];
        NP_TRY(np_compare_parameters(index, record, difference));
        if (!difference->name &&
            prober->run->values[index->converted_values[value]->index].is_merged) {
            difference->name = "layers";
        }
        *has_difference |= difference->name != nullptr;
    }
    return NNPAR_OK;
}

nnpar_status np_add_parameter_findings(np_pair_index *index, nnpar_comparison *comparison)
{
    np_converted_run *run = index->run;
    layer_prober prober = {run, comparison, index};
    bool has_layer = false;
    NP_ARENA_NEW(run->ctx, &index->arena, prober.pending, run->model->value_count);
    NP_ARENA_NEW(run->ctx, &index->arena, prober.tested, run->model->value_count);
    NP_TRY(list_differences(&prober, &has_layer));
    np_converted_request request = run->request;
    request.resident_run = nullptr;
    if (has_layer) { /* the shapes of a generated input were not known before */
        np_analysis_clear(&run->model_analysis);
        run->model_analysis = (np_analysis){};
        NP_TRY(np_analyze_graph(run->ctx, &(np_analysis_request){run->model, run->feed},
                                &run->model_analysis));
        NP_TRY(
            np_infer_value_ranges(run->ctx, &index->arena, &run->model_analysis, &prober.ranges));
    }
    for (size_t round = 0; round < MAX_ROUNDS && has_layer; round++) {
        NP_CLEANUP(np_cleanup_converted_run) np_converted_run *probe = nullptr;
        NP_TRY(np_create_converted_run(&request, run->graph, 0, &probe));
        prober.probe = probe;
        nnpar_status status = run_round(&prober, &has_layer);
        NP_TRY(np_is_local_failure(status) ? NNPAR_OK : status);
    }
    for (size_t i = 0; i < run->model->value_count; i++) {
        NP_TRY(prober.pending[i].is_certain
                   ? mark_undecidable(&prober, run->model->values[i], prober.pending[i].name,
                                      "the layer cannot be run on random operands")
                   : NNPAR_OK);
    }
    return NNPAR_OK;
}
