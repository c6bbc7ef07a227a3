/* Traces dynamic shapes to their source, and finds the cut that excludes them. */
#include "analysis/dynamic.h"

#include <string.h>

constexpr int64_t MAX_SHAPE_TENSOR_LENGTH = INT64_C(4) * NNPAR_MAX_RANK;

const char *np_get_shape_operand_name(const nnpar_node *node, size_t input)
{
    if (input >= NP_MIN(node->input_count, NP_MAX_SHAPE_OPERANDS) || !node->inputs[input] ||
        !(np_is_default_domain(node->domain) || np_is_channels_last(node))) {
        return nullptr;
    }
    if (np_node_is_op_in_any_layout(node, "Resize") && node->opset < 11) {
        return input == 1 ? "scales" : nullptr;
    }
    const np_op *op = np_find_op_in_any_domain(node->op_type);
    return op ? op->shape_operands[input] : nullptr;
}

static bool has_unknown_data(const np_value_info *info)
{
    return !np_get_known_value(info) && info->origin != NP_FROM_CONSTANTS;
}

const char *np_get_dynamic_operand_name(const np_analysis *analysis, const nnpar_node *node,
                                        size_t input)
{
    const char *name = np_get_shape_operand_name(node, input);
    return name && has_unknown_data(&analysis->values[node->inputs[input]->index]) ? name : nullptr;
}

/* A position in the backward trace: an unknown (see core/shape.h) in a value's data or shape. */
typedef struct {
    const nnpar_value *value;
    bool in_shape;
    int64_t unknown; /* 0 if there is none */
} trace_point;

/* Scores how well `unknown` matches `target`; 0 is no match. */
static int score_match(int64_t unknown, int64_t target)
{
    if (unknown >= 0 || (np_dim_is_data_dependent(target) && !np_dim_is_data_dependent(unknown))) {
        return 0;
    }
    if (unknown == target && np_dim_get_symbol(target) != 0) {
        return 3;
    }
    return np_dim_is_data_dependent(unknown) ? 2 : 1;
}

static void update_best_match(trace_point *best, trace_point other, int64_t target)
{
    if (score_match(other.unknown, target) > score_match(best->unknown, target)) {
        *best = other;
    }
}

static void match_shape(const np_analysis *analysis, const nnpar_value *value, int64_t target,
                        trace_point *best)
{
    const np_shape *shape = &analysis->values[value->index].shape;
    if (shape->rank == NP_UNKNOWN_RANK) {
        update_best_match(best, (trace_point){value, true, NP_DIM_FROM_DATA}, target);
    }
    for (int axis = 0; axis < shape->rank; axis++) {
        update_best_match(best, (trace_point){value, true, shape->dims[axis]}, target);
    }
}

static void match_data(const np_analysis *analysis, const nnpar_value *value, int64_t target,
                       trace_point *best)
{
    const np_value_info *info = &analysis->values[value->index];
    for (size_t i = 0; info->unknowns && i < info->unknowns->count; i++) {
        update_best_match(best, (trace_point){value, false, np_tensor_get_int(info->unknowns, i)},
                          target);
    }
    if (!info->unknowns && has_unknown_data(info)) {
        update_best_match(best, (trace_point){value, false, np_get_unknown_marker(info)}, target);
    }
}

/* Whether the tensor could be part of shape arithmetic, rather than an activation. */
static bool can_be_shape_tensor(const np_value_info *info)
{
    return info->origin != NP_FROM_DATA || info->shape.rank == NP_UNKNOWN_RANK ||
           (info->shape.rank <= 1 &&
            np_shape_count_elements(&info->shape) <= MAX_SHAPE_TENSOR_LENGTH);
}

static bool is_data_dependent_selection(const nnpar_node *node)
{
    return np_node_type_has_flag(node, NP_DATA_DEPENDENT_SHAPE);
}

/* Returns the best match among the producer's inputs; `value` is NULL if the producer is the
 * source. */
static trace_point trace_predecessor(const np_analysis *analysis, const trace_point *from)
{
    const nnpar_node *node = from->value->producer;
    bool reads_shape = np_node_has_flag(node, NP_READS_SHAPE);
    trace_point best = {0};
    if (!analysis->nodes[node->index].op || is_data_dependent_selection(node)) {
        return best;
    }
    for (size_t i = 0; i < node->read_count; i++) {
        const nnpar_value *read = node->inputs[i];
        if (read && !reads_shape &&
            (from->in_shape ? np_get_shape_operand_name(node, i) != nullptr
                            : can_be_shape_tensor(&analysis->values[read->index]))) {
            match_data(analysis, read, from->unknown, &best);
        }
    }
    for (size_t i = 0; (from->in_shape || reads_shape) && i < node->read_count; i++) {
        if (node->inputs[i]) {
            match_shape(analysis, node->inputs[i], from->unknown, &best);
        }
    }
    /* Shape outputs all dimensions, so preserve the symbol that was selected from them. */
    if (best.value && !best.in_shape && np_dim_get_symbol(best.unknown) == 0 && !from->in_shape) {
        best.unknown = from->unknown;
    }
    return best;
}

