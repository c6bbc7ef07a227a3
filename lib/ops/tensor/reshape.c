/* Implements the operators that change only the shape and share the input's buffer. */
#include "kernels/data_movement.h"
#include "ops/operands.h"

typedef struct {
    np_list dims;
    bool allow_zero; /* otherwise 0 copies the input's dimension */
} reshape_params;

static nnpar_status decode_reshape(np_call *call)
{
    reshape_params *params = call->params;
    params->allow_zero = np_get_int_attribute(call, "allowzero", 0) != 0;
    return np_read_list_operand(call, nullptr, 1, &params->dims);
}

/* Cancels symbolic dimensions common to both shapes, so that the remaining dimensions can be
 * inferred. */
static void cancel_symbols(np_shape *a, np_shape *b)
{
    for (int i = 0; i < a->rank; i++) {
        for (int j = 0; j < b->rank && np_dim_get_symbol(a->dims[i]) != 0; j++) {
            if (a->dims[i] == b->dims[j]) {
                a->dims[i] = b->dims[j] = 1;
            }
        }
    }
}

/* Returns the product of the known dimensions, and stores the product of the others in `unknown`.
 */
static int64_t multiply_known_dims(const np_shape *shape, int64_t *unknown)
{
    int64_t known = 1;
    *unknown = 1;
    for (int i = 0; i < shape->rank; i++) {
        int64_t *factor = np_dim_is_known(shape->dims[i]) ? &known : unknown;
        *factor = np_dim_multiply(*factor, shape->dims[i]);
    }
    return known;
}

/* Infers the -1 dimension, which is 1 in `target`. */
static int64_t infer_wildcard_dim(np_shape source, np_shape target)
{
    cancel_symbols(&source, &target);
    int64_t source_unknown;
    int64_t target_unknown;
    int64_t total = multiply_known_dims(&source, &source_unknown);
    int64_t target_count = multiply_known_dims(&target, &target_unknown);
    if (target_unknown == 1 && source_unknown == 1) {
        return total / NP_MAX(target_count, 1);
    }
    return target_unknown == 1 && total == target_count
               ? source_unknown
               : np_dim_derive(source_unknown, target_unknown);
}

static nnpar_status infer_reshape(np_call *call)
{
    const reshape_params *params = call->params;
    const np_list *dims = &params->dims;
    const np_shape *source = &call->in[0]->shape;
    np_shape *target = &call->out[0].shape;
    NP_TRY(np_rank_check(call->ctx, dims->count));
    *target = (np_shape){.rank = dims->has_known_length ? (int)dims->count : NP_UNKNOWN_RANK};
    int wildcard_axis = -1;
    for (int i = 0; i < target->rank; i++) {
        int64_t requested = dims->unknowns[i] ? 1 : dims->ints[i];
        if (requested == -1 && wildcard_axis < 0) {
            wildcard_axis = i;
            target->dims[i] = 1;
        } else if (requested == 0 && !params->allow_zero && i < source->rank) {
            target->dims[i] = source->dims[i];
        } else {
            NP_TRY(np_list_get_dim(call, dims, (size_t)i, &target->dims[i]));
        }
    }
    if (wildcard_axis >= 0) {
        target->dims[wildcard_axis] = infer_wildcard_dim(*source, *target);
    }
    if (dims->has_known_length &&
        np_dims_conflict(np_shape_count_elements(source), np_shape_count_elements(target))) {
        return NP_MALFORMED(call,
                            "cannot reshape %s to %s: input 'shape' must preserve the element "
                            "count; the model may be fixed to another input shape",
                            NP_SHAPE_TEXT(source), NP_SHAPE_TEXT(target));
    }
    return NNPAR_OK;
}

static nnpar_status decode_flatten(np_call *call)
{
    int *axis = call->params;
    *axis = call->in[0]->shape.rank;
    return np_get_int_attribute(call, "axis", 1) == *axis
               ? NNPAR_OK
               : np_read_axis_attribute(call, "axis", 1, axis);
}

static nnpar_status infer_flatten(np_call *call)
{
    int axis = *(const int *)call->params;
    const np_shape *shape = &call->in[0]->shape;
    call->out[0].shape = (np_shape){
        2,
        {np_shape_multiply_dims(shape, 0, axis), np_shape_multiply_dims(shape, axis, shape->rank)}};
    return NNPAR_OK;
}

static nnpar_status decode_axes(np_call *call)
{
    return np_read_list_operand(call, "axes", 1, call->params);
}

/* If the axis values are unknown, their count still determines the rank. */
static np_shape make_unknown_axes_shape(const np_list *axes, int rank)
{
    return np_make_unknown_shape(axes->has_known_length && rank >= 0 ? rank : NP_UNKNOWN_RANK,
                                 NP_DIM_FROM_DATA);
}

static nnpar_status infer_squeeze(np_call *call)
{
    const np_list *axes = call->params;
    const np_shape *shape = &call->in[0]->shape;
    if (axes->unknown || (!axes->is_present && !np_shape_is_known(shape))) {
        call->out[0].shape = make_unknown_axes_shape(
            axes, axes->is_present ? shape->rank - (int)NP_MIN(axes->count, NNPAR_MAX_RANK)
                                   : NP_UNKNOWN_RANK);
        return NNPAR_OK;
    }
    uint32_t removed = np_get_unit_axes(shape);
    if (axes->is_present) {
        NP_TRY(np_resolve_axes(call->ctx, axes->ints, axes->count, shape->rank, &removed));
    }
    return np_squeeze_shape_axes(call->ctx, shape, removed, &call->out[0].shape);
}

