/* Tests a residual's size and structure against its predicted noise. */
#include "numerics/residual.h"

#include "numerics/thresholds.h"

#include <math.h>

/* What the tests of all slices along one axis share. */
typedef struct {
    const np_residual *residual;
    const np_noise *noise;
    const np_test_options *options;
    int axis;
    size_t start;
    size_t count;
    double critical_z;
    np_slice_noise total; /* over these slices */
} slice_group;

static double square(double x)
{
    return x * x;
}

/* Solves exp(-z^2 / 2) = rate, or the tail of Student's t, (1 + z^2 / n)^(-n / 2) = rate. */
double np_get_critical_z(double test_count, int sample_count)
{
    double exponent = 2 * log(test_count / NP_FALSE_ALARM_RATE / sqrt(8 * M_PI));
    return sqrt(sample_count > 0 ? sample_count * expm1(exponent / sample_count) : exponent);
}

static np_slice_noise get_mean_noise(const np_noise *noise, size_t slice)
{
    np_slice_noise sum = noise->slices ? noise->slices[slice] : (np_slice_noise){};
    double count = NP_MAX(noise->replay_count, 1);
    return (np_slice_noise){sum.energy / count, sum.squared_energy / count, sum.offset / count,
                            sum.gain / count};
}

static np_slice_noise get_output_rounding(const np_test_options *options, size_t slice)
{
    const np_slice_sums *sums =
        options->output_rounding ? &options->output_rounding->slices[slice] : nullptr;
    return sums && sums->reference > 0
               ? (np_slice_noise){sums->energy, 0, square(sums->offset) / sums->active_count,
                                  square(sums->gain) / sums->reference}
               : (np_slice_noise){};
}

static slice_group make_group(const np_residual *residual, const np_noise *noise,
                              const np_test_options *options, int axis_index)
{
    slice_group group = {residual, noise, options, -1, 0, 1};
    if (axis_index >= 0) {
        group.axis = residual->axes[axis_index];
        group.start = residual->starts[axis_index];
        group.count = residual->starts[axis_index + 1] - group.start;
    }
    /* With few replays, a smaller limit only postpones the decision. */
    group.critical_z =
        np_get_critical_z((double)(NP_MAX(options->tensor_count, 1) * group.count),
                          noise->replay_count >= NP_REPLAY_COUNT ? noise->replay_count : 0);
    for (size_t i = group.start; i < group.start + group.count; i++) {
        np_slice_noise mean = get_mean_noise(noise, i);
        group.total.energy += mean.energy;
        group.total.offset += mean.offset;
        group.total.gain += mean.gain;
    }
    return group;
}

/* Few replays may give a slice too little noise by chance, so each projection gets at least the
 * fraction of the energy that it has in the whole group. A slice that is mostly zero gets a part of
 * the others' noise, and one quantization step. */
static np_slice_noise predict_noise(const slice_group *group, size_t slice)
{
    const np_slice_sums *sums = &group->residual->slices[slice];
    np_slice_noise noise = get_mean_noise(group->noise, slice);
    double scale = group->residual->max_scale;
    np_slice_noise rounded = get_output_rounding(group->options, slice);
    double variance = fmax(noise.squared_energy - square(noise.energy), 0);
    double fraction = group->total.energy > 0 ? noise.energy / group->total.energy : 0;
    double white = fmax(noise.energy, sums->rounding) / fmax(sums->active_count, 1);
    double pooled = scale > 0 ? group->total.energy / (double)group->count / NP_REPLAY_COUNT : 0;
    return (np_slice_noise){
        fmax(fmax(noise.energy, rounded.energy), fmax(sums->rounding, pooled)) +
            square(scale / NP_CONSISTENT_RATIO),
        variance,
        fmax(fmax(noise.offset, fraction * group->total.offset), fmax(white, rounded.offset)),
        fmax(fmax(noise.gain, fraction * group->total.gain), fmax(white, rounded.gain))};
}

/* Prefers the more severe deviation, then the whole tensor unless one slice has most of its error,
 * then the larger effect. */
