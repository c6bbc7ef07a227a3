/* Fault patterns of input preprocessing: channel order, layout and normalization. */
#include "faults/host/host_faults.h"
#include "graph/lineage.h"
#include "kernels/data_movement.h"
#include "kernels/metrics.h"
#include "kernels/normalize.h"

#include <math.h>
#include <string.h>

int np_find_color_axis(const np_shape *shape)
{
    int first = shape->rank - 3;
    if (first < 0) {
        return -1;
    }
    if (shape->dims[first] >= 0 && shape->dims[first] <= NP_MAX_COLOR_CHANNELS) {
        return first;
    }
    int64_t last = shape->dims[shape->rank - 1];
    return last >= 0 && last <= NP_MAX_COLOR_CHANNELS ? shape->rank - 1 : -1;
}

static nnpar_status allocate_like_input(np_call *call, nnpar_tensor **out)
{
    return np_call_new_tensor(call, call->x[0]->nominal, &call->x[0]->shape, out);
}

static const int64_t bgr_order[NP_MAX_COLOR_CHANNELS] = {2, 1, 0, 3};

static void swap_red_and_blue(nnpar_context *ctx, const nnpar_tensor *x, nnpar_tensor *y)
{
    int axis = np_find_color_axis(&x->shape);
    np_gather_slices(ctx, x, axis, bgr_order, (size_t)x->shape.dims[axis], y);
}

static nnpar_status run_channel_swap(np_patched_call *patched)
{
    NP_TRY(allocate_like_input(&patched->call, &patched->call.y[0]));
    swap_red_and_blue(patched->call.ctx, patched->call.x[0], patched->call.y[0]);
    return NNPAR_OK;
}

static const char *emit_channel_swap(np_graph_edit *edit)
{
    const np_shape *shape = &edit->call->x[0]->shape;
    int axis = np_find_color_axis(shape);
    return np_edit_add_gather(edit, edit->inputs[0], axis, bgr_order, (size_t)shape->dims[axis]);
}

static const char *emit_layout(np_graph_edit *edit)
{
    const np_reordering *settings = edit->hypothesis->settings;
    const np_shape *shape = &edit->call->x[0]->shape;
    if (!settings->reinterprets) {
        const char *transposed = np_edit_add_transpose(edit, edit->inputs[0], &settings->order);
        return np_edit_add_reshape(edit, transposed, shape);
    }
    np_shape source_shape = np_shape_permute(shape, settings->order.axes);
    np_permutation inverse = np_invert_permutation(&settings->order);
    return np_edit_add_transpose(edit, np_edit_add_reshape(edit, edit->inputs[0], &source_shape),
                                 &inverse);
}

static void add_layout_hypotheses(const np_shape *shape, np_fault_hypothesis_list *list)
{
    if (shape->rank < 3) {
        return;
    }
    bool is_channels_last = np_find_color_axis(shape) == shape->rank - 1;
    const char *model_layout = is_channels_last ? "channels-last (NHWC)" : "channels-first (NCHW)";
    const char *other_layout = is_channels_last ? "channels-first (NCHW)" : "channels-last (NHWC)";
    np_permutation permutation = is_channels_last ? np_make_channels_first_permutation(shape->rank)
                                                  : np_make_channels_last_permutation(shape->rank);
    NP_ADD_HYPOTHESIS(list, NP_CAUSE_INPUT_LAYOUT, NP_COMMON, np_run_reordered,
                      (&(np_reordering){0, permutation, true}),
                      "the target reads the %s input as if it were %s", model_layout, other_layout);
    np_set_emit_callback(list, emit_layout);
    NP_ADD_HYPOTHESIS(list, NP_CAUSE_INPUT_LAYOUT, NP_COMMON, np_run_reordered,
                      (&(np_reordering){0, permutation}),
                      "the target was given the input %s, and reads it as %s", other_layout,
                      model_layout);
    np_set_emit_callback(list, emit_layout);
    int width_axis = shape->rank - 1 - is_channels_last;
    np_reordering spatial_swap = {
        0, np_make_swap_permutation(shape->rank, width_axis - 1, width_axis)};
    for (; spatial_swap.reinterprets <
           (shape->dims[width_axis] == shape->dims[width_axis - 1] ? 1 : 2);
         spatial_swap.reinterprets++) {
        NP_ADD_HYPOTHESIS(list, NP_CAUSE_INPUT_LAYOUT, NP_RARE, np_run_reordered, &spatial_swap,
                          "the target's input has its height and width swapped");
        np_set_emit_callback(list, emit_layout);
    }
}

