/* Another operator with the node's signature, or none. */
#include "faults/edits/node_edit.h"
#include "faults/graph_edit.h"

#include <string.h>

static constexpr size_t MAX_FORWARDED_INPUTS = 4;

/* The settings are the index of the input. */
static nnpar_status run_skipped_node(np_patched_call *patched)
{
    const size_t *input = patched->hypothesis->settings;
    patched->call.y[0] = nnpar_tensor_retain(patched->call.x[*input]);
    return NNPAR_OK;
}

static const char *emit_skipped_node(np_graph_edit *edit)
{
    const size_t *input = edit->hypothesis->settings;
    return NP_EDIT_APPLY(edit, "Identity", edit->inputs[*input]);
}

static void add_skip_hypotheses(const np_edit_generator *generator)
{
    const np_call *call = generator->call;
    const nnpar_node *node = call->node;
    for (size_t i = 0; i < NP_MIN(node->input_count, MAX_FORWARDED_INPUTS); i++) {
        if (node->output_count == 1 && np_is_data_operand(generator, i) &&
            call->in[i]->dtype == call->out[0].dtype &&
            (generator->may_change_shape ||
             np_are_shapes_equal(&call->x[i]->shape, &call->out[0].shape))) {
            NP_ADD_HYPOTHESIS(generator->list, NP_CAUSE_NODE_OPERATOR, NP_RARE, run_skipped_node,
                              &i, "the target skips the %s, and outputs its operand %zu unchanged",
                              node->op_type, i);
            np_set_emit_callback(generator->list, emit_skipped_node);
        }
    }
}

/* Operators outside the classes are related if they share a callback, as the reductions do. */
static bool are_related(const np_op *a, const np_op *b, bool is_exhaustive)
{
    constexpr uint64_t classes = NP_ELEMENTWISE | NP_WINDOW_POOL | NP_CONVOLUTION;
    if ((a->flags | b->flags) & NP_UNARY) {
        /* Rectifiers are numerous, and the catalog exchanges them for the likely functions. */
        return a->flags & b->flags & NP_UNARY &&
               (is_exhaustive || !((a->flags | b->flags) & NP_RECTIFIER));
    }
    if ((a->flags | b->flags) & classes) {
        /* An elementwise operator with attributes of its own, such as SwiGLU, is a rare fault. */
        bool is_rare = b->flags & NP_ELEMENTWISE && b->attributes && *b->attributes &&
                       strcmp(a->attributes ? a->attributes : "", b->attributes) != 0;
        return (a->flags & classes) == (b->flags & classes) && (is_exhaustive || !is_rare);
    }
    return (a->decode && a->decode == b->decode) || (a->run == b->run && a->run != np_run_view);
}

void np_generate_operator_edits(const np_edit_generator *generator)
{
    const np_call *call = generator->call;
    add_skip_hypotheses(generator);
    for (size_t i = 0; np_get_op_by_index(i); i++) {
        const np_op *op = np_get_op_by_index(i);
        if (!op->domain && strcmp(op->type, call->node->op_type) != 0 &&
            are_related(call->op, op, generator->is_exhaustive)) {
            np_node_edit edit = {NP_EDIT_SET_OPERATOR};
            np_format(edit.name, sizeof edit.name, "%s", op->type);
            np_add_node_edit(generator, NP_CAUSE_NODE_OPERATOR, &edit,
                             "the target computes %s where the model says %s", op->type,
                             call->node->op_type);
        }
    }
}
