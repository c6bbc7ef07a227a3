/* Reads the ground truth of a sample, and fits it to an output's decisions. */
#include "core/cleanup.h"
#include "dumps/stacked_items.h"
#include "kernels/metrics.h"
#include "tasks/evaluation.h"
#include "tasks/measure.h"
#include "tasks/options.h"

#include <math.h>
#include <string.h>

constexpr int32_t VOID_LABEL = 255; /* of a map, unless it is the foreground of a binary image */

static nnpar_status read_sample_labels(nnpar_context *ctx, nnpar_dump *dump, size_t index,
                                       size_t sample_count, nnpar_tensor **out)
{
    return dump->count == sample_count
               ? nnpar_dump_read(ctx, dump, index, out)
               : np_read_stacked_item(ctx, dump, 0, index, sample_count, out);
}

/* One sample may lack class 1, so all are searched for it. */
static nnpar_status detect_foreground_255(nnpar_context *ctx, nnpar_dump *dump, size_t sample_count,
                                          bool *out)
{
    *out = true;
    for (size_t index = 0; *out && index < sample_count; index++) {
        NP_AUTO(tensor) *labels = nullptr;
        NP_TRY(read_sample_labels(ctx, dump, index, sample_count, &labels));
        for (size_t i = 0; *out && i < labels->count; i++) {
            *out = np_tensor_get_double(labels, i) != 1;
        }
    }
    return NNPAR_OK;
}

static nnpar_status check_label_count(nnpar_context *ctx, const nnpar_dump *dump,
                                      size_t sample_count)
{
    const nnpar_dump_entry *first = nnpar_dump_entry_at(dump, 0);
    bool is_stacked =
        dump->count == 1 && first->rank > 0 && first->dims[0] % (int64_t)sample_count == 0;
    if (dump->count == sample_count || is_stacked) {
        return NNPAR_OK;
    }
    size_t count = dump->count == 1 && first->rank > 0 ? (size_t)first->dims[0] : dump->count;
    return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                   "there are labels for %zu sample%s, expected %zu, the number of samples", count,
                   np_get_plural_suffix(count), sample_count);
}

static nnpar_status find_labeled_output(nnpar_context *ctx, const np_evaluation *evaluation,
                                        const nnpar_labels *labels, size_t *out)
{
    const np_quality *quality = &evaluation->quality;
    size_t count = 0;
    bool has_unknown_task = false;
    *out = NP_NONE;
    for (size_t i = 0; i < quality->output_count; i++) {
        if (!labels->output || strcmp(labels->output, quality->outputs[i].value->name) == 0) {
            has_unknown_task |= !evaluation->outputs[i].has_task;
            *out = quality->outputs[i].task.class_count > 0 && count++ == 0 ? i : *out;
        }
    }
    if (count > 1) {
        return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                       "%zu outputs have classes, such as '%s'; expected the name of the one that "
                       "the labels are for (--labels OUTPUT=PATH)",
                       count, quality->outputs[*out].value->name);
    }
    return count == 1 || has_unknown_task
               ? NNPAR_OK
               : NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                         "labels require an output with the task classification, segmentation or "
                         "mask, but there is none; set the task (--task), or supply a custom "
                         "metric for boxes");
}

static nnpar_status assign_labels(nnpar_context *ctx, np_evaluation *evaluation,
                                  const nnpar_labels *labels)
{
    size_t index;
    NP_TRY(check_label_count(ctx, labels->dump, evaluation->sample_count));
    NP_TRY(find_labeled_output(ctx, evaluation, labels, &index));
    if (index == NP_NONE) {
        return NNPAR_OK;
    }
    const np_output_quality *output = &evaluation->quality.outputs[index];
    if (evaluation->outputs[index].labels && evaluation->outputs[index].labels != labels) {
        return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                       "the output '%s' is given labels twice; expected at most 1 set",
                       output->value->name);
    }
    if (labels->class_count > 0 && labels->class_count != output->task.class_count &&
        !np_has_labels(&output->task)) {
        return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                       "the labels name %zu classes, but the output '%s' has %zu, so their indices "
                       "are unknown; expected every class, or class indices as the names",
                       labels->class_count, output->value->name, output->task.class_count);
    }
    evaluation->outputs[index].labels = labels;
    return output->task.kind == NP_TASK_CLASS_MAP && output->task.class_count == 2
               ? detect_foreground_255(ctx, labels->dump, evaluation->sample_count,
                                       &evaluation->outputs[index].has_foreground_255)
               : NNPAR_OK;
}

nnpar_status np_assign_labels(nnpar_context *ctx, np_evaluation *evaluation)
{
    for (size_t i = 0; i < evaluation->options.label_count; i++) {
        const nnpar_labels *labels = evaluation->options.labels[i];
        NP_TRY(np_prefix_path(ctx, labels->dump->path, assign_labels(ctx, evaluation, labels)));
    }
    return NNPAR_OK;
}

