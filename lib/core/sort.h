/* Sorts inside a kernel, with cancellation points. */
#ifndef NP_CORE_SORT_H
#define NP_CORE_SORT_H

#include "core/context.h"

/* As qsort(), for elements that all compare unequal and whose `size` is a multiple of 8. If the
 * kernel is aborted (core/cancel.h), it returns early and leaves a permutation of the elements. */
void np_sort_array(nnpar_context *ctx, void *elements, size_t count, size_t size,
                   int (*compare)(const void *, const void *));

#endif
