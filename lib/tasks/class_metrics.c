/* Derives the metrics of class decisions from their counts, and tests the clear decisions. */
#include "numerics/thresholds.h"
#include "tasks/measure.h"

#include <math.h>

constexpr double MIN_FOREGROUND_FRACTION = NP_MIN_CLASS_FRACTION * NP_MIN_CLASS_FRACTION;

static bool is_significant(const np_output_quality *output, uint64_t count, double min_fraction)
{
    uint64_t min_count =
        np_has_labels(&output->task) ? NP_MIN_DECISIONS * NP_MIN_DECISIONS : NP_MIN_DECISIONS;
    return count >= min_count && (double)count >= min_fraction * (double)output->decisions;
}

static bool is_lost(const np_output_quality *output, np_retention clear, double min_fraction)
{
    return is_significant(output, clear.count, min_fraction) &&
           (double)clear.retained < NP_MAX_NOISE_RATIO * (double)clear.count;
}

static const char *find_class_collapse(const np_output_quality *output,
                                       const np_class_counts **background)
{
    const char *collapse = nullptr;
    for (size_t c = 0; c < output->class_count; c++) {
        const np_class_counts *counts = &output->classes[c];
        *background = counts->expected > (*background)->expected ? counts : *background;
        if (is_lost(output, counts->clear, NP_MIN_CLASS_FRACTION)) {
            collapse = "a class is lost";
        } else if (!collapse && !np_has_labels(&output->task) &&
                   counts->spurious > counts->expected &&
                   is_significant(output, counts->spurious, NP_MIN_CLASS_FRACTION)) {
            collapse = "a class is mostly false positives";
        }
    }
    return collapse;
}

/* Without the target's scores there is no SQNR, so the map itself must reach it: the foreground is
 * the signal, and the clear changes are the noise. */
static bool is_decided_map_too_noisy(const np_output_quality *output,
                                     const np_class_counts *background)
{
    uint64_t changed_count = output->clear.count - output->clear.retained;
    return output->decided_count == output->sample_count &&
           output->task.kind == NP_TASK_CLASS_MAP &&
           is_significant(output, changed_count, MIN_FOREGROUND_FRACTION) &&
           (double)changed_count >
               NP_MAX_NOISE_RATIO * (double)(output->decisions - background->expected);
}

static const char *find_collapse(const np_output_quality *output)
{
    const np_output_task *task = &output->task;
    const np_class_counts *background = output->classes;
    const char *collapse = find_class_collapse(output, &background);
    np_retention foreground = {output->clear.count - background->clear.count,
                               output->clear.retained - background->clear.retained};
    if (is_lost(output, foreground, MIN_FOREGROUND_FRACTION)) {
        return background->actual >= background->expected ? "nearly everything has one class"
                                                          : "most classes are lost";
    }
    /* A few clear decisions among many positions are outliers, unless they are all there is. */
    bool has_margins = task->kind == NP_TASK_CLASSES && !np_has_labels(task);
    bool is_decisive =
        has_margins || is_significant(output, output->clear.count, MIN_FOREGROUND_FRACTION);
    if (collapse || (is_decisive && np_is_mostly_changed(output->clear))) {
        return collapse ? collapse : "most clear decisions differ";
    }
    if (has_margins && task->axis >= 0 && output->clear.retained < output->clear.count) {
        return "some clear decisions differ";
    }
    return is_decided_map_too_noisy(output, background) ? "many clear decisions differ" : nullptr;
}

/* Averages the classes that have more than `min_count` positions on either side. */
static double get_mean_iou(const np_output_quality *output, double min_count)
{
    double sum = 0;
    size_t class_count = 0;
    for (size_t c = 0; c < output->class_count; c++) {
        const np_class_counts *counts = &output->classes[c];
        double either = (double)(counts->expected + counts->actual - counts->matched);
        if (either > min_count) {
            sum += (double)counts->matched / either;
            class_count++;
        }
    }
    return class_count > 0 ? sum / (double)class_count : NAN;
}

double np_get_stable_iou(const np_output_quality *output)
{
    return output->task.kind == NP_TASK_CLASS_MAP
               ? get_mean_iou(output, MIN_FOREGROUND_FRACTION * (double)output->decisions)
               : NAN;
}

/* Two empty masks are equal. */
static double get_foreground_iou(const np_output_quality *output)
{
    for (size_t c = 0; c < output->class_count; c++) {
        const np_class_counts *counts = &output->classes[c];
        uint64_t either = counts->expected + counts->actual - counts->matched;
        if (counts->class_index == 1 && either > 0) {
            return (double)counts->matched / (double)either;
        }
    }
    return 1;
}

void np_compute_class_metrics(np_output_quality *output)
{
    uint64_t matched_count = 0;
    for (size_t c = 0; c < output->class_count; c++) {
        matched_count += output->classes[c].matched;
    }
    output->agreement = output->task_agreement = (double)matched_count / (double)output->decisions;
    output->collapse = find_collapse(output);
    if (output->task.kind == NP_TASK_CLASS_MAP) {
        output->mean_iou = get_mean_iou(output, 0);
        output->task_agreement =
            np_is_binary_map(&output->task) ? get_foreground_iou(output) : output->mean_iou;
    }
    if (output->task.is_multi_label) { /* nearly all decisions are negative, and would agree */
        output->task_agreement = get_foreground_iou(output);
    }
    if (output->top_k_counts.count > 0) {
        output->top_k = (double)output->top_k_counts.retained / (double)output->top_k_counts.count;
    }
}
