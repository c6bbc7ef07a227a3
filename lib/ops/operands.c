/* Reads and validates operator attributes and inputs. */
#include "ops/operands.h"

#include <math.h>
#include <string.h>

enum {
    MAX_LIST_LENGTH =
        4096 /* only Split, with one entry per output, needs more than two entries per axis */
};

static void answer_query(const np_call *call, const char *name, double default_value,
                         const char *choices)
{
    if (call->attribute_query && strcmp(call->attribute_query->name, name) == 0) {
        *call->attribute_query =
            (np_attribute_query){call->attribute_query->name, true, default_value, choices};
    }
}

const nnpar_attribute *np_find_attribute(const np_call *call, const char *name)
{
    return nnpar_node_find_attribute(call->node, name);
}

int64_t np_get_int_attribute(const np_call *call, const char *name, int64_t default_value)
{
    const nnpar_attribute *attribute = np_find_attribute(call, name);
    answer_query(call, name, (double)default_value, nullptr);
    return attribute ? attribute->ints[0] : default_value;
}

float np_get_float_attribute(const np_call *call, const char *name, float default_value)
{
    const nnpar_attribute *attribute = np_find_attribute(call, name);
    answer_query(call, name, default_value, nullptr);
    return attribute ? attribute->floats[0] : default_value;
}

const char *np_get_string_attribute(const np_call *call, const char *name,
                                    const char *default_value)
{
    const nnpar_attribute *attribute = np_find_attribute(call, name);
    return attribute ? (const char *)attribute->strings[0].data : default_value;
}

nnpar_status np_read_enum_attribute(const np_call *call, const char *name, const char *choices,
                                    int *choice)
{
    const char *value = np_get_string_attribute(call, name, "");
    answer_query(call, name, 0, choices);
    *choice = value[0] ? np_find_word(choices, value) : 0;
    return *choice >= 0 ? NNPAR_OK
                        : NP_UNSUPPORTED(call, "%s='%s' is not supported; expected one of: %s",
                                         name, value, choices);
}

nnpar_status np_read_axis_attribute(const np_call *call, const char *name, int64_t default_value,
                                    int *axis)
{
    return np_resolve_axis(call->ctx, np_get_int_attribute(call, name, default_value),
                           call->in[0]->shape.rank, axis);
}

nnpar_status np_read_dtype_attribute(const np_call *call, const char *name,
                                     nnpar_dtype default_value, nnpar_dtype *dtype)
{
    int64_t number = np_get_int_attribute(call, name, default_value);
    *dtype = number > 0 && number < INT8_MAX ? (nnpar_dtype)number : NNPAR_DTYPE_UNDEFINED;
    return nnpar_dtype_size(*dtype) > 0
               ? NNPAR_OK
               : NP_UNSUPPORTED(call,
                                "%s=%s is not supported; expected a numeric or bool dtype, got "
                                "enum value %lld",
                                name, nnpar_dtype_name(*dtype), (long long)number);
}

static nnpar_status make_list(np_call *call, size_t count, nnpar_dtype dtype, const void *data,
                              np_list *list)
{
    *list = (np_list){.is_present = true, .has_known_length = true, .count = count};
    NP_CALL_NEW(call, list->ints, count);
    NP_CALL_NEW(call, list->floats, count);
    NP_CALL_NEW(call, list->unknowns, count);
    if (data) {
        np_load_ints(dtype, data, 0, 1, count, list->ints);
        np_load_doubles(dtype, data, 0, 1, count, list->floats);
    }
    return NNPAR_OK;
}

static nnpar_status read_input_list(np_call *call, const np_value_info *info, np_list *list)
{
    int64_t count = np_shape_count_elements(&info->shape);
    if (!np_dim_is_known(count)) {
        *list = (np_list){.is_present = true,
                          .unknown = np_dim_derive(count, np_get_unknown_marker(info))};
        return NNPAR_OK;
    }
    /* Bound the allocation: a declared shape can be arbitrarily large. */
    if ((size_t)count > NP_MAX(call->node->output_count, MAX_LIST_LENGTH)) {
        return NP_MALFORMED(
            call,
            "an input of shape %s is too long for a parameter list; expected at most %zu elements",
            NP_SHAPE_TEXT(&info->shape), (size_t)NP_MAX(call->node->output_count, MAX_LIST_LENGTH));
    }
    const nnpar_tensor *value = info->value;
    NP_TRY(make_list(call, (size_t)count, np_get_compute_dtype(info->dtype),
                     value ? value->data : nullptr, list));
    for (size_t i = 0; i < list->count && !np_get_known_value(info); i++) {
        list->unknowns[i] =
            info->unknowns ? np_tensor_get_int(info->unknowns, i) : np_get_unknown_marker(info);
        if (list->unknowns[i]) {
            list->unknown = np_dim_derive(list->unknown, list->unknowns[i]);
        }
    }
    return NNPAR_OK;
}

