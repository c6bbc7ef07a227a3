/* Substitutes a dumped tensor for a value, and counts the downstream dumped tensors that it
 * reproduces. */
#include "compare/pairing/item_index.h"

#include "core/sequence.h"

#include <math.h>
#include <string.h>

/* A downstream item must be this many times nearer to the computed tensor than to the substituted
 * one. */
static constexpr double min_distance_ratio = 3;

static constexpr int MIN_TRIAL_DEPTH = 4;
static constexpr int MAX_TRIAL_DEPTH = 24;
static constexpr int SUFFICIENT_MATCH_COUNT = 2;

static bool is_float_array(const nnpar_tensor *tensor)
{
    return tensor && tensor->count > 1 && np_dtype_is(tensor->dtype, NP_FLOATING);
}

static bool is_weight(const np_matcher *matcher, const np_plan_step *step, const nnpar_value *read)
{
    return read && !np_is_pairable(matcher, read) &&
           is_float_array(matcher->tensors[read->index]) &&
           !np_node_type_has_flag(step->node, NP_RESIZE);
}

bool np_reads_weights(const np_matcher *matcher, const np_plan_step *step)
{
    for (size_t i = 0; i < step->read_count; i++) {
        if (is_weight(matcher, step, step->reads[i])) {
            return true;
        }
    }
    return false;
}

static bool reads_equal_tensor(const np_matcher *matcher, const np_plan_step *step,
                               const nnpar_tensor *tensor)
{
    for (size_t i = 0; i < step->read_count; i++) {
        const nnpar_tensor *operand =
            step->reads[i] ? matcher->tensors[step->reads[i]->index] : nullptr;
        if (operand && operand->dtype == tensor->dtype &&
            np_are_shapes_equal(&operand->shape, &tensor->shape) &&
            memcmp(operand->data, tensor->data, np_tensor_get_byte_size(tensor)) == 0) {
            return true;
        }
    }
    return false;
}

/* Compares contents, because an exporter may duplicate the weights for each instance of a layer. */
static bool is_shared(const np_matcher *matcher, const np_plan_step *step, const nnpar_value *read)
{
    np_match_value *state = &matcher->values[read->index];
    for (size_t i = 0; i < matcher->plan.step_count && !state->sharing_known && !state->shared;
         i++) {
        const np_plan_step *other = &matcher->plan.steps[i];
        state->shared = other != step && strcmp(other->node->op_type, step->node->op_type) == 0 &&
                        reads_equal_tensor(matcher, other, matcher->tensors[read->index]);
    }
    state->sharing_known = true;
    return state->shared;
}

static np_trial_path get_step_path(const np_matcher *matcher, const np_plan_step *step)
{
    np_trial_path path = {0};
    for (size_t i = 0; i < step->read_count; i++) {
        const nnpar_value *read = step->reads[i];
        const np_trial_path *from = read ? &matcher->path[read->index] : nullptr;
        if (from && from->depth > 0) {
            path.depth = NP_MAX(path.depth, from->depth + np_is_pairable(matcher, read));
            path.specific |= from->specific;
            path.unique |= from->unique;
        }
    }
    for (size_t i = 0; i < step->read_count && path.depth > 0; i++) {
        const nnpar_value *read = step->reads[i];
        bool is_other_operand = read && matcher->path[read->index].depth == 0 &&
                                np_is_pairable(matcher, read) &&
                                is_float_array(matcher->tensors[read->index]);
        if (is_other_operand || is_weight(matcher, step, read)) {
            path.specific = true;
            path.unique |= !is_shared(matcher, step, read);
        }
    }
    return path;
}

/* A copy of the substituted tensor, such as a Reshape output, is no evidence of its position. */
static bool is_downstream_match(const np_matcher *matcher, size_t source, const np_candidate *match)
{
    const np_sketch *a = &matcher->items[source].sketch;
    const np_sketch *b = &matcher->items[match->item].sketch;
    np_sketch_distance gap = a->count == b->count ? np_measure_sketch_distance(a, b, INFINITY)
                                                  : (np_sketch_distance){1, 1};
    double source_distance = matcher->items[source].raw ? gap.normalized : gap.relative;
    return b->stddev > 0 && source_distance > min_distance_ratio * match->distance &&
           source_distance > 0;
}

/* `signature` is that of `value` in the trial. Clears `*is_listed` if any item may match it. */
static nnpar_status list_possible_matches(const np_matcher *matcher, size_t value,
                                          const np_signature *signature, np_item_list *list,
                                          bool *is_listed)
{
    if (np_is_value_unpaired(matcher, value) && matcher->item_index) {
        return np_list_near_items(matcher, signature, list);
    }
    list->items[0] = matcher->pairing->item_of_value[value];
    list->count = 1;
    *is_listed = list->items[0] != NP_NONE && !np_is_pair_provisional(matcher, value);
    return NNPAR_OK;
}

