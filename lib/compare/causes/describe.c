/* Describes the pattern or location of an error that no fault pattern explains. */
#include "compare/causes/explain.h"
#include "core/cleanup.h"
#include "core/loop_cancel.h"
#include "core/sort.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static constexpr int MIN_ELEMENT_COUNT = 8; /* for a pattern to be significant */
static constexpr int MAX_SHIFT = 3;
static constexpr int MAX_BORDER_WIDTH = 4;
static constexpr int MAX_RANGES = 4;

/* Max fraction of the squared error that a pattern may leave unexplained. */
static constexpr double max_residual_fraction = 1e-3;

typedef struct {
    np_text text;
    const np_shape *shape;
    size_t count;
    const float *expected;
    const float *actual;
    const np_difference *difference;
    double tolerance;
} description;

static const char *get_axis_name(const np_shape *shape, int axis)
{
    static const char *const image_axis_names[] = {"sample", "channel", "row", "column"};
    if (shape->rank == 5 && axis > 1) {
        return axis > 2 ? image_axis_names[axis - 1] : "plane";
    }
    return shape->rank == 4 || shape->rank == 5 ? image_axis_names[axis] : nullptr;
}

static bool try_describe_constant(description *d)
{
    for (size_t i = 1; i < d->count; i++) {
        if (d->actual[i] != d->actual[0]) {
            return false;
        }
    }
    if (d->actual[0] == 0) {
        np_text_printf(&d->text, "; the target's tensor is all zeros");
    } else {
        np_text_printf(&d->text,
                       "; the target's tensor is the constant " NP_VALUE("%.5g"),
                       d->actual[0]);
    }
    return true;
}

static bool try_describe_affine(description *d)
{
    const np_moments *total = &d->difference->total;
    double count = (double)d->count;
    double means[2] = {0};
    for (size_t i = 0; i < d->count; i++) {
        means[0] += d->expected[i] / count;
        means[1] += d->actual[i] / count;
    }
    double sum_of_squares = 0;
    double product = 0;
    for (size_t i = 0; i < d->count; i++) {
        sum_of_squares += (d->expected[i] - means[0]) * (d->expected[i] - means[0]);
        product += (d->expected[i] - means[0]) * (d->actual[i] - means[1]);
    }
    double scale = product / sum_of_squares;
    double offset = means[1] - scale * means[0];
    double residual = 0;
    for (size_t i = 0; i < d->count; i++) {
        residual += pow(scale * d->expected[i] + offset - d->actual[i], 2);
    }
    if (!(residual < max_residual_fraction * fmin(total->error, scale * scale * sum_of_squares))) {
        return false;
    }
    bool shifts = offset * offset * count > max_residual_fraction * total->error;
    np_text_printf(&d->text, "; the target's values are the model's");
    if (!shifts || pow(scale - 1, 2) * total->reference > max_residual_fraction * total->error) {
        np_text_printf(&d->text,
                       " times " NP_PARAMETER("%.5g"),
                       scale);
    }
    if (shifts) {
        np_text_printf(&d->text,
                       " %s " NP_PARAMETER("%.5g"),
                       offset < 0 ? "minus" : "plus", fabs(offset));
    }
    return true;
}

/* The shift must remove the error where the two tensors overlap. */
static bool matches_shifted(const description *d, int64_t down, int64_t right)
{
    int64_t width = d->shape->dims[d->shape->rank - 1];
    int64_t height = d->shape->rank > 3 ? d->shape->dims[d->shape->rank - 2] : 1;
    double allowed = max_residual_fraction * d->difference->total.error;
    double before = 0;
    double after = 0;
    for (int64_t index = 0; index < (int64_t)d->count && after <= allowed; index++) {
        if (np_is_loop_aborted(d->text.ctx, index)) {
            return false;
        }
        int64_t row = index / width % height - down;
        int64_t column = index % width - right;
        if (row >= 0 && row < height && column >= 0 && column < width) {
            before += pow(d->actual[index] - d->expected[index], 2);
            after += pow(d->actual[index] - d->expected[index - down * width - right], 2);
        }
    }
    return after <= allowed && before > d->difference->total.error / 4;
}

static bool try_describe_shift(description *d)
{
    const int64_t side = 2 * MAX_SHIFT + 1;
    for (int64_t i = 0; i < side * side && d->shape->rank > 2; i++) {
        int64_t down = i / side - MAX_SHIFT;
        int64_t right = i % side - MAX_SHIFT;
        if (matches_shifted(d, down, right)) {
            np_text_printf(&d->text, "; the target's feature map is the model's, shifted by ");
            if (d->shape->rank > 3) {
                np_text_printf(&d->text, "%lld in its rows and ", (long long)down);
            }
            np_text_printf(&d->text, "%lld in its columns", (long long)right);
            return true;
        }
    }
    return false;
}

