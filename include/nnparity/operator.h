/*
 * Custom operators, for nodes that the library does not support.
 *
 * An operator registered with a context is used by every run and comparison with that context.
 * Shapes downstream of such a node cannot be inferred.
 *
 * The callbacks run on the thread that called the library, one at a time for each context. The node
 * and its inputs are borrowed for the call.
 */
#ifndef NNPARITY_OPERATOR_H
#define NNPARITY_OPERATOR_H

#include <nnparity/graph.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct nnpar_operator {
    size_t size;
    void *user;
    const char *domain; /* NULL or "" for the default one */
    const char *op_type;
    /* Computes a node, and returns 0 on success. `inputs` and `outputs` have one entry per node
     * input and output; an omitted input is NULL. Store a new tensor for each output that is not
     * omitted: the library takes ownership of them, even on failure. Use `ctx`, the caller's
     * context, to create them; do not add operators to it here. */
    int (*run)(void *user, nnpar_context *ctx, const nnpar_node *node,
               const nnpar_tensor *const *inputs, nnpar_tensor **outputs);
    /* Optional. Called once: when the context is freed, or when adding the operator fails. */
    void (*destroy)(void *user);
} nnpar_operator;

/* `op` and its strings are copied. It cannot replace a built-in or registered operator, but takes
 * precedence over a model-local function of the same name. */
NNPAR_API nnpar_status nnpar_context_add_operator(nnpar_context *ctx, const nnpar_operator *op);

#ifdef __cplusplus
}
#endif

#endif
