/* Tests on the engine which rewrites avoid each finding. */
#include "core/cleanup.h"
#include "jobs/probe/prober.h"
#include "transform/rewrites/rewrite.h"

constexpr size_t max_source_count = 6;

/* One rewrite of several failed cases of one finding. */
typedef struct {
    size_t record_index;
    const np_rewrite *rewrite;
    np_probe_case *cases[max_source_count];
    size_t case_count;
} trial;

typedef struct {
    np_prober *prober;
    trial *trials;
    size_t trial_count;
} trial_set;

static void clear_trial_set(trial_set *set)
{
    np_free(set->trials);
}

/* Selects the reproducer, and failed cases from the whole range of the condition. */
static nnpar_status select_sources(np_prober *prober, const np_probe_record *record,
                                   np_case_list *sources)
{
    const np_case_list *cases = &prober->result->cases;
    NP_CLEANUP(np_clear_case_list) np_case_list failed = {};
    for (size_t i = 0; i < cases->count; i++) {
        np_probe_case *probe_case = cases->items[i];
        bool matches = false;
        if (!probe_case->is_trial && probe_case != record->example &&
            np_get_case_opset(probe_case) == np_get_case_opset(record->example) &&
            (record->finding.outcome == NNPAR_PROBE_MISMATCH
                 ? probe_case->state == NP_CASE_MISMATCHES
                 : !np_is_case_accepted(probe_case))) {
            NP_TRY(np_match_any_rule(prober->ctx, &record->rules, probe_case, &matches));
        }
        NP_TRY(matches ? np_append_case(prober->ctx, &failed, probe_case) : NNPAR_OK);
    }
    NP_TRY(np_append_case(prober->ctx, sources, record->example));
    /* A prime stride visits each case once, and mixes the templates. */
    constexpr size_t stride = 10007;
    for (size_t i = 0; i < failed.count; i++) {
        NP_TRY(np_append_case(prober->ctx, sources, failed.items[i * stride % failed.count]));
    }
    return NNPAR_OK;
}

/* `*out` is NULL if the rewrite does not apply. */
static nnpar_status rewrite_case(np_prober *prober, const np_probe_case *source,
                                 const np_rewrite *rewrite, np_probe_case **out)
{
    nnpar_context *ctx = prober->ctx;
    const nnpar_graph *graph = source->model.graph;
    NP_AUTO_FREE const char **choices = nullptr;
    NP_AUTO_FREE bool *is_rewritten = nullptr;
    NP_AUTO(graph) *rewritten = nullptr;
    NP_AUTO(feed) *feed = nullptr;
    *out = nullptr;
    NP_NEW(ctx, choices, graph->node_count);
    NP_NEW(ctx, is_rewritten, graph->node_count);
    for (size_t n = 0; n < graph->node_count; n++) {
        choices[n] = rewrite->name;
    }
    nnpar_status status = np_pass_rewrite(
        ctx, graph, &(np_rewrite_request){choices, false, is_rewritten}, &rewritten);
    if (status != NNPAR_OK || !memchr(is_rewritten, true, graph->node_count)) {
        return np_is_local_failure(status) ? NNPAR_OK : status;
    }
    NP_TRY(nnpar_feed_new(ctx, rewritten, &feed));
    NP_TRY(nnpar_feed_carry(ctx, source->model.reference.feed, feed));
    NP_TRY(np_add_feed_case(prober, feed, out));
    if (*out) {
        (*out)->is_trial = true;
    }
    return NNPAR_OK;
}

/* `convert` would not choose a rewrite whose result breaks a rule, so it is not tested. */
static nnpar_status discard_if_predicted_to_fail(np_prober *prober, np_probe_case **added)
{
    nnpar_probe_result *result = prober->result;
    bool matches = false;
    for (size_t i = 0; *added && !matches && i < result->record_count; i++) {
        NP_TRY(np_match_any_rule(prober->ctx, &result->records[i].rules, *added, &matches));
    }
    if (matches) {
        result->cases.count--;
        np_free_case(NP_STEAL(*added));
    }
    return NNPAR_OK;
}

