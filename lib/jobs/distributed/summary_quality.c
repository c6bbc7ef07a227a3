/* Serializes the task and the sums of one output of one sample. */
#include "jobs/distributed/summary.h"
#include "tasks/quality.h"

constexpr size_t MAX_CLASS_COUNT = 1 << 20; /* the merger allocates counts for each */

static void serialize_sums(np_serializer *serializer, const np_sum_field *(*get_field)(size_t),
                           void *record)
{
    const np_sum_field *field;
    for (size_t i = 0; (field = get_field(i)) != nullptr; i++) {
        void *member = (char *)record + field->offset;
        if (field->kind == NP_SUM_COUNT) {
            *(uint64_t *)member = np_serialize_varint(serializer, *(uint64_t *)member, INT64_MAX);
        } else {
            *(double *)member = np_serialize_double(serializer, *(double *)member);
        }
    }
}

/* Has only the fields that the metrics and the rules read. */
static void serialize_task(np_serializer *serializer, np_output_task *task)
{
    task->kind = (np_task_kind)np_serialize_varint(serializer, task->kind, NP_TASK_EMBEDDING);
    task->axis = (int)np_serialize_varint(serializer, (uint64_t)task->axis + 1, NNPAR_MAX_RANK) - 1;
    task->class_count = np_serialize_varint(serializer, task->class_count, MAX_CLASS_COUNT);
    task->is_probability = np_serialize_bool(serializer, task->is_probability);
    task->is_mask = np_serialize_bool(serializer, task->is_mask);
    task->is_multi_label = np_serialize_bool(serializer, task->is_multi_label);
    task->has_class_field = np_serialize_bool(serializer, task->has_class_field);
    task->is_specified = np_serialize_bool(serializer, task->is_specified);
    task->threshold = np_serialize_double(serializer, task->threshold);
    task->min_agreement = np_serialize_double(serializer, task->min_agreement);
}

const np_output_quality *np_serialize_quality(np_serializer *serializer,
                                              const np_output_quality *source)
{
    size_t count = source != nullptr;
    np_output_quality *quality = np_serialize_list(serializer, source, &count, sizeof *source);
    if (count == 0 || !np_serializer_check(serializer, count == 1)) {
        return nullptr;
    }
    serialize_task(serializer, &quality->task);
    serialize_sums(serializer, np_get_quality_sum, quality);
    quality->classes = np_serialize_list(serializer, quality->classes, &quality->class_count,
                                         sizeof *quality->classes);
    for (size_t i = 0; i < quality->class_count; i++) {
        np_class_counts *counts = &quality->classes[i];
        counts->class_index = np_serialize_varint(serializer, counts->class_index, SIZE_MAX);
        np_serializer_check(serializer, counts->class_index < quality->task.class_count);
        serialize_sums(serializer, np_get_class_sum, counts);
    }
    count = quality->histogram != nullptr;
    quality->histogram =
        np_serialize_list(serializer, quality->histogram, &count, sizeof *quality->histogram);
    for (size_t i = 0; count == 1 && i < 2 * NP_COUNT(quality->histogram->counts); i++) {
        uint64_t *bin = &quality->histogram->counts[i / 2][i % 2];
        *bin = np_serialize_varint(serializer, *bin, INT64_MAX);
    }
    if (np_serializer_check(serializer,
                            count <= 1 && (quality->decisions == 0 || quality->class_count > 0))) {
        np_output_quality_finish(quality);
    }
    return quality;
}
