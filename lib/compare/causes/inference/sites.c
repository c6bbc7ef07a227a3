/* Graph conditions under which an inferred hypothesis can be trusted. */
#include "compare/causes/inference/inferrer.h"

#include <string.h>

static constexpr int MAX_DEPTH = 5;

bool np_is_inference_site(const np_comparer *comparer, const nnpar_value *value)
{
    if (!np_is_data_dependent(comparer, value) || !value->producer ||
        np_node_get_first_output(value->producer) != value) {
        return false;
    }
    const np_value_state *state = &comparer->states[value->index];
    const nnpar_tensor *tensor = comparer->replay_cache[value->index];
    return !state->substituted_layer && !state->hypothesis && tensor &&
           tensor->dtype == NNPAR_FLOAT32 && tensor->count > 0;
}

/* What a statistic of the data does to each channel of a larger tensor. */
enum {
    SCALES = 1,
    SHIFTS = 2,
    REPLICATES = 4 /* it is resized to constant channels, which shift the next layer's result */
};

static unsigned get_statistics_effects(const np_comparer *comparer, const nnpar_node *node,
                                       const np_op *op)
{
    if (np_ends_with(op->type, "Normalization")) {
        return strcmp(op->type, "BatchNormalization") != 0 ? SCALES | SHIFTS : 0;
    }
    const nnpar_tensor *y = comparer->replay_cache[np_node_get_first_output(node)->index];
    for (size_t i = 0; i < node->input_count; i++) {
        const nnpar_value *input = node->inputs[i];
        const nnpar_tensor *x =
            np_is_data_dependent(comparer, input) ? comparer->replay_cache[input->index] : nullptr;
        if (!x || x->count >= y->count) {
            continue;
        }
        if (op->flags & NP_ELEMENTWISE) {
            return np_op_has_type(op, "Add Sub")   ? SHIFTS
                   : np_op_has_type(op, "Mul Div") ? SCALES
                                                   : SCALES | SHIFTS;
        }
        if (np_op_has_type(op, "Resize Upsample Expand Tile") && x->shape.rank > 2 &&
            np_shape_multiply_dims(&x->shape, 2, x->shape.rank) == 1 &&
            np_is_inference_site(comparer, input)) {
            return REPLICATES;
        }
    }
    return 0;
}

/* Returns a node near `value` with one of `effects`, or NULL. A per-channel gain doesn't pass
 * through a layer with weights. */
static const nnpar_node *find_data_statistics(const np_comparer *comparer, const nnpar_value *value,
                                              unsigned effects, bool is_upstream, int depth)
{
    if (depth > MAX_DEPTH || !np_is_inference_site(comparer, value)) {
        return nullptr;
    }
    const nnpar_node *node = value->producer;
    const np_op *op = comparer->plan.analysis.nodes[node->index].op;
    if (!op || get_statistics_effects(comparer, node, op) & effects) {
        return node;
    }
    if (op->flags & NP_WEIGHTED_LAYER && (is_upstream || depth > 0)) {
        return nullptr;
    }
    const nnpar_node *found = nullptr;
    for (size_t i = 0; i < (is_upstream ? node->input_count : value->consumer_count) && !found;
         i++) {
        const nnpar_value *next =
            is_upstream ? node->inputs[i] : np_node_get_first_output(value->consumers[i]);
        found = find_data_statistics(comparer, next, effects, is_upstream, depth + 1);
    }
    return found;
}

bool np_is_near_data_statistics(const np_comparer *comparer, const nnpar_value *site)
{
    return find_data_statistics(comparer, site, SCALES | SHIFTS, true, 0) ||
           find_data_statistics(comparer, site, SCALES | SHIFTS, false, 0);
}

const nnpar_node *np_find_imitated_statistics(const np_comparer *comparer,
                                              const np_cause_candidate *candidate)
{
    const np_fit_parameters *parameters = &candidate->hypothesis.fit_parameters;
    np_cause_kind kind = candidate->hypothesis.kind;
    if (parameters->channel_count == 0 ||
        (kind != NP_CAUSE_CONV_WEIGHTS && kind != NP_CAUSE_CONV_BIAS)) {
        return nullptr;
    }
    const nnpar_value *operand = candidate->site->producer->inputs[0];
    bool is_bias = kind == NP_CAUSE_CONV_BIAS;
    const nnpar_node *later =
        find_data_statistics(comparer, candidate->site, is_bias ? SHIFTS : SCALES, false, 0);
    /* A shift of the operand shifts the layer's result. A depthwise layer passes a gain too, and a
     * fit of all weights absorbs one. */
    const nnpar_node *node = candidate->site->producer;
    const nnpar_attribute *group = nnpar_node_find_attribute(node, "group");
    bool passes_gain = parameters->is_linear || np_node_is_op(node, "BatchNormalization") ||
                       (group && group->ints[0] == (int64_t)parameters->channel_count);
    unsigned effects = is_bias ? SHIFTS | REPLICATES : passes_gain ? SCALES : 0;
    return later || !effects ? later : find_data_statistics(comparer, operand, effects, true, 0);
}

/* `min_ratio` bounds the consumer's isolated error, relative to its accumulated one. */
static bool has_diverging_consumer(const np_comparer *comparer, const nnpar_value *value,
                                   double min_ratio, int depth)
{
    for (size_t i = 0; i < value->consumer_count && depth < MAX_DEPTH; i++) {
        const nnpar_value *next = np_node_get_first_output(value->consumers[i]);
        const np_layer_record *record =
            next ? comparer->states[next->index].substituted_layer : nullptr;
        const nnpar_layer *layer = record ? &record->layer : nullptr;
        if (layer ? layer->state == NNPAR_LAYER_DIVERGES && layer->isolated && layer->accumulated &&
                        layer->isolated->relative > min_ratio * layer->accumulated->relative
                  : next && has_diverging_consumer(comparer, next, min_ratio, depth + 1)) {
            return true;
        }
    }
    return false;
}

bool np_is_ignored_by_consumers(const np_comparer *comparer, const nnpar_value *value)
{
    return has_diverging_consumer(comparer, value, 2, 0);
}

bool np_may_be_mispaired(const np_comparer *comparer, const nnpar_value *value)
{
    return has_diverging_consumer(comparer, value, 0, 0);
}
