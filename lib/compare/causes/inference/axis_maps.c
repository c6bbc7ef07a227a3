/* Infers mirrors, rolls and shifts of axes, and exchanged slices of one axis. */
#include "compare/causes/inference/inferrer.h"
#include "kernels/axis_loop.h"

static constexpr int64_t MAX_SHIFT = 8;
static constexpr int64_t MAX_TABLE_LENGTH = 4096;

typedef struct {
    const np_shape *shape;
    uint32_t mirrored_axes;
    int64_t shifts[NNPAR_MAX_RANK];
    bool fills_zeros;
} axis_motion;

static int64_t get_source_coordinate(const axis_motion *motion, int axis, int64_t coordinate)
{
    int64_t length = motion->shape->dims[axis];
    int64_t source = np_has_axis(motion->mirrored_axes, axis) ? length - 1 - coordinate
                                                              : coordinate - motion->shifts[axis];
    if (source >= 0 && source < length) {
        return source;
    }
    return motion->fills_zeros ? -1 : (source % length + length) % length;
}

static int64_t get_source_index(const void *map, const int64_t *coordinates)
{
    const axis_motion *motion = map;
    int64_t index = 0;
    for (int axis = 0; axis < motion->shape->rank && index >= 0; axis++) {
        int64_t source = get_source_coordinate(motion, axis, coordinates[axis]);
        index = source < 0 ? -1 : index * motion->shape->dims[axis] + source;
    }
    return index;
}

static nnpar_status add_motion(np_inferrer *inferrer, const axis_motion *motion)
{
    np_axis_map map = {*motion->shape};
    for (int axis = 0; axis < map.shape.rank; axis++) {
        if (np_has_axis(motion->mirrored_axes, axis) || motion->shifts[axis] != 0) {
            int64_t *sources;
            NP_ARENA_NEW(inferrer->list.ctx, inferrer->list.arena, sources,
                         (size_t)map.shape.dims[axis]);
            for (int64_t i = 0; i < map.shape.dims[axis]; i++) {
                sources[i] = get_source_coordinate(motion, axis, i);
            }
            map.sources[axis] = sources;
        }
    }
    np_add_axis_map(&inferrer->list, &map);
    return NNPAR_OK;
}

typedef struct {
    np_probes probes;
    const float *source;
    axis_motion best; /* has no shape until one matches */
} motion_search;

static void try_motion(motion_search *search, const axis_motion *motion)
{
    if (np_match_probes(&search->probes, search->source, get_source_index, motion)) {
        search->best = *motion;
    }
}

/* Tries short shifts of `axis`, alone and together with the next axis. */
static void try_shifts(motion_search *search, const np_shape *shape, int axis, bool fills_zeros)
{
    axis_motion motion = {shape, .fills_zeros = fills_zeros};
    int64_t limit = NP_MIN(MAX_SHIFT, shape->dims[axis] / 2);
    bool has_next = axis + 1 < shape->rank;
    int64_t next_limit = has_next ? NP_MIN(MAX_SHIFT, shape->dims[axis + 1] / 2) : 0;
    for (int64_t i = 0; i <= 2 * next_limit; i++) {
        motion.shifts[axis + has_next] = i <= next_limit ? i : next_limit - i;
        for (motion.shifts[axis] = -limit; motion.shifts[axis] <= limit; motion.shifts[axis]++) {
            try_motion(search, &motion);
        }
    }
}

static nnpar_status infer_motion(np_inferrer *inferrer)
{
    const np_shape *shape = inferrer->shape;
    motion_search search = {.source = inferrer->expected};
    np_select_probes(inferrer, &search.probes);
    for (uint32_t axes = 1; axes < 1U << shape->rank; axes++) {
        try_motion(&search, &(axis_motion){shape, axes});
    }
    for (int axis = 0; axis < shape->rank; axis++) {
        axis_motion roll = {shape};
        while (++roll.shifts[axis] < shape->dims[axis]) {
            try_motion(&search, &roll);
        }
    }
    for (int axis = 0; axis < shape->rank; axis++) {
        try_shifts(&search, shape, axis, false);
        try_shifts(&search, shape, axis, true);
    }
    if (!search.best.shape) {
        return NNPAR_OK;
    }
    NP_TRY(add_motion(inferrer, &search.best));
    return np_test_last_hypothesis(inferrer);
}

/* Compares the dump's slice `index` with the model's slice `source` on the training set, until the
 * error exceeds `limit`. */
static double compare_slices(const np_inferrer *inferrer, np_lines lines, int64_t index,
                             int64_t source, double limit)
{
    double error = 0;
    for (int64_t outer = 0; outer < lines.outer && error <= limit; outer++) {
        size_t to = (size_t)((outer * lines.length + index) * lines.inner);
        size_t from = (size_t)((outer * lines.length + source) * lines.inner);
        for (size_t i = 0; i < (size_t)lines.inner && error <= limit; i++) {
            error += np_is_training_element(to + i) *
                     np_square(inferrer->actual[to + i] - inferrer->expected[from + i]);
        }
    }
    return error;
}

