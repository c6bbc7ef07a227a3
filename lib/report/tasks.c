/* Formats task metrics and the worst samples as text. */
#include "report/tasks.h"

#include <math.h>

constexpr size_t MAX_LISTED_SAMPLES = 3;

/* Never rounds an imperfect agreement to 100%. */
static void append_fraction(np_text *text, const np_output_task *task, double value)
{
    if (task->kind == NP_TASK_EMBEDDING) {
        np_text_printf(text, "%.4f", value);
    } else {
        np_text_printf(text, "%.1f%%", 100 * (value < 1 ? fmin(value, 0.999) : value));
    }
}

static const char *get_metric_name(const np_output_task *task)
{
    switch (task->kind) {
    case NP_TASK_CLASSES:
        return task->is_multi_label ? "IoU of the positive labels"
               : task->is_mask      ? "agreement"
                                    : "top-1 agreement";
    case NP_TASK_CLASS_MAP:
        return np_is_binary_map(task) ? "IoU" : "mean IoU";
    case NP_TASK_BOXES:
        return "F1";
    case NP_TASK_EMBEDDING:
        return "cosine";
    default:
        return "matching rows";
    }
}

static void append_agreement(np_text *text, const np_output_task *task,
                             const nnpar_task_metrics *metrics)
{
    np_text_printf(text, ", %s ", get_metric_name(task));
    append_fraction(text, task, metrics->agreement);
    if (!isnan(metrics->agreement_low) && metrics->sample_count > 1) {
        np_text_printf(text, " (95%% interval ");
        append_fraction(text, task, metrics->agreement_low);
        np_text_printf(text, " to ");
        append_fraction(text, task, metrics->agreement_high);
        np_text_printf(text, ")");
    }
}

static void append_best_threshold(np_text *text, const np_output_quality *quality,
                                  const nnpar_task_metrics *metrics)
{
    if (!isnan(metrics->best_threshold) && metrics->best_threshold != metrics->threshold) {
        np_text_printf(text,
                       "; best with the %s thresholded at " NP_PUBLIC("%.3g")
                       ": ",
                       quality->decided_count == quality->sample_count ? "model" : "target",
                       metrics->best_threshold);
        append_fraction(text, &quality->task, metrics->best_iou);
    }
}

void np_text_append_task_metrics(np_text *text, const np_evaluation *evaluation,
                                 size_t output_index)
{
    const np_output_quality *quality = &evaluation->quality.outputs[output_index];
    const np_output_task *task = &quality->task;
    const nnpar_task_metrics *metrics = &evaluation->outputs[output_index].metrics;
    np_text_printf(text, "task %s", metrics->task);
    if (!isnan(metrics->threshold)) {
        np_text_printf(text,
                       " with threshold " NP_PUBLIC("%g"),
                       metrics->threshold);
    }
    if (quality->decided_count > 0 && quality->decided_count == quality->sample_count) {
        np_text_printf(text, " (read as saved decisions)");
    }
    if (task->kind == NP_TASK_BOXES) {
        np_text_printf(text, ", %llu boxes matched, %llu missed, %llu added",
                       (unsigned long long)metrics->matched_box_count,
                       (unsigned long long)metrics->missed_box_count,
                       (unsigned long long)metrics->added_box_count);
    }
    if (isnan(metrics->agreement)) {
        return;
    }
    append_agreement(text, task, metrics);
    const struct {
        const char *label;
        double value;
    } details[] = {{"top-5", metrics->top_5},
                   {np_is_dense_classification(task) ? "top-1 agreement" : "equal pixels",
                    np_is_binary_map(task) ? NAN : metrics->pixel_agreement},
                   {"lowest", metrics->min_cosine}};
    for (size_t i = 0; i < NP_COUNT(details); i++) {
        if (!isnan(details[i].value)) {
            np_text_printf(text, ", %s ", details[i].label);
            append_fraction(text, task, details[i].value);
        }
    }
    append_best_threshold(text, quality, metrics);
    if (task->kind == NP_TASK_CLASSES && metrics->agreement < 1 && !np_has_labels(task)) {
        np_text_printf(text, "; %llu of %llu clear decisions changed",
                       (unsigned long long)metrics->changed_count,
                       (unsigned long long)metrics->clear_count);
    }
}

