/* Implements Resize for all opsets, and the deprecated Upsample. */
#include "kernels/resize.h"
#include "ops/annotation.h"
#include "ops/operands.h"

#include <float.h>
#include <math.h>
#include <string.h>

typedef struct {
    nnpar_resize_params resize;
    int64_t
        unknown[NNPAR_MAX_RANK]; /* output dimension of each axis whose scale or size is unknown */
} resize_params;

typedef enum {
    STRETCH,
    NOT_LARGER,
    NOT_SMALLER
} aspect_policy;

typedef struct {
    np_list roi;
    np_list scales;
    np_list sizes;
    np_list axes;
    int resized[NNPAR_MAX_RANK]; /* the axis of each entry */
    size_t count;
} resize_operands;

static bool is_legacy_resize(const np_call *call)
{
    return call->node->opset < 11 || np_node_is_op(call->node, "Upsample");
}

static nnpar_status decode_modes(const np_call *call, nnpar_resize_params *resize)
{
    int mode = NNPAR_RESIZE_LINEAR; /* early Upsample versions name this mode "bilinear" */
    int coordinates;
    int rounding;
    if (strcmp(np_get_string_attribute(call, "mode", ""), "bilinear") != 0) {
        NP_TRY(np_read_enum_attribute(call, "mode", "nearest linear cubic", &mode));
    }
    NP_TRY(
        np_read_enum_attribute(call, "coordinate_transformation_mode",
                               "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners "
                               "asymmetric tf_half_pixel_for_nn tf_crop_and_resize",
                               &coordinates));
    NP_TRY(np_read_enum_attribute(call, "nearest_mode",
                                  "round_prefer_floor round_prefer_ceil floor ceil", &rounding));
    if (is_legacy_resize(call) && np_count_defined_attributes(call->node) >
                                      (size_t)(np_find_attribute(call, "mode") != nullptr) +
                                          (np_find_attribute(call, "scales") != nullptr)) {
        return NP_MALFORMED(call,
                            "attributes other than 'mode' and 'scales' require Resize of opset 11 "
                            "or later, got %s of opset %lld",
                            call->node->op_type, (long long)call->node->opset);
    }
    *resize = (nnpar_resize_params){
        .mode = (nnpar_resize_mode)mode,
        .coordinates = is_legacy_resize(call) ? NNPAR_COORDINATES_ASYMMETRIC
                                              : (nnpar_resize_coordinates)coordinates,
        .rounding = is_legacy_resize(call) ? NNPAR_ROUND_OPSET_10 : (nnpar_resize_rounding)rounding,
        .antialias = np_get_int_attribute(call, "antialias", 0) != 0,
        .exclude_outside = np_get_int_attribute(call, "exclude_outside", 0) != 0,
        .has_cubic_coefficient = np_find_attribute(call, "cubic_coeff_a") != nullptr,
        .cubic_coefficient = np_get_float_attribute(call, "cubic_coeff_a", 0),
        .extrapolation_value = np_get_float_attribute(call, "extrapolation_value", 0),
    };
    return NNPAR_OK;
}

/* An empty tensor denotes an omitted operand. */
static bool is_present(const np_list *list)
{
    return list->count > 0 || !list->has_known_length;
}

static nnpar_status read_operands(np_call *call, resize_operands *operands)
{
    bool is_legacy = is_legacy_resize(call);
    if (is_legacy && call->node->input_count > 2) {
        return NP_MALFORMED(
            call, "expected at most 2 inputs for Upsample or for Resize before opset 11, got %zu",
            call->node->input_count);
    }
    NP_TRY(np_read_list_operand(call, nullptr, is_legacy ? NP_NO_INPUT : 1, &operands->roi));
    NP_TRY(np_read_list_operand(call, "scales", is_legacy ? 1 : 2, &operands->scales));
    NP_TRY(np_read_list_operand(call, nullptr, 3, &operands->sizes));
    NP_TRY(np_read_list_operand(call, "axes", NP_NO_INPUT, &operands->axes));
    if (is_present(&operands->scales) == is_present(&operands->sizes)) {
        return NP_MALFORMED(call,
                            "exactly one of the inputs scales and sizes must be specified, got %s",
                            is_present(&operands->scales) ? "both" : "neither");
    }
    operands->count =
        operands->axes.is_present ? operands->axes.count : (size_t)call->in[0]->shape.rank;
    const np_list *scales_or_sizes =
        is_present(&operands->sizes) ? &operands->sizes : &operands->scales;
    if (scales_or_sizes->has_known_length && scales_or_sizes->count != operands->count) {
        return NP_MALFORMED(call, "input %s has %zu entries; expected %zu (one per axis)",
                            is_present(&operands->sizes) ? "sizes" : "scales",
                            scales_or_sizes->count, operands->count);
    }
    return np_list_resolve_axes(call, &operands->axes, operands->count, operands->resized);
}

