/* Replays one hypothesis at several nodes together, as a parser repeats its fault. */
#include "compare/causes/fault_groups.h"
#include "core/cleanup.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Max replayed groups, by likelihood and np_group_kind. */
static const size_t max_replays[][3] = {
    [NP_COMMON] = {96, 24, 24}, [NP_RARE] = {24, 8}, [NP_FITTED] = {3, 1}};
/* Max replays that test whether each node of a group is needed. */
static constexpr size_t MAX_PRUNING_REPLAYS = 64;

static np_cause_candidate *get_member(const np_search *search, const np_fault_group *group,
                                      size_t index)
{
    return &search->candidates[group->members[index].candidate];
}

/* The score is the cosine of the sum of the members' changes, if those are orthogonal and equally
 * large. It is NaN if fewer than two members change their node's output. */
static nnpar_status score_group(np_search *search, np_fault_group *group)
{
    size_t changed_count = 0;
    for (size_t i = 0; i < group->count; i++) {
        np_cause_candidate *member = get_member(search, group, i);
        NP_TRY(member->measured ? np_score_candidate(search->check->comparer, member) : NNPAR_OK);
        changed_count += member->measured;
        group->score += member->measured ? member->score : 0;
    }
    group->score = changed_count > 1 ? group->score / sqrt((double)changed_count) : NAN;
    return NNPAR_OK;
}

static int compare_groups(const void *left, const void *right)
{
    const np_fault_group *a = left;
    const np_fault_group *b = right;
    if (a->kind != b->kind) {
        return a->kind < b->kind ? -1 : 1;
    }
    if (a->score != b->score) {
        return a->score > b->score ? -1 : 1;
    }
    return a->number != b->number ? (a->number > b->number) - (a->number < b->number)
                                  : (a->hash > b->hash) - (a->hash < b->hash);
}

static bool has_proven_member(const np_search *search, const np_fault_group *group)
{
    bool is_proven = false;
    for (size_t i = 0; i < group->count; i++) {
        is_proven |= get_member(search, group, i)->proven;
    }
    return is_proven;
}

/* After a proof at one node, only a repetition of that hypothesis is likely to do better. */
static nnpar_status rank_groups(np_search *search, np_fault_group_list *groups)
{
    bool has_proof = np_find_best_proof(search) != nullptr;
    size_t kept_count = 0;
    for (size_t i = 0; i < groups->count && !np_is_past_deadline(search->check->comparer); i++) {
        np_fault_group *group = &groups->items[i];
        if (!has_proof || has_proven_member(search, group)) {
            NP_TRY(score_group(search, group));
            groups->items[kept_count] = *group;
            kept_count += isnan(group->score) ? 0 : 1;
        }
    }
    groups->count = kept_count;
    if (kept_count > 0) {
        qsort(groups->items, kept_count, sizeof *groups->items, compare_groups);
    }
    return NNPAR_OK;
}

/* The shared parameters start from the best fit at a single node. */
static nnpar_status copy_initial_values(np_search *search, const np_fault_group *group,
                                        double **values)
{
    const np_cause_candidate *best = get_member(search, group, 0);
    for (size_t i = 1; i < group->count; i++) {
        best =
            get_member(search, group, i)->error < best->error ? get_member(search, group, i) : best;
    }
    const np_fit_parameters *parameters = &best->hypothesis.fit_parameters;
    NP_ARENA_NEW(search->check->comparer->ctx, &search->arena, *values, parameters->count);
    for (size_t k = 0; k < parameters->count; k++) {
        (*values)[k] = parameters->values[k];
    }
    return NNPAR_OK;
}

/* Creates the candidate of `group`, without the member `omitted`, which may be NP_NONE. */
static nnpar_status create_candidate(np_search *search, const np_fault_group *group, size_t omitted,
                                     double *values, np_cause_candidate *candidate)
{
    nnpar_context *ctx = search->check->comparer->ctx;
    np_repetition *repetition;
    NP_ARENA_NEW(ctx, &search->arena, repetition, 1);
    NP_ARENA_NEW(ctx, &search->arena, repetition->nodes, group->count);
    NP_ARENA_NEW(ctx, &search->arena, repetition->hypotheses, group->count);
    size_t first = omitted == 0;
    for (size_t i = first; i < group->count; i++) {
        if (i == omitted) {
            continue;
        }
        if (repetition->second_form_index == 0 &&
            group->members[i].has_second_form != group->members[first].has_second_form) {
            repetition->second_form_index = repetition->count;
        }
        repetition->nodes[repetition->count] = get_member(search, group, i)->site->producer;
        repetition->hypotheses[repetition->count] = get_member(search, group, i)->hypothesis;
        repetition->hypotheses[repetition->count++].fit_parameters.values = values;
    }
    const np_cause_candidate *head = get_member(search, group, first);
    *candidate = (np_cause_candidate){NP_AT_NODE,
                                      head->site,
                                      repetition->hypotheses[0],
                                      head->number,
                                      .error = INFINITY,
                                      .measured = true,
                                      .repetition = repetition->count > 1 ? repetition : nullptr};
    return NNPAR_OK;
}

static void remove_member(np_fault_group *group, size_t index)
{
    group->count--;
    memmove(&group->members[index], &group->members[index + 1],
            (group->count - index) * sizeof *group->members);
}

