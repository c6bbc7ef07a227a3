/* Fault patterns that pass the right values through a pointwise function. */
#include "faults/patterns/value_patterns.h"

#include <math.h>
#include <string.h>

static constexpr size_t VALUES_PER_SEGMENT = 3;

/* The constant has the output's dtype, which may differ from that of input 0. */
static const char *add_scalar(np_graph_edit *edit, double value)
{
    return np_edit_add_scalar(edit, edit->call->out[0].dtype, value);
}

static void add_pointwise(np_fault_hypothesis_list *list, np_hypothesis_callback *run,
                          np_emit_callback *emit, const void *settings, size_t size)
{
    np_add_hypothesis(list, NP_CAUSE_TENSOR_POINTWISE, NP_FITTED, run, settings, size,
                      "the target applies a pointwise function");
    np_set_emit_callback(list, emit);
}

static bool is_relu6(const np_fault_hypothesis *hypothesis)
{
    return strcmp(hypothesis->settings, "Relu6") == 0;
}

static nnpar_status run_extra_activation(np_patched_call *patched)
{
    bool is_bounded = is_relu6(patched->hypothesis);
    const nnpar_tensor *original;
    nnpar_tensor *activated;
    NP_TRY(np_run_for_rewrite(patched, nullptr, &original));
    NP_TRY(np_patched_call_apply_op(patched, is_bounded ? "Relu" : patched->hypothesis->settings,
                                    nullptr, 0, original, &activated));
    const float *x = activated->data;
    float *y = patched->call.y[0]->data;
    for (size_t i = 0; i < original->count; i++) {
        y[i] = is_bounded && x[i] > 6 ? 6 : x[i];
    }
    return NNPAR_OK;
}

static const char *emit_extra_activation(np_graph_edit *edit)
{
    const char *y = np_edit_copy_node(edit)->outputs[0];
    return is_relu6(edit->hypothesis)
               ? NP_EDIT_APPLY(edit, "Clip", y, add_scalar(edit, 0), add_scalar(edit, 6))
               : NP_EDIT_APPLY(edit, edit->hypothesis->settings, y);
}

void np_add_extra_activation(np_fault_hypothesis_list *list, const char *op_type)
{
    np_add_hypothesis(list, NP_CAUSE_TENSOR_POINTWISE, NP_FITTED, run_extra_activation, op_type,
                      strlen(op_type) + 1,
                      "the target applies a %s to the result, which the model doesn't", op_type);
    np_set_emit_callback(list, emit_extra_activation);
}

/* The parameters are the knot and the slope. */
static nnpar_status run_knee(np_patched_call *patched)
{
    bool is_upper = *(const bool *)patched->hypothesis->settings;
    float knot = (float)patched->hypothesis->fit_parameters.values[0];
    float slope = (float)patched->hypothesis->fit_parameters.values[1];
    const nnpar_tensor *original;
    NP_TRY(np_run_for_rewrite(patched, nullptr, &original));
    const float *x = original->data;
    float *y = patched->call.y[0]->data;
    for (size_t i = 0; i < original->count; i++) {
        y[i] = (x[i] > knot) == is_upper ? knot + slope * (x[i] - knot) : x[i];
    }
    return NNPAR_OK;
}

static const char *emit_knee(np_graph_edit *edit)
{
    bool is_upper = *(const bool *)edit->hypothesis->settings;
    const double *values = edit->hypothesis->fit_parameters.values;
    const char *y = np_edit_copy_node(edit)->outputs[0];
    const char *knot = add_scalar(edit, values[0]);
    const char *excess = NP_EDIT_APPLY(
        edit, "Relu", NP_EDIT_APPLY(edit, "Sub", is_upper ? y : knot, is_upper ? knot : y));
    const char *factor = add_scalar(edit, is_upper ? values[1] - 1 : 1 - values[1]);
    return NP_EDIT_APPLY(edit, "Add", y, NP_EDIT_APPLY(edit, "Mul", excess, factor));
}

static void describe_knee(np_text *text, const np_fault_hypothesis *hypothesis)
{
    constexpr double max_flat_slope = 1e-3;
    const char *side = *(const bool *)hypothesis->settings ? "above" : "below";
    const double *values = hypothesis->fit_parameters.values;
    if (fabs(values[1]) < max_flat_slope) {
        np_text_printf(text,
                       "the target clips values %s " NP_PARAMETER("%.5g")
                       " (fitted)",
                       side, values[0]);
    } else {
        np_text_printf(text,
                       "the target's values have a knee: %s " NP_PARAMETER("%.5g")
                       ", their slope is " NP_PARAMETER("%.4g")
                       " instead of 1 (fitted)",
                       side, values[0], values[1]);
    }
}

void np_add_knee(np_fault_hypothesis_list *list, bool is_upper, double knot, double slope)
{
    add_pointwise(list, run_knee, emit_knee, &is_upper, sizeof is_upper);
    np_add_fitted_values(list, (np_fit_parameters){2, .typical_scales = {0, 1}, describe_knee},
                         (const double[]){knot, slope});
}

static size_t count_segments(const np_fault_hypothesis *hypothesis)
{
    return hypothesis->fit_parameters.count / VALUES_PER_SEGMENT;
}

static np_segment get_segment(const np_fault_hypothesis *hypothesis, size_t index)
{
    const double *values = &hypothesis->fit_parameters.values[index * VALUES_PER_SEGMENT];
    return (np_segment){values[0], values[1], values[2]};
}

