/* The rounding of numbers that were saved as text, with fixed decimals or significant digits. */
#ifndef NP_CORE_TEXT_ROUNDING_H
#define NP_CORE_TEXT_ROUNDING_H

#include "core/tensor.h"

/* A step is the unit of a number's last digit. All fields are 0 if the numbers are exact. */
typedef struct np_text_rounding {
    double min_step;
    double max_step;
    int digit_count; /* the most significant digits that any number has */
} np_text_rounding;

double np_get_text_step(const np_text_rounding *rounding, double value);

/* Returns the expected norm of the rounding error, over that of `tensor`; 1 if that is 0. */
double np_estimate_text_error(const np_text_rounding *rounding, const nnpar_tensor *tensor);

/* Rounds a float32 tensor as saving it does. */
void np_round_to_text(const np_text_rounding *rounding, nnpar_tensor *tensor);

/* Replaces a float tensor by one that may have been saved as it. */
void np_dither_text(const np_text_rounding *rounding, uint64_t *seed, nnpar_tensor *tensor);

#endif