static void append_accuracies(np_text *text, const np_output_quality *quality,
                              const nnpar_task_metrics *metrics)
{
    const np_output_task *task = &quality->task;
    uint64_t ignored_count = quality->decisions;
    for (size_t c = 0; c < quality->class_count; c++) {
        ignored_count -= quality->classes[c].labeled;
    }
    const double values[][2] = {{metrics->reference_accuracy, metrics->target_accuracy},
                                {metrics->reference_iou, metrics->target_iou}};
    for (size_t i = 0; i < NP_COUNT(values) && !isnan(values[i][0]); i++) {
        np_text_printf(text,
                       "  Against the labels, %s: ", i == 0 ? "accuracy" : get_metric_name(task));
        append_fraction(text, task, values[i][0]);
        np_text_printf(text, " for the model, ");
        append_fraction(text, task, values[i][1]);
        np_text_printf(text, " for the target");
        if (i == 0 && ignored_count > 0) {
            np_text_printf(text, "; %llu of %llu labels are negative or void, and ignored",
                           (unsigned long long)ignored_count,
                           (unsigned long long)quality->decisions);
        }
        np_text_printf(text, ".\n");
    }
}

static void append_worst_sample(np_text *text, const np_task_report *report,
                                const np_output_task *task, const np_worst_sample *sample,
                                bool uses_agreement)
{
    const char *name =
        report->get_sample_name ? report->get_sample_name(report->user, sample->index) : nullptr;
    if (name) {
        np_text_append_name(text, name, 0);
    } else {
        np_text_printf(text, "sample %zu", sample->index);
    }
    if (sample->classes[0] != sample->classes[1]) {
        np_text_printf(text,
                       " (class " NP_VALUE("%zu")
                       " became " NP_VALUE("%zu")
                       "%s)",
                       sample->classes[0], sample->classes[1],
                       sample->changed_count == 0 ? ", a near tie" : "");
    } else if (task->kind == NP_TASK_BOXES && uses_agreement) {
        np_text_printf(text, " (%llu missed, %llu added)",
                       (unsigned long long)sample->missed_box_count,
                       (unsigned long long)sample->added_box_count);
    } else if (uses_agreement && !isnan(sample->agreement)) {
        np_text_printf(text, " (");
        append_fraction(text, task, sample->agreement);
        np_text_printf(text, ")");
    } else if (!isnan(sample->sqnr_db)) {
        np_text_printf(text, " (%.1f dB)", sample->sqnr_db);
    }
}

void np_text_append_task_details(np_text *text, const np_task_report *report, size_t output_index)
{
    const np_output_evaluation *output = &report->evaluation->outputs[output_index];
    const np_output_quality *quality = &report->evaluation->quality.outputs[output_index];
    append_accuracies(text, quality, &output->metrics);
    size_t count = quality->sample_count > 1 ? output->worst_sample_count : 0;
    /* The list has one metric, so it ends before the samples that are ranked only by SQNR. */
    bool uses_agreement = count > 0 && output->worst_samples[0].agreement < 1;
    for (size_t i = 0; i < NP_MIN(count, MAX_LISTED_SAMPLES); i++) {
        const np_worst_sample *sample = &output->worst_samples[i];
        if (uses_agreement && !sample->fails && !(sample->agreement < 1)) {
            break;
        }
        np_text_printf(text, "%s", i == 0 ? "  Worst samples: " : ", ");
        append_worst_sample(text, report, &quality->task, sample, uses_agreement);
    }
    np_text_printf(text, "%s", count > 0 ? ".\n" : "");
}

void np_text_append_custom_metrics(np_text *text, const np_evaluation *evaluation)
{
    for (size_t i = 0; evaluation && i < evaluation->custom_value_count; i++) {
        const np_custom_value *value = &evaluation->custom_values[i];
        np_text_append_name(text, value->name, 0);
        np_text_printf(text,
                       ": " NP_PUBLIC("%.4g")
                       " for the model, " NP_PUBLIC("%.4g")
                       " for the target.\n",
                       value->reference, value->target);
    }
}
