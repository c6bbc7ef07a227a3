/* Fault patterns of Resize: different attributes, or a split into several stages. */
#include "kernels/resize.h"
#include "faults/generators.h"

#include <math.h>

static const char *const mode_names[] = {"nearest", "linear", "cubic"};
static const char *const coordinate_names[] = {
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
    "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"};
static const char *const rounding_names[] = {"round_prefer_floor", "round_prefer_ceil", "floor",
                                             "ceil", "the rounding of opset 10"};

/* In order of decreasing prior probability, because several modes often produce the same output. */
static const nnpar_resize_coordinates coordinates[] = {
    NNPAR_COORDINATES_ASYMMETRIC,           NNPAR_COORDINATES_HALF_PIXEL,
    NNPAR_COORDINATES_ALIGN_CORNERS,        NNPAR_COORDINATES_PYTORCH_HALF_PIXEL,
    NNPAR_COORDINATES_TF_HALF_PIXEL_FOR_NN, NNPAR_COORDINATES_HALF_PIXEL_SYMMETRIC};
static const nnpar_resize_rounding roundings[] = {NNPAR_ROUND_FLOOR, NNPAR_ROUND_PREFER_FLOOR,
                                                  NNPAR_ROUND_PREFER_CEIL, NNPAR_ROUND_CEIL};
static constexpr size_t common_coordinate_mode_count = 3;

typedef struct {
    nnpar_resize_mode mode;
    nnpar_resize_coordinates coordinates;
    nnpar_resize_rounding rounding;
    bool scales_by_lengths;
    bool toggles_antialias;
    bool toggles_exclude_outside;
    float cubic_coefficient; /* 0 keeps the model's */
    int64_t first_factor;    /* scale of the first stage; if negative, that of the last stage */
    bool repeats_factor;     /* applies `first_factor` in every stage */
} resize_change;

/* The operator's parameter struct starts with an nnpar_resize_params. */
static nnpar_resize_params *get_resize_params(const np_call *call)
{
    return call->params;
}

static void apply_change(const np_call *call, const resize_change *change,
                         nnpar_resize_params *params)
{
    params->mode = change->mode;
    params->coordinates = change->coordinates;
    params->rounding = change->rounding;
    params->antialias ^= change->toggles_antialias;
    params->exclude_outside ^= change->toggles_exclude_outside;
    if (change->cubic_coefficient != 0) {
        params->has_cubic_coefficient = true;
        params->cubic_coefficient = change->cubic_coefficient;
    }
    for (int axis = 0; axis < call->out[0].shape.rank && change->scales_by_lengths; axis++) {
        params->sizes[axis] = call->out[0].shape.dims[axis];
        params->scales[axis] = 0;
    }
}

/* Returns the shape after the next stage, or `y` for the last stage. */
static np_shape get_next_stage_shape(const resize_change *change, const np_shape *x,
                                     const np_shape *y)
{
    np_shape next = *y;
    for (int axis = 0; axis < y->rank; axis++) {
        int64_t factor = change->first_factor;
        int64_t length = factor > 0 ? x->dims[axis] * factor : y->dims[axis] / -factor;
        next.dims[axis] = length > x->dims[axis] && length < y->dims[axis] ? length : y->dims[axis];
    }
    return next;
}

static nnpar_status run_leading_stages(np_patched_call *patched, const resize_change *change)
{
    np_call *call = &patched->call;
    nnpar_resize_params stage_params = *get_resize_params(call);
    do {
        np_shape shape = get_next_stage_shape(change, &call->x[0]->shape, &call->out[0].shape);
        if (np_are_shapes_equal(&shape, &call->out[0].shape)) {
            break;
        }
        for (int axis = 0; axis < shape.rank; axis++) {
            stage_params.sizes[axis] = shape.dims[axis];
        }
        nnpar_tensor *intermediate;
        NP_TRY(
            np_patched_call_allocate_tensor(patched, call->x[0]->nominal, &shape, &intermediate));
        NP_TRY(np_resize_run(call->ctx, call->executor->tier, &call->executor->arena, &stage_params,
                             call->x[0], intermediate));
        NP_TRY(np_patched_call_set_input(patched, 0, intermediate));
    } while (change->repeats_factor);
    return NNPAR_OK;
}

