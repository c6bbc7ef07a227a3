/* Creates heatmaps of the faulty layers, the outputs and the noisiest layer, on the worst sample.
 */
#include "core/cleanup.h"
#include "kernels/metrics.h"
#include "quant/quantization.h"

#include <math.h>

static double convert_db_to_error(double decibels)
{
    return pow(10, -decibels / 20);
}

static bool has_finding(const nnpar_quantization *result, size_t layer)
{
    for (size_t i = 0; i < result->finding_count; i++) {
        if (result->findings[i].position / NP_SITE_KINDS == layer) {
            return true;
        }
    }
    return false;
}

static nnpar_status insert_heatmaps(const np_layer_tensors *tensors,
                                    const np_quantization_range *ranges, size_t range_count)
{
    nnpar_context *ctx = tensors->simulation->ctx;
    nnpar_quantization *result = tensors->result;
    np_snapshot_source source = {
        tensors->value, {tensors->exact, tensors->quantized}, ranges, range_count};
    for (size_t i = 0; i < result->evaluation.quality.output_count; i++) {
        if (result->evaluation.quality.outputs[i].value == tensors->value) {
            double error = convert_db_to_error(fmin(result->outputs[i].sqnr_db, NP_EXACT_DB));
            NP_TRY(np_snapshot_set_insert(ctx, result->snapshots, NP_ROLE_OUTPUT, &source,
                                          result->outputs[i].usable ? error : INFINITY));
        }
    }
    size_t index = result->layer_indices[tensors->value->index];
    if (index == NP_NONE) {
        return NNPAR_OK;
    }
    source.tensors[NP_TARGET] = tensors->isolated;
    return np_snapshot_set_insert(
        ctx, result->snapshots,
        has_finding(result, index) ? NP_ROLE_FAULTY_LAYER : NP_ROLE_NOISIEST_LAYER, &source,
        convert_db_to_error(result->layers[index].metrics.isolated_db));
}

static nnpar_status visit_layer(const np_layer_tensors *tensors)
{
    const nnpar_grid *qparams =
        &np_get_group_representative(tensors->simulation, tensors->value)->qparams;
    /* Heatmaps support only per-tensor quantization, and per-channel quantization on axis 1. */
    size_t range_count = qparams->count == 1 || qparams->axis == 1 ? qparams->count : 0;
    NP_AUTO_FREE np_quantization_range *ranges = nullptr;
    NP_NEW(tensors->simulation->ctx, ranges, range_count);
    for (size_t c = 0; c < range_count; c++) {
        double scale = qparams->scales[c];
        double zero_point = qparams->zero_points[c];
        ranges[c] = (np_quantization_range){scale, (qparams->lowest - zero_point) * scale,
                                            (qparams->highest - zero_point) * scale};
    }
    return insert_heatmaps(tensors, ranges, range_count);
}

nnpar_status np_create_layer_heatmaps(np_evaluator *evaluator, nnpar_quantization *result)
{
    NP_ARENA_NEW(evaluator->ctx, &result->arena, result->snapshots, 1);
    /* Reset the overrides of the last ablation. */
    np_evaluator_set_overrides(evaluator, &(np_quant_override){0});
    NP_TRY(np_simulation_update(&evaluator->simulation));
    return np_visit_layers(evaluator, result, NP_MIN(evaluator->sample_count, 1), visit_layer);
}
