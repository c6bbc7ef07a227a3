/* Recovers the scale, zero point and signedness of raw integers from reference floats. */
#ifndef NP_COMPARE_NUMERICS_SCALE_FIT_H
#define NP_COMPARE_NUMERICS_SCALE_FIT_H

#include "core/tensor.h"

typedef struct np_scaling {
    double scale; /* 0 for a tensor that isn't raw */
    double zero_point;
    int bits;
    bool is_signed;
    bool flips_sign; /* the signedness is the opposite of the dtype's */
} np_scaling;

/* Returns whether all elements are integers with absolute value at most `max_magnitude`. */
bool np_has_integer_values(const nnpar_tensor *tensor, double max_magnitude);
/* Returns whether integers of unknown signedness appear to have the opposite of their dtype's. */
bool np_is_sign_flipped(const nnpar_tensor *raw, bool sign_unknown);

/* Uses only mean and standard deviation, so the tensors may differ in layout or shape. */
np_scaling np_estimate_scaling(const nnpar_tensor *raw, bool sign_unknown,
                               const nnpar_tensor *reference);

/* Uses elementwise regression if the tensors have the same shape and are correlated. */
np_scaling np_fit_scaling(const nnpar_tensor *raw, bool sign_unknown,
                          const nnpar_tensor *reference);

nnpar_status np_apply_scaling(nnpar_context *ctx, np_buffer_pool *pool, const nnpar_tensor *raw,
                              const np_scaling *scaling, nnpar_tensor **out);

#endif
