/* Implements NonMaxSuppression. IoU is computed in float32, so that near-threshold cases match
 * other runtimes. */
#include "core/cancel.h"
#include "kernels/topk.h"
#include "ops/operands.h"

#include <math.h>

typedef struct {
    bool is_center_format; /* boxes are center and size instead of two corners */
    double max_boxes_per_class;
    double iou_threshold;
    double score_threshold;
} nms_params;

typedef struct {
    float low[2];
    float high[2];
} box;

static nnpar_status decode_nms(np_call *call)
{
    nms_params *params = call->params;
    *params = (nms_params){np_get_int_attribute(call, "center_point_box", 0) != 0, 0, 0, -INFINITY};
    NP_TRY(np_read_float_operand(call, nullptr, 2, &params->max_boxes_per_class));
    NP_TRY(np_read_float_operand(call, nullptr, 3, &params->iou_threshold));
    return np_read_float_operand(call, nullptr, 4, &params->score_threshold);
}

static nnpar_status infer_nms(np_call *call)
{
    const np_shape *boxes = &call->in[0]->shape;
    const np_shape *scores = &call->in[1]->shape;
    if (boxes->rank != 3 || scores->rank != 3 || np_dims_conflict(boxes->dims[2], 4) ||
        np_dims_conflict(boxes->dims[0], scores->dims[0]) ||
        np_dims_conflict(boxes->dims[1], scores->dims[2])) {
        return NP_MALFORMED(call,
                            "boxes and scores must have shapes [batch, boxes, 4] and [batch, "
                            "classes, boxes], got %s and %s",
                            NP_SHAPE_TEXT(boxes), NP_SHAPE_TEXT(scores));
    }
    call->out[0] = (np_value_info){.dtype = NNPAR_INT64, .shape = {2, {NP_DIM_FROM_DATA, 3}}};
    return NNPAR_OK;
}

static box read_box(const float *coordinates, bool is_center_format)
{
    box result;
    for (int i = 0; i < 2; i++) {
        result.low[i] = is_center_format ? coordinates[i] - coordinates[i + 2] / 2
                                         : fminf(coordinates[i], coordinates[i + 2]);
        result.high[i] = is_center_format ? coordinates[i] + coordinates[i + 2] / 2
                                          : fmaxf(coordinates[i], coordinates[i + 2]);
    }
    return result;
}

static float compute_area(const box *bounds)
{
    return (bounds->high[0] - bounds->low[0]) * (bounds->high[1] - bounds->low[1]);
}

static float compute_iou(const box *a, const box *b)
{
    float intersection = 1;
    for (int i = 0; i < 2; i++) {
        intersection *= fmaxf(fminf(a->high[i], b->high[i]) - fmaxf(a->low[i], b->low[i]), 0);
    }
    return intersection > 0 ? intersection / (compute_area(a) + compute_area(b) - intersection) : 0;
}

typedef struct {
    np_ranked *candidates;
    box *kept;
    int64_t *selected; /* flat indices into the scores */
    size_t selected_count;
} selection;

static void select_in_class(const np_call *call, size_t row, selection *state)
{
    const nms_params *params = call->params;
    const nnpar_tensor *scores = call->x[1];
    size_t count = (size_t)scores->shape.dims[2];
    const float *boxes =
        (const float *)call->x[0]->data + row / (size_t)scores->shape.dims[1] * count * 4;
    size_t candidates = 0;
    for (size_t i = 0; i < count; i++) {
        if (np_tensor_get_double(scores, row * count + i) > params->score_threshold) {
            state->candidates[candidates++] =
                (np_ranked){np_get_sort_key(scores, row * count + i), (int64_t)i};
        }
    }
    np_sort_ranked(call->ctx, state->candidates, candidates);
    size_t kept = 0;
    for (size_t i = 0; i < candidates && (double)kept < params->max_boxes_per_class &&
                       !np_is_kernel_aborted(call->ctx);
         i++) {
        box next = read_box(boxes + state->candidates[i].position * 4, params->is_center_format);
        bool suppressed = false;
        for (size_t j = 0; j < kept && !suppressed; j++) {
            suppressed = compute_iou(&next, &state->kept[j]) > params->iou_threshold;
        }
        if (!suppressed) {
            state->kept[kept++] = next;
            state->selected[state->selected_count++] =
                (int64_t)(row * count) + state->candidates[i].position;
        }
    }
}

static nnpar_status run_nms(np_call *call)
{
    const int64_t *dims = call->x[1]->shape.dims;
    selection state = {0};
    NP_CALL_NEW(call, state.candidates, (size_t)dims[2]);
    NP_CALL_NEW(call, state.kept, (size_t)dims[2]);
    NP_CALL_NEW(call, state.selected, call->x[1]->count);
    for (size_t row = 0; row < (size_t)(dims[0] * dims[1]) && dims[2] > 0; row++) {
        select_in_class(call, row, &state);
    }
    NP_TRY(np_call_new_tensor(call, NNPAR_INT64, &(np_shape){2, {(int64_t)state.selected_count, 3}},
                              &call->y[0]));
    int64_t *y = call->y[0]->data;
    for (size_t i = 0; i < state.selected_count; i++) {
        y[3 * i] = state.selected[i] / dims[2] / dims[1];
        y[3 * i + 1] = state.selected[i] / dims[2] % dims[1];
        y[3 * i + 2] = state.selected[i] % dims[2];
    }
    return NNPAR_OK;
}

static const np_op ops[] = {
    {"NonMaxSuppression", 2, 5, NP_SINGLE, "center_point_box:i", decode_nms, infer_nms, run_nms,
     sizeof(nms_params),
     NP_ALLOCATES_OUTPUTS | NP_DISCONTINUOUS | NP_SELECTS_BY_RANK | NP_DATA_DEPENDENT_SHAPE |
         NP_FILTERS_DETECTIONS,
     1 << 1, .input_roles = {[NP_STRUCTURAL_INPUT] = NP_INPUTS_FROM(2)},
     .range_rule = NP_RANGE_MIXING},
};

NP_DEFINE_FAMILY(nms, ops);
