/* Identifies the causes at a model's last nodes that may be the host's instead. */
#include "faults/host/host_faults.h"

bool np_may_be_host_fault(np_cause_kind kind, const nnpar_node *node)
{
    const nnpar_value *output = np_node_get_first_output(node);
    if (!output || !output->is_output) {
        return false;
    }
    if (kind == NP_CAUSE_ACTIVATION_MISSING) {
        return np_find_word("LogSoftmax Sigmoid Softmax", node->op_type) >= 0;
    }
    return kind == NP_CAUSE_TENSOR_PERMUTATION || kind == NP_CAUSE_TENSOR_AFFINE ||
           kind == NP_CAUSE_TENSOR_POINTWISE || kind == NP_CAUSE_TENSOR_REINTERPRET;
}
