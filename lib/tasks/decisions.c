/* Counts the class decisions of one sample, against the reference's and against the labels. */
#include "core/cleanup.h"
#include "kernels/axis_loop.h"
#include "numerics/thresholds.h"
#include "tasks/measure.h"

#include <math.h>

/* The scores of one position. */
typedef struct {
    const float *x;
    size_t count;
    size_t stride;
} score_line;

/* Only the classes that occur have counts, since there may be 10^5 and one decision. */
typedef struct {
    nnpar_context *ctx;
    np_output_quality *output;
    const np_output_pair *pair;
    uint32_t *slots; /* by class: 1 + its index in `output->classes`, or 0 */
    size_t stride;   /* of the class axis */
    double clear_margin;
} decision_counter;

bool np_has_class_axis(const np_output_task *task, const np_shape *shape)
{
    return task->class_count > 0 &&
           (task->axis < 0 ||
            (task->axis < shape->rank && shape->dims[task->axis] == (int64_t)task->class_count));
}

np_output_task np_fit_class_count(const np_output_task *task, const np_shape *shape)
{
    np_output_task fitted = *task;
    if (task->class_count > 0 && task->axis >= 0 && task->axis < shape->rank &&
        shape->dims[task->axis] > 0) {
        fitted.class_count = (size_t)shape->dims[task->axis];
    }
    return fitted;
}

static size_t get_class_stride(const np_output_task *task, const nnpar_tensor *scores)
{
    return (size_t)np_shape_multiply_dims(&scores->shape, task->axis + 1, scores->shape.rank);
}

static score_line get_score_line(const nnpar_tensor *scores, size_t count, size_t stride,
                                 size_t position)
{
    size_t offset = position / stride * stride * count + position % stride;
    return (score_line){(const float *)scores->data + offset, count, stride};
}

/* Returns the first index of the maximum, and sets `*second` to the second highest score. */
static size_t find_argmax(score_line line, float *second)
{
    size_t best = 0;
    float highest = line.x[0];
    float next = -INFINITY;
    for (size_t i = 1; i < line.count; i++) {
        float score = line.x[i * line.stride];
        if (score > highest) {
            next = highest;
            highest = score;
            best = i;
        } else if (score > next) {
            next = score;
        }
    }
    *second = next;
    return best;
}

/* Of equal scores, the higher index ranks first, as in scikit-learn's top_k_accuracy_score(). */
static size_t get_class_rank(score_line line, size_t label)
{
    float own = line.x[label * line.stride];
    size_t rank = 0;
    for (size_t i = 0; i < line.count; i++) {
        float score = line.x[i * line.stride];
        rank += i > label ? !(score < own) : score > own;
    }
    return rank;
}

static size_t get_element_class(const np_output_task *task, const np_output_pair *pair, size_t side,
                                size_t position)
{
    const nnpar_tensor *tensor = pair->tensors[side];
    if (side == 1 && pair->has_decisions) {
        return (size_t)((const int32_t *)tensor->data)[position];
    }
    if (task->is_mask && tensor->dtype == NNPAR_FLOAT32) {
        return ((const float *)tensor->data)[position] > (float)task->threshold;
    }
    double value = np_tensor_get_double(tensor, position);
    return task->is_mask ? value > task->threshold
                         : (size_t)fmin(fmax(value, 0), (double)task->class_count - 1);
}

size_t np_get_decision(const np_output_task *task, const np_output_pair *pair, size_t side,
                       size_t position)
{
    if (task->axis < 0 || (side == 1 && pair->has_decisions)) {
        return get_element_class(task, pair, side, position);
    }
    const nnpar_tensor *scores = pair->tensors[side];
    float second;
    return find_argmax(
        get_score_line(scores, task->class_count, get_class_stride(task, scores), position),
        &second);
}

static np_class_counts *get_class_counts(decision_counter *counter, size_t class_index)
{
    np_output_quality *output = counter->output;
    if (counter->slots[class_index] == 0) {
        output->classes[output->class_count++].class_index = class_index;
        counter->slots[class_index] = (uint32_t)output->class_count;
    }
    return &output->classes[counter->slots[class_index] - 1];
}

