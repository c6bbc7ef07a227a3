/* Implements Softmax, LogSoftmax and Hardmax. */
#include "kernels/normalize.h"
#include "ops/operands.h"
#include "ops/params.h"

static nnpar_status decode_softmax(np_call *call)
{
    np_softmax_params *params = call->params;
    bool flattens = call->node->opset < 13;
    NP_TRY(np_read_axis_attribute(call, "axis", flattens ? 1 : -1, &params->begin));
    params->end = flattens ? call->in[0]->shape.rank : params->begin + 1;
    return NNPAR_OK;
}

static nnpar_status run_softmax(np_call *call)
{
    const np_softmax_params *params = call->params;
    np_lines lines = np_get_axis_lines(&call->x[0]->shape, params->begin, params->end);
    return np_compute_softmax(call->ctx, call->executor->tier,
                              *(const np_softmax_kind *)call->op->detail, lines, call->x[0],
                              call->y[0]);
}

#define SOFTMAX(type, kind)                                                  \
    type, 1, 1, NP_FLOATING, "axis:i", decode_softmax, nullptr, run_softmax, \
        sizeof(np_softmax_params), .detail = &(const np_softmax_kind){kind}, \
        .layout = {NP_PROPAGATE_SOFTMAX, 1}

static const np_op ops[] = {
    {SOFTMAX("Softmax", NP_SOFTMAX),
     .flags =
         NP_TRANSCENDENTAL | NP_GATE | NP_NORMALIZES_SCORES | NP_NAMES_AXIS | NP_HAS_AXES_TRAIT,
     .range_rule = NP_RANGE_SOFTMAX, .backward_rule = NP_BACKWARD_SOFTMAX},
    {SOFTMAX("LogSoftmax", NP_LOG_SOFTMAX),
     .flags = NP_NORMALIZES_SCORES | NP_NAMES_AXIS | NP_HAS_AXES_TRAIT,
     .range_rule = NP_RANGE_SOFTMAX, .backward_rule = NP_BACKWARD_IDENTITY},
    {SOFTMAX("Hardmax", NP_HARDMAX), .flags = NP_DISCONTINUOUS | NP_NAMES_AXIS,
     .range_rule = NP_RANGE_UNIT_INTERVAL},
};

NP_DEFINE_FAMILY(softmax, ops);
