/* Pairs dumped tensors with graph values by content, in repeated passes. */
#include "compare/pairing/item_index.h"

#include "core/cleanup.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static constexpr double pre_activation_penalty = 1.3;
static constexpr double ambiguity_ratio = 1.05;
static constexpr double max_reliable_distance = 0.15;

static constexpr int TRIAL_RUNS = 30; /* of the whole model */
static constexpr int MIN_TRIAL_STEPS = 5000;
static constexpr int MASKED_BUDGET_DIVISOR = 6; /* most dumps with extra tensors are sound */
static constexpr int MAX_MATCHES =
    64; /* per value and pass; the rest are deferred to the next pass */

typedef struct {
    np_candidate *pairs;
    size_t count;
} candidate_list;

static nnpar_status add_match(np_matcher *matcher, np_candidate pair, candidate_list *list)
{
    if (np_is_item_unpaired(matcher, pair.item) &&
        np_item_matches_tensor(matcher, matcher->values[pair.value].signature, &pair)) {
        pair.cost *= np_get_fusible_consumer(matcher, matcher->graph->values[pair.value])
                         ? pre_activation_penalty
                         : 1;
        NP_RESERVE(matcher->ctx, list->pairs, list->count + 1);
        list->pairs[list->count++] = pair;
    }
    return NNPAR_OK;
}

static nnpar_status add_value_matches(np_matcher *matcher, size_t value, candidate_list *list)
{
    np_item_list near;
    NP_TRY(np_list_near_items(matcher, matcher->values[value].signature, &near));
    for (size_t i = 0; i < near.count; i++) {
        NP_TRY(add_match(matcher, (np_candidate){value, near.items[i]}, list));
    }
    return NNPAR_OK;
}

static nnpar_status list_matches(np_matcher *matcher, candidate_list *list)
{
    list->count = 0;
    for (size_t i = 0; i < matcher->order_count; i++) {
        size_t value = matcher->order[i];
        np_match_value *state = &matcher->values[value];
        if (!state->recomputed || !state->signature || !np_is_value_unpaired(matcher, value)) {
            continue;
        }
        size_t start = list->count;
        NP_TRY(add_value_matches(matcher, value, list));
        if (list->count - start > MAX_MATCHES) {
            qsort(list->pairs + start, list->count - start, sizeof *list->pairs, np_compare_costs);
            list->count = start + MAX_MATCHES;
        }
    }
    if (list->count > 0) {
        qsort(list->pairs, list->count, sizeof *list->pairs, np_compare_costs);
    }
    return NNPAR_OK;
}

static void add_layout_vote(const np_matcher *matcher, np_layout_votes *votes, size_t value,
                            bool channels_last)
{
    const np_signature *signature = matcher->values[value].signature;
    if (signature && np_is_layout_sensitive(&signature->shape) &&
        signature->sketches[0].stddev > 0) {
        (channels_last ? votes->moved : votes->as_in_model)[signature->shape.rank]++;
        votes->all_moved += channels_last;
    }
}

/* Records an alternative for each item that matches an unpaired value almost equally well. */
static void record_alternatives(const np_matcher *matcher, const candidate_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        const np_candidate *pair = &list->pairs[i];
        size_t chosen = matcher->pairing->value_of_item[pair->item];
        const np_match_value *state = chosen == NP_NONE ? nullptr : &matcher->values[chosen];
        if (state && np_is_value_unpaired(matcher, pair->value) &&
            pair->distance <= ambiguity_ratio * state->distance &&
            matcher->values[pair->value].signature->shape.rank == state->signature->shape.rank) {
            matcher->pairing->alternative_value[pair->item] = pair->value;
        }
    }
}

/* Call in the order of ascending cost. Under a wide tolerance, a requantized copy of one layer also
 * matches similar layers. */
