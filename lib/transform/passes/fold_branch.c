/* Inlines the selected branch of an If whose condition is constant. */
#include "transform/passes/fold.h"

static void count_name(np_rewriter *rw, np_name_table *counts, const char *name)
{
    size_t count = np_name_table_find(counts, name);
    np_rewriter_check(rw,
                      np_name_table_put(rw->ctx, counts, name, count == NP_NONE ? 1 : count + 1));
}

/* Sibling subgraphs may use the same names, which collide when one is inlined. */
static void count_names(np_fold_state *folding, const nnpar_graph *graph)
{
    for (size_t i = 0; i < graph->value_count; i++) {
        if (graph->values[i]->role != NP_CAPTURED) {
            count_name(&folding->rw, &folding->value_uses, graph->values[i]->name);
        }
    }
    for (size_t n = 0; n < graph->node_count; n++) {
        const nnpar_node *node = graph->nodes[n];
        count_name(&folding->rw, &folding->node_uses, node->name);
        for (size_t i = 0; i < node->attribute_count; i++) {
            if (node->attributes[i].graph) {
                count_names(folding, node->attributes[i].graph);
            }
        }
    }
}

static bool has_name_collision(const np_fold_state *folding, const nnpar_value *value)
{
    return value->role != NP_CAPTURED && np_name_table_find(&folding->value_uses, value->name) > 1;
}

/* Values captured by a nested subgraph cannot be renamed. */
static bool can_inline_branch(const np_fold_state *folding, const nnpar_graph *branch)
{
    bool can_inline = true;
    for (size_t i = 0; i < branch->value_count; i++) {
        can_inline &= branch->values[i]->role != NP_INITIALIZER || branch->values[i]->initializer;
    }
    for (size_t n = 0; n < branch->node_count; n++) {
        for (size_t i = branch->nodes[n]->input_count; i < branch->nodes[n]->read_count; i++) {
            can_inline &= !has_name_collision(folding, branch->nodes[n]->inputs[i]);
        }
    }
    return can_inline;
}

static void inline_node(np_fold_state *folding, const nnpar_node *node, const char *const *names)
{
    np_pending_node *pending = np_copy_node(&folding->rw, node);
    for (size_t i = 0; i < pending->input_count; i++) {
        pending->inputs[i] = node->inputs[i] ? names[node->inputs[i]->index] : nullptr;
    }
    for (size_t i = 0; i < pending->output_count; i++) {
        pending->outputs[i] = node->outputs[i] ? names[node->outputs[i]->index] : nullptr;
    }
    if (node->name[0] && np_name_table_find(&folding->node_uses, node->name) > 1) {
        pending->name = np_make_unique_name(&folding->rw, node->name, "inlined");
    }
}

static void inline_subgraph(np_fold_state *folding, const nnpar_node *node,
                            const nnpar_graph *branch)
{
    np_rewriter *rw = &folding->rw;
    const char **names = np_rewriter_alloc(rw, branch->value_count, sizeof *names);
    if (!names) {
        return;
    }
    for (size_t i = 0; i < branch->value_count; i++) {
        const nnpar_value *value = branch->values[i];
        names[i] = has_name_collision(folding, value)
                       ? np_make_unique_name(rw, value->name, "inlined")
                       : value->name;
        if (value->initializer) {
            np_define_constant(rw, names[i], value->initializer);
        }
    }
    for (size_t n = 0; n < branch->node_count; n++) {
        inline_node(folding, branch->nodes[n], names);
    }
    for (size_t i = 0; i < node->output_count; i++) {
        if (node->outputs[i]) {
            np_add_alias(rw, node->outputs[i]->name, names[branch->outputs[i].value->index]);
        }
    }
}

bool np_inline_branch(np_fold_state *folding, const nnpar_node *node)
{
    if (!np_node_is_op(node, "If") || node->input_count != 1 || !node->inputs[0] ||
        folding->kept[node->inputs[0]->index]) {
        return false;
    }
    const nnpar_tensor *condition =
        np_get_known_value(np_folding_get_info(folding, node->inputs[0]));
    if (!condition || condition->count != 1) {
        return false;
    }
    const nnpar_attribute *chosen = nnpar_node_find_attribute(
        node, np_tensor_get_int(condition, 0) != 0 ? "then_branch" : "else_branch");
    const nnpar_graph *branch = chosen ? chosen->graph : nullptr;
    if (folding->node_uses.count == 0) {
        count_names(folding, folding->rw.source);
    }
    if (!branch || branch->input_count > 0 || branch->output_count != node->output_count ||
        !can_inline_branch(folding, branch)) {
        return false;
    }
    inline_subgraph(folding, node, branch);
    folding->has_inlined_branch = true;
    return true;
}
