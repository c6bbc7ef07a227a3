/* Implements Constant, ConstantOfShape, Range, Shape and Size. */
#include "kernels/data_movement.h"
#include "ops/annotation.h"
#include "ops/operands.h"

#include <math.h>
#include <stdckdint.h>
#include <string.h>

static const nnpar_attribute *find_value(const nnpar_node *node)
{
    const nnpar_attribute *value = node->attributes;
    while (np_is_annotation(value)) {
        value++;
    }
    return value;
}

static nnpar_status infer_constant(np_call *call)
{
    if (np_count_defined_attributes(call->node) != 1) {
        return NP_MALFORMED(call, "expected exactly 1 value attribute, got %zu",
                            np_count_defined_attributes(call->node));
    }
    const nnpar_attribute *value = find_value(call->node);
    bool list = value->type == NNPAR_ATTRIBUTE_INTS || value->type == NNPAR_ATTRIBUTE_FLOATS;
    if (value->tensor) {
        call->out[0] =
            (np_value_info){.dtype = value->tensor->dtype, .shape = value->tensor->shape};
    } else {
        call->out[0] = (np_value_info){.dtype = value->ints ? NNPAR_INT64 : NNPAR_FLOAT32,
                                       .shape = {list, {(int64_t)value->count}}};
    }
    return NNPAR_OK;
}

static nnpar_status run_constant(np_call *call)
{
    const nnpar_attribute *value = find_value(call->node);
    if (value->tensor) {
        return np_tensor_widen(call->ctx, nullptr, value->tensor, &call->y[0]);
    }
    NP_TRY(np_call_new_tensor(call, call->out[0].dtype, &call->out[0].shape, &call->y[0]));
    memcpy(call->y[0]->data, value->ints ? (const void *)value->ints : value->floats,
           np_tensor_get_byte_size(call->y[0]));
    return NNPAR_OK;
}

static nnpar_status infer_constant_of_shape(np_call *call)
{
    const nnpar_attribute *value = np_find_attribute(call, "value");
    if (value && value->tensor->count != 1) {
        return NP_MALFORMED(call, "attribute 'value' must have 1 element, got %zu",
                            value->tensor->count);
    }
    call->out[0].dtype = value ? value->tensor->dtype : NNPAR_FLOAT32;
    np_list dims;
    NP_TRY(np_read_list_operand(call, nullptr, 0, &dims));
    return np_list_to_shape(call, &dims, &call->out[0].shape);
}

static nnpar_status run_constant_of_shape(np_call *call)
{
    const nnpar_attribute *value = np_find_attribute(call, "value");
    int64_t element = 0; /* storage for any dtype */
    nnpar_tensor scalar = {.dtype = call->y[0]->dtype, .count = 1, .data = &element};
    if (value) {
        np_convert_elements(value->tensor->dtype, value->tensor->data, scalar.dtype, &element, 1);
    }
    np_expand_tensor(call->ctx, &scalar, call->y[0]);
    return NNPAR_OK;
}

static int64_t compute_range_length(const np_list *operands, nnpar_dtype dtype)
{
    double distance = operands[1].floats[0] - operands[0].floats[0];
    int64_t int_distance;
    if (!np_dtype_is(dtype, NP_FLOATING) &&
        !ckd_sub(&int_distance, operands[1].ints[0], operands[0].ints[0])) {
        distance = (double)int_distance;
    } else if (dtype == NNPAR_FLOAT32) {
        distance = (float)distance;
    }
    double steps = distance / operands[2].floats[0];
    steps = ceil(dtype == NNPAR_FLOAT32 ? (float)steps : steps);
    return (int64_t)fmin(fmax(steps, 0), (double)NP_MAX_DIM + 1);
}

static nnpar_status infer_range(np_call *call)
{
    np_list operands[3];
    int64_t unknown = 0;
    for (int i = 0; i < 3; i++) {
        NP_TRY(np_read_list_operand(call, nullptr, i, &operands[i]));
        if (operands[i].unknown) {
            unknown = np_dim_derive(unknown, operands[i].unknown);
        } else if (operands[i].count != 1) {
            return NP_MALFORMED(call, "input %d must have 1 element, got %zu", i,
                                operands[i].count);
        }
    }
    if (!unknown && operands[2].floats[0] == 0) {
        return NP_MALFORMED(call, "input delta must be nonzero, got 0");
    }
    call->out[0].shape =
        (np_shape){1, {unknown ? unknown : compute_range_length(operands, call->in[0]->dtype)}};
    return NNPAR_OK;
}

