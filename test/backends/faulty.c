/* Injects faults into the XNNPACK example backend. $FAULT selects the fault, and $FAULTY_NODES the
 * affected nodes. */
#define nnpar_backend_entry get_original_ops
#include "../../examples/backends/xnnpack.c" // NOLINT(bugprone-suspicious-include)
#undef nnpar_backend_entry

#include <stddef.h>

static bool has_fault(const char *fault, const nnpar_node *node)
{
    const char *selected = getenv("FAULT");
    const char *nodes = getenv("FAULTY_NODES");
    return selected && strcmp(selected, fault) == 0 &&
           (!node || (nodes && strstr(nodes, nnpar_node_name(node))));
}

static int check_support_with_fault(void *user, const nnpar_node *node, int *result)
{
    accept_node(user, node, result);
    *result = *result && !has_fault("declines", nullptr);
    return 0;
}

static int prepare_with_fault(void *user, const nnpar_kernel_setup *setup, void **kernel)
{
    if (!has_fault("flipped", setup->node)) {
        return prepare_kernel(user, setup, kernel);
    }
    const nnpar_tensor *weights = setup->constants[1];
    const int64_t *dims = nnpar_tensor_dims(weights);
    float *values = (float *)nnpar_tensor_data(weights);
    size_t area = (size_t)(dims[2] * dims[3]);
    int result = 0;
    for (int round = 0; round < 2; round++) { /* the second pass restores the weights */
        for (size_t i = 0; i < nnpar_tensor_count(weights); i++) {
            size_t mirror = i - i % area + area - 1 - i % area;
            if (i < mirror) {
                float temporary = values[i];
                values[i] = values[mirror];
                values[mirror] = temporary;
            }
        }
        result = round == 0 ? prepare_kernel(user, setup, kernel) : result;
    }
    return result;
}

static int run_with_fault(void *user, void *kernel, nnpar_context *ctx, const nnpar_node *node,
                          const nnpar_tensor *const *inputs, nnpar_tensor **outputs)
{
    if (has_fault("shape", node)) {
        return nnpar_tensor_new(ctx, NNPAR_FLOAT32, 1, (int64_t[]){7}, nullptr, outputs) !=
               NNPAR_OK;
    }
    if (has_fault("nothing", node)) {
        return 0;
    }
    if (run_kernel(user, kernel, ctx, node, inputs, outputs) != 0) {
        return 1;
    }
    float *y = (float *)nnpar_tensor_data(outputs[0]);
    y[0] = has_fault("nan", node) ? NAN : y[0];
    y[0] = has_fault("infinity", node) ? INFINITY : y[0];
    y[0] += has_fault("three_steps", node) ? 3 * ((convolution *)kernel)->output.scale : 0;
    return 0;
}

nnpar_backend_entry_function nnpar_backend_entry;

const nnpar_backend_ops *nnpar_backend_entry(void)
{
    static nnpar_backend_ops ops;
    const nnpar_backend_ops *original = get_original_ops();
    if (!original || has_fault("entry", nullptr)) {
        return nullptr;
    }
    ops = *original;
    ops.accepts = check_support_with_fault;
    ops.prepare = prepare_with_fault;
    ops.run = run_with_fault;
    ops.size = has_fault("older", nullptr) ? offsetof(nnpar_backend_ops, prepare) : sizeof ops;
    return &ops;
}
