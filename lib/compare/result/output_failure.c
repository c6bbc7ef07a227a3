/* Records the failure of an output that is found after the layer comparison. */
#include "compare/result/comparison.h"

#include <math.h>
#include <string.h>

static void rebase_findings(np_finding_record *records, size_t count,
                            const nnpar_comparison *comparison, np_layer_record *layers)
{
    for (size_t i = 0; i < count; i++) {
        records[i].finding.layer =
            &layers[np_get_layer_index(comparison, &records[i].finding)].layer;
    }
}

static nnpar_status copy_findings(nnpar_context *ctx, np_arena *arena, np_finding_record **records,
                                  size_t count, size_t capacity)
{
    np_finding_record *copies;
    NP_ARENA_NEW(ctx, arena, copies, capacity);
    for (size_t i = 0; i < count; i++) {
        copies[i] = (*records)[i];
    }
    *records = copies;
    return NNPAR_OK;
}

nnpar_status np_copy_layers(nnpar_context *ctx, nnpar_comparison *comparison, size_t extra_count)
{
    np_arena *arena = &comparison->arena;
    np_layer_record *layers;
    NP_ARENA_NEW(ctx, arena, layers, comparison->layer_count + extra_count);
    for (size_t i = 0; i < comparison->layer_count; i++) {
        layers[i] = comparison->layers[i];
    }
    NP_TRY(copy_findings(ctx, arena, &comparison->findings, comparison->finding_count,
                         comparison->finding_count + comparison->output_count));
    NP_TRY(copy_findings(ctx, arena, &comparison->minor_findings, comparison->minor_finding_count,
                         comparison->minor_finding_count));
    rebase_findings(comparison->findings, comparison->finding_count, comparison, layers);
    rebase_findings(comparison->minor_findings, comparison->minor_finding_count, comparison,
                    layers);
    comparison->layers = layers;
    return NNPAR_OK;
}

static bool has_faulty_layer(const nnpar_comparison *comparison)
{
    for (size_t i = 0; i < comparison->finding_count; i++) {
        if (!comparison->findings[i].is_output_failure) {
            return true;
        }
    }
    return false;
}

nnpar_status np_fail_output(nnpar_context *ctx, nnpar_comparison *comparison, size_t output_index,
                            const char *reason)
{
    const nnpar_value *value = comparison->outputs[output_index].value;
    comparison->outputs[output_index].state = NP_OUTPUT_FAILS;
    comparison->verdict = NNPAR_VERDICT_DIVERGED;
    comparison->inconclusive_reason = nullptr;
    np_layer_record *record = comparison->layers;
    while (record < comparison->layers + comparison->layer_count && record->layer.value != value) {
        record++;
    }
    if (record == comparison->layers + comparison->layer_count || has_faulty_layer(comparison) ||
        record->layer.state == NNPAR_LAYER_DIVERGES) {
        return NNPAR_OK;
    }
    nnpar_layer *layer = &record->layer;
    NP_ALLOCATED(ctx, layer->note,
                 np_arena_format(ctx, &comparison->arena, "the output '%s' fails its task: %s",
                                 value->name, reason));
    layer->state = NNPAR_LAYER_DIVERGES;
    record->reason = NP_REASON_NONE;
    double error = layer->accumulated ? layer->accumulated->relative : NAN;
    const nnpar_node *node = value->producer;
    comparison->findings[comparison->finding_count++] = (np_finding_record){
        {sizeof(nnpar_finding), node, node ? np_node_get_first_output(node) : value, layer,
         .cause = np_get_cause_name(NP_CAUSE_UNEXPLAINED), .detail = layer->note, .error = error,
         .output_error = error},
        .is_output_failure = true};
    return NNPAR_OK;
}