static nnpar_status offer_pair(np_matcher *matcher, const np_candidate *pair)
{
    np_match_item *item = &matcher->items[pair->item];
    if (!np_is_item_unpaired(matcher, pair->item)) {
        return NNPAR_OK;
    }
    if (np_is_value_unpaired(matcher, pair->value)) {
        matcher->pairing->is_near_copy[pair->item] =
            item->taken_distance > 0 && pair->distance > NP_FAULT_RATIO * item->taken_distance;
        return np_commit_pair(matcher, pair, NP_BY_VALUE);
    }
    if (item->taken_distance == 0 && item->sketch.count >= NP_MIN_SIGNIFICANT_COUNT) {
        item->taken_distance = fmax(pair->distance, NP_FLOAT32_TOLERANCE);
    }
    return NNPAR_OK;
}

static nnpar_status pair_matching_tensors(np_matcher *matcher, candidate_list *list, bool *found)
{
    NP_TRY(np_build_item_index(matcher));
    NP_TRY(list_matches(matcher, list));
    for (size_t i = 0; i < list->count; i++) {
        add_layout_vote(matcher, &matcher->layout_votes, list->pairs[i].value,
                        list->pairs[i].channels_last);
    }
    /* Repeat with the inferred layout, which distinguishes a channels-last tensor from a Transpose
     * output. */
    NP_TRY(list->count > 0 ? list_matches(matcher, list) : NNPAR_OK);
    for (size_t i = 0; i < matcher->graph->value_count; i++) {
        matcher->values[i].recomputed = false;
    }
    *found = list->count > 0;
    for (size_t i = 0; i < list->count; i++) {
        const np_candidate *pair = &list->pairs[i];
        matcher->values[pair->value].recomputed = true;
        NP_TRY(offer_pair(matcher, pair));
    }
    record_alternatives(matcher, list);
    return NNPAR_OK;
}

/* A constant tensor, such as a dead layer's zeros, is weak evidence about upstream values. */
static bool verifies_inputs(const np_matcher *matcher, size_t value)
{
    const np_match_value *state = &matcher->values[value];
    size_t item = matcher->pairing->item_of_value[value];
    if (item == NP_NONE || np_is_pair_provisional(matcher, value)) {
        return state->verified;
    }
    return state->confirmed && matcher->items[item].sketch.stddev > 0;
}

static bool has_named_descendant(const np_matcher *matcher, size_t value)
{
    size_t item = matcher->pairing->item_of_value[value];
    return item == NP_NONE ? matcher->values[value].covered
                           : matcher->pairing->method[item] <= NP_BY_MAP;
}

static void propagate_verification(const np_matcher *matcher)
{
    for (size_t i = matcher->order_count; i-- > 0;) {
        const nnpar_value *value = matcher->graph->values[matcher->order[i]];
        bool verified = false;
        bool covered = false;
        for (size_t c = 0; c < value->consumer_count; c++) {
            const nnpar_node *consumer = value->consumers[c];
            for (size_t o = 0; o < consumer->output_count; o++) {
                verified |=
                    consumer->outputs[o] && verifies_inputs(matcher, consumer->outputs[o]->index);
                covered |= consumer->outputs[o] &&
                           has_named_descendant(matcher, consumer->outputs[o]->index);
            }
        }
        matcher->values[value->index].verified = verified;
        matcher->values[value->index].covered = covered && matcher->has_names;
    }
}

static bool has_unpaired_item(const np_matcher *matcher)
{
    for (size_t i = 0; i < matcher->item_count; i++) {
        if (np_is_item_unpaired(matcher, i)) {
            return true;
        }
    }
    return false;
}

static nnpar_status run_pairing_passes(np_matcher *matcher, candidate_list *list)
{
    for (bool found = true; found && has_unpaired_item(matcher);) {
        NP_TRY(np_matcher_update_run(matcher));
        NP_TRY(pair_matching_tensors(matcher, list, &found));
        propagate_verification(matcher);
        /* The budget ends the loop if an item is paired with the input repeatedly. */
        NP_TRY(found || matcher->trial_steps_left == 0
                   ? NNPAR_OK
                   : np_unpair_contradicted_inputs(matcher, &found));
        NP_TRY(found ? NNPAR_OK : np_find_faulty_item(matcher, &found));
        NP_TRY(found ? NNPAR_OK : np_find_masked_item(matcher, &found));
    }
    np_item_index_free(NP_STEAL(matcher->item_index));
    propagate_verification(matcher);
    return NNPAR_OK;
}

