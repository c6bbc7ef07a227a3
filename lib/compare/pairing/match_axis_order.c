/* Finds tensors that are dumped in another axis order, as when a converter drops or moves a
 * Transpose. Such an order is a layout only if the downstream dumped tensors follow from the
 * tensor in the model's order. */
#include "compare/pairing/matcher.h"

#include "core/cleanup.h"

#include <math.h>

static constexpr int MAX_PERMUTED_RANK = 5; /* of non-unit axes: 120 permutations */

/* Advances to the lexicographic successor. Returns false after the last permutation. */
static bool advance_permutation(np_permutation *order)
{
    int pivot = order->rank - 2;
    while (pivot >= 0 && order->axes[pivot] > order->axes[pivot + 1]) {
        pivot--;
    }
    if (pivot < 0) {
        return false;
    }
    int successor = order->rank - 1;
    while (order->axes[successor] < order->axes[pivot]) {
        successor--;
    }
    np_permutation previous = *order;
    order->axes[pivot] = previous.axes[successor];
    previous.axes[successor] = previous.axes[pivot];
    for (int i = pivot + 1; i < order->rank; i++) {
        order->axes[i] = previous.axes[order->rank + pivot - i];
    }
    return true;
}

/* The mean and the standard deviation do not depend on the order of the elements. */
bool np_may_have_same_elements(const np_match_item *item, const np_sketch *sketch)
{
    double error = hypot(item->sketch.mean - sketch->mean, item->sketch.stddev - sketch->stddev);
    return item->sketch.count == sketch->count &&
           (item->raw || error <= item->tolerance * hypot(sketch->mean, sketch->stddev));
}

typedef struct {
    np_candidate pair;
    bool may_be_faulty; /* an order may be accepted although the values differ from the model's */
    bool ignores_consumers;
    const np_axis_order *best;
    bool has_model_values; /* under `best` */
} order_search;

static bool are_consumers_reproduced(const np_evidence *evidence)
{
    return evidence->paired_match_count > 0 && evidence->paired_mismatch_count == 0;
}

/* Tests the axis order that is set for the item, and sets `search->best` if it is accepted. */
static nnpar_status test_axis_order(np_matcher *matcher, order_search *search, bool has_model_dims)
{
    const np_match_value *state = &matcher->values[search->pair.value];
    np_candidate match = search->pair;
    bool has_model_values =
        np_item_matches_tensor(matcher, state->signature, &match) && !match.channels_last;
    /* A faulty tensor's order shows only in its consumers. */
    if (!has_model_values && (!has_model_dims || !search->may_be_faulty || search->best)) {
        return NNPAR_OK;
    }
    if (search->ignores_consumers) {
        search->has_model_values = true;
        return NNPAR_OK;
    }
    np_evidence evidence;
    NP_TRY(np_try_substitution(matcher, &(np_candidate){match.value, match.item}, &evidence));
    /* A faulty consumer that has an axis order itself does not continue from a wrong order. */
    bool has_reordered_consumers = evidence.paired_mismatch_count > 0 &&
                                   evidence.paired_mismatch_count == evidence.reordered_count;
    if (are_consumers_reproduced(&evidence) || (has_model_values && has_reordered_consumers)) {
        search->best = matcher->pairing->axis_order[match.item];
        search->has_model_values = has_model_values;
    }
    return NNPAR_OK;
}

static nnpar_status set_axis_order(np_matcher *matcher, size_t item, const np_axis_order *order)
{
    NP_AUTO(tensor) *tensor = nullptr;
    matcher->pairing->axis_order[item] = order;
    matcher->trial_steps_left -= matcher->trial_steps_left > 0;
    NP_TRY(np_read_item(matcher, item, &tensor));
    np_sketch_tensor(tensor, &matcher->items[item].sketch, nullptr);
    matcher->items[item].shape = tensor->shape;
    return NNPAR_OK;
}

static nnpar_status search_axis_orders(np_matcher *matcher, order_search *search)
{
    size_t item = search->pair.item;
    const np_signature *signature = matcher->values[search->pair.value].signature;
    const np_match_item stored = matcher->items[item];
    np_shape stored_dims = np_shape_squeeze(&stored.shape);
    np_shape model_dims = np_shape_squeeze(&signature->shape);
    bool may_match = np_may_have_same_elements(&stored, &signature->sketches[0]);
    np_permutation permutation = np_make_identity_permutation(stored_dims.rank);
    do {
        np_shape permuted = np_shape_permute(&stored_dims, permutation.axes);
        bool has_model_dims = np_are_shapes_equal(&permuted, &model_dims);
        if (may_match || has_model_dims) {
            np_axis_order *order;
            NP_ARENA_NEW(matcher->ctx, &matcher->pairing->arena, order, 1);
            *order = (np_axis_order){permutation, signature->shape};
            NP_TRY(set_axis_order(matcher, item, order));
            NP_TRY(test_axis_order(matcher, search, has_model_dims));
        }
    } while (!search->has_model_values && matcher->trial_steps_left > 0 &&
             advance_permutation(&permutation));
    matcher->pairing->axis_order[item] = nullptr;
    matcher->items[item] = stored;
    return NNPAR_OK;
}

