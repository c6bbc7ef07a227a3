/* Measures the distance between a dumped tensor and a computed one. */
#include "compare/pairing/matcher.h"
#include "core/cleanup.h"
#include "core/lower_bound.h"

#include <math.h>
#include <stdlib.h>

/* The tolerances here are wider than those of a layer, since they only need to distinguish the
 * model's tensors. These rank the candidates. */
static constexpr double max_normalized_distance = 0.7;
static constexpr double layout_penalty = 4;
static constexpr double shape_penalty = 1.2;

static nnpar_status flip_sign(nnpar_context *ctx, const nnpar_tensor *stored, nnpar_tensor **out)
{
    double modulus = ldexp(1, 8 * (int)nnpar_dtype_size(stored->dtype));
    NP_TRY(np_tensor_new(ctx, nullptr, NNPAR_FLOAT32, &stored->shape, out));
    for (size_t i = 0; i < stored->count; i++) {
        double value = np_tensor_get_double(stored, i);
        np_tensor_set_double(*out, i, value + modulus * ((value < 0) - (value >= modulus / 2)));
    }
    return NNPAR_OK;
}

nnpar_status np_read_item(const np_matcher *matcher, size_t item, nnpar_tensor **out)
{
    nnpar_dump *dump = matcher->comparer->dump;
    NP_AUTO(tensor) *stored = nullptr;
    NP_TRY(nnpar_dump_read(matcher->ctx, dump, item, &stored));
    NP_TRY(np_apply_axis_order(matcher->ctx, nullptr, matcher->pairing->axis_order[item], &stored));
    bool flips = np_is_sign_flipped(stored, dump->items[item].entry.sign_unknown);
    return flips ? flip_sign(matcher->ctx, stored, out)
                 : np_tensor_widen(matcher->ctx, nullptr, stored, out);
}

nnpar_status np_describe_item(np_matcher *matcher, size_t item)
{
    np_match_item *info = &matcher->items[item];
    nnpar_tensor *tensor;
    NP_TRY(np_read_item(matcher, item, &tensor));
    np_sketch_tensor(tensor, &info->sketch, nullptr);
    info->shape = tensor->shape;
    /* A fitted scale and zero point reproduce any two elements. */
    nnpar_dtype dtype = matcher->comparer->dump->items[item].entry.dtype;
    bool is_quantized_dtype = np_dtype_is(dtype, NP_INTEGER) && nnpar_dtype_size(dtype) <= 2;
    info->level_count = is_quantized_dtype ? ldexp(1, 8 * (int)nnpar_dtype_size(dtype)) : 0;
    size_t min_raw_count = is_quantized_dtype ? 3 : NP_MIN_SIGNIFICANT_COUNT / 2;
    info->raw = tensor->count >= min_raw_count && np_has_integer_values(tensor, INFINITY);
    info->tolerance = NP_LOCAL_FACTOR * np_get_tolerance(np_detect_float_format(tensor));
    double scale = info->raw ? 1 : np_detect_scale(tensor);
    if (scale > 0 && info->sketch.stddev > 0) {
        info->tolerance = fmin(NP_LARGE_ERROR + scale / info->sketch.stddev, NP_EXCESSIVE_ERROR);
    }
    nnpar_tensor_free(tensor);
    return NNPAR_OK;
}

void np_share_quantized_tolerance(np_matcher *matcher)
{
    size_t activation_count = 0;
    size_t quantized_count = 0;
    for (size_t i = 0; i < matcher->item_count; i++) {
        const np_match_item *item = &matcher->items[i];
        if (item->sketch.count >= NP_MIN_SIGNIFICANT_COUNT && !item->is_constant) {
            activation_count++;
            quantized_count += item->tolerance >= NP_LARGE_ERROR;
        }
    }
    for (size_t i = 0; i < matcher->item_count && 2 * quantized_count > activation_count; i++) {
        matcher->items[i].tolerance = fmax(matcher->items[i].tolerance, NP_LARGE_ERROR);
    }
}

