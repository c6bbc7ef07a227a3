/* Implements the classification losses. Scores have shape [batch, class, ...]; labels omit the
 * class axis. */
#include "kernels/axis_loop.h"
#include "ops/tensor/indexing.h"

#include <math.h>

enum {
    MEAN,
    SUM,
    NONE
};

static nnpar_status infer_loss(np_call *call)
{
    int *reduction = call->params;
    NP_TRY(np_read_enum_attribute(call, "reduction", "mean sum none", reduction));
    NP_TRY(np_require_rank(call, 0, 2, NNPAR_MAX_RANK));
    NP_TRY(np_require_type(call, 1, NP_INTEGER));
    const np_shape *scores = &call->in[0]->shape;
    np_shape labels = {.rank = scores->rank - 1};
    for (int axis = 0; axis < labels.rank; axis++) {
        labels.dims[axis] = scores->dims[axis + (axis > 0)];
    }
    if (!np_can_shapes_match(&call->in[1]->shape, &labels)) {
        return NP_MALFORMED(call, "labels must have shape %s for scores of shape %s, got %s",
                            NP_SHAPE_TEXT(&labels), NP_SHAPE_TEXT(scores),
                            NP_SHAPE_TEXT(&call->in[1]->shape));
    }
    np_shape weights = {1, {scores->dims[1]}};
    if (call->in[2] && !np_can_shapes_match(&call->in[2]->shape, &weights)) {
        return NP_MALFORMED(call, "class weights must have shape %s for scores of shape %s, got %s",
                            NP_SHAPE_TEXT(&weights), NP_SHAPE_TEXT(scores),
                            NP_SHAPE_TEXT(&call->in[2]->shape));
    }
    call->out[0].shape = *reduction == NONE ? labels : (np_shape){0};
    return NNPAR_OK;
}

static void apply_log_softmax(double *scores, size_t count)
{
    double max_score = -INFINITY;
    double total = 0;
    for (size_t i = 0; i < count; i++) {
        max_score = fmax(max_score, scores[i]);
    }
    for (size_t i = 0; i < count; i++) {
        total += exp(scores[i] - max_score);
    }
    double log_total = log(total);
    for (size_t i = 0; i < count; i++) {
        scores[i] = scores[i] - max_score - log_total;
    }
}

/* `loss` and `weight` are unchanged if the label equals ignore_index. */
static nnpar_status compute_sample_loss(np_call *call, const np_line *line, bool normalize,
                                        double *loss, double *weight)
{
    double *scores = np_line_load_floats(call->x[0], line);
    if (normalize) {
        apply_log_softmax(scores, line->length);
    }
    if (call->y[1]) {
        np_line_store_floats(call->y[1], line);
    }
    int64_t label = np_tensor_get_int(call->x[1], (size_t)line->index);
    if (np_find_attribute(call, "ignore_index") &&
        label == np_get_int_attribute(call, "ignore_index", 0)) {
        return NNPAR_OK;
    }
    if (label < 0 || label >= (int64_t)line->length) {
        return NP_MALFORMED(call, "label %lld is out of range; expected a class index in [0, %zu)",
                            (long long)label, line->length);
    }
    *weight = call->x[2] ? np_tensor_get_double(call->x[2], (size_t)label) : 1;
    *loss = -scores[label] * *weight;
    return NNPAR_OK;
}

static nnpar_status run_loss(np_call *call, bool normalize)
{
    int reduction = *(const int *)call->params;
    np_lines lines = np_get_axis_lines(&call->x[0]->shape, 1, 2);
    double *scores;
    NP_CALL_NEW(call, scores, (size_t)lines.length);
    double total_loss = 0;
    double total_weight = 0;
    for (int64_t i = 0; i < (int64_t)call->x[1]->count; i++) {
        int64_t first = i / lines.inner * lines.length * lines.inner + i % lines.inner;
        np_line line = {i, first, lines.inner, (size_t)lines.length, scores};
        double loss = 0;
        double weight = 0;
        NP_TRY(compute_sample_loss(call, &line, normalize, &loss, &weight));
        total_loss += loss;
        total_weight += weight;
        if (reduction == NONE) {
            np_tensor_set_double(call->y[0], (size_t)i, loss);
        }
    }
    if (reduction != NONE) {
        np_tensor_set_double(call->y[0], 0,
                             reduction == SUM ? total_loss : total_loss / total_weight);
    }
    return NNPAR_OK;
}

static nnpar_status run_nll_loss(np_call *call)
{
    return run_loss(call, false);
}

static nnpar_status run_cross_entropy(np_call *call)
{
    return run_loss(call, true);
}

static const np_op ops[] = {
    {"NegativeLogLikelihoodLoss", 2, 3, NP_FLOATING, "ignore_index:i reduction:s", nullptr,
     infer_loss, run_nll_loss, sizeof(int), .same_type = 1 << 2,
     .range_rule = NP_RANGE_UNRESTRICTED},
    {"SoftmaxCrossEntropyLoss", 2, 3, NP_FLOATING, "ignore_index:i reduction:s", nullptr,
     infer_loss, run_cross_entropy, sizeof(int), .same_type = 1 << 2, .extra_outputs = 1,
     .range_rule = NP_RANGE_UNRESTRICTED},
};

NP_DEFINE_FAMILY(loss, ops);