static void accumulate_consumer_error(const np_matcher *matcher, size_t value,
                                      np_consumer_error *error)
{
    np_candidate pair = {value, matcher->pairing->item_of_value[value]};
    if (pair.item == NP_NONE) {
        return;
    }
    np_signature signature;
    np_compute_signature(matcher->trial[value], &signature);
    if (!isnan(np_measure_similarity(matcher, &signature, &pair))) {
        error->squared_distance += pair.distance * pair.distance;
        if (error->first_squared_distance == 0 &&
            signature.sketches[0].count >= NP_MIN_SIGNIFICANT_COUNT) {
            error->first_squared_distance =
                pair.distance * pair.distance + NP_FLOAT32_TOLERANCE * NP_FLOAT32_TOLERANCE;
        }
        error->bucket_count += NP_MIN(signature.sketches[0].count, NP_SKETCH_SIZE);
    }
}

static nnpar_status accumulate_evidence(const np_matcher *matcher, const np_candidate *pair,
                                        const nnpar_value *value, np_evidence *evidence)
{
    if (pair->item == NP_NONE) {
        accumulate_consumer_error(matcher, value->index, &evidence->consumer_error);
        return NNPAR_OK;
    }
    np_signature signature;
    np_compute_signature(matcher->trial[value->index], &signature);
    bool is_provisional = np_is_pair_provisional(matcher, value->index);
    size_t paired_item = is_provisional ? NP_NONE : matcher->pairing->item_of_value[value->index];
    double nearest = INFINITY;
    size_t match_count = 0;
    bool matches_source = false;
    np_item_list near;
    bool is_listed = true;
    NP_TRY(list_possible_matches(matcher, value->index, &signature, &near, &is_listed));
    for (size_t i = 0; i < (is_listed ? near.count : matcher->item_count); i++) {
        size_t item = is_listed ? near.items[i] : i;
        np_candidate match = {value->index, item};
        bool is_available =
            item == paired_item || is_provisional || np_is_unpaired_activation(matcher, item);
        if (is_available && np_item_matches_tensor(matcher, &signature, &match)) {
            match_count++;
            matches_source |= item == pair->item && match.distance < NP_FLOAT32_TOLERANCE;
            if (is_downstream_match(matcher, pair->item, &match) &&
                !np_is_unpaired_duplicate(matcher, item)) {
                nearest = fmin(nearest, match.distance);
                matcher->items[item].is_downstream |= matcher->path[value->index].specific;
            }
        }
    }
    evidence->matches_next_layer |= matches_source && match_count == 1 &&
                                    np_get_sole_consumer(matcher->graph->values[pair->value]);
    evidence->broken_count += match_count == 0 && matcher->values[value->index].confirmed;
    if (paired_item != NP_NONE) {
        evidence->paired_match_count += match_count > 0 && signature.sketches[0].stddev > 0;
        evidence->paired_mismatch_count += match_count == 0;
        evidence->reordered_count += match_count == 0 && matcher->pairing->axis_order[paired_item];
    }
    if (isfinite(nearest)) {
        evidence->downstream_count++;
        evidence->specific +=
            matcher->path[value->index].specific || matcher->values[value->index].proven;
        evidence->is_unique |=
            matcher->path[value->index].unique || matcher->values[value->index].proven;
        evidence->reaches_output |= value->is_output;
        evidence->distance = fmin(evidence->distance, nearest);
        matcher->path[value->index].depth = 1;
    }
    return NNPAR_OK;
}

static void extend_trial_end(const np_matcher *matcher, size_t value, size_t *end)
{
    size_t last_use = matcher->plan.last_use[value];
    *end = NP_MAX(*end, last_use == NP_NONE ? 0 : last_use + 1);
}

/* No step from `*end` on uses a tensor of the trial. If `pair` has no item, the trial starts from
 * `trial[pair->value]`. */
