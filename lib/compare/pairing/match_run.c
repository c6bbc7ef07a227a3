/* Runs the model for the matcher, and substitutes dumped tensors into that run. */
#include "compare/pairing/matcher.h"

#include "core/cleanup.h"
#include "core/limits.h"
#include "core/sequence.h"

#include <math.h>

/* The computed tensor is kept while its distance is within this fraction of the tolerance. */
static constexpr double max_drift_fraction = 0.1;

/* Rescales raw integers to the mean and standard deviation of the computed tensor. */
static nnpar_status rescale_raw_integers(const np_matcher *matcher, const np_candidate *pair,
                                         nnpar_tensor **tensor)
{
    const np_match_item *item = &matcher->items[pair->item];
    const np_signature *signature = matcher->values[pair->value].signature;
    if (!item->raw || !signature || !signature->is_float || item->sketch.stddev == 0) {
        return NNPAR_OK;
    }
    const np_sketch *expected = &signature->sketches[0];
    double scale = expected->stddev / item->sketch.stddev;
    nnpar_tensor *scaled;
    NP_TRY(np_tensor_new(matcher->ctx, nullptr, (*tensor)->dtype, &(*tensor)->shape, &scaled));
    for (size_t i = 0; i < scaled->count; i++) {
        double centered = np_tensor_get_double(*tensor, i) - item->sketch.mean;
        np_tensor_set_double(scaled, i, centered * scale + expected->mean);
    }
    np_tensor_replace(tensor, scaled);
    return NNPAR_OK;
}

nnpar_status np_matcher_load_item(const np_matcher *matcher, const np_candidate *pair,
                                  nnpar_tensor **slot)
{
    const nnpar_tensor *computed = matcher->tensors[pair->value];
    const np_shape *dumped = &matcher->items[pair->item].shape;
    np_tensor_layout orientation = np_interpret_layout(dumped, pair->channels_last);
    if (computed && np_get_compatible_layouts(dumped, &computed->shape)) {
        orientation.shape = computed->shape;
    }
    NP_AUTO(tensor) *stored = nullptr;
    NP_AUTO(tensor) *oriented = nullptr;
    NP_AUTO(tensor) *converted = nullptr;
    NP_TRY(np_read_item(matcher, pair->item, &stored));
    NP_TRY(np_convert_to_model_layout(matcher->ctx, nullptr, stored, &orientation, &oriented));
    NP_TRY(np_tensor_convert(matcher->ctx, nullptr, oriented,
                             computed ? computed->dtype : stored->dtype, &converted));
    NP_TRY(rescale_raw_integers(matcher, pair, &converted));
    np_tensor_replace(slot, NP_STEAL(converted));
    return NNPAR_OK;
}

nnpar_status np_commit_pair(np_matcher *matcher, const np_candidate *pair, np_pairing_method basis)
{
    np_match_value *state = &matcher->values[pair->value];
    if (!np_is_value_unpaired(matcher, pair->value)) {
        np_unpair_item(matcher->pairing, matcher->pairing->item_of_value[pair->value]);
    }
    if (!np_is_item_unpaired(matcher, pair->item)) {
        matcher->values[matcher->pairing->value_of_item[pair->item]].confirmed = false;
        np_unpair_item(matcher->pairing, pair->item);
    }
    np_pair_item(matcher->pairing, pair->item, pair->value, basis);
    np_record_pair_noise(matcher, pair);
    np_candidate match = *pair;
    state->confirmed =
        state->signature && np_item_matches_tensor(matcher, state->signature, &match);
    state->distance = pair->distance;
    state->channels_last = pair->channels_last;
    if (state->confirmed &&
        match.distance <= max_drift_fraction * matcher->items[pair->item].tolerance) {
        return NNPAR_OK;
    }
    /* The run keeps the model's axis order until np_find_axis_orders() has tested the item's. */
    bool is_reordered = false;
    if (state->signature && !state->confirmed && !matcher->pairing->axis_order[pair->item] &&
        (basis <= NP_BY_HINT || basis == NP_BY_SIMILARITY)) {
        NP_TRY(np_detect_reordering(matcher, pair, &is_reordered));
    }
    if (is_reordered) {
        return NNPAR_OK;
    }
    state->substituted = true;
    state->changed = true;
    return np_matcher_load_item(matcher, pair, &matcher->tensors[pair->value]);
}