void np_record_pair_noise(np_matcher *matcher, const np_candidate *pair)
{
    /* The tolerance of a quantized item already follows from its scale. */
    if (!(pair->distance > NP_FLOAT32_TOLERANCE && pair->distance <= NP_NEAR_MATCH_DISTANCE) ||
        matcher->items[pair->item].tolerance >= NP_LARGE_ERROR) {
        return;
    }
    matcher->log_noise_sum += log(pair->distance);
    matcher->noisy_pair_count++;
    /* The geometric mean is robust to a faulty layer among the pairs. */
    double tolerance =
        fmin(NP_LOCAL_FACTOR * exp(matcher->log_noise_sum / (double)matcher->noisy_pair_count),
             NP_LARGE_ERROR);
    if (matcher->noisy_pair_count < NP_MIN_VOTES || tolerance <= matcher->noise_tolerance) {
        return;
    }
    matcher->noise_tolerance = tolerance;
    for (size_t i = 0; i < matcher->item_count; i++) {
        matcher->items[i].tolerance = fmax(matcher->items[i].tolerance, tolerance);
    }
    for (size_t i = 0; i < matcher->graph->value_count; i++) {
        matcher->values[i].recomputed = true;
    }
}

/* Constant or small tensors may be equal by chance. */
static bool can_be_duplicate(const np_match_item *item)
{
    return item->sketch.stddev > 0 && item->sketch.count >= NP_MIN_SIGNIFICANT_COUNT;
}

static bool is_duplicate(const np_match_item *a, const np_match_item *b)
{
    return a->sketch.mean == b->sketch.mean && a->sketch.stddev == b->sketch.stddev &&
           np_are_shapes_equal(&a->shape, &b->shape) &&
           np_measure_sketch_distance(&a->sketch, &b->sketch, 0).relative == 0;
}

static int compare_sorted_items(const void *left, const void *right)
{
    const np_sorted_item *a = left;
    const np_sorted_item *b = right;
    return a->rms != b->rms ? (a->rms > b->rms) - (a->rms < b->rms)
                            : (a->item > b->item) - (a->item < b->item);
}

static int compare_item_rms(const void *item, const void *rms)
{
    return ((const np_sorted_item *)item)->rms < *(const double *)rms ? -1 : 0;
}

size_t np_find_sorted_item(const np_matcher *matcher, double rms)
{
    return np_find_lower_bound(&rms, matcher->sorted_items, matcher->item_count,
                               sizeof *matcher->sorted_items, compare_item_rms);
}

nnpar_status np_index_items(np_matcher *matcher)
{
    np_match_item *items = matcher->items;
    np_sorted_item *sorted;
    NP_ARENA_NEW(matcher->ctx, &matcher->arena, sorted, matcher->item_count);
    for (size_t item = 0; item < matcher->item_count; item++) {
        sorted[item] = (np_sorted_item){items[item].sketch.rms, item};
    }
    qsort(sorted, matcher->item_count, sizeof *sorted, compare_sorted_items);
    matcher->sorted_items = sorted;
    for (size_t i = 0; i < matcher->item_count; i++) {
        size_t item = sorted[i].item;
        size_t first =
            can_be_duplicate(&items[item]) ? np_find_sorted_item(matcher, sorted[i].rms) : i;
        while (first < i && !is_duplicate(&items[sorted[first].item], &items[item])) {
            first++;
        }
        items[item].next_copy = first < i ? items[sorted[first].item].next_copy : item;
        items[sorted[first].item].next_copy = item;
    }
    return NNPAR_OK;
}

bool np_is_unpaired_duplicate(const np_matcher *matcher, size_t item)
{
    size_t other = matcher->items[item].next_copy;
    while (other != item && np_is_item_unpaired(matcher, other)) {
        other = matcher->items[other].next_copy;
    }
    return other != item && np_is_item_unpaired(matcher, item);
}

void np_compute_signature(const nnpar_tensor *tensor, np_signature *signature)
{
    signature->shape = tensor->shape;
    signature->is_float = np_dtype_is(tensor->dtype, NP_FLOATING);
    bool has_layouts = np_is_layout_sensitive(&tensor->shape);
    np_sketch_tensor(tensor, signature->sketches, has_layouts ? &signature->sketches[1] : nullptr);
    if (!has_layouts) {
        signature->sketches[1] = signature->sketches[0];
    }
}

static double get_layout_penalty(const np_matcher *matcher, const np_shape *dumped,
                                 const np_shape *shape, bool channels_last)
{
    size_t moved = matcher->layout_votes.moved[shape->rank];
    size_t kept = matcher->layout_votes.as_in_model[shape->rank];
    bool unusual = np_is_layout_sensitive(shape) && (channels_last ? kept >= moved : moved > kept);
    return (unusual ? (moved + kept > 0 ? layout_penalty : shape_penalty) : 1) *
           (dumped->rank == shape->rank ? 1 : shape_penalty);
}

static bool lacks_scale(const np_match_item *item, const np_signature *signature)
{
    return item->raw && signature->is_float;
}

/* A quantizer's range contains zero. So integers that fit a tensor only with a zero point far
 * beyond their levels are more likely another one, such as the input of a nearly linear Sigmoid. */