/* Returns whether the dump contains outputs of `op_type` nodes, but never their inputs as well. */
static bool is_always_fused(const np_matcher *matcher, const char *op_type)
{
    size_t fused = 0;
    for (size_t i = 0; i < matcher->order_count; i++) {
        const nnpar_node *next =
            np_get_fusible_consumer(matcher, matcher->graph->values[matcher->order[i]]);
        if (next && strcmp(next->op_type, op_type) == 0 &&
            !np_is_value_unpaired(matcher, next->outputs[0]->index)) {
            fused++;
            if (!np_is_value_unpaired(matcher, matcher->order[i])) {
                return false;
            }
        }
    }
    return fused > 1;
}

/* A fused layer with a dropped activation equals the activation's input, so re-pair it with the
 * output. */
static void move_past_activations(const np_matcher *matcher)
{
    for (size_t i = 0; i < matcher->order_count; i++) {
        size_t value = matcher->order[i];
        size_t item = matcher->pairing->item_of_value[value];
        const nnpar_node *next = np_get_fusible_consumer(matcher, matcher->graph->values[value]);
        if (item != NP_NONE && matcher->pairing->method[item] == NP_BY_VALUE && next &&
            !matcher->values[value].verified &&
            np_is_value_unpaired(matcher, next->outputs[0]->index) &&
            is_always_fused(matcher, next->op_type)) {
            np_unpair_item(matcher->pairing, item);
            np_pair_item(matcher->pairing, item, next->outputs[0]->index, NP_BY_FUSION);
        }
    }
}

/* Returns whether some pair could not come from another model's dump. If any pair depends on
 * weights, only those count. `weighted` receives the undumped values that depend on weights. */
static bool has_reliable_pair(const np_matcher *matcher, bool *weighted)
{
    size_t pairs[2] = {0};
    size_t reliable_counts[2] = {0};
    for (size_t index = 0; index < matcher->plan.step_count; index++) {
        const np_plan_step *step = &matcher->plan.steps[index];
        bool has_weights = np_reads_weights(matcher, step);
        for (size_t i = 0; i < step->read_count; i++) {
            has_weights |= step->reads[i] && weighted[step->reads[i]->index];
        }
        for (size_t i = 0; i < step->write_count; i++) {
            size_t value = step->writes[i] ? step->writes[i]->index : NP_NONE;
            const np_match_value *state = value == NP_NONE ? nullptr : &matcher->values[value];
            if (state && np_is_value_unpaired(matcher, value)) {
                weighted[value] = has_weights && state->signature;
            } else if (state) {
                pairs[has_weights]++;
                reliable_counts[has_weights] +=
                    state->confirmed || state->distance < max_reliable_distance;
            }
        }
    }
    return reliable_counts[pairs[true] > 0] > 0;
}

static nnpar_status check_dump_matches_model(np_matcher *matcher)
{
    size_t unpaired_count = 0;
    size_t similar_count = 0;
    size_t paired = 0;
    for (size_t i = 0; i < matcher->item_count; i++) {
        size_t value = matcher->pairing->value_of_item[i];
        unpaired_count += np_is_unpaired_activation(matcher, i) &&
                          !np_is_unpaired_duplicate(matcher, i) &&
                          matcher->items[i].sketch.count >= NP_MIN_SIGNIFICANT_COUNT;
        paired += value != NP_NONE;
        similar_count += value != NP_NONE && matcher->graph->values[value]->is_output &&
                         np_is_similar(matcher, &(np_candidate){value, i});
    }
    bool reaches_end = true;
    for (size_t i = 0; i < matcher->graph->output_count; i++) {
        size_t value = matcher->graph->outputs[i].value->index;
        reaches_end &=
            !np_is_value_unpaired(matcher, value) &&
            matcher->pairing->method[matcher->pairing->item_of_value[value]] != NP_BY_SHAPE;
    }
    bool *weighted;
    NP_ARENA_NEW(matcher->ctx, &matcher->arena, weighted, matcher->graph->value_count);
    bool is_reliable = has_reliable_pair(matcher, weighted) || similar_count == matcher->item_count;
    matcher->pairing->unconfirmed =
        !matcher->has_names && (!is_reliable || (unpaired_count > paired && !reaches_end));
    if (is_reliable || matcher->has_names) {
        return NNPAR_OK;
    }
    NP_TRY(np_restrict_to_interface(matcher));
    /* A proven cause may still confirm the pairing, unless most tensors are unpaired. */
    return !matcher->pairing->matches_interface && unpaired_count > paired
               ? np_fail_pairing(matcher->comparer)
               : NNPAR_OK;
}

