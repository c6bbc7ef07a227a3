/* Searches for the dumped tensor of a faulty layer. */
#include "compare/pairing/matcher.h"
#include "core/cleanup.h"

#include <math.h>
#include <stdlib.h>

static constexpr double ambiguity_ratio = 1.1;

static constexpr int MAX_TRIED_VALUES = 12; /* values tried before falling back to similarity */
static constexpr int GUESSES_PER_STEP = 4;
static constexpr int LOOKAHEAD_COUNT = 5;
static constexpr int MAX_DIM_DIFFERENCE = 2;

/* A padding or rounding fault changes dimensions only slightly. */
static bool is_near_shape(const np_shape *dumped, const np_shape *shape, bool channels_last)
{
    np_shape oriented = np_interpret_layout(dumped, channels_last).shape;
    bool near =
        oriented.rank == shape->rank && oriented.rank > 2 && oriented.dims[1] == shape->dims[1];
    for (int axis = 0; near && axis < oriented.rank; axis++) {
        near = llabs(oriented.dims[axis] - shape->dims[axis]) <= MAX_DIM_DIFFERENCE;
    }
    return near;
}

static bool has_unsupported_producer(const np_matcher *matcher, size_t value)
{
    const nnpar_node *producer = matcher->graph->values[value]->producer;
    return producer && !matcher->plan.analysis.nodes[producer->index].op;
}

/* Lists each unpaired item in each layout compatible with `value`, by ascending cost. */
static size_t list_candidates(const np_matcher *matcher, size_t value, np_candidate *list)
{
    const np_signature *signature = matcher->values[value].signature;
    size_t count = 0;
    for (size_t item = 0; item < matcher->item_count; item++) {
        const np_shape *dumped = &matcher->items[item].shape;
        np_candidate nearest = {value, item, .distance = INFINITY, .cost = INFINITY};
        if (!np_is_unpaired_activation(matcher, item) || matcher->items[item].sketch.count == 0) {
            continue;
        }
        unsigned orders = 0;
        if (signature && !isnan(np_measure_similarity(matcher, signature, &nearest))) {
            list[count++] = nearest;
            orders = np_get_compatible_layouts(dumped, &signature->shape);
        }
        for (int moved = 0; moved < 2; moved++) {
            bool fits = signature ? is_near_shape(dumped, &signature->shape, moved)
                                  : has_unsupported_producer(matcher, value) &&
                                        (!moved || dumped->rank > 2);
            if (orders) {
                fits = moved != nearest.channels_last &&
                       np_is_layout_sensitive(&signature->shape) &&
                       orders == (NP_AS_IN_MODEL | NP_CHANNELS_MOVED_LAST) &&
                       (dumped->rank <= 2 || (moved && matcher->layout_votes.all_moved > 0));
            }
            if (fits) {
                list[count++] = (np_candidate){value, item, moved, INFINITY, INFINITY};
            }
        }
    }
    qsort(list, count, sizeof *list, np_compare_costs);
    return count;
}

/* A fused layer with a dropped activation has been paired with that activation's input. */
static bool get_activation_input_candidate(const np_matcher *matcher, size_t value,
                                           np_candidate *pair)
{
    const nnpar_node *producer = matcher->graph->values[value]->producer;
    const nnpar_value *input = producer ? nnpar_node_input(producer, 0) : nullptr;
    size_t item = input ? matcher->pairing->item_of_value[input->index] : NP_NONE;
    if (item == NP_NONE || matcher->pairing->method[item] != NP_BY_VALUE ||
        np_get_fusible_consumer(matcher, input) != producer) {
        return false;
    }
    *pair = (np_candidate){value, item, matcher->values[input->index].channels_last, INFINITY,
                           INFINITY};
    return true;
}

static bool is_stronger_evidence(const np_evidence *a, const np_evidence *b)
{
    if (a->is_unique != b->is_unique) {
        return a->is_unique;
    }
    if (a->specific != b->specific) {
        return a->specific > b->specific;
    }
    return a->downstream_count != b->downstream_count ? a->downstream_count > b->downstream_count
                                                      : a->distance < b->distance / 2;
}

/* `best->downstream_count` is 0 if no candidate reproduces a dumped tensor. */
static nnpar_status try_candidates(np_matcher *matcher, const np_candidate *list, size_t count,
                                   np_candidate *pair, np_evidence *best)
{
    *best = (np_evidence){.distance = INFINITY};
    for (size_t i = 0; i < count && matcher->trial_steps_left > 0; i++) {
        np_evidence evidence;
        NP_TRY(np_try_substitution(matcher, &list[i], &evidence));
        if (!evidence.matches_next_layer && evidence.broken_count == 0 &&
            is_stronger_evidence(&evidence, best)) {
            *best = evidence;
            *pair = list[i];
        }
        if (best->is_unique && best->distance < NP_FLOAT32_TOLERANCE) {
            break;
        }
    }
    return NNPAR_OK;
}

