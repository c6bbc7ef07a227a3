/* The error model: the statistics of a residual, those of its predicted noise, and their test.
 *
 * Rounded weights add noise that all positions of a channel share, so elements are not independent.
 * The noise is therefore sampled by dithered replays, and projected like the residual. */
#ifndef NP_NUMERICS_RESIDUAL_H
#define NP_NUMERICS_RESIDUAL_H

#include "numerics/format.h"

/* Sums over the finite elements of a slice, for a residual d and expected values e. */
typedef struct np_slice_sums {
    double energy;       /* d^2 */
    double offset;       /* d, where e is not 0, since a Relu's zeros show no offset */
    double gain;         /* d * e */
    double sum;          /* e */
    double reference;    /* e^2 */
    double active_count; /* of e that are not 0 */
    double rounding;     /* the variance of rounding to the actual tensor's own scale */
} np_slice_sums;

enum {
    NP_MAX_SLICE_AXES = 3 /* channels, rows and columns */
};

/* Slice 0 is the whole tensor. Those along `axes[i]` are [starts[i], starts[i + 1]). */
typedef struct np_residual {
    size_t element_count;
    int axis_count;
    int axes[NP_MAX_SLICE_AXES];
    size_t starts[NP_MAX_SLICE_AXES + 1];
    np_slice_sums *slices;
    double peak;
    double max_reference;
    double max_scale;
} np_residual;

/* The quantization scales of a tensor: none, one, or one for each index of axis 1. */
typedef struct np_scales {
    const double *items;
    size_t count;
} np_scales;

/* Takes float32 tensors of one shape. `out` must be zero-initialized, and may be reused. */
nnpar_status np_measure_residual(nnpar_context *ctx, const nnpar_tensor *expected,
                                 const nnpar_tensor *actual, np_scales scales, np_residual *out);
void np_residual_clear(np_residual *residual);

/* Returns the sums of the whole tensor, with the mean of each channel removed from e. Most of the
 * weights' noise is a channel's offset, so this `gain` is the most sensitive. */
np_slice_sums np_center_channels(const np_residual *residual);

/* Returns the energy that remains when each channel's offset is removed from the residual. */
double np_get_centered_energy(const np_residual *residual);

/* Sums over the replays. The projections are squared, and normalized to unit vectors. */
typedef struct np_slice_noise {
    double energy;
    double squared_energy;
    double offset;
    double gain;
} np_slice_noise;

/* Zero-initialized means no noise but that of the residual's own scales. */
typedef struct np_noise {
    int replay_count;
    np_slice_noise *slices;
    double peak;
    double slope; /* like `gain`, after np_center_channels() */
    double centered_energy;
    double squared_centered_energy;
} np_noise;

/* Adds the residual of one dithered replay. */
nnpar_status np_add_noise_sample(nnpar_context *ctx, const np_residual *sample, np_noise *noise);
void np_noise_clear(np_noise *noise);

typedef enum np_severity {
    NP_CONSISTENT,
    NP_MINOR_DEVIATION, /* real, but of the size of the target's own rounding */
    NP_MAJOR_DEVIATION
} np_severity;

typedef enum np_statistic {
    NP_STATISTIC_GAIN,
    NP_STATISTIC_OFFSET,
    NP_STATISTIC_PEAK,
    NP_STATISTIC_SIZE
} np_statistic;

/* The most severe deviation of a residual. */
typedef struct np_deviation {
    np_severity severity;
    np_statistic statistic;
    int axis; /* of the slice; -1 for the whole tensor */
    size_t index;
    double effect;      /* the gain - 1, or else relative to the slice's RMS or the largest value */
    double noise_ratio; /* residual / noise, in that slice; infinite without noise */
    bool exceeds_size;  /* some slice is too large, whichever statistic is reported */
} np_deviation;

typedef struct np_test_options {
    double tolerance;    /* see np_get_tolerance() */
    size_t tensor_count; /* that share the false-alarm rate */
    /* The effect of weight rounding that the expected tensor includes, or NULL. It is no noise,
     * but it is part of the target's own rounding. */
    const np_residual *weight_rounding;
    /* The error of rounding the expected tensor itself, or NULL. For nearly constant values and for
     * ties it is systematic, which dither conceals. */
    const np_residual *output_rounding;
    double later_scale; /* of a quantizer that follows the tensor; part of the own rounding too */
    bool has_fitted_scale; /* the tensor is dumped as raw integers */
} np_test_options;

/* Before NP_REPLAY_COUNT replays, only NP_CONSISTENT is final. */
np_deviation np_test_residual(const np_residual *residual, const np_noise *noise,
                              const np_test_options *options);

/* The z-score that one of `test_count` tests exceeds at NP_FALSE_ALARM_RATE, if its variance is
 * estimated from `sample_count` samples, or is known for 0. */
double np_get_critical_z(double test_count, int sample_count);

/* Where both tensors come from the same operands and weights, no noise needs sampling: each
 * element's error has a bound, and one element over it is a fault. */

/* The fraction of a tensor's magnitude by which another summation order may change one element. */
double np_get_summation_error(np_number_format format);

/* Returns the largest error that rounding explains in the element at `index`. */
typedef double np_error_bound_function(const void *user, size_t index, double expected);

typedef struct np_element_errors {
    size_t mismatch_count;
    size_t nonfinite_count; /* elements that are finite only in `expected` */
    double peak;            /* this and `energy` are infinite if a non-finite element differs */
    double energy;
    double peak_ratio; /* the largest error / bound among the finite floats */
} np_element_errors;

/* Takes tensors of one shape and dtype. NaN equals NaN. */
np_element_errors np_measure_element_errors(const nnpar_tensor *expected,
                                            const nnpar_tensor *actual,
                                            np_error_bound_function *get_bound, const void *user);

#endif