/* The shape of a flattened tensor has no layout, so use the layout in which its values matched. */
static void export_layout_votes(const np_matcher *matcher)
{
    for (size_t item = 0; item < matcher->item_count; item++) {
        size_t value = matcher->pairing->value_of_item[item];
        if (value != NP_NONE && matcher->items[item].shape.rank <= 2 &&
            matcher->values[value].confirmed) {
            add_layout_vote(matcher, &matcher->comparer->votes, value,
                            matcher->values[value].channels_last);
        }
    }
}

/* Returns whether pairing needs a model run: a name or an axis order is uncertain, or an unpaired
 * item could be a layer. */
static bool needs_model_run(const np_matcher *matcher)
{
    for (size_t item = 0; item < matcher->item_count && matcher->has_names; item++) {
        np_shape dumped = np_dump_get_entry_shape(&matcher->comparer->dump->items[item].entry);
        if (matcher->pairing->method[item] == NP_BY_HINT ||
            np_may_need_axis_order(matcher, &matcher->plan.analysis, item)) {
            return true;
        }
        for (size_t i = 0;
             i < matcher->graph->value_count && np_is_item_available(matcher->pairing, item); i++) {
            const np_value_info *info = &matcher->plan.analysis.values[i];
            if (np_is_value_unpaired(matcher, i) && info->origin == NP_FROM_DATA &&
                (!np_shape_is_known(&info->shape) ||
                 np_get_compatible_layouts(&dumped, &info->shape))) {
                return true;
            }
        }
    }
    return !matcher->has_names;
}

static nnpar_status build_plan(np_matcher *matcher)
{
    uint8_t *usage_flags;
    NP_ARENA_NEW(matcher->ctx, &matcher->arena, usage_flags, matcher->graph->value_count);
    for (size_t i = 0; i < matcher->graph->value_count; i++) {
        usage_flags[i] = NP_MATERIALIZE | (matcher->graph->values[i]->producer ? NP_COMPUTE : 0);
    }
    matcher->plan.allows_unsupported = true;
    return np_prefix_path(matcher->ctx, matcher->graph->model.path,
                          np_plan_build(&matcher->comparer->executor, matcher->comparer->feed,
                                        usage_flags, &matcher->plan));
}

/* A pair is no guess if its values match, within the tolerance that the whole dump has shown. */
static bool is_paired_by_value(const np_matcher *matcher, size_t item)
{
    const np_match_value *state = &matcher->values[matcher->pairing->value_of_item[item]];
    np_pairing_method method = matcher->pairing->method[item];
    return (method == NP_BY_POSITION || method == NP_BY_SIMILARITY || method == NP_BY_CONSUMERS) &&
           (state->confirmed || state->distance <= matcher->items[item].tolerance);
}

static void finish_pairing(const np_matcher *matcher)
{
    np_pairing *pairing = matcher->pairing;
    for (size_t i = 0; i < matcher->item_count; i++) {
        size_t value = pairing->value_of_item[i];
        pairing->is_duplicate[i] = np_is_unpaired_duplicate(matcher, i);
        pairing->ambiguous[i] &= value == NP_NONE && !pairing->is_duplicate[i];
        pairing->is_constant[i] =
            value == NP_NONE && matcher->items[i].is_constant && !pairing->is_duplicate[i];
        if (value == NP_NONE) {
            continue;
        }
        if (is_paired_by_value(matcher, i)) {
            pairing->method[i] = NP_BY_VALUE;
        }
        /* A shape that fits both layouts is read in the dump's default layout. */
        const np_shape *shape = &matcher->items[i].shape;
        pairing->reads_channels_last[i] =
            pairing->axis_order[i] &&
            np_get_compatible_layouts(shape, shape) & NP_CHANNELS_MOVED_LAST &&
            np_get_default_layout(&matcher->layout_votes, shape).channels_last;
    }
}

