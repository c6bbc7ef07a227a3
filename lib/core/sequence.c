#include "core/sequence.h"

nnpar_status np_tensor_list_add(nnpar_context *ctx, np_tensor_list *list, const nnpar_tensor *item)
{
    NP_RESERVE(ctx, list->items, list->count + 1);
    list->items[list->count++] = nnpar_tensor_retain(item);
    return NNPAR_OK;
}

void np_tensor_list_clear(np_tensor_list *list)
{
    np_tensors_free(list->items, list->count);
    *list = (np_tensor_list){0};
}

static void release_list(void *list)
{
    np_tensor_list_clear(list);
    np_free(list);
}

nnpar_status np_sequence_new(nnpar_context *ctx, nnpar_tensor **out, np_tensor_list **list)
{
    NP_TRY(np_tensor_new(ctx, nullptr, NNPAR_FLOAT32, &(np_shape){1, {0}}, out));
    *list = np_alloc(ctx, 1, sizeof **list);
    if (!*list) {
        np_tensor_replace(out, nullptr);
        return np_get_allocation_status(ctx);
    }
    (*out)->release = release_list;
    (*out)->user = *list;
    return NNPAR_OK;
}

const np_tensor_list *np_sequence_get_items(const nnpar_tensor *tensor)
{
    return tensor && tensor->release == release_list ? tensor->user : nullptr;
}
