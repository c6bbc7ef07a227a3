/* Searches for the dumped tensor of a faulty layer whose consumers are already paired.
 *
 * A small residual branch or an activation attenuates a fault, so the consumers match within their
 * tolerance with either tensor. Their distances then show which one the target computed them from.
 */
#include "compare/pairing/item_index.h"

#include "core/cleanup.h"

#include <math.h>
#include <stdlib.h>

/* An unrelated tensor removes a fraction of about chi-square(1) / n of a squared error with n
 * degrees of freedom. */
static constexpr double critical_chi_square = 32;
static constexpr double max_required_reduction = 0.9;

/* Ratios of squared errors. */
static constexpr double max_equivalent_ratio = 1.05;
static constexpr double min_contradiction_ratio = 9;
static constexpr double min_sensitivity_ratio = 9;
static constexpr double max_rounding_ratio = 3;
static constexpr double high_sensitivity_ratio = 400;

/* The consumers' error if a value is replaced by other tensors than an item. */
typedef struct {
    np_consumer_error computed;
    np_consumer_error constant; /* by its mean */
} control_errors;

/* Lists the unpaired activations that match no value, which excludes requantized copies. */
static nnpar_status list_unmatched_items(const np_matcher *matcher, np_item_list *unmatched)
{
    NP_AUTO_FREE bool *is_excluded = nullptr;
    NP_NEW(matcher->ctx, is_excluded, matcher->item_count);
    for (size_t i = 0; i < matcher->order_count; i++) {
        const np_signature *signature = matcher->values[matcher->order[i]].signature;
        np_item_list near = {};
        NP_TRY(signature ? np_list_near_items(matcher, signature, &near) : NNPAR_OK);
        for (size_t k = 0; k < near.count; k++) {
            np_candidate pair = {matcher->order[i], near.items[k]};
            is_excluded[pair.item] |= np_item_matches_tensor(matcher, signature, &pair);
        }
    }
    unmatched->count = 0;
    for (size_t i = 0; i < matcher->item_count && unmatched->count < NP_MAX_LISTED_ITEMS; i++) {
        if (!is_excluded[i] && np_is_unpaired_activation(matcher, i) &&
            matcher->items[i].sketch.count >= NP_MIN_SIGNIFICANT_COUNT &&
            !np_is_unpaired_duplicate(matcher, i)) {
            unmatched->items[unmatched->count++] = i;
        }
    }
    return NNPAR_OK;
}

/* Sets, by value, the largest distance of itself if it is paired, or else of its nearest paired
 * descendants, or -1 if it has none. */
static void propagate_distances(const np_matcher *matcher, double *distances)
{
    for (size_t i = matcher->order_count; i-- > 0;) {
        const nnpar_value *value = matcher->graph->values[matcher->order[i]];
        double distance = -1;
        for (size_t c = 0; c < value->consumer_count; c++) {
            const nnpar_node *consumer = value->consumers[c];
            for (size_t o = 0; o < consumer->output_count; o++) {
                const nnpar_value *output = consumer->outputs[o];
                if (output && np_is_pairable(matcher, output)) {
                    distance = fmax(distance, distances[output->index]);
                }
            }
        }
        distances[value->index] = np_is_value_unpaired(matcher, value->index)
                                      ? distance
                                      : fmin(matcher->values[value->index].distance, 1);
    }
}

/* Sets the layout and the distance of `pair`, and returns whether it is worth a trial. */
static bool is_plausible_pair(const np_matcher *matcher, double consumer_distance,
                              np_candidate *pair)
{
    const np_signature *signature = matcher->values[pair->value].signature;
    return signature && signature->is_float && np_is_value_unpaired(matcher, pair->value) &&
           matcher->graph->values[pair->value]->producer && consumer_distance >= 0 &&
           !isnan(np_measure_similarity(matcher, signature, pair)) &&
           (consumer_distance > NP_FLOAT32_TOLERANCE || np_is_similar(matcher, pair));
}

/* Lists the values with a plausible item: first those with a similar one, then by their consumers'
 * descending distance. */
static size_t list_suspect_values(const np_matcher *matcher, const np_item_list *unmatched,
                                  const double *distances, np_candidate *suspects)
{
    size_t count = 0;
    for (size_t i = 0; i < matcher->order_count; i++) {
        size_t value = matcher->order[i];
        double cost = INFINITY;
        for (size_t k = 0; k < unmatched->count; k++) {
            np_candidate pair = {value, unmatched->items[k]};
            if (is_plausible_pair(matcher, distances[value], &pair)) {
                cost = fmin(cost, -distances[value] - np_is_similar(matcher, &pair));
            }
        }
        if (isfinite(cost)) {
            suspects[count++] = (np_candidate){value, NP_NONE, .cost = cost};
        }
    }
    qsort(suspects, count, sizeof *suspects, np_compare_costs);
    return count;
}