static nnpar_status run_with_changed_params(np_patched_call *patched)
{
    const resize_change *change = patched->hypothesis->settings;
    apply_change(&patched->call, change, get_resize_params(&patched->call));
    NP_TRY(change->first_factor != 0 ? run_leading_stages(patched, change) : NNPAR_OK);
    return np_patched_call_run(patched);
}

/* Whether attributes express the change, in every opset from 11 on. */
static bool is_attribute_change(const np_graph_edit *edit, const resize_change *change)
{
    return edit->opset >= 11 && np_node_is_op(edit->call->node, "Resize") &&
           !change->scales_by_lengths && !change->toggles_antialias &&
           !change->toggles_exclude_outside && change->cubic_coefficient == 0 &&
           change->coordinates != NNPAR_COORDINATES_TF_HALF_PIXEL_FOR_NN &&
           change->coordinates != NNPAR_COORDINATES_HALF_PIXEL_SYMMETRIC;
}

static const char *emit_changed_params(np_graph_edit *edit)
{
    const np_call *call = edit->call;
    const resize_change *change = edit->hypothesis->settings;
    if (is_attribute_change(edit, change)) {
        np_edit_node *node = np_edit_copy_node(edit);
        np_edit_set_string(edit, node, "mode", mode_names[change->mode]);
        np_edit_set_string(edit, node, "coordinate_transformation_mode",
                           coordinate_names[change->coordinates]);
        np_edit_set_string(edit, node, "nearest_mode", rounding_names[change->rounding]);
        return node->outputs[0];
    }
    nnpar_resize_params params = *get_resize_params(call);
    apply_change(call, change, &params);
    const char *y = edit->inputs[0];
    np_shape shape = call->x[0]->shape;
    for (bool has_stage = change->first_factor != 0; has_stage;
         has_stage &= change->repeats_factor) {
        np_shape next = get_next_stage_shape(change, &shape, &call->out[0].shape);
        has_stage = !np_are_shapes_equal(&next, &call->out[0].shape);
        if (has_stage) {
            y = np_emit_resampling(edit, y, &params, &shape, &next);
            shape = next;
        }
    }
    return np_emit_resampling(edit, y, &params, &shape, &edit->replayed->shape);
}

typedef struct {
    char target_text[120];
    char model_text[120];
    size_t target_length;
    size_t model_length;
    int count;
} attribute_diff;

static void append_difference(attribute_diff *diff, bool differ, const char *target_text,
                              const char *model_text)
{
    const char *separator = diff->count > 0 ? " with " : "";
    if (differ) {
        diff->target_length += np_format(diff->target_text + diff->target_length,
                                         sizeof diff->target_text - diff->target_length, "%s%s",
                                         separator, target_text);
        diff->model_length +=
            np_format(diff->model_text + diff->model_length,
                      sizeof diff->model_text - diff->model_length, "%s%s", separator, model_text);
        diff->count++;
    }
}

