/* The state of a probe. A case is a small model; a batch is many cases in one model. */
#ifndef NP_JOBS_PROBE_PROBER_H
#define NP_JOBS_PROBE_PROBER_H

#include "jobs/live/rejection.h"
#include "jobs/probe/templates.h"
#include "jobs/reduce/reduce.h"
#include "targets/rule_check.h"

#include <nnparity/probe.h>

#include <string.h>

typedef enum np_case_state {
    NP_CASE_UNTESTED,
    NP_CASE_MATCHES,
    NP_CASE_MISMATCHES,
    NP_CASE_UNDECIDED, /* the engine ran it, but the comparison is inconclusive */
    NP_CASE_REJECTED,
    NP_CASE_PREDICTED_REJECTED /* it satisfies a learned condition, so it is not run */
} np_case_state;

typedef struct np_probe_case {
    size_t index;
    np_reproducer_candidate model;
    np_analysis analysis;
    np_case_state state;
    const np_case_template *source_template; /* NULL unless it was generated from one */
    np_choices choices;
    size_t complexity; /* the least complex case of a finding is its reproducer */
    bool is_from_model;
    bool is_trial; /* of a rewrite; conditions are not learned from it */
    bool ran_alone;
    bool is_nondeterministic;  /* two runs of it alone gave different outputs */
    bool is_analyzed;          /* a condition was searched for its rejection */
    const char *error_message; /* of the runner */
} np_probe_case;

typedef struct np_case_list {
    np_probe_case **items;
    size_t count;
} np_case_list;

/* A condition on the nodes of one operator, under which cases fail. */
typedef struct np_learned_rule {
    const char *op_type;     /* NULL for every operator */
    np_condition *condition; /* NULL if it always holds */
    np_probe_case *example;
    const nnpar_node *node; /* of `example` */
} np_learned_rule;

typedef struct np_rule_list {
    np_learned_rule *items;
    size_t count;
} np_rule_list;

typedef struct np_probe_record {
    nnpar_probe_finding finding;
    np_rule_list rules; /* may be empty for a rejection that only the user's model shows */
    np_probe_case *example;
    size_t failed_count; /* of the cases that ran and satisfy the condition */
    size_t passed_count;
} np_probe_record;

struct nnpar_probe_result {
    np_arena arena;
    np_case_list cases;
    np_probe_record *records;
    size_t record_count;
    nnpar_probe_summary summary;
    const char *runner_name;
    const char *engine; /* see nnpar_runner; may be NULL */
    const char *precision;
    size_t resumed_run_count;
    size_t undecided_case_count;
    bool has_batch_mismatch;    /* a case was wrong in a batch, and correct alone */
    bool has_transient_failure; /* a case was rejected once, and then accepted */
    np_warnings warnings;
    nnpar_graph *model;     /* the user's, or NULL */
    np_rejection rejection; /* of that model; zeroed if the engine accepts it */
    const char *accepted_model_path;
    nnpar_comparison *model_comparison; /* of its outputs; NULL unless the engine ran it */
    size_t skipped_node_count;          /* of that model */
};

typedef struct np_prober {
    nnpar_context *ctx;
    nnpar_probe_options options;
    np_engine engine;
    np_run_cache cache;
    nnpar_callbacks callbacks; /* the caller's; the context's own report no progress */
    nnpar_probe_result *result;
    np_name_table case_keys;
    np_probe_case *baseline;
    bool keeps_layout;         /* the engine returns images channels-first, as the model does */
    int64_t model_opset;       /* 0 without a model */
    size_t max_batch_size;     /* falls after a failure that no case explains, and recovers */
    size_t batch_size_ceiling; /* of that recovery */
    size_t size_reduction_count;
    size_t consecutive_failures; /* consecutive failed runs */
    np_rule_list rejection_rules;
    int hint_score;                    /* confirmed minus refuted cases that error messages named */
    np_name_table generated_operators; /* with a model: those whose cases were generated */
} np_prober;

static inline bool np_is_case_accepted(const np_probe_case *probe_case)
{
    return probe_case->state == NP_CASE_MATCHES || probe_case->state == NP_CASE_MISMATCHES ||
           probe_case->state == NP_CASE_UNDECIDED;
}

static inline int64_t np_get_case_opset(const np_probe_case *probe_case)
{
    return nnpar_graph_opset(probe_case->model.graph, "");
}

static inline bool np_is_single_node_case(const np_probe_case *probe_case)
{
    return probe_case->model.graph->node_count == 1;
}

static inline nnpar_status np_append_case(nnpar_context *ctx, np_case_list *list,
                                          np_probe_case *probe_case)
{
    NP_RESERVE(ctx, list->items, list->count + 1);
    list->items[list->count++] = probe_case;
    return NNPAR_OK;
}

static inline void np_clear_case_list(np_case_list *list)
{
    np_free(list->items);
    *list = (np_case_list){};
}

/* cases.c. Each `*out` is NULL if the case is invalid, or if runtimes disagree on it. */

/* Copies the feed's graph with its data. */
nnpar_status np_add_feed_case(np_prober *prober, const nnpar_feed *feed, np_probe_case **out);
/* Copies the `members` of a graph with random data, unless an equal case exists. */
nnpar_status np_add_region_case(np_prober *prober, const np_analysis *analysis,
                                nnpar_tensor *const *values, bool *members, np_probe_case **out);
