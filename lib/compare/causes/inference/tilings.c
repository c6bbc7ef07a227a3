/* Proposes that a Conv runs in tiles without overlap. The gradient then peaks at their boundaries.
 */
#include "compare/causes/inference/inferrer.h"
#include "core/cleanup.h"
#include "kernels/axis_loop.h"

static constexpr int64_t MAX_TILES = 64;
/* A tile spans at least a common window. */
static constexpr int64_t MIN_TILE_SIZE = 3;

typedef struct {
    int64_t input_length;
    int64_t length;
    double *energies; /* of the gradient in each slice, relative to the mean */
    int64_t reach;    /* of a window, on each side of its center */
} profile;

/* Returns the excess energy on both sides of the boundaries, as a z-score without its constant. */
static double score_tiling(const profile *axis, np_tiling_rule rule, int64_t number)
{
    int64_t stride = (axis->input_length + axis->length - 1) / axis->length;
    double excess = 0;
    int64_t count = 0;
    for (int64_t tile = 1; tile <= MAX_TILES; tile++) {
        int64_t start = np_get_tile_start(rule, number, axis->input_length, tile);
        if (start == axis->input_length) {
            return count > 0 ? excess / sqrt((double)count) : 0;
        }
        int64_t index = NP_MIN(NP_MAX((start + stride - 1) / stride, 1), axis->length - 1);
        int64_t reach = NP_MAX(axis->reach / stride, 1);
        for (int64_t i = NP_MAX(index - reach, 0); i < NP_MIN(index + reach, axis->length); i++) {
            excess += axis->energies[i] - 1;
        }
        count++;
    }
    return 0;
}

static nnpar_status find_axis_tiling(np_inferrer *inferrer, const np_site *site, int axis,
                                     int64_t input_length, int64_t reach, np_tiling *tiling)
{
    constexpr double min_score = 0.25;
    np_lines lines = np_get_axis_lines(&site->tensor->shape, axis, axis + 1);
    NP_AUTO_FREE double *energies = nullptr;
    NP_NEW(inferrer->list.ctx, energies, (size_t)lines.length);
    const float *g = site->gradient->data;
    double factor = (double)lines.length / np_square(site->gradient_norm);
    for (int64_t outer = 0; outer < lines.outer; outer++) {
        for (int64_t index = 0; index < lines.length; index++) {
            for (int64_t i = 0; i < lines.inner; i++) {
                energies[index] += factor * np_square(*g++);
            }
        }
    }
    double best = min_score;
    for (np_tiling_rule rule = NP_TILING_BY_SIZE; rule < NP_TILING_RULE_COUNT; rule++) {
        bool is_size = rule == NP_TILING_BY_SIZE;
        int64_t last = is_size ? input_length - 1 : input_length / MIN_TILE_SIZE;
        for (int64_t number = is_size ? MIN_TILE_SIZE : 2; number <= last; number++) {
            double score =
                score_tiling(&(profile){input_length, lines.length, energies, reach}, rule, number);
            if (score > best) {
                best = score;
                tiling->rules[axis - 2] = rule;
                tiling->numbers[axis - 2] = number;
            }
        }
    }
    return NNPAR_OK;
}

static const np_shape *get_input_shape(const np_inferrer *inferrer, const nnpar_value *site)
{
    return &inferrer->comparer->replay_cache[site->producer->inputs[0]->index]->shape;
}

static constexpr size_t NEIGHBORS_PER_AXIS = 8;

/* The gradient is blurred, and a boundary may have little effect, so on each tiled axis the
 * neighbors are the nearest sizes, and the nearest counts under each rule. */
