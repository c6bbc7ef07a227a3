/* Implements Compress, NonZero and Unique, whose output shapes are data-dependent. If the input
 * values are known, infer computes the selection, so that the outputs can be preallocated. */
#include "core/loop_cancel.h"
#include "core/sort.h"
#include "kernels/axis_loop.h"
#include "kernels/data_movement.h"
#include "kernels/topk.h"
#include "ops/operands.h"

#include <stdlib.h>

typedef struct {
    np_shape source; /* shape of input 0, flattened if `axis` is absent */
    int axis;
    int64_t count; /* may be an unknown dimension */
    int64_t *positions;
    int64_t *inverse; /* `inverse` and `counts` are used only by Unique */
    int64_t *counts;
} selection;

static nnpar_status decode_optional_axis(np_call *call)
{
    selection *selected = call->params;
    selected->source = call->in[0]->shape;
    if (np_find_attribute(call, "axis")) {
        return np_read_axis_attribute(call, "axis", 0, &selected->axis);
    }
    selected->source = (np_shape){1, {np_shape_count_elements(&selected->source)}};
    return NNPAR_OK;
}

static void set_output_shape(np_call *call)
{
    const selection *selected = call->params;
    call->out[0].shape = selected->source;
    call->out[0].shape.dims[selected->axis] = selected->count;
}

static nnpar_status gather_selection(np_call *call)
{
    const selection *selected = call->params;
    const nnpar_tensor *x = call->x[0];
    nnpar_tensor source = {
        .dtype = x->dtype, .shape = selected->source, .count = x->count, .data = x->data};
    np_gather_slices(call->ctx, &source, selected->axis, selected->positions,
                     (size_t)selected->count, call->y[0]);
    return NNPAR_OK;
}

static nnpar_status select_nonzero(np_call *call, const np_value_info *info)
{
    selection *selected = call->params;
    const nnpar_tensor *x = np_get_known_value(info);
    if (!x) {
        selected->count = np_get_unknown_marker(info);
        return NNPAR_OK;
    }
    NP_CALL_NEW(call, selected->positions, x->count);
    for (size_t i = 0; i < x->count; i++) {
        if (np_tensor_get_double(x, i) != 0) {
            selected->positions[selected->count++] = (int64_t)i;
        }
    }
    return NNPAR_OK;
}

static nnpar_status infer_compress(np_call *call)
{
    const selection *selected = call->params;
    NP_TRY(np_require_type(call, 1, NP_BOOLEAN));
    NP_TRY(np_require_rank(call, 1, 1, 1));
    NP_TRY(select_nonzero(call, call->in[1]));
    int64_t length = selected->source.dims[selected->axis];
    if (selected->count > 0 && np_dim_is_known(length) &&
        selected->positions[selected->count - 1] >= length) {
        return NP_MALFORMED(
            call, "input condition selects index %lld; expected less than the axis length %lld",
            (long long)selected->positions[selected->count - 1], (long long)length);
    }
    set_output_shape(call);
    return NNPAR_OK;
}

static nnpar_status infer_nonzero(np_call *call)
{
    const selection *selected = call->params;
    NP_TRY(select_nonzero(call, call->in[0]));
    call->out[0].dtype = NNPAR_INT64;
    call->out[0].shape = (np_shape){2, {call->in[0]->shape.rank, selected->count}};
    return NNPAR_OK;
}

static nnpar_status run_nonzero(np_call *call)
{
    const selection *selected = call->params;
    const np_shape *shape = &call->x[0]->shape;
    int64_t *coordinates = call->y[0]->data;
    for (int64_t i = 0; i < selected->count; i++) {
        int64_t flat_index = selected->positions[i];
        for (int axis = shape->rank - 1; axis >= 0; axis--) {
            coordinates[axis * selected->count + i] = flat_index % shape->dims[axis];
            flat_index /= shape->dims[axis];
        }
    }
    return NNPAR_OK;
}

typedef struct {
    const int64_t *keys;
    size_t size;
    int64_t position;
} keyed_slice;

static int compare_keys(const keyed_slice *a, const keyed_slice *b)
{
    for (size_t i = 0; i < a->size; i++) {
        if (a->keys[i] != b->keys[i]) {
            return a->keys[i] < b->keys[i] ? -1 : 1;
        }
    }
    return 0;
}

static int compare_keys_then_position(const void *left, const void *right)
{
    const keyed_slice *a = left;
    const keyed_slice *b = right;
    int order = compare_keys(a, b);
    return order ? order : (a->position > b->position) - (a->position < b->position);
}

