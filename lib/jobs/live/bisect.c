/* Bisects a fault in an engine that returns no intermediate tensors: truncates the model at a
 * candidate node and adds the output to the dump. */
#include "core/cleanup.h"
#include "jobs/live/runner_session.h"

#include <string.h>

constexpr size_t max_cut_count = 48;
constexpr size_t max_consecutive_failures = 6;
constexpr size_t max_isolated_node_count = 4;

static bool is_untested(const nnpar_value *value, const np_engine_outputs *engine_outputs,
                        const bool *tried)
{
    return !tried[value->index] && !engine_outputs->tensors[value->index];
}

/* Returns the median untested candidate of the first finding that has one. */
static const nnpar_value *choose_cut(const np_runner_session *session,
                                     const np_engine_outputs *engine_outputs, const bool *tried)
{
    const nnpar_comparison *comparison = session->comparison;
    size_t count = session->record.is_nondeterministic ? NP_MIN(comparison->finding_count, 1)
                                                       : comparison->finding_count;
    for (size_t k = 0; k < count; k++) {
        const nnpar_finding *finding = &comparison->findings[k].finding;
        size_t untested_count = 0;
        for (size_t i = 0; i < finding->suspect_count; i++) {
            untested_count +=
                is_untested(np_node_get_first_output(finding->suspects[i]), engine_outputs, tried);
        }
        for (size_t i = 0, seen = 0; i < finding->suspect_count; i++) {
            const nnpar_value *first_output = np_node_get_first_output(finding->suspects[i]);
            if (is_untested(first_output, engine_outputs, tried) && seen++ == untested_count / 2) {
                return first_output;
            }
        }
    }
    return nullptr;
}

static nnpar_status run_region(np_runner_session *session, const nnpar_cut_options *cut,
                               np_engine_outputs *engine_outputs, bool *ran)
{
    NP_AUTO(graph) *region = nullptr;
    nnpar_status status =
        nnpar_pass_cut(session->comparison_set->ctx, session->feed->graph, cut, &region, nullptr);
    if (status == NNPAR_OK) {
        status = np_engine_run_derived(session->engine, session->feed, region, engine_outputs);
    }
    *ran = status == NNPAR_OK;
    return status == NNPAR_CALLBACK_FAILED || np_is_local_failure(status) ? NNPAR_OK : status;
}

static nnpar_status run_bisection(np_runner_session *session, np_engine_outputs *engine_outputs,
                                  bool *tried, bool *added)
{
    for (size_t cut_count = 0, failure_count = 0;
         cut_count < max_cut_count && failure_count < max_consecutive_failures; cut_count++) {
        const nnpar_value *end = choose_cut(session, engine_outputs, tried);
        if (!end) {
            break;
        }
        bool ran;
        tried[end->index] = true;
        nnpar_cut_options cut = {sizeof cut, .ends = &end->name, .end_count = 1};
        NP_TRY(run_region(session, &cut, engine_outputs, &ran));
        NP_TRY(ran ? np_runner_session_update_comparison(session, engine_outputs, false)
                   : NNPAR_OK);
        failure_count = ran ? 0 : failure_count + 1;
        *added |= ran;
    }
    return NNPAR_OK;
}

nnpar_status np_bisect_suspects(np_runner_session *session, np_engine_outputs *engine_outputs,
                                bool *added)
{
    NP_AUTO_FREE bool *tried = nullptr;
    NP_NEW(session->comparison_set->ctx, tried, session->feed->graph->value_count);
    *added = false;
    return run_bisection(session, engine_outputs, tried, added);
}

/* Lists the node's computed inputs that are in `engine_outputs`. `starts` needs a capacity of
 * node->input_count. */
static size_t list_starts(const nnpar_node *node, const np_engine_outputs *engine_outputs,
                          const char **starts)
{
    size_t count = 0;
    for (size_t i = 0; i < node->input_count; i++) {
        if (node->inputs[i] && node->inputs[i]->producer &&
            engine_outputs->tensors[node->inputs[i]->index]) {
            starts[count++] = node->inputs[i]->name;
        }
    }
    return count;
}

static nnpar_status test_node_in_isolation(np_runner_session *session, const nnpar_finding *finding,
                                           const np_engine_outputs *engine_outputs,
                                           np_engine_outputs *isolated_outputs, bool *is_correct)
{
    np_comparison_set *comparison_set = session->comparison_set;
    const nnpar_value *end = finding->layer->value;
    const char **starts;
    NP_ARENA_NEW(comparison_set->ctx, &comparison_set->arena, starts, end->producer->input_count);
    NP_NEW(comparison_set->ctx, isolated_outputs->tensors, isolated_outputs->graph->value_count);
    for (size_t i = 0; i < isolated_outputs->graph->value_count; i++) {
        isolated_outputs->tensors[i] = nnpar_tensor_retain(engine_outputs->tensors[i]);
    }
    nnpar_cut_options cut = {sizeof cut, starts, list_starts(end->producer, engine_outputs, starts),
                             &end->name, 1};
    bool ran = false;
    NP_TRY(cut.start_count > 0 ? run_region(session, &cut, isolated_outputs, &ran) : NNPAR_OK);
    if (!ran) {
        return NNPAR_OK;
    }
    NP_AUTO(dump) *dump = nullptr;
    nnpar_comparison *comparison = nullptr;
    NP_TRY(np_engine_outputs_create_dump(comparison_set->ctx, isolated_outputs, false, &dump));
    nnpar_status status =
        np_comparison_set_compare(comparison_set, session->feed, dump, 0, nullptr, &comparison);
    *is_correct = status == NNPAR_OK && np_is_value_verified(comparison, end);
    np_comparison_set_remove(comparison_set, comparison);
    return status;
}

nnpar_status np_test_faulty_nodes_in_isolation(np_runner_session *session,
                                               const np_engine_outputs *engine_outputs)
{
    for (size_t i = 0; i < NP_MIN(session->comparison->finding_count, max_isolated_node_count);
         i++) {
        np_finding_record *record = &session->comparison->findings[i];
        if (!record->finding.layer->value->producer || record->finding.suspect_count != 1) {
            continue;
        }
        NP_CLEANUP(np_engine_outputs_clear)
        np_engine_outputs isolated_outputs = {engine_outputs->graph};
        bool is_correct = false;
        NP_TRY(test_node_in_isolation(session, &record->finding, engine_outputs, &isolated_outputs,
                                      &is_correct));
        if (is_correct) {
            session->record.fuses = true;
            NP_TRY(np_append_finding_note(
                session->comparison_set, &record->finding,
                "A fusion fault: the engine computes this node correctly in "
                "isolation, but incorrectly together with the preceding nodes."));
        }
    }
    return NNPAR_OK;
}
