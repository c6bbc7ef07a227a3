/* Fault patterns of convolutions: padding, kernel order and dilation. */
#include "faults/generators.h"
#include "kernels/data_movement.h"
#include "ops/params.h"

#include <string.h>

typedef struct {
    np_fault_hypothesis_list *list;
    np_conv conv;
    nnpar_conv_params original; /* with explicit padding */
} conv_generator;

static void add_padding_hypothesis(void *user_data, const nnpar_window *alternative,
                                   np_likelihood likelihood)
{
    const conv_generator *generator = user_data;
    int spatial = generator->conv.window.spatial;
    nnpar_conv_params params = generator->original;
    params.window = *alternative;
    NP_ADD_HYPOTHESIS(generator->list, NP_CAUSE_CONV_PADDING, likelihood, np_run_with_params,
                      &params, "the target %s %s where the model says %s",
                      generator->conv.transposed ? "crops" : "pads",
                      np_format_pads(alternative, spatial).text,
                      np_format_pads(&generator->original.window, spatial).text);
}

typedef struct {
    nnpar_conv_params params;
    char mode[9];
} pad_mode_settings;

static nnpar_status run_with_pad_mode(np_patched_call *patched)
{
    const pad_mode_settings *settings = patched->hypothesis->settings;
    nnpar_conv_params *params = patched->call.params;
    *params = settings->params;
    NP_TRY(np_apply_explicit_pad(patched, &params->window, settings->mode));
    return np_patched_call_run(patched);
}

static const char *emit_with_pad_mode(np_graph_edit *edit)
{
    const pad_mode_settings *settings = edit->hypothesis->settings;
    nnpar_conv_params params = settings->params;
    const char *padded = np_emit_explicit_pad(edit, &params.window, settings->mode);
    return np_emit_with_params(edit, padded, &params);
}

static bool has_positive_value(const int64_t *values)
{
    return values[0] > 0 || values[1] > 0 || values[2] > 0;
}

static void add_padding_hypotheses(conv_generator *generator)
{
    const nnpar_conv_params *original = &generator->original;
    np_for_each_padding(&original->window, generator->conv.window.spatial, add_padding_hypothesis,
                        generator);
    bool has_padding = has_positive_value(original->window.pads_begin) ||
                       has_positive_value(original->window.pads_end);
    const pad_mode_settings pad_modes[] = {
        {*original, "reflect"}, {*original, "edge"}, {*original, "wrap"}};
    for (size_t i = 0; i < NP_COUNT(pad_modes) && has_padding && !generator->conv.transposed; i++) {
        NP_ADD_HYPOTHESIS(
            generator->list, NP_CAUSE_CONV_PADDING, NP_RARE, run_with_pad_mode, &pad_modes[i],
            "the target pads in the mode '%s' where the model pads with zeros", pad_modes[i].mode);
        np_set_emit_callback(generator->list, emit_with_pad_mode);
    }
    if (has_padding && !generator->conv.transposed) {
        NP_ADD_HYPOTHESIS(generator->list, NP_CAUSE_CONV_PADDING, NP_FITTED, run_with_pad_mode,
                          (&(pad_mode_settings){*original, "constant"}),
                          "the target pads with a different value");
        np_set_emit_callback(generator->list, emit_with_pad_mode);
        np_add_fill_parameter(generator->list);
    }
    if (has_positive_value(original->output_padding)) {
        nnpar_conv_params params = *original;
        memset(params.output_padding, 0, sizeof params.output_padding);
        NP_ADD_HYPOTHESIS(generator->list, NP_CAUSE_CONV_PADDING, NP_RARE, np_run_with_params,
                          &params, "the target ignores output_padding");
    }
}

/* Interprets SAME as the shortest output whose forward convolution has the input's length. */
static void add_same_padding_hypotheses(const conv_generator *generator,
                                        const nnpar_conv_params *declared)
{
    const np_window *window = &generator->conv.window;
    for (int odd_first = 0; odd_first < 2; odd_first++) {
        nnpar_conv_params params = generator->original;
        memcpy(params.output_padding, declared->output_padding, sizeof params.output_padding);
        for (int i = 0; i < window->spatial; i++) {
            const np_window_axis *axis = &window->axes[NNPAR_MAX_SPATIAL - window->spatial + i];
            int64_t total = (axis->kernel - 1) * axis->dilation;
            params.window.pads_begin[i] = (total + odd_first) / 2;
            params.window.pads_end[i] = total - params.window.pads_begin[i];
        }
        NP_ADD_HYPOTHESIS(generator->list, NP_CAUSE_CONV_PADDING, NP_RARE, np_run_with_params,
                          &params,
                          "the target interprets SAME as a length of (input - 1) x stride + 1, and "
                          "crops %s where the model says %s",
                          np_format_pads(&params.window, window->spatial).text,
                          np_format_pads(&generator->original.window, window->spatial).text);
    }
}

/* The settings are a uint32_t mask of the axes to flip. */
static nnpar_status run_with_flipped_kernel(np_patched_call *patched)
{
    const nnpar_tensor *weights = patched->call.x[1];
    np_view to = np_make_dense_view(&weights->shape);
    np_view from = to;
    for (int axis = 0; axis < weights->shape.rank; axis++) {
        if (np_has_axis(*(const uint32_t *)patched->hypothesis->settings, axis)) {
            from.first += (weights->shape.dims[axis] - 1) * from.strides[axis];
            from.strides[axis] *= -1;
        }
    }
    nnpar_tensor *flipped;
    NP_TRY(np_patched_call_allocate_tensor(patched, weights->nominal, &weights->shape, &flipped));
    np_copy_view(patched->call.ctx, &weights->shape, weights, &from, flipped, &to);
    NP_TRY(np_patched_call_set_input(patched, 1, flipped));
    return np_patched_call_run(patched);
}

