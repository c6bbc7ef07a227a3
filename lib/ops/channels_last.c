/* Runs channels-last nodes that have no native kernel by transposing their inputs and outputs. */
#include "graph/lineage.h"
#include "kernels/data_movement.h"
#include "ops/axis_rules.h"

/* Stores the transposed image inputs in `transposed`. If it is NULL, only shapes are prepared. */
static nnpar_status prepare_channels_first_call(np_call *call, nnpar_tensor **transposed,
                                                np_call *inner)
{
    const np_op *base_op = np_find_image_op(call->node->op_type);
    np_permutation first = np_make_channels_first_permutation(call->in[0]->shape.rank);
    nnpar_node *base_node;
    np_value_info *infos;
    NP_CALL_NEW(call, base_node, 1);
    NP_CALL_NEW(call, infos, call->node->input_count);
    *base_node = *call->node;
    base_node->domain = base_op->domain ? base_op->domain : "";
    NP_TRY(np_call_begin_nested(call->executor, base_node, base_op, inner));
    for (size_t i = 0; i < base_node->input_count; i++) {
        inner->in[i] = call->in[i];
        if (!call->in[i] || !np_is_input_permuted(&base_op->layout, i)) {
            continue;
        }
        if (call->in[i]->shape.rank != first.rank) {
            return NP_MALFORMED(call, "input %zu must have rank %d, got %d", i, first.rank,
                                call->in[i]->shape.rank);
        }
        NP_TRY(transposed ? np_create_transposed_tensor(call->ctx, call->executor->buffer_pool,
                                                        call->x[i], first.axes, &transposed[i])
                          : NNPAR_OK);
        infos[i] = (np_value_info){call->in[i]->dtype, call->in[i]->origin,
                                   np_shape_permute(&call->in[i]->shape, first.axes),
                                   transposed ? transposed[i] : nullptr};
        inner->in[i] = &infos[i];
    }
    return np_call_prepare(inner);
}

static nnpar_status infer_layout_adapter(np_call *call)
{
    np_permutation last = np_make_channels_last_permutation(call->in[0]->shape.rank);
    np_call inner;
    NP_TRY(prepare_channels_first_call(call, nullptr, &inner));
    for (size_t i = 0; i < call->node->output_count; i++) {
        const np_value_info *out = &inner.out[i];
        call->out[i] =
            (np_value_info){.dtype = out->dtype, .shape = np_shape_permute(&out->shape, last.axes)};
    }
    return NNPAR_OK;
}

static nnpar_status run_channels_first_call(np_call *call,
                                            nnpar_status (*run)(np_call *inner, const void *user),
                                            const void *user, nnpar_tensor **transposed)
{
    np_permutation last = np_make_channels_last_permutation(call->in[0]->shape.rank);
    np_call inner;
    NP_TRY(prepare_channels_first_call(call, transposed, &inner));
    NP_TRY(run(&inner, user));
    nnpar_status status = NNPAR_OK;
    for (size_t i = 0; i < call->node->output_count; i++) {
        if (inner.y[i] && status == NNPAR_OK) {
            status = np_create_transposed_tensor(call->ctx, call->executor->buffer_pool, inner.y[i],
                                                 last.axes, &call->y[i]);
        }
        nnpar_tensor_free(inner.y[i]);
    }
    return status;
}

nnpar_status np_run_layout_adapter(np_call *call,
                                   nnpar_status (*run)(np_call *inner, const void *user),
                                   const void *user)
{
    nnpar_tensor **transposed;
    NP_NEW(call->ctx, transposed, call->node->input_count);
    nnpar_status status = run_channels_first_call(call, run, user, transposed);
    np_tensors_free(transposed, call->node->input_count);
    return status;
}

static nnpar_status run_inner_call(np_call *inner, [[maybe_unused]] const void *user)
{
    return np_call_run(inner);
}

static nnpar_status run_layout_adapter(np_call *call)
{
    return np_run_layout_adapter(call, run_inner_call, nullptr);
}

bool np_is_layout_adapter(const np_op *op)
{
    return op->run == run_layout_adapter;
}

nnpar_status np_visit_inner_call(np_call call, void (*visit)(const np_call *inner, void *user),
                                 void *user)
{
    nnpar_tensor **transposed;
    np_call inner;
    NP_NEW(call.ctx, transposed, call.node->input_count);
    nnpar_status status = prepare_channels_first_call(&call, transposed, &inner);
    if (status == NNPAR_OK) {
        visit(&inner, user);
    }
    np_tensors_free(transposed, call.node->input_count);
    return status;
}

const np_op *np_get_channels_last_op(const np_op *base_op)
{
    static const np_op wrappers[] = {
        {"ChannelsLast", 1, NP_VARIADIC, NP_ANY_TYPE, "", nullptr, infer_layout_adapter,
         run_layout_adapter, 0, NP_ALLOCATES_OUTPUTS, .range_rule = NP_RANGE_MIXING},
        {"ChannelsLast", 1, NP_VARIADIC, NP_ANY_TYPE, "", nullptr, infer_layout_adapter,
         run_layout_adapter, 0, NP_ALLOCATES_OUTPUTS | NP_QUANTIZES, .range_rule = NP_RANGE_MIXING},
    };
    return base_op->layout.native ? base_op : &wrappers[(base_op->flags & NP_QUANTIZES) != 0];
}
