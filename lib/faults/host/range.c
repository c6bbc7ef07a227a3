/* Fault patterns of a calibrated range that doesn't match the tensor's values. */
#include "faults/host/host_faults.h"
#include "kernels/metrics.h"

#include <float.h>
#include <math.h>

/* A range is too wide if it wastes three bits, and too narrow if it cuts off 2% of the span. */
static constexpr double min_wide_ratio = 8;
static constexpr double min_clipped_fraction = 0.02;

typedef struct {
    np_calibrated_range range;
    int bits;
    np_range values;
} range_settings;

/* The fit parameters are the step, or the two bounds. */
static np_calibrated_range get_range(const np_fault_hypothesis *hypothesis)
{
    np_calibrated_range range = ((const range_settings *)hypothesis->settings)->range;
    const np_fit_parameters *fitted = &hypothesis->fit_parameters;
    if (fitted->count == 1) {
        range.step = fabs(fitted->values[0]);
    } else if (fitted->count == 2) {
        range = (np_calibrated_range){fitted->values[0], fitted->values[1]};
    }
    return range;
}

static float clamp_value(const np_calibrated_range *range, float value)
{
    return isnan(value) ? value : (float)fmin(fmax(value, range->min), range->max);
}

static float round_value(const np_calibrated_range *range, float value)
{
    float step = (float)range->step;
    return step > 0 ? rintf(value / step) * step : value;
}

static nnpar_status run_quantizer(np_patched_call *patched)
{
    np_calibrated_range range = get_range(patched->hypothesis);
    np_call *call = &patched->call;
    nnpar_tensor *x;
    NP_TRY(np_patched_call_run_to_temporary(patched, &x));
    NP_TRY(np_call_new_tensor(call, x->nominal, &x->shape, &call->y[0]));
    for (size_t i = 0; i < x->count; i++) {
        float clamped = clamp_value(&range, ((const float *)x->data)[i]);
        ((float *)call->y[0]->data)[i] = round_value(&range, clamped);
    }
    return NNPAR_OK;
}

static const char *emit_quantizer(np_graph_edit *edit)
{
    np_calibrated_range range = get_range(edit->hypothesis);
    nnpar_dtype dtype = edit->call->out[0].dtype;
    const char *x = np_edit_copy_node(edit)->outputs[0];
    const char *min = np_edit_add_scalar(edit, dtype, fmax(range.min, -FLT_MAX));
    x = NP_EDIT_APPLY(edit, "Clip", x, min,
                      np_edit_add_scalar(edit, dtype, fmin(range.max, FLT_MAX)));
    if (range.step > 0) {
        const char *step = np_edit_add_scalar(edit, dtype, range.step);
        x = NP_EDIT_APPLY(edit, "Div", x, step);
        x = NP_EDIT_APPLY(edit, "Round", x);
        x = NP_EDIT_APPLY(edit, "Mul", x, step);
    }
    return x;
}

typedef struct {
    char text[320];
} range_text;

static range_text format_range(np_cause_kind kind, const range_settings *settings,
                               np_calibrated_range range)
{
    const np_range *values = &settings->values;
    range_text result;
    if (kind == NP_CAUSE_QUANT_CLIPPING) {
        np_format(result.text, sizeof result.text,
                  "its calibrated range is too narrow: the target clips its values from [" NP_VALUE(
                      "%.4g")
                  ", " NP_VALUE("%.4g")
                  "] to [" NP_VALUE("%.4g")
                  ", " NP_VALUE("%.4g")
                  "]",
                  values->min, values->max, fmax(range.min, values->min),
                  fmin(range.max, values->max));
    } else {
        np_format(result.text, sizeof result.text,
                  "its calibrated range is too wide: the target rounds it in steps of " NP_VALUE(
                      "%.4g")
                  ", so %d bits span " NP_VALUE("%.4g")
                  ", but its values lie in [" NP_VALUE("%.4g")
                  ", " NP_VALUE("%.4g")
                  "]",
                  range.step, settings->bits, range.step * (ldexp(1, settings->bits) - 1),
                  values->min, values->max);
    }
    return result;
}

static void describe_fitted_range(np_text *text, const np_fault_hypothesis *hypothesis)
{
    np_text_printf(
        text, "%s (fitted)",
        format_range(hypothesis->kind, hypothesis->settings, get_range(hypothesis)).text);
}

