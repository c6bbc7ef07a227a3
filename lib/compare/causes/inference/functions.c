/* Proposes a knee in a node's result, and a lookup table in place of its function, from histograms
 * of the gradient over the values. */
#include "compare/causes/inference/inferrer.h"
#include "core/cleanup.h"

/* Each bin regresses the gradient y on the value x. */
static void fill_histogram(const nnpar_tensor *values, const nnpar_tensor *gradient, np_range range,
                           np_regression *bins, size_t bin_count)
{
    const float *x = values->data;
    const float *g = gradient->data;
    double bins_per_unit = (double)bin_count / (range.max - range.min);
    for (size_t i = 0; i < values->count; i++) {
        size_t bin = (size_t)((x[i] - range.min) * bins_per_unit);
        np_add_observation(&bins[NP_MIN(bin, bin_count - 1)], x[i], g[i]);
    }
}

static bool is_range_usable(np_range range)
{
    return range.min < range.max && range.nan_count + range.inf_count == 0;
}

static constexpr size_t KNEE_BINS = 128;

static nnpar_status propose_knee(np_inferrer *inferrer, const np_site *site, np_range range,
                                 const np_regression *bins, bool is_upper)
{
    np_regression sums = {};
    np_segment best = {};
    double best_score = 0;
    for (size_t i = 0; i + 1 < KNEE_BINS; i++) {
        size_t bin = is_upper ? KNEE_BINS - 1 - i : i;
        double knot = range.min + (range.max - range.min) * (double)(bin + !is_upper) / KNEE_BINS;
        sums =
            (np_regression){sums.count + bins[bin].count, sums.x + bins[bin].x,
                            sums.y + bins[bin].y, sums.xx + bins[bin].xx, sums.xy + bins[bin].xy};
        double projection = sums.xy - knot * sums.y;
        double score =
            fabs(projection) / sqrt(sums.xx - 2 * knot * sums.x + sums.count * knot * knot);
        if (sums.count >= (int)NP_MIN_VALUES_PER_FIT_PARAMETER && score > best_score) {
            best = (np_segment){knot, fmin(fmax(1 + inferrer->energy / projection, 0), 4)};
            best_score = score;
        }
    }
    np_add_knee(&inferrer->list, is_upper, best.start, best.slope);
    return np_propose(inferrer, site, (np_proposal){NP_FAMILY_KNEE, best_score, true});
}

nnpar_status np_propose_knees(np_inferrer *inferrer, const np_site *site)
{
    np_range range = np_measure_range(site->tensor);
    np_regression bins[KNEE_BINS] = {};
    if (!is_range_usable(range)) {
        return NNPAR_OK;
    }
    fill_histogram(site->tensor, site->gradient, range, bins, KNEE_BINS);
    NP_TRY(propose_knee(inferrer, site, range, bins, true));
    return propose_knee(inferrer, site, range, bins, false);
}

/* The input is rounded down, to nearest or up, or to the middle of its interval. */
static const np_lookup_table tables[] = {{0, 0}, {0.5, 0}, {0, 0.5}, {0, 1}};

/* The first neighbors are the other tables. The rest change the step by ever smaller fractions. */
static nnpar_status add_neighboring_table(np_inferrer *inferrer, const np_proposal *proposal,
                                          size_t index)
{
    constexpr int first_exponent = -6;
    const np_fault_hypothesis *hypothesis = &proposal->candidate.hypothesis;
    np_lookup_table table = *(const np_lookup_table *)hypothesis->settings;
    double step = hypothesis->fit_parameters.values[0];
    if (index < NP_COUNT(tables)) {
        table = tables[index];
    } else {
        index -= NP_COUNT(tables);
        step *= 1 + ldexp(index % 2 ? -1 : 1, first_exponent - (int)(index / 2));
    }
    np_add_lookup_table(&inferrer->list, table, step);
    return NNPAR_OK;
}

/* The rounding error is a sawtooth of the input. Returns its correlation with the gradient. */
static double correlate_sawtooth(const np_regression *bins, size_t bin_count, double step,
                                 double phase)
{
    double sum = 0;
    for (const np_regression *bin = bins; bin < bins + bin_count; bin++) {
        if (bin->count > 0) {
            double position = bin->x / (bin->count * step) + phase;
            sum += bin->y * (0.5 - (position - floor(position)));
        }
    }
    return sum;
}

static nnpar_status propose_table(np_inferrer *inferrer, const np_site *site, np_range range,
                                  const np_regression *bins, size_t bin_count)
{
    constexpr double min_bins_per_step = 3;
    constexpr size_t neighbor_count = NP_COUNT(tables) + (size_t)2 * 19;
    double width = range.max - range.min;
    double extent = fmax(range.max, -range.min);
    double best_sum = 0;
    double best_step = 0;
    size_t best_table = 0;
    double used_count = 0; /* a quantized input leaves bins empty, and a finer step would alias */
    for (size_t i = 0; i < bin_count; i++) {
        used_count += bins[i].count > 0;
    }
    double step = fmax(width, extent / 4) * min_bins_per_step / used_count;
    while (step < width / 2) {
        for (size_t i = 0; i < 2; i++) {
            double sum = correlate_sawtooth(bins, bin_count, step, tables[i].phase);
            best_step = sum > best_sum ? step : best_step;
            best_table = sum > best_sum ? i : best_table;
            best_sum = fmax(sum, best_sum);
        }
        step *= 1 + step / extent / 4;
    }
    for (size_t i = 0; i < NP_COUNT(tables) && best_step > 0; i++) {
        if (tables[i].phase == tables[best_table].phase) {
            np_add_lookup_table(&inferrer->list, tables[i], best_step);
            NP_TRY(np_score_and_propose(inferrer, site,
                                        (np_proposal){NP_FAMILY_LOOKUP_TABLE, 0, false,
                                                      add_neighboring_table, neighbor_count}));
        }
    }
    return NNPAR_OK;
}

nnpar_status np_propose_lookup_table(np_inferrer *inferrer, const np_site *site)
{
    const np_op *op = site->step->op;
    if (!(op->flags & NP_UNARY) || op->flags & NP_RECTIFIER) {
        return NNPAR_OK;
    }
    size_t bin_count = inferrer->search->uses_ranking ? 512 : 2048;
    const nnpar_tensor *x = inferrer->comparer->replay_cache[site->step->reads[0]->index];
    NP_AUTO(tensor) *gradient = nullptr;
    NP_AUTO_FREE np_regression *bins = nullptr;
    if (!x || x->dtype != NNPAR_FLOAT32) {
        return NNPAR_OK;
    }
    np_range range = np_measure_range(x);
    NP_TRY(np_backpropagate_to_input(inferrer, site, site->gradient, &gradient));
    if (!gradient || !is_range_usable(range)) {
        return NNPAR_OK;
    }
    NP_NEW(inferrer->list.ctx, bins, bin_count);
    fill_histogram(x, gradient, range, bins, bin_count);
    return propose_table(inferrer, site, range, bins, bin_count);
}
