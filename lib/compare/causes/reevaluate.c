/* Re-evaluates unexplained findings after a later tensor proves a cause that may cover them. */
#include "compare/causes/explain.h"
#include "core/cleanup.h"

static bool may_share_cause(const nnpar_finding *earlier, const nnpar_finding *proven)
{
    bool reaches = !proven->node && earlier->suspect_count > 0;
    for (size_t i = 0; i < earlier->suspect_count; i++) {
        reaches |= earlier->suspects[i] == proven->node;
        for (size_t k = 0; k < proven->repeated_node_count && !earlier->proven && !reaches; k++) {
            reaches = earlier->suspects[i] == proven->repeated_nodes[k];
        }
    }
    return reaches && !earlier->proven;
}

nnpar_status np_retest_layer(const np_layer_check *check, bool *is_explained)
{
    np_numerics numerics = np_get_layer_numerics(check->comparer, check->value);
    np_layer_result result;
    NP_TRY(np_test_layer(check, &numerics, &result));
    *is_explained =
        result.deviation.severity != NP_MAJOR_DEVIATION || result.reason != NP_REASON_NONE;
    if (*is_explained) {
        check->record->layer.note =
            result.reason == NP_REASON_NONE
                ? "the fault that is proven at another tensor also explains it"
                : "the fault that is proven at another tensor affects it, and may hide another";
    }
    return NNPAR_OK;
}

/* Returns whether the current region reads or computes `site`, unless it starts from its dump. */
static bool contains_site(const np_comparer *comparer, const np_cause_candidate *candidate)
{
    const np_region *region = &comparer->region;
    if (candidate->site_kind == NP_AT_NODE) {
        bool is_contained = false;
        for (size_t i = 0; i < np_count_candidate_sites(candidate); i++) {
            const nnpar_node *node = np_get_candidate_site(candidate, i).value->producer;
            is_contained |= region->visited[comparer->step_of_node[node->index]] == region->search;
        }
        return is_contained;
    }
    for (size_t i = 0; i < candidate->site->consumer_count; i++) {
        const nnpar_node *consumer = candidate->site->consumers[i];
        if (comparer->plan.needed[consumer->index] &&
            region->visited[comparer->step_of_node[consumer->index]] == region->search) {
            return true;
        }
    }
    return false;
}

static nnpar_status refute_at_layer(np_comparer *comparer, np_layer_record *record,
                                    np_cause_candidate *candidate)
{
    NP_CLEANUP(np_layer_check_clear) np_layer_check check = {};
    np_numerics numerics = np_get_layer_numerics(comparer, record->layer.value);
    np_layer_result result = {};
    np_inject_fault(comparer, candidate, &candidate->hypothesis);
    nnpar_status status = np_open_layer(comparer, record, &check);
    status = status == NNPAR_OK ? np_test_layer(&check, &numerics, &result) : status;
    np_remove_injected_fault(comparer, candidate);
    candidate->proven =
        result.deviation.severity != NP_MAJOR_DEVIATION || result.reason != NP_REASON_NONE;
    return status;
}

/* A fit in a long region is free enough to imitate a fault in one tensor. So it must also explain
 * the other diverging tensors that depend on its site. */
static bool can_refute(const np_search *search, const np_layer_record *record,
                       const np_cause_candidate *candidate)
{
    return candidate->proven && candidate->site_kind != NP_AT_OUTPUT_DECODING &&
           candidate->site != search->check->value &&
           (record->layer.state == NNPAR_LAYER_AGREES ||
            (search->uses_ranking && candidate->hypothesis.fit_parameters.channel_count > 1 &&
             candidate->site_kind == NP_AT_NODE));
}

nnpar_status np_refute_candidates(np_search *search)
{
    np_comparer *comparer = search->check->comparer;
    nnpar_comparison *result = comparer->result;
    bool has_proof = false;
    for (size_t c = 0; c < search->count; c++) {
        has_proof |= search->candidates[c].proven;
    }
    /* A later layer starts from the faulty one's dumped tensor. */
    np_value_state *faulty = &comparer->states[search->check->value->index];
    faulty->substituted_layer = search->check->is_open ? search->check->record : nullptr;
    for (size_t i = 0; i < result->layer_count && has_proof; i++) {
        np_layer_record *record = &result->layers[i];
        if ((record->layer.state != NNPAR_LAYER_AGREES &&
             record->layer.state != NNPAR_LAYER_DIVERGES) ||
            record == search->check->record || !record->layer.value->producer) {
            continue;
        }
        np_find_layer_region(comparer, record->layer.value);
        for (size_t c = 0; c < search->count; c++) {
            np_cause_candidate *candidate = &search->candidates[c];
            if (can_refute(search, record, candidate) && contains_site(comparer, candidate)) {
                NP_TRY(refute_at_layer(comparer, record, candidate));
            }
        }
    }
    faulty->substituted_layer = nullptr;
    np_find_region(comparer, search->check->value);
    return NNPAR_OK;
}

nnpar_status np_reevaluate_findings(np_comparer *comparer, const np_finding_record *proven)
{
    nnpar_comparison *result = comparer->result;
    for (np_finding_record *earlier = result->findings; earlier < proven; earlier++) {
        if (!earlier->is_superseded && may_share_cause(&earlier->finding, &proven->finding)) {
            NP_CLEANUP(np_layer_check_clear) np_layer_check check = {};
            NP_TRY(np_open_layer(
                comparer, &result->layers[np_get_layer_index(result, &earlier->finding)], &check));
            NP_TRY(comparer->region.has_injected_fault
                       ? np_retest_layer(&check, &earlier->is_superseded)
                       : NNPAR_OK);
        }
    }
    return NNPAR_OK;
}

void np_remove_superseded_findings(nnpar_comparison *result)
{
    size_t kept_count = 0;
    for (size_t i = 0; i < result->finding_count; i++) {
        if (!result->findings[i].is_superseded) {
            result->findings[kept_count++] = result->findings[i];
        }
    }
    result->finding_count = kept_count;
}