static nnpar_status sort_slices(np_call *call, const nnpar_tensor *x, np_lines lines,
                                keyed_slice **out)
{
    keyed_slice *slices;
    int64_t *keys;
    NP_CALL_NEW(call, slices, (size_t)lines.length);
    NP_CALL_NEW(call, keys, x->count);
    for (int64_t i = 0; i < lines.length; i++) {
        NP_TRY(np_poll_loop_cancel(call->ctx, i));
        int64_t size = (int64_t)x->count / lines.length;
        slices[i] = (keyed_slice){keys, (size_t)size, i};
        for (int64_t j = 0; j < size; j++) {
            int64_t offset = (j / lines.inner * lines.length + i) * lines.inner + j % lines.inner;
            *keys++ = np_get_sort_key(x, (size_t)offset);
        }
    }
    np_begin_kernel(call->ctx); /* shape inference also gets here */
    np_sort_array(call->ctx, slices, (size_t)lines.length, sizeof *slices,
                  compare_keys_then_position);
    *out = slices;
    return np_end_kernel(call->ctx, NNPAR_OK);
}

static nnpar_status select_unique(np_call *call, const nnpar_tensor *x)
{
    selection *selected = call->params;
    np_lines lines = np_get_axis_lines(&selected->source, selected->axis, selected->axis + 1);
    size_t length = (size_t)lines.length;
    keyed_slice *slices;
    int64_t *first_occurrence;
    NP_TRY(sort_slices(call, x, lines, &slices));
    NP_CALL_NEW(call, first_occurrence, length);
    NP_CALL_NEW(call, selected->positions, length);
    NP_CALL_NEW(call, selected->inverse, length);
    NP_CALL_NEW(call, selected->counts, length);
    for (size_t i = 0, first = 0; i < length; i++) {
        NP_TRY(np_poll_loop_cancel(call->ctx, (int64_t)i));
        first = compare_keys(&slices[first], &slices[i]) == 0 ? first : i;
        first_occurrence[slices[i].position] = slices[first].position;
    }
    /* In both sorted and original order, the first occurrence of a slice precedes its duplicates.
     */
    bool sorted = np_get_int_attribute(call, "sorted", 1) != 0;
    for (size_t i = 0; i < length; i++) {
        NP_TRY(np_poll_loop_cancel(call->ctx, (int64_t)i));
        int64_t position = sorted ? slices[i].position : (int64_t)i;
        if (first_occurrence[position] == position) {
            selected->inverse[position] = selected->count;
            selected->positions[selected->count++] = position;
        }
        selected->inverse[position] = selected->inverse[first_occurrence[position]];
        selected->counts[selected->inverse[position]]++;
    }
    return NNPAR_OK;
}

static nnpar_status infer_unique(np_call *call)
{
    selection *selected = call->params;
    const nnpar_tensor *x = np_get_known_value(call->in[0]);
    if (x) {
        NP_TRY(select_unique(call, x));
    } else {
        selected->count = np_get_unknown_marker(call->in[0]);
    }
    set_output_shape(call);
    call->out[1] = (np_value_info){.dtype = NNPAR_INT64, .shape = {1, {selected->count}}};
    call->out[2] = (np_value_info){.dtype = NNPAR_INT64,
                                   .shape = {1, {selected->source.dims[selected->axis]}}};
    call->out[3] = call->out[1];
    return NNPAR_OK;
}

static nnpar_status run_unique(np_call *call)
{
    const selection *selected = call->params;
    const int64_t *lists[] = {selected->positions, selected->inverse, selected->counts};
    for (size_t i = 0; i < NP_COUNT(lists); i++) {
        nnpar_tensor *y = call->y[i + 1];
        if (y) {
            np_store_ints(y->dtype, y->data, 0, 1, y->count, lists[i]);
        }
    }
    return gather_selection(call);
}

static const char *describe_nonzero_deviation(const np_call *call)
{
    return call->in[0]->shape.rank == 0 ? "ONNX Runtime returns one coordinate for a scalar; "
                                          "nnparity follows the specification, which returns none"
                                        : nullptr;
}

static const np_op ops[] = {
    {"Compress", 2, 2, NP_ANY_TYPE, "axis:i", decode_optional_axis, infer_compress,
     gather_selection, sizeof(selection), .flags = NP_DATA_DEPENDENT_SHAPE,
     .range_rule = NP_RANGE_GATHER},
    {"NonZero", 1, 1, NP_ANY_TYPE, "", nullptr, infer_nonzero, run_nonzero, sizeof(selection),
     .describe_deviation = describe_nonzero_deviation,
     .flags = NP_DISCONTINUOUS | NP_DATA_DEPENDENT_SHAPE | NP_FILTERS_DETECTIONS,
     .range_rule = NP_RANGE_MIXING},
    {"Unique", 1, 1, NP_ANY_TYPE, "axis:i sorted:i", decode_optional_axis, infer_unique, run_unique,
     sizeof(selection), .extra_outputs = 3, .flags = NP_DISCONTINUOUS | NP_DATA_DEPENDENT_SHAPE,
     .range_rule = NP_RANGE_MIXING},
};

NP_DEFINE_FAMILY(select, ops);