static bool is_instance_ambiguous(const np_evidence *evidence)
{
    return evidence->specific > 0 && !evidence->is_unique;
}

/* In repeated layers, each later instance's tensor also reproduces downstream tensors. The correct
 * candidate is not downstream of any other. */
static nnpar_status choose_candidate(np_matcher *matcher, np_candidate *list, size_t count,
                                     np_candidate *pair, np_evidence *best)
{
    for (size_t item = 0; item < matcher->item_count; item++) {
        matcher->items[item].is_downstream = false;
    }
    NP_TRY(try_candidates(matcher, list, count, pair, best));
    if (!is_instance_ambiguous(best) || !matcher->items[pair->item].is_downstream) {
        return NNPAR_OK;
    }
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        list[kept] = list[i];
        kept += !matcher->items[list[i].item].is_downstream;
    }
    np_candidate first;
    np_evidence evidence;
    NP_TRY(try_candidates(matcher, list, kept, &first, &evidence));
    if (evidence.specific > 0) {
        *pair = first;
        *best = evidence;
    }
    return NNPAR_OK;
}

/* Within rounding error, a tensor may match both the input and the output of a leaky activation. */
static nnpar_status prefer_fused_end(np_matcher *matcher, np_candidate *pair, np_evidence *best)
{
    for (const nnpar_node *next =
             np_get_fusible_consumer(matcher, matcher->graph->values[pair->value]);
         next && np_is_value_unpaired(matcher, next->outputs[0]->index);
         next = np_get_fusible_consumer(matcher, next->outputs[0])) {
        np_candidate later = *pair;
        later.value = next->outputs[0]->index;
        np_evidence evidence;
        NP_TRY(np_try_substitution(matcher, &later, &evidence));
        if (evidence.downstream_count >= best->downstream_count &&
            evidence.distance <= best->distance) {
            *pair = later;
            *best = evidence;
        }
    }
    return NNPAR_OK;
}

/* Among equal values, the one paired with the only correct copy may be the faulty one. */
static bool is_unresolved(const np_matcher *matcher, size_t value)
{
    size_t item = matcher->pairing->item_of_value[value];
    const np_match_value *state = &matcher->values[value];
    return !state->verified && !state->substituted &&
           (item == NP_NONE || matcher->pairing->alternative_value[item] != NP_NONE);
}

/* Weights identify a tensor's position in the model. Any convolution's output reproduces its Relu,
 * so without `specific` the downstream matches only support a guess. */
static nnpar_status search_by_consumers(np_matcher *matcher, np_candidate *list, bool specific,
                                        bool *found)
{
    size_t tried = 0;
    for (size_t i = 0; i < matcher->order_count && tried < MAX_TRIED_VALUES && !*found; i++) {
        size_t value = matcher->order[i];
        np_match_value *state = &matcher->values[value];
        if (!is_unresolved(matcher, value) ||
            (specific ? state->tried : !np_is_value_unpaired(matcher, value))) {
            continue;
        }
        size_t count = list_candidates(matcher, value, list);
        count += specific && get_activation_input_candidate(matcher, value, &list[count]);
        np_candidate pair;
        np_evidence evidence;
        NP_TRY(choose_candidate(matcher, list, count, &pair, &evidence));
        tried += count > 0;
        state->tried = true;
        /* The first instance's tensor would also match as the input, which few dumps contain. */
        if (is_instance_ambiguous(&evidence) && !matcher->graph->values[value]->producer &&
            matcher->item_count < matcher->order_count) {
            continue;
        }
        bool is_identified = evidence.specific > 0 || evidence.reaches_output;
        if (is_identified || (!specific && evidence.downstream_count > 0)) {
            *found = true;
            NP_TRY(prefer_fused_end(matcher, &pair, &evidence));
            matcher->values[pair.value].proven = evidence.is_unique;
            matcher->comparer->states[pair.value].is_instance_ambiguous =
                is_instance_ambiguous(&evidence);
            matcher->guess_count += evidence.specific == 0;
            NP_TRY(np_commit_pair(matcher, &pair, is_identified ? NP_BY_CONSUMERS : NP_BY_SHAPE));
        }
    }
    return NNPAR_OK;
}

static np_candidate find_most_similar(const np_matcher *matcher, size_t value)
{
    np_candidate best = {value, NP_NONE, .cost = INFINITY};
    for (size_t item = 0; item < matcher->item_count; item++) {
        np_candidate pair = {value, item};
        if (np_is_unpaired_activation(matcher, item) && !np_is_unpaired_duplicate(matcher, item) &&
            np_is_similar(matcher, &pair) && pair.cost < best.cost) {
            best = pair;
        }
    }
    return best;
}

/* Returns whether the item is also the best match of a later node in the same fused layer. */
static bool matches_fused_end(const np_matcher *matcher, const np_candidate *pair)
{
    for (const nnpar_node *next =
             np_get_fusible_consumer(matcher, matcher->graph->values[pair->value]);
         next && np_is_value_unpaired(matcher, next->outputs[0]->index);
         next = np_get_fusible_consumer(matcher, next->outputs[0])) {
        if (find_most_similar(matcher, next->outputs[0]->index).item == pair->item) {
            return true;
        }
    }
    return false;
}

