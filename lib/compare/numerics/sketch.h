/* Count sketches, which estimate the distance and the correlation of two tensors.
 *
 * A hash of each element's index selects its bucket and sign. The distance estimate is accurate to
 * about 10%, however small or local the difference is. */
#ifndef NP_COMPARE_NUMERICS_SKETCH_H
#define NP_COMPARE_NUMERICS_SKETCH_H

#include "core/tensor.h"

enum {
    NP_SKETCH_SIZE = 256
};

typedef struct np_sketch {
    size_t count;
    double mean;
    double stddev; /* standard deviation */
    double rms;
    float buckets[NP_SKETCH_SIZE]; /* of the centered elements; a unit vector, or zero */
} np_sketch;

/* Sketches `tensor` in its stored layout, and with its channels moved last unless `channels_last`
 * is NULL. NaN and Inf count as zero. */
void np_sketch_tensor(const nnpar_tensor *tensor, np_sketch *sketch, np_sketch *channels_last);

typedef struct np_sketch_distance {
    double relative;   /* the distance, relative to the larger tensor */
    double normalized; /* after standardization: sqrt(2 - 2 * correlation) */
} np_sketch_distance;

/* Both distances are infinite if a partial sum shows that the normalized one exceeds `limit`. */
np_sketch_distance np_measure_sketch_distance(const np_sketch *a, const np_sketch *b, double limit);

#endif
