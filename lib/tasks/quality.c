/* Accumulates output metrics over samples, and classifies the outputs as usable or not. */
#include "core/cleanup.h"
#include "kernels/axis_loop.h"
#include "kernels/metrics.h"
#include "numerics/thresholds.h"
#include "tasks/measure.h"

#include <float.h>
#include <math.h>

double np_compute_sqnr_db(np_energy energy)
{
    if (energy.noise == 0) {
        return NP_EXACT_DB;
    }
    return fmin(fmax(10 * log10(energy.signal / energy.noise), -NP_EXACT_DB), NP_EXACT_DB);
}

void np_output_quality_clear(np_output_quality *output)
{
    np_free(output->classes);
    np_free(output->histogram);
    *output = (np_output_quality){};
}

void np_quality_clear(np_quality *quality)
{
    for (size_t i = 0; i < quality->output_count; i++) {
        np_output_quality_clear(&quality->outputs[i]);
    }
    np_free(quality->outputs);
    *quality = (np_quality){0};
}

nnpar_status np_output_quality_begin(nnpar_context *ctx, const nnpar_value *value,
                                     const np_output_task *task, np_output_quality *out)
{
    *out = (np_output_quality){value, *task};
    NP_NEW(ctx, out->classes, task->class_count);
    for (; out->class_count < task->class_count; out->class_count++) {
        out->classes[out->class_count].class_index = out->class_count;
    }
    if (task->is_mask && task->kind == NP_TASK_CLASS_MAP) {
        NP_NEW(ctx, out->histogram, 1);
    }
    return NNPAR_OK;
}

nnpar_status np_quality_begin(nnpar_context *ctx, const nnpar_graph *graph,
                              const np_output_task *tasks, np_quality *quality)
{
    np_quality_clear(quality);
    NP_NEW(ctx, quality->outputs, graph->output_count);
    quality->output_count = graph->output_count;
    for (size_t i = 0; i < graph->output_count; i++) {
        NP_TRY(
            np_output_quality_begin(ctx, graph->outputs[i].value, &tasks[i], &quality->outputs[i]));
    }
    return NNPAR_OK;
}

static bool is_too_noisy(np_energy energy)
{
    return energy.noise > NP_MAX_NOISE_RATIO * energy.signal;
}

/* Whether a sample's signal and error are both negligible against the typical signal, as for a
 * black image. Its decisions are then near ties. */
static bool is_negligible_sample(const np_output_task *task, const np_difference *difference)
{
    np_energy energy = {task->typical_power * (double)difference->count,
                        fmax(difference->total.reference, difference->total.error)};
    return energy.signal > 0 && !is_too_noisy(energy);
}

/* A low SQNR is not a failure for probabilities that are all near zero or nearly tied. */
static bool has_unusable_values(const np_output_task *task, const nnpar_tensor *expected,
                                const np_moments *moments)
{
    np_energy energy = {fmax(moments->reference, task->typical_power * (double)expected->count),
                        moments->error};
    return expected->dtype == NNPAR_FLOAT32 && is_too_noisy(energy) &&
           (!task->is_probability || moments->max_error > NP_CLEAR_MARGIN);
}

static np_retention get_box_retention(const np_output_quality *output)
{
    return (np_retention){output->boxes.expected + output->boxes.actual, output->boxes.matched};
}

/* Returns the energies of `expected` and of the error around their means. They are zero if the
 * variation of `expected` is no more than float32's own rounding error. */
static np_energy measure_variation(const nnpar_tensor *expected, const nnpar_tensor *actual)
{
    const float *x = expected->data;
    const float *y = actual->data;
    double count = 0;
    double origin = 0; /* subtracted first, to avoid cancellation */
    double sum = 0;
    double error_sum = 0;
    np_energy energy = {};
    for (size_t i = 0; expected->dtype == NNPAR_FLOAT32 && i < expected->count; i++) {
        double error = (double)y[i] - x[i];
        if (isfinite(error)) {
            origin = count++ == 0 ? x[i] : origin;
            sum += x[i] - origin;
            error_sum += error;
            energy.signal += (x[i] - origin) * (x[i] - origin);
            energy.noise += error * error;
        }
    }
    energy.signal -= sum * sum / fmax(count, 1);
    energy.noise -= error_sum * error_sum / fmax(count, 1);
    double resolution = FLT_EPSILON * origin / NP_MAX_NOISE_RATIO;
    return energy.signal > count * resolution * resolution ? energy : (np_energy){};
}

