/* Fault patterns of a quantized layer whose bias or sum exceeds int32. Their unit is the product
 * of the input's scale and the weights' scale. */
#include "faults/generators.h"
#include "faults/patterns/value_patterns.h"
#include "kernels/axis_loop.h"
#include "kernels/metrics.h"

#include <math.h>

/* The fit parameter is a factor on the unit, since the calibrated ranges are unknown. */
static constexpr double min_unit_factor = 0.5;
static constexpr double max_unit_factor = 4;

typedef enum {
    SATURATED_BIAS,
    SATURATED_SUM,
    WRAPPED_SUM
} int32_behavior;

typedef struct {
    int32_behavior behavior;
    double input_scale;
    int weight_bits;
    bool is_per_channel;
} int32_settings;

static int get_channel_axis(const np_call *call)
{
    return np_call_has_op_type(call, "Conv") ? 1 : call->out[0].shape.rank - 1;
}

static np_lines get_weight_lines(const np_call *call)
{
    int axis = np_get_weight_channel_axis(call->node, call->x[1]->shape.rank);
    return np_get_axis_lines(&call->x[1]->shape, axis, axis + 1);
}

/* Sets `(*out)[c]` to the value of 2^31 in channel c. */
static nnpar_status compute_limits(const np_call *call, const int32_settings *settings,
                                   double factor, double **out)
{
    np_lines lines = get_weight_lines(call);
    double *limits;
    NP_CALL_NEW(call, limits, (size_t)lines.length);
    double max_weight = 0;
    for (size_t i = 0; i < call->x[1]->count; i++) {
        double *limit = &limits[(int64_t)i / lines.inner % lines.length];
        *limit = fmax(*limit, fabsf(((const float *)call->x[1]->data)[i]));
        max_weight = fmax(max_weight, *limit);
    }
    factor = fmin(fmax(factor, min_unit_factor), max_unit_factor);
    for (int64_t c = 0; c < lines.length; c++) {
        double range = settings->is_per_channel && limits[c] > 0 ? limits[c] : max_weight;
        limits[c] = 0x1p31 * factor * settings->input_scale * range /
                    (ldexp(1, settings->weight_bits - 1) - 1);
    }
    *out = limits;
    return NNPAR_OK;
}

static double saturate(double value, double limit)
{
    return fmin(fmax(value, -limit), limit);
}

static double get_bias_error(const np_call *call, const double *limits, int64_t channel)
{
    double bias = ((const float *)call->x[2]->data)[channel];
    return saturate(bias, limits[channel]) - bias;
}

static nnpar_status run_in_int32(np_patched_call *patched)
{
    const int32_settings *settings = patched->hypothesis->settings;
    np_call *call = &patched->call;
    const nnpar_tensor *exact;
    double *limits;
    NP_TRY(np_run_for_rewrite(patched, nullptr, &exact));
    NP_TRY(compute_limits(call, settings, patched->hypothesis->fit_parameters.values[0], &limits));
    np_lines lines =
        np_get_axis_lines(&exact->shape, get_channel_axis(call), get_channel_axis(call) + 1);
    for (size_t i = 0; i < exact->count; i++) {
        int64_t c = (int64_t)i / lines.inner % lines.length;
        double y = ((const float *)exact->data)[i];
        ((float *)call->y[0]->data)[i] =
            (float)(settings->behavior == SATURATED_BIAS  ? y + get_bias_error(call, limits, c)
                    : settings->behavior == SATURATED_SUM ? saturate(y, limits[c])
                                                          : remainder(y, 2 * limits[c]));
    }
    return NNPAR_OK;
}

static const char *emit_in_int32(np_graph_edit *edit)
{
    const int32_settings *settings = edit->hypothesis->settings;
    const np_call *call = edit->call;
    int axis = get_channel_axis(call);
    np_shape shape = {call->out[0].shape.rank - axis};
    for (int i = 0; i < shape.rank; i++) {
        shape.dims[i] = i == 0 ? call->out[0].shape.dims[axis] : 1;
    }
    const char *y = np_edit_copy_node(edit)->outputs[0];
    double *values;
    if (!np_edit_check(edit, compute_limits(call, settings,
                                            edit->hypothesis->fit_parameters.values[0], &values))) {
        return y;
    }
    for (int64_t c = 0; c < shape.dims[0] && settings->behavior == SATURATED_BIAS; c++) {
        values[c] = get_bias_error(call, values, c);
    }
    const char *constant = np_edit_add_values(edit, call->out[0].dtype, &shape, values);
    if (settings->behavior == SATURATED_BIAS) {
        return NP_EDIT_APPLY(edit, "Add", y, constant);
    }
    if (settings->behavior == SATURATED_SUM) {
        y = NP_EDIT_APPLY(edit, "Min", y, constant);
        return NP_EDIT_APPLY(edit, "Max", y, NP_EDIT_APPLY(edit, "Neg", constant));
    }
    const char *period = NP_EDIT_APPLY(edit, "Add", constant, constant);
    const char *wrap_count = NP_EDIT_APPLY(edit, "Round", NP_EDIT_APPLY(edit, "Div", y, period));
    return NP_EDIT_APPLY(edit, "Sub", y, NP_EDIT_APPLY(edit, "Mul", wrap_count, period));
}

