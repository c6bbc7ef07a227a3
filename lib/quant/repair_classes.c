/* Selects calibration samples for the classes that the held-out samples lack, so that the goal is
 * tested on every class that the float model predicts. */
#include "core/cleanup.h"
#include "quant/repair.h"
#include "tasks/measure.h"

/* The held-out samples lack a class if one other sample has this many times its decisions. */
constexpr uint64_t max_decision_ratio = 10;

typedef struct {
    uint64_t held_out_count; /* of decisions */
    uint64_t max_count;      /* in one calibration sample */
    size_t max_sample_index;
    uint64_t current_count; /* in the sample that is being counted */
} class_occurrence;

typedef struct {
    nnpar_context *ctx;
    class_occurrence *classes;
    size_t class_count;
} class_table;

static nnpar_status count_decision(class_table *table, size_t class_index)
{
    if (class_index >= table->class_count) {
        NP_RESERVE(table->ctx, table->classes, class_index + 1);
        table->class_count = class_index + 1;
    }
    table->classes[class_index].current_count++;
    return NNPAR_OK;
}

static nnpar_status count_objects(class_table *table, const np_output_task *task,
                                  const np_output_pair *pair)
{
    const np_shape *shape = &pair->tensors[0]->shape;
    np_detections objects[2];
    for (size_t image = 0; image < (shape->rank == 3 ? (size_t)shape->dims[0] : 1); image++) {
        np_match_objects(task, pair, image, objects);
        for (size_t i = 0; i < objects[0].count; i++) {
            NP_TRY(count_decision(table, objects[0].items[i].label));
        }
    }
    return NNPAR_OK;
}

/* Each label of a multi-label output is a class, and so is each channel of a mask. */
static nnpar_status count_positive_elements(class_table *table, const np_output_task *task,
                                            const np_output_pair *pair)
{
    const np_shape *shape = &pair->tensors[0]->shape;
    size_t channel_count = 1;
    size_t stride = 1;
    if (task->kind == NP_TASK_CLASSES) {
        channel_count = (size_t)np_shape_multiply_dims(shape, shape->rank > 1, shape->rank);
    } else if (shape->rank >= 4) {
        int axis = shape->dims[1] <= shape->dims[shape->rank - 1] ? 1 : shape->rank - 1;
        channel_count = (size_t)shape->dims[axis];
        stride = (size_t)np_shape_multiply_dims(shape, axis + 1, shape->rank);
    }
    for (size_t i = 0; i < pair->tensors[0]->count; i++) {
        NP_TRY(np_get_decision(task, pair, 0, i) > 0
                   ? count_decision(table, i / stride % channel_count)
                   : NNPAR_OK);
    }
    return NNPAR_OK;
}

static nnpar_status count_decisions(class_table *table, const np_output_task *output_task,
                                    const np_evaluator_sample *sample, size_t output_index)
{
    const nnpar_tensor *output = sample->outputs[output_index];
    np_output_task task = np_fit_class_count(output_task, &output->shape);
    NP_CLEANUP(np_output_pair_clear) np_output_pair pair = {};
    NP_TRY(np_select_output_pair(table->ctx, &task,
                                 &(np_task_sample){sample->feed, sample->outputs, sample->outputs},
                                 output_index, nullptr, &pair));
    if (task.kind == NP_TASK_BOXES) {
        return np_has_box_layout(&task, &pair) ? count_objects(table, &task, &pair) : NNPAR_OK;
    }
    if (!np_has_class_axis(&task, &pair.tensors[0]->shape)) {
        return NNPAR_OK;
    }
    if (task.is_mask) {
        return count_positive_elements(table, &task, &pair);
    }
    size_t position_count = pair.tensors[0]->count / (task.axis < 0 ? 1 : task.class_count);
    for (size_t position = 0; position < position_count; position++) {
        NP_TRY(count_decision(table, np_get_decision(&task, &pair, 0, position)));
    }
    return NNPAR_OK;
}

