/* SplitMix64, a seeded generator that gives the same sequence on every machine. */
#ifndef NP_CORE_RANDOM_H
#define NP_CORE_RANDOM_H

#include <stdint.h>

static inline uint64_t np_draw_random_bits(uint64_t *state)
{
    *state += 0x9E3779B97F4A7C15U;
    uint64_t bits = *state;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBU;
    return bits ^ bits >> 31;
}

/* Uniform in [0, 1). */
static inline double np_draw_uniform(uint64_t *state)
{
    return (double)(np_draw_random_bits(state) >> 11) * 0x1p-53;
}

#endif