/* Adds the hypothesis if a value of `tensor`, whose channels are on `axis`, exceeds its limit. */
static void add_if_exceeded(const np_call *call, const int32_settings *settings,
                            const nnpar_tensor *tensor, int axis, double factor,
                            np_fault_hypothesis_list *list)
{
    static const char *const descriptions[] = {
        [SATURATED_BIAS] = "stores the bias in int32, where it saturates",
        [SATURATED_SUM] = "keeps the sum in int32, where it saturates",
        [WRAPPED_SUM] = "keeps the sum in int32, where it overflows and wraps around"};
    double *limits = nullptr;
    if (list->status == NNPAR_OK) {
        list->status = compute_limits(call, settings, factor, &limits);
    }
    np_lines lines = np_get_axis_lines(&tensor->shape, axis, axis + 1);
    bool is_exceeded = false;
    for (size_t i = 0; limits && i < tensor->count && !is_exceeded; i++) {
        double limit = limits[(int64_t)i / lines.inner % lines.length];
        is_exceeded = limit > 0 && fabsf(((const float *)tensor->data)[i]) > limit;
    }
    if (is_exceeded) {
        NP_ADD_HYPOTHESIS(
            list,
            settings->behavior == SATURATED_BIAS ? NP_CAUSE_QUANT_BIAS
                                                 : NP_CAUSE_PRECISION_ACCUMULATOR,
            NP_FITTED, run_in_int32, settings,
            "the target %s: its unit, the input's scale (fitted) times the %s scale of the "
            "weights, is too small",
            descriptions[settings->behavior],
            settings->is_per_channel ? "per-channel" : "per-tensor");
        np_set_emit_callback(list, emit_in_int32);
        np_add_fit_parameters(list, &(np_fit_parameters){1, .typical_scales = {0.1}}, &factor);
    }
}

/* A fit can't follow the jumps of a wrapped sum, but its largest error is a multiple of the period,
 * and the dumped values span about one period. */
static void add_wrapped_sum(const np_call *call, const int32_settings *settings,
                            const nnpar_tensor *y, const nnpar_tensor *dumped,
                            np_fault_hypothesis_list *list)
{
    size_t worst = 0;
    double max_error = 0;
    for (size_t i = 0; i < y->count; i++) {
        double error = fabsf(((const float *)y->data)[i] - ((const float *)dumped->data)[i]);
        worst = error > max_error ? i : worst;
        max_error = fmax(error, max_error);
    }
    double *limits = nullptr;
    if (list->status == NNPAR_OK) {
        list->status = compute_limits(call, settings, 1, &limits);
    }
    int axis = get_channel_axis(call);
    np_lines lines = np_get_axis_lines(&y->shape, axis, axis + 1);
    np_range range = np_measure_range(dumped);
    double period = max_error / fmax(rint(max_error / (range.max - range.min)), 1);
    double factor = limits ? period / 2 / limits[(int64_t)worst / lines.inner % lines.length] : 0;
    if (factor >= min_unit_factor && factor <= max_unit_factor) {
        add_if_exceeded(call, settings, y, axis, factor, list);
    }
}

void np_generate_int32_range_hypotheses(const np_call *call, const nnpar_tensor *y,
                                        const nnpar_tensor *dumped, const np_scheme *scheme,
                                        np_fault_hypothesis_list *list)
{
    if (!np_is_integer_format(scheme->activations) || !np_is_integer_format(scheme->weights) ||
        !np_call_has_op_type(call, "Conv Gemm MatMul") || !y || y->dtype != NNPAR_FLOAT32 ||
        y->count == 0 || call->x[1]->count == 0 ||
        np_get_weight_channel_axis(call->node, call->x[1]->shape.rank) < 0) {
        return;
    }
    np_range range = np_measure_range(call->x[0]);
    int32_settings settings = {.input_scale = (fmax(range.max, 0) - fmin(range.min, 0)) /
                                              (ldexp(1, scheme->activations.bits) - 1),
                               .weight_bits = scheme->weights.bits};
    const nnpar_tensor *bias = nnpar_node_input(call->node, 2) ? call->x[2] : nullptr;
    bool has_channel_bias =
        bias && bias->shape.rank == 1 && bias->shape.dims[0] == get_weight_lines(call).length;
    for (int granularity = 0; granularity < 2; granularity++) {
        settings.is_per_channel = granularity;
        settings.behavior = SATURATED_BIAS;
        if (has_channel_bias) {
            add_if_exceeded(call, &settings, bias, 0, 1, list);
        }
        settings.behavior = SATURATED_SUM;
        add_if_exceeded(call, &settings, y, get_channel_axis(call), 1, list);
        settings.behavior = WRAPPED_SUM;
        if (dumped && dumped->dtype == NNPAR_FLOAT32 && dumped->count == y->count) {
            add_wrapped_sum(call, &settings, y, dumped, list);
        }
    }
}
