/* Localizes fusion faults, which disappear when intermediate tensors become graph outputs: an
 * engine can neither fuse away an output nor reuse its buffer. */
#include "core/cleanup.h"
#include "jobs/live/runner_session.h"

typedef struct {
    np_runner_session *session;
    const nnpar_comparison *known;    /* faults that remain with all tensors exposed */
    const np_graph_io *intermediates; /* in graph order */
    size_t count;
    const char **names;
    np_engine_outputs engine_outputs; /* of the last run */
} fusion_search;

/* Exposes the tensors in [first, end) if `between`, otherwise those outside that range. */
static nnpar_status run_with_exposed_range(fusion_search *search, size_t first, size_t end,
                                           bool between)
{
    np_runner_session *session = search->session;
    size_t count = 0;
    for (size_t i = 0; i < search->count; i++) {
        if ((first <= i && i < end) == between) {
            search->names[count++] = search->intermediates[i].value->name;
        }
    }
    np_engine_outputs_clear(&search->engine_outputs);
    if (count == 0) {
        return np_engine_run(session->engine, session->feed, &search->engine_outputs);
    }
    NP_AUTO(graph) *model = nullptr;
    NP_TRY(nnpar_pass_expose(session->comparison_set->ctx, session->feed->graph, search->names,
                             count, &model));
    return np_engine_run_derived(session->engine, session->feed, model, &search->engine_outputs);
}

static nnpar_status test_exposed_range(fusion_search *search, size_t first, size_t end,
                                       bool between, bool *faulty)
{
    NP_TRY(run_with_exposed_range(search, first, end, between));
    return np_runner_session_detect_divergence(search->session, &search->engine_outputs, true,
                                               search->known, faulty);
}

/* Binary search for the smallest index i such that not exposing tensors 0..i reproduces the fault.
 */
static nnpar_status find_masking_tensor(fusion_search *search, size_t *masking_index)
{
    size_t last_passing = 0;
    size_t first_failing = search->count;
    while (first_failing - last_passing > 1) {
        size_t middle = last_passing + (first_failing - last_passing) / 2;
        bool faulty;
        NP_TRY(test_exposed_range(search, 0, middle, false, &faulty));
        *(faulty ? &first_failing : &last_passing) = middle;
    }
    *masking_index = last_passing;
    return NNPAR_OK;
}

/* Doubles the hidden range until the fault recurs, so that the last run has a small region. */
static nnpar_status find_min_hidden_range(fusion_search *search, size_t masking_index, bool *faulty)
{
    *faulty = false;
    for (size_t width = 1; !*faulty && width / 2 <= masking_index; width *= 2) {
        NP_TRY(test_exposed_range(search, masking_index + 1 - NP_MIN(width, masking_index + 1),
                                  masking_index + 1, false, faulty));
    }
    return NNPAR_OK;
}

/* Returns the first finding that is not in `known`, or else the first finding. */
static nnpar_finding *find_new_finding(const nnpar_comparison *current,
                                       const nnpar_comparison *known)
{
    for (size_t i = 0; i < current->finding_count; i++) {
        bool is_new = true;
        for (size_t k = 0; k < known->finding_count; k++) {
            is_new &= known->findings[k].finding.output != current->findings[i].finding.output;
        }
        if (is_new) {
            return &current->findings[i].finding;
        }
    }
    return current->finding_count > 0 ? &current->findings[0].finding : nullptr;
}

static nnpar_status search_fusion_fault(fusion_search *search)
{
    np_runner_session *session = search->session;
    size_t masking_index;
    bool remains;
    bool is_reproduced;
    NP_NEW(session->comparison_set->ctx, search->names, search->count);
    NP_TRY(find_masking_tensor(search, &masking_index));
    NP_TRY(test_exposed_range(search, masking_index, masking_index + 1, true, &remains));
    NP_TRY(find_min_hidden_range(search, masking_index, &is_reproduced));
    NP_TRY(np_runner_session_update_comparison(
        session, is_reproduced ? &search->engine_outputs : &session->baseline[0], true));
    nnpar_finding *finding = find_new_finding(session->comparison, search->known);
    if (!finding || !is_reproduced) {
        return NP_FAIL(session->comparison_set->ctx, NNPAR_CALLBACK_FAILED,
                       "the fusion fault could not be reproduced; expected the runner to return "
                       "the same outputs for the same model and input");
    }
    const char *name = search->intermediates[masking_index].value->name;
    session->record.fixing_tensor = nnpar_graph_find_value(session->feed->graph, name);
    session->record.is_fix_sufficient = !remains;
    return NP_ADD_FINDING_NOTE(
        session, finding,
        "A fusion fault: it vanishes when '%s' is made an output, so the engine "
        "fuses the nodes around that tensor incorrectly.%s",
        name, remains ? " Later nodes have fusion faults too." : "");
}

/* Used if the engine rejects a modified model or does not reproduce the fault. */
static nnpar_status report_unlocated_fault(np_runner_session *session,
                                           const nnpar_comparison *known)
{
    session->record.method = NP_BY_OUTPUTS;
    NP_TRY(np_runner_session_update_comparison(session, &session->baseline[0], true));
    nnpar_finding *finding = find_new_finding(session->comparison, known);
    return finding ? np_append_finding_note(
                         session->comparison_set, finding,
                         "Likely a fusion fault: it vanishes when every tensor is made an "
                         "output. The responsible tensor could not be identified.")
                   : NNPAR_OK;
}

nnpar_status np_locate_fusion_fault(np_runner_session *session)
{
    size_t output_count = session->feed->graph->output_count;
    fusion_search search = {session, session->comparison,
                            session->exposed_graph->outputs + output_count,
                            session->exposed_graph->output_count - output_count,
                            .engine_outputs = {session->feed->graph}};
    session->comparison = nullptr; /* keeps it alive as `known` */
    session->record.fuses = true;
    nnpar_status status = search_fusion_fault(&search);
    np_engine_outputs_clear(&search.engine_outputs);
    np_free(search.names);
    return status == NNPAR_CALLBACK_FAILED ? report_unlocated_fault(session, search.known) : status;
}