static nnpar_status add_neighboring_tiling(np_inferrer *inferrer, const np_proposal *proposal,
                                           size_t index)
{
    np_tiling tiling = *(const np_tiling *)proposal->candidate.hypothesis.settings;
    const np_shape *shape = get_input_shape(inferrer, proposal->candidate.site);
    size_t k = index / NEIGHBORS_PER_AXIS;
    int64_t step = (int64_t)(index % NEIGHBORS_PER_AXIS);
    if (tiling.rules[k] == NP_TILING_NONE) {
        return NNPAR_OK;
    }
    int64_t length = shape->dims[2 + k];
    int64_t size = np_get_tile_start(tiling.rules[k], tiling.numbers[k], length, 1);
    int64_t count = (length + NP_MIN(size, length - size) / 2) / NP_MIN(size, length - size);
    tiling.rules[k] = step < 2   ? NP_TILING_BY_SIZE
                      : step < 5 ? NP_TILING_LONGER_FIRST
                                 : NP_TILING_ROUNDED_DOWN;
    tiling.numbers[k] = step < 2 ? size + 2 * step - 1 : count + step % 3 - 1;
    size = tiling.numbers[k] > 0 ? np_get_tile_start(tiling.rules[k], tiling.numbers[k], length, 1)
                                 : 0;
    if (size >= MIN_TILE_SIZE && size < length) {
        np_add_tiled_conv(&inferrer->list, &tiling, shape);
    }
    return NNPAR_OK;
}

static nnpar_status propose_tiling(np_inferrer *inferrer, const np_site *site,
                                   const np_tiling *tiling)
{
    np_add_tiled_conv(&inferrer->list, tiling, get_input_shape(inferrer, site->value));
    return np_score_and_propose(inferrer, site,
                                (np_proposal){NP_FAMILY_TILING, 0, false, add_neighboring_tiling,
                                              NNPAR_MAX_SPATIAL * NEIGHBORS_PER_AXIS});
}

/* Where the windows around a few boundaries cover the axis, the gradient has no peaks. An
 * enumeration proposes these tilings for any window. */
static nnpar_status propose_wide_window_tilings(np_inferrer *inferrer, const np_site *site,
                                                int axis, int64_t reach)
{
    constexpr int64_t max_tile_count = 4;
    int64_t length = get_input_shape(inferrer, site->value)->dims[axis];
    for (int64_t count = 2; count <= max_tile_count; count++) {
        np_tiling tiling = {};
        tiling.rules[axis - 2] = NP_TILING_LONGER_FIRST;
        tiling.numbers[axis - 2] = count;
        int64_t size = length / count;
        if (size >= NP_MAX(reach, MIN_TILE_SIZE) &&
            (size <= 3 * reach || inferrer->enumeration_limit > 0)) {
            NP_TRY(propose_tiling(inferrer, site, &tiling));
        }
    }
    return NNPAR_OK;
}

nnpar_status np_propose_tilings(np_inferrer *inferrer, const np_site *site)
{
    if (!np_op_has_type(site->step->op, "Conv")) {
        return NNPAR_OK;
    }
    const np_shape *shape = get_input_shape(inferrer, site->value);
    const nnpar_tensor *weights = inferrer->comparer->replay_cache[site->step->reads[1]->index];
    const nnpar_attribute *dilations = nnpar_node_find_attribute(site->step->node, "dilations");
    np_tiling combined = {};
    int tiled_count = 0;
    for (int axis = 2; axis < shape->rank; axis++) {
        np_tiling single = {};
        if (weights->shape.dims[axis] > 1 && site->tensor->shape.dims[axis] > 1) {
            int64_t reach =
                weights->shape.dims[axis] / 2 * (dilations ? dilations->ints[axis - 2] : 1);
            NP_TRY(find_axis_tiling(inferrer, site, axis, shape->dims[axis], reach, &single));
            NP_TRY(propose_wide_window_tilings(inferrer, site, axis, reach));
        }
        combined.rules[axis - 2] = single.rules[axis - 2];
        combined.numbers[axis - 2] = single.numbers[axis - 2];
        if (single.rules[axis - 2] != NP_TILING_NONE) {
            tiled_count++;
            NP_TRY(propose_tiling(inferrer, site, &single));
        }
    }
    return tiled_count > 1 ? propose_tiling(inferrer, site, &combined) : NNPAR_OK;
}
