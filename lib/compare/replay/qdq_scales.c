/* Finds the scales of the model's quantization nodes in a region. */
#include "compare/replay/qdq_scales.h"

#include "core/cleanup.h"
#include "kernels/metrics.h"

#include <math.h>
#include <string.h>

/* Whether the region computes the value, and does so from data. */
static bool is_recomputed(const np_comparer *comparer, const nnpar_value *value)
{
    return value && value->producer && !comparer->states[value->index].substituted_layer &&
           !comparer->plan.provided[value->index] &&
           comparer->plan.analysis.values[value->index].origin == NP_FROM_DATA;
}

static bool is_interpolating(const nnpar_node *node)
{
    bool resizes = np_node_has_flag(node, NP_RESIZE);
    const nnpar_attribute *mode = resizes ? nnpar_node_find_attribute(node, "mode") : nullptr;
    return mode && mode->type == NNPAR_ATTRIBUTE_STRING &&
           strcmp((const char *)mode->strings[0].data, "nearest") != 0;
}

static bool is_rounded(const np_comparer *comparer, const nnpar_value *value)
{
    const np_analysis *analysis = &comparer->plan.analysis;
    const np_op *op = analysis->nodes[value->producer->index].op;
    return op && (op->flags & NP_QUANTIZES || is_interpolating(value->producer)) &&
           np_dtype_is(analysis->values[value->index].dtype, NP_INTEGER);
}

nnpar_status np_find_qdq_scale(np_comparer *comparer, const nnpar_value *value, double *out)
{
    *out = 0;
    for (double scale = 1; scale > 0 && is_recomputed(comparer, value);
         value = nnpar_node_input(value->producer, 0)) {
        const np_op *op = comparer->plan.analysis.nodes[value->producer->index].op;
        if (is_rounded(comparer, value)) {
            *out = scale;
            break;
        }
        if (op && strcmp(op->type, "DequantizeLinear") == 0) {
            NP_AUTO(tensor) *scales = nullptr;
            const nnpar_value *operand = value->producer->inputs[1];
            NP_TRY(comparer->plan.provided[operand->index] ||
                           comparer->states[operand->index].substituted_layer
                       ? np_region_get_input(comparer, operand, &scales)
                       : NNPAR_OK);
            np_range range = scales ? np_measure_range(scales) : (np_range){};
            scale *= fmax(fabs(range.min), fabs(range.max));
        } else if (!op || !(op->flags & (NP_DATA_MOVEMENT | NP_PRESERVES_STEP))) {
            break;
        }
    }
    return NNPAR_OK;
}