static nnpar_status add_trials(trial_set *set, size_t record_index)
{
    np_prober *prober = set->prober;
    const np_probe_record *record = &prober->result->records[record_index];
    NP_CLEANUP(np_clear_case_list) np_case_list sources = {};
    NP_TRY(select_sources(prober, record, &sources));
    const np_rewrite *rewrite;
    for (size_t r = 0; (rewrite = np_get_rewrite(r)) != nullptr; r++) {
        trial added = {record_index, rewrite};
        if (!np_can_try_rewrite(rewrite, record->finding.op_type)) {
            continue;
        }
        for (size_t i = 0; i < sources.count && added.case_count < max_source_count; i++) {
            np_probe_case **slot = &added.cases[added.case_count];
            NP_TRY(rewrite_case(prober, sources.items[i], rewrite, slot));
            NP_TRY(discard_if_predicted_to_fail(prober, slot));
            added.case_count += *slot != nullptr;
        }
        if (added.case_count > 0) {
            NP_RESERVE(prober->ctx, set->trials, set->trial_count + 1);
            set->trials[set->trial_count++] = added;
        }
    }
    return NNPAR_OK;
}

/* The cases of a trial that is rejected stay untested. */
static nnpar_status run_trials(np_prober *prober, trial *trials, size_t count)
{
    NP_CLEANUP(np_clear_case_list) np_case_list batch = {};
    bool needs_split = false;
    if (count == 1) {
        trials->case_count = NP_MIN(trials->case_count, prober->max_batch_size);
    }
    for (size_t i = 0; i < count; i++) {
        for (size_t k = 0; k < trials[i].case_count; k++) {
            NP_TRY(np_append_case(prober->ctx, &batch, trials[i].cases[k]));
        }
    }
    if (batch.count <= prober->max_batch_size) {
        NP_TRY(np_run_batch(prober, &batch, &needs_split));
    }
    if (count == 1 || (!needs_split && batch.count <= prober->max_batch_size)) {
        return NNPAR_OK;
    }
    NP_TRY(run_trials(prober, trials, count / 2));
    return run_trials(prober, trials + count / 2, count - count / 2);
}

/* Moves the trials that have the opset of the first one to the front, and counts them. */
static size_t gather_first_opset(trial *trials, size_t count)
{
    size_t gathered_count = 1;
    for (size_t i = 1; i < count; i++) {
        if (np_get_case_opset(trials[i].cases[0]) == np_get_case_opset(trials[0].cases[0])) {
            trial moved = trials[i];
            memmove(&trials[gathered_count + 1], &trials[gathered_count],
                    (i - gathered_count) * sizeof moved);
            trials[gathered_count++] = moved;
        }
    }
    return gathered_count;
}

static nnpar_status record_trial(np_prober *prober, const trial *tested)
{
    nnpar_probe_finding *finding = &prober->result->records[tested->record_index].finding;
    size_t match_count = 0;
    for (size_t i = 0; i < tested->case_count; i++) {
        np_case_state state = tested->cases[i]->state;
        if (state != NP_CASE_MATCHES && state != NP_CASE_UNDECIDED) {
            return NNPAR_OK;
        }
        match_count += state == NP_CASE_MATCHES;
    }
    if (match_count > 0) {
        NP_ALLOCATED(prober->ctx, finding->rewrites,
                     np_arena_format(prober->ctx, &prober->result->arena, "%s%s%s",
                                     finding->rewrites, *finding->rewrites ? " " : "",
                                     tested->rewrite->name));
    }
    return NNPAR_OK;
}

nnpar_status np_test_workarounds(np_prober *prober)
{
    NP_CLEANUP(clear_trial_set) trial_set set = {prober};
    for (size_t i = 0; i < prober->result->record_count; i++) {
        NP_TRY(add_trials(&set, i));
    }
    for (size_t first = 0; first < set.trial_count;) {
        size_t count = gather_first_opset(set.trials + first, set.trial_count - first);
        NP_TRY(run_trials(prober, set.trials + first, count));
        first += count;
    }
    for (size_t i = 0; i < set.trial_count; i++) {
        NP_TRY(record_trial(prober, &set.trials[i]));
    }
    return NNPAR_OK;
}
