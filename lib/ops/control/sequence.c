/* Implements the sequence operators, which exporters use for Python lists of tensors. */
#include "core/cleanup.h"
#include "ops/operands.h"
#include "ops/split_concat.h"

static nnpar_status get_input_sequence(const np_call *call, const np_tensor_list **items)
{
    *items = np_sequence_get_items(call->x[0]);
    return *items ? NNPAR_OK : NP_MALFORMED(call, "input 0 must be a sequence, got a tensor");
}

static nnpar_status require_tensors(const np_call *call, size_t first)
{
    for (size_t i = first; i < call->node->input_count; i++) {
        if (np_sequence_get_items(call->x[i])) {
            return NP_MALFORMED(call, "input %zu must be a tensor, got a sequence", i);
        }
    }
    return NNPAR_OK;
}

/* `position` is unchanged if the input is absent. An `end_offset` of 1 also allows position ==
 * count. */
static nnpar_status read_position(const np_call *call, int input, size_t count, int64_t end_offset,
                                  size_t *position)
{
    const nnpar_tensor *position_input = call->x[input];
    if (!position_input) {
        return NNPAR_OK;
    }
    NP_TRY(np_require_type(call, input, NP_INTEGER));
    if (position_input->count != 1) {
        return NP_MALFORMED(call, "input position must have 1 element, got %zu",
                            position_input->count);
    }
    int64_t index = np_tensor_get_int(position_input, 0);
    if (index < -(int64_t)count || index >= (int64_t)count + end_offset) {
        return NP_MALFORMED(call, "input position must be in [-%zu, %lld], got %lld", count,
                            (long long)((int64_t)count + end_offset - 1), (long long)index);
    }
    *position = (size_t)(index < 0 ? index + (int64_t)count : index);
    return NNPAR_OK;
}

static nnpar_status run_sequence_construct(np_call *call)
{
    np_tensor_list *list;
    NP_TRY(require_tensors(call, 0));
    NP_TRY(np_sequence_new(call->ctx, &call->y[0], &list));
    for (size_t i = 0; i < call->node->input_count; i++) {
        NP_TRY(np_tensor_list_add(call->ctx, list, call->x[i]));
    }
    return NNPAR_OK;
}

/* Copies a sequence and inserts `added` at `position`. If `added` is NULL, erases the item at
 * `position`. */
static nnpar_status splice_sequence(np_call *call, const np_tensor_list *items, size_t position,
                                    const nnpar_tensor *added)
{
    np_tensor_list *list;
    NP_TRY(np_sequence_new(call->ctx, &call->y[0], &list));
    for (size_t i = 0; i <= items->count; i++) {
        if (i == position && added) {
            NP_TRY(np_tensor_list_add(call->ctx, list, added));
        }
        if (i < items->count && (i != position || added)) {
            NP_TRY(np_tensor_list_add(call->ctx, list, items->items[i]));
        }
    }
    return NNPAR_OK;
}

/* An empty sequence stores no dtype, so it is read from the producing SequenceEmpty node. */
static nnpar_dtype get_item_dtype(const np_call *call, const np_tensor_list *items)
{
    if (items->count > 0) {
        return items->items[0]->nominal;
    }
    const nnpar_node *producer = call->node->inputs[0]->producer;
    const nnpar_attribute *dtype = producer && np_node_is_op(producer, "SequenceEmpty")
                                       ? nnpar_node_find_attribute(producer, "dtype")
                                       : nullptr;
    return dtype ? (nnpar_dtype)dtype->ints[0] : call->x[1]->nominal;
}

static nnpar_status run_sequence_insert(np_call *call)
{
    const np_tensor_list *items;
    NP_TRY(get_input_sequence(call, &items));
    NP_TRY(require_tensors(call, 1));
    if (call->x[1]->nominal != get_item_dtype(call, items)) {
        return NP_MALFORMED(
            call, "input 'tensor' has dtype %s; expected the dtype of input_sequence, %s",
            nnpar_dtype_name(call->x[1]->nominal), nnpar_dtype_name(get_item_dtype(call, items)));
    }
    size_t position = items->count;
    NP_TRY(read_position(call, 2, items->count, 1, &position));
    return splice_sequence(call, items, position, call->x[1]);
}

static nnpar_status run_sequence_erase(np_call *call)
{
    const np_tensor_list *items;
    NP_TRY(get_input_sequence(call, &items));
    if (items->count == 0) {
        return NP_MALFORMED(
            call, "cannot erase from an empty sequence: input_sequence must have at least 1 item");
    }
    size_t position = items->count - 1;
    NP_TRY(read_position(call, 1, items->count, 0, &position));
    return splice_sequence(call, items, position, nullptr);
}

static nnpar_status run_sequence_at(np_call *call)
{
    const np_tensor_list *items;
    size_t position = 0;
    NP_TRY(get_input_sequence(call, &items));
    NP_TRY(read_position(call, 1, items->count, 0, &position));
    call->y[0] = nnpar_tensor_retain(items->items[position]);
    return NNPAR_OK;
}

