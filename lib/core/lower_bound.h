/* Binary search. It declares no symbol, so libnnparity-formats includes it too. */
#ifndef NP_CORE_LOWER_BOUND_H
#define NP_CORE_LOWER_BOUND_H

#include <stddef.h>

/* Returns the index of the first of the sorted `elements` that is not less than `key`, or `count`.
 * `compare` is negative if the element is less, and its other results are equivalent. */
static inline size_t np_find_lower_bound(const void *key, const void *elements, size_t count,
                                         size_t size,
                                         int (*compare)(const void *element, const void *key))
{
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (compare((const char *)elements + middle * size, key) < 0) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

#endif