/* The index makes elements unequal, which np_sort_array() needs. */
typedef struct {
    float value;
    uint32_t index;
} sort_key;

static int compare_sort_keys(const void *left, const void *right)
{
    const sort_key *a = left;
    const sort_key *b = right;
    return a->value != b->value ? (a->value > b->value) - (a->value < b->value)
                                : (a->index > b->index) - (a->index < b->index);
}

static nnpar_status sort_values(nnpar_context *ctx, const float *values, size_t count,
                                sort_key *keys)
{
    for (size_t i = 0; i < count; i++) {
        keys[i] = (sort_key){values[i], (uint32_t)i};
    }
    np_begin_kernel(ctx);
    np_sort_array(ctx, keys, count, sizeof *keys, compare_sort_keys);
    return np_end_kernel(ctx, NNPAR_OK);
}

static nnpar_status describe_permutation(description *d)
{
    const np_moments *total = &d->difference->total;
    if (fabs(total->target - total->reference) > 4 * d->tolerance * total->reference) {
        return NNPAR_OK;
    }
    NP_AUTO_FREE sort_key *sorted = nullptr;
    NP_NEW(d->text.ctx, sorted, 2 * d->count);
    NP_TRY(sort_values(d->text.ctx, d->expected, d->count, sorted));
    NP_TRY(sort_values(d->text.ctx, d->actual, d->count, sorted + d->count));
    double max_difference = 0;
    for (size_t i = 0; i < d->count; i++) {
        max_difference = fmax(max_difference, fabsf(sorted[i].value - sorted[d->count + i].value));
    }
    if (max_difference <= fmin(d->tolerance * total->max_reference, total->max_error / 100)) {
        np_text_printf(&d->text, "; the target has the same values in a different order");
    }
    return NNPAR_OK;
}

/* The elements whose error exceeds the threshold. */
typedef struct {
    size_t count;
    size_t zeros;
    int64_t depth;               /* max distance from the spatial edges */
    bool *marks[NNPAR_MAX_RANK]; /* by axis and index */
    size_t marked[NNPAR_MAX_RANK];
} mismatch_set;

static bool is_mismatch(const description *d, size_t index, double threshold)
{
    float expected = d->expected[index];
    float actual = d->actual[index];
    if (d->difference->nonfinite_mismatches > 0) {
        return !(isfinite(expected) && isfinite(actual)) && expected != actual &&
               !(isnan(expected) && isnan(actual));
    }
    return fabsf(actual - expected) > threshold;
}

static void mark_mismatch(const np_shape *shape, size_t index, mismatch_set *mismatches)
{
    int64_t depth = INT64_MAX;
    for (int axis = shape->rank; axis-- > 0;) {
        int64_t length = shape->dims[axis];
        int64_t position = (int64_t)index % length;
        index /= (size_t)length;
        mismatches->marked[axis] += !mismatches->marks[axis][position];
        mismatches->marks[axis][position] = true;
        if (axis > 1 && length > 1) {
            depth = NP_MIN(depth, NP_MIN(position + 1, length - position));
        }
    }
    mismatches->depth = NP_MAX(mismatches->depth, depth);
    mismatches->count++;
}

/* Appends index ranges, such as "rows 0 to 3, 7". */
static void append_index_ranges(description *d, const mismatch_set *mismatches, int axis)
{
    const char *axis_name = get_axis_name(d->shape, axis);
    const bool *marks = mismatches->marks[axis];
    int64_t length = d->shape->dims[axis];
    int ranges = 0;
    np_text_printf(&d->text, "%s%s", axis_name ? axis_name : "position",
                   np_get_plural_suffix(mismatches->marked[axis]));
    for (int64_t begin = 0, end = 0; begin < length && ranges <= MAX_RANGES; begin = end + 1) {
        for (end = begin; end < length && marks[end];) {
            end++;
        }
        if (end > begin && ranges++ == MAX_RANGES) {
            np_text_printf(&d->text, " and others (%zu of %lld)", mismatches->marked[axis],
                           (long long)length);
        } else if (end > begin) {
            np_text_printf(&d->text, "%s %lld", ranges > 1 ? "," : "", (long long)begin);
            if (end > begin + 1) {
                np_text_printf(&d->text, " to %lld", (long long)end - 1);
            }
        }
    }
    if (!axis_name) {
        np_text_printf(&d->text, " of axis %d", axis);
    }
}

/* A few random elements would also miss most indices, or be on a border by chance. */
static bool is_confined(const description *d, const mismatch_set *mismatches, int axis)
{
    return mismatches->marked[axis] < (size_t)d->shape->dims[axis] &&
           (mismatches->count == 1 || mismatches->count >= 4 * mismatches->marked[axis]);
}

