/* Internals of the search for common faults in an expensive region. */
#ifndef NP_COMPARE_CAUSES_SCREENING_H
#define NP_COMPARE_CAUSES_SCREENING_H

#include "compare/causes/explain.h"

#include <math.h>

/* Returns a number from 0 to 1, which is 0 if the signs differ. */
static inline double np_get_ratio_to_larger(double a, double b)
{
    return a == b ? 1 : a * b > 0 ? fmin(a / b, b / a) : 0;
}

/* sampled_scores.c: estimates `score` and `projection` of the candidates at a Conv. Those of one
 * site should be adjacent. */
nnpar_status np_estimate_scores(np_comparer *comparer, np_cause_candidate *candidates,
                                size_t count);

/* priority.c: the priority estimates a candidate's likelihood per cost of its replay. */
double np_compute_priority(const np_search *search, const np_cause_candidate *candidate);
bool np_is_candidate_plausible(const np_search *search, const np_cause_candidate *candidate);

/* Returns whether the site is an input or the first convolution. */
bool np_is_at_region_start(const np_search *search, const np_cause_candidate *candidate);

/* Returns the fraction of the plan's steps that follow the candidate's site. */
double np_estimate_replayed_fraction(const np_comparer *comparer,
                                     const np_cause_candidate *candidate);

/* Updates the priorities from index `tried_count` on by the failed replays before it. */
void np_calibrate_priorities(const np_search *search, np_cause_candidate *tier, size_t tried_count,
                             size_t count);

#endif
