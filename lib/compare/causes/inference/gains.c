/* Infers a gain and an offset, for the whole tensor or for each channel. */
#include "compare/causes/inference/inferrer.h"
#include "core/cleanup.h"
#include "kernels/axis_loop.h"

/* Each parameter of a proposal costs a replay. */
static constexpr int64_t MAX_PROPOSED_CHANNELS = 128;

static np_lines get_channel_lines(const np_shape *shape, int axis)
{
    return axis < 0 ? (np_lines){1, 1, np_shape_count_elements(shape)}
                    : np_get_axis_lines(shape, axis, axis + 1);
}

/* Skips the ends of the dump's range, where an activation or a quantizer may have clipped it. */
static void sum_channels(const np_inferrer *inferrer, np_lines lines, np_regression *sums)
{
    np_range range = np_measure_range(inferrer->check->dumped);
    for (size_t begin = 0; begin < inferrer->count; begin += (size_t)lines.inner) {
        np_regression *channel = &sums[(int64_t)begin / lines.inner % lines.length];
        for (size_t i = begin; i < begin + (size_t)lines.inner; i++) {
            float y = inferrer->actual[i];
            if (np_is_training_element(i) && y > range.min && y < range.max) {
                np_add_observation(channel, inferrer->expected[i], y);
            }
        }
    }
}

/* Returns the residual sum of squares. A channel without signal keeps a gain of 1. */
static double solve_channel(const np_inferrer *inferrer, np_affine affine,
                            const np_regression *sums, np_segment *line)
{
    *line = (np_segment){.slope = 1};
    if (affine.has_gain && affine.has_offset) {
        *line = np_fit_line(sums);
    } else if (affine.has_gain && sums->xx > np_square(inferrer->tolerance)) {
        line->slope = sums->xy / sums->xx;
    } else if (affine.has_offset && sums->count > 0) {
        line->intercept = (sums->y - sums->x) / sums->count;
    }
    return np_get_line_error(sums, *line);
}

static nnpar_status infer_on_axis(np_inferrer *inferrer, int axis)
{
    constexpr double max_error_fraction = 0.4;
    const np_affine forms[] = {{axis, true, false}, {axis, false, true}, {axis, true, true}};
    np_lines lines = get_channel_lines(inferrer->shape, axis);
    size_t count = (size_t)lines.length;
    NP_AUTO_FREE np_regression *sums = nullptr;
    NP_AUTO_FREE double *values = nullptr;
    if (inferrer->is_proven || lines.outer * lines.inner < NP_MIN_VALUES_PER_FIT_PARAMETER) {
        return NNPAR_OK;
    }
    NP_NEW(inferrer->list.ctx, sums, count);
    NP_NEW(inferrer->list.ctx, values, 2 * count);
    sum_channels(inferrer, lines, sums);
    for (size_t i = 0; i < NP_COUNT(forms); i++) {
        double error = 0;
        double original_error = 0;
        for (size_t c = 0; c < count; c++) {
            np_segment line;
            error += solve_channel(inferrer, forms[i], &sums[c], &line);
            original_error += np_get_line_error(&sums[c], (np_segment){.slope = 1});
            values[c] = forms[i].has_gain ? line.slope : line.intercept;
            values[count + c] = line.intercept;
        }
        if (error < max_error_fraction * original_error) {
            np_add_affine(&inferrer->list, forms[i], inferrer->shape, values);
            NP_TRY(np_test_last_hypothesis(inferrer));
        }
    }
    return NNPAR_OK;
}

nnpar_status np_infer_affine(np_inferrer *inferrer)
{
    int rank = inferrer->shape->rank;
    if (np_is_near_data_statistics(inferrer->comparer, inferrer->check->value)) {
        return NNPAR_OK;
    }
    NP_TRY(infer_on_axis(inferrer, -1));
    NP_TRY(rank > 1 ? infer_on_axis(inferrer, 1) : NNPAR_OK);
    return rank == 3 ? infer_on_axis(inferrer, 2) : NNPAR_OK;
}

/* Starts from the steepest descent, with the length that accounts for the residual. */
static nnpar_status propose_affine(np_inferrer *inferrer, const np_site *site, np_affine affine)
{
    np_lines lines = get_channel_lines(&site->tensor->shape, affine.axis);
    const float *x = site->tensor->data;
    const float *g = site->gradient->data;
    double values[MAX_PROPOSED_CHANNELS] = {};
    double norms[MAX_PROPOSED_CHANNELS] = {};
    for (size_t begin = 0; begin < site->tensor->count; begin += (size_t)lines.inner) {
        int64_t c = (int64_t)begin / lines.inner % lines.length;
        for (size_t i = begin; i < begin + (size_t)lines.inner; i++) {
            double change = affine.has_gain ? x[i] : 1;
            values[c] += g[i] * change;
            norms[c] += np_square(change);
        }
    }
    double projection = 0;
    for (int64_t c = 0; c < lines.length; c++) {
        projection += norms[c] > 0 ? np_square(values[c]) / norms[c] : 0;
    }
    for (int64_t c = 0; c < lines.length; c++) {
        double change = norms[c] > 0 ? values[c] / norms[c] * inferrer->energy / projection : 0;
        values[c] = affine.has_gain ? 1 + fmin(fmax(change, -0.75), 1) : change;
    }
    np_add_affine(&inferrer->list, affine, &site->tensor->shape, values);
    return np_propose(inferrer, site, (np_proposal){NP_FAMILY_AFFINE, sqrt(projection), true});
}

/* The catalog fits the gains of a layer with weights, and a gain commutes with a rectifier. */
nnpar_status np_propose_affines(np_inferrer *inferrer, const np_site *site)
{
    const np_shape *shape = &site->tensor->shape;
    if (site->value == inferrer->check->value ||
        site->step->op->flags & (NP_WEIGHTED_LAYER | NP_RECTIFIER) ||
        np_is_near_data_statistics(inferrer->comparer, site->value)) {
        return NNPAR_OK;
    }
    bool has_channels = shape->rank > 2 && shape->dims[1] <= MAX_PROPOSED_CHANNELS &&
                        (int64_t)NP_MIN(site->tensor->count, inferrer->count) >=
                            shape->dims[1] * NP_MIN_VALUES_PER_FIT_PARAMETER;
    NP_TRY(propose_affine(inferrer, site, (np_affine){has_channels ? 1 : -1, true, false}));
    return propose_affine(inferrer, site, (np_affine){has_channels ? 1 : -1, false, true});
}