typedef struct {
    np_affine channels[NP_MAX_COLOR_CHANNELS];
    bool exchanges; /* swaps R and B before the affine transform */
} channel_transform;

static double get_total_offset(const np_affine *affine)
{
    return affine->offset - affine->mean * affine->scale;
}

static nnpar_status apply_channel_transform(np_patched_call *patched,
                                            const channel_transform *settings)
{
    np_call *call = &patched->call;
    const nnpar_tensor *x = call->x[0];
    int axis = np_find_color_axis(&x->shape);
    NP_TRY(allocate_like_input(call, &call->y[0]));
    if (settings->exchanges) {
        swap_red_and_blue(call->ctx, x, call->y[0]);
        x = call->y[0];
    }
    np_lines lines = axis < 0 ? (np_lines){1, 1, (int64_t)x->count}
                              : np_get_axis_lines(&x->shape, axis, axis + 1);
    np_rescale_channels(call->ctx, call->executor->tier, lines, settings->channels, x, call->y[0]);
    return NNPAR_OK;
}

static nnpar_status run_normalization(np_patched_call *patched)
{
    return apply_channel_transform(patched, patched->hypothesis->settings);
}

static const char *emit_channel_transform(np_graph_edit *edit, const channel_transform *settings)
{
    const nnpar_tensor *input = edit->call->x[0];
    int axis = np_find_color_axis(&input->shape);
    double scales[NP_MAX_COLOR_CHANNELS];
    double offsets[NP_MAX_COLOR_CHANNELS];
    for (size_t c = 0; c < NP_MAX_COLOR_CHANNELS; c++) {
        scales[c] = settings->channels[c].scale;
        offsets[c] = get_total_offset(&settings->channels[c]);
    }
    const char *x = settings->exchanges ? emit_channel_swap(edit) : edit->inputs[0];
    bool is_cast = input->nominal != NNPAR_FLOAT32;
    x = is_cast ? np_edit_add_cast(edit, x, NNPAR_FLOAT32) : x;
    x = NP_EDIT_APPLY(edit, "Mul", x, np_emit_channel_values(edit, axis, scales));
    x = NP_EDIT_APPLY(edit, "Add", x, np_emit_channel_values(edit, axis, offsets));
    return is_cast ? np_edit_add_cast(edit, x, input->nominal) : x;
}

static const char *emit_normalization(np_graph_edit *edit)
{
    return emit_channel_transform(edit, edit->hypothesis->settings);
}

static void add_normalization_hypotheses(const np_normalization *preset, bool is_rgb,
                                         np_fault_hypothesis_list *list)
{
    channel_transform applied = {0};
    channel_transform inverse = {0};
    for (int c = 0; c < NP_MAX_COLOR_CHANNELS; c++) {
        applied.channels[c] = (np_affine){preset->mean[c % NP_RGB_CHANNEL_COUNT],
                                          1 / preset->stddev[c % NP_RGB_CHANNEL_COUNT], 0};
        inverse.channels[c] = (np_affine){0, preset->stddev[c % NP_RGB_CHANNEL_COUNT],
                                          preset->mean[c % NP_RGB_CHANNEL_COUNT]};
    }
    if (is_rgb || preset->mean[0] == preset->mean[1]) {
        NP_ADD_HYPOTHESIS(list, NP_CAUSE_INPUT_NORMALIZATION, preset->likelihood, run_normalization,
                          &applied, "the target's input is normalized a second time, by %s",
                          preset->name);
        np_set_emit_callback(list, emit_normalization);
        NP_ADD_HYPOTHESIS(list, NP_CAUSE_INPUT_NORMALIZATION, preset->likelihood, run_normalization,
                          &inverse, "the target's input lacks the normalization by %s",
                          preset->name);
        np_set_emit_callback(list, emit_normalization);
    }
}

