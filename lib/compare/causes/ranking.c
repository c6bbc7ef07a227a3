/* Ranks hypotheses by the cosine between their change and the error backpropagated to their site.
 */
#include "compare/causes/explain.h"
#include "core/cleanup.h"

#include <math.h>
#include <stdlib.h>

static constexpr int INPUT_FAULT_RANK = 4;

/* Adds the moments of the gradient `g`, as the reference, and the change from `x` to `y`. */
static void add_change_moments(const np_vector_table *vectors, const float *g, const float *x,
                               const float *y, size_t count, np_moments *sum)
{
    size_t begin = 0;
    while (count - begin >= NP_VECTOR_BLOCK) {
        float change[NP_CACHED_RUN];
        size_t length = NP_MIN(count - begin, NP_COUNT(change));
        vectors->combine(NP_SUBTRACT, y + begin, 1, x + begin, 1, change, length);
        np_moments part = vectors->moments(g + begin, change, length);
        sum->reference += part.reference;
        sum->target += part.target;
        sum->product += part.product;
        begin += length;
    }
    for (size_t i = begin; i < count; i++) {
        sum->reference += (double)g[i] * g[i];
        sum->target += (double)(y[i] - x[i]) * (y[i] - x[i]);
        sum->product += (double)g[i] * (y[i] - x[i]);
    }
}

/* Per-channel parameters vary independently, so each channel contributes a separate cosine. */
static double compute_score(const np_comparer *comparer, np_cause_candidate *candidate,
                            const nnpar_tensor *local)
{
    const nnpar_tensor *gradient = comparer->gradients[candidate->site->index];
    const np_fit_parameters *parameters = &candidate->hypothesis.fit_parameters;
    if (!gradient || local->dtype != NNPAR_FLOAT32) {
        return 0;
    }
    const float *g = gradient->data;
    const float *x = comparer->replay_cache[candidate->site->index]->data;
    const float *y = local->data;
    size_t channels = NP_MAX(parameters->channel_count, 1);
    size_t stride = channels > 1 ? parameters->channel_stride : local->count;
    double norm = 0;
    double projection = 0;
    candidate->projection = candidate->projection_error = 0;
    for (size_t c = 0; c < channels; c++) {
        np_moments sum = {};
        for (size_t begin = c * stride; begin < local->count; begin += channels * stride) {
            add_change_moments(np_get_vector_table(comparer->ctx), g + begin, x + begin, y + begin,
                               stride, &sum);
        }
        double factor = parameters->count > 0 ? sum.product : fabs(sum.product);
        projection += sum.target > 0 ? sum.product * factor / sum.target : 0;
        norm += sum.reference;
        candidate->projection += sum.product;
        candidate->local.error += sum.target;
    }
    double cosine = copysign(sqrt(fabs(projection) / norm), projection);
    return isfinite(cosine) ? cosine : 0;
}

static void perturb_parameter(const np_fit_parameters *parameters, size_t k, double sign)
{
    size_t channels = NP_MAX(parameters->channel_count, 1);
    for (size_t c = 0; k < parameters->count && c < channels; c++) {
        parameters->values[k * channels + c] +=
            sign * (parameters->typical_scales[k] > 0 ? parameters->typical_scales[k] / 4 : 1);
    }
}

/* A fitted hypothesis initially equals the model, so it is ranked by perturbing one parameter. */
static nnpar_status replay_perturbed_site(np_comparer *comparer, np_cause_candidate *candidate,
                                          size_t parameter_index, nnpar_tensor **local)
{
    perturb_parameter(&candidate->hypothesis.fit_parameters, parameter_index, 1);
    nnpar_status status = np_replay_site(comparer, candidate, local);
    perturb_parameter(&candidate->hypothesis.fit_parameters, parameter_index, -1);
    return status;
}

/* A hypothesis that changes nothing, or can't be computed, stays unmeasured. */
static nnpar_status measure_site_change(np_comparer *comparer, np_cause_candidate *candidate,
                                        size_t parameter_index)
{
    const nnpar_node *node = candidate->site->producer;
    const nnpar_tensor *before = comparer->replay_cache[candidate->site->index];
    NP_CLEANUP(np_difference_clear) np_difference difference = {};
    NP_AUTO(tensor) *local = nullptr;
    NP_TRY(replay_perturbed_site(comparer, candidate, parameter_index, &local));
    candidate->measured = local || (node && node->output_count > 1);
    if (local && before && np_are_shapes_equal(&local->shape, &before->shape)) {
        candidate->local = (np_moments){};
        candidate->score = compute_score(comparer, candidate, local);
        /* A projection identifies a change, and saves a second pass over it. */
        if (candidate->score != 0 && isfinite(candidate->local.error) &&
            !np_is_overflow(candidate)) {
            candidate->local.product = candidate->projection;
            candidate->measured = true;
            return NNPAR_OK;
        }
        NP_TRY(np_measure_difference(comparer->ctx, before, local, &difference));
        candidate->local = difference.total;
        candidate->measured = difference.total.error > 0 || difference.nonfinite_mismatches > 0;
        if (np_is_overflow(candidate) && difference.nonfinite_mismatches > 0) {
            candidate->score = 1; /* the cosine is undefined, and such candidates are rare */
        }
    }
    return NNPAR_OK;
}