static nnpar_status run_segments(np_patched_call *patched)
{
    const np_fault_hypothesis *hypothesis = patched->hypothesis;
    const nnpar_tensor *original;
    NP_TRY(np_run_for_rewrite(patched, nullptr, &original));
    const float *x = original->data;
    float *y = patched->call.y[0]->data;
    for (size_t i = 0; i < original->count; i++) {
        size_t first = 0;
        for (size_t end = count_segments(hypothesis); end - first > 1;) {
            size_t middle = (first + end) / 2;
            *(x[i] < (float)get_segment(hypothesis, middle).start ? &end : &first) = middle;
        }
        np_segment segment = get_segment(hypothesis, first);
        y[i] = (float)(segment.slope * x[i] + segment.intercept);
    }
    return NNPAR_OK;
}

static const char *emit_segments(np_graph_edit *edit)
{
    const char *y = np_edit_copy_node(edit)->outputs[0];
    const char *result = nullptr;
    const char *is_below = nullptr;
    for (size_t i = count_segments(edit->hypothesis); i-- > 0;) {
        np_segment segment = get_segment(edit->hypothesis, i);
        const char *scaled = NP_EDIT_APPLY(edit, "Mul", y, add_scalar(edit, segment.slope));
        const char *line = NP_EDIT_APPLY(edit, "Add", scaled, add_scalar(edit, segment.intercept));
        result = result ? NP_EDIT_APPLY(edit, "Where", is_below, line, result) : line;
        is_below =
            i > 0 ? NP_EDIT_APPLY(edit, "Less", y, add_scalar(edit, segment.start)) : nullptr;
    }
    return result;
}

static void describe_segments(np_text *text, const np_fault_hypothesis *hypothesis)
{
    constexpr size_t max_listed_count = 4;
    size_t count = count_segments(hypothesis);
    np_text_printf(text, "where the model has y, the target has ");
    if (count > max_listed_count) {
        np_text_printf(text, "a function of y with %zu linear segments, such as ", count);
    }
    for (size_t k = 0; k < NP_MIN(count, max_listed_count); k++) {
        size_t index = count > max_listed_count ? k * (count - 1) / (max_listed_count - 1) : k;
        np_segment segment = get_segment(hypothesis, index);
        np_text_printf(text,
                       "%s" NP_PARAMETER("%.4g")
                       " y %c " NP_PARAMETER("%.4g")
                       " %s y = " NP_PARAMETER("%.5g"),
                       k > 0 ? ", " : "", segment.slope, segment.intercept < 0 ? '-' : '+',
                       fabs(segment.intercept), k > 0 ? "from" : "below",
                       get_segment(hypothesis, NP_MAX(index, 1)).start);
    }
    np_text_printf(text, " (fitted)");
}

void np_add_segments(np_fault_hypothesis_list *list, const np_segment *segments, size_t count)
{
    static_assert(sizeof *segments == VALUES_PER_SEGMENT * sizeof(double));
    add_pointwise(list, run_segments, emit_segments, nullptr, 0);
    np_add_fitted_values(
        list, (np_fit_parameters){count * VALUES_PER_SEGMENT, .describe = describe_segments},
        (const double *)segments);
}

static nnpar_status run_lookup_table(np_patched_call *patched)
{
    const np_lookup_table *table = patched->hypothesis->settings;
    float step = (float)patched->hypothesis->fit_parameters.values[0];
    const nnpar_tensor *input = patched->call.x[0];
    nnpar_tensor *rounded;
    NP_TRY(np_patched_call_allocate_tensor(patched, input->nominal, &input->shape, &rounded));
    const float *x = input->data;
    float *y = rounded->data;
    for (size_t i = 0; i < input->count; i++) {
        y[i] = (floorf(x[i] / step + (float)table->phase) + (float)table->shift) * step;
    }
    NP_TRY(np_patched_call_set_input(patched, 0, rounded));
    return np_patched_call_run(patched);
}

static const char *emit_lookup_table(np_graph_edit *edit)
{
    const np_lookup_table *table = edit->hypothesis->settings;
    const char *step = add_scalar(edit, edit->hypothesis->fit_parameters.values[0]);
    const char *x = NP_EDIT_APPLY(edit, "Div", edit->inputs[0], step);
    x = NP_EDIT_APPLY(edit, "Floor", NP_EDIT_APPLY(edit, "Add", x, add_scalar(edit, table->phase)));
    x = NP_EDIT_APPLY(edit, "Mul", NP_EDIT_APPLY(edit, "Add", x, add_scalar(edit, table->shift)),
                      step);
    np_edit_node *node = np_edit_copy_node(edit);
    np_edit_set_input(edit, node, 0, x);
    return node->outputs[0];
}

static void describe_lookup_table(np_text *text, const np_fault_hypothesis *hypothesis)
{
    const np_lookup_table *table = hypothesis->settings;
    double position = table->phase + table->shift;
    np_text_printf(text,
                   "the target uses a lookup table without interpolation, with an input step "
                   "of " NP_PARAMETER("%.5g")
                   " (fitted), and takes each interval's %s",
                   hypothesis->fit_parameters.values[0],
                   position == 0   ? "lower end"
                   : position == 1 ? "upper end"
                                   : "midpoint");
}

void np_add_lookup_table(np_fault_hypothesis_list *list, np_lookup_table table, double step)
{
    add_pointwise(list, run_lookup_table, emit_lookup_table, &table, sizeof table);
    np_add_fitted_values(list, (np_fit_parameters){1, .describe = describe_lookup_table}, &step);
}