static bool may_be_reordered(const np_matcher *matcher, const order_search *search)
{
    const np_signature *signature = matcher->values[search->pair.value].signature;
    const np_match_item *info = &matcher->items[search->pair.item];
    return info->sketch.count >= NP_MIN_SIGNIFICANT_COUNT && info->sketch.stddev > 0 &&
           np_shape_squeeze(&info->shape).rank <= MAX_PERMUTED_RANK &&
           (np_may_have_same_elements(info, &signature->sketches[0]) ||
            (search->may_be_faulty && np_are_dims_permuted(&info->shape, &signature->shape)));
}

nnpar_status np_detect_reordering(np_matcher *matcher, const np_candidate *pair, bool *is_reordered)
{
    const np_signature *signature = matcher->values[pair->value].signature;
    const np_match_item *item = &matcher->items[pair->item];
    order_search search = {*pair, .ignores_consumers = true};
    *is_reordered = item->sketch.count == signature->sketches[0].count &&
                    !np_get_compatible_layouts(&item->shape, &signature->shape);
    if (!*is_reordered && may_be_reordered(matcher, &search)) {
        NP_TRY(search_axis_orders(matcher, &search));
        *is_reordered = search.has_model_values;
    }
    return NNPAR_OK;
}

/* If the consumers continue from the item as it is stored, any difference is a fault. */
static nnpar_status try_stored_order(np_matcher *matcher, order_search *search, bool *found)
{
    np_candidate pair = search->pair;
    bool is_paired = !np_is_item_unpaired(matcher, pair.item);
    np_evidence evidence = {};
    if (is_paired) {
        pair.channels_last = matcher->values[pair.value].channels_last;
    }
    if (is_paired ||
        !isnan(np_measure_similarity(matcher, matcher->values[pair.value].signature, &pair))) {
        NP_TRY(np_try_substitution(matcher, &pair, &evidence));
    }
    search->may_be_faulty = evidence.paired_match_count == 0;
    *found = !is_paired && are_consumers_reproduced(&evidence) && evidence.downstream_count > 0;
    return *found ? np_commit_pair(matcher, &pair, NP_BY_CONSUMERS) : NNPAR_OK;
}

static nnpar_status try_reordered_item(np_matcher *matcher, order_search search, bool *found)
{
    size_t item = search.pair.item;
    if (!may_be_reordered(matcher, &search)) {
        return NNPAR_OK;
    }
    NP_TRY(search.may_be_faulty ? try_stored_order(matcher, &search, found) : NNPAR_OK);
    NP_TRY(*found || !may_be_reordered(matcher, &search) ? NNPAR_OK
                                                         : search_axis_orders(matcher, &search));
    if (!search.best) {
        return NNPAR_OK;
    }
    *found = true;
    np_pairing_method method = search.has_model_values ? NP_BY_VALUE : NP_BY_CONSUMERS;
    if (!np_is_item_unpaired(matcher, item) && matcher->pairing->method[item] <= NP_BY_HINT) {
        method = matcher->pairing->method[item];
    }
    NP_TRY(set_axis_order(matcher, item, search.best));
    search.pair.distance = search.has_model_values ? 0 : INFINITY;
    return np_commit_pair(matcher, &search.pair, method);
}

/* In a channels-first dump, a Transpose whose output matches only as channels-last is dropped or
 * wrong. */
static bool matches_as_stored(const np_matcher *matcher, size_t value)
{
    const np_signature *signature = matcher->values[value].signature;
    np_candidate pair = {value, matcher->pairing->item_of_value[value]};
    return signature && pair.item != NP_NONE && np_item_matches_tensor(matcher, signature, &pair) &&
           (!pair.channels_last ||
            !np_node_is_op(matcher->graph->values[value]->producer, "Transpose") ||
            np_get_default_layout(&matcher->layout_votes, &signature->shape).channels_last);
}

static bool have_equal_moments(const np_sketch *a, const np_sketch *b, double tolerance)
{
    return a->count == b->count &&
           hypot(a->mean - b->mean, a->stddev - b->stddev) <= tolerance * a->rms;
}

/* Returns whether the item is a permuted copy of an item whose value has other elements than that
 * of `pair`. Under a wide tolerance, such a copy would match any similar layer. */
static bool is_copy_of_other_layer(const np_matcher *matcher, const np_candidate *pair)
{
    const np_sketch *sketch = &matcher->items[pair->item].sketch;
    const np_sketch *own = matcher->values[pair->value].signature->sketches;
    double margin = NP_ABSOLUTE_TOLERANCE * sketch->rms;
    bool is_copy = false;
    for (size_t i = np_find_sorted_item(matcher, sketch->rms - margin);
         i < matcher->item_count && matcher->sorted_items[i].rms <= sketch->rms + margin; i++) {
        size_t item = matcher->sorted_items[i].item;
        size_t value = matcher->pairing->value_of_item[item];
        const np_signature *other = value == NP_NONE ? nullptr : matcher->values[value].signature;
        if (other &&
            have_equal_moments(sketch, &matcher->items[item].sketch, NP_ABSOLUTE_TOLERANCE)) {
            if (have_equal_moments(own, other->sketches, NP_FLOAT32_TOLERANCE)) {
                return false;
            }
            is_copy = true;
        }
    }
    return is_copy;
}