static nnpar_status run_range(np_call *call)
{
    nnpar_tensor *y = call->y[0];
    for (size_t i = 0; i < y->count; i++) {
        if (np_dtype_is(y->dtype, NP_FLOATING)) {
            np_tensor_set_double(y, i,
                                 np_tensor_get_double(call->x[0], 0) +
                                     (double)i * np_tensor_get_double(call->x[2], 0));
        } else {
            np_tensor_set_int(y, i,
                              (int64_t)((uint64_t)np_tensor_get_int(call->x[0], 0) +
                                        i * (uint64_t)np_tensor_get_int(call->x[2], 0)));
        }
    }
    return NNPAR_OK;
}

static int64_t get_clamped_axis(const np_call *call, const char *name, int64_t default_value)
{
    int rank = call->in[0]->shape.rank;
    int64_t axis = np_get_int_attribute(call, name, default_value);
    return axis < 0 ? NP_MAX(axis + rank, 0) : NP_MIN(axis, rank);
}

static nnpar_status infer_shape(np_call *call)
{
    int64_t count =
        get_clamped_axis(call, "end", NNPAR_MAX_RANK) - get_clamped_axis(call, "start", 0);
    call->out[0] = (np_value_info){.dtype = NNPAR_INT64, .shape = {1, {NP_MAX(count, 0)}}};
    return NNPAR_OK;
}

static nnpar_status run_shape(np_call *call)
{
    memcpy(call->y[0]->data, call->in[0]->shape.dims + get_clamped_axis(call, "start", 0),
           np_tensor_get_byte_size(call->y[0]));
    return NNPAR_OK;
}

static nnpar_status infer_size(np_call *call)
{
    call->out[0] = (np_value_info){.dtype = NNPAR_INT64};
    return NNPAR_OK;
}

static nnpar_status run_size(np_call *call)
{
    np_tensor_set_int(call->y[0], 0, np_shape_count_elements(&call->in[0]->shape));
    return NNPAR_OK;
}

static const np_op ops[] = {
    {"Constant", 0, 0, 0, "value:t value_float:f value_floats:F value_int:i value_ints:I", nullptr,
     infer_constant, run_constant, 0, NP_ALLOCATES_OUTPUTS, .range_rule = NP_RANGE_CONSTANT},
    {"ConstantOfShape", 1, 1, NP_INTEGER, "value:t", nullptr, infer_constant_of_shape,
     run_constant_of_shape, .flags = NP_EXPANDS, .shape_operands = {[0] = "shape"},
     .range_rule = NP_RANGE_CONSTANT, .input_roles = {[NP_STRUCTURAL_INPUT] = NP_INPUTS_FROM(0)}},
    {"Range", 3, 3, NP_NUMERIC, "stash_type:i", nullptr, infer_range, run_range,
     .same_type = NP_ALL_INPUTS, .flags = NP_EXPANDS,
     .shape_operands = {[0] = "start", [1] = "limit", [2] = "delta"},
     .input_roles = {[NP_STRUCTURAL_INPUT] = NP_INPUTS_FROM(0)}, .range_rule = NP_RANGE_MIXING},
    {"Shape", 1, 1, NP_ANY_TYPE, "start:i end:i", nullptr, infer_shape, run_shape, 0,
     NP_READS_SHAPE, .layout = {NP_PROPAGATE_SHAPE, 1}, .range_rule = NP_RANGE_SIZE},
    {"Size", 1, 1, NP_ANY_TYPE, "", nullptr, infer_size, run_size, 0, NP_READS_SHAPE,
     .layout = {NP_PROPAGATE_SIZE, 1}, .range_rule = NP_RANGE_SIZE},
};

NP_DEFINE_FAMILY(constant, ops);
