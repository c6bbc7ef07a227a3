/* Reads the dumped tensor that is paired with a value. */
#include "compare/replay/comparer.h"
#include "core/cleanup.h"
#include "kernels/data_movement.h"

#include <string.h>

static constexpr uint64_t MAX_RECENT_BYTES = 32 << 20;
static constexpr uint64_t MEMORY_LIMIT_DIVISOR = 16;

/* A layer's tensor is the operand of the next layers, each of which is replayed several times. */
static nnpar_status read_recent_item(np_comparer *comparer, size_t item, nnpar_tensor **out)
{
    np_recent_item *recent = comparer->recent_items;
    size_t index = 0;
    while (index + 1 < NP_RECENT_ITEM_COUNT && recent[index].item != item) {
        index++;
    }
    if (recent[index].item != item || !recent[index].tensor) {
        np_tensor_replace(&recent[index].tensor, nullptr);
        NP_TRY(nnpar_dump_read(comparer->ctx, comparer->dump, item, out));
    } else {
        *out = NP_STEAL(recent[index].tensor);
    }
    memmove(recent + 1, recent, index * sizeof *recent);
    recent[0] = (np_recent_item){item, nnpar_tensor_retain(*out)};
    uint64_t free_bytes =
        NP_MIN(MAX_RECENT_BYTES, comparer->ctx->limits[NNPAR_LIMIT_MEMORY] / MEMORY_LIMIT_DIVISOR);
    for (size_t i = 0; i < NP_RECENT_ITEM_COUNT; i++) {
        size_t bytes = recent[i].tensor ? np_tensor_get_byte_size(recent[i].tensor) : 0;
        if (bytes > free_bytes) {
            np_tensor_replace(&recent[i].tensor, nullptr);
        } else {
            free_bytes -= bytes;
        }
    }
    return NNPAR_OK;
}

void np_clear_recent_items(np_comparer *comparer)
{
    for (size_t i = 0; i < NP_RECENT_ITEM_COUNT; i++) {
        np_tensor_replace(&comparer->recent_items[i].tensor, nullptr);
    }
}

nnpar_status np_read_dumped_tensor(np_comparer *comparer, const nnpar_value *value,
                                   nnpar_tensor **out)
{
    NP_AUTO(tensor) *stored = nullptr;
    np_buffer_pool *pool = comparer->executor.buffer_pool;
    size_t item = comparer->pairing.item_of_value[value->index];
    NP_TRY(read_recent_item(comparer, item, &stored));
    NP_TRY(np_apply_axis_order(comparer->ctx, pool, comparer->pairing.axis_order[item], &stored));
    if (comparer->pairing.reads_channels_last[item]) {
        np_permutation order = np_make_channels_last_permutation(stored->shape.rank);
        nnpar_tensor *moved;
        NP_TRY(np_create_transposed_tensor(comparer->ctx, pool, stored, order.axes, &moved));
        moved->nominal = stored->nominal;
        np_tensor_replace(&stored, moved);
    }
    return np_tensor_widen(comparer->ctx, pool, stored, out);
}

nnpar_status np_convert_to_model_dtype(np_comparer *comparer, const nnpar_value *value,
                                       const nnpar_tensor *dumped, nnpar_tensor **out)
{
    nnpar_dtype dtype = comparer->states[value->index].dtype;
    if (dumped->dtype == dtype) {
        *out = nnpar_tensor_retain(dumped);
        return NNPAR_OK;
    }
    return np_tensor_convert(comparer->ctx, comparer->executor.buffer_pool, dumped, dtype, out);
}

nnpar_status np_read_substituted_tensor(np_comparer *comparer, const nnpar_value *value,
                                        nnpar_tensor **out)
{
    NP_AUTO(tensor) *stored = nullptr;
    NP_AUTO(tensor) *oriented = nullptr;
    const np_value_state *state = &comparer->states[value->index];
    NP_TRY(np_read_dumped_tensor(comparer, value, &stored));
    NP_TRY(np_convert_to_model_layout(comparer->ctx, comparer->executor.buffer_pool, stored,
                                      &state->layout, &oriented));
    if (state->scaling.scale > 0) {
        np_tensor_replace(&stored, NP_STEAL(oriented));
        NP_TRY(np_apply_scaling(comparer->ctx, comparer->executor.buffer_pool, stored,
                                &state->scaling, &oriented));
    }
    NP_TRY(state->channel_transform
               ? np_invert_channel_transform(comparer, state->channel_transform, &oriented)
               : NNPAR_OK);
    return np_convert_to_model_dtype(comparer, value, oriented, out);
}