static nnpar_status decode_scales_or_sizes(const np_call *call, const resize_operands *operands,
                                           resize_params *params)
{
    bool by_size = is_present(&operands->sizes);
    const np_list *scales_or_sizes = by_size ? &operands->sizes : &operands->scales;
    for (size_t i = 0; i < operands->count; i++) {
        int axis = operands->resized[i];
        int64_t length = call->in[0]->shape.dims[axis];
        int64_t unknown = scales_or_sizes->has_known_length ? scales_or_sizes->unknowns[i]
                                                            : scales_or_sizes->unknown;
        if (unknown) {
            params->unknown[axis] = by_size && scales_or_sizes->has_known_length
                                        ? unknown
                                        : np_dim_derive(unknown, length);
        } else if (!(scales_or_sizes->floats[i] > 0) && !(by_size && length <= 0)) {
            return NP_MALFORMED(call, "the scale or size of axis %d must be positive, got %g", axis,
                                scales_or_sizes->floats[i]);
        } else if (by_size) {
            params->resize.sizes[axis] = scales_or_sizes->ints[i];
        } else {
            params->resize.scales[axis] = scales_or_sizes->floats[i];
        }
    }
    return NNPAR_OK;
}

/* Replaces the sizes by one scale for all the resized axes. */
static void apply_aspect_policy(const np_call *call, const resize_operands *operands,
                                aspect_policy policy, resize_params *params)
{
    const int64_t *dims = call->in[0]->shape.dims;
    double scale = policy == NOT_LARGER ? INFINITY : 0;
    int64_t unknown = operands->sizes.unknown;
    for (size_t i = 0; i < operands->count; i++) {
        int axis = operands->resized[i];
        unknown = np_dim_is_known(dims[axis]) ? unknown : np_dim_derive(unknown, dims[axis]);
        scale = (policy == NOT_LARGER ? fmin : fmax)(scale, (double)params->resize.sizes[axis] /
                                                                (double)NP_MAX(dims[axis], 1));
    }
    for (size_t i = 0; i < operands->count; i++) {
        int axis = operands->resized[i];
        params->unknown[axis] = unknown;
        params->resize.scales[axis] = unknown ? 0 : scale;
        params->resize.sizes[axis] =
            unknown
                ? 0
                : (int64_t)fmin(floor(scale * (double)dims[axis] + 0.5), (double)NP_MAX_DIM + 1);
    }
}

static nnpar_status decode_roi(const np_call *call, const resize_operands *operands,
                               nnpar_resize_params *resize)
{
    const np_list *roi = &operands->roi;
    if (resize->coordinates != NNPAR_COORDINATES_TF_CROP_AND_RESIZE || roi->unknown) {
        return NNPAR_OK;
    }
    if (roi->count != 2 * operands->count) {
        return NP_MALFORMED(call, "tf_crop_and_resize requires a roi of %zu elements, got %zu",
                            2 * operands->count, roi->count);
    }
    for (size_t i = 0; i < operands->count; i++) {
        resize->roi_start[operands->resized[i]] = (float)roi->floats[i];
        resize->roi_end[operands->resized[i]] = (float)roi->floats[operands->count + i];
    }
    return NNPAR_OK;
}

static nnpar_status decode_resize(np_call *call)
{
    resize_params *params = call->params;
    resize_operands operands;
    int policy;
    NP_TRY(decode_modes(call, &params->resize));
    NP_TRY(np_read_enum_attribute(call, "keep_aspect_ratio_policy",
                                  "stretch not_larger not_smaller", &policy));
    NP_TRY(read_operands(call, &operands));
    NP_TRY(decode_scales_or_sizes(call, &operands, params));
    if (policy != STRETCH && is_present(&operands.sizes)) {
        apply_aspect_policy(call, &operands, (aspect_policy)policy, params);
    }
    return decode_roi(call, &operands, &params->resize);
}