static double get_zero_point_penalty(const np_match_item *item, const np_signature *signature)
{
    const np_sketch *sketch = signature->sketches;
    return lacks_scale(item, signature) && item->level_count > 0 &&
                   fabs(sketch->mean) * item->sketch.stddev > item->level_count * sketch->stddev
               ? layout_penalty
               : 1;
}

static bool is_layout_compatible(const np_match_item *item, const np_signature *signature,
                                 bool channels_last)
{
    return (np_get_compatible_layouts(&item->shape, &signature->shape) &
            (channels_last ? NP_CHANNELS_MOVED_LAST : NP_AS_IN_MODEL)) != 0;
}

/* Updates `pair` if `cost` is lower, and returns whether it did. */
static bool update_candidate(np_candidate *pair, bool channels_last, double distance, double cost)
{
    bool cheaper = cost < pair->cost;
    if (cheaper) {
        *pair = (np_candidate){pair->value, pair->item, channels_last, distance, cost};
    }
    return cheaper;
}

bool np_item_matches_tensor(const np_matcher *matcher, const np_signature *signature,
                            np_candidate *pair)
{
    const np_match_item *item = &matcher->items[pair->item];
    const np_sketch *sketch = &item->sketch;
    pair->cost = INFINITY;
    /* A few integers correlate with some activation by chance. */
    if (sketch->count != signature->sketches[0].count || sketch->count == 0 ||
        (item->is_constant && item->raw && sketch->count < NP_MIN_SIGNIFICANT_COUNT)) {
        return false;
    }
    /* Rounding can hide the pattern of a tensor that is nearly constant. */
    bool is_nearly_constant =
        sketch->stddev <= fmin(item->tolerance, 0.01) * 4 * fabs(sketch->mean);
    double limit =
        fmin(4 * item->tolerance * sketch->rms / sketch->stddev, max_normalized_distance);
    for (int moved = 0; moved < 2; moved++) {
        np_sketch_distance gap = np_measure_sketch_distance(sketch, &signature->sketches[moved],
                                                            is_nearly_constant ? INFINITY : limit);
        double distance =
            lacks_scale(item, signature) ? fmin(gap.relative, gap.normalized) : gap.relative;
        if (distance <= item->tolerance && is_layout_compatible(item, signature, moved)) {
            update_candidate(
                pair, moved, distance,
                fmax(distance, NP_ABSOLUTE_TOLERANCE) * get_zero_point_penalty(item, signature) *
                    get_layout_penalty(matcher, &item->shape, &signature->shape, moved));
        }
    }
    return isfinite(pair->cost);
}

double np_measure_similarity(const np_matcher *matcher, const np_signature *signature,
                             np_candidate *pair)
{
    const np_match_item *item = &matcher->items[pair->item];
    double correlation = NAN;
    pair->cost = INFINITY;
    for (int moved = 0; moved < 2 && item->sketch.count == signature->sketches[0].count; moved++) {
        if (!is_layout_compatible(item, signature, moved)) {
            continue;
        }
        np_sketch_distance gap =
            np_measure_sketch_distance(&item->sketch, &signature->sketches[moved], INFINITY);
        double distance =
            lacks_scale(item, signature) ? fmin(gap.relative, gap.normalized) : gap.relative;
        double cost = (distance + gap.normalized) *
                      sqrt(get_layout_penalty(matcher, &item->shape, &signature->shape, moved));
        if (update_candidate(pair, moved, distance, cost)) {
            correlation = 1 - gap.normalized * gap.normalized / 2;
        }
    }
    return correlation;
}

bool np_is_similar(const np_matcher *matcher, np_candidate *pair)
{
    const np_signature *signature = matcher->values[pair->value].signature;
    double correlation = signature ? np_measure_similarity(matcher, signature, pair) : NAN;
    double count = (double)matcher->items[pair->item].sketch.count;
    return correlation > fmax(NP_MIN_PAIR_CORRELATION, np_get_critical_z(1, 0) / sqrt(count)) ||
           (correlation > NP_MIN_PAIR_CORRELATION && pair->distance < NP_LARGE_ERROR && count > 2);
}

int np_compare_costs(const void *left, const void *right)
{
    const np_candidate *a = left;
    const np_candidate *b = right;
    if (a->cost != b->cost) {
        return a->cost < b->cost ? -1 : 1;
    }
    if (a->value != b->value) {
        return a->value < b->value ? -1 : 1;
    }
    return (a->item > b->item) - (a->item < b->item);
}