static nnpar_status run_sequence_length(np_call *call)
{
    const np_tensor_list *items;
    NP_TRY(get_input_sequence(call, &items));
    NP_TRY(np_call_new_tensor(call, NNPAR_INT64, &(np_shape){0}, &call->y[0]));
    np_tensor_set_int(call->y[0], 0, (int64_t)items->count);
    return NNPAR_OK;
}

static nnpar_status run_concat(np_call *call)
{
    const np_tensor_list *items;
    NP_TRY(get_input_sequence(call, &items));
    if (!np_find_attribute(call, "axis")) {
        return NP_MALFORMED(call, "attribute 'axis' is missing; expected an integer");
    }
    if (items->count == 0) {
        return NP_MALFORMED(call, "input 0 must be a non-empty sequence, got %zu items",
                            items->count);
    }
    return np_concat_tensors(call, items, np_get_int_attribute(call, "axis", 0),
                             np_get_int_attribute(call, "new_axis", 0) != 0, &call->y[0]);
}

static nnpar_status append_slice(np_call *call, int axis, np_span span, np_tensor_list *list)
{
    NP_AUTO(tensor) *part = nullptr;
    bool keeps_axis = call->x[1] || np_get_int_attribute(call, "keepdims", 1);
    NP_TRY(np_slice_along_axis(call, call->x[0], axis, span, keeps_axis, &part));
    return np_tensor_list_add(call->ctx, list, part);
}

static nnpar_status run_split(np_call *call)
{
    int axis;
    np_tensor_list *list;
    NP_TRY(require_tensors(call, 0));
    NP_TRY(np_require_type(call, 1, NP_INTEGER));
    NP_TRY(np_read_axis_attribute(call, "axis", 0, &axis));
    NP_TRY(np_sequence_new(call->ctx, &call->y[0], &list));
    const nnpar_tensor *split = call->x[1];
    bool is_list = split && split->shape.rank > 0;
    int64_t length = call->x[0]->shape.dims[axis];
    int64_t offset = 0;
    for (size_t i = 0; is_list ? i < split->count : offset < length; i++) {
        int64_t size = split ? np_tensor_get_int(split, is_list ? i : 0) : 1;
        size = is_list ? size : NP_MIN(size, length - offset);
        if (size < !is_list || size > length - offset) {
            return NP_MALFORMED(call,
                                "split length at index %zu must be in [%d, %lld] for an axis of "
                                "length %lld, got %lld",
                                i, !is_list, (long long)(length - offset), (long long)length,
                                (long long)size);
        }
        NP_TRY(append_slice(call, axis, (np_span){offset, offset + size}, list));
        offset += size;
    }
    return offset == length
               ? NNPAR_OK
               : NP_MALFORMED(call, "the split lengths sum to %lld; expected the axis length %lld",
                              (long long)offset, (long long)length);
}

static const char *describe_split_deviation(const np_call *call)
{
    return call->in[1] && call->in[1]->shape.rank == 0 && !np_get_int_attribute(call, "keepdims", 1)
               ? "with a scalar 'split', ONNX Runtime drops the axis for keepdims=0; nnparity "
                 "follows the "
                 "specification, which ignores keepdims then"
               : nullptr;
}

#define SEQUENCE(type, min_input_count, max_input_count, attributes, run, same_type) \
    type, min_input_count, max_input_count, NP_ANY_TYPE, attributes, nullptr,        \
        np_infer_unknown_outputs, run, 0, NP_DYNAMIC_OP, same_type

static const np_op ops[] = {
    {SEQUENCE("ConcatFromSequence", 1, 1, "axis:i new_axis:i", run_concat, 0),
     .range_rule = NP_RANGE_MIXING},
    {SEQUENCE("SequenceAt", 2, 2, "", run_sequence_at, 0),
     .input_roles = {[NP_STRUCTURAL_INPUT] = 1 << 1}, .range_rule = NP_RANGE_MIXING},
    {SEQUENCE("SequenceConstruct", 1, NP_VARIADIC, "", run_sequence_construct, NP_ALL_INPUTS),
     .range_rule = NP_RANGE_MIXING},
    {SEQUENCE("SequenceEmpty", 0, 0, "dtype:i", run_sequence_construct, 0),
     .range_rule = NP_RANGE_MIXING},
    {SEQUENCE("SequenceErase", 1, 2, "", run_sequence_erase, 0),
     .input_roles = {[NP_STRUCTURAL_INPUT] = 1 << 1}, .range_rule = NP_RANGE_MIXING},
    {SEQUENCE("SequenceInsert", 2, 3, "", run_sequence_insert, 0),
     .input_roles = {[NP_STRUCTURAL_INPUT] = 1 << 2}, .range_rule = NP_RANGE_MIXING},
    {SEQUENCE("SequenceLength", 1, 1, "", run_sequence_length, 0), .range_rule = NP_RANGE_MIXING},
    {"SplitToSequence", 1, 2, NP_ANY_TYPE, "axis:i keepdims:i", nullptr, np_infer_unknown_outputs,
     run_split, 0, NP_DYNAMIC_OP, .describe_deviation = describe_split_deviation,
     .input_roles = {[NP_STRUCTURAL_INPUT] = 1 << 1}, .range_rule = NP_RANGE_MIXING},
};

NP_DEFINE_FAMILY(sequence, ops);
