/* Evaluates decompositions of composite operators. */
#include "ops/decomposition.h"

static constexpr int64_t DEFAULT_OPSET = 21;

typedef struct np_intermediate {
    np_value_info info;
    struct np_intermediate *previous;
} np_intermediate;

const np_value_info *np_decomposition_record_status(np_decomposition *decomposition,
                                                    nnpar_status status)
{
    static const np_value_info placeholder = {NNPAR_FLOAT32};
    if (decomposition->status == NNPAR_OK) {
        decomposition->status = status;
    }
    return &placeholder;
}

/* Returns value info whose tensor is freed when the evaluation ends, or NULL after an error. */
static np_value_info *allocate_intermediate(np_decomposition *decomposition, nnpar_dtype dtype,
                                            const np_shape *shape)
{
    np_call *call = decomposition->call;
    if (decomposition->status != NNPAR_OK) {
        return nullptr;
    }
    np_intermediate *made = np_arena_alloc(call->ctx, &call->executor->arena, 1, sizeof *made);
    if (!made) {
        decomposition->status = np_get_allocation_status(call->ctx);
        return nullptr;
    }
    *made = (np_intermediate){{dtype, NP_FROM_DATA, *shape}, decomposition->intermediates};
    decomposition->intermediates = made;
    return &made->info;
}

static const np_value_info *get_result_or_placeholder(np_decomposition *decomposition,
                                                      const np_value_info *info)
{
    return decomposition->status == NNPAR_OK
               ? info
               : np_decomposition_record_status(decomposition, decomposition->status);
}

static nnpar_status copy_attributes(np_call *call, const np_op_spec *spec, nnpar_node *node)
{
    NP_CALL_NEW(call, node->attributes, call->node->attribute_count + spec->attribute_count + 1);
    for (size_t i = 0; spec->inherited && i < call->node->attribute_count; i++) {
        if (np_find_word(spec->inherited, call->node->attributes[i].name) >= 0) {
            node->attributes[node->attribute_count++] = call->node->attributes[i];
        }
    }
    for (size_t i = 0; i < spec->attribute_count; i++) {
        node->attributes[node->attribute_count++] = spec->attributes[i];
    }
    return NNPAR_OK;
}

/* The temporary node has no graph values, so the outer node's output is used as a placeholder. */
static nnpar_status apply_operator(np_decomposition *decomposition, const np_op_spec *spec,
                                   const np_value_info *const *inputs, size_t count,
                                   np_value_info *result)
{
    np_call *call = decomposition->call;
    const nnpar_value *placeholder = np_node_get_first_output(call->node);
    nnpar_node node = {.name = call->node->name,
                       .op_type = spec->type,
                       .domain = "",
                       .opset = spec->opset ? spec->opset : DEFAULT_OPSET,
                       .input_count = count,
                       .read_count = count,
                       .outputs = &placeholder,
                       .output_count = 1};
    NP_CALL_NEW(call, node.inputs, count);
    for (size_t i = 0; i < count; i++) {
        node.inputs[i] = inputs[i] ? placeholder : nullptr;
    }
    NP_TRY(copy_attributes(call, spec, &node));
    const np_op *op = spec->op_override;
    np_call step;
    NP_TRY(op ? NNPAR_OK : np_op_resolve(call->ctx, &node, &op));
    NP_TRY(np_call_begin_nested(call->executor, &node, op, &step));
    for (size_t i = 0; i < count; i++) {
        step.in[i] = inputs[i];
    }
    NP_TRY(np_call_prepare(&step));
    if (np_is_detecting_deviation(decomposition) && op->describe_deviation) {
        decomposition->deviation = op->describe_deviation(&step);
    }
    NP_TRY(decomposition->is_executing ? np_call_run(&step) : NNPAR_OK);
    *result = (np_value_info){step.out[0].dtype, NP_FROM_DATA, step.out[0].shape, step.y[0]};
    return NNPAR_OK;
}

const np_value_info *np_apply_op(np_decomposition *decomposition, const np_op_spec *spec,
                                 const np_value_info *const *inputs, size_t count)
{
    np_value_info *result =
        allocate_intermediate(decomposition, NNPAR_DTYPE_UNDEFINED, &(np_shape){0});
    if (result) {
        decomposition->status = apply_operator(decomposition, spec, inputs, count, result);
    }
    return get_result_or_placeholder(decomposition, result);
}

const np_value_info *np_apply_binary_op(np_decomposition *decomposition, const char *type,
                                        const np_value_info *x, const np_value_info *operand)
{
    if (!operand) {
        return x;
    }
    return np_can_broadcast_to(&operand->shape, &x->shape)
               ? NP_APPLY(decomposition, &(np_op_spec){type}, x, operand)
               : NP_DECOMPOSITION_FAIL(
                     decomposition, NNPAR_MALFORMED,
                     "cannot broadcast an operand of shape %s to shape %s; expected no higher "
                     "rank, and each dimension equal to the target dimension or 1",
                     NP_SHAPE_TEXT(&operand->shape), NP_SHAPE_TEXT(&x->shape));
}

