/* Lists of tensors, and ONNX's sequences.
 *
 * In a run, a sequence is an empty tensor that owns a list. It never leaves the library. */
#ifndef NP_CORE_SEQUENCE_H
#define NP_CORE_SEQUENCE_H

#include "core/tensor.h"

/* Holds a reference to each item. A zeroed list is empty. */
typedef struct np_tensor_list {
    nnpar_tensor **items;
    size_t count;
} np_tensor_list;

nnpar_status np_tensor_list_add(nnpar_context *ctx, np_tensor_list *list, const nnpar_tensor *item);
void np_tensor_list_clear(np_tensor_list *list);

/* Creates an empty sequence. Fill `list` before the tensor is shared. */
nnpar_status np_sequence_new(nnpar_context *ctx, nnpar_tensor **out, np_tensor_list **list);

/* NULL unless the tensor, which may be NULL, is a sequence. */
const np_tensor_list *np_sequence_get_items(const nnpar_tensor *tensor);

#endif