static np_dynamic_source classify_source(const np_analysis *analysis, const trace_point *last)
{
    const np_value_info *info = &analysis->values[last->value->index];
    const nnpar_node *node = last->value->producer;
    np_dynamic_source source = {NP_DYNAMIC_UNINFERRED, last->value, -1};
    if (!node) {
        source.kind = last->in_shape ? NP_DYNAMIC_INPUT_DIM : NP_DYNAMIC_INPUT_DATA;
        for (int axis = info->shape.rank; last->in_shape && axis-- > 0;) {
            source.axis = info->shape.dims[axis] == last->unknown ? axis : source.axis;
        }
    } else if (analysis->nodes[node->index].op && info->shape.rank != NP_UNKNOWN_RANK &&
               np_dim_is_data_dependent(last->unknown)) {
        source.kind = last->in_shape ? NP_DYNAMIC_NODE_SHAPE : NP_DYNAMIC_NODE_DATA;
    }
    return source;
}

static np_dynamic_source trace_to_source(const np_analysis *analysis, trace_point at)
{
    while (at.value->producer) {
        trace_point next = trace_predecessor(analysis, &at);
        if (!next.value) {
            break;
        }
        at = next;
    }
    return classify_source(analysis, &at);
}

np_dynamic_source np_trace_dynamic_source(const np_analysis *analysis, const nnpar_value *value)
{
    trace_point start = {value, false};
    match_data(analysis, value, NP_DIM_FROM_INPUT, &start);
    return trace_to_source(analysis, start);
}

static void append_input_dim(np_text *text, const nnpar_value *input, int axis)
{
    if (axis < 0) {
        np_text_printf(text, "the shape of the input '%s', which isn't declared", input->name);
        return;
    }
    np_text_printf(text, "axis %d of the input '%s' (", axis, input->name);
    np_text_append_declared_shape(text, input->declared);
    np_text_printf(text, ")");
}

void np_append_dynamic_source(np_text *text, const np_dynamic_source *source)
{
    static const char *const phrases[] = {
        [NP_DYNAMIC_NODE_SHAPE] = "whose output has a size that depends on the data",
        [NP_DYNAMIC_NODE_DATA] = "which computes it from the data",
        [NP_DYNAMIC_UNINFERRED] = "whose output can't be inferred",
    };
    const nnpar_node *node = source->value->producer;
    if (source->kind == NP_DYNAMIC_INPUT_DIM) {
        append_input_dim(text, source->value, source->axis);
    } else if (source->kind == NP_DYNAMIC_INPUT_DATA) {
        np_text_printf(text, "the numbers in the input '%s'", source->value->name);
    } else {
        np_text_printf(text, "%s (%s), %s", np_node_get_label(node), node->op_type,
                       phrases[source->kind]);
    }
}

static bool has_data_dependent_shape(const np_analysis *analysis, const nnpar_value *value)
{
    trace_point found = {0};
    match_shape(analysis, value, NP_DIM_FROM_DATA, &found);
    return found.value != nullptr;
}

void np_mark_dynamic_nodes(const np_analysis *analysis, bool *excluded)
{
    for (size_t n = 0; n < analysis->graph->node_count; n++) {
        const nnpar_node *node = analysis->graph->nodes[n];
        for (size_t i = 0; i < node->output_count; i++) {
            excluded[n] |= node->outputs[i] && has_data_dependent_shape(analysis, node->outputs[i]);
        }
        for (size_t i = 0; i < node->input_count; i++) {
            excluded[n] |= np_get_dynamic_operand_name(analysis, node, i) &&
                           analysis->values[node->inputs[i]->index].origin == NP_FROM_DATA;
        }
    }
}

static bool is_cut_output(const np_analysis *analysis, const bool *excluded,
                          const nnpar_value *value)
{
    const np_value_info *info = &analysis->values[value->index];
    bool crosses = value->is_output;
    for (size_t i = 0; i < value->consumer_count; i++) {
        crosses |= excluded[value->consumers[i]->index];
    }
    return crosses && has_unknown_data(info);
}

size_t np_find_cut_outputs(const np_analysis *analysis, bool *excluded, const nnpar_value **ends)
{
    const nnpar_graph *graph = analysis->graph;
    for (size_t n = 0; n < graph->node_count; n++) {
        for (size_t i = 0; i < graph->nodes[n]->read_count; i++) {
            const nnpar_value *read = graph->nodes[n]->inputs[i];
            excluded[n] |= read && read->producer && excluded[read->producer->index];
        }
    }
    size_t count = 0;
    for (size_t n = 0; n < graph->node_count; n++) {
        for (size_t i = 0; !excluded[n] && i < graph->nodes[n]->output_count; i++) {
            const nnpar_value *output = graph->nodes[n]->outputs[i];
            if (output && is_cut_output(analysis, excluded, output)) {
                ends[count++] = output;
            }
        }
    }
    return count;
}

const char *np_get_cut_output_name(const nnpar_graph *graph, const nnpar_value *end)
{
    const nnpar_node *node = end->producer;
    bool is_unambiguous = node && node->name[0] && node->output_count == 1 &&
                          !nnpar_graph_find_value(graph, node->name);
    for (size_t n = 0; is_unambiguous && n < graph->node_count; n++) {
        is_unambiguous = graph->nodes[n] == node || strcmp(graph->nodes[n]->name, node->name) != 0;
    }
    return is_unambiguous ? node->name : end->name;
}