/* The fit parameters are (scale, offset) pairs: one per tensor, or one per channel. */
static channel_transform get_fitted_transform(const np_fault_hypothesis *hypothesis)
{
    const np_fit_parameters *fit_parameters = &hypothesis->fit_parameters;
    channel_transform settings = {.exchanges = *(const bool *)hypothesis->settings};
    for (size_t c = 0; c < NP_MAX_COLOR_CHANNELS; c++) {
        const double *pair = &fit_parameters->values[2 * c % fit_parameters->count];
        settings.channels[c] = (np_affine){0, pair[0], pair[1]};
    }
    return settings;
}

static nnpar_status run_fitted_normalization(np_patched_call *patched)
{
    channel_transform settings = get_fitted_transform(patched->hypothesis);
    return apply_channel_transform(patched, &settings);
}

static const char *emit_fitted_normalization(np_graph_edit *edit)
{
    channel_transform settings = get_fitted_transform(edit->hypothesis);
    return emit_channel_transform(edit, &settings);
}

static void describe_fitted_normalization(np_text *text, const np_fault_hypothesis *hypothesis)
{
    const np_fit_parameters *fit_parameters = &hypothesis->fit_parameters;
    np_text_printf(text, "where the model has x, the target's input has ");
    for (size_t i = 0; i < fit_parameters->count; i += 2) {
        double scale = fit_parameters->values[i];
        double offset = fit_parameters->values[i + 1];
        offset = fabs(offset) < 1e-5 * fabs(scale) * fit_parameters->typical_scales[1] ? 0 : offset;
        np_text_printf(text,
                       "%s" NP_PARAMETER("%.5g")
                       " x %c " NP_PARAMETER("%.5g"),
                       i > 0 ? ", " : "", scale, offset < 0 ? '-' : '+', fabs(offset));
    }
    np_text_printf(text, "%s%s (fitted)", fit_parameters->count > 2 ? " in its channels" : "",
                   *(const bool *)hypothesis->settings ? ", after R and B are exchanged" : "");
}

static void add_fitted_hypothesis(const nnpar_tensor *input, size_t channels, bool swaps_red_blue,
                                  const double *initial_values, np_fault_hypothesis_list *list)
{
    np_range range = np_measure_range(input);
    np_fit_parameters fit_parameters = {2 * channels, .describe = describe_fitted_normalization};
    for (size_t i = 0; i < fit_parameters.count; i++) {
        fit_parameters.typical_scales[i] = i % 2 == 0 ? 1 : fmax(range.max - range.min, 1e-6) / 4;
    }
    NP_ADD_HYPOTHESIS(list, NP_CAUSE_INPUT_NORMALIZATION, NP_FITTED, run_fitted_normalization,
                      &swaps_red_blue, "the target's input has a different scale or offset");
    np_add_fit_parameters(list, &fit_parameters, initial_values);
    np_set_emit_callback(list, emit_fitted_normalization);
}

void np_generate_input_hypotheses(const nnpar_tensor *input, np_fault_hypothesis_list *list)
{
    static const double identity_parameters[] = {1, 0, 1, 0, 1, 0, 1, 0};
    int axis = np_find_color_axis(&input->shape);
    size_t channels = axis < 0 ? 1 : (size_t)input->shape.dims[axis];
    if (channels >= NP_RGB_CHANNEL_COUNT) {
        np_add_hypothesis(list, NP_CAUSE_INPUT_CHANNEL_ORDER, NP_COMMON, run_channel_swap, nullptr,
                          0, "the target's input has R and B exchanged");
        np_set_emit_callback(list, emit_channel_swap);
    }
    add_layout_hypotheses(&input->shape, list);
    if (input->dtype != NNPAR_FLOAT32) {
        return;
    }
    const np_normalization *preset;
    for (size_t i = 0; (preset = np_get_known_normalization(i)) != nullptr; i++) {
        add_normalization_hypotheses(preset, channels == NP_RGB_CHANNEL_COUNT, list);
    }
    add_fitted_hypothesis(input, 1, false, identity_parameters, list);
    if (channels > 1) {
        add_fitted_hypothesis(input, channels, false, identity_parameters, list);
    }
    if (channels >= NP_RGB_CHANNEL_COUNT) {
        add_fitted_hypothesis(input, channels, true, identity_parameters, list);
    }
}

static void swap_channel_parameters(channel_transform *settings)
{
    np_affine red = settings->channels[0];
    settings->channels[0] = settings->channels[2];
    settings->channels[2] = red;
}

