/* Traces conditions, shapes and indices back to the values that they are computed from. */
#include "jobs/reduce/reduce.h"

constexpr size_t key_size = 32;

/* The key is the address, since sibling subgraphs may use the same names. */
static void format_key(const nnpar_value *value, char *key)
{
    np_format(key, key_size, "%p", (const void *)value);
}

bool np_is_control_value(const np_control_values *values, const nnpar_value *value)
{
    char key[key_size];
    format_key(value, key);
    return np_name_table_find(&values->addresses, key) != NP_NONE;
}

static nnpar_status mark_value(np_control_values *values, const nnpar_value *value)
{
    if (!value || np_is_control_value(values, value)) {
        return NNPAR_OK;
    }
    char *key;
    NP_ARENA_NEW(values->ctx, values->arena, key, key_size);
    format_key(value, key);
    return np_name_table_put(values->ctx, &values->addresses, key, values->count++);
}

static nnpar_status propagate_mark(np_control_values *values, const nnpar_value *from,
                                   const nnpar_value *to)
{
    return np_is_control_value(values, from) ? mark_value(values, to) : NNPAR_OK;
}

static nnpar_status mark_graph(np_control_values *values, const nnpar_graph *graph);

static nnpar_status mark_body(np_control_values *values, const nnpar_node *node,
                              const nnpar_graph *body)
{
    /* A Loop's body has the iteration number before its inputs, and the condition before the
     * node's outputs. */
    size_t offset = np_node_is_op(node, "Loop");
    for (size_t i = 0; i < body->output_count; i++) {
        const nnpar_value *output = body->outputs[i].value;
        if (i < offset) {
            NP_TRY(mark_value(values, output));
        } else if (i - offset < node->output_count) {
            NP_TRY(propagate_mark(values, node->outputs[i - offset], output));
        }
        if (i + offset < body->input_count) {
            NP_TRY(propagate_mark(values, body->inputs[i + offset], output));
        }
    }
    NP_TRY(mark_graph(values, body));
    for (size_t i = 0; i < NP_MIN(node->input_count, body->input_count); i++) {
        NP_TRY(propagate_mark(values, body->inputs[i], node->inputs[i]));
    }
    for (size_t i = node->input_count; i < node->read_count; i++) {
        const nnpar_value *outer = node->inputs[i];
        NP_TRY(propagate_mark(values, nnpar_graph_find_value(body, outer->name), outer));
    }
    return NNPAR_OK;
}

static nnpar_status mark_graph(np_control_values *values, const nnpar_graph *graph)
{
    for (size_t n = graph->node_count; n-- > 0;) {
        const nnpar_node *node = graph->nodes[n];
        bool propagates = np_node_has_flag(node, NP_ELEMENTWISE | NP_DATA_MOVEMENT) &&
                          np_is_control_value(values, np_node_get_first_output(node));
        for (size_t i = 0; i < node->input_count; i++) {
            if (propagates || np_input_has_role(node, i, NP_STRUCTURAL_INPUT)) {
                NP_TRY(mark_value(values, node->inputs[i]));
            }
        }
        for (size_t i = 0; i < node->attribute_count; i++) {
            const nnpar_graph *body = node->attributes[i].graph;
            NP_TRY(body ? mark_body(values, node, body) : NNPAR_OK);
        }
    }
    return NNPAR_OK;
}

/* Iterates to a fixed point because of loop-carried dependencies. */
nnpar_status np_find_control_values(np_control_values *values, const nnpar_graph *graph)
{
    size_t previous_count;
    do {
        previous_count = values->count;
        NP_TRY(mark_graph(values, graph));
    } while (values->count > previous_count);
    return NNPAR_OK;
}
