/* Infers a region that holds a constant: slices of some axes, a box, or the buffer's tail. */
#include "compare/causes/inference/inferrer.h"
#include "core/cleanup.h"
#include "kernels/axis_loop.h"

/* A smaller slice is constant by chance. */
static constexpr int64_t MIN_SLICE_SIZE = 4;

static bool is_overwritten(const np_inferrer *inferrer, float value, size_t index)
{
    return inferrer->actual[index] == value &&
           fabsf(inferrer->expected[index] - value) > inferrer->tolerance;
}

static bool is_in_box(const np_fill_region *region, const int64_t *coordinates)
{
    bool is_inside = true;
    for (int axis = 0; axis < region->shape.rank; axis++) {
        is_inside &=
            coordinates[axis] >= region->begin[axis] && coordinates[axis] < region->end[axis];
    }
    return is_inside;
}

static bool is_in_slices(const np_fill_region *region, const int64_t *coordinates)
{
    bool is_inside = false;
    for (int axis = 0; axis < region->shape.rank; axis++) {
        is_inside |= region->slices[axis] && region->slices[axis][coordinates[axis]];
    }
    return is_inside;
}

/* Sets each slice's count of overwritten elements that are not yet in the region, or -1 if the
 * slice is not constant within the box. Returns the sum of the counts. */
static int64_t count_slice_elements(const np_inferrer *inferrer, const np_fill_region *region,
                                    float value, int axis, int64_t *counts)
{
    int64_t coordinates[NNPAR_MAX_RANK] = {};
    memset(counts, 0, (size_t)region->shape.dims[axis] * sizeof *counts);
    for (size_t i = 0; i < inferrer->count; i++) {
        int64_t *count = &counts[coordinates[axis]];
        if (*count >= 0 && is_in_box(region, coordinates)) {
            *count += is_overwritten(inferrer, value, i) && !is_in_slices(region, coordinates);
            *count = inferrer->actual[i] == value ? *count : -1;
        }
        np_advance_coordinates(&region->shape, coordinates);
    }
    int64_t total = 0;
    for (int64_t i = 0; i < region->shape.dims[axis]; i++) {
        total += NP_MAX(counts[i], 0);
    }
    return total;
}

/* A slice that holds the constant in the model too is included if it lies between an overwritten
 * slice and the next one or the end of the axis. */
static void flag_slices(const int64_t *counts, int64_t length, bool *flags)
{
    for (int64_t i = 0, last = -1; i <= length; i++) {
        bool is_end = i == length || counts[i] > 0;
        for (int64_t j = last; is_end && last >= 0 && j < i; j++) {
            flags[j] = true;
        }
        if (i < length && counts[i] != 0) {
            flags[i] = counts[i] > 0;
            last = counts[i] > 0 ? i : -1;
        }
    }
}

/* Adds the slices of the axis that covers the most overwritten elements, if any does. */
static nnpar_status add_slices(np_inferrer *inferrer, float value, np_fill_region *region,
                               bool *is_added)
{
    NP_AUTO_FREE int64_t *counts = nullptr;
    int64_t best_total = 0;
    int best_axis = 0;
    for (int axis = 0; axis < region->shape.rank; axis++) {
        int64_t length = region->shape.dims[axis];
        if (!region->slices[axis] && (int64_t)inferrer->count >= MIN_SLICE_SIZE * length) {
            NP_RESERVE(inferrer->list.ctx, counts, (size_t)length);
            int64_t total = count_slice_elements(inferrer, region, value, axis, counts);
            best_axis = total > best_total ? axis : best_axis;
            best_total = NP_MAX(total, best_total);
        }
    }
    *is_added = best_total > 0;
    if (*is_added) {
        bool *flags;
        NP_ARENA_NEW(inferrer->list.ctx, inferrer->list.arena, flags,
                     (size_t)region->shape.dims[best_axis]);
        count_slice_elements(inferrer, region, value, best_axis, counts);
        flag_slices(counts, region->shape.dims[best_axis], flags);
        region->slices[best_axis] = flags;
    }
    return NNPAR_OK;
}

static nnpar_status test_region(np_inferrer *inferrer, const np_fill_region *region, float value)
{
    np_add_constant_fill(&inferrer->list, region, value);
    return np_test_last_hypothesis(inferrer);
}

static nnpar_status infer_slices(np_inferrer *inferrer, float value, np_fill_region region)
{
    constexpr int max_axis_count = 2;
    bool is_added = true;
    for (int i = 0; i < max_axis_count && is_added && !inferrer->is_proven; i++) {
        NP_TRY(add_slices(inferrer, value, &region, &is_added));
        NP_TRY(is_added ? test_region(inferrer, &region, value) : NNPAR_OK);
    }
    return NNPAR_OK;
}

