/* An output that deviates in an expensive region may have a fault, or the noise of a number format
 * that it doesn't show. Excluding all formats takes more replays than proving a common fault, so
 * that is tried first. The work is bounded by a count, because the verdict depends on it. */
#include "compare/causes/explain.h"
#include "core/cleanup.h"

#include <math.h>

/* Returns the largest deviating tensor, or NULL unless the dump has only the model's outputs. */
static np_layer_record *find_deviating_output(const np_comparer *comparer)
{
    np_layer_record *largest = nullptr;
    for (size_t i = 0; i < comparer->result->layer_count; i++) {
        np_layer_record *record = &comparer->result->layers[i];
        const nnpar_value *value = record->layer.value;
        if (!value->is_output || !value->producer) {
            return nullptr;
        }
        if (comparer->states[value->index].is_pending &&
            record->layer.span > NP_MAX_SHORT_REGION_LENGTH &&
            (!largest || np_shape_count_elements(&record->dumped_shape) >
                             np_shape_count_elements(&largest->dumped_shape))) {
            largest = record;
        }
    }
    return largest;
}

/* A smaller error is too near to the tolerance, and likelier to be that of float16. */
static bool is_searchable(const np_layer_check *check)
{
    constexpr double min_error = 10 * NP_FLOAT32_TOLERANCE;
    double error = np_get_unexplained_error(check);
    return check->shape_matches && check->recomputed->dtype == NNPAR_FLOAT32 && !check->raw &&
           check->qparams.count == 0 && error > min_error && isfinite(error) &&
           np_can_prove(check) && np_is_replay_expensive(check->comparer);
}

nnpar_status np_search_exact_cause(np_comparer *comparer, np_exact_search *exact)
{
    const np_scheme *scheme = &comparer->numerics.scheme;
    np_layer_record *record = find_deviating_output(comparer);
    if (!record || comparer->has_known_causes || scheme->weights.kind != NP_FORMAT_FLOAT32 ||
        scheme->activations.kind != NP_FORMAT_FLOAT32) {
        return NNPAR_OK;
    }
    NP_CLEANUP(np_layer_check_clear) np_layer_check check = {};
    NP_TRY(np_open_layer(comparer, record, &check));
    if (!is_searchable(&check)) {
        return NNPAR_OK;
    }
    double deadline = comparer->deadline;
    comparer->deadline = INFINITY;
    exact->search.check = &check;
    nnpar_status status = np_search_plausible_causes(&exact->search);
    exact->search.check = nullptr;
    comparer->deadline = deadline;
    np_replay_cache_clear(comparer);
    const np_cause_candidate *proof = np_find_best_proof(&exact->search);
    double max_error = fmin(np_get_unexplained_error(&check) / 100, NP_FLOAT32_TOLERANCE);
    exact->record = proof && proof->error < max_error ? record : nullptr;
    comparer->states[record->layer.value->index].is_reproduced = exact->record != nullptr;
    return status;
}

nnpar_status np_record_exact_cause(np_comparer *comparer, np_exact_search *exact)
{
    np_layer_record *record = NP_STEAL(exact->record);
    if (!record || record->layer.state != NNPAR_LAYER_DIVERGES || np_is_past_deadline(comparer)) {
        return NNPAR_OK;
    }
    NP_CLEANUP(np_layer_check_clear) np_layer_check check = {};
    NP_TRY(np_open_layer(comparer, record, &check));
    bool is_proven = false;
    exact->search.check = &check;
    nnpar_status status = np_record_proven_cause(&exact->search, &is_proven);
    exact->search.check = nullptr;
    exact->record = is_proven ? record : nullptr;
    return status;
}

void np_exact_search_clear(np_exact_search *exact)
{
    np_free(exact->search.candidates);
    np_arena_clear(&exact->search.arena);
}