static void add_kernel_order_hypotheses(const np_shape *weights, np_fault_hypothesis_list *list)
{
    int last = weights->rank - 1;
    uint32_t spatial_mask = ((1U << weights->rank) - 1) & ~3U & ~np_get_unit_axes(weights);
    if (spatial_mask) {
        NP_ADD_HYPOTHESIS(list, NP_CAUSE_CONV_KERNEL_ORDER, NP_COMMON, run_with_flipped_kernel,
                          &spatial_mask, "the target flips the kernel");
    }
    for (int axis = 2; axis <= last; axis++) {
        uint32_t axis_mask = 1U << axis;
        if (spatial_mask & axis_mask && spatial_mask != axis_mask) {
            NP_ADD_HYPOTHESIS(list, NP_CAUSE_CONV_KERNEL_ORDER, NP_RARE, run_with_flipped_kernel,
                              &axis_mask, "the target flips the kernel along axis %d", axis);
        }
    }
    np_reordering settings = {1, np_make_swap_permutation(weights->rank, last - 1, last)};
    if (last > 2 && weights->dims[last] > 1 && weights->dims[last - 1] > 1) {
        NP_ADD_HYPOTHESIS(list, NP_CAUSE_CONV_KERNEL_ORDER, NP_COMMON, np_run_reordered, &settings,
                          "the target transposes the kernel");
    }
    settings.order = np_make_swap_permutation(weights->rank, 0, 1);
    for (settings.reinterprets = 0;
         settings.reinterprets < 2 && weights->dims[0] > 1 && weights->dims[1] > 1;
         settings.reinterprets++) {
        /* It is no conv.kernel_order, because 1x1 kernels don't avoid it. */
        NP_ADD_HYPOTHESIS(list, NP_CAUSE_CONV_WEIGHTS, NP_RARE, np_run_reordered, &settings,
                          "the target swaps the input and output channels of the weights");
    }
    settings.order = np_make_channels_last_permutation(weights->rank);
    for (settings.reinterprets = 0;
         settings.reinterprets < 2 && spatial_mask && weights->dims[1] > 1;
         settings.reinterprets++) {
        NP_ADD_HYPOTHESIS(list, NP_CAUSE_CONV_KERNEL_ORDER, NP_RARE, np_run_reordered, &settings,
                          "the target swaps the layouts OIHW and OHWI of the weights");
    }
}

static void add_dilation_hypotheses(const conv_generator *generator)
{
    nnpar_conv_params params = generator->original;
    params.window = np_make_undilated_window(&generator->conv.window);
    if (memcmp(params.window.dilations, generator->original.window.dilations,
               sizeof params.window.dilations) == 0) {
        return;
    }
    NP_ADD_HYPOTHESIS(generator->list, NP_CAUSE_CONV_DILATION, NP_COMMON, np_run_with_params,
                      &params, "the target ignores the dilation");
    memcpy(params.window.pads_begin, generator->original.window.pads_begin,
           sizeof params.window.pads_begin);
    memcpy(params.window.pads_end, generator->original.window.pads_end,
           sizeof params.window.pads_end);
    NP_ADD_HYPOTHESIS(
        generator->list, NP_CAUSE_CONV_DILATION, NP_RARE, np_run_with_params, &params,
        "the target ignores the dilation, but keeps the padding of the dilated kernel");
    for (int i = 0; i < generator->conv.window.spatial && generator->conv.window.spatial > 1; i++) {
        nnpar_window undilated = np_make_undilated_window(&generator->conv.window);
        params = generator->original;
        params.window.dilations[i] = 1;
        params.window.pads_begin[i] = undilated.pads_begin[i];
        params.window.pads_end[i] = undilated.pads_end[i];
        NP_ADD_HYPOTHESIS(generator->list, NP_CAUSE_CONV_DILATION, NP_RARE, np_run_with_params,
                          &params, "the target ignores the dilation along axis %d", i + 2);
    }
}

/* Expresses auto_pad and output_shape of a ConvTranspose as explicit pads and output_padding. */
static void make_cropping_explicit(const np_window *window, nnpar_conv_params *params)
{
    for (int i = 0; i < window->spatial; i++) {
        const np_window_axis *axis = &window->axes[NNPAR_MAX_SPATIAL - window->spatial + i];
        int64_t full_length = (axis->in - 1) * axis->stride + np_get_dilated_kernel_size(axis);
        int64_t cropped = full_length + params->output_padding[i] - axis->pad_begin - axis->out;
        params->window.pads_end[i] = NP_MAX(cropped, 0);
        params->output_padding[i] += NP_MAX(-cropped, 0);
        params->output_shape[i] = 0;
    }
}

void np_generate_conv_hypotheses(const np_call *call, np_fault_hypothesis_list *list)
{
    conv_generator generator = {list, .original = *(const nnpar_conv_params *)call->params};
    if (np_plan_conv_call(call, &generator.conv) != NNPAR_OK) {
        return;
    }
    generator.original.window = np_make_explicit_window(&generator.conv.window);
    if (generator.conv.transposed) {
        make_cropping_explicit(&generator.conv.window, &generator.original);
    }
    add_padding_hypotheses(&generator);
    const nnpar_conv_params *declared = call->params;
    nnpar_auto_pad auto_pad = declared->window.auto_pad;
    if (generator.conv.transposed &&
        (auto_pad == NNPAR_PAD_SAME_UPPER || auto_pad == NNPAR_PAD_SAME_LOWER)) {
        add_same_padding_hypotheses(&generator, declared);
    }
    add_kernel_order_hypotheses(&call->x[1]->shape, list);
    add_dilation_hypotheses(&generator);
}