static bool is_on_borders(const description *d, const mismatch_set *mismatches)
{
    bool has_interior =
        mismatches->depth <= MAX_BORDER_WIDTH && mismatches->count >= MIN_ELEMENT_COUNT;
    for (int axis = 2; axis < d->shape->rank && has_interior; axis++) {
        has_interior = d->shape->dims[axis] == 1 || d->shape->dims[axis] > 3 * mismatches->depth;
    }
    return has_interior;
}

static void append_mismatches(description *d, const mismatch_set *mismatches)
{
    bool on_borders = is_on_borders(d, mismatches);
    bool confined = on_borders;
    np_text_printf(&d->text, "; %zu of its %zu elements %s %s", mismatches->count, d->count,
                   mismatches->count == 1 ? "is" : "are",
                   d->difference->nonfinite_mismatches > 0  ? "NaN or Inf on only one side"
                   : mismatches->zeros == mismatches->count ? "unexpectedly zero"
                                                            : "out of tolerance");
    if (on_borders) {
        np_text_printf(&d->text, ", only on the borders, %lld deep", (long long)mismatches->depth);
    }
    for (int axis = 0; axis < d->shape->rank; axis++) {
        if (is_confined(d, mismatches, axis)) {
            np_text_printf(&d->text, confined ? ", in " : ", only in ");
            append_index_ranges(d, mismatches, axis);
            confined = true;
        }
    }
    if (!confined) {
        np_text_printf(&d->text, 4 * mismatches->count < d->count ? ", scattered"
                                                                  : ", throughout the tensor");
    }
}

static nnpar_status describe_mismatches(description *d)
{
    const np_moments *total = &d->difference->total;
    double threshold = fmax(fmin(d->tolerance * total->max_reference, total->max_error / 2),
                            total->max_error / 1000);
    size_t positions = 1;
    for (int axis = 0; axis < d->shape->rank; axis++) {
        positions += (size_t)d->shape->dims[axis];
    }
    mismatch_set mismatches = {0};
    NP_AUTO_FREE bool *marks = nullptr;
    NP_NEW(d->text.ctx, marks, positions);
    mismatches.marks[0] = marks;
    for (int axis = 1; axis < d->shape->rank; axis++) {
        mismatches.marks[axis] = mismatches.marks[axis - 1] + d->shape->dims[axis - 1];
    }
    for (size_t index = 0; index < d->count; index++) {
        NP_TRY(np_poll_loop_cancel(d->text.ctx, (int64_t)index));
        if (is_mismatch(d, index, threshold)) {
            mark_mismatch(d->shape, index, &mismatches);
            mismatches.zeros += d->actual[index] == 0;
        }
    }
    if (mismatches.count > 0) {
        append_mismatches(d, &mismatches);
    }
    return NNPAR_OK;
}

static nnpar_status describe_pattern(description *d)
{
    const np_difference *difference = d->difference;
    if (difference->nonfinite_mismatches + difference->nan_count + difference->inf_count == 0) {
        np_begin_kernel(d->text.ctx);
        bool is_described =
            try_describe_constant(d) || try_describe_affine(d) || try_describe_shift(d);
        NP_TRY(np_end_kernel(d->text.ctx, NNPAR_OK));
        if (is_described) {
            return NNPAR_OK;
        }
        NP_TRY(describe_permutation(d));
    }
    return describe_mismatches(d);
}

static nnpar_status describe_floats(const np_layer_check *check, const nnpar_tensor *expected,
                                    const nnpar_tensor *actual, const char **detail)
{
    np_comparer *comparer = check->comparer;
    double tolerance = fmax(np_get_tolerance(np_detect_float_format(check->dumped)),
                            np_get_tolerance(comparer->numerics.scheme.activations));
    description d = {{.ctx = comparer->ctx}, &expected->shape, expected->count, expected->data,
                     actual->data,           &check->isolated, tolerance};
    np_text_printf(&d.text, "%s", *detail);
    nnpar_status status = describe_pattern(&d);
    d.text.status = status == NNPAR_OK ? d.text.status : status;
    return np_store_text(comparer, &d.text, detail);
}

nnpar_status np_describe_error(const np_layer_check *check, const char **detail)
{
    if (!check->shape_matches || check->dumped->count < MIN_ELEMENT_COUNT) {
        return NNPAR_OK;
    }
    nnpar_context *ctx = check->comparer->ctx;
    NP_AUTO(tensor) *expected = nullptr;
    NP_AUTO(tensor) *actual = nullptr;
    NP_TRY(np_tensor_convert(ctx, nullptr, check->recomputed, NNPAR_FLOAT32, &expected));
    NP_TRY(np_tensor_convert(ctx, nullptr, check->dumped, NNPAR_FLOAT32, &actual));
    return describe_floats(check, expected, actual, detail);
}