static void add_attribute_hypothesis(np_fault_hypothesis_list *list,
                                     const nnpar_resize_params *original,
                                     const resize_change *change, bool is_common)
{
    bool has_different_mode = change->mode != original->mode;
    attribute_diff diff = {0};
    append_difference(&diff, has_different_mode, mode_names[change->mode],
                      mode_names[original->mode]);
    append_difference(&diff, change->coordinates != original->coordinates,
                      coordinate_names[change->coordinates],
                      coordinate_names[original->coordinates]);
    append_difference(&diff, change->rounding != original->rounding,
                      rounding_names[change->rounding], rounding_names[original->rounding]);
    append_difference(&diff, change->scales_by_lengths, "the ratio of the lengths",
                      "the given scale");
    bool is_tensorflow_default = change->mode == NNPAR_RESIZE_NEAREST &&
                                 change->coordinates == NNPAR_COORDINATES_ASYMMETRIC &&
                                 change->rounding == NNPAR_ROUND_FLOOR &&
                                 !change->scales_by_lengths;
    bool is_duplicate = change->scales_by_lengths &&
                        np_is_resize_end_aligned(change->coordinates) && !original->antialias;
    if (diff.count > 0 && !is_duplicate) {
        NP_ADD_HYPOTHESIS(
            list, has_different_mode ? NP_CAUSE_RESIZE_MODE : NP_CAUSE_RESIZE_COORDINATES,
            (diff.count == 1 && is_common) || is_tensorflow_default ? NP_COMMON : NP_RARE,
            run_with_changed_params, change, "the target uses %s where the model says %s",
            diff.target_text, diff.model_text);
        np_set_emit_callback(list, emit_changed_params);
    }
}

/* Each loop starts with the model's attribute value, so that the smallest change wins ties. */
static void add_coordinate_hypotheses(np_fault_hypothesis_list *list,
                                      const nnpar_resize_params *original, resize_change change)
{
    size_t rounding_count = change.mode == NNPAR_RESIZE_NEAREST ? NP_COUNT(roundings) : 0;
    for (size_t r = 0; r <= rounding_count; r++) {
        change.rounding = r == 0 ? original->rounding : roundings[r - 1];
        for (size_t c = 0;
             c <= NP_COUNT(coordinates) && (r == 0 || change.rounding != original->rounding); c++) {
            change.coordinates = c == 0 ? original->coordinates : coordinates[c - 1];
            if (c == 0 || change.coordinates != original->coordinates) {
                add_attribute_hypothesis(
                    list, original, &change,
                    c <= common_coordinate_mode_count &&
                        (change.mode != NNPAR_RESIZE_CUBIC || original->mode == change.mode));
            }
        }
    }
}

static bool has_fractional_length(const np_call *call)
{
    for (int axis = 0; axis < call->x[0]->shape.rank; axis++) {
        double exact = get_resize_params(call)->scales[axis] * (double)call->x[0]->shape.dims[axis];
        if (exact != 0 && fabs(exact - (double)call->out[0].shape.dims[axis]) > 1e-6 * exact) {
            return true;
        }
    }
    return false;
}

/* Older versions of the ONNX reference and its node tests divide by the fractional length minus 1.
 * That is equivalent to a crop with an adjusted ROI end. */
static nnpar_status run_with_fractional_length(np_patched_call *patched)
{
    np_call *call = &patched->call;
    nnpar_resize_params *params = get_resize_params(call);
    bool crops = params->coordinates == NNPAR_COORDINATES_TF_CROP_AND_RESIZE;
    params->coordinates = NNPAR_COORDINATES_TF_CROP_AND_RESIZE;
    for (int axis = 0; axis < call->x[0]->shape.rank; axis++) {
        double length = params->scales[axis] * (double)call->x[0]->shape.dims[axis];
        double out = (double)call->out[0].shape.dims[axis];
        double start = crops ? params->roi_start[axis] : 0;
        double end = crops ? params->roi_end[axis] : 1;
        if (length > 1 && out > 1) {
            end = start + (end - start) * (out - 1) / (length - 1);
        } else if (out == 1 && !crops) {
            end = 0;
        }
        params->roi_start[axis] = (float)start;
        params->roi_end[axis] = (float)end;
    }
    return np_patched_call_run(patched);
}

