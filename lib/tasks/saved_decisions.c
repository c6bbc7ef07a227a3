#include "tasks/saved_decisions.h"

#include "core/sequence.h"
#include "kernels/metrics.h"
#include "numerics/thresholds.h"
#include "tasks/measure.h"
#include "tasks/options.h"

#include <math.h>

bool np_may_hold_decisions(const nnpar_tensor *saved)
{
    for (size_t i = 0; i < saved->count; i++) {
        double value = np_tensor_get_double(saved, i);
        if (!(value >= 0 && value <= INT32_MAX && value == floor(value))) {
            return false;
        }
    }
    return saved->count > 0;
}

void np_adapt_task_to_decisions(const nnpar_value *output, const nnpar_tensor *expected,
                                bool is_mask, np_output_task *task)
{
    if (task->is_specified ||
        (task->class_count > 0 && (task->is_mask == is_mask || task->axis < 0))) {
        return;
    }
    np_output_task adapted = {NP_TASK_CLASS_MAP, -1, 2, .is_mask = true};
    if (is_mask) {
        adapted.is_probability = np_is_in_unit_range(expected);
        adapted.threshold = adapted.is_probability ? 0.5 : 0;
    } else {
        adapted = np_fit_output_task(output, expected,
                                     np_shape_squeeze(&expected->shape).rank > 2 ? NP_TASK_CLASS_MAP
                                                                                 : NP_TASK_CLASSES);
        adapted.is_probability = task->is_probability;
    }
    adapted.min_agreement = task->min_agreement;
    *task = adapted;
}

static bool is_binary(const nnpar_tensor *saved, double foreground)
{
    for (size_t i = 0; i < saved->count; i++) {
        double value = np_tensor_get_double(saved, i);
        if (value != 0 && value != foreground) {
            return false;
        }
    }
    return foreground <= 1 || foreground == UINT8_MAX || foreground == UINT16_MAX;
}

static bool is_saved_mask(const np_output_task *task, const nnpar_tensor *expected,
                          const nnpar_tensor *saved, bool accepts_constant)
{
    np_range range = np_measure_range(saved);
    bool is_float = np_dtype_is(saved->dtype, NP_FLOATING);
    bool is_single_map = np_shape_squeeze(&expected->shape).rank == 2 && expected->shape.rank > 2;
    if (!is_binary(saved, range.max) || expected->dtype != NNPAR_FLOAT32) {
        return false;
    }
    if (!task->is_mask) { /* only a single map of values can be a mask's logits */
        return task->kind == NP_TASK_VALUES && is_single_map && range.min == 0 &&
               (!is_float || range.max > 0) && !np_may_hold_decisions(expected);
    }
    /* Small probabilities that are quantized to 8 bits are 0 or 1 too. */
    bool is_quantized = saved->dtype == NNPAR_UINT8 && range.max == 1 && task->is_probability &&
                        task->kind == NP_TASK_CLASS_MAP &&
                        np_measure_range(expected).max < NP_TOLERANCE_UNITS / UINT8_MAX;
    return !is_quantized &&
           (range.min < range.max || !is_float || accepts_constant || task->is_specified);
}

/* A model's own labels are decisions only if they were saved as an image. */
static bool are_saved_classes(const np_output_task *task, const nnpar_tensor *expected,
                              const nnpar_tensor *saved)
{
    if (np_has_labels(task) && task->class_count > 0) {
        return (saved->dtype == NNPAR_UINT8 || saved->dtype == NNPAR_UINT16) &&
               saved->dtype != expected->dtype && task->kind == NP_TASK_CLASS_MAP;
    }
    return expected->dtype == NNPAR_FLOAT32 && saved->count != expected->count &&
           task->kind != NP_TASK_BOXES && task->kind != NP_TASK_SELECTION &&
           (task->class_count > 0 || !np_dtype_is(saved->dtype, NP_FLOATING));
}

nnpar_status np_read_decisions(nnpar_context *ctx, const nnpar_value *output,
                               const nnpar_tensor *expected, const nnpar_tensor *saved,
                               bool accepts_constant, np_output_task *task, nnpar_tensor **out)
{
    *out = nullptr;
    if (np_sequence_get_items(expected) || !np_may_hold_decisions(saved)) {
        return NNPAR_OK;
    }
    bool is_mask = is_saved_mask(task, expected, saved, accepts_constant);
    if (!is_mask && (task->is_mask || !are_saved_classes(task, expected, saved))) {
        return NNPAR_OK;
    }
    np_output_task adapted = *task;
    np_adapt_task_to_decisions(output, expected, is_mask, &adapted);
    double highest = np_measure_range(saved).max;
    bool is_two_level = (is_mask || adapted.class_count == 2) && is_binary(saved, highest);
    if (!np_has_class_axis(&adapted, &expected->shape) || adapted.is_mask != is_mask ||
        (highest >= (double)adapted.class_count && !is_two_level)) {
        return NNPAR_OK;
    }
    np_shape shape = np_get_decision_shape(&adapted, &expected->shape);
    NP_TRY(np_resample_classes(ctx, saved, &shape, out));
    for (size_t i = 0; *out && is_two_level && i < (*out)->count; i++) {
        ((int32_t *)(*out)->data)[i] = ((const int32_t *)(*out)->data)[i] != 0;
    }
    *task = *out ? adapted : *task;
    return NNPAR_OK;
}