static nnpar_status run_matcher(np_matcher *matcher, candidate_list *list)
{
    np_discard_sequential_names(matcher);
    nnpar_status status = build_plan(matcher);
    if (status != NNPAR_OK) {
        /* All named layers may precede the node that cannot be planned. */
        return matcher->has_names && np_is_local_failure(status) ? NNPAR_OK : status;
    }
    np_pair_by_position(matcher);
    if (!needs_model_run(matcher)) {
        return NNPAR_OK;
    }
    NP_ARENA_NEW(matcher->ctx, &matcher->arena, matcher->items, matcher->item_count);
    for (size_t i = 0; i < matcher->item_count; i++) {
        status = matcher->pairing->superseded[i] ? NNPAR_OK : np_describe_item(matcher, i);
        /* An unreadable item stays unpaired, unless its name identifies a layer. */
        NP_TRY(np_is_local_failure(status) ? NNPAR_OK : status);
    }
    NP_TRY(np_index_items(matcher));
    size_t max_trial_steps = MIN_TRIAL_STEPS + TRIAL_RUNS * matcher->plan.step_count;
    matcher->trial_steps_left = max_trial_steps;
    matcher->masked_steps_left = max_trial_steps / MASKED_BUDGET_DIVISOR;
    NP_TRY(np_matcher_start_run(matcher));
    NP_TRY(np_find_constant_items(matcher));
    np_share_quantized_tolerance(matcher);
    NP_TRY(run_pairing_passes(matcher, list));
    matcher->trial_steps_left = max_trial_steps;
    NP_TRY(np_matcher_update_run(matcher));
    NP_TRY(np_order_consecutive_items(matcher));
    NP_TRY(np_find_axis_orders(matcher));
    NP_TRY(np_unpair_contradicted_inputs(matcher, &(bool){}));
    np_prefer_outputs(matcher);
    NP_TRY(check_dump_matches_model(matcher));
    export_layout_votes(matcher);
    move_past_activations(matcher);
    np_find_missing_outputs(matcher);
    finish_pairing(matcher);
    return NNPAR_OK;
}

static nnpar_status find_uncertain_item(const np_matcher *matcher, bool *found)
{
    *found = false;
    for (size_t i = 0; i < matcher->item_count; i++) {
        *found |=
            np_is_item_available(matcher->pairing, i) || matcher->pairing->method[i] == NP_BY_HINT;
    }
    if (*found) {
        return NNPAR_OK;
    }
    NP_CLEANUP(np_analysis_clear) np_analysis analysis = {};
    np_analysis_request request = {.graph = matcher->graph, .feed = matcher->comparer->feed};
    NP_TRY(np_prefix_path(matcher->ctx, matcher->graph->model.path,
                          np_analyze_graph(matcher->ctx, &request, &analysis)));
    for (size_t i = 0; i < matcher->item_count; i++) {
        *found |= np_may_need_axis_order(matcher, &analysis, i);
    }
    return NNPAR_OK;
}

nnpar_status np_pair_by_value(np_comparer *comparer)
{
    np_matcher matcher = {comparer->ctx, comparer, comparer->feed->graph, &comparer->pairing,
                          .item_count = comparer->dump->count};
    bool has_uncertain_item;
    NP_TRY(find_uncertain_item(&matcher, &has_uncertain_item));
    candidate_list list = {0};
    nnpar_status status = has_uncertain_item ? run_matcher(&matcher, &list) : NNPAR_OK;
    np_free(list.pairs);
    np_item_index_free(matcher.item_index);
    np_tensors_free(matcher.tensors, matcher.graph->value_count);
    np_tensors_free(matcher.trial, matcher.graph->value_count);
    np_plan_clear(&matcher.plan);
    np_arena_clear(&matcher.arena);
    return status;
}
