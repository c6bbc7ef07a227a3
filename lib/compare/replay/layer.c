#include "compare/replay/layer.h"

#include "core/cleanup.h"

#include <math.h>
#include <string.h>

static bool is_sign_unknown(const np_layer_check *check)
{
    const np_comparer *comparer = check->comparer;
    size_t item = comparer->pairing.item_of_value[check->value->index];
    return comparer->dump->items[item].entry.sign_unknown;
}

nnpar_status np_set_layer_qparams(np_layer_check *check, const np_qparams_list *qparams)
{
    np_free(check->qparams.items);
    check->qparams = (np_qparams_list){nullptr, 0, qparams->bits, qparams->evidence};
    NP_NEW(check->comparer->ctx, check->qparams.items, qparams->count);
    for (; check->qparams.count < qparams->count; check->qparams.count++) {
        check->qparams.items[check->qparams.count] = qparams->items[check->qparams.count];
    }
    return NNPAR_OK;
}

nnpar_status np_store_layer_qparams(const np_layer_check *check)
{
    np_comparer *comparer = check->comparer;
    np_value_state *state = &comparer->states[check->value->index];
    if (state->channel_transform) {
        return NNPAR_OK; /* the state keeps the scales of the stored values */
    }
    state->scaling = check->scaling;
    state->qparams = check->qparams;
    NP_ARENA_NEW(comparer->ctx, &comparer->arena, state->qparams.items, check->qparams.count);
    for (size_t i = 0; i < check->qparams.count; i++) {
        state->qparams.items[i] = check->qparams.items[i];
    }
    return NNPAR_OK;
}

nnpar_status np_dequantize_raw(np_layer_check *check, const nnpar_tensor *reference)
{
    np_comparer *comparer = check->comparer;
    check->scaling = np_fit_scaling(check->raw, is_sign_unknown(check), reference);
    np_tensor_replace(&check->dumped, nullptr);
    NP_TRY(np_apply_scaling(comparer->ctx, comparer->executor.buffer_pool, check->raw,
                            &check->scaling, &check->dumped));
    np_range range = np_measure_range(check->dumped);
    np_qparams qparams = {check->scaling.scale, range.min, range.max, check->scaling.bits,
                          INFINITY};
    if (range.min == range.max) { /* a constant has no scale to fit */
        const np_qparams_list *estimate = &comparer->states[check->value->index].qparams;
        qparams.scale = estimate->count > 0 ? estimate->items[0].scale : 0;
        qparams.evidence = 0;
    }
    return np_set_layer_qparams(check,
                                &(np_qparams_list){&qparams, 1, qparams.bits, qparams.evidence});
}

nnpar_status np_decode_stored_tensor(np_layer_check *check, const nnpar_tensor *reference,
                                     bool is_raw, np_tensor_layout *layout)
{
    np_comparer *comparer = check->comparer;
    np_buffer_pool *pool = comparer->executor.buffer_pool;
    NP_AUTO(tensor) *approximate = nullptr;
    if (is_raw) {
        np_scaling scaling = np_estimate_scaling(check->stored, is_sign_unknown(check), reference);
        NP_TRY(np_apply_scaling(comparer->ctx, pool, check->stored, &scaling, &approximate));
    }
    NP_TRY(np_choose_tensor_layout(comparer->ctx, pool, &comparer->votes,
                                   is_raw ? approximate : check->stored, reference, layout));
    NP_TRY(np_convert_to_model_layout(comparer->ctx, pool, check->stored, layout,
                                      is_raw ? &check->raw : &check->dumped));
    return is_raw ? np_dequantize_raw(check, reference) : NNPAR_OK;
}

nnpar_status np_recompute_layer(np_layer_check *check)
{
    np_tensor_replace(&check->recomputed, nullptr);
    NP_TRY(np_replay_rounded(check->comparer, check->value, (np_rounding){}, &check->recomputed));
    check->shape_matches =
        check->recomputed && np_are_shapes_equal(&check->recomputed->shape, &check->dumped->shape);
    if (!check->shape_matches) {
        return NNPAR_OK;
    }
    NP_TRY(check->raw ? np_dequantize_raw(check, check->recomputed) : NNPAR_OK);
    return np_measure_difference(check->comparer->ctx, check->recomputed, check->dumped,
                                 &check->isolated);
}

/* Continues with the values and the scales that the target's consumers see. */
static nnpar_status apply_channel_transform(np_layer_check *check,
                                            const np_channel_transform *transform)
{
    size_t count = check->qparams.count > 0 ? (size_t)check->dumped->shape.dims[1] : 0;
    NP_AUTO_FREE np_qparams *items = nullptr;
    NP_NEW(check->comparer->ctx, items, count);
    for (size_t c = 0; c < count; c++) {
        items[c] = check->qparams.items[c % check->qparams.count];
        double min = (items[c].min - transform[c].offset) / transform[c].gain;
        double max = (items[c].max - transform[c].offset) / transform[c].gain;
        items[c] = (np_qparams){items[c].scale / fabsf(transform[c].gain), fmin(min, max),
                                fmax(min, max), items[c].bits};
    }
    np_tensor_replace(&check->raw, nullptr);
    NP_TRY(np_set_layer_qparams(
        check, &(np_qparams_list){items, count, check->qparams.bits, check->qparams.evidence}));
    return np_invert_channel_transform(check->comparer, transform, &check->dumped);
}

nnpar_status np_open_layer(np_comparer *comparer, np_layer_record *record, np_layer_check *check)
{
    np_buffer_pool *pool = comparer->executor.buffer_pool;
    np_value_state *state = &comparer->states[record->layer.value->index];
    *check = (np_layer_check){comparer, record->layer.value, record, .scaling = state->scaling,
                              .is_open = state->substituted_layer != nullptr};
    state->substituted_layer = nullptr;
    np_find_region(comparer, check->value);
    NP_TRY(np_read_dumped_tensor(comparer, check->value, &check->stored));
    NP_TRY(np_convert_to_model_layout(comparer->ctx, pool, check->stored, &state->layout,
                                      &check->dumped));
    if (state->scaling.scale > 0) {
        check->raw = NP_STEAL(check->dumped);
        NP_TRY(np_apply_scaling(comparer->ctx, pool, check->raw, &state->scaling, &check->dumped));
    }
    NP_TRY(np_set_layer_qparams(check, &state->qparams));
    NP_TRY(state->channel_transform ? apply_channel_transform(check, state->channel_transform)
                                    : NNPAR_OK);
    return np_recompute_layer(check);
}

void np_layer_check_clear(np_layer_check *check)
{
    if (check->is_open) {
        check->comparer->states[check->value->index].substituted_layer = check->record;
    }
    nnpar_tensor_free(check->recomputed);
    nnpar_tensor_free(check->stored);
    nnpar_tensor_free(check->dumped);
    nnpar_tensor_free(check->raw);
    np_free(check->qparams.items);
    np_difference_clear(&check->isolated);
    *check = (np_layer_check){};
}
