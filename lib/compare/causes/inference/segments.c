/* Infers a pointwise function of the layer's result: a known activation, or the fewest linear
 * segments that reproduce it. The outer segments extrapolate linearly. */
#include "compare/causes/inference/inferrer.h"
#include "core/cleanup.h"

#include <stdlib.h>

static constexpr size_t MAX_SAMPLE_SIZE = 8192;
static constexpr size_t MAX_SEGMENTS = 64;
static constexpr size_t MIN_SEGMENT_SIZE = 12;
static constexpr double max_error_fraction = 0.3;

typedef struct {
    float x;
    float y;
} point;

typedef struct {
    point *points; /* ascending in x */
    size_t count;
    np_regression *sums; /* of the points before each index */
    size_t segment_count;
    size_t bounds[MAX_SEGMENTS + 1];
} curve;

static int compare_points(const void *left, const void *right)
{
    const point *a = left;
    const point *b = right;
    return (a->x > b->x) - (a->x < b->x);
}

/* Sets `*is_function` if elements of nearly equal value have nearly equal residuals. */
static nnpar_status sample_curve(const np_inferrer *inferrer, np_arena *arena, curve *sample,
                                 bool *is_function)
{
    size_t *indices;
    NP_ARENA_NEW(inferrer->list.ctx, arena, indices, MAX_SAMPLE_SIZE);
    sample->count = np_sample_training_set(inferrer->count, indices, MAX_SAMPLE_SIZE);
    NP_ARENA_NEW(inferrer->list.ctx, arena, sample->points, sample->count);
    NP_ARENA_NEW(inferrer->list.ctx, arena, sample->sums, sample->count + 1);
    for (size_t i = 0; i < sample->count; i++) {
        /* Scatters the points, so that equal values don't stay in spatial order. */
        constexpr size_t prime = 8209;
        size_t index = indices[i * prime % sample->count];
        sample->points[i] = (point){inferrer->expected[index], inferrer->actual[index]};
    }
    qsort(sample->points, sample->count, sizeof(point), compare_points);
    double scatter = 0;
    double energy = 0;
    for (size_t i = 0; i < sample->count; i++) {
        const point *p = &sample->points[i];
        sample->sums[i + 1] = sample->sums[i];
        np_add_observation(&sample->sums[i + 1], p->x, p->y);
        scatter += i > 0 ? np_square(p->y - p->x - p[-1].y + p[-1].x) / 2 : 0;
        energy += np_square(p->y - p->x);
    }
    *is_function = scatter < max_error_fraction * energy;
    return NNPAR_OK;
}

nnpar_status np_infer_activation(np_inferrer *inferrer)
{
    static const char *const op_types[] = {
        "Relu", "Relu6", "Sigmoid", "Tanh", "HardSigmoid", "HardSwish", "Softplus", "Exp",
        "Log",  "Sqrt",  "Abs",     "Neg",  "Round",       "Floor",     "Ceil",     "Sign"};
    np_comparer *comparer = inferrer->comparer;
    NP_CLEANUP(np_arena_clear) np_arena arena = {};
    curve sample = {};
    bool is_function;
    NP_TRY(sample_curve(inferrer, &arena, &sample, &is_function));
    for (size_t i = 0; i < NP_COUNT(op_types) && is_function && !inferrer->is_proven; i++) {
        NP_AUTO(tensor) *activated = nullptr;
        np_cause_candidate candidate;
        np_add_extra_activation(&inferrer->list, op_types[i]);
        NP_TRY(np_take_hypothesis(inferrer, inferrer->check->value, &candidate));
        nnpar_status status = np_apply_hypothesis_to_tensor(
            &comparer->executor, &candidate.hypothesis, inferrer->check->recomputed, &activated);
        NP_TRY(np_is_local_failure(status) ? NNPAR_OK : status);
        if (np_measure_training_error(inferrer, activated) <
            max_error_fraction * inferrer->energy / 2) {
            NP_TRY(np_test_candidate(inferrer, candidate, true));
        }
    }
    return NNPAR_OK;
}

static np_regression sum_range(const curve *sample, size_t begin, size_t end)
{
    const np_regression *a = &sample->sums[begin];
    const np_regression *b = &sample->sums[end];
    return (np_regression){b->count - a->count, b->x - a->x,   b->y - a->y,
                           b->xx - a->xx,       b->xy - a->xy, b->yy - a->yy};
}

static double get_range_error(const curve *sample, size_t begin, size_t end)
{
    np_regression sums = sum_range(sample, begin, end);
    return np_get_line_error(&sums, np_fit_line(&sums));
}

