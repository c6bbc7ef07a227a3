/* Registers and runs custom operators that the application provides. */
#include "ops/op.h"

#include <string.h>

static const nnpar_operator *find_custom_operator(const nnpar_context *ctx, const char *domain,
                                                  const char *op_type)
{
    for (const np_custom_operator *entry = ctx->operators; entry; entry = entry->next) {
        if (strcmp(entry->op.op_type, op_type) == 0 && strcmp(entry->op.domain, domain) == 0) {
            return &entry->op;
        }
    }
    return nullptr;
}

static nnpar_status register_custom_operator(nnpar_context *ctx, const nnpar_operator *op)
{
    NP_REQUIRE(ctx, op->op_type && op->run);
    const char *domain = !op->domain || np_is_default_domain(op->domain) ? "" : op->domain;
    if (np_find_op(domain, op->op_type) || find_custom_operator(ctx, domain, op->op_type)) {
        return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                       "operator '%s' is already registered in domain '%s'; expected a unique pair "
                       "of op_type and domain",
                       op->op_type, domain);
    }
    size_t domain_size = strlen(domain) + 1;
    size_t type_size = strlen(op->op_type) + 1;
    np_custom_operator *entry;
    NP_ALLOCATED(ctx, entry, np_alloc(ctx, 1, sizeof *entry + domain_size + type_size));
    entry->op = *op;
    entry->op.domain = memcpy(entry->names, domain, domain_size);
    entry->op.op_type = memcpy(entry->names + domain_size, op->op_type, type_size);
    entry->next = ctx->operators;
    ctx->operators = entry;
    return NNPAR_OK;
}

nnpar_status nnpar_context_add_operator(nnpar_context *ctx, const nnpar_operator *op)
{
    NP_REQUIRE(ctx, op);
    nnpar_operator copy;
    NP_TRY(np_import_struct(ctx, &copy, sizeof copy, op));
    nnpar_status status = register_custom_operator(ctx, &copy);
    if (status != NNPAR_OK && copy.destroy) {
        copy.destroy(copy.user);
    }
    return status;
}

/* The callback receives tensors in the dtypes that the model declares. */
static nnpar_status invoke_custom_operator(np_call *call, const nnpar_operator *op,
                                           nnpar_tensor **inputs)
{
    const nnpar_node *node = call->node;
    for (size_t i = 0; i < node->input_count; i++) {
        if (call->x[i]) {
            NP_TRY(np_tensor_convert(call->ctx, call->executor->buffer_pool, call->x[i],
                                     call->x[i]->nominal, &inputs[i]));
        }
    }
    /* Default error message; a failing library call inside `run` overwrites it. */
    np_set_message(call->ctx,
                   "the custom operator's `run` callback returned a nonzero status; expected 0");
    if (op->run(op->user, call->ctx, node, (const nnpar_tensor *const *)inputs, call->y) != 0) {
        return NNPAR_CALLBACK_FAILED;
    }
    for (size_t i = 0; i < node->output_count; i++) {
        nnpar_tensor *widened = nullptr;
        if (node->outputs[i] && !call->y[i]) {
            return NP_FAIL(call->ctx, NNPAR_CALLBACK_FAILED,
                           "the custom operator's `run` callback did not set output %zu; expected "
                           "a tensor, got NULL",
                           i);
        }
        NP_TRY(call->y[i]
                   ? np_tensor_widen(call->ctx, call->executor->buffer_pool, call->y[i], &widened)
                   : NNPAR_OK);
        np_tensor_replace(&call->y[i], widened);
    }
    return NNPAR_OK;
}

/* Look the operator up again: a plan can run in a different context than the one that built it. */
static nnpar_status run_custom_operator(np_call *call)
{
    const nnpar_operator *op =
        find_custom_operator(call->ctx, nnpar_node_domain(call->node), call->node->op_type);
    if (!op) {
        return NP_UNSUPPORTED(call,
                              "custom operator '%s' of domain '%s' is not registered in this "
                              "context; register the operator in each context that runs the model",
                              call->node->op_type, nnpar_node_domain(call->node));
    }
    nnpar_tensor **inputs;
    NP_NEW(call->ctx, inputs, call->node->input_count);
    nnpar_status status = invoke_custom_operator(call, op, inputs);
    np_tensors_free(inputs, call->node->input_count);
    return status;
}

const np_op *np_find_custom_op(const nnpar_context *ctx, const nnpar_node *node)
{
    static const np_op custom_op = {"",
                                    0,
                                    NP_VARIADIC,
                                    NP_ANY_TYPE,
                                    "",
                                    nullptr,
                                    np_infer_unknown_outputs,
                                    run_custom_operator,
                                    0,
                                    NP_ALLOCATES_OUTPUTS | NP_OPAQUE,
                                    .extra_outputs = NP_VARIADIC};
    return find_custom_operator(ctx, nnpar_node_domain(node), node->op_type) ? &custom_op : nullptr;
}