/* Two zero vectors have no angle, and do not count. */
static void measure_cosines(np_output_quality *output, const np_output_pair *pair)
{
    int axis = output->task.axis;
    np_lines lines = np_get_axis_lines(&pair->tensors[0]->shape, axis, axis + 1);
    for (int64_t line = 0; line < lines.outer * lines.inner; line++) {
        int64_t offset = line / lines.inner * lines.inner * lines.length + line % lines.inner;
        const float *x = (const float *)pair->tensors[0]->data + offset;
        const float *y = (const float *)pair->tensors[1]->data + offset;
        np_moments sums = {};
        for (int64_t i = 0; i < lines.length * lines.inner; i += lines.inner) {
            sums.reference += (double)x[i] * x[i];
            sums.target += (double)y[i] * y[i];
            sums.product += (double)x[i] * y[i];
        }
        if (isfinite(sums.reference) && sums.reference + sums.target != 0) {
            double cosine = sums.product / sqrt(sums.reference * sums.target);
            cosine = isfinite(cosine) ? fmin(cosine, 1) : 0;
            output->cosines.count++;
            output->cosines.sum += cosine;
            output->max_cosine_distance = fmax(output->max_cosine_distance, 1 - cosine);
        }
    }
}

static nnpar_status measure_task(nnpar_context *ctx, np_output_quality *output,
                                 const np_output_pair *pair)
{
    const np_output_task *task = &output->task;
    const nnpar_tensor *expected = pair->tensors[0];
    np_energy variation = {};
    if (!task->is_probability && task->kind != NP_TASK_BOXES) {
        variation = measure_variation(expected, pair->tensors[pair->has_decisions ? 0 : 1]);
    }
    output->variation = task->has_offset && !pair->has_decisions ? variation : (np_energy){};
    if (task->kind == NP_TASK_BOXES && np_has_box_layout(task, pair)) {
        np_match_boxes(output, pair);
    } else if (task->kind == NP_TASK_EMBEDDING && task->axis < expected->shape.rank) {
        measure_cosines(output, pair);
    } else if (np_has_class_axis(task, &expected->shape) && expected->count > 0) {
        return np_count_decisions(ctx, output, pair,
                                  sqrt(variation.signal / (double)expected->count));
    }
    return NNPAR_OK;
}

static nnpar_status measure_energy(nnpar_context *ctx, np_output_quality *output,
                                   const np_output_pair *pair, bool *is_negligible)
{
    NP_CLEANUP(np_difference_clear) np_difference difference = {};
    NP_TRY(np_measure_difference(ctx, pair->tensors[0], pair->tensors[1], &difference));
    output->total = (np_energy){difference.total.reference, difference.total.error};
    output->max_error = difference.total.max_error;
    output->invalid_count = difference.nonfinite_mismatches;
    output->failed_samples =
        has_unusable_values(&output->task, pair->tensors[0], &difference.total);
    *is_negligible = is_negligible_sample(&output->task, &difference);
    return NNPAR_OK;
}

static uint64_t count_nonfinite_elements(const nnpar_tensor *tensor)
{
    np_range range = np_measure_range(tensor);
    return range.nan_count + range.inf_count;
}

/* They were read for a task that was inferred from their own sample. */
static bool are_decisions_valid(const np_output_task *task, const np_output_pair *pair)
{
    np_shape shape = np_get_decision_shape(task, &pair->tensors[0]->shape);
    return np_has_class_axis(task, &pair->tensors[0]->shape) &&
           (int64_t)pair->tensors[1]->count == np_shape_count_elements(&shape) &&
           !(np_measure_range(pair->tensors[1]).max >= (double)task->class_count);
}

