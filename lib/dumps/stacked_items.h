/* Reads one sample of a dumped tensor that stacks several on its first axis. */
#ifndef NP_DUMPS_STACKED_ITEMS_H
#define NP_DUMPS_STACKED_ITEMS_H

#include "dumps/container/dump.h"

/* Reads part `index` of `count` equal parts of `item`. */
nnpar_status np_read_stacked_item(nnpar_context *ctx, nnpar_dump *dump, size_t item, size_t index,
                                  size_t count, nnpar_tensor **out);

#endif
