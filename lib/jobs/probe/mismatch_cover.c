/* Finds the shortest description of the cases that mismatch. Conditions that hold for no correct
 * case are chosen first. They are then widened and merged, since a fault may be invisible in some
 * cases that satisfy its true condition. */
#include "core/cleanup.h"
#include "jobs/probe/clauses.h"

#include <math.h>

/* Scores in bits, for the first step. */
constexpr double covered_mismatch_gain = 3;
constexpr double covered_match_cost = 12;
/* In bits, for the second step. */
constexpr double inexact_condition_cost = 4;

typedef struct {
    np_clause_table clauses;
    uint64_t *matches;
} operator_table;

typedef struct {
    operator_table *table;
    size_t seed_index;    /* the sample that becomes the rule's example */
    uint64_t *mismatches; /* the samples that it must cover */
    np_conjunction conjunction;
    double cost;
} fitted_condition;

typedef struct {
    np_prober *prober;
    np_arena arena;
    operator_table **tables;
    size_t table_count;
    fitted_condition *conditions;
    size_t condition_count;
    bool *is_uncovered; /* by case */
} cover_search;

static void clear_search(cover_search *search)
{
    for (size_t i = 0; i < search->table_count; i++) {
        np_clear_clause_table(&search->tables[i]->clauses);
    }
    np_free(search->tables);
    np_free(search->conditions);
    np_arena_clear(&search->arena);
}

static nnpar_status get_table(cover_search *search, const char *op_type, operator_table **out)
{
    nnpar_context *ctx = search->prober->ctx;
    for (size_t i = 0; i < search->table_count; i++) {
        *out = search->tables[i];
        if (strcmp((*out)->clauses.op_type, op_type) == 0) {
            return NNPAR_OK;
        }
    }
    NP_RESERVE(ctx, search->tables, search->table_count + 1);
    NP_ARENA_NEW(ctx, &search->arena, *out, 1);
    search->tables[search->table_count++] = *out;
    np_clause_table *clauses = &(*out)->clauses;
    NP_TRY(np_build_clause_table(search->prober, op_type, clauses));
    NP_ARENA_NEW(ctx, &search->arena, (*out)->matches, clauses->word_count);
    for (size_t i = 0; i < clauses->sample_count; i++) {
        if (clauses->samples[i].probe_case->state == NP_CASE_MATCHES) {
            np_add_sample((*out)->matches, i);
        }
    }
    return NNPAR_OK;
}

static void keep_if_cheaper(fitted_condition *best, const np_conjunction *conjunction, double cost)
{
    if (cost < best->cost) {
        best->conjunction = *conjunction;
        best->cost = cost;
    }
}

static nnpar_status score_narrow_condition(void *user, const np_conjunction *conjunction,
                                           bool *extends)
{
    fitted_condition *best = user;
    double lower_bound =
        conjunction->cost -
        covered_mismatch_gain * (double)np_count_matching_samples(conjunction, best->mismatches);
    *extends = lower_bound < best->cost;
    if (*extends) {
        size_t match_count = np_count_matching_samples(conjunction, best->table->matches);
        keep_if_cheaper(best, conjunction, lower_bound + covered_match_cost * (double)match_count);
    }
    return NNPAR_OK;
}

/* The bits that it takes to say which of the covered cases are correct. */
static double count_exception_bits(double mismatch_count, double match_count)
{
    double count = mismatch_count + match_count;
    return match_count == 0 ? 0
                            : inexact_condition_cost + log2(count) +
                                  mismatch_count * log2(count / mismatch_count) +
                                  match_count * log2(count / match_count);
}

static nnpar_status score_complete_condition(void *user, const np_conjunction *conjunction,
                                             bool *extends)
{
    fitted_condition *best = user;
    size_t count =
        np_count_matching_samples(&(np_conjunction){conjunction->table}, best->mismatches);
    *extends = conjunction->cost < best->cost &&
               np_count_matching_samples(conjunction, best->mismatches) == count;
    if (*extends) {
        size_t match_count = np_count_matching_samples(conjunction, best->table->matches);
        keep_if_cheaper(best, conjunction,
                        conjunction->cost +
                            count_exception_bits((double)count, (double)match_count));
    }
    return NNPAR_OK;
}

static nnpar_status fit_condition(fitted_condition *condition, np_conjunction_visitor *score)
{
    condition->cost = INFINITY;
    return np_visit_conjunctions(&condition->table->clauses, condition->seed_index, score,
                                 condition);
}

