/* The clauses of the profile language that distinguish the tested nodes of one operator. */
#ifndef NP_JOBS_PROBE_CLAUSES_H
#define NP_JOBS_PROBE_CLAUSES_H

#include "jobs/probe/prober.h"

constexpr size_t NP_MAX_CLAUSE_COUNT = 3;

typedef struct np_node_sample {
    np_probe_case *probe_case;
    const nnpar_node *node;
} np_node_sample;

typedef struct np_candidate_clause {
    const char *text;
    double cost;     /* in bits: -log2 of its prior probability */
    uint64_t *holds; /* a set of samples */
} np_candidate_clause;

/* Sets of samples are bit arrays of `word_count` words. */
typedef struct np_clause_table {
    np_arena arena;
    const char *op_type; /* NULL for the nodes of all operators */
    np_node_sample *samples;
    size_t sample_count;
    size_t word_count;
    np_candidate_clause *clauses;
    size_t clause_count;
} np_clause_table;

/* A conjunction of clauses. Without any, it holds for the whole table. */
typedef struct np_conjunction {
    const np_clause_table *table;
    const np_candidate_clause *clauses[NP_MAX_CLAUSE_COUNT];
    size_t count;
    double cost;
} np_conjunction;

/* `table` must be zero-initialized, and cleared even on failure. */
nnpar_status np_build_clause_table(np_prober *prober, const char *op_type, np_clause_table *table);
void np_clear_clause_table(np_clause_table *table);

size_t np_find_sample(const np_clause_table *table, const nnpar_node *node);

static inline bool np_has_sample(const uint64_t *set, size_t index)
{
    return set[index / 64] >> index % 64 & 1;
}

static inline void np_add_sample(uint64_t *set, size_t index)
{
    set[index / 64] |= UINT64_C(1) << index % 64;
}

/* Counts the samples of `set` for which `conjunction` holds. */
size_t np_count_matching_samples(const np_conjunction *conjunction, const uint64_t *set);
bool np_holds_for_sample(const np_conjunction *conjunction, size_t index);

/* Sets `*extends` if conjunctions that add clauses to this one should be visited too. */
typedef nnpar_status np_conjunction_visitor(void *user, const np_conjunction *conjunction,
                                            bool *extends);

/* Visits the conjunctions that hold for the sample `index`. */
nnpar_status np_visit_conjunctions(const np_clause_table *table, size_t index,
                                   np_conjunction_visitor *visit, void *user);

/* `index` is the sample that becomes the rule's example. */
nnpar_status np_make_learned_rule(np_prober *prober, const np_conjunction *conjunction,
                                  size_t index, np_learned_rule *out);

#endif
