/* Predicts from the gradient which hypothesis reproduces the dump.
 *
 * To first order, the projection of the true fault's change on the gradient is the residual's
 * energy, and its change of the output is parallel to the residual. The cosine with the gradient at
 * its site is only proportional to that cosine at the output. */
#include "compare/causes/screening.h"

/* Returns the projection nearest to the true fault's that the sampling error allows. */
static double get_best_case_projection(const np_search *search, const np_cause_candidate *candidate)
{
    double margin = 2.5 * candidate->projection_error;
    return fmin(fmax(search->check->isolated.total.error, candidate->projection - margin),
                candidate->projection + margin);
}

static double get_best_case_cosine(const np_search *search, const np_cause_candidate *candidate)
{
    return candidate->projection != 0 ? candidate->score / candidate->projection *
                                            get_best_case_projection(search, candidate)
                                      : 0;
}

static double get_agreement(const np_search *search, const np_cause_candidate *candidate)
{
    return np_get_ratio_to_larger(get_best_case_projection(search, candidate),
                                  search->check->isolated.total.error);
}

bool np_is_at_region_start(const np_search *search, const np_cause_candidate *candidate)
{
    const np_comparer *comparer = search->check->comparer;
    for (size_t i = 0; i < comparer->region.step_count && candidate->site_kind == NP_AT_NODE; i++) {
        const nnpar_node *node = comparer->plan.steps[comparer->region.steps[i]].node;
        if (np_node_type_has_flag(node, NP_CONVOLUTION)) {
            return node == candidate->site->producer;
        }
    }
    return candidate->site_kind == NP_AT_INPUT;
}

/* An input fault that is too large for a linear estimate gives a large error. */
static bool may_be_large_input_fault(const np_search *search, const np_cause_candidate *candidate)
{
    return candidate->site_kind == NP_AT_INPUT &&
           np_get_unexplained_error(search->check) > NP_LARGE_ERROR;
}

double np_compute_priority(const np_search *search, const np_cause_candidate *candidate)
{
    /* Output faults cost nothing to replay. Overflows are rare, and have no gradient. */
    if (candidate->site_kind == NP_AT_OUTPUT_DECODING ||
        (np_is_overflow(candidate) && search->check->isolated.nonfinite_mismatches > 0)) {
        return INFINITY;
    }
    double cosine = fmax(get_best_case_cosine(search, candidate), 0);
    /* A calibrated cosine is more reliable, so it has more weight. */
    double factor =
        candidate->cosine_gain > 0 ? pow(fmin(cosine * candidate->cosine_gain, 1), 2) : cosine;
    /* Input faults are common, and their cosine is mostly noise if they are large. */
    factor = may_be_large_input_fault(search, candidate) ? fmax(factor, 0.5) : factor;
    double cost = 0.1 + np_estimate_replayed_fraction(search->check->comparer, candidate);
    /* Behind many nonlinear layers, the true projection is often off by a factor of 3. */
    return factor * pow(get_agreement(search, candidate), 1.5) / cost;
}

bool np_is_candidate_plausible(const np_search *search, const np_cause_candidate *candidate)
{
    constexpr double min_cosine = 0.002;
    constexpr double min_agreement = 0.05;
    return candidate->site_kind == NP_AT_OUTPUT_DECODING ||
           (np_get_unexplained_error(search->check) > NP_LARGE_ERROR &&
            np_is_at_region_start(search, candidate)) ||
           (get_best_case_cosine(search, candidate) > min_cosine &&
            get_agreement(search, candidate) > min_agreement);
}

double np_estimate_replayed_fraction(const np_comparer *comparer,
                                     const np_cause_candidate *candidate)
{
    const nnpar_node *node = candidate->site->producer;
    size_t index = node ? comparer->step_of_node[node->index] : 0;
    return 1 - (double)index / (double)comparer->plan.step_count;
}

/* Returns the logarithm of a replayed candidate's cosine at the output over that at its site. It is
 * not finite if the replay doesn't tell. */
static double measure_log_gain(const np_search *search, const np_cause_candidate *tried)
{
    double projection = tried->projection / search->check->isolated.total.error;
    double error = tried->error / np_get_unexplained_error(search->check);
    double change = sqrt(error * error + 2 * projection - 1); /* by the law of cosines */
    return tried->site_kind == NP_AT_NODE ? log(projection / change / tried->score) : NAN;
}

/* The gain grows towards the input. It is interpolated between the replayed sites, on top of a
 * typical trend. */
void np_calibrate_priorities(const np_search *search, np_cause_candidate *tier, size_t tried_count,
                             size_t count)
{
    constexpr double typical_log_growth = 2; /* from the output to the input */
    constexpr double min_distance = 0.02;
    const np_comparer *comparer = search->check->comparer;
    for (size_t i = tried_count; i < count; i++) {
        double sum = 0;
        double weight_sum = 0;
        for (size_t k = 0; k < tried_count && np_is_candidate_plausible(search, &tier[i]); k++) {
            double log_gain = measure_log_gain(search, &tier[k]);
            double distance = np_estimate_replayed_fraction(comparer, &tier[i]) -
                              np_estimate_replayed_fraction(comparer, &tier[k]);
            if (isfinite(log_gain)) {
                double weight = 1 / (min_distance * min_distance + distance * distance);
                sum += weight * (log_gain + typical_log_growth * distance);
                weight_sum += weight;
            }
        }
        if (weight_sum > 0 && isfinite(tier[i].priority)) {
            tier[i].cosine_gain = exp(sum / weight_sum);
            tier[i].priority = np_compute_priority(search, &tier[i]);
        }
    }
}