static nnpar_status infer_resize(np_call *call)
{
    const resize_params *params = call->params;
    np_shape *shape = &call->out[0].shape;
    NP_TRY(np_infer_resize_shape(call->ctx, &params->resize, &call->in[0]->shape, shape));
    for (int axis = 0; axis < shape->rank; axis++) {
        shape->dims[axis] = params->unknown[axis] ? params->unknown[axis] : shape->dims[axis];
    }
    return NNPAR_OK;
}

static nnpar_status run_resize(np_call *call)
{
    const resize_params *params = call->params;
    return np_resize_run(call->ctx, call->executor->tier, &call->executor->arena, &params->resize,
                         call->x[0], call->y[0]);
}

static const char *describe_axis_deviation(const np_call *call, int axis)
{
    const nnpar_resize_params *resize = &((const resize_params *)call->params)->resize;
    const np_shape *x = &call->in[0]->shape;
    const np_shape *y = &call->out[0].shape;
    double in = (double)x->dims[axis];
    double out = (double)y->dims[axis];
    double scale = resize->scales[axis];
    bool fractional = scale != 0 && fabs(in * scale - out) > FLT_EPSILON * out;
    bool crops = resize->coordinates == NNPAR_COORDINATES_TF_CROP_AND_RESIZE;
    bool cropped = crops && (scale != 0 || resize->sizes[axis] != 0) &&
                   (resize->roi_start[axis] != 0 || resize->roi_end[axis] != 1);
    bool aligns_ends = np_is_resize_end_aligned(resize->coordinates);
    bool copied =
        resize->antialias || resize->mode == NNPAR_RESIZE_NEAREST || np_are_shapes_equal(x, y);
    if (in == out && (cropped || (fractional && copied && !aligns_ends))) {
        return "ONNX Runtime copies an axis that keeps its length, regardless of its scale or roi; "
               "nnparity follows the specification, and resamples it";
    }
    if (np_resize_can_flip_tie(resize, axis, x->dims[axis], y->dims[axis])) {
        return "a coordinate is a tie between two input elements, which ONNX Runtime's float32 "
               "arithmetic can round either way; nnparity rounds it according to nearest_mode";
    }
    return nullptr;
}

static const char *describe_resize_deviation(const np_call *call)
{
    const resize_params *params = call->params;
    for (int axis = 0; axis < call->out[0].shape.rank; axis++) {
        bool known = np_dim_is_known(call->in[0]->shape.dims[axis]) && !params->unknown[axis];
        const char *deviation = known ? describe_axis_deviation(call, axis) : nullptr;
        if (deviation) {
            return deviation;
        }
    }
    if (params->resize.mode != NNPAR_RESIZE_NEAREST &&
        np_dtype_is(call->in[0]->dtype, NP_INTEGER)) {
        return "the specification does not define how interpolated integers are rounded; ONNX "
               "Runtime mostly truncates, and nnparity rounds to nearest, as the ONNX reference "
               "implementation does";
    }
    return nullptr;
}

static const np_op ops[] = {
    {"Resize", 1, 4, NP_NUMERIC,
     "antialias:i axes:I coordinate_transformation_mode:s cubic_coeff_a:f exclude_outside:i "
     "extrapolation_value:f keep_aspect_ratio_policy:s mode:s nearest_mode:s",
     decode_resize, infer_resize, run_resize, sizeof(resize_params),
     .describe_deviation = describe_resize_deviation,
     .flags = NP_RESIZE | NP_PRESERVES_STEP | NP_PRESERVES_TASK | NP_NAMES_AXIS |
              NP_RESAMPLES_PER_CHANNEL | NP_HAS_AXES_TRAIT,
     .layout = {NP_PROPAGATE_RESIZE, 1}, .shape_operands = {[2] = "scales", [3] = "sizes"},
     .range_rule = NP_RANGE_RESIZE,
     .input_roles = {[NP_STRUCTURAL_INPUT] = NP_INPUTS_FROM(1), [NP_SHAPE_INPUT] = 1 << 3}},
    {"Upsample", 1, 2, NP_NUMERIC, "mode:s scales:F", decode_resize, infer_resize, run_resize,
     sizeof(resize_params), .describe_deviation = describe_resize_deviation,
     .flags = NP_RESIZE | NP_PRESERVES_TASK | NP_NAMES_AXIS | NP_HAS_AXES_TRAIT,
     .layout = {NP_PROPAGATE_RESIZE, 1}, .shape_operands = {[1] = "scales"},
     .range_rule = NP_RANGE_RESIZE, .input_roles = {[NP_STRUCTURAL_INPUT] = NP_INPUTS_FROM(1)}},
};

NP_DEFINE_FAMILY(resize, ops);