nnpar_status np_read_list_operand(np_call *call, const char *attribute, int input, np_list *list)
{
    const nnpar_attribute *found_attribute = np_find_attribute(call, attribute);
    const np_value_info *info = input == NP_NO_INPUT ? nullptr : call->in[input];
    *list = (np_list){.has_known_length = true};
    if (found_attribute && info) {
        return NP_MALFORMED(
            call,
            "'%s' is specified both as an attribute and as an input; expected only one of the two",
            attribute);
    }
    if (found_attribute) {
        return found_attribute->ints ? make_list(call, found_attribute->count, NNPAR_INT64,
                                                 found_attribute->ints, list)
                                     : make_list(call, found_attribute->count, NNPAR_FLOAT32,
                                                 found_attribute->floats, list);
    }
    return info ? read_input_list(call, info, list) : NNPAR_OK;
}

nnpar_status np_read_required_list(np_call *call, const char *attribute, int input, np_list *list)
{
    NP_TRY(np_read_list_operand(call, attribute, input, list));
    return list->is_present
               ? NNPAR_OK
               : NP_MALFORMED(
                     call, "'%s' is missing; expected a list of values as an attribute or an input",
                     attribute);
}

nnpar_status np_read_float_operand(np_call *call, const char *attribute, int input, double *value)
{
    np_list list;
    NP_TRY(np_read_list_operand(call, attribute, input, &list));
    if (list.count > 1) {
        return NP_MALFORMED(call, "input %d must have 1 element, got %zu", input, list.count);
    }
    if (list.count == 1 && !list.unknown) {
        *value = list.floats[0];
    }
    return NNPAR_OK;
}

nnpar_status np_read_length_operand(np_call *call, int input, int64_t min, int64_t *dim)
{
    np_list list;
    NP_TRY(np_require_type(call, input, NP_INTEGER));
    NP_TRY(np_read_list_operand(call, nullptr, input, &list));
    if (list.unknown) {
        *dim = np_dim_derive(list.unknown, 0);
    } else if (list.count == 1 && list.ints[0] >= min) {
        *dim = NP_MIN(list.ints[0], NP_MAX_DIM + 1);
    } else if (list.is_present) {
        return NP_MALFORMED(
            call, "input %d must be a single integer >= %lld, got %zu elements starting with %lld",
            input, (long long)min, list.count, (long long)(list.count ? list.ints[0] : 0));
    }
    return NNPAR_OK;
}

nnpar_status np_list_get_dim(const np_call *call, const np_list *list, size_t i, int64_t *dim)
{
    *dim = list->unknowns[i] ? list->unknowns[i] : NP_MIN(list->ints[i], NP_MAX_DIM + 1);
    if (!list->unknowns[i] && *dim < 0) {
        return NP_MALFORMED(call, "a length must be non-negative, got %lld", (long long)*dim);
    }
    return NNPAR_OK;
}

nnpar_status np_list_to_shape(const np_call *call, const np_list *list, np_shape *shape)
{
    NP_TRY(np_rank_check(call->ctx, list->count));
    *shape = (np_shape){.rank = list->has_known_length ? (int)list->count : NP_UNKNOWN_RANK};
    for (size_t i = 0; i < list->count; i++) {
        NP_TRY(np_list_get_dim(call, list, i, &shape->dims[i]));
    }
    return NNPAR_OK;
}

nnpar_status np_list_resolve_axes(const np_call *call, const np_list *axes, size_t count,
                                  int *resolved)
{
    int rank = call->in[0]->shape.rank;
    if (count > (size_t)rank) {
        return NP_MALFORMED(
            call, "per-axis parameter lists must have at most %d entries (the input rank), got %zu",
            rank, count);
    }
    if (axes->is_present && axes->count != count) {
        return NP_MALFORMED(
            call,
            "'axes' must have %zu entries (the length of the per-axis parameter lists), got %zu",
            count, axes->count);
    }
    uint32_t axis_mask;
    NP_TRY(np_resolve_axes(call->ctx, axes->ints, axes->count, rank, &axis_mask));
    for (size_t i = 0; i < count; i++) {
        NP_TRY(np_resolve_axis(call->ctx, axes->is_present ? axes->ints[i] : (int64_t)i, rank,
                               &resolved[i]));
    }
    return NNPAR_OK;
}

