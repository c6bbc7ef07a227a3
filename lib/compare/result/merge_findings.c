/* Merges the findings of several layers that have one proven cause. This is the last step, because
 * samples and runners confirm or retract each layer's finding separately. */
#include "compare/result/comparison.h"
#include "core/cleanup.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Two nodes can be a pair of independent faults, unless the model has no other of their type. */
static constexpr size_t MIN_REPEATED_NODES = 3;

/* A cause with an alternative at another node is not located, so it stays a finding of its own. */
static bool is_mergeable(const np_finding_record *record)
{
    const nnpar_finding *finding = &record->finding;
    bool is_located = finding->proven && finding->node &&
                      np_get_cause_scope(np_find_cause_kind(finding->cause)) == NP_SCOPE_NODE;
    for (size_t i = 0; is_located && i < finding->alternative_count; i++) {
        is_located = finding->alternatives[i]->node == finding->node;
    }
    return is_located;
}

static bool have_same_cause(const nnpar_finding *a, const nnpar_finding *b)
{
    /* The numbers in the description of a roll are the model's. */
    bool ignores_numbers = np_find_cause_kind(a->cause) == NP_CAUSE_GATHER_SHIFT;
    return strcmp(a->cause, b->cause) == 0 && strcmp(a->node->op_type, b->node->op_type) == 0 &&
           strcmp(a->remark ? a->remark : "", b->remark ? b->remark : "") == 0 &&
           np_hash_fault_description(a->detail, ignores_numbers) ==
               np_hash_fault_description(b->detail, ignores_numbers);
}

static size_t count_nodes(const np_finding_record *record)
{
    return NP_MAX(record->finding.repeated_node_count, 1);
}

static size_t count_graph_nodes(const nnpar_graph *graph, const char *op_type)
{
    size_t count = 0;
    for (size_t i = 0; i < graph->node_count; i++) {
        count += strcmp(graph->nodes[i]->op_type, op_type) == 0;
    }
    return count;
}

/* Sets `owners` to `first` for the later findings that merge into it. Returns whether any does. */
static bool assign_owner(const nnpar_comparison *comparison, size_t first, size_t *owners)
{
    const np_finding_record *records = comparison->findings;
    size_t count = count_nodes(&records[first]);
    size_t last = first;
    for (size_t i = first + 1; i < comparison->finding_count; i++) {
        if (owners[i] == i && is_mergeable(&records[i]) &&
            have_same_cause(&records[first].finding, &records[i].finding)) {
            owners[i] = first;
            last = i;
            count += count_nodes(&records[i]);
        }
    }
    if (last != first && count < MIN_REPEATED_NODES &&
        count < count_graph_nodes(comparison->graph, records[first].finding.node->op_type)) {
        owners[last] = last;
        return false;
    }
    return last != first;
}

typedef struct {
    const nnpar_node *node;
    const np_fault_hypothesis *hypothesis; /* NULL if it was proven in another process */
} merged_site;

static int compare_sites(const void *left, const void *right)
{
    size_t a = ((const merged_site *)left)->node->index;
    size_t b = ((const merged_site *)right)->node->index;
    return (a > b) - (a < b);
}

static nnpar_status store_sites(nnpar_context *ctx, np_arena *arena, merged_site *sites,
                                size_t count, np_finding_record *merged)
{
    const nnpar_node **nodes;
    np_fault_hypothesis *hypotheses;
    size_t node_count = 0;
    NP_ARENA_NEW(ctx, arena, nodes, count);
    NP_ARENA_NEW(ctx, arena, hypotheses, count);
    qsort(sites, count, sizeof *sites, compare_sites);
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || sites[i].node != sites[i - 1].node) {
            hypotheses[node_count] =
                sites[i].hypothesis ? *sites[i].hypothesis : (np_fault_hypothesis){};
            nodes[node_count++] = sites[i].node;
        }
        merged->hypothesis.run = sites[i].hypothesis ? merged->hypothesis.run : nullptr;
    }
    merged->finding.repeated_nodes = nodes;
    merged->finding.repeated_node_count = node_count;
    merged->repeated_hypotheses = hypotheses;
    return NNPAR_OK;
}

/* `merged` is a copy of finding `first`. */
static nnpar_status merge_records(nnpar_context *ctx, np_arena *arena,
                                  const nnpar_comparison *comparison, const size_t *owners,
                                  size_t first, np_finding_record *merged)
{
    NP_AUTO_FREE merged_site *sites = nullptr;
    size_t count = 0;
    for (size_t i = first; i < comparison->finding_count; i++) {
        const np_finding_record *record = &comparison->findings[i];
        const nnpar_finding *finding = &record->finding;
        for (size_t k = 0; owners[i] == first && k < count_nodes(record); k++) {
            NP_RESERVE(ctx, sites, count + 1);
            sites[count++] = (merged_site){
                finding->repeated_node_count > 0 ? finding->repeated_nodes[k] : finding->node,
                np_count_fault_sites(record) == count_nodes(record)
                    ? np_get_fault_site(record, k).hypothesis
                    : nullptr};
            merged->finding.output_error =
                fmax(merged->finding.output_error, finding->output_error);
        }
    }
    return sites ? store_sites(ctx, arena, sites, count, merged) : NNPAR_OK;
}

nnpar_status np_merge_repeated_findings(nnpar_context *ctx, np_arena *arena,
                                        nnpar_comparison *comparison)
{
    size_t count = comparison->finding_count;
    NP_AUTO_FREE size_t *owners = nullptr;
    np_finding_record *records; /* a copy, because a view shares its findings */
    NP_NEW(ctx, owners, count);
    NP_ARENA_NEW(ctx, arena, records, count);
    for (size_t i = 0; i < count; i++) {
        owners[i] = i;
    }
    size_t kept_count = 0;
    size_t merged_count = 0;
    for (size_t i = 0; i < count; i++) {
        np_finding_record *record =
            owners[i] == i ? &records[kept_count++] : &records[count - ++merged_count];
        *record = comparison->findings[i];
        if (owners[i] == i && is_mergeable(record) && assign_owner(comparison, i, owners)) {
            NP_TRY(merge_records(ctx, arena, comparison, owners, i, record));
        }
    }
    comparison->findings = records;
    comparison->finding_count = kept_count;
    comparison->merged_finding_count = merged_count;
    return NNPAR_OK;
}
