/* Refines a proposal on the training set: its continuous parameters by a fit, and its discrete ones
 * by local search. */
#include "compare/causes/gauss_newton.h"
#include "compare/causes/inference/inferrer.h"
#include "core/cleanup.h"

/* Relative to the dump's energy, this is the rounding of float32. */
static constexpr double exact_error_ratio = 1e-14;

nnpar_status np_replay_candidate(np_inferrer *inferrer, const np_cause_candidate *candidate,
                                 nnpar_tensor **out)
{
    NP_AUTO(tensor) *replayed = nullptr;
    np_tensor_replace(out, nullptr);
    if (inferrer->remaining_replays == 0 || np_is_past_deadline(inferrer->comparer)) {
        return NNPAR_OK;
    }
    inferrer->remaining_replays--;
    inferrer->search->replays++;
    NP_TRY(np_replay_hypothesis(inferrer->comparer, candidate, inferrer->check->value, &replayed));
    return replayed && np_are_shapes_equal(&replayed->shape, inferrer->shape)
               ? np_saturate(inferrer->check, replayed, out)
               : NNPAR_OK;
}

double np_measure_training_error(const np_inferrer *inferrer, const nnpar_tensor *replayed)
{
    double error = 0;
    for (size_t i = 0; replayed && i < inferrer->count; i++) {
        error += np_is_training_element(i) *
                 np_square(((const float *)replayed->data)[i] - inferrer->actual[i]);
    }
    return replayed && isfinite(error) ? error : INFINITY;
}

size_t np_sample_training_set(size_t element_count, size_t *indices, size_t capacity)
{
    size_t interval = NP_MAX((element_count + capacity - 1) / capacity, 2);
    size_t count = 0;
    for (size_t i = 0, next = 0; i < element_count && count < capacity; i++) {
        if (np_is_training_element(i) && (i >= next || interval == 2)) {
            indices[count++] = i;
            next += interval;
        }
    }
    return count;
}

static bool is_exact(const np_inferrer *inferrer, double error)
{
    return error <= exact_error_ratio * inferrer->check->isolated.total.target;
}

static nnpar_status replay_fit(void *inferrer, const np_cause_candidate *candidate,
                               nnpar_tensor **out)
{
    return np_replay_candidate(inferrer, candidate, out);
}

/* A proposal starts near its optimum, and the replays are limited, so the Jacobian is recomputed
 * only while the error falls steeply. */
nnpar_status np_fit_to_training_set(np_inferrer *inferrer, np_cause_candidate *candidate)
{
    np_fit_options options = {
        replay_fit,          inferrer,     np_is_training_element, .first_perturbation = 0.02,
        .min_first_gain = 4, .min_gain = 4};
    return np_run_gauss_newton(inferrer->check, candidate, &options);
}

static nnpar_status measure_candidate(np_inferrer *inferrer, const np_cause_candidate *candidate,
                                      double *error)
{
    NP_AUTO(tensor) *replayed = nullptr;
    NP_TRY(np_replay_candidate(inferrer, candidate, &replayed));
    *error = np_measure_training_error(inferrer, replayed);
    return NNPAR_OK;
}

/* A neighbor that lowers the error is adopted, and the same step is tried again. */
static nnpar_status visit_neighbors(np_inferrer *inferrer, np_proposal *proposal, double *error)
{
    for (size_t index = 0; index < proposal->neighbor_count && *error > 0;) {
        np_cause_candidate neighbor;
        double neighbor_error = INFINITY;
        NP_TRY(proposal->add_neighbor(inferrer, proposal, index));
        NP_TRY(inferrer->list.status);
        if (inferrer->list.count > 0) {
            NP_TRY(np_take_hypothesis(inferrer, proposal->candidate.site, &neighbor));
            NP_TRY(measure_candidate(inferrer, &neighbor, &neighbor_error));
        }
        if (neighbor_error < *error) {
            proposal->candidate = neighbor;
            *error = neighbor_error;
        } else {
            index++;
        }
    }
    return NNPAR_OK;
}

nnpar_status np_refine_proposal(np_inferrer *inferrer, np_proposal *proposal, double *error)
{
    constexpr int max_passes = 4;
    constexpr double min_pass_gain = 1.3;
    for (int pass = 0; pass < max_passes; pass++) {
        NP_TRY(proposal->is_continuous ? np_fit_to_training_set(inferrer, &proposal->candidate)
                                       : NNPAR_OK);
        NP_TRY(measure_candidate(inferrer, &proposal->candidate, error));
        double before = *error;
        NP_TRY(is_exact(inferrer, before) ? NNPAR_OK : visit_neighbors(inferrer, proposal, error));
        if (*error == before || (!proposal->is_continuous && *error * min_pass_gain > before)) {
            break;
        }
    }
    *error = sqrt(*error / np_measure_training_error(inferrer, inferrer->check->recomputed));
    return NNPAR_OK;
}