/* With two parameters, such as a Clip's bounds, either may be wrong. */
nnpar_status np_score_candidate(np_comparer *comparer, np_cause_candidate *candidate)
{
    if (candidate->is_scored) {
        return NNPAR_OK;
    }
    candidate->is_scored = true;
    NP_TRY(measure_site_change(comparer, candidate, 0));
    if (candidate->hypothesis.fit_parameters.channel_count > 0 ||
        candidate->hypothesis.fit_parameters.count != 2) {
        return NNPAR_OK;
    }
    np_cause_candidate first = *candidate;
    NP_TRY(measure_site_change(comparer, candidate, 1));
    candidate->measured |= first.measured;
    candidate->score = fmax(candidate->score, first.score);
    return NNPAR_OK;
}

int np_compare_likelihood(const void *left, const void *right)
{
    const np_cause_candidate *a = left;
    const np_cause_candidate *b = right;
    if (a->hypothesis.likelihood != b->hypothesis.likelihood) {
        return a->hypothesis.likelihood < b->hypothesis.likelihood ? -1 : 1;
    }
    if (a->score != b->score) {
        return a->score > b->score ? -1 : 1;
    }
    return (a->number > b->number) - (a->number < b->number);
}

/* Cosines at one site share a gradient, so they are comparable, but those of different sites are
 * not. Each better edit of its kind at its site therefore lowers an edit's score. `tier` is sorted
 * by score. */
static nnpar_status spread_over_sites(const np_comparer *comparer, np_cause_candidate *tier,
                                      size_t count)
{
    constexpr size_t kind_count = NP_CAUSE_NODE_ATTRIBUTE - NP_CAUSE_NODE_OPERAND + 1;
    NP_AUTO_FREE struct {
        size_t count; /* of distinct scores */
        double last_score;
    } *sites = nullptr;
    NP_NEW(comparer->ctx, sites, kind_count * comparer->feed->graph->value_count);
    for (size_t i = 0; i < count && tier[i].score > 0; i++) {
        auto site = &sites[tier[i].site->index * kind_count + tier[i].hypothesis.kind -
                           NP_CAUSE_NODE_OPERAND];
        site->count += tier[i].score != site->last_score;
        site->last_score = tier[i].score;
        tier[i].score /= (double)(site->count * site->count);
    }
    return NNPAR_OK;
}

/* Input and output faults are few and common, and often too large for a linear estimate, so they
 * rank near the front regardless of the cosine. */
nnpar_status np_rank_candidates(np_search *search, np_cause_candidate *tier, size_t count)
{
    np_comparer *comparer = search->check->comparer;
    for (size_t i = 0; i < count && !np_is_past_deadline(comparer); i++) {
        NP_TRY(np_report_progress(comparer->ctx, "ranking causes", i, count));
        NP_TRY(tier[i].measured && tier[i].site_kind == NP_AT_NODE
                   ? np_score_candidate(comparer, &tier[i])
                   : NNPAR_OK);
        /* NaN has no gradient, and its cause may be a tiny change, such as an underflow. */
        if (np_is_overflow(&tier[i]) && search->check->isolated.nonfinite_mismatches > 0) {
            tier[i].score = 1;
        }
    }
    qsort(tier, count, sizeof *tier, np_compare_likelihood);
    NP_TRY(np_is_node_edit(tier) ? spread_over_sites(comparer, tier, count) : NNPAR_OK);
    double front =
        tier[tier[0].hypothesis.likelihood == NP_FITTED ? 0 : NP_MIN(INPUT_FAULT_RANK, count - 1)]
            .score;
    for (size_t i = 0; i < count; i++) {
        tier[i].score = tier[i].site_kind == NP_AT_NODE ? tier[i].score : front;
    }
    qsort(tier, count, sizeof *tier, np_compare_likelihood);
    return NNPAR_OK;
}