static np_fill_region find_bounding_box(const np_inferrer *inferrer, float value)
{
    np_fill_region box = {*inferrer->shape};
    int64_t coordinates[NNPAR_MAX_RANK] = {};
    memcpy(box.begin, box.shape.dims, sizeof box.begin);
    for (size_t i = 0; i < inferrer->count; i++, np_advance_coordinates(&box.shape, coordinates)) {
        for (int axis = 0; axis < box.shape.rank && is_overwritten(inferrer, value, i); axis++) {
            box.begin[axis] = NP_MIN(box.begin[axis], coordinates[axis]);
            box.end[axis] = NP_MAX(box.end[axis], coordinates[axis] + 1);
        }
    }
    return box;
}

static bool is_box_constant(const np_inferrer *inferrer, const np_fill_region *box, float value)
{
    int64_t coordinates[NNPAR_MAX_RANK] = {};
    for (size_t i = 0; i < inferrer->count; i++, np_advance_coordinates(&box->shape, coordinates)) {
        if (inferrer->actual[i] != value && is_in_box(box, coordinates)) {
            return false;
        }
    }
    return true;
}

static nnpar_status infer_box(np_inferrer *inferrer, float value, np_fill_region box)
{
    if (inferrer->is_proven || !is_box_constant(inferrer, &box, value)) {
        return NNPAR_OK;
    }
    for (int axis = 0; axis < box.shape.rank; axis++) {
        np_fill_region wider = box;
        wider.begin[axis] = 0;
        wider.end[axis] = box.shape.dims[axis];
        box = is_box_constant(inferrer, &wider, value) ? wider : box;
    }
    return test_region(inferrer, &box, value);
}

static nnpar_status infer_tail(np_inferrer *inferrer, float value, bool is_channels_last)
{
    np_fill_region region = np_make_full_region(inferrer->shape);
    np_buffer_layout layout = np_make_dense_layout(inferrer->shape, is_channels_last);
    region.is_channels_last = is_channels_last;
    for (int64_t offset = (int64_t)inferrer->count - 1; offset > 0; offset--) {
        size_t index = (size_t)np_get_layout_element(&layout, offset);
        if (inferrer->actual[index] != value) {
            break;
        }
        region.tail_start = is_overwritten(inferrer, value, index) ? offset : region.tail_start;
    }
    return region.tail_start > 0 ? test_region(inferrer, &region, value) : NNPAR_OK;
}

/* Any loss of signal gives a constant tensor: upstream, in the input, or by a coarse scale. */
static bool can_locate_constant_tensor(const np_inferrer *inferrer)
{
    const np_comparer *comparer = inferrer->comparer;
    return comparer->region.span <= NP_MAX_FUSED_SPAN && !np_reads_graph_input(comparer) &&
           !inferrer->check->raw && !np_is_integer_format(comparer->numerics.scheme.activations);
}

nnpar_status np_infer_constant_fill(np_inferrer *inferrer)
{
    constexpr double min_energy_fraction = 0.5;
    float value = inferrer->actual[np_find_worst_element(inferrer)];
    np_fill_region region = np_make_full_region(inferrer->shape);
    double energy = 0;
    bool is_constant = true;
    for (size_t i = 0; i < inferrer->count; i++) {
        energy += inferrer->actual[i] == value ? np_square(value - inferrer->expected[i]) : 0;
        is_constant &= inferrer->actual[i] == value;
    }
    if (is_constant || energy < min_energy_fraction * inferrer->energy) {
        return is_constant && can_locate_constant_tensor(inferrer)
                   ? test_region(inferrer, &region, value)
                   : NNPAR_OK;
    }
    np_fill_region box = find_bounding_box(inferrer, value);
    NP_TRY(infer_slices(inferrer, value, region));
    NP_TRY(infer_tail(inferrer, value, false));
    NP_TRY(inferrer->shape->rank > 2 ? infer_tail(inferrer, value, true) : NNPAR_OK);
    NP_TRY(infer_box(inferrer, value, box));
    region.begin[0] = box.begin[0];
    region.end[0] = box.end[0];
    return box.end[0] - box.begin[0] < box.shape.dims[0] ? infer_slices(inferrer, value, region)
                                                         : NNPAR_OK;
}

/* Sums over slices of the site's values x and gradient g. */
typedef struct {
    double count;
    double x;
    double xx;
    double g;
    double gx;
} slice_sums;

static void add_sums(slice_sums *total, slice_sums sums)
{
    *total = (slice_sums){total->count + sums.count, total->x + sums.x, total->xx + sums.xx,
                          total->g + sums.g, total->gx + sums.gx};
}

static void sum_slices(const np_site *site, np_lines lines, slice_sums *sums)
{
    const float *x = site->tensor->data;
    const float *g = site->gradient->data;
    for (int64_t outer = 0; outer < lines.outer; outer++) {
        for (slice_sums *slice = sums; slice < sums + lines.length; slice++) {
            for (int64_t i = 0; i < lines.inner; i++, x++, g++) {
                add_sums(slice, (slice_sums){1, *x, np_square(*x), *g, (double)*g * *x});
            }
        }
    }
}

typedef struct {
    int64_t begin;
    int64_t end;
    double value;
    double score;
} stripe;