static nnpar_status measure_control_errors(np_matcher *matcher, size_t value,
                                           control_errors *controls)
{
    const nnpar_tensor *computed = matcher->tensors[value];
    NP_TRY(np_measure_consumer_error(matcher, value, &controls->computed));
    nnpar_tensor *constant;
    NP_TRY(np_tensor_new(matcher->ctx, nullptr, computed->dtype, &computed->shape, &constant));
    for (size_t i = 0; i < constant->count; i++) {
        np_tensor_set_double(constant, i, matcher->values[value].signature->sketches[0].mean);
    }
    np_tensor_replace(&matcher->trial[value], constant);
    return np_measure_consumer_error(matcher, value, &controls->constant);
}

/* Differences below the tolerance of float32 are no evidence. */
static double get_squared_error(const np_consumer_error *error)
{
    return error->squared_distance + NP_FLOAT32_TOLERANCE * NP_FLOAT32_TOLERANCE;
}

static bool is_significantly_smaller(const np_consumer_error *error, const np_consumer_error *other)
{
    double reduction =
        fmin(critical_chi_square / (double)NP_MAX(error->bucket_count, 1), max_required_reduction);
    return error->bucket_count > 0 && error->bucket_count == other->bucket_count &&
           get_squared_error(error) < (1 - reduction) * get_squared_error(other);
}

/* The item's own rounding adds to the error if the target continued from an unrounded tensor. That
 * is allowed for only if the consumers are sensitive enough to show any larger difference. */
static bool is_equivalent(const np_consumer_error *error, const control_errors *controls)
{
    double ratio = get_squared_error(error) / get_squared_error(&controls->computed);
    double sensitivity = get_squared_error(&controls->constant) / get_squared_error(error);
    return (ratio <= max_equivalent_ratio && sensitivity > min_sensitivity_ratio) ||
           (ratio <= max_rounding_ratio && sensitivity > high_sensitivity_ratio);
}

/* An item is supported if it explains the consumers better than the computed tensor does. If they
 * discard the difference, as a Relu may, a similar item need only explain them equally well. */
static bool is_supported(const np_matcher *matcher, np_candidate pair,
                         const np_consumer_error *error, const control_errors *controls)
{
    return is_significantly_smaller(error, &controls->constant) &&
           (is_significantly_smaller(error, &controls->computed) ||
            (!matcher->values[pair.value].covered && np_is_similar(matcher, &pair) &&
             is_equivalent(error, controls)));
}

static nnpar_status measure_item_error(np_matcher *matcher, const np_candidate *pair,
                                       np_consumer_error *error)
{
    NP_TRY(np_matcher_load_item(matcher, pair, &matcher->trial[pair->value]));
    return np_measure_consumer_error(matcher, pair->value, error);
}

nnpar_status np_test_contradiction(np_matcher *matcher, const np_candidate *pair,
                                   bool *is_contradicted)
{
    np_consumer_error computed;
    np_consumer_error error;
    NP_TRY(np_measure_consumer_error(matcher, pair->value, &computed));
    NP_TRY(measure_item_error(matcher, pair, &error));
    /* A later consumer may also read a faulty tensor, which would dominate the sum. */
    *is_contradicted =
        computed.bucket_count == error.bucket_count &&
        min_contradiction_ratio * computed.first_squared_distance < error.first_squared_distance;
    return NNPAR_OK;
}

nnpar_status np_unpair_contradicted_inputs(np_matcher *matcher, bool *found)
{
    *found = false;
    for (size_t i = 0; i < matcher->order_count; i++) {
        size_t value = matcher->order[i];
        np_match_value *state = &matcher->values[value];
        nnpar_tensor *fed = matcher->comparer->feed->tensors[value];
        np_candidate pair = {value, matcher->pairing->item_of_value[value], state->channels_last};
        if (!fed || matcher->graph->values[value]->producer || pair.item == NP_NONE ||
            !state->substituted || matcher->pairing->method[pair.item] < NP_BY_VALUE) {
            continue;
        }
        bool is_contradicted;
        np_tensor_replace(&matcher->trial[value], nnpar_tensor_retain(fed));
        NP_TRY(np_test_contradiction(matcher, &pair, &is_contradicted));
        if (is_contradicted) {
            np_unpair_item(matcher->pairing, pair.item);
            np_tensor_replace(&matcher->tensors[value], nnpar_tensor_retain(fed));
            matcher->pairing->axis_order[pair.item] = nullptr;
            state->substituted = state->confirmed = state->recomputed = false;
            state->changed = *found = true;
        }
    }
    return *found ? np_matcher_update_run(matcher) : NNPAR_OK;
}

