/* The fault pattern of a gain and an offset, for each channel or for the whole tensor. */
#include "faults/patterns/value_patterns.h"

static size_t count_channels(const np_fault_hypothesis *hypothesis)
{
    return NP_MAX(hypothesis->fit_parameters.channel_count, 1);
}

/* Each returns NULL if the hypothesis has no such parameter. */
static const double *get_gains(const np_fault_hypothesis *hypothesis)
{
    const np_affine *affine = hypothesis->settings;
    return affine->has_gain ? hypothesis->fit_parameters.values : nullptr;
}

static const double *get_offsets(const np_fault_hypothesis *hypothesis)
{
    const np_affine *affine = hypothesis->settings;
    size_t first = affine->has_gain ? count_channels(hypothesis) : 0;
    return affine->has_offset ? hypothesis->fit_parameters.values + first : nullptr;
}

static nnpar_status run_affine(np_patched_call *patched)
{
    const np_fault_hypothesis *hypothesis = patched->hypothesis;
    int axis = ((const np_affine *)hypothesis->settings)->axis;
    const nnpar_tensor *original;
    NP_TRY(np_run_for_rewrite(patched, nullptr, &original));
    const np_shape *shape = &original->shape;
    size_t channel_count = count_channels(hypothesis);
    if (axis >= shape->rank || (axis >= 0 && (size_t)shape->dims[axis] != channel_count)) {
        return NP_UNSUPPORTED(&patched->call, "axis %d must have length %zu, got shape %s", axis,
                              channel_count, NP_SHAPE_TEXT(shape));
    }
    size_t stride = (size_t)np_shape_multiply_dims(shape, axis + 1, shape->rank);
    const double *gains = get_gains(hypothesis);
    const double *offsets = get_offsets(hypothesis);
    const float *x = original->data;
    float *y = patched->call.y[0]->data;
    for (size_t begin = 0; begin < original->count; begin += stride) {
        size_t channel = begin / stride % channel_count;
        float gain = gains ? (float)gains[channel] : 1;
        float offset = offsets ? (float)offsets[channel] : 0;
        for (size_t i = begin; i < begin + stride; i++) {
            y[i] = x[i] * gain + offset;
        }
    }
    return NNPAR_OK;
}

static const char *emit_affine(np_graph_edit *edit)
{
    const np_fault_hypothesis *hypothesis = edit->hypothesis;
    int axis = ((const np_affine *)hypothesis->settings)->axis;
    const np_value_info *output = &edit->call->out[0];
    np_shape shape = {axis < 0 ? 0 : output->shape.rank - axis};
    for (int i = 0; i < shape.rank; i++) {
        shape.dims[i] = i == 0 ? (int64_t)count_channels(hypothesis) : 1;
    }
    const double *gains = get_gains(hypothesis);
    const double *offsets = get_offsets(hypothesis);
    const char *y = np_edit_copy_node(edit)->outputs[0];
    if (gains) {
        y = NP_EDIT_APPLY(edit, "Mul", y, np_edit_add_values(edit, output->dtype, &shape, gains));
    }
    if (offsets) {
        y = NP_EDIT_APPLY(edit, "Add", y, np_edit_add_values(edit, output->dtype, &shape, offsets));
    }
    return y;
}

static void describe_values(np_text *text, const double *values, size_t count)
{
    size_t lowest = 0;
    size_t highest = 0;
    for (size_t i = 0; i < count; i++) {
        lowest = values[i] < values[lowest] ? i : lowest;
        highest = values[i] > values[highest] ? i : highest;
    }
    np_text_printf(text, NP_PARAMETER("%.5g"), values[lowest]);
    if (count > 1) {
        np_text_printf(text,
                       " (at index %zu) to " NP_PARAMETER("%.5g")
                       " (at index %zu)",
                       lowest, values[highest], highest);
    }
}

static void describe_affine(np_text *text, const np_fault_hypothesis *hypothesis)
{
    const np_affine *affine = hypothesis->settings;
    np_text_printf(text, "the target ");
    if (affine->has_gain) {
        np_text_printf(text, "scales the result by ");
        describe_values(text, get_gains(hypothesis), count_channels(hypothesis));
    }
    if (affine->has_offset) {
        np_text_printf(text, affine->has_gain ? " and shifts it by " : "shifts the result by ");
        describe_values(text, get_offsets(hypothesis), count_channels(hypothesis));
    }
    if (affine->axis >= 0) {
        np_text_printf(text, ", with a value for each channel on axis %d", affine->axis);
    }
    np_text_printf(text, " (fitted)");
}

void np_add_affine(np_fault_hypothesis_list *list, np_affine affine, const np_shape *shape,
                   const double *values)
{
    NP_ADD_HYPOTHESIS(list, NP_CAUSE_TENSOR_AFFINE, NP_FITTED, run_affine, &affine,
                      "the target scales or shifts the result");
    np_set_emit_callback(list, emit_affine);
    np_fit_parameters parameters = {
        (size_t)affine.has_gain + affine.has_offset,
        affine.axis < 0 ? 0 : (size_t)shape->dims[affine.axis],
        .typical_scales = {affine.has_gain ? 1 : 0}, .describe = describe_affine,
        .channel_stride = (size_t)np_shape_multiply_dims(shape, affine.axis + 1, shape->rank)};
    np_add_fitted_values(list, parameters, values);
}