/* Updates the best stripe of zeros, and the best of another constant. */
static void score_stripe(const np_inferrer *inferrer, slice_sums sums, stripe range, stripe *best)
{
    range.score = np_is_projection_plausible(inferrer, -sums.gx) ? -sums.gx / sqrt(sums.xx) : 0;
    best[0] = range.score > best[0].score ? range : best[0];
    /* The stripe loses its variation, and its mean moves by any amount. */
    double mean = sums.x / sums.count;
    double variation = sums.xx - mean * sums.x;
    double loss = fmax(mean * sums.g - sums.gx, 0);
    range.value = (inferrer->energy + sums.gx) / sums.g;
    range.score =
        sqrt((variation > 0 ? np_square(loss) / variation : 0) + np_square(sums.g) / sums.count);
    best[1] = isfinite(range.value) && range.score > best[1].score ? range : best[1];
}

static nnpar_status add_neighboring_stripe(np_inferrer *inferrer, const np_proposal *proposal,
                                           size_t index)
{
    static const int64_t steps[][2] = {{1, 0}, {0, -1}, {-1, 0}, {0, 1}, {1, 1}, {-1, -1}};
    const np_fault_hypothesis *hypothesis = &proposal->candidate.hypothesis;
    np_fill_region region = *(const np_fill_region *)hypothesis->settings;
    int axis = 0;
    while (region.end[axis] - region.begin[axis] == region.shape.dims[axis]) {
        axis++;
    }
    int64_t begin = region.begin[axis] += steps[index][0];
    int64_t end = region.end[axis] += steps[index][1];
    int64_t length = region.shape.dims[axis];
    if (begin >= 0 && end <= length && begin < end && end - begin < length) {
        np_add_constant_fill(&inferrer->list, &region,
                             proposal->is_continuous ? hypothesis->fit_parameters.values[0] : 0);
    }
    return NNPAR_OK;
}

/* A stripe is narrow, or reaches an end of the axis. */
static nnpar_status propose_stripes(np_inferrer *inferrer, const np_site *site, int axis)
{
    constexpr int64_t max_width = 8;
    constexpr size_t neighbor_count = 6;
    np_lines lines = np_get_axis_lines(&site->tensor->shape, axis, axis + 1);
    NP_AUTO_FREE slice_sums *sums = nullptr;
    stripe best[2] = {};
    slice_sums tail = {};
    NP_NEW(inferrer->list.ctx, sums, (size_t)lines.length);
    sum_slices(site, lines, sums);
    for (int64_t begin = lines.length - 1; begin >= 0; begin--) {
        /* The tail comes first, so it wins a tie with a stripe that silent slices follow. */
        add_sums(&tail, sums[begin]);
        if (begin > 0) {
            score_stripe(inferrer, tail, (stripe){begin, lines.length}, best);
        }
        slice_sums total = {};
        int64_t last = begin == 0 ? lines.length - 1 : NP_MIN(begin + max_width, lines.length);
        for (int64_t end = begin + 1; end <= last; end++) {
            add_sums(&total, sums[end - 1]);
            score_stripe(inferrer, total, (stripe){begin, end}, best);
        }
    }
    for (size_t i = 0; i < NP_COUNT(best); i++) {
        np_fill_region region = np_make_full_region(&site->tensor->shape);
        region.begin[axis] = best[i].begin;
        region.end[axis] = best[i].end;
        np_add_constant_fill(&inferrer->list, &region, best[i].value);
        NP_TRY(np_propose(inferrer, site,
                          (np_proposal){i == 0 ? NP_FAMILY_ZERO_FILL : NP_FAMILY_CONSTANT_FILL,
                                        best[i].score, best[i].value != 0, add_neighboring_stripe,
                                        neighbor_count}));
    }
    return NNPAR_OK;
}

nnpar_status np_propose_constant_fills(np_inferrer *inferrer, const np_site *site)
{
    const np_shape *shape = &site->tensor->shape;
    for (int axis = 0; axis < shape->rank && site->value != inferrer->check->value; axis++) {
        bool has_stripes = shape->dims[axis] > 1 &&
                           (int64_t)site->tensor->count >= MIN_SLICE_SIZE * shape->dims[axis];
        NP_TRY(has_stripes ? propose_stripes(inferrer, site, axis) : NNPAR_OK);
    }
    return NNPAR_OK;
}

/* Zeros commute with most unary nodes, so they are proposed only before one. */
nnpar_status np_enumerate_channel_fills(np_inferrer *inferrer, const np_site *site)
{
    const np_shape *shape = &site->tensor->shape;
    if (shape->rank < 3 || site->value == inferrer->check->value ||
        site->step->op->flags & NP_UNARY) {
        return NNPAR_OK;
    }
    for (int64_t count = 1; count <= NP_MAX_ENUMERATED_CHANNELS && count < shape->dims[1];
         count++) {
        np_fill_region region = np_make_full_region(shape);
        region.begin[1] = shape->dims[1] - count;
        np_add_constant_fill(&inferrer->list, &region, 0);
        NP_TRY(np_score_and_propose(inferrer, site, (np_proposal){NP_FAMILY_ZERO_FILL}));
    }
    return NNPAR_OK;
}