static void report_deviation(np_deviation *worst, np_deviation found, bool is_dominant)
{
    bool exceeds_size = worst->exceeds_size || found.statistic >= NP_STATISTIC_PEAK;
    if (found.severity > worst->severity ||
        (found.severity == worst->severity && (worst->axis >= 0 || is_dominant) &&
         found.axis >= 0 && fabs(found.effect) > fabs(worst->effect))) {
        *worst = found;
    }
    worst->exceeds_size = exceeds_size;
}

/* A relative deviation under one rounding unit is not even a minor one. */
static double get_min_effect(const np_test_options *options)
{
    return fmax(options->tolerance / NP_TOLERANCE_UNITS, NP_FLOAT32_TOLERANCE);
}

/* A slice that has most of the signal also has most of a uniform gain's error, so its relative
 * error must exceed that of the other slices as well. */
static bool is_dominant_slice(const slice_group *group, const np_slice_sums *sums,
                              double noise_energy)
{
    const np_slice_sums *whole = group->residual->slices;
    return group->count > 2 &&
           2 * (sums->energy - noise_energy) >
               whole->energy - fmax(group->total.energy, whole->rounding) &&
           sums->energy * (whole->reference - sums->reference) >
               square(NP_CONSISTENT_RATIO) * (whole->energy - sums->energy) * sums->reference;
}

static void test_slice(const slice_group *group, size_t slice, np_deviation *worst)
{
    const np_slice_sums *sums = &group->residual->slices[slice];
    const np_residual *weights = group->options->weight_rounding;
    np_slice_noise noise = predict_noise(group, slice);
    double factor = slice > 0 ? NP_LOCAL_FACTOR : 1;
    double tolerance = group->options->tolerance;
    double size = (double)group->residual->element_count / (double)group->count;
    double floor = fmax(square(factor * NP_ABSOLUTE_TOLERANCE) * size * (slice > 0),
                        square(factor * get_min_effect(group->options)) * sums->reference);
    if (sums->energy <= floor) {
        return;
    }
    /* An energy with one degree of freedom has the deviation sqrt(2) * mean, and the limit z^2. */
    double limit = fmax(square(NP_CONSISTENT_RATIO) * noise.energy,
                        noise.energy + square(group->critical_z) * sqrt(noise.squared_energy / 2));
    double own_rounding = noise.energy + (weights ? weights->slices[slice].energy : 0) +
                          sums->active_count * square(group->options->later_scale) / 12;
    bool is_major =
        (sums->energy > square(NP_FAULT_RATIO) * own_rounding &&
         sums->energy > square(factor * tolerance) * sums->reference) ||
        (slice == 0 && sums->energy - noise.energy > square(NP_LARGE_ERROR) * sums->reference);
    np_deviation found = {is_major ? NP_MAJOR_DEVIATION : NP_MINOR_DEVIATION,
                          NP_STATISTIC_SIZE,
                          group->axis,
                          slice - group->start,
                          sqrt(sums->energy / sums->reference),
                          sqrt(sums->energy / noise.energy)};
    double min_effect = fmax(floor, square(NP_MIN_SYSTEMATIC_EFFECT) * noise.energy);
    double gain = sums->reference > 0 ? square(sums->gain) / sums->reference : 0;
    double offset = sums->reference > 0 ? square(sums->offset) / sums->active_count : 0;
    bool has_gain = gain > fmax(min_effect, square(group->critical_z) * noise.gain);
    bool has_offset = offset > fmax(min_effect, square(group->critical_z) * noise.offset);
    bool exceeds_size = sums->energy > limit;
    /* A large residual is described by its structure only if that is most of it. */
    if ((has_gain || has_offset) && (!exceeds_size || 2 * fmax(gain, offset) > sums->energy)) {
        bool is_gain = has_gain && (!has_offset || gain >= offset);
        found.statistic = is_gain ? NP_STATISTIC_GAIN : NP_STATISTIC_OFFSET;
        found.effect = is_gain ? sums->gain / sums->reference
                               : copysign(sqrt(offset / sums->reference), sums->offset);
    }
    if (exceeds_size || has_gain || has_offset) {
        report_deviation(worst, found, is_dominant_slice(group, sums, noise.energy));
        worst->exceeds_size |= exceeds_size;
    }
}