/* Validates a pair that was made by name. */
static nnpar_status apply_named_pair(np_matcher *matcher, size_t value)
{
    np_candidate pair = {value, matcher->pairing->item_of_value[value], .distance = INFINITY};
    np_pairing_method basis = matcher->pairing->method[pair.item];
    const np_signature *signature = matcher->values[value].signature;
    pair.channels_last =
        np_get_default_layout(&matcher->layout_votes, &matcher->items[pair.item].shape)
            .channels_last;
    double correlation = signature ? np_measure_similarity(matcher, signature, &pair) : NAN;
    if (basis == NP_BY_HINT && !(correlation > NP_MIN_PAIR_CORRELATION)) {
        np_unpair_item(matcher->pairing, pair.item);
        return NNPAR_OK;
    }
    if (signature) {
        np_add_layout_vote(&matcher->layout_votes, &matcher->items[pair.item].shape,
                           &signature->shape);
    }
    return np_commit_pair(matcher, &pair, basis);
}

bool np_is_pair_provisional(const np_matcher *matcher, size_t value)
{
    const np_match_value *state = &matcher->values[value];
    const nnpar_value *slice = matcher->graph->values[value];
    size_t item = matcher->pairing->item_of_value[value];
    return item != NP_NONE && matcher->pairing->method[item] == NP_BY_VALUE && !state->verified &&
           !state->substituted && slice->producer &&
           np_node_type_has_flag(slice->producer, NP_EXTRACTS_SLICE);
}

static nnpar_status update_value_state(np_matcher *matcher, const nnpar_value *value, bool is_first)
{
    np_match_value *state = &matcher->values[value->index];
    const nnpar_tensor *tensor = matcher->tensors[value->index];
    state->changed = true;
    state->recomputed = true;
    state->tried = false;
    if (!np_is_pairable(matcher, value)) {
        return NNPAR_OK;
    }
    if (is_first) {
        matcher->order[matcher->order_count++] = value->index;
    }
    if (!tensor || np_sequence_get_items(tensor)) {
        state->signature = nullptr;
    } else {
        if (!state->signature) {
            NP_ARENA_NEW(matcher->ctx, &matcher->arena, state->signature, 1);
        }
        np_compute_signature(tensor, state->signature);
    }
    np_candidate pair = {value->index, matcher->pairing->item_of_value[value->index]};
    if (np_is_pair_provisional(matcher, pair.value) &&
        !(state->signature && np_item_matches_tensor(matcher, state->signature, &pair))) {
        np_unpair_item(matcher->pairing, pair.item);
        state->confirmed = false;
    }
    return is_first && !np_is_value_unpaired(matcher, value->index)
               ? apply_named_pair(matcher, value->index)
               : NNPAR_OK;
}

static bool is_computed(const np_matcher *matcher, const nnpar_value *write)
{
    return write && !matcher->plan.provided[write->index] &&
           !matcher->values[write->index].substituted;
}

nnpar_status np_matcher_run_step(np_matcher *matcher, size_t index, nnpar_tensor **tensors)
{
    const np_plan_step *step = &matcher->plan.steps[index];
    bool can_run = step->op != nullptr;
    for (size_t i = 0; i < step->read_count; i++) {
        can_run &= !step->reads[i] || tensors[step->reads[i]->index];
    }
    nnpar_status status =
        can_run ? np_plan_run_step(&matcher->comparer->executor, &matcher->plan, index, tensors)
                : NNPAR_UNSUPPORTED;
    for (size_t i = 0; i < step->write_count && status != NNPAR_OK; i++) {
        if (step->writes[i] && !matcher->plan.provided[step->writes[i]->index]) {
            np_tensor_replace(&tensors[step->writes[i]->index], nullptr);
        }
    }
    bool is_local = np_is_local_failure(status) || np_is_too_large(matcher->ctx, status);
    return is_local ? NNPAR_OK : status;
}

