/* A QuantizeLinear with the fixed encoding that an integer kernel has for a bounded function, such
 * as Softmax, Sigmoid or Tanh, in place of the model's. */
#include "faults/edits/node_edit.h"
#include "kernels/metrics.h"

typedef struct {
    int level_count; /* in an interval of length 1 */
    int zero_point;
} encoding;

static nnpar_status run_with_encoding(np_patched_call *patched)
{
    const encoding *settings = patched->hypothesis->settings;
    const np_call *call = &patched->call;
    nnpar_tensor *scale;
    nnpar_tensor *zero_point;
    NP_TRY(np_patched_call_allocate_tensor(patched, call->x[1]->nominal, &(np_shape){}, &scale));
    NP_TRY(
        np_patched_call_allocate_tensor(patched, call->x[2]->nominal, &(np_shape){}, &zero_point));
    np_tensor_set_double(scale, 0, 1.0 / settings->level_count);
    np_tensor_set_int(zero_point, 0, settings->zero_point);
    NP_TRY(np_patched_call_set_input(patched, 1, scale));
    NP_TRY(np_patched_call_set_input(patched, 2, zero_point));
    return np_patched_call_run(patched);
}

void np_generate_encoding_edits(const np_edit_generator *generator)
{
    const np_call *call = generator->call;
    if (!np_call_has_op_type(call, "QuantizeLinear") || !nnpar_node_input(call->node, 2) ||
        call->x[1]->count != 1 || call->x[0]->dtype != NNPAR_FLOAT32) {
        return;
    }
    nnpar_dtype dtype = call->x[2]->nominal;
    np_range range = np_measure_range(call->x[0]);
    if ((dtype != NNPAR_INT8 && dtype != NNPAR_UINT8) || range.min < -1 || range.max > 1) {
        return;
    }
    int lowest = dtype == NNPAR_INT8 ? INT8_MIN : 0;
    const encoding encodings[] = {
        {256, lowest}, {255, lowest}, {128, lowest + 128}, {127, lowest + 128}};
    for (size_t i = range.min < 0 ? 2 : 0; i < NP_COUNT(encodings); i++) {
        NP_ADD_HYPOTHESIS(
            generator->list, NP_CAUSE_NODE_ATTRIBUTE, NP_RARE, run_with_encoding, &encodings[i],
            "the target quantizes with the fixed scale 1/%d and zero point %d where "
            "the model says " NP_PARAMETER("%.4g")
            " and " NP_PARAMETER("%lld"),
            encodings[i].level_count, encodings[i].zero_point, np_tensor_get_double(call->x[1], 0),
            (long long)np_tensor_get_int(call->x[2], 0));
    }
}