const np_value_info *np_decomposition_new_value(np_decomposition *decomposition, nnpar_dtype dtype,
                                                const np_shape *shape)
{
    np_value_info *info = allocate_intermediate(decomposition, dtype, shape);
    if (info && decomposition->is_executing) {
        decomposition->status = np_call_new_tensor(decomposition->call, dtype, shape, &info->value);
    }
    return get_result_or_placeholder(decomposition, info);
}

const np_value_info *np_decomposition_new_scalar(np_decomposition *decomposition, nnpar_dtype dtype,
                                                 float value)
{
    const np_value_info *scalar = np_decomposition_new_value(decomposition, dtype, &(np_shape){0});
    if (np_decomposition_has_tensors(decomposition)) {
        np_tensor_set_double(scalar->value, 0, value);
    }
    return scalar;
}

const np_value_info *np_apply_float_cast(np_decomposition *decomposition, const np_value_info *x)
{
    const int64_t type = NNPAR_FLOAT32;
    nnpar_attribute to = {"to", NNPAR_ATTRIBUTE_INT, 1, &type};
    return NP_APPLY(decomposition, (&(np_op_spec){"Cast", nullptr, &to, 1}), x);
}

const np_value_info *np_apply_reshape(np_decomposition *decomposition, const np_value_info *x,
                                      const np_shape *shape)
{
    if (np_dims_conflict(np_shape_count_elements(&x->shape), np_shape_count_elements(shape))) {
        return NP_DECOMPOSITION_FAIL(decomposition, NNPAR_MALFORMED,
                                     "an operand has shape %s; expected %s",
                                     NP_SHAPE_TEXT(&x->shape), NP_SHAPE_TEXT(shape));
    }
    np_value_info *view = allocate_intermediate(decomposition, x->dtype, shape);
    if (view && decomposition->is_executing) {
        decomposition->status =
            np_tensor_view(decomposition->call->ctx, decomposition->call->executor->buffer_pool,
                           x->value, shape, &view->value);
    }
    return get_result_or_placeholder(decomposition, view);
}

const np_value_info *np_apply_move_axis(np_decomposition *decomposition, const np_value_info *x,
                                        int from, int to)
{
    int rank = x->shape.rank;
    from += from < 0 ? rank : 0;
    to += to < 0 ? rank : 0;
    if (NP_MIN(from, to) < 0 || NP_MAX(from, to) >= rank) {
        return NP_DECOMPOSITION_FAIL(
            decomposition, NNPAR_MALFORMED,
            "cannot move axis %d to %d in an input of shape %s; expected axes in [0, %d)", from, to,
            NP_SHAPE_TEXT(&x->shape), rank);
    }
    int64_t order[NNPAR_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        int remaining_index = axis - (axis > to);
        order[axis] = axis == to ? from : remaining_index + (remaining_index >= from);
    }
    nnpar_attribute perm = {"perm", NNPAR_ATTRIBUTE_INTS, (size_t)rank, order};
    return NP_APPLY(decomposition, (&(np_op_spec){"Transpose", nullptr, &perm, 1}), x);
}

const np_value_info *np_convert_to_channels_first(np_decomposition *decomposition,
                                                  const np_value_info *x)
{
    bool is_channels_last = np_get_int_attribute(decomposition->call, "channels_last", 0) != 0;
    return is_channels_last ? np_apply_move_axis(decomposition, x, -1, 1) : x;
}

const np_value_info *np_restore_channel_layout(np_decomposition *decomposition,
                                               const np_value_info *y)
{
    bool is_channels_last = np_get_int_attribute(decomposition->call, "channels_last", 0) != 0;
    return is_channels_last ? np_apply_move_axis(decomposition, y, 1, -1) : y;
}

static nnpar_status evaluate_decomposition(np_decomposition *decomposition)
{
    np_call *call = decomposition->call;
    const np_decomposition_detail *detail = call->op->detail;
    const np_value_info *result = detail->decompose(decomposition, &detail->spec);
    if (decomposition->status == NNPAR_OK) {
        call->out[0].dtype = result->dtype;
        call->out[0].shape = result->shape;
        call->y[0] = decomposition->is_executing ? nnpar_tensor_retain(result->value) : nullptr;
    }
    for (np_intermediate *made = decomposition->intermediates; made; made = made->previous) {
        nnpar_tensor_free(made->info.value);
    }
    return decomposition->status;
}

nnpar_status np_infer_decomposition(np_call *call)
{
    return evaluate_decomposition(&(np_decomposition){call, call->in});
}

nnpar_status np_run_decomposition(np_call *call)
{
    return evaluate_decomposition(&(np_decomposition){call, call->in, .is_executing = true});
}

const char *np_describe_decomposition_deviation(const np_call *call)
{
    np_call call_copy = *call;
    np_decomposition decomposition = {&call_copy, call->in, .detects_deviation = true};
    return evaluate_decomposition(&decomposition) == NNPAR_OK ? decomposition.deviation : nullptr;
}