/* Moves `best` to a later value of its chain of sole consumers if the item fits there better, or
 * equally well after a fusible activation. */
static nnpar_status prefer_later_value(np_matcher *matcher, np_candidate *best,
                                       np_consumer_error *best_error)
{
    const nnpar_value *value = matcher->graph->values[best->value];
    for (const nnpar_node *next = np_get_sole_consumer(value);
         next && next->outputs[0] && matcher->trial_steps_left > 0;
         next = np_get_sole_consumer(value)) {
        bool is_fused =
            np_get_fusible_consumer(matcher, matcher->graph->values[best->value]) == next;
        value = next->outputs[0];
        np_candidate later = {value->index, best->item};
        if (!is_plausible_pair(matcher, INFINITY, &later)) {
            break;
        }
        np_consumer_error error;
        NP_TRY(measure_item_error(matcher, &later, &error));
        if (is_significantly_smaller(&error, best_error) ||
            (is_fused && error.bucket_count == best_error->bucket_count &&
             get_squared_error(&error) <= max_equivalent_ratio * get_squared_error(best_error))) {
            *best = later;
            *best_error = error;
        }
    }
    return NNPAR_OK;
}

/* The descendants of a changed value were paired with tensors that lacked the fault, which may have
 * exchanged two similar items. The next pass pairs them again. */
static void unpair_stale_values(const np_matcher *matcher)
{
    for (size_t index = 0; index < matcher->plan.step_count; index++) {
        const np_plan_step *step = &matcher->plan.steps[index];
        bool is_stale = false;
        for (size_t i = 0; i < step->read_count; i++) {
            is_stale |= step->reads[i] && matcher->values[step->reads[i]->index].changed;
        }
        for (size_t i = 0; i < step->write_count && is_stale; i++) {
            if (!step->writes[i]) {
                continue;
            }
            np_match_value *state = &matcher->values[step->writes[i]->index];
            size_t item = matcher->pairing->item_of_value[step->writes[i]->index];
            if (item != NP_NONE && matcher->pairing->method[item] == NP_BY_VALUE) {
                np_unpair_item(matcher->pairing, item);
                state->substituted = state->confirmed = false;
            }
            state->changed |= !state->substituted;
        }
    }
}

static nnpar_status pair_supported_item(np_matcher *matcher, size_t value, double consumer_distance,
                                        const np_item_list *unmatched, bool *found)
{
    control_errors controls;
    NP_TRY(measure_control_errors(matcher, value, &controls));
    np_candidate best = {value, NP_NONE};
    np_consumer_error best_error = {INFINITY};
    for (size_t i = 0; i < unmatched->count && matcher->trial_steps_left > 0; i++) {
        np_candidate pair = {value, unmatched->items[i]};
        if (!is_plausible_pair(matcher, consumer_distance, &pair)) {
            continue;
        }
        np_consumer_error error;
        NP_TRY(measure_item_error(matcher, &pair, &error));
        if (error.squared_distance < best_error.squared_distance &&
            is_supported(matcher, pair, &error, &controls)) {
            best = pair;
            best_error = error;
        }
    }
    *found = best.item != NP_NONE;
    if (*found) {
        NP_TRY(prefer_later_value(matcher, &best, &best_error));
        NP_TRY(np_commit_pair(matcher, &best, NP_BY_CONSUMERS));
        unpair_stale_values(matcher);
    }
    return NNPAR_OK;
}

static nnpar_status search_suspect_values(np_matcher *matcher, bool *found)
{
    np_item_list unmatched;
    NP_AUTO_FREE double *distances = nullptr;
    NP_AUTO_FREE np_candidate *suspects = nullptr;
    NP_TRY(list_unmatched_items(matcher, &unmatched));
    NP_NEW(matcher->ctx, distances, matcher->graph->value_count);
    NP_NEW(matcher->ctx, suspects, matcher->graph->value_count);
    propagate_distances(matcher, distances);
    size_t count = list_suspect_values(matcher, &unmatched, distances, suspects);
    for (size_t i = 0; i < count && matcher->trial_steps_left > 0 && !*found; i++) {
        size_t value = suspects[i].value;
        NP_TRY(pair_supported_item(matcher, value, distances[value], &unmatched, found));
    }
    return NNPAR_OK;
}

nnpar_status np_find_masked_item(np_matcher *matcher, bool *found)
{
    size_t trial_steps_left = matcher->trial_steps_left;
    matcher->trial_steps_left = matcher->masked_steps_left;
    *found = false;
    nnpar_status status =
        matcher->trial_steps_left > 0 ? search_suspect_values(matcher, found) : NNPAR_OK;
    matcher->masked_steps_left = matcher->trial_steps_left;
    matcher->trial_steps_left = trial_steps_left;
    return status;
}
