#include "compare/snapshots.h"

#include "core/cleanup.h"

#include <math.h>

static double get_relative_error(const nnpar_metrics *error)
{
    return error && error->nonfinite_mismatches == 0 ? error->relative : INFINITY;
}

nnpar_status np_add_snapshots(const np_layer_check *check, const nnpar_tensor *reference)
{
    nnpar_context *ctx = check->comparer->ctx;
    const nnpar_layer *layer = &check->record->layer;
    np_snapshot_set *snapshots = check->comparer->result->snapshots;
    const nnpar_tensor *expected = check->recomputed ? check->recomputed : reference;
    if (!snapshots || !expected) {
        return NNPAR_OK;
    }
    NP_AUTO_FREE np_quantization_range *ranges = nullptr;
    NP_NEW(ctx, ranges, check->qparams.count);
    for (size_t i = 0; i < check->qparams.count; i++) {
        const np_qparams *qparams = &check->qparams.items[i];
        ranges[i] = (np_quantization_range){qparams->scale, qparams->min, qparams->max};
    }
    np_snapshot_source source = {
        check->value, {expected, check->dumped}, ranges, check->qparams.count};
    bool is_faulty = layer->state == NNPAR_LAYER_DIVERGES;
    bool is_repeat = check->value->is_output && layer->isolated && layer->accumulated &&
                     layer->isolated->relative == layer->accumulated->relative;
    if (is_faulty || (layer->isolated && !is_repeat)) {
        NP_TRY(np_snapshot_set_insert(ctx, snapshots,
                                      is_faulty ? NP_ROLE_FAULTY_LAYER : NP_ROLE_NOISIEST_LAYER,
                                      &source, get_relative_error(layer->isolated)));
    }
    if (!check->value->is_output || !reference || (is_faulty && is_repeat)) {
        return NNPAR_OK;
    }
    source.tensors[NP_REFERENCE] = reference;
    return np_snapshot_set_insert(ctx, snapshots, NP_ROLE_OUTPUT, &source,
                                  get_relative_error(layer->accumulated));
}
