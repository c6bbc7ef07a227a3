#include "dumps/stacked_items.h"

#include "core/cleanup.h"
#include "dumps/readers/npy.h"

#include <string.h>

nnpar_status np_read_stacked_item(nnpar_context *ctx, nnpar_dump *dump, size_t item, size_t index,
                                  size_t count, nnpar_tensor **out)
{
    NP_TRY(np_npy_read_part(ctx, &dump->items[item], index, count, out));
    if (*out) {
        return NNPAR_OK;
    }
    NP_AUTO(tensor) *stacked = nullptr;
    NP_TRY(nnpar_dump_read(ctx, dump, item, &stacked));
    np_shape shape = stacked->shape;
    shape.dims[0] /= (int64_t)count;
    NP_TRY(np_tensor_new(ctx, nullptr, stacked->dtype, &shape, out));
    size_t bytes = np_tensor_get_byte_size(*out);
    (*out)->nominal = stacked->nominal;
    memcpy((*out)->data, (const char *)stacked->data + index * bytes, bytes);
    return NNPAR_OK;
}
