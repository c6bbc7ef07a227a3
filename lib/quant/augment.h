/* Extends calibration samples by altered copies, which excite channels that the originals don't. */
#ifndef NP_QUANT_AUGMENT_H
#define NP_QUANT_AUGMENT_H

#include "quant/evaluator.h"

typedef struct np_augmented_samples {
    np_sample_range originals;
    nnpar_sample_source source;
    np_sample_range all; /* the originals, and then their copies */
} np_augmented_samples;

/* If the only input of `example` is a color image, adds each original upside down with permuted
 * colors. `out` must not be moved. */
void np_augment_samples(const np_sample_range *originals, const nnpar_feed *example,
                        np_augmented_samples *out);

#endif
