/* Proposes that a convolution or matrix product leaves out input channels or taps. */
#include "compare/causes/inference/inferrer.h"
#include "core/cleanup.h"
#include "kernels/axis_loop.h"

/* Each fitted term costs a replay. */
static constexpr int64_t MAX_FITTED_TERMS = 64;

static nnpar_status add_omitted_range(np_inferrer *inferrer, np_sum_terms terms, int64_t begin,
                                      int64_t end)
{
    bool *is_omitted;
    if (begin < 0 || end > terms.count || begin >= end || end - begin == terms.count) {
        return NNPAR_OK;
    }
    NP_ARENA_NEW(inferrer->list.ctx, inferrer->list.arena, is_omitted, (size_t)terms.count);
    for (int64_t i = begin; i < end; i++) {
        is_omitted[i] = true;
    }
    terms.is_omitted = is_omitted;
    np_add_partial_sum(&inferrer->list, &terms);
    return NNPAR_OK;
}

/* The inner end of the range moves by 1 or 2, because a dead channel changes nothing. */
static nnpar_status add_neighboring_range(np_inferrer *inferrer, const np_proposal *proposal,
                                          size_t index)
{
    static const int64_t steps[] = {1, -1, 2, -2};
    const np_sum_terms *terms = proposal->candidate.hypothesis.settings;
    int64_t count = steps[index];
    for (int64_t i = 0; i < terms->count; i++) {
        count += terms->is_omitted[i];
    }
    return terms->is_omitted[0]
               ? add_omitted_range(inferrer, *terms, 0, count)
               : add_omitted_range(inferrer, *terms, terms->count - count, terms->count);
}

/* Proposes the first or last input channels whose omission best accounts for the residual. */
static nnpar_status propose_range(np_inferrer *inferrer, const np_site *site, np_sum_terms terms,
                                  const double *projections, bool is_tail)
{
    constexpr size_t neighbor_count = 4;
    double sum = 0;
    double best_distance = inferrer->energy;
    int64_t best_count = 0;
    for (int64_t count = 1; count < terms.count; count++) {
        sum += projections[is_tail ? terms.count - count : count - 1];
        best_count = fabs(sum - inferrer->energy) < best_distance ? count : best_count;
        best_distance = fmin(best_distance, fabs(sum - inferrer->energy));
    }
    int64_t begin = is_tail ? terms.count - best_count : 0;
    NP_TRY(add_omitted_range(inferrer, terms, begin, begin + best_count));
    return best_count == 0
               ? NNPAR_OK
               : np_score_and_propose(inferrer, site,
                                      (np_proposal){NP_FAMILY_PARTIAL_SUM, 0, false,
                                                    add_neighboring_range, neighbor_count});
}

static nnpar_status propose_ranges(np_inferrer *inferrer, const np_site *site,
                                   const nnpar_tensor *x, np_sum_terms terms)
{
    NP_AUTO(tensor) *gradient = nullptr;
    NP_AUTO_FREE double *projections = nullptr;
    NP_TRY(np_backpropagate_to_input(inferrer, site, site->gradient, &gradient));
    if (!gradient) {
        return NNPAR_OK;
    }
    NP_NEW(inferrer->list.ctx, projections, (size_t)terms.count);
    size_t stride = (size_t)np_get_axis_lines(&x->shape, terms.begin, terms.end).inner;
    for (size_t begin = 0; begin < x->count; begin += stride) {
        double *projection = &projections[begin / stride % (size_t)terms.count];
        for (size_t i = begin; i < begin + stride; i++) {
            *projection -= (double)((const float *)gradient->data)[i] * ((const float *)x->data)[i];
        }
    }
    NP_TRY(propose_range(inferrer, site, terms, projections, true));
    return propose_range(inferrer, site, terms, projections, false);
}

/* Fits a gain for each term, and proposes to omit those near 0 if the others are near 1. */
static nnpar_status propose_any_terms(np_inferrer *inferrer, const np_site *site,
                                      np_sum_terms terms)
{
    constexpr double max_deviation = 0.25;
    np_cause_candidate candidate;
    bool *is_omitted;
    if (inferrer->search->uses_ranking || terms.count < 2 || terms.count > MAX_FITTED_TERMS) {
        return NNPAR_OK;
    }
    np_add_partial_sum(&inferrer->list, &terms);
    NP_TRY(np_take_hypothesis(inferrer, site->value, &candidate));
    NP_TRY(np_fit_to_training_set(inferrer, &candidate));
    NP_ARENA_NEW(inferrer->list.ctx, inferrer->list.arena, is_omitted, (size_t)terms.count);
    int64_t omitted_count = 0;
    for (int64_t i = 0; i < terms.count; i++) {
        is_omitted[i] = fabs(candidate.hypothesis.fit_parameters.values[i]) < max_deviation;
        omitted_count += is_omitted[i];
    }
    if (omitted_count == 0 || omitted_count == terms.count) {
        return NNPAR_OK;
    }
    terms.is_omitted = is_omitted;
    np_add_partial_sum(&inferrer->list, &terms);
    return np_score_and_propose(inferrer, site, (np_proposal){NP_FAMILY_PARTIAL_SUM});
}

nnpar_status np_propose_partial_sums(np_inferrer *inferrer, const np_site *site)
{
    const np_op *op = site->step->op;
    bool is_conv = np_op_has_type(op, "Conv ConvTranspose");
    if (!is_conv && !np_op_has_type(op, "Gemm MatMul")) {
        return NNPAR_OK;
    }
    const nnpar_tensor *x = inferrer->comparer->replay_cache[site->step->reads[0]->index];
    const nnpar_tensor *weights = inferrer->comparer->replay_cache[site->step->reads[1]->index];
    if (!x || !weights || x->dtype != NNPAR_FLOAT32 || x->shape.rank < 2) {
        return NNPAR_OK;
    }
    int axis = is_conv ? 1 : x->shape.rank - 1;
    int rank = weights->shape.rank;
    np_sum_terms channels = {0, axis, axis + 1, x->shape.dims[axis]};
    np_sum_terms taps = {1, 2, rank, np_shape_multiply_dims(&weights->shape, 2, rank)};
    NP_TRY(propose_ranges(inferrer, site, x, channels));
    NP_TRY(propose_any_terms(inferrer, site, channels));
    return is_conv ? propose_any_terms(inferrer, site, taps) : NNPAR_OK;
}

nnpar_status np_enumerate_partial_sums(np_inferrer *inferrer, const np_site *site)
{
    const nnpar_tensor *x = np_op_has_type(site->step->op, "Conv")
                                ? inferrer->comparer->replay_cache[site->step->reads[0]->index]
                                : nullptr;
    int64_t channel_count = x ? x->shape.dims[1] : 0;
    for (int64_t count = 1; count <= NP_MAX_ENUMERATED_CHANNELS && count < channel_count; count++) {
        NP_TRY(add_omitted_range(inferrer, (np_sum_terms){0, 1, 2, channel_count},
                                 channel_count - count, channel_count));
        NP_TRY(np_score_and_propose(inferrer, site, (np_proposal){NP_FAMILY_PARTIAL_SUM}));
    }
    return NNPAR_OK;
}
