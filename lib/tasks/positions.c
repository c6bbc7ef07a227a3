/* Relates an output's positions to those of an attention mask, of labels, and of saved decisions.
 */
#include "core/cleanup.h"
#include "graph/feed.h"
#include "tasks/measure.h"

#include <math.h>
#include <string.h>

typedef struct {
    const nnpar_tensor *tensor; /* [batch, tokens], or NULL */
    double included_value;
    size_t included_count;
} attention_mask;

static attention_mask read_attention_mask(const nnpar_tensor *tensor, double included_value)
{
    attention_mask mask = {tensor, included_value};
    for (size_t i = 0; i < tensor->count; i++) {
        double value = np_tensor_get_double(tensor, i);
        if (value != 0 && value != 1) {
            return (attention_mask){};
        }
        mask.included_count += value == included_value;
    }
    return mask.included_count > 0 && mask.included_count < tensor->count ? mask
                                                                          : (attention_mask){};
}

/* A mask applies to an output that starts with its axes. PyTorch's padding masks are inverted. */
static attention_mask find_attention_mask(const nnpar_feed *feed, const np_shape *shape)
{
    for (size_t i = 0; feed && shape->rank >= 2 && i < feed->graph->input_count; i++) {
        const char *name = feed->graph->inputs[i]->name;
        const nnpar_tensor *tensor = feed->tensors[feed->graph->inputs[i]->index];
        bool is_inverted = np_find_ignore_case(name, "padding_mask");
        bool is_mask =
            np_find_ignore_case(name, "mask") && (is_inverted || np_find_ignore_case(name, "att") ||
                                                  np_find_ignore_case(name, "input_mask"));
        if (is_mask && tensor && tensor->shape.rank == 2 &&
            memcmp(tensor->shape.dims, shape->dims, 2 * sizeof *shape->dims) == 0) {
            return read_attention_mask(tensor, !is_inverted);
        }
    }
    return (attention_mask){};
}

static bool is_included(const attention_mask *mask, size_t token)
{
    return np_tensor_get_double(mask->tensor, token) == mask->included_value;
}

/* Keeps the included tokens, as one sequence. */
static nnpar_status remove_excluded_tokens(nnpar_context *ctx, const attention_mask *mask,
                                           const nnpar_tensor *tensor, nnpar_tensor **out)
{
    np_shape shape = tensor->shape;
    shape.dims[0] = 1;
    shape.dims[1] = (int64_t)mask->included_count;
    NP_TRY(np_tensor_new(ctx, nullptr, tensor->dtype, &shape, out));
    size_t token_size = np_tensor_get_byte_size(tensor) / mask->tensor->count;
    for (size_t token = 0, kept_count = 0; token < mask->tensor->count; token++) {
        if (is_included(mask, token)) {
            memcpy((char *)(*out)->data + token_size * kept_count++,
                   (const char *)tensor->data + token_size * token, token_size);
        }
    }
    return NNPAR_OK;
}

/* For a decision among tokens, such as an answer's start: the excluded ones get the lowest score of
 * the reference on both sides. */
static nnpar_status suppress_excluded_tokens(nnpar_context *ctx, const attention_mask *mask,
                                             np_output_pair *pair)
{
    float lowest = INFINITY;
    for (size_t token = 0; token < mask->tensor->count; token++) {
        float score = ((const float *)pair->tensors[0]->data)[token];
        lowest = is_included(mask, token) ? fminf(lowest, score) : lowest;
    }
    for (size_t side = 0; side < (pair->has_decisions ? 1U : 2U); side++) {
        const nnpar_tensor *scores = pair->tensors[side];
        NP_TRY(np_tensor_new(ctx, nullptr, NNPAR_FLOAT32, &scores->shape, &pair->copies[side]));
        for (size_t token = 0; token < scores->count; token++) {
            ((float *)pair->copies[side]->data)[token] =
                is_included(mask, token) ? ((const float *)scores->data)[token] : lowest;
        }
        pair->tensors[side] = pair->copies[side];
    }
    return NNPAR_OK;
}