static void test_slope(const slice_group *whole, np_deviation *worst)
{
    np_slice_sums sums = np_center_channels(whole->residual);
    const np_residual *rounding = whole->options->output_rounding;
    np_slice_sums rounded = rounding ? np_center_channels(rounding) : (np_slice_sums){};
    double energy = predict_noise(whole, 0).energy;
    double variance = fmax(whole->noise->slope / NP_MAX(whole->noise->replay_count, 1),
                           energy / fmax(sums.active_count, 1));
    if (square(sums.gain) >
            square(whole->critical_z) * fmax(variance * sums.reference, square(rounded.gain)) &&
        square(sums.gain) > square(NP_MIN_SYSTEMATIC_EFFECT) * sums.rounding * sums.reference &&
        fabs(sums.gain) > get_min_effect(whole->options) * sums.reference &&
        sums.energy > square(NP_FLOAT32_TOLERANCE) * whole->residual->slices[0].reference) {
        report_deviation(worst,
                         (np_deviation){NP_MINOR_DEVIATION, NP_STATISTIC_GAIN, -1, 0,
                                        sums.gain / sums.reference, sqrt(sums.energy / energy)},
                         false);
    }
}

/* The uncertainty of a fitted zero point adds offsets to the noise, which widen every other limit.
 * They explain no error that varies within a channel. */
static void test_centered_size(const slice_group *whole, np_deviation *worst)
{
    const np_residual *residual = whole->residual;
    const np_test_options *options = whole->options;
    const np_slice_sums *sums = residual->slices;
    double count = NP_MAX(whole->noise->replay_count, 1);
    double mean = whole->noise->centered_energy / count;
    double variance = fmax(whole->noise->squared_centered_energy / count - square(mean), 0);
    double noise = fmax(mean, fmax(get_output_rounding(options, 0).energy, sums->rounding)) +
                   square(residual->max_scale / NP_CONSISTENT_RATIO) +
                   (options->weight_rounding ? options->weight_rounding->slices->energy : 0) +
                   sums->active_count * square(options->later_scale) / 12;
    double energy = np_get_centered_energy(residual);
    if (energy > square(NP_FAULT_RATIO) * noise &&
        energy > noise + square(whole->critical_z) * sqrt(variance / 2) &&
        energy > square(options->tolerance) * sums->reference) {
        report_deviation(worst,
                         (np_deviation){NP_MAJOR_DEVIATION, NP_STATISTIC_SIZE, -1, 0,
                                        sqrt(sums->energy / sums->reference), sqrt(energy / noise)},
                         false);
    }
}

static void test_peak(const np_residual *residual, const np_noise *noise,
                      const np_test_options *options, np_deviation *worst)
{
    const np_residual *weights = options->weight_rounding;
    double peak = fmax(noise->peak, residual->max_scale) + (weights ? weights->peak : 0);
    if (residual->peak > NP_FAULT_RATIO * peak &&
        residual->peak > NP_LOCAL_FACTOR * options->tolerance * residual->max_reference) {
        report_deviation(worst,
                         (np_deviation){NP_MAJOR_DEVIATION, NP_STATISTIC_PEAK, -1, 0,
                                        residual->peak / residual->max_reference,
                                        residual->peak / peak},
                         false);
    }
}

np_deviation np_test_residual(const np_residual *residual, const np_noise *noise,
                              const np_test_options *options)
{
    np_deviation worst = {.axis = -1};
    if (residual->peak <= NP_ABSOLUTE_TOLERANCE) {
        return worst;
    }
    for (int axis_index = -1; axis_index < residual->axis_count; axis_index++) {
        slice_group group = make_group(residual, noise, options, axis_index);
        for (size_t slice = group.start; slice < group.start + group.count; slice++) {
            test_slice(&group, slice, &worst);
        }
        if (axis_index < 0) {
            test_slope(&group, &worst);
        }
        if (axis_index < 0 && options->has_fitted_scale) {
            test_centered_size(&group, &worst);
        }
    }
    test_peak(residual, noise, options, &worst);
    return worst;
}