void np_reset_trial_value(const np_matcher *matcher, size_t value)
{
    np_tensor_replace(&matcher->trial[value], nnpar_tensor_retain(matcher->tensors[value]));
    matcher->path[value] = (np_trial_path){0};
}

static nnpar_status update_step(np_matcher *matcher, size_t index, bool is_first)
{
    const np_plan_step *step = &matcher->plan.steps[index];
    bool is_stale = is_first;
    bool is_needed = false;
    for (size_t i = 0; i < step->read_count; i++) {
        if (step->reads[i]) {
            is_stale |= matcher->values[step->reads[i]->index].changed;
            np_reset_trial_value(matcher, step->reads[i]->index);
        }
    }
    for (size_t i = 0; i < step->write_count; i++) {
        is_needed |= is_computed(matcher, step->writes[i]);
        if (step->writes[i]) {
            matcher->values[step->writes[i]->index].first_use = index + 1;
        }
    }
    if (!is_stale || !is_needed) {
        return NNPAR_OK;
    }
    NP_TRY(np_report_progress(matcher->ctx, "pairing", index, matcher->plan.step_count));
    NP_TRY(np_matcher_run_step(matcher, index, matcher->trial));
    for (size_t i = 0; i < step->write_count; i++) {
        const nnpar_value *write = step->writes[i];
        if (is_computed(matcher, write)) {
            np_tensor_replace(&matcher->tensors[write->index],
                              nnpar_tensor_retain(matcher->trial[write->index]));
            NP_TRY(update_value_state(matcher, write, is_first));
        }
    }
    for (size_t i = 0; i < step->read_count; i++) {
        if (step->reads[i]) {
            matcher->values[step->reads[i]->index].tried = false;
        }
    }
    return NNPAR_OK;
}

static nnpar_status update_all_steps(np_matcher *matcher, bool is_first)
{
    for (size_t i = 0; i < matcher->plan.step_count; i++) {
        NP_TRY(update_step(matcher, i, is_first));
    }
    for (size_t i = 0; i < matcher->graph->value_count; i++) {
        matcher->values[i].changed = false;
        np_reset_trial_value(matcher, i);
    }
    return NNPAR_OK;
}

nnpar_status np_matcher_update_run(np_matcher *matcher)
{
    return update_all_steps(matcher, false);
}

nnpar_status np_matcher_start_run(np_matcher *matcher)
{
    const nnpar_feed *feed = matcher->comparer->feed;
    size_t count = matcher->graph->value_count;
    NP_NEW(matcher->ctx, matcher->tensors, count);
    NP_NEW(matcher->ctx, matcher->trial, count);
    NP_ARENA_NEW(matcher->ctx, &matcher->arena, matcher->values, count);
    NP_ARENA_NEW(matcher->ctx, &matcher->arena, matcher->order, count);
    NP_ARENA_NEW(matcher->ctx, &matcher->arena, matcher->path, count);
    np_plan_start(&matcher->plan, feed, matcher->tensors);
    for (size_t i = 0; i < count; i++) {
        if (feed->tensors[i]) {
            NP_TRY(update_value_state(matcher, matcher->graph->values[i], true));
        }
    }
    return update_all_steps(matcher, true);
}

const nnpar_node *np_get_fusible_consumer(const np_matcher *matcher, const nnpar_value *value)
{
    const nnpar_node *next = value->producer ? np_get_sole_consumer(value) : nullptr;
    const np_op *op = next ? matcher->plan.analysis.nodes[next->index].op : nullptr;
    return op && op->flags & NP_FUSIBLE && next->inputs[0] == value && next->outputs[0] ? next
                                                                                        : nullptr;
}