static const char *describe_squeeze_deviation(const np_call *call)
{
    const np_list *axes = call->params;
    bool empty = axes->is_present && axes->has_known_length && axes->count == 0;
    return empty && np_get_unit_axes(&call->in[0]->shape)
               ? "given an empty list of axes, ONNX Runtime removes every axis of length 1; "
                 "nnparity follows the specification, which does that only when there is no list"
               : nullptr;
}

static nnpar_status infer_unsqueeze(np_call *call)
{
    const np_list *axes = call->params;
    const np_shape *shape = &call->in[0]->shape;
    np_shape *result = &call->out[0].shape;
    if (!axes->is_present) {
        return NP_MALFORMED(
            call, "'axes' is missing; expected a list of integers as an attribute or as input 1");
    }
    NP_TRY(np_rank_check(call->ctx, (size_t)shape->rank + axes->count));
    *result = make_unknown_axes_shape(axes, shape->rank + (int)axes->count);
    if (axes->unknown) {
        return NNPAR_OK;
    }
    uint32_t added;
    NP_TRY(np_resolve_axes(call->ctx, axes->ints, axes->count, result->rank, &added));
    for (int axis = 0, next = 0; axis < result->rank; axis++) {
        result->dims[axis] = np_has_axis(added, axis) ? 1 : shape->dims[next++];
    }
    return NNPAR_OK;
}

enum {
    VIEW = NP_ALLOCATES_OUTPUTS | NP_DATA_MOVEMENT
};

static const np_op ops[] = {
    {"Identity", 1, 1, NP_ANY_TYPE, "", nullptr, nullptr, np_run_view, 0,
     VIEW | NP_ACCEPTS_SEQUENCES | NP_HOMOGENEOUS | NP_IDENTITY_IF_SAME_SHAPE | NP_REARRANGES |
         NP_PRESERVES_TASK | NP_CONVERTS_DTYPE,
     .layout = {NP_PROPAGATE_POINTWISE, 1}, .range_rule = NP_RANGE_COPY,
     .backward_rule = NP_BACKWARD_IDENTITY},
    {"Reshape", 2, 2, NP_ANY_TYPE, "allowzero:i", decode_reshape, infer_reshape, np_run_view,
     sizeof(reshape_params),
     VIEW | NP_IDENTITY_IF_SAME_SHAPE | NP_REARRANGES | NP_PRESERVES_TASK | NP_NAMES_AXIS,
     .layout = {NP_PROPAGATE_RESHAPE, 1}, .shape_operands = {[1] = "shape"},
     .range_rule = NP_RANGE_COPY,
     .input_roles = {[NP_STRUCTURAL_INPUT] = NP_INPUTS_FROM(1), [NP_SHAPE_INPUT] = 1 << 1},
     .backward_rule = NP_BACKWARD_IDENTITY},
    {"Flatten", 1, 1, NP_ANY_TYPE, "axis:i", decode_flatten, infer_flatten, np_run_view,
     sizeof(int),
     VIEW | NP_IDENTITY_IF_SAME_SHAPE | NP_REARRANGES | NP_PRESERVES_TASK | NP_NAMES_AXIS,
     .layout = {NP_PROPAGATE_RESHAPE, 1}, .range_rule = NP_RANGE_COPY,
     .backward_rule = NP_BACKWARD_IDENTITY},
    {"Squeeze", 1, 2, NP_ANY_TYPE, "axes:I", decode_axes, infer_squeeze, np_run_view,
     sizeof(np_list),
     VIEW | NP_IDENTITY_IF_SAME_SHAPE | NP_REARRANGES | NP_PRESERVES_TASK | NP_NAMES_AXIS |
         NP_HAS_AXES_TRAIT,
     .describe_deviation = describe_squeeze_deviation, .layout = {NP_PROPAGATE_SQUEEZE, 1},
     .shape_operands = {[1] = "axes"}, .range_rule = NP_RANGE_COPY,
     .input_roles = {[NP_STRUCTURAL_INPUT] = NP_INPUTS_FROM(1)},
     .backward_rule = NP_BACKWARD_IDENTITY},
    {"Unsqueeze", 1, 2, NP_ANY_TYPE, "axes:I", decode_axes, infer_unsqueeze, np_run_view,
     sizeof(np_list),
     VIEW | NP_IDENTITY_IF_SAME_SHAPE | NP_REARRANGES | NP_PRESERVES_TASK | NP_NAMES_AXIS |
         NP_HAS_AXES_TRAIT,
     .layout = {NP_PROPAGATE_UNSQUEEZE, 1}, .shape_operands = {[1] = "axes"},
     .range_rule = NP_RANGE_COPY, .input_roles = {[NP_STRUCTURAL_INPUT] = NP_INPUTS_FROM(1)},
     .backward_rule = NP_BACKWARD_IDENTITY},
};

NP_DEFINE_FAMILY(reshape, ops);
