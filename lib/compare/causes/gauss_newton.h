/* Minimizes the error of a replay against the dump, over a hypothesis's fit parameters. */
#ifndef NP_COMPARE_CAUSES_GAUSS_NEWTON_H
#define NP_COMPARE_CAUSES_GAUSS_NEWTON_H

#include "compare/replay/replay_cache.h"

/* Leaves `*out` NULL if the replay fails, or has another dtype or shape than the dump. */
typedef nnpar_status np_fit_replay_callback(void *user_data, const np_cause_candidate *candidate,
                                            nnpar_tensor **out);

typedef struct np_fit_options {
    np_fit_replay_callback *replay;
    void *user_data;
    /* Selects the elements that may determine the fit. If NULL, a quarter of the deviating elements
     * is held out. */
    bool (*is_training_element)(size_t index);
    /* If not 0, each dumped channel depends only on its own parameters, and has runs of this many
     * contiguous elements. The channels are then perturbed together, and solved separately. */
    size_t channel_stride;
    double first_perturbation; /* relative to a parameter's typical scale */
    /* The factors by which the first Jacobian, and each later one, must reduce the squared error
     * for the iteration to continue. */
    double min_first_gain;
    double min_gain;
} np_fit_options;

nnpar_status np_run_gauss_newton(const np_layer_check *check, np_cause_candidate *candidate,
                                 const np_fit_options *options);

#endif