/* Final detections are sorted by score, so their elements do not correspond. */
static nnpar_status measure_pair(nnpar_context *ctx, np_output_quality *output,
                                 const np_output_pair *pair, bool *is_negligible)
{
    const nnpar_tensor *expected = pair->tensors[0];
    const nnpar_tensor *actual = pair->tensors[1];
    bool has_final_rows = output->task.has_class_field && np_has_box_layout(&output->task, pair);
    if (pair->has_decisions && !are_decisions_valid(&output->task, pair)) {
        output->invalid_count = NP_MAX(expected->count, 1);
        return NNPAR_OK;
    }
    if (pair->has_decisions || has_final_rows) {
        output->decided_count = pair->has_decisions;
        output->invalid_count =
            count_nonfinite_elements(expected) == 0 ? count_nonfinite_elements(actual) : 0;
        return measure_task(ctx, output, pair);
    }
    if (!np_are_shapes_equal(&expected->shape, &actual->shape) ||
        expected->dtype != actual->dtype) {
        output->invalid_count = NP_MAX(expected->count, 1);
        return NNPAR_OK;
    }
    NP_TRY(measure_task(ctx, output, pair));
    return measure_energy(ctx, output, pair, is_negligible);
}

static double get_noise_ratio(np_energy energy)
{
    return pow(10, -np_compute_sqnr_db(energy) / 10);
}

/* Labels are categorical, so their noise is the fraction that differs. */
static double get_output_noise(const np_output_quality *output)
{
    if (output->task.axis < 0 && output->task.class_count > 2) {
        return output->decisions > 0 ? 1 - output->agreement : 0;
    }
    return fmax(get_noise_ratio(output->total), get_noise_ratio(output->scores));
}

static bool has_low_sqnr(const np_output_quality *output)
{
    return !np_has_labels(&output->task) && is_too_noisy(output->total) &&
           (!output->task.is_probability || output->max_error >= NP_DETECTION_SCORE / 2);
}

static void compute_box_metrics(np_output_quality *output)
{
    np_retention boxes = get_box_retention(output);
    const np_class_counts *objects = &output->objects;
    output->matched_boxes = (double)boxes.retained / (double)boxes.count;
    output->task_agreement =
        2 * (double)objects->matched / (double)(objects->expected + objects->actual);
    bool is_lost = (boxes.count >= NP_MIN_DECISIONS && np_is_mostly_changed(boxes)) ||
                   np_is_mostly_changed(output->clear);
    output->collapse = is_lost ? "most boxes have no match" : nullptr;
}

static void compute_task_metrics(np_output_quality *output)
{
    const np_output_task *task = &output->task;
    bool has_energy = !(task->axis < 0 && task->class_count > 2) && !task->has_class_field &&
                      task->kind != NP_TASK_SELECTION &&
                      (output->decided_count == 0 || output->decided_count < output->sample_count);
    output->agreement = output->mean_iou = output->top_k = output->matched_boxes = NAN;
    output->task_agreement = NAN;
    output->collapse = nullptr;
    output->sqnr = has_energy ? np_compute_sqnr_db(output->total) : NAN;
    if (output->decisions > 0) {
        np_compute_class_metrics(output);
    } else if (get_box_retention(output).count > 0) {
        compute_box_metrics(output);
    } else if (output->cosines.count > 0) {
        output->task_agreement = output->cosines.sum / (double)output->cosines.count;
    }
    if (output->invalid_count > 0) {
        output->collapse = "it holds NaN or infinity, or has another shape";
        output->sqnr = -NP_EXACT_DB;
    }
}

/* The caller's bound replaces every rule but that against NaN and wrong shapes. */
static bool has_agreement_bound(const np_output_quality *output)
{
    return output->task.min_agreement > 0 && !isnan(output->task_agreement) &&
           output->invalid_count == 0;
}

