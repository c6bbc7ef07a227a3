/* Runs the untested cases in batches, and bisects a rejected batch. A run answers one question, so
 * batches and their halves are sized to be rejected with a probability of about one half. */
#include "core/cleanup.h"
#include "jobs/probe/prober.h"

#include <math.h>

/* The rejections to expect before any is found, in half of the total risk. */
constexpr double prior_rejection_count = 2;
/* Multiplies the risk of a case whose operator the error message names. */
constexpr double named_operator_factor = 50;

typedef struct {
    np_prober *prober;
    double *risks; /* by case: the relative probability that it is the first to be rejected */
    double total_risk;
    double cleared_risk;
    size_t full_batch_count; /* accepted since the size limit last changed */
} explorer;

static void clear_explorer(explorer *e)
{
    np_free(e->risks);
}

typedef struct {
    size_t case_count;
    size_t rank; /* of the next case */
} operator_counts;

static const char *get_group_name(const np_probe_case *probe_case)
{
    return np_is_single_node_case(probe_case) ? probe_case->model.graph->nodes[0]->op_type : "";
}

/* Each accepted case of an operator makes a rejection of the next one less likely. An operator with
 * more cases has more attributes to reject. */
static nnpar_status assign_risks(explorer *e, np_name_table *groups, operator_counts *counts)
{
    const np_case_list *cases = &e->prober->result->cases;
    for (size_t i = 0; i < cases->count; i++) {
        const char *name = get_group_name(cases->items[i]);
        if (np_name_table_find(groups, name) == NP_NONE) {
            NP_TRY(np_name_table_put(e->prober->ctx, groups, name, groups->count));
        }
        operator_counts *group = &counts[np_name_table_find(groups, name)];
        group->case_count++;
        group->rank += np_is_case_accepted(cases->items[i]);
    }
    e->total_risk = 0;
    for (size_t i = 0; i < groups->count; i++) {
        double weight = sqrt((double)counts[i].case_count);
        e->total_risk += weight;
        e->cleared_risk += weight * (1 - sqrt(2 / ((double)counts[i].rank + 2)));
    }
    for (size_t i = 0; i < cases->count; i++) {
        operator_counts *group =
            &counts[np_name_table_find(groups, get_group_name(cases->items[i]))];
        if (cases->items[i]->state == NP_CASE_UNTESTED) {
            double rank = (double)group->rank++;
            e->risks[i] =
                sqrt((double)group->case_count) * (sqrt(2 / (rank + 2)) - sqrt(2 / (rank + 3)));
        }
    }
    return NNPAR_OK;
}

static nnpar_status update_risks(explorer *e)
{
    np_prober *prober = e->prober;
    const np_case_list *cases = &prober->result->cases;
    NP_CLEANUP(np_name_table_clear) np_name_table groups = {};
    NP_AUTO_FREE operator_counts *counts = nullptr;
    for (size_t i = 0; i < cases->count; i++) {
        bool is_predicted = false;
        if (cases->items[i]->state == NP_CASE_UNTESTED) {
            NP_TRY(np_match_any_rule(prober->ctx, &prober->rejection_rules, cases->items[i],
                                     &is_predicted));
        }
        cases->items[i]->state = is_predicted ? NP_CASE_PREDICTED_REJECTED : cases->items[i]->state;
    }
    NP_RESERVE(prober->ctx, e->risks, cases->count);
    NP_NEW(prober->ctx, counts, cases->count);
    e->cleared_risk = 0;
    return assign_risks(e, &groups, counts);
}

/* Single nodes come first, so that a pair is not blamed for the fault of one of its nodes. */
static nnpar_status select_batch(const explorer *e, np_case_list *batch)
{
    const np_prober *prober = e->prober;
    const np_case_list *cases = &prober->result->cases;
    double rate = ((double)prober->rejection_rules.count + prior_rejection_count) /
                  (e->cleared_risk + e->total_risk / 2);
    double risk = 0;
    for (size_t i = 0; i < 2 * cases->count; i++) {
        np_probe_case *probe_case = cases->items[i % cases->count];
        if (batch->count >= prober->max_batch_size || risk * rate >= M_LN2) {
            break;
        }
        if (probe_case->state == NP_CASE_UNTESTED &&
            np_is_single_node_case(probe_case) == (i < cases->count) &&
            (batch->count == 0 ||
             np_get_case_opset(probe_case) == np_get_case_opset(batch->items[0]))) {
            NP_TRY(np_append_case(prober->ctx, batch, probe_case));
            risk += e->risks[probe_case->index];
        }
    }
    return NNPAR_OK;
}

