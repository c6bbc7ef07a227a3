/* The 64-bit FNV-1a hash, which is not cryptographic. */
#ifndef NP_CORE_HASH_H
#define NP_CORE_HASH_H

#include <stddef.h>
#include <stdint.h>

constexpr uint64_t NP_HASH_SEED = 0xCBF29CE484222325;

/* Continues `hash`, which starts as NP_HASH_SEED. */
static inline uint64_t np_hash_bytes(uint64_t hash, const void *bytes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        hash = (hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001B3;
    }
    return hash;
}

#endif
