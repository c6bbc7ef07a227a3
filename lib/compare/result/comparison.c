/* Accessors and queries of a comparison result. */
#include "compare/result/comparison.h"

#include "tasks/evaluation.h"

#include <math.h>

void np_release_output_tensors(nnpar_comparison *comparison)
{
    for (size_t i = 0; i < comparison->output_count; i++) {
        np_tensor_replace(&comparison->outputs[i].tensors[0], nullptr);
        np_tensor_replace(&comparison->outputs[i].tensors[1], nullptr);
    }
}

void nnpar_comparison_free(nnpar_comparison *comparison)
{
    while (comparison) {
        nnpar_comparison *next = comparison->next_owned;
        size_t record_count = comparison->finding_count + comparison->merged_finding_count;
        for (size_t i = 0; !comparison->is_view && i < record_count; i++) {
            np_arena_clear(&comparison->findings[i].arena);
        }
        if (comparison->snapshots && !comparison->is_view) {
            np_snapshot_set_clear(comparison->snapshots);
        }
        if (comparison->owned_evaluation) {
            np_evaluation_clear(comparison->owned_evaluation);
            np_free(comparison->owned_evaluation);
        }
        if (!comparison->is_view) {
            np_release_output_tensors(comparison);
            nnpar_comparison_free(comparison->layer_probe);
            nnpar_feed_free(comparison->generated_feed);
        }
        np_warnings_clear(&comparison->warnings);
        np_arena_clear(&comparison->arena);
        nnpar_graph_free(comparison->graph);
        np_free(comparison);
        comparison = next;
    }
}

nnpar_verdict nnpar_comparison_verdict(const nnpar_comparison *comparison)
{
    return comparison->verdict;
}

const nnpar_comparison_summary *nnpar_comparison_get_summary(const nnpar_comparison *comparison)
{
    return &comparison->public_summary;
}

size_t nnpar_comparison_finding_count(const nnpar_comparison *comparison)
{
    return comparison->finding_count;
}

const nnpar_finding *nnpar_comparison_finding(const nnpar_comparison *comparison, size_t index)
{
    return index < comparison->finding_count ? &comparison->public_findings[index] : nullptr;
}

size_t nnpar_comparison_layer_count(const nnpar_comparison *comparison)
{
    return comparison->layer_count;
}

const nnpar_layer *nnpar_comparison_layer(const nnpar_comparison *comparison, size_t index)
{
    return index < comparison->layer_count ? &comparison->public_layers[index] : nullptr;
}

size_t nnpar_comparison_warning_count(const nnpar_comparison *comparison)
{
    return comparison->warnings.count;
}

const char *nnpar_comparison_warning(const nnpar_comparison *comparison, size_t index)
{
    return index < comparison->warnings.count ? comparison->warnings.lines[index] : nullptr;
}

size_t np_count_outputs(const nnpar_comparison *comparison, np_output_state state)
{
    size_t count = 0;
    for (size_t i = 0; i < comparison->output_count; i++) {
        count += comparison->outputs[i].state == state;
    }
    return count;
}

size_t np_count_layers(const nnpar_comparison *comparison, size_t end, nnpar_layer_state state)
{
    size_t count = 0;
    for (size_t i = 0; i < end; i++) {
        count += comparison->layers[i].layer.state == state;
    }
    return count;
}

size_t np_get_layer_index(const nnpar_comparison *comparison, const nnpar_finding *finding)
{
    size_t index = 0;
    while (comparison->layers[index].layer.value != finding->layer->value) {
        index++;
    }
    return index;
}

static double get_output_error(const nnpar_layer *layer)
{
    return !layer->accumulated || layer->accumulated->nonfinite_mismatches > 0
               ? INFINITY
               : layer->accumulated->relative;
}

const nnpar_layer *np_find_worst_output(const nnpar_comparison *comparison)
{
    const nnpar_layer *worst = nullptr;
    for (size_t i = 0; i < comparison->layer_count; i++) {
        const nnpar_layer *layer = &comparison->layers[i].layer;
        if (layer->value->is_output && !comparison->layers[i].has_decisions &&
            (!worst || get_output_error(layer) > get_output_error(worst))) {
            worst = layer;
        }
    }
    return worst;
}

bool np_is_value_verified(const nnpar_comparison *comparison, const nnpar_value *value)
{
    for (size_t i = 0; i < comparison->layer_count; i++) {
        if (comparison->layers[i].layer.value == value) {
            return comparison->layers[i].layer.state == NNPAR_LAYER_AGREES;
        }
    }
    return false;
}

size_t np_count_fault_sites(const np_finding_record *record)
{
    if (!record->hypothesis.run) {
        return 0;
    }
    return record->repeated_hypotheses ? record->finding.repeated_node_count : 1;
}

np_fault_site np_get_fault_site(const np_finding_record *record, size_t index)
{
    if (!record->repeated_hypotheses) {
        return (np_fault_site){record->finding.output, &record->hypothesis};
    }
    return (np_fault_site){np_node_get_first_output(record->finding.repeated_nodes[index]),
                           &record->repeated_hypotheses[index]};
}

bool np_has_unproven_finding(const nnpar_comparison *result)
{
    for (size_t i = 0; i < result->finding_count; i++) {
        if (!result->findings[i].finding.proven) {
            return true;
        }
    }
    return false;
}