static void add_range(np_cause_kind kind, np_likelihood likelihood, const range_settings *settings,
                      np_fault_hypothesis_list *list)
{
    NP_ADD_HYPOTHESIS(list, kind, likelihood, run_quantizer, settings, "%s",
                      format_range(kind, settings, settings->range).text);
    np_set_emit_callback(list, emit_quantizer);
}

void np_add_range_hypothesis(const nnpar_tensor *x, np_calibrated_range range, int bits,
                             np_fault_hypothesis_list *list)
{
    range_settings settings = {range, bits, np_measure_range(x)};
    const np_range *values = &settings.values;
    double clipping_error = 0;
    double rounding_error = 0;
    for (size_t i = 0; i < x->count; i++) {
        float value = ((const float *)x->data)[i];
        float clamped = clamp_value(&range, value);
        clipping_error += pow(value - clamped, 2);
        rounding_error += pow(clamped - round_value(&range, clamped), 2);
    }
    double span = fmax(values->max, 0) - fmin(values->min, 0);
    double clipped_span = fmax(values->max - range.max, 0) + fmax(range.min - values->min, 0);
    if (clipping_error > rounding_error && clipped_span > min_clipped_fraction * span) {
        settings.range.step = 0; /* the target's noise includes that rounding */
        add_range(NP_CAUSE_QUANT_CLIPPING, NP_RARE, &settings, list);
    } else if (rounding_error > 0 && ldexp(range.step, bits) > min_wide_ratio * span) {
        add_range(NP_CAUSE_QUANT_RANGE_TOO_WIDE, NP_RARE, &settings, list);
    }
}

void np_add_shared_scale_hypothesis(double step, const char *operand_name, np_range operand,
                                    np_range whole, np_fault_hypothesis_list *list)
{
    range_settings settings = {{-INFINITY, INFINITY, step}};
    NP_ADD_HYPOTHESIS(list, NP_CAUSE_QUANT_SHARED_SCALE, NP_RARE, run_quantizer, &settings,
                      "its operands share one scale: the target rounds it in steps of " NP_VALUE(
                          "%.4g")
                      " to cover [" NP_VALUE("%.4g")
                      ", " NP_VALUE("%.4g")
                      "], but '%s' lies in [" NP_VALUE("%.4g")
                      ", " NP_VALUE("%.4g")
                      "]",
                      step, whole.min, whole.max, operand_name, operand.min, operand.max);
    np_set_emit_callback(list, emit_quantizer);
}

void np_generate_range_hypotheses(const nnpar_tensor *input, np_fault_hypothesis_list *list)
{
    np_range values = np_measure_range(input);
    double min = fmin(values.min, 0);
    double max = fmax(values.max, 0);
    const double bounds[][2] = {{0, NP_MAX_PIXEL},
                                {INT8_MIN, INT8_MAX},
                                {0, 1},
                                {-1, 1},
                                {0, 1 / NP_MAX_PIXEL},
                                {min / 2, max / 2},
                                {min / 5, max / 5},
                                {24 * min, 24 * max},
                                {64 * min, 64 * max}};
    for (size_t i = 0; i < NP_COUNT(bounds); i++) {
        double step = (bounds[i][1] - bounds[i][0]) / NP_MAX_PIXEL;
        np_add_range_hypothesis(input, (np_calibrated_range){bounds[i][0], bounds[i][1], step}, 8,
                                list);
    }
}

void np_generate_range_variants(const np_fault_hypothesis *hypothesis, const nnpar_tensor *,
                                np_fault_hypothesis_list *list)
{
    if (hypothesis->run != run_quantizer || hypothesis->fit_parameters.count > 0) {
        return;
    }
    const range_settings *settings = hypothesis->settings;
    const np_calibrated_range *range = &settings->range;
    double min = fmax(range->min, settings->values.min);
    double max = fmin(range->max, settings->values.max);
    add_range(hypothesis->kind, NP_FITTED, settings, list);
    if (hypothesis->kind == NP_CAUSE_QUANT_CLIPPING) {
        double scale = (max - min) / 4;
        np_add_fit_parameters(
            list, &(np_fit_parameters){2, .typical_scales = {scale, scale}, describe_fitted_range},
            (const double[]){min, max});
    } else {
        np_add_fit_parameters(
            list,
            &(np_fit_parameters){1, .typical_scales = {range->step / 4}, describe_fitted_range},
            &range->step);
    }
}
