/* Converts an output's sums to the public metrics, with their confidence intervals. */
#include "tasks/measure.h"

#include <math.h>

constexpr double Z_95 = 1.959963984540054; /* the two-sided 95% quantile of the normal */

bool np_is_dense_classification(const np_output_task *task)
{
    return task->kind == NP_TASK_CLASS_MAP && task->axis == 2 && !task->is_specified;
}

const char *np_get_task_name(const np_output_task *task)
{
    switch (task->kind) {
    case NP_TASK_CLASSES:
        return "classification";
    case NP_TASK_CLASS_MAP:
        return np_is_dense_classification(task) ? "dense classification"
               : np_is_binary_map(task)         ? "mask"
                                                : "segmentation";
    case NP_TASK_BOXES:
        return "detection";
    case NP_TASK_EMBEDDING:
        return "embedding";
    default:
        return "values";
    }
}

/* Agresti and Coull's, which is not zero at 0% and 100%. */
static double get_binomial_error(double fraction, double count)
{
    double adjusted_count = count + Z_95 * Z_95;
    double center = (fraction * count + Z_95 * Z_95 / 2) / adjusted_count;
    return sqrt(center * (1 - center) / adjusted_count);
}

static void set_wilson_interval(nnpar_task_metrics *metrics, double count)
{
    double fraction = metrics->agreement;
    double adjusted_count = count + Z_95 * Z_95;
    double center = (fraction * count + Z_95 * Z_95 / 2) / adjusted_count;
    double radius =
        Z_95 * sqrt(count * fraction * (1 - fraction) + Z_95 * Z_95 / 4) / adjusted_count;
    metrics->agreement_low = fraction == 0 ? 0 : center - radius;
    metrics->agreement_high = fraction == 1 ? 1 : center + radius;
    metrics->agreement_standard_error = get_binomial_error(fraction, count);
}

/* Student's two-sided 95% quantile, by the Cornish-Fisher expansion where that is within 0.1%. */
static double get_t_quantile(uint64_t degrees_of_freedom)
{
    static const double exact[] = {12.7062, 4.3027, 3.1824, 2.7764, 2.5706, 2.4469, 2.3646, 2.3060};
    if (degrees_of_freedom <= NP_COUNT(exact)) {
        return exact[degrees_of_freedom - 1];
    }
    double n = (double)degrees_of_freedom;
    double z = Z_95;
    return z + (pow(z, 3) + z) / (4 * n) + (5 * pow(z, 5) + 16 * pow(z, 3) + 3 * z) / (96 * n * n);
}

/* The pixels or tokens of a sample are not independent, so the samples are the units. */
static void set_sample_interval(nnpar_task_metrics *metrics, np_spread spread, double minimum)
{
    if (spread.count < 2) {
        return;
    }
    double count = (double)spread.count;
    double variance = fmax(spread.squared_sum - spread.sum * spread.sum / count, 0) / (count - 1);
    metrics->agreement_standard_error = sqrt(variance / count);
    double radius = get_t_quantile(spread.count - 1) * metrics->agreement_standard_error;
    metrics->agreement_low = fmax(metrics->agreement - radius, minimum);
    metrics->agreement_high = fmin(metrics->agreement + radius, 1);
}

static double get_label_iou(const np_output_quality *output, size_t side)
{
    double sum = 0;
    size_t class_count = 0;
    for (size_t c = 0; c < output->class_count; c++) {
        const np_class_counts *counts = &output->classes[c];
        uint64_t either = counts->labeled + counts->predicted[side] - counts->correct[side];
        if (either > 0 && (counts->class_index == 1 || !np_is_binary_map(&output->task))) {
            sum += (double)counts->correct[side] / (double)either;
            class_count++;
        }
    }
    return class_count > 0 ? sum / (double)class_count : 1;
}

static void set_accuracies(nnpar_task_metrics *metrics, const np_output_quality *output)
{
    np_class_counts total = {};
    for (size_t c = 0; c < output->class_count; c++) {
        total.labeled += output->classes[c].labeled;
        total.correct[0] += output->classes[c].correct[0];
        total.correct[1] += output->classes[c].correct[1];
    }
    if (total.labeled == 0) {
        return;
    }
    metrics->reference_accuracy = (double)total.correct[0] / (double)total.labeled;
    metrics->target_accuracy = (double)total.correct[1] / (double)total.labeled;
    if (output->task.kind == NP_TASK_CLASS_MAP) {
        metrics->reference_iou = get_label_iou(output, 0);
        metrics->target_iou = get_label_iou(output, 1);
    } else {
        metrics->accuracy_standard_error =
            get_binomial_error(metrics->target_accuracy, (double)total.labeled);
    }
}

static void set_task_metrics(nnpar_task_metrics *metrics, const np_output_quality *output)
{
    const np_class_counts *objects = &output->objects;
    switch (output->task.kind) {
    case NP_TASK_CLASSES:
        if (output->task.is_multi_label) {
            set_sample_interval(metrics, output->sample_agreements, 0);
        } else {
            set_wilson_interval(metrics, (double)output->decisions);
        }
        break;
    case NP_TASK_CLASS_MAP:
        metrics->pixel_agreement = output->agreement;
        set_sample_interval(metrics, output->sample_agreements, 0);
        if (output->histogram) {
            np_find_best_threshold(output, &metrics->best_threshold, &metrics->best_iou);
        }
        break;
    case NP_TASK_BOXES:
        metrics->matched_box_count = objects->matched;
        metrics->missed_box_count = objects->expected - objects->matched;
        metrics->added_box_count = objects->actual - objects->matched;
        set_wilson_interval(metrics, (double)(objects->expected + objects->actual) / 2);
        break;
    default:
        metrics->min_cosine = 1 - output->max_cosine_distance;
        set_sample_interval(metrics, output->sample_agreements, -1);
        break;
    }
}

nnpar_task_metrics np_get_task_metrics(const np_output_quality *output)
{
    const np_output_task *task = &output->task;
    nnpar_task_metrics metrics = {sizeof metrics,
                                  np_get_task_name(task),
                                  output->sample_count,
                                  output->task_agreement,
                                  .top_5 = output->top_k,
                                  .decision_count = output->decisions,
                                  .clear_count = output->clear.count,
                                  .changed_count = output->clear.count - output->clear.retained};
    metrics.agreement_low = metrics.agreement_high = metrics.agreement_standard_error = NAN;
    metrics.pixel_agreement = metrics.best_threshold = metrics.best_iou = metrics.min_cosine = NAN;
    metrics.reference_accuracy = metrics.target_accuracy = metrics.accuracy_standard_error = NAN;
    metrics.reference_iou = metrics.target_iou = NAN;
    metrics.threshold = task->is_mask ? task->threshold : NAN;
    if (task->kind == NP_TASK_BOXES) {
        metrics.threshold = np_get_score_threshold(task);
    }
    if (!isnan(output->task_agreement)) {
        set_task_metrics(&metrics, output);
        set_accuracies(&metrics, output);
    }
    return metrics;
}