nnpar_status np_add_template_case(np_prober *prober, const np_case_template *source_template,
                                  const np_choices *choices, np_probe_case **out);
/* Generates the cases of all templates; with `op_type`, only the single nodes of that operator. */
nnpar_status np_generate_cases(np_prober *prober, const char *op_type);
/* Adds the cases that tell which properties of a failed case matter. */
nnpar_status np_add_neighbor_cases(np_prober *prober, const np_probe_case *failed);
bool np_is_operator_selected(const np_prober *prober, const char *op_type);
void np_free_case(np_probe_case *probe_case);

/* model_cases.c */
nnpar_status np_add_model_cases(np_prober *prober, const nnpar_feed *feed);
/* Compares the outputs of the whole model, or reduces its rejection. */
nnpar_status np_run_whole_model(np_prober *prober, const nnpar_feed *feed);

/* batch.c */

/* Runs cases of one opset, and sets their states. Those of a rejected batch stay untested, and the
 * context then has the runner's message. A rejected batch of one is NP_CASE_REJECTED. */
nnpar_status np_run_batch(np_prober *prober, const np_case_list *batch, bool *is_rejected);
nnpar_status np_run_case_alone(np_prober *prober, np_probe_case *probe_case);
/* Runs a failed case again, since a failure may be transient. */
nnpar_status np_repeat_case(np_prober *prober, np_probe_case *probe_case);
/* Compares without logging. `*out` is NULL if there is nothing to compare. */
nnpar_status np_compare_engine_outputs(np_prober *prober, const nnpar_feed *feed,
                                       const np_engine_outputs *outputs, bool searches_causes,
                                       nnpar_comparison **out);
/* Runs the baseline again. Otherwise a full disk would be learned as rejections. */
nnpar_status np_require_working_engine(np_prober *prober);
/* Returns the case of `batch` that the context's message names last, or NULL. */
np_probe_case *np_find_named_case(const np_prober *prober, const np_case_list *batch);
/* Sets the case's state, and its comparison if it is a mismatch or `searches_causes`. */
nnpar_status np_evaluate_case(np_prober *prober, np_probe_case *probe_case, bool searches_causes);

static inline nnpar_status np_report_probe_progress(const np_prober *prober, const char *task,
                                                    size_t done, size_t total)
{
    if (prober->callbacks.progress) {
        prober->callbacks.progress(prober->callbacks.user, task, done, total);
    }
    return np_report_progress(prober->ctx, nullptr, 0, 0);
}

static inline size_t np_count_probe_runs(const np_prober *prober)
{
    return prober->engine.run_count + prober->cache.hit_count;
}

/* rules.c */

/* `*out` is the first node of the case that satisfies the rule, or NULL. */
nnpar_status np_match_rule(nnpar_context *ctx, const np_learned_rule *rule,
                           const np_probe_case *probe_case, const nnpar_node **out);
nnpar_status np_match_any_rule(nnpar_context *ctx, const np_rule_list *rules,
                               const np_probe_case *probe_case, bool *matches);
nnpar_status np_append_rule(nnpar_context *ctx, np_rule_list *rules, const np_learned_rule *rule);
/* Adds `rule` to the finding at `record_index`, or else to a new one. */
nnpar_status np_add_rule_to_record(np_prober *prober, size_t record_index,
                                   const np_learned_rule *rule, nnpar_probe_outcome outcome);

/* exploration.c: runs the untested cases, and isolates those that are rejected. */
nnpar_status np_explore_cases(np_prober *prober);

/* rejections.c: learns the condition of a case that was rejected alone. */
nnpar_status np_learn_rejection(np_prober *prober, np_probe_case *rejected);

/* mismatch_cover.c: replaces `rules` with conditions that cover every mismatch. */
nnpar_status np_cover_mismatches(np_prober *prober, np_rule_list *rules);

/* mismatches.c: learns and confirms the conditions of all mismatches, and records the findings. */
nnpar_status np_learn_mismatches(np_prober *prober);

/* workarounds.c: sets the `rewrites` of each finding. */
nnpar_status np_test_workarounds(np_prober *prober);

/* findings.c */

/* Copies the last line of a runner's message that speaks of an error, or else its last line.
 * For a silent crash or timeout, it is the first line, which says so. */
void np_extract_error_line(const char *message, char line[NP_MESSAGE_SIZE]);
/* Ignores digits, which differ in the names and sizes of two cases. */
bool np_has_same_error(const np_probe_case *first_case, const np_probe_case *second_case);
nnpar_status np_record_rejections(np_prober *prober);
/* Drops the findings that don't concern the user's model, and describes the others. */
nnpar_status np_describe_findings(np_prober *prober);

/* learned_profile.c */
nnpar_status np_format_learned_profile(nnpar_context *ctx, nnpar_probe_result *result);

/* probe.c: `cache_directory` may be NULL. The caller destroys the runner, and frees `*out`. */
nnpar_status np_run_probe(nnpar_context *ctx, const nnpar_feed *feed, const nnpar_runner *runner,
                          const nnpar_probe_options *options, const char *cache_directory,
                          nnpar_probe_result **out);

#endif