/* A tie selects the later sample, because the last ones are not used to fit weights. */
static void finish_sample(class_table *table, size_t sample_index, bool is_held_out)
{
    for (size_t i = 0; i < table->class_count; i++) {
        class_occurrence *occurrence = &table->classes[i];
        if (is_held_out) {
            occurrence->held_out_count += occurrence->current_count;
        } else if (occurrence->current_count >= occurrence->max_count) {
            occurrence->max_count = occurrence->current_count;
            occurrence->max_sample_index = sample_index;
        }
        occurrence->current_count = 0;
    }
}

static bool has_classes(const np_output_task *task)
{
    return task->kind == NP_TASK_CLASSES || task->kind == NP_TASK_CLASS_MAP ||
           task->kind == NP_TASK_BOXES;
}

/* `tables` is by output. */
static nnpar_status count_range(np_evaluator *evaluator, const np_sample_range *range,
                                bool is_held_out, class_table *tables)
{
    for (size_t position = 0; position < range->count; position++) {
        np_evaluator_sample sample;
        NP_TRY(np_report_progress(evaluator->ctx, "counting classes", position, range->count));
        nnpar_status status = np_evaluator_load_sample(evaluator, range, position, &sample);
        for (size_t i = 0; status == NNPAR_OK && i < evaluator->simulation.graph->output_count;
             i++) {
            status = has_classes(&evaluator->tasks[i])
                         ? count_decisions(&tables[i], &evaluator->tasks[i], &sample, i)
                         : NNPAR_OK;
            finish_sample(&tables[i], np_get_sample_index(range, position), is_held_out);
        }
        np_evaluator_clear_sample(evaluator, &sample);
        NP_TRY(status);
    }
    return NNPAR_OK;
}

/* `is_selected` is by calibration sample. */
static nnpar_status mark_samples(const nnpar_repair_result *repair, bool *is_selected)
{
    np_evaluator *evaluator = repair->reference;
    size_t output_count = evaluator->simulation.graph->output_count;
    NP_AUTO_FREE class_table *tables = nullptr;
    NP_NEW(evaluator->ctx, tables, output_count);
    bool has_class_output = false;
    for (size_t i = 0; i < output_count; i++) {
        tables[i].ctx = evaluator->ctx;
        has_class_output |= has_classes(&evaluator->tasks[i]);
    }
    if (!has_class_output) {
        return NNPAR_OK;
    }
    nnpar_status status = count_range(evaluator, &repair->held_out_samples, true, tables);
    if (status == NNPAR_OK) {
        status = count_range(evaluator, &repair->calibration_samples, false, tables);
    }
    for (size_t i = 0; i < output_count; i++) {
        for (size_t k = 0; k < tables[i].class_count; k++) {
            const class_occurrence *occurrence = &tables[i].classes[k];
            is_selected[occurrence->max_sample_index] |=
                occurrence->max_count > max_decision_ratio * occurrence->held_out_count;
        }
        np_free(tables[i].classes);
    }
    return status;
}

nnpar_status np_select_rare_class_samples(nnpar_repair_result *repair)
{
    nnpar_context *ctx = repair->reference->ctx;
    const np_sample_range *held_out = &repair->held_out_samples;
    size_t calibration_count = repair->calibration_samples.count;
    NP_AUTO_FREE bool *is_selected = nullptr;
    size_t *indices;
    NP_NEW(ctx, is_selected, calibration_count);
    NP_ARENA_NEW(ctx, &repair->arena, indices, calibration_count + held_out->count);
    NP_TRY(mark_samples(repair, is_selected));
    size_t count = 0;
    for (size_t i = 0; i < calibration_count; i++) {
        indices[count] = i;
        count += is_selected[i];
    }
    for (size_t i = 0; i < held_out->count; i++) {
        indices[count + i] = np_get_sample_index(held_out, i);
    }
    repair->rare_class_samples = (np_sample_range){held_out->source, .count = count,
                                                   .cache = held_out->cache, .indices = indices};
    repair->all_class_samples = repair->rare_class_samples;
    repair->all_class_samples.count += held_out->count;
    return NNPAR_OK;
}