/* Removes each node without which the replay is no worse: the dump has no evidence of its fault.
 * In a large group, only the nodes that change nothing on their own are tested. */
static nnpar_status prune_group(np_search *search, np_fault_group *group,
                                np_cause_candidate *candidate)
{
    constexpr double max_error_ratio = 1.001;
    double *values = candidate->hypothesis.fit_parameters.values;
    size_t original_count = group->count;
    double error = candidate->error;
    size_t allowed = MAX_PRUNING_REPLAYS;
    for (size_t i = 0; i < group->count && group->count > 1 && allowed > 0 &&
                       !np_is_past_deadline(search->check->comparer);) {
        np_cause_candidate smaller = {.error = INFINITY};
        if (original_count <= MAX_PRUNING_REPLAYS || i == 0 ||
            !get_member(search, group, i)->measured) {
            NP_TRY(create_candidate(search, group, i, values, &smaller));
            NP_TRY(np_measure_hypothesis(search->check, &smaller));
            search->replays++;
            allowed--;
        }
        if (smaller.error <= max_error_ratio * error) {
            error = fmin(error, smaller.error);
            remove_member(group, i);
        } else {
            i++;
        }
    }
    if (group->count == original_count) {
        return NNPAR_OK;
    }
    NP_TRY(create_candidate(search, group, NP_NONE, values, candidate));
    return np_try_candidate(search, candidate);
}

/* A group that was pruned to one node replaces that node's candidate. */
static nnpar_status store_candidate(np_search *search, const np_fault_group *group,
                                    const np_cause_candidate *candidate)
{
    if (!candidate->repetition) {
        np_cause_candidate *single = get_member(search, group, 0);
        *single = candidate->proven && !single->proven ? *candidate : *single;
        return NNPAR_OK;
    }
    NP_RESERVE(search->check->comparer->ctx, search->candidates, search->count + 1);
    search->candidates[search->count++] = *candidate;
    return NNPAR_OK;
}

/* Keeps a proven group if it is better than every proof so far, or ties as another hypothesis. */
static nnpar_status accept_proof(np_search *search, np_fault_group *group,
                                 np_cause_candidate *candidate)
{
    const np_cause_candidate *best = np_find_best_proof(search);
    bool is_best = !best || np_has_lower_error(candidate, best);
    bool is_alternative = best && best->repetition && group->kind == NP_GROUP_ALL_NODES &&
                          !np_has_lower_error(best, candidate);
    if (!is_best && !is_alternative) {
        return NNPAR_OK;
    }
    NP_TRY(prune_group(search, group, candidate));
    return store_candidate(search, group, candidate);
}

static nnpar_status try_group(np_search *search, const np_fault_group *group,
                              np_cause_candidate *candidate)
{
    double *values;
    NP_TRY(copy_initial_values(search, group, &values));
    NP_TRY(create_candidate(search, group, NP_NONE, values, candidate));
    search->timed_out = np_is_past_deadline(search->check->comparer);
    return search->timed_out ? NNPAR_OK : np_try_candidate(search, candidate);
}

/* The nearest group may only have some nodes too many. */
static nnpar_status store_near_miss(np_search *search, np_fault_group *group,
                                    np_cause_candidate *candidate)
{
    if (np_find_best_proof(search)) {
        return NNPAR_OK;
    }
    bool is_near = candidate->error < NP_NEAR_MISS_RATIO * np_get_unexplained_error(search->check);
    NP_TRY(is_near ? prune_group(search, group, candidate) : NNPAR_OK);
    return store_candidate(search, group, candidate);
}

static nnpar_status try_groups(np_search *search, np_fault_group_list *groups,
                               np_likelihood likelihood)
{
    size_t replay_counts[NP_COUNT(max_replays[0])] = {};
    size_t allowed = np_find_best_proof(search) ? NP_REPLAYS_AFTER_PROOF : SIZE_MAX;
    np_cause_candidate nearest = {.error = INFINITY};
    np_fault_group *nearest_group = nullptr;
    for (size_t i = 0; i < groups->count && allowed > 0 && !search->timed_out; i++) {
        np_fault_group *group = &groups->items[i];
        if (replay_counts[group->kind]++ >= max_replays[likelihood][group->kind]) {
            continue;
        }
        np_cause_candidate candidate;
        NP_TRY(try_group(search, group, &candidate));
        allowed--;
        if (candidate.proven) {
            NP_TRY(accept_proof(search, group, &candidate));
            allowed = NP_MIN(allowed, NP_REPLAYS_AFTER_PROOF);
        } else if (candidate.error < nearest.error) {
            nearest = candidate;
            nearest_group = group;
        }
    }
    return nearest_group ? store_near_miss(search, nearest_group, &nearest) : NNPAR_OK;
}

nnpar_status np_search_repeated_faults(np_search *search, size_t begin, size_t end)
{
    const np_cause_candidate *proof = np_find_best_proof(search);
    if (search->timed_out || search->check->comparer->region.span < 2 ||
        (proof && proof->error < NP_MAX_EXACT_ERROR)) {
        return NNPAR_OK;
    }
    NP_CLEANUP(np_fault_group_list_clear) np_fault_group_list groups = {};
    NP_TRY(np_list_fault_groups(search, begin, end, &groups));
    NP_TRY(rank_groups(search, &groups));
    return try_groups(search, &groups, search->candidates[begin].hypothesis.likelihood);
}
