/* Reads and edits a node that is being lowered. */
#include "transform/opset/node_lowering.h"

bool np_lowering_crosses(const np_node_lowering *lowering, const char *op_types, int64_t since)
{
    return np_is_change_crossed(lowering->node, lowering->rw->opset, op_types, since);
}

void np_require_opset(np_node_lowering *lowering, const char *subject, int64_t since,
                      const char *rewrites)
{
    if (!lowering->failure) {
        lowering->failure =
            np_rewriter_format(lowering->rw, "%s requires opset %lld", subject, (long long)since);
        lowering->rewrites = rewrites;
    }
}

const np_value_info *np_lowering_get_info(const np_node_lowering *lowering,
                                          const nnpar_value *value)
{
    return value ? &lowering->analysis->values[value->index] : nullptr;
}

const np_value_info *np_lowering_get_input(const np_node_lowering *lowering, size_t index)
{
    return np_lowering_get_info(lowering, nnpar_node_input(lowering->node, index));
}

np_pending_node *np_lowering_edit_node(np_node_lowering *lowering, int64_t since)
{
    if (!lowering->pending) {
        np_require_opset(lowering, "its form, which cannot be changed there,", since, nullptr);
    }
    return lowering->pending;
}

void np_remove_node_input(np_pending_node *pending, size_t index)
{
    if (index < pending->input_count) {
        pending->inputs[index] = nullptr;
    }
    while (pending->input_count > 0 && !pending->inputs[pending->input_count - 1]) {
        pending->input_count--;
    }
}

int64_t *np_lowering_read_list(const np_node_lowering *lowering, size_t input, size_t *count)
{
    const nnpar_tensor *tensor = np_get_known_value(np_lowering_get_input(lowering, input));
    *count = tensor ? tensor->count : 0;
    int64_t *list = tensor ? np_rewriter_alloc(lowering->rw, *count + 1, sizeof *list) : nullptr;
    for (size_t i = 0; list && i < *count; i++) {
        list[i] = np_tensor_get_int(tensor, i);
    }
    return list;
}