np_shape np_make_unknown_shape(int rank, int64_t unknown)
{
    np_shape shape = {.rank = rank};
    for (int axis = 0; axis < rank; axis++) {
        shape.dims[axis] = np_dim_derive(unknown, 0);
    }
    return shape;
}

nnpar_status np_require_type(const np_call *call, int input, unsigned types)
{
    const np_value_info *info = call->in[input];
    if (info && !np_dtype_is(info->dtype, types)) {
        return NP_MALFORMED(call, "input %d has dtype %s; operator %s requires one of:%s%s%s%s%s",
                            input, nnpar_dtype_name(info->dtype), call->node->op_type,
                            types & NP_SINGLE ? " float16 bfloat16 float32" : "",
                            types & NP_DOUBLE ? " float64" : "",
                            types & NP_SIGNED ? " int8 int16 int32 int64" : "",
                            types & NP_UNSIGNED ? " uint8 uint16 uint32 uint64" : "",
                            types & NP_BOOLEAN ? " bool" : "");
    }
    return NNPAR_OK;
}

nnpar_status np_require_rank(const np_call *call, int input, int min, int max)
{
    const np_value_info *info = call->in[input];
    if (info && (info->shape.rank < min || info->shape.rank > max)) {
        return NP_MALFORMED(call, "input %d has shape %s; expected rank %s%d", input,
                            NP_SHAPE_TEXT(&info->shape),
                            min == max               ? ""
                            : info->shape.rank < min ? ">= "
                                                     : "<= ",
                            info->shape.rank < min ? min : max);
    }
    return NNPAR_OK;
}

bool np_can_shapes_match(const np_shape *a, const np_shape *b)
{
    if (a->rank == NP_UNKNOWN_RANK || b->rank == NP_UNKNOWN_RANK) {
        return true;
    }
    bool match = a->rank == b->rank;
    for (int axis = 0; match && axis < a->rank; axis++) {
        match = !np_dims_conflict(a->dims[axis], b->dims[axis]);
    }
    return match;
}

bool np_can_broadcast_to(const np_shape *actual, const np_shape *shape)
{
    bool is_compatible = actual->rank <= shape->rank;
    for (int back = 1; is_compatible && back <= actual->rank; back++) {
        int64_t dim = actual->dims[actual->rank - back];
        is_compatible = dim == 1 || !np_dims_conflict(dim, shape->dims[shape->rank - back]);
    }
    return is_compatible;
}

nnpar_status np_require_shape(const np_call *call, int input, np_shape shape)
{
    const np_shape *actual = call->in[input] ? &call->in[input]->shape : &shape;
    return np_can_shapes_match(actual, &shape)
               ? NNPAR_OK
               : NP_MALFORMED(call, "input %d has shape %s; expected %s", input,
                              NP_SHAPE_TEXT(actual), NP_SHAPE_TEXT(&shape));
}

nnpar_status np_require_broadcast_to(const np_call *call, int input, const np_shape *shape)
{
    const np_shape *actual = call->in[input] ? &call->in[input]->shape : shape;
    return np_can_broadcast_to(actual, shape)
               ? NNPAR_OK
               : NP_MALFORMED(call,
                              "cannot broadcast input %d of shape %s to %s; expected no higher "
                              "rank, and each dimension equal to the target dimension or 1",
                              input, NP_SHAPE_TEXT(actual), NP_SHAPE_TEXT(shape));
}

nnpar_status np_resolve_index(const np_call *call, int64_t index, int64_t length, int64_t *position)
{
    if (index < -length || index >= length) {
        return NP_MALFORMED(
            call,
            "index %lld is out of range for a length of %lld; expected an index in [%lld, %lld)",
            (long long)index, (long long)length, (long long)-length, (long long)length);
    }
    *position = index < 0 ? index + length : index;
    return NNPAR_OK;
}

bool np_input_contains(const np_call *call, double needle)
{
    const nnpar_tensor *x = np_get_known_value(call->in[0]);
    for (size_t i = 0; x && i < x->count; i++) {
        double value = np_tensor_get_double(x, i);
        if (value == needle || (isnan(value) && isnan(needle))) {
            return true;
        }
    }
    return false;
}
