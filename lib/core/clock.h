/* A monotonic clock, for time budgets. */
#ifndef NP_CORE_CLOCK_H
#define NP_CORE_CLOCK_H

#include <time.h>

static inline double np_get_seconds(void)
{
    struct timespec now = {0};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

#endif
