/* Poisons the padding and unused capacity within allocated blocks, which AddressSanitizer cannot
 * detect by itself. No effect in other builds. */
#ifndef NP_CORE_POISON_H
#define NP_CORE_POISON_H

#include <stddef.h>

#if defined(__SANITIZE_ADDRESS__)
#define NP_HAS_ASAN
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define NP_HAS_ASAN
#endif
#endif

#ifdef NP_HAS_ASAN
#include <sanitizer/asan_interface.h>
#define NP_READS_POISON __attribute__((no_sanitize_address))
#else
#define NP_READS_POISON
#endif

/* Poisons the `size` bytes at `memory`, except for the first `usable`. */
static inline void np_mark_usable(const void *memory, size_t usable, size_t size)
{
#ifdef NP_HAS_ASAN
    __asan_unpoison_memory_region(memory, usable);
    __asan_poison_memory_region((const char *)memory + usable, size - usable);
#else
    (void)memory;
    (void)usable;
    (void)size;
#endif
}

#endif