static void add_filter_hypotheses(np_fault_hypothesis_list *list,
                                  const nnpar_resize_params *original, resize_change unchanged)
{
    resize_change change = unchanged;
    change.toggles_antialias = true;
    if (original->mode != NNPAR_RESIZE_NEAREST) {
        NP_ADD_HYPOTHESIS(
            list, NP_CAUSE_RESIZE_MODE, NP_RARE, run_with_changed_params, &change, "the target %s",
            original->antialias ? "ignores antialias" : "antialiases, unlike the model");
        np_set_emit_callback(list, emit_changed_params);
    }
    for (int i = 1; i < 6 && original->mode == NNPAR_RESIZE_CUBIC; i++) {
        change = unchanged;
        change.toggles_exclude_outside = i % 2;
        change.cubic_coefficient = (const float[]){0, -0.5F, -0.75F}[i / 2];
        float coefficient = original->has_cubic_coefficient ? original->cubic_coefficient : -0.75F;
        NP_ADD_HYPOTHESIS(list, NP_CAUSE_RESIZE_MODE, NP_COMMON, run_with_changed_params, &change,
                          "the target interpolates with cubic_coeff_a " NP_PUBLIC("%g")
                          " and exclude_outside %d",
                          i / 2 ? change.cubic_coefficient : coefficient,
                          original->exclude_outside ^ (i % 2));
        np_set_emit_callback(list, emit_changed_params);
    }
}

static void add_split_hypotheses(const np_call *call, np_fault_hypothesis_list *list,
                                 resize_change change)
{
    int64_t ratio = 1;
    for (int axis = 0; axis < call->x[0]->shape.rank; axis++) {
        ratio = NP_MAX(ratio, call->out[0].shape.dims[axis] / call->x[0]->shape.dims[axis]);
    }
    change.scales_by_lengths = true;
    for (int64_t factor = 2; factor < ratio && factor <= 16; factor++) {
        change.first_factor = factor;
        if (ratio % factor == 0 || factor == 2) {
            NP_ADD_HYPOTHESIS(
                list, NP_CAUSE_RESIZE_SPLIT, NP_COMMON, run_with_changed_params, &change,
                "the target upsamples in two steps, by %lld and then by the remaining factor",
                (long long)factor);
            np_set_emit_callback(list, emit_changed_params);
        }
        change.first_factor = -factor;
        if (factor == 2 && ratio > 4) {
            NP_ADD_HYPOTHESIS(list, NP_CAUSE_RESIZE_SPLIT, NP_RARE, run_with_changed_params,
                              &change, "the target upsamples in two steps, the second by 2");
            np_set_emit_callback(list, emit_changed_params);
        }
    }
    change.repeats_factor = true;
    for (change.first_factor = 2;
         change.first_factor <= 4 && change.first_factor * change.first_factor < ratio;
         change.first_factor += 2) {
        NP_ADD_HYPOTHESIS(list, NP_CAUSE_RESIZE_SPLIT, NP_COMMON, run_with_changed_params, &change,
                          "the target upsamples in several steps of %lld",
                          (long long)change.first_factor);
        np_set_emit_callback(list, emit_changed_params);
    }
}

void np_generate_resize_hypotheses(const np_call *call, np_fault_hypothesis_list *list)
{
    const nnpar_resize_params *original = get_resize_params(call);
    resize_change unchanged = {original->mode, original->coordinates, original->rounding};
    if (np_is_resize_end_aligned(original->coordinates) && has_fractional_length(call)) {
        NP_ADD_HYPOTHESIS(
            list, NP_CAUSE_RESIZE_COORDINATES, NP_COMMON, run_with_fractional_length, &unchanged,
            "the target computes %s with the fractional length, not the output length",
            coordinate_names[original->coordinates]);
    }
    for (size_t m = 0; m < NP_COUNT(mode_names); m++) {
        resize_change change = unchanged;
        change.mode =
            (nnpar_resize_mode)((original->mode + NP_COUNT(mode_names) - m) % NP_COUNT(mode_names));
        add_coordinate_hypotheses(list, original, change);
        change.scales_by_lengths = true;
        if (has_fractional_length(call)) {
            add_coordinate_hypotheses(list, original, change);
        }
    }
    add_filter_hypotheses(list, original, unchanged);
    add_split_hypotheses(call, list, unchanged);
}