/* Replaces one-hot labels, which have the elements of the scores, by their classes. */
static nnpar_status decode_one_hot(nnpar_context *ctx, const np_output_task *task,
                                   const nnpar_tensor *expected, nnpar_tensor **labels)
{
    np_shape shape = np_get_decision_shape(task, &expected->shape);
    NP_AUTO(tensor) *floats = nullptr;
    NP_AUTO(tensor) *scores = nullptr;
    NP_TRY(np_tensor_convert(ctx, nullptr, *labels, NNPAR_FLOAT32, &floats));
    NP_TRY(np_tensor_view(ctx, nullptr, floats, &expected->shape, &scores));
    np_tensor_replace(labels, nullptr);
    NP_TRY(np_tensor_new(ctx, nullptr, NNPAR_INT32, &shape, labels));
    for (size_t i = 0; i < (*labels)->count; i++) {
        ((int32_t *)(*labels)->data)[i] =
            (int32_t)np_get_decision(task, &(np_output_pair){{scores}}, 0, i);
    }
    return NNPAR_OK;
}

static nnpar_status require_integers(nnpar_context *ctx, const nnpar_tensor *labels)
{
    for (size_t i = 0; np_dtype_is(labels->dtype, NP_FLOATING) && i < labels->count; i++) {
        double value = np_tensor_get_double(labels, i);
        if (value != floor(value)) {
            return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT, "expected class indices, got the label %g",
                           value);
        }
    }
    return NNPAR_OK;
}

static nnpar_status check_class_range(nnpar_context *ctx, const np_output_quality *output,
                                      bool has_foreground_255, nnpar_tensor *labels)
{
    int32_t *classes = labels->data;
    size_t class_count = output->task.class_count;
    bool has_void_label = output->task.kind == NP_TASK_CLASS_MAP &&
                          (class_count <= VOID_LABEL || np_has_labels(&output->task));
    for (size_t i = 0; i < labels->count; i++) {
        if (has_void_label && classes[i] == VOID_LABEL) {
            classes[i] = has_foreground_255 ? 1 : -1;
        }
        if (classes[i] >= 0 && (size_t)classes[i] >= class_count) {
            return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                           "the label %d is out of range: the output '%s' has %zu classes, which "
                           "are counted from 0",
                           classes[i], output->value->name, class_count);
        }
    }
    return NNPAR_OK;
}

static nnpar_status fit_labels(nnpar_context *ctx, const np_output_quality *output,
                               const nnpar_tensor *expected, nnpar_tensor **labels,
                               nnpar_tensor **out)
{
    const np_output_task *task = &output->task;
    np_shape shape = np_get_decision_shape(task, &expected->shape);
    np_shape label_shape = np_shape_squeeze(&(*labels)->shape);
    np_shape score_shape = np_shape_squeeze(&expected->shape);
    if (task->axis >= 0 && np_are_shapes_equal(&label_shape, &score_shape) &&
        np_has_class_axis(task, &expected->shape) && np_measure_range(*labels).max <= 1) {
        NP_TRY(decode_one_hot(ctx, task, expected, labels));
    }
    NP_TRY(require_integers(ctx, *labels));
    NP_TRY(np_resample_classes(ctx, *labels, &shape, out));
    if (!*out) {
        return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                       "a sample's labels have the shape %s, expected %s: one class index for "
                       "each decision of the output '%s', and no labels of other samples",
                       NP_SHAPE_TEXT(&(*labels)->shape), NP_SHAPE_TEXT(&shape),
                       output->value->name);
    }
    return NNPAR_OK;
}

nnpar_status np_read_labels(nnpar_context *ctx, const np_evaluation *evaluation,
                            const np_task_sample *sample, size_t output_index, nnpar_tensor **out)
{
    const np_output_evaluation *evaluated = &evaluation->outputs[output_index];
    const np_output_quality *total = &evaluation->quality.outputs[output_index];
    const nnpar_tensor *expected = sample->expected[output_index];
    const np_output_quality output = {total->value,
                                      np_fit_class_count(&total->task, &expected->shape)};
    nnpar_dump *dump = evaluated->labels->dump;
    NP_AUTO(tensor) *labels = nullptr;
    NP_TRY(read_sample_labels(ctx, dump, sample->index, evaluation->sample_count, &labels));
    NP_TRY(np_prefix_path(ctx, dump->path, fit_labels(ctx, &output, expected, &labels, out)));
    return np_prefix_path(ctx, dump->path,
                          check_class_range(ctx, &output, evaluated->has_foreground_255, *out));
}