static bool has_word(const char *text, const char *word)
{
    static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    for (size_t length; *text; text += length + strcspn(text + length, letters)) {
        length = strspn(text, letters);
        if (length == strlen(word) && strncmp(text, word, length) == 0) {
            return true;
        }
    }
    return false;
}

/* Keeps the cases of `suspects` that no run has cleared. */
static void remove_tested_cases(np_case_list *suspects)
{
    size_t count = 0;
    for (size_t i = 0; i < suspects->count; i++) {
        if (!np_is_case_accepted(suspects->items[i])) {
            suspects->items[count++] = suspects->items[i];
        }
    }
    suspects->count = count;
}

/* The context holds the runner's error message. If it names a case, that becomes the suspect. */
static nnpar_status apply_error_message(explorer *e, np_case_list *suspects)
{
    np_prober *prober = e->prober;
    np_probe_case *named = np_find_named_case(prober, suspects);
    for (size_t i = 0; i < suspects->count; i++) {
        const nnpar_graph *graph = suspects->items[i]->model.graph;
        if (has_word(prober->ctx->message, graph->nodes[graph->node_count - 1]->op_type)) {
            e->risks[suspects->items[i]->index] *= named_operator_factor;
        }
    }
    if (named && suspects->count > 1) {
        NP_TRY(np_run_case_alone(prober, named));
        prober->hint_score += named->state == NP_CASE_REJECTED ? 1 : -1;
        if (named->state == NP_CASE_REJECTED) {
            suspects->items[0] = named;
            suspects->count = 1;
        }
    }
    return NNPAR_OK;
}

/* Returns the length of the proper prefix that has nearest to half of the risk. */
static size_t find_median(const explorer *e, const np_case_list *suspects)
{
    double remaining = 0;
    for (size_t i = 0; i < suspects->count; i++) {
        remaining += e->risks[suspects->items[i]->index] / 2;
    }
    size_t count = 0;
    while (count + 1 < suspects->count && e->risks[suspects->items[count]->index] / 2 < remaining) {
        remaining -= e->risks[suspects->items[count++]->index];
    }
    return NP_MAX(count, 1);
}

static nnpar_status bisect_batch(explorer *e, np_case_list *suspects)
{
    np_prober *prober = e->prober;
    size_t rejected_size = suspects->count;
    remove_tested_cases(suspects);
    NP_TRY(apply_error_message(e, suspects));
    for (remove_tested_cases(suspects); suspects->count > 1; remove_tested_cases(suspects)) {
        np_case_list prefix = {suspects->items, find_median(e, suspects)};
        bool is_rejected;
        NP_TRY(np_run_batch(prober, &prefix, &is_rejected));
        if (is_rejected) {
            rejected_size = suspects->count = prefix.count;
        }
    }
    np_probe_case *suspect = suspects->items[0];
    NP_TRY(suspect->state == NP_CASE_UNTESTED ? np_run_case_alone(prober, suspect) : NNPAR_OK);
    if (suspect->state == NP_CASE_REJECTED) {
        return np_learn_rejection(prober, suspect);
    }
    /* The size of the batch was the cause, or the failure was transient. A small batch may have
     * failed for a combination of cases, so the limit falls only gradually. */
    size_t limit = NP_MAX(rejected_size / 2, prober->max_batch_size / 4);
    prober->max_batch_size = NP_MAX(limit, 1);
    prober->size_reduction_count++;
    e->full_batch_count = 0;
    return NNPAR_OK;
}

/* An engine that corrupts its memory fails at random, and would drive the limit down to 1. Each
 * reduction delays the recovery, so that a true limit is tested ever more rarely. */
static void raise_size_limit(explorer *e)
{
    np_prober *prober = e->prober;
    if (++e->full_batch_count > prober->size_reduction_count / 2) {
        prober->max_batch_size = NP_MIN(2 * prober->max_batch_size, prober->batch_size_ceiling);
        e->full_batch_count = 0;
    }
}

nnpar_status np_explore_cases(np_prober *prober)
{
    NP_CLEANUP(clear_explorer) explorer e = {prober};
    while (true) {
        NP_CLEANUP(np_clear_case_list) np_case_list batch = {};
        bool is_rejected;
        NP_TRY(update_risks(&e));
        NP_TRY(select_batch(&e, &batch));
        if (batch.count == 0 || np_count_probe_runs(prober) >= prober->options.max_run_count) {
            return NNPAR_OK;
        }
        NP_TRY(np_run_batch(prober, &batch, &is_rejected));
        if (is_rejected) {
            NP_TRY(bisect_batch(&e, &batch));
        } else if (batch.count == prober->max_batch_size) {
            raise_size_limit(&e);
        }
    }
}