/* Returns the error that the best split of the range removes. `*split` is unchanged if none does.
 */
static double find_split(const curve *sample, size_t begin, size_t end, size_t *split)
{
    double whole = get_range_error(sample, begin, end);
    double best = whole;
    for (size_t i = begin + MIN_SEGMENT_SIZE; i + MIN_SEGMENT_SIZE <= end; i++) {
        if (sample->points[i].x > sample->points[i - 1].x) {
            double error = get_range_error(sample, begin, i) + get_range_error(sample, i, end);
            *split = error < best ? i : *split;
            best = fmin(best, error);
        }
    }
    return whole - best;
}

static bool split_worst_segment(curve *sample)
{
    size_t *bounds = sample->bounds;
    double best_gain = 0;
    size_t best_split = 0;
    for (size_t k = 0; k < sample->segment_count; k++) {
        size_t split = 0;
        double gain = find_split(sample, bounds[k], bounds[k + 1], &split);
        best_split = gain > best_gain ? split : best_split;
        best_gain = fmax(gain, best_gain);
    }
    if (best_split > 0) {
        size_t k = ++sample->segment_count;
        for (; bounds[k - 1] > best_split; k--) {
            bounds[k] = bounds[k - 1];
        }
        bounds[k] = best_split;
    }
    return best_split > 0;
}

/* Moves each bound to its optimum between its neighbors, and returns the total error. */
static double adjust_bounds(curve *sample)
{
    constexpr int max_passes = 16;
    size_t *bounds = sample->bounds;
    bool is_changed = true;
    for (int pass = 0; pass < max_passes && is_changed; pass++) {
        is_changed = false;
        for (size_t k = 1; k < sample->segment_count; k++) {
            size_t before = bounds[k];
            find_split(sample, bounds[k - 1], bounds[k + 1], &bounds[k]);
            is_changed |= bounds[k] != before;
        }
    }
    double error = 0;
    for (size_t k = 0; k < sample->segment_count; k++) {
        error += get_range_error(sample, bounds[k], bounds[k + 1]);
    }
    return error;
}

/* The sample puts a jump between `low` and `high`. Only the elements in that gap can locate it. */
static double locate_jump(const np_inferrer *inferrer, const np_segment *left, float low,
                          float high)
{
    const np_segment *right = left + 1;
    for (size_t i = 0; i < inferrer->count; i++) {
        float x = inferrer->expected[i];
        float y = inferrer->actual[i];
        if (x > low && x < high) {
            bool is_right = fabs(right->slope * x + right->intercept - y) <
                            fabs(left->slope * x + left->intercept - y);
            *(is_right ? &high : &low) = x;
        }
    }
    return fmaxf(low + (high - low) / 2, nextafterf(low, high));
}

static nnpar_status test_segments(np_inferrer *inferrer, const curve *sample)
{
    np_segment segments[MAX_SEGMENTS];
    for (size_t k = 0; k < sample->segment_count; k++) {
        np_regression sums = sum_range(sample, sample->bounds[k], sample->bounds[k + 1]);
        segments[k] = np_fit_line(&sums);
        if (k > 0) {
            const point *first = &sample->points[sample->bounds[k]];
            segments[k].start = locate_jump(inferrer, &segments[k - 1], first[-1].x, first->x);
        }
    }
    np_add_segments(&inferrer->list, segments, sample->segment_count);
    return np_test_last_hypothesis(inferrer);
}

nnpar_status np_infer_segments(np_inferrer *inferrer)
{
    NP_CLEANUP(np_arena_clear) np_arena arena = {};
    curve sample = {.segment_count = 1};
    bool is_function;
    if (np_is_near_data_statistics(inferrer->comparer, inferrer->check->value)) {
        return NNPAR_OK;
    }
    NP_TRY(sample_curve(inferrer, &arena, &sample, &is_function));
    sample.bounds[1] = sample.count;
    double max_error = max_error_fraction *
                       np_get_line_error(&sample.sums[sample.count], (np_segment){.slope = 1});
    while (is_function && !inferrer->is_proven && sample.segment_count < MAX_SEGMENTS &&
           split_worst_segment(&sample)) {
        size_t count = sample.segment_count;
        double error = count <= 4 || (count & (count - 1)) == 0 ? adjust_bounds(&sample) : INFINITY;
        if (error < max_error) {
            max_error = error / 2;
            NP_TRY(test_segments(inferrer, &sample));
        }
    }
    return NNPAR_OK;
}