static void decide_usability(np_output_quality *output)
{
    if (has_agreement_bound(output)) {
        /* 95% must accept 19 of 20, however each side was rounded. */
        output->usable = output->task_agreement >= output->task.min_agreement - FLT_EPSILON;
        output->collapse = output->usable ? nullptr : "its agreement is below the required minimum";
    } else {
        if (!output->collapse && !has_low_sqnr(output)) {
            bool is_mostly_error = 2 * output->variation.noise > output->variation.signal;
            output->collapse = is_mostly_error ? "its variation around a constant offset is lost"
                               : output->failed_samples > 0 ? "some samples fail"
                                                            : nullptr;
        }
        output->usable = !output->collapse && !has_low_sqnr(output);
    }
    double task_metric =
        fmin(fmin(output->agreement, np_get_stable_iou(output)), fmin(output->matched_boxes, 1));
    output->score = output->invalid_count > 0 ? 0 : task_metric / (1 + get_output_noise(output));
}

void np_output_quality_finish(np_output_quality *output)
{
    compute_task_metrics(output);
    decide_usability(output);
}

bool np_is_sample_failed(const np_output_quality *output, bool is_in_data_set)
{
    return !has_agreement_bound(output) &&
           (is_in_data_set ? output->collapse || output->failed_samples > 0 : !output->usable);
}

nnpar_status np_evaluate_output(nnpar_context *ctx, const np_output_task *task,
                                const np_task_sample *sample, size_t output_index,
                                const nnpar_tensor *labels, np_output_quality *out)
{
    *out = (np_output_quality){.task = *task, .sample_count = 1};
    NP_CLEANUP(np_output_pair_clear) np_output_pair pair = {};
    bool is_negligible = false;
    if (task->kind != NP_TASK_SELECTION) {
        out->task = np_fit_class_count(task, &sample->expected[output_index]->shape);
        NP_TRY(np_select_output_pair(ctx, &out->task, sample, output_index, labels, &pair));
        NP_TRY(measure_pair(ctx, out, &pair, &is_negligible));
    }
    compute_task_metrics(out);
    out->failed_samples |= out->invalid_count > 0 || (out->collapse && !is_negligible);
    decide_usability(out);
    double agreement = out->task_agreement;
    if (!isnan(agreement)) {
        out->sample_agreements = (np_spread){1, agreement, agreement * agreement};
    }
    return NNPAR_OK;
}

static nnpar_status add_output(nnpar_context *ctx, np_output_quality *output,
                               const np_task_sample *sample, size_t output_index)
{
    NP_CLEANUP(np_output_quality_clear) np_output_quality single = {};
    NP_TRY(np_evaluate_output(ctx, &output->task, sample, output_index, nullptr, &single));
    return np_add_output_quality(ctx, output, &single);
}

nnpar_status np_quality_add_sample(nnpar_context *ctx, np_quality *quality,
                                   const np_task_sample *sample)
{
    for (size_t i = 0; i < quality->output_count; i++) {
        NP_TRY(sample->expected[i] && sample->actual[i]
                   ? add_output(ctx, &quality->outputs[i], sample, i)
                   : NNPAR_OK);
    }
    return NNPAR_OK;
}

bool np_quality_has_failed_sample(const np_quality *quality)
{
    for (size_t i = 0; i < quality->output_count; i++) {
        if (quality->outputs[i].failed_samples > 0) {
            return true;
        }
    }
    return false;
}

void np_quality_finish(np_quality *quality)
{
    *quality = (np_quality){quality->outputs, quality->output_count, true, NAN, NAN, 1, 0};
    for (size_t i = 0; i < quality->output_count; i++) {
        np_output_quality *output = &quality->outputs[i];
        np_output_quality_finish(output);
        quality->usable &= output->usable;
        quality->sqnr = fmin(quality->sqnr, output->sqnr);
        quality->agreement =
            fmin(quality->agreement, fmin(output->agreement, output->matched_boxes));
        quality->score = fmin(quality->score, output->score);
        quality->noise += output->invalid_count > 0 ? get_noise_ratio((np_energy){0, 1})
                                                    : get_output_noise(output);
    }
}