/* Returns the slice that matches slice `index` far better than its own, or else `index`. Of equal
 * slices, such as dead channels, one that `is_free` flags is preferred. */
static int64_t find_source_slice(const np_inferrer *inferrer, np_lines lines, int64_t index,
                                 const bool *is_free)
{
    constexpr double max_error_fraction = 0.1;
    constexpr double tie_ratio = 2;
    double own_error = compare_slices(inferrer, lines, index, index, INFINITY);
    double noise = np_square(inferrer->tolerance);
    if (own_error <= noise * sqrt((double)(lines.outer * lines.inner))) {
        return index;
    }
    double limit = max_error_fraction * own_error;
    int64_t best = index;
    for (int64_t source = 0; source < lines.length; source++) {
        double error = compare_slices(inferrer, lines, index, source, limit);
        best = error < limit ? source : best;
        limit = fmin(limit, error);
    }
    limit = tie_ratio * limit + noise;
    for (int64_t source = 0; is_free && best != index && source < lines.length; source++) {
        if (!is_free[best] && is_free[source] && source != index &&
            compare_slices(inferrer, lines, index, source, limit) <= limit) {
            best = source;
        }
    }
    return best;
}

static nnpar_status infer_table(np_inferrer *inferrer, int axis)
{
    np_lines lines = np_get_axis_lines(inferrer->shape, axis, axis + 1);
    if (lines.length < 2 || lines.length > MAX_TABLE_LENGTH ||
        lines.outer * lines.inner < NP_MIN_VALUES_PER_FIT_PARAMETER) {
        return NNPAR_OK;
    }
    int64_t worst = (int64_t)np_find_worst_element(inferrer) / lines.inner % lines.length;
    if (find_source_slice(inferrer, lines, worst, nullptr) == worst) {
        return NNPAR_OK;
    }
    int64_t *sources;
    bool is_free[MAX_TABLE_LENGTH];
    NP_ARENA_NEW(inferrer->list.ctx, inferrer->list.arena, sources, (size_t)lines.length);
    for (int64_t i = 0; i < lines.length; i++) {
        is_free[i] = find_source_slice(inferrer, lines, i, nullptr) != i;
        sources[i] = is_free[i] ? -1 : i;
    }
    for (int64_t i = 0; i < lines.length; i++) {
        sources[i] = sources[i] < 0 ? find_source_slice(inferrer, lines, i, is_free) : i;
        is_free[sources[i]] = false;
    }
    np_axis_map map = {*inferrer->shape};
    map.sources[axis] = sources;
    np_add_axis_map(&inferrer->list, &map);
    return np_test_last_hypothesis(inferrer);
}

nnpar_status np_infer_axis_map(np_inferrer *inferrer)
{
    NP_TRY(infer_motion(inferrer));
    for (int axis = 0; axis < inferrer->shape->rank && !inferrer->is_proven; axis++) {
        NP_TRY(infer_table(inferrer, axis));
    }
    return NNPAR_OK;
}

static nnpar_status add_neighboring_roll(np_inferrer *inferrer, const np_proposal *proposal,
                                         size_t index)
{
    const np_axis_map *map = proposal->candidate.hypothesis.settings;
    int axis = map->shape.rank - 1;
    axis -= !map->sources[axis];
    axis_motion roll = {&map->shape};
    roll.shifts[axis] = ((index == 0 ? 1 : -1) - map->sources[axis][0]) % map->shape.dims[axis];
    return roll.shifts[axis] == 0 ? NNPAR_OK : add_motion(inferrer, &roll);
}

nnpar_status np_propose_axis_maps(np_inferrer *inferrer, const np_site *site)
{
    const np_shape *shape = &site->tensor->shape;
    if (site->value == inferrer->check->value || site->step->op->flags & NP_UNARY) {
        return NNPAR_OK;
    }
    for (int axis = NP_MAX(shape->rank - 2, 1); axis < shape->rank; axis++) {
        NP_TRY(add_motion(inferrer, &(axis_motion){shape, 1U << axis}));
        NP_TRY(np_score_and_propose(inferrer, site, (np_proposal){NP_FAMILY_INDEX_MAP}));
        const int64_t shifts[] = {1, -1, 2, -2, 3, -3, shape->dims[axis] / 2};
        for (size_t i = 0; i < NP_COUNT(shifts) && shifts[i] < shape->dims[axis]; i++) {
            axis_motion roll = {shape};
            roll.shifts[axis] = shifts[i];
            NP_TRY(add_motion(inferrer, &roll));
            NP_TRY(np_score_and_propose(inferrer, site,
                                        (np_proposal){NP_FAMILY_INDEX_MAP,
                                                      .add_neighbor = add_neighboring_roll,
                                                      .neighbor_count = 2}));
        }
    }
    return NNPAR_OK;
}