static nnpar_status apply_attention_mask(nnpar_context *ctx, const np_output_task *task,
                                         const attention_mask *mask, np_output_pair *pair)
{
    const nnpar_tensor **tensors[] = {&pair->tensors[0], &pair->tensors[1], &pair->labels};
    if (task->kind != NP_TASK_VALUES && task->axis >= 0 && task->axis < 2) {
        bool has_token_classes =
            task->class_count > 0 && pair->tensors[0]->count == mask->tensor->count;
        return has_token_classes ? suppress_excluded_tokens(ctx, mask, pair) : NNPAR_OK;
    }
    for (size_t i = 0; i < NP_COUNT(tensors); i++) {
        if (*tensors[i]) {
            NP_TRY(remove_excluded_tokens(ctx, mask, *tensors[i], &pair->copies[i]));
            *tensors[i] = pair->copies[i];
        }
    }
    return NNPAR_OK;
}

nnpar_status np_select_output_pair(nnpar_context *ctx, const np_output_task *task,
                                   const np_task_sample *sample, size_t output_index,
                                   const nnpar_tensor *labels, np_output_pair *out)
{
    const nnpar_tensor *expected = sample->expected[output_index];
    const nnpar_tensor *actual = sample->actual[output_index];
    *out = (np_output_pair){{expected, actual},
                            .labels = labels,
                            .has_decisions =
                                sample->has_decisions && sample->has_decisions[output_index]};
    for (size_t i = 0; task->box_output && sample->feed && i < sample->feed->graph->output_count;
         i++) {
        if (strcmp(sample->feed->graph->outputs[i].value->name, task->box_output->name) == 0) {
            out->boxes[0] = sample->expected[i];
            out->boxes[1] = sample->actual[i];
        }
    }
    attention_mask mask = find_attention_mask(sample->feed, &expected->shape);
    bool is_comparable =
        out->has_decisions ||
        (np_are_shapes_equal(&expected->shape, &actual->shape) && expected->dtype == actual->dtype);
    return mask.tensor && is_comparable && task->kind != NP_TASK_BOXES
               ? apply_attention_mask(ctx, task, &mask, out)
               : NNPAR_OK;
}

void np_output_pair_clear(np_output_pair *pair)
{
    for (size_t i = 0; i < NP_COUNT(pair->copies); i++) {
        nnpar_tensor_free(pair->copies[i]);
    }
}

np_shape np_get_decision_shape(const np_output_task *task, const np_shape *shape)
{
    np_shape result = {};
    for (int axis = 0; axis < shape->rank; axis++) {
        result.dims[result.rank] = shape->dims[axis];
        result.rank += axis != task->axis;
    }
    return result;
}

nnpar_status np_resample_classes(nnpar_context *ctx, const nnpar_tensor *classes,
                                 const np_shape *shape, nnpar_tensor **out)
{
    np_shape from = np_shape_squeeze(&classes->shape);
    np_shape to = np_shape_squeeze(shape);
    bool has_equal_count = (int64_t)classes->count == np_shape_count_elements(shape);
    bool is_same_order =
        np_are_shapes_equal(&from, &to) || (has_equal_count && (from.rank == 1 || to.rank == 1));
    *out = nullptr;
    if (!is_same_order && (from.rank != 2 || to.rank != 2 || classes->count == 0)) {
        return NNPAR_OK;
    }
    NP_TRY(np_tensor_new(ctx, nullptr, NNPAR_INT32, shape, out));
    for (int64_t i = 0; i < (int64_t)(*out)->count; i++) {
        int64_t source = i;
        if (!is_same_order) { /* the element under the center of each position */
            int64_t row = (2 * (i / to.dims[1]) + 1) * from.dims[0] / (2 * to.dims[0]);
            int64_t column = (2 * (i % to.dims[1]) + 1) * from.dims[1] / (2 * to.dims[1]);
            source = row * from.dims[1] + column;
        }
        double value = np_tensor_get_double(classes, (size_t)source);
        ((int32_t *)(*out)->data)[i] = (int32_t)fmin(fmax(value, -1), INT32_MAX);
    }
    return NNPAR_OK;
}
