/* Quicksort, down to ranges that qsort() finishes within a polling interval. */
#include "core/sort.h"

#include "core/cancel.h"

#include <stdlib.h>
#include <string.h>

constexpr size_t BLOCK_LENGTH = 1 << 16;

static void swap_elements(char *a, char *b, size_t size)
{
    for (size_t i = 0; i < size; i += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, a + i, sizeof word);
        memmove(a + i, b + i, sizeof word);
        memcpy(b + i, &word, sizeof word);
    }
}

void np_sort_array(nnpar_context *ctx, void *elements, size_t count, size_t size,
                   int (*compare)(const void *, const void *))
{
    char *first = elements;
    while (count > BLOCK_LENGTH) {
        /* A pseudorandom pivot avoids quadratic time on sorted or periodic input. */
        size_t pivot_index = (size_t)((uint64_t)count * 0x9E3779B97F4A7C15U >> 16) % count;
        char *pivot = first + (count - 1) * size;
        size_t lower_count = 0;
        swap_elements(first + pivot_index * size, pivot, size);
        for (size_t i = 0; i + 1 < count; i++) {
            if (i % BLOCK_LENGTH == 0 && np_is_kernel_aborted(ctx)) {
                return;
            }
            if (compare(first + i * size, pivot) < 0) {
                swap_elements(first + i * size, first + lower_count++ * size, size);
            }
        }
        swap_elements(first + lower_count * size, pivot, size);
        /* Recursion into the smaller part bounds the depth. */
        char *upper = first + (lower_count + 1) * size;
        size_t upper_count = count - lower_count - 1;
        bool is_lower_smaller = lower_count < upper_count;
        np_sort_array(ctx, is_lower_smaller ? first : upper, NP_MIN(lower_count, upper_count), size,
                      compare);
        first = is_lower_smaller ? upper : first;
        count = NP_MAX(lower_count, upper_count);
    }
    if (count > 1) {
        qsort(first, count, size, compare);
    }
}