static nnpar_status find_axis_order(np_matcher *matcher, size_t value, bool has_differing_consumer)
{
    order_search search = {{value, matcher->pairing->item_of_value[value]}, has_differing_consumer};
    bool found = false;
    if (search.pair.item != NP_NONE) {
        return try_reordered_item(matcher, search, &found);
    }
    for (size_t item = 0; item < matcher->item_count && !found && matcher->trial_steps_left > 0;
         item++) {
        search.pair.item = item;
        if (np_is_unpaired_activation(matcher, item) && !np_is_unpaired_duplicate(matcher, item) &&
            may_be_reordered(matcher, &search) && !is_copy_of_other_layer(matcher, &search.pair)) {
            NP_TRY(try_reordered_item(matcher, search, &found));
        }
    }
    return NNPAR_OK;
}

/* A stray Transpose leaves the right tensor in the dump, and also the permuted copy from which the
 * consumers continue. The copy is the target's version of the value. */
static nnpar_status find_consumed_copy(np_matcher *matcher, size_t value)
{
    size_t paired_item = matcher->pairing->item_of_value[value];
    const np_match_item *paired = &matcher->items[paired_item];
    if (matcher->pairing->method[paired_item] != NP_BY_VALUE) {
        return NNPAR_OK;
    }
    for (size_t item = 0; item < matcher->item_count && matcher->trial_steps_left > 0; item++) {
        np_candidate pair = {value, item, matcher->values[value].channels_last, INFINITY};
        if (!np_is_unpaired_activation(matcher, item) || np_is_unpaired_duplicate(matcher, item) ||
            !np_are_shapes_equal(&matcher->items[item].shape, &paired->shape) ||
            !np_may_have_same_elements(&matcher->items[item], &paired->sketch)) {
            continue;
        }
        np_evidence evidence;
        NP_TRY(np_try_substitution(matcher, &pair, &evidence));
        if (are_consumers_reproduced(&evidence) && evidence.downstream_count > 1) {
            return np_commit_pair(matcher, &pair, NP_BY_CONSUMERS);
        }
    }
    return NNPAR_OK;
}

/* Runs in reverse order, so that a value's consumers already have their axis orders. */
nnpar_status np_find_axis_orders(np_matcher *matcher)
{
    bool *has_differing_consumer; /* by value: a next paired tensor differs, or has an axis order */
    NP_ARENA_NEW(matcher->ctx, &matcher->arena, has_differing_consumer,
                 matcher->graph->value_count);
    for (size_t i = matcher->order_count; i-- > 0 && matcher->trial_steps_left > 0;) {
        const nnpar_value *value = matcher->graph->values[matcher->order[i]];
        const np_match_value *state = &matcher->values[value->index];
        if (state->signature && !value->is_output && !matches_as_stored(matcher, value->index)) {
            NP_TRY(find_axis_order(matcher, value->index, has_differing_consumer[value->index]));
        } else if (state->signature && !value->is_output && has_differing_consumer[value->index]) {
            NP_TRY(find_consumed_copy(matcher, value->index));
        }
        size_t item = matcher->pairing->item_of_value[value->index];
        bool differs = item == NP_NONE ? has_differing_consumer[value->index]
                                       : !state->confirmed || matcher->pairing->axis_order[item];
        for (size_t k = 0; differs && value->producer && k < value->producer->input_count; k++) {
            if (value->producer->inputs[k]) {
                has_differing_consumer[value->producer->inputs[k]->index] = true;
            }
        }
    }
    return NNPAR_OK;
}

static bool has_equal_dims(const np_shape *shape)
{
    np_shape dims = np_shape_squeeze(shape);
    bool found = false;
    for (int axis = 0; axis < dims.rank; axis++) {
        for (int other = 0; other < axis; other++) {
            found |= dims.dims[axis] == dims.dims[other];
        }
    }
    return found;
}

bool np_may_need_axis_order(const np_matcher *matcher, const np_analysis *analysis, size_t item)
{
    size_t index = matcher->pairing->value_of_item[item];
    if (index == NP_NONE) {
        return false;
    }
    const nnpar_value *value = matcher->graph->values[index];
    const np_shape *shape = &analysis->values[index].shape;
    np_shape dumped = np_dump_get_entry_shape(&matcher->comparer->dump->items[item].entry);
    if (value->is_output || analysis->values[index].origin != NP_FROM_DATA ||
        !np_shape_is_known(shape) ||
        np_shape_count_elements(shape) != np_shape_count_elements(&dumped)) {
        return false;
    }
    unsigned layouts = np_get_compatible_layouts(&dumped, shape);
    return !layouts || (np_node_is_op(value->producer, "Transpose") &&
                        (!(layouts & NP_AS_IN_MODEL) || has_equal_dims(shape)));
}
