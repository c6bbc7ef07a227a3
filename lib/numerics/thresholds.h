/* The thresholds that decide a verdict, each with its derivation. docs/compare.md has the rule. */
#ifndef NP_NUMERICS_THRESHOLDS_H
#define NP_NUMERICS_THRESHOLDS_H

#include <stddef.h>

/* Effect sizes: a smaller deviation is never a fault, however significant. */

/* Relative error in float32. A sum of n = 2^20 terms in another order differs by up to
 * sqrt(n) * 2^-24 = 6e-5, and Winograd convolution by about 1e-5. */
constexpr double NP_FLOAT32_TOLERANCE = 1e-4;
/* Relative error in a narrower format, in its rounding units. A fused layer rounds its input,
 * weights, sum and activation, and four errors of one unit add up to at most four. */
constexpr double NP_TOLERANCE_UNITS = 4;
/* Factor on the tolerance for one slice or element: the largest of 10^6 normal errors is five
 * times their RMS. */
constexpr double NP_LOCAL_FACTOR = 5;
/* Absolute error. Runtimes approximate Sigmoid, Tanh and Erf to a few float32 units of 1, however
 * small the result is. */
constexpr double NP_ABSOLUTE_TOLERANCE = 1e-6;
/* A gain or offset, as a fraction of the noise RMS. Rounding ties away from zero shifts a sum of
 * a few quantized values by about 1/16 step, which is 0.22 of the RMS step / sqrt(12). */
constexpr double NP_MIN_SYSTEMATIC_EFFECT = 0.25;

/* The size of a residual, relative to the predicted noise. */

/* Up to this it is consistent. Truncation has twice the RMS of rounding, and so has a range with
 * one spare bit. */
constexpr double NP_CONSISTENT_RATIO = 2;
/* Over this it is a fault: truncation, on top of another sqrt(5) roundings that are not modeled. */
constexpr double NP_FAULT_RATIO = 3;
/* A significant deviation of this relative size (20 dB) is a fault under any noise: it is what
 * separates 4-bit from 8-bit arithmetic. */
constexpr double NP_LARGE_ERROR = 0.1;
/* At this relative error (10 dB), noise hides any fault, so a layer is undecidable. */
constexpr double NP_EXCESSIVE_ERROR = 0.32;

/* Significance. */

/* The probability of a false alarm in one dump, divided among all of its tests. */
constexpr double NP_FALSE_ALARM_RATE = 1e-3;
/* Replays for a residual that fewer cannot accept. A variance from 16 has an error of 35%, which
 * Student's t accounts for. */
constexpr int NP_REPLAY_COUNT = 16;
/* A slice with fewer elements has a relative error that cancellation in one element dominates. */
constexpr size_t NP_MIN_SLICE_SIZE = 16;

/* Evidence for the target's numerics. */

/* The negative log probability that floats lie on a lattice by chance: e^-16 is NP_FALSE_ALARM_RATE
 * for 10^4 tensors. */
constexpr double NP_MIN_SCALE_EVIDENCE = 16;
/* Independent layers that must agree on a scheme. Two can be a pair of faults. */
constexpr size_t NP_MIN_VOTES = 3;
/* The part of a rounding rule's effect that may be missing, and so remains as noise: one weight of
 * a 3x3x16 filter that a near tie rounds the other way adds sqrt(12 / 144). Adaptive rounding,
 * which is no rule, misses about 0.7. */
constexpr double NP_RULE_NOISE_FRACTION = 0.25;
/* A calibrated range over the range of one sample. It bounds a scale that the values don't show. */
constexpr double NP_MAX_RANGE_FACTOR = 4;
/* The elements of a tensor that may saturate: calibration by percentile keeps 99.9% or more. */
constexpr double NP_MAX_SATURATED_FRACTION = 1e-3;
/* The relative error of a scale that is fitted to raw integers: the gain error that 8-bit weights
 * cause in a layer with few channels. */
constexpr double NP_FITTED_SCALE_ERROR = 0.01;

/* Limits on work, which keep the time linear. */

/* The nodes of a region that is replayed once for each of its weight tensors, or for each restored
 * tensor: a transformer block, or three inverted residual blocks. */
constexpr size_t NP_MAX_SEARCHED_SPAN = 32;
/* The steps of any other search, such as along a fused layer, whose longest form is a bias, a
 * normalization in four nodes and an activation in three. */
constexpr size_t NP_MAX_SEARCH_DEPTH = 8;

/* Whether an output passes its task. */

/* The largest noise energy as a fraction of the signal's, which is an SQNR of 10 dB. It is twice
 * the amplitude, 15%, that sound 8-bit models reach. A class or a list of detections is lost if it
 * retains less than the same fraction. */
constexpr double NP_MAX_NOISE_RATIO = NP_EXCESSIVE_ERROR * NP_EXCESSIVE_ERROR;
/* The difference of the two highest probabilities at which a decision is clear: 0.75 against 0.25,
 * or a logit margin of ln 3. Such a decision changes only if a probability moves by 0.25, which is
 * 64 steps of an 8-bit scale. */
constexpr double NP_CLEAR_MARGIN = 0.5;
/* The number of decisions from which a class, or a single sample of several, is evaluated. A
 * detector reports one object in about this many anchors. Labels have no margin, so each may be a
 * tie, and they need the square: 16 ties all change with a probability of 2^-16. */
constexpr int NP_MIN_DECISIONS = 4;
/* A class with a smaller fraction of the positions is mostly boundary, which rounding moves. The
 * foreground as a whole needs only the square: a few anchors among 10^4. */
constexpr double NP_MIN_CLASS_FRACTION = 0.01;
/* The score of a detection; common detectors default to 0.25 to 0.5. Its match needs half as much,
 * so scores near the threshold are stable, and a probability under that half decides nothing. */
constexpr double NP_DETECTION_SCORE = 0.3;
/* The IoU at which two boxes are the same object, as in PASCAL VOC and COCO's AP50. */
constexpr double NP_MIN_IOU = 0.5;

#endif