/* Returns whether no unpaired value is nearer to the item. Sets `*alternative` to one that is about
 * as near, or NP_NONE. */
static bool is_nearest(const np_matcher *matcher, const np_candidate *pair, size_t *alternative)
{
    *alternative = NP_NONE;
    for (size_t i = 0; i < matcher->order_count; i++) {
        np_candidate other = {matcher->order[i], pair->item};
        if (other.value == pair->value || !np_is_value_unpaired(matcher, other.value) ||
            !np_is_similar(matcher, &other) || other.cost > ambiguity_ratio * pair->cost) {
            continue;
        }
        /* The later of two consecutive layers covers both. */
        const nnpar_node *next = np_get_sole_consumer(matcher->graph->values[pair->value]);
        if (next == matcher->graph->values[other.value]->producer && next) {
            return false;
        }
        if (other.cost * ambiguity_ratio < pair->cost && !matches_fused_end(matcher, &other)) {
            return false;
        }
        *alternative = other.value;
    }
    return true;
}

/* A dump with no exact match would need one run per tensor, so the batch size grows. */
static nnpar_status search_by_similarity(np_matcher *matcher, bool *found)
{
    size_t remaining_count = 1 + matcher->guess_count / GUESSES_PER_STEP;
    for (size_t i = 0; i < matcher->order_count && remaining_count > 0; i++) {
        size_t value = matcher->order[i];
        size_t alternative;
        if (!np_is_value_unpaired(matcher, value)) {
            continue;
        }
        np_candidate pair = find_most_similar(matcher, value);
        if (pair.item == NP_NONE || matches_fused_end(matcher, &pair) ||
            !is_nearest(matcher, &pair, &alternative)) {
            continue;
        }
        /* A tensor that breaks matching downstream layers comes from another run. Among named
         * tensors, one that reproduces no downstream tensor is probably internal to the toolchain.
         */
        np_evidence evidence = {.downstream_count = 1};
        if (matcher->values[value].verified || matcher->values[value].covered) {
            NP_TRY(np_try_substitution(matcher, &pair, &evidence));
        }
        bool is_rejected = evidence.broken_count > 0 || evidence.downstream_count == 0;
        if (!is_rejected && matcher->values[value].verified) {
            NP_TRY(np_test_contradiction(matcher, &pair, &is_rejected));
        }
        if (!is_rejected) {
            NP_TRY(np_commit_pair(matcher, &pair, NP_BY_SIMILARITY));
            matcher->pairing->alternative_value[pair.item] = alternative;
            matcher->guess_count++;
            remaining_count--;
            *found = true;
        }
    }
    return NNPAR_OK;
}

/* If one of the next values has a near match, no other candidate needs a trial. */
static nnpar_status search_near_match(np_matcher *matcher, bool *found)
{
    size_t seen = 0;
    for (size_t i = 0; i < matcher->order_count && seen < LOOKAHEAD_COUNT; i++) {
        size_t value = matcher->order[i];
        if (!is_unresolved(matcher, value) || !np_is_value_unpaired(matcher, value)) {
            continue;
        }
        seen++;
        size_t alternative;
        np_candidate pair = find_most_similar(matcher, value);
        if (pair.item == NP_NONE || pair.distance > NP_NEAR_MATCH_DISTANCE ||
            matches_fused_end(matcher, &pair) || !is_nearest(matcher, &pair, &alternative) ||
            alternative != NP_NONE) {
            continue;
        }
        np_evidence evidence;
        NP_TRY(np_try_substitution(matcher, &pair, &evidence));
        *found = true;
        matcher->values[value].proven = evidence.is_unique;
        return np_commit_pair(matcher, &pair,
                              evidence.downstream_count > 0 ? NP_BY_CONSUMERS : NP_BY_SIMILARITY);
    }
    return NNPAR_OK;
}

static nnpar_status run_search_strategies(np_matcher *matcher, np_candidate *list, bool *found)
{
    NP_TRY(search_near_match(matcher, found));
    NP_TRY(*found ? NNPAR_OK : search_by_consumers(matcher, list, true, found));
    NP_TRY(*found ? NNPAR_OK : search_by_similarity(matcher, found));
    bool any_paired = false;
    for (size_t i = 0; i < matcher->item_count; i++) {
        any_paired |= !np_is_item_unpaired(matcher, i);
    }
    NP_TRY(*found || !any_paired ? NNPAR_OK : search_by_consumers(matcher, list, false, found));
    return *found ? NNPAR_OK : np_pair_interface_by_shape(matcher, found);
}

nnpar_status np_find_faulty_item(np_matcher *matcher, bool *found)
{
    NP_AUTO_FREE np_candidate *list = nullptr;
    *found = false;
    NP_NEW(matcher->ctx, list, 2 * matcher->item_count);
    return run_search_strategies(matcher, list, found);
}
