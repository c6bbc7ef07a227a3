/* Invokes an operator's decode, infer and run callbacks for one node. */
#include "core/cancel.h"
#include "core/sequence.h"
#include "ops/operands.h"

static constexpr size_t MIN_SLOT_COUNT = 16;

nnpar_status np_call_begin(np_executor *executor, const nnpar_node *node, const np_op *op,
                           np_call *call)
{
    np_arena_reset(&executor->arena);
    return np_call_begin_nested(executor, node, op, call);
}

nnpar_status np_call_begin_nested(np_executor *executor, const nnpar_node *node, const np_op *op,
                                  np_call *call)
{
    *call = (np_call){.ctx = executor->ctx, .executor = executor, .node = node, .op = op};
    size_t input_slots = NP_MAX(node->read_count, MIN_SLOT_COUNT);
    size_t output_slots = NP_MAX(node->output_count, MIN_SLOT_COUNT);
    NP_CALL_NEW(call, call->in, input_slots);
    NP_CALL_NEW(call, call->x, input_slots);
    NP_CALL_NEW(call, call->out, output_slots);
    NP_CALL_NEW(call, call->y, output_slots);
    NP_ALLOCATED(call->ctx, call->params,
                 np_arena_alloc(call->ctx, &executor->arena, 1, op->params_size));
    return NNPAR_OK;
}

nnpar_status np_call_begin_with_tensors(np_executor *executor, const nnpar_node *node,
                                        const np_op *op, nnpar_tensor *const *values, np_call *call)
{
    NP_TRY(np_call_begin(executor, node, op, call));
    np_value_info *infos;
    NP_CALL_NEW(call, infos, node->read_count);
    for (size_t i = 0; i < node->read_count; i++) {
        const nnpar_value *input = node->inputs[i];
        if (input && !values[input->index]) {
            return NP_UNSUPPORTED(call,
                                  "input '%s' has no tensor; expected a graph input, an "
                                  "initializer or the output of an executed node",
                                  input->name);
        }
        if (input && np_sequence_get_items(values[input->index]) &&
            !(op->flags & NP_ACCEPTS_SEQUENCES)) {
            return NP_UNSUPPORTED(call, "input '%s' is a sequence; expected a tensor", input->name);
        }
        if (input) {
            infos[i] = np_make_value_info(values[input->index]);
            call->in[i] = &infos[i];
        }
    }
    return NNPAR_OK;
}

static nnpar_status check_types(const np_call *call)
{
    const np_value_info *first = call->in[0];
    if (!first) {
        return NNPAR_OK;
    }
    if (np_require_type(call, 0, call->op->types) != NNPAR_OK) {
        return NNPAR_UNSUPPORTED; /* ONNX may allow a dtype that has no kernel here */
    }
    int image_rank = np_get_channels_last_rank(call->node->domain);
    if (image_rank != 0 && first->shape.rank != image_rank) {
        return NP_MALFORMED(call, "input 0 must have rank %d, got %d", image_rank,
                            first->shape.rank);
    }
    for (size_t i = 1; i < call->node->input_count; i++) {
        const np_value_info *other = call->in[i];
        if (other && np_op_requires_same_type(call->op, i) &&
            np_get_compute_dtype(other->dtype) != np_get_compute_dtype(first->dtype)) {
            return NP_MALFORMED(call, "input %zu is %s; expected the dtype of input 0, %s", i,
                                nnpar_dtype_name(other->dtype), nnpar_dtype_name(first->dtype));
        }
    }
    return NNPAR_OK;
}

nnpar_status np_call_prepare(np_call *call)
{
    const nnpar_node *node = call->node;
    NP_TRY(check_types(call));
    for (size_t i = 0; i < node->read_count; i++) {
        call->x[i] = call->in[i] ? call->in[i]->value : nullptr;
    }
    for (size_t i = 0; call->in[0] && i < node->output_count; i++) {
        call->out[i] = (np_value_info){.dtype = call->in[0]->dtype, .shape = call->in[0]->shape};
    }
    if (call->op->decode) {
        NP_TRY(call->op->decode(call));
    }
    if (call->op->infer) {
        NP_TRY(call->op->infer(call));
    }
    for (size_t i = 0; i < node->output_count; i++) {
        NP_TRY(np_shape_check(call->ctx, &call->out[i].shape));
    }
    return NNPAR_OK;
}

nnpar_status np_call_new_tensor(np_call *call, nnpar_dtype dtype, const np_shape *shape,
                                nnpar_tensor **out)
{
    NP_TRY(np_tensor_new(call->ctx, call->executor->buffer_pool, np_get_compute_dtype(dtype), shape,
                         out));
    (*out)->nominal = dtype;
    return NNPAR_OK;
}

/* Output 0 is always allocated, so operators need no NULL check for it. */
static nnpar_status allocate_outputs(np_call *call)
{
    for (size_t i = 0; i < call->node->output_count && !(call->op->flags & NP_ALLOCATES_OUTPUTS);
         i++) {
        if (i == 0 || call->node->outputs[i]) {
            NP_TRY(np_call_new_tensor(call, call->out[i].dtype, &call->out[i].shape, &call->y[i]));
        }
    }
    return NNPAR_OK;
}

nnpar_status np_call_run(np_call *call)
{
    nnpar_status status = allocate_outputs(call);
    if (status == NNPAR_OK) {
        /* Nested loops share one iteration counter; otherwise the limit would multiply. */
        nnpar_context *ctx = call->ctx;
        ctx->loop_iteration_count = ctx->node_depth++ > 0 ? ctx->loop_iteration_count : 0;
        np_begin_kernel(ctx);
        status = np_end_kernel(ctx, call->op->run(call));
        ctx->node_depth--;
    }
    for (size_t i = 0; i < call->node->output_count; i++) {
        if (status != NNPAR_OK || !call->node->outputs[i]) {
            np_tensor_replace(&call->y[i], nullptr);
        }
    }
    return status;
}

nnpar_status np_run_view(np_call *call)
{
    return np_tensor_view(call->ctx, call->executor->buffer_pool, call->x[0], &call->out[0].shape,
                          &call->y[0]);
}

static void reset_value_infos(np_value_info *infos, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        infos[i] = (np_value_info){.shape.rank = NP_UNKNOWN_RANK};
    }
}

nnpar_status np_infer_unknown_outputs(np_call *call)
{
    reset_value_infos(call->out, call->node->output_count);
    return NNPAR_OK;
}

nnpar_status np_infer_body(np_call *call, const nnpar_graph *body, const np_value_info *inputs,
                           bool with_values, np_value_info *outputs)
{
    reset_value_infos(outputs, body->output_count);
    return call->subgraph_callbacks && call->subgraph_callbacks->infer
               ? call->subgraph_callbacks->infer(call, body, inputs, with_values, outputs)
               : NNPAR_OK;
}