static nnpar_status run_trial(np_matcher *matcher, const np_candidate *pair, size_t *end,
                              np_evidence *evidence)
{
    size_t max_depth =
        NP_MIN(MIN_TRIAL_DEPTH + 2 * matcher->order_count / matcher->item_count, MAX_TRIAL_DEPTH);
    NP_TRY(np_report_progress(matcher->ctx, "pairing", pair->value, matcher->graph->value_count));
    NP_TRY(pair->item == NP_NONE
               ? NNPAR_OK
               : np_matcher_load_item(matcher, pair, &matcher->trial[pair->value]));
    matcher->path[pair->value].depth = 1;
    extend_trial_end(matcher, pair->value, end);
    for (size_t index = matcher->values[pair->value].first_use;
         index < *end && !evidence->matches_next_layer &&
         evidence->specific < SUFFICIENT_MATCH_COUNT;
         index++) {
        const np_plan_step *step = &matcher->plan.steps[index];
        np_trial_path path = get_step_path(matcher, step);
        if (path.depth == 0 || path.depth > max_depth) {
            continue;
        }
        matcher->trial_steps_left -= matcher->trial_steps_left > 0;
        NP_TRY(np_matcher_run_step(matcher, index, matcher->trial));
        for (size_t i = 0; i < step->write_count; i++) {
            const nnpar_value *write = step->writes[i];
            const nnpar_tensor *tensor = write ? matcher->trial[write->index] : nullptr;
            if (!tensor) {
                continue;
            }
            matcher->path[write->index] = path;
            extend_trial_end(matcher, write->index, end);
            if (np_is_pairable(matcher, write) && !np_sequence_get_items(tensor)) {
                NP_TRY(accumulate_evidence(matcher, pair, write, evidence));
            }
            if (!np_is_value_unpaired(matcher, write->index) &&
                !np_is_pair_provisional(matcher, write->index)) {
                np_reset_trial_value(
                    matcher, write->index); /* the target continued from the dumped tensor */
            }
        }
    }
    return NNPAR_OK;
}

nnpar_status np_try_substitution(np_matcher *matcher, const np_candidate *pair,
                                 np_evidence *evidence)
{
    *evidence = (np_evidence){.distance = INFINITY};
    size_t end = 0;
    nnpar_status status = run_trial(matcher, pair, &end, evidence);
    np_reset_trial_value(matcher, pair->value);
    for (size_t index = matcher->values[pair->value].first_use; index < end; index++) {
        const np_plan_step *step = &matcher->plan.steps[index];
        for (size_t i = 0; i < step->write_count; i++) {
            if (step->writes[i]) {
                np_reset_trial_value(matcher, step->writes[i]->index);
            }
        }
    }
    return status;
}

nnpar_status np_measure_consumer_error(np_matcher *matcher, size_t value, np_consumer_error *error)
{
    np_evidence evidence;
    NP_TRY(np_try_substitution(matcher, &(np_candidate){value, NP_NONE}, &evidence));
    *error = evidence.consumer_error;
    return NNPAR_OK;
}

static bool is_raw_match(const np_matcher *matcher, size_t value, size_t item)
{
    const np_signature *signature = matcher->values[value].signature;
    return item != NP_NONE && signature && matcher->items[item].raw &&
           matcher->pairing->method[item] >= NP_BY_VALUE &&
           np_item_matches_tensor(matcher, signature, &(np_candidate){value, item});
}

/* Pairs `input_item` with the input of `node` and `output_item` with its output, and returns in
 * `*evidence` whether the former reproduces the latter. */
static nnpar_status try_item_order(np_matcher *matcher, const nnpar_node *node, size_t input_item,
                                   size_t output_item, np_evidence *evidence)
{
    np_pairing *pairing = matcher->pairing;
    size_t input = node->inputs[0]->index;
    np_pair_item(pairing, input_item, input, pairing->method[input_item]);
    np_pair_item(pairing, output_item, node->outputs[0]->index, pairing->method[output_item]);
    return np_try_substitution(
        matcher, &(np_candidate){input, input_item, matcher->values[input].channels_last},
        evidence);
}

nnpar_status np_order_consecutive_items(np_matcher *matcher)
{
    const size_t *item_of_value = matcher->pairing->item_of_value;
    for (size_t i = 0; i < matcher->order_count; i++) {
        size_t input = matcher->order[i];
        const nnpar_node *node = np_get_fusible_consumer(matcher, matcher->graph->values[input]);
        size_t first = item_of_value[input];
        size_t second = node ? item_of_value[node->outputs[0]->index] : NP_NONE;
        if (!is_raw_match(matcher, input, second) ||
            !is_raw_match(matcher, node->outputs[0]->index, first)) {
            continue;
        }
        np_evidence exchanged;
        np_evidence current;
        NP_TRY(try_item_order(matcher, node, second, first, &exchanged));
        NP_TRY(try_item_order(matcher, node, first, second, &current));
        if (exchanged.distance < current.distance) {
            NP_TRY(try_item_order(matcher, node, second, first, &exchanged));
        }
    }
    return NNPAR_OK;
}