static void count_decision(decision_counter *counter, size_t position, const size_t classes[2],
                           bool is_clear)
{
    np_output_quality *output = counter->output;
    np_class_counts *counts[2] = {get_class_counts(counter, classes[0]),
                                  get_class_counts(counter, classes[1])};
    bool is_matched = classes[0] == classes[1];
    output->decisions++;
    counts[0]->expected++;
    counts[1]->actual++;
    counts[1]->matched += is_matched;
    if (is_clear) {
        output->clear.count++;
        output->clear.retained += is_matched;
        counts[0]->clear.count++;
        counts[0]->clear.retained += is_matched;
        counts[1]->spurious += !is_matched;
    }
    const nnpar_tensor *labels = counter->pair->labels;
    int32_t label = labels ? ((const int32_t *)labels->data)[position] : -1;
    if (label >= 0) {
        get_class_counts(counter, (size_t)label)->labeled++;
        for (size_t side = 0; side < 2; side++) {
            counts[side]->predicted[side]++;
            counts[side]->correct[side] += classes[side] == (size_t)label;
        }
    }
}

/* Among many classes no probability reaches the clear margin, so the odds count too: they must be
 * twice as large in the logarithm, and the probabilities must differ by a large error. */
static bool is_margin_clear(const decision_counter *counter, double highest, double other)
{

    return highest - other >= counter->clear_margin ||
           (counter->output->task.is_probability && highest - other >= NP_LARGE_ERROR &&
            highest >= NP_CLEAR_ODDS * NP_CLEAR_ODDS * other);
}

/* A changed decision is a near tie only if the target's class is near the top in the reference. */
static void count_argmax_decision(decision_counter *counter, size_t position)
{
    np_output_quality *output = counter->output;
    const np_output_task *task = &output->task;
    const np_output_pair *pair = counter->pair;
    score_line expected =
        get_score_line(pair->tensors[0], task->class_count, counter->stride, position);
    float second;
    size_t classes[2] = {find_argmax(expected, &second)};
    if (pair->has_decisions) {
        classes[1] = get_element_class(task, pair, 1, position);
    } else {
        score_line actual =
            get_score_line(pair->tensors[1], task->class_count, counter->stride, position);
        classes[1] = find_argmax(actual, &(float){});
        if (task->kind == NP_TASK_CLASSES && task->class_count > NP_TOP_K) {
            output->top_k_counts.count++;
            output->top_k_counts.retained += get_class_rank(actual, classes[0]) < NP_TOP_K;
        }
    }
    float other = classes[0] == classes[1] ? second : expected.x[classes[1] * expected.stride];
    count_decision(counter, position, classes,
                   is_margin_clear(counter, expected.x[classes[0] * expected.stride], other));
}

static void count_element_decision(decision_counter *counter, size_t position)
{
    const np_output_task *task = &counter->output->task;
    const np_output_pair *pair = counter->pair;
    size_t classes[2] = {get_element_class(task, pair, 0, position),
                         get_element_class(task, pair, 1, position)};
    count_decision(counter, position, classes,
                   !task->is_mask || np_is_mask_value_clear(
                                         task, np_tensor_get_double(pair->tensors[0], position)));
}

nnpar_status np_count_decisions(nnpar_context *ctx, np_output_quality *output,
                                const np_output_pair *pair, double deviation)
{
    const np_output_task *task = &output->task;
    const nnpar_tensor *expected = pair->tensors[0];
    size_t position_count = expected->count / (task->axis < 0 ? 1 : task->class_count);
    NP_AUTO_FREE uint32_t *slots = nullptr;
    NP_NEW(ctx, slots, task->class_count);
    NP_NEW(ctx, output->classes, NP_MIN(task->class_count, 3 * position_count));
    /* Raw scores need not be logits, so their margin must also be large on their own scale. */
    double clear_margin =
        task->is_probability ? NP_CLEAR_MARGIN : fmax(log(NP_CLEAR_ODDS), deviation);
    decision_counter counter = {ctx,         output, pair, slots, get_class_stride(task, expected),
                                clear_margin};
    for (size_t position = 0; position < position_count; position++) {
        (task->axis < 0 ? count_element_decision : count_argmax_decision)(&counter, position);
    }
    if (task->is_mask && task->kind == NP_TASK_CLASS_MAP) {
        NP_NEW(ctx, output->histogram, 1);
        np_count_thresholds(output, pair);
    }
    return NNPAR_OK;
}