static nnpar_status fit_node_condition(cover_search *search, const np_probe_case *seed,
                                       const nnpar_node *node, fitted_condition *out)
{
    NP_TRY(get_table(search, node->op_type, &out->table));
    const np_clause_table *clauses = &out->table->clauses;
    NP_ARENA_NEW(search->prober->ctx, &search->arena, out->mismatches, clauses->word_count);
    for (size_t i = 0; i < clauses->sample_count; i++) {
        const np_probe_case *probe_case = clauses->samples[i].probe_case;
        if (search->is_uncovered[probe_case->index] &&
            np_is_single_node_case(probe_case) == np_is_single_node_case(seed)) {
            np_add_sample(out->mismatches, i);
        }
    }
    out->seed_index = np_find_sample(clauses, node);
    return fit_condition(out, score_narrow_condition);
}

static nnpar_status add_condition(cover_search *search, const np_probe_case *seed)
{
    const nnpar_graph *graph = seed->model.graph;
    fitted_condition best;
    NP_TRY(fit_node_condition(search, seed, graph->nodes[graph->node_count - 1], &best));
    for (size_t n = 0; n + 1 < graph->node_count; n++) {
        fitted_condition fitted;
        NP_TRY(fit_node_condition(search, seed, graph->nodes[n], &fitted));
        best = fitted.cost < best.cost ? fitted : best;
    }
    const np_clause_table *clauses = &best.table->clauses;
    for (size_t i = 0; i < clauses->sample_count; i++) {
        if (np_holds_for_sample(&best.conjunction, i)) {
            search->is_uncovered[clauses->samples[i].probe_case->index] = false;
        } else {
            best.mismatches[i / 64] &= ~(UINT64_C(1) << i % 64);
        }
    }
    NP_TRY(fit_condition(&best, score_complete_condition));
    NP_RESERVE(search->prober->ctx, search->conditions, search->condition_count + 1);
    search->conditions[search->condition_count++] = best;
    return NNPAR_OK;
}

/* Merges the condition at `second` into the earlier one at `first`, if that saves bits. */
static nnpar_status try_merge(cover_search *search, size_t first, size_t second, bool *is_merged)
{
    fitted_condition *conditions = search->conditions;
    fitted_condition merged = conditions[first];
    size_t word_count = merged.table->clauses.word_count;
    NP_ARENA_NEW(search->prober->ctx, &search->arena, merged.mismatches, word_count);
    for (size_t w = 0; w < word_count; w++) {
        merged.mismatches[w] = conditions[first].mismatches[w] | conditions[second].mismatches[w];
    }
    NP_TRY(fit_condition(&merged, score_complete_condition));
    *is_merged = merged.cost < conditions[first].cost + conditions[second].cost;
    if (*is_merged) {
        conditions[first] = merged;
        memmove(&conditions[second], &conditions[second + 1],
                (--search->condition_count - second) * sizeof merged);
    }
    return NNPAR_OK;
}

static nnpar_status merge_conditions(cover_search *search)
{
    for (size_t first = 0; first < search->condition_count; first++) {
        for (size_t second = first + 1; second < search->condition_count;) {
            bool is_merged = false;
            if (search->conditions[first].table == search->conditions[second].table) {
                NP_TRY(try_merge(search, first, second, &is_merged));
            }
            second = is_merged ? first + 1 : second + 1;
        }
    }
    return NNPAR_OK;
}

static const np_probe_case *find_simplest_uncovered_case(const cover_search *search)
{
    const np_case_list *cases = &search->prober->result->cases;
    const np_probe_case *simplest = nullptr;
    for (size_t i = 0; i < cases->count; i++) {
        if (search->is_uncovered[i] &&
            (!simplest || cases->items[i]->complexity < simplest->complexity)) {
            simplest = cases->items[i];
        }
    }
    return simplest;
}

nnpar_status np_cover_mismatches(np_prober *prober, np_rule_list *rules)
{
    const np_case_list *cases = &prober->result->cases;
    NP_CLEANUP(clear_search) cover_search search = {prober};
    NP_ARENA_NEW(prober->ctx, &search.arena, search.is_uncovered, cases->count);
    for (size_t i = 0; i < cases->count; i++) {
        search.is_uncovered[i] = cases->items[i]->state == NP_CASE_MISMATCHES;
    }
    for (const np_probe_case *seed; (seed = find_simplest_uncovered_case(&search)) != nullptr;) {
        NP_TRY(add_condition(&search, seed));
    }
    NP_TRY(merge_conditions(&search));
    rules->count = 0;
    for (size_t i = 0; i < search.condition_count; i++) {
        np_learned_rule rule;
        NP_TRY(np_make_learned_rule(prober, &search.conditions[i].conjunction,
                                    search.conditions[i].seed_index, &rule));
        NP_TRY(np_append_rule(prober->ctx, rules, &rule));
    }
    return NNPAR_OK;
}