bool np_add_swapped_normalization(const np_fault_hypothesis *normalization,
                                  np_fault_hypothesis_list *list)
{
    if (normalization->run != run_normalization) {
        return false;
    }
    channel_transform settings = *(const channel_transform *)normalization->settings;
    bool is_per_channel =
        get_total_offset(&settings.channels[0]) != get_total_offset(&settings.channels[2]);
    settings.exchanges = true;
    for (int is_swap_last = 0; is_swap_last <= is_per_channel; is_swap_last++) {
        NP_ADD_HYPOTHESIS(list, NP_CAUSE_INPUT_NORMALIZATION, NP_RARE, run_normalization, &settings,
                          "%s, and has R and B exchanged%s", normalization->detail,
                          !is_per_channel ? ""
                          : is_swap_last  ? " after that"
                                          : " before that");
        np_set_emit_callback(list, emit_normalization);
        swap_channel_parameters(&settings);
    }
    return true;
}

void np_generate_pixel_swap_hypothesis(const np_image *image, np_fault_hypothesis_list *list)
{
    if (image->channel_count < NP_RGB_CHANNEL_COUNT || image->offsets[0] == image->offsets[2]) {
        return;
    }
    channel_transform settings = {.exchanges = true};
    for (int64_t c = 0; c < image->channel_count; c++) {
        settings.channels[c] =
            (np_affine){image->offsets[bgr_order[c]],
                        image->scales[c] / image->scales[bgr_order[c]], image->offsets[c]};
    }
    NP_ADD_HYPOTHESIS(list, NP_CAUSE_INPUT_CHANNEL_ORDER, NP_RARE, run_normalization, &settings,
                      "the target's input has R and B exchanged, before their normalization");
    np_set_emit_callback(list, emit_normalization);
}

void np_generate_normalization_variants(const np_fault_hypothesis *hypothesis,
                                        const nnpar_tensor *input, np_fault_hypothesis_list *list)
{
    if (hypothesis->run != run_normalization) {
        return;
    }
    const channel_transform *settings = hypothesis->settings;
    int axis = np_find_color_axis(&input->shape);
    double initial_values[2 * NP_MAX_COLOR_CHANNELS];
    for (size_t c = 0; c < NP_MAX_COLOR_CHANNELS; c++) {
        initial_values[2 * c] = settings->channels[c].scale;
        initial_values[2 * c + 1] = get_total_offset(&settings->channels[c]);
    }
    add_fitted_hypothesis(input, axis < 0 ? 1 : (size_t)input->shape.dims[axis],
                          settings->exchanges, initial_values, list);
}

static size_t encode_channel_transform(const channel_transform *settings, double *parameters)
{
    parameters[0] = settings->exchanges;
    for (size_t c = 0; c < NP_MAX_COLOR_CHANNELS; c++) {
        const np_affine *affine = &settings->channels[c];
        parameters[1 + 2 * c] = affine->scale;
        parameters[2 + 2 * c] = get_total_offset(affine);
    }
    bool is_per_tensor = true;
    for (size_t i = 3; i <= 2 * (size_t)NP_MAX_COLOR_CHANNELS; i++) {
        is_per_tensor = is_per_tensor && parameters[i] == parameters[i - 2];
    }
    return 1 + 2 * (is_per_tensor ? 1 : NP_MAX_COLOR_CHANNELS);
}

size_t np_encode_input_transform(const np_fault_hypothesis *hypothesis, double *parameters)
{
    if (hypothesis->run == run_channel_swap) {
        parameters[0] = parameters[1] = 1;
        parameters[2] = 0;
        return 3;
    }
    if (hypothesis->run == run_normalization) {
        return encode_channel_transform(hypothesis->settings, parameters);
    }
    if (hypothesis->run == run_fitted_normalization) {
        parameters[0] = *(const bool *)hypothesis->settings;
        memcpy(parameters + 1, hypothesis->fit_parameters.values,
               hypothesis->fit_parameters.count * sizeof *parameters);
        return 1 + hypothesis->fit_parameters.count;
    }
    if (hypothesis->run != np_run_reordered || hypothesis->kind != NP_CAUSE_INPUT_LAYOUT) {
        return 0;
    }
    const np_reordering *settings = hypothesis->settings;
    parameters[0] = settings->reinterprets;
    for (int i = 0; i < settings->order.rank; i++) {
        parameters[i + 1] = settings->order.axes[i];
    }
    return (size_t)settings->order.rank + 1;
}
