/* Implements Dropout in inference mode, as the identity. Training mode is nondeterministic and is
 * rejected. */
#include "kernels/data_movement.h"
#include "ops/operands.h"

static nnpar_status infer_dropout(np_call *call)
{
    call->out[1].dtype = call->node->opset < 10 ? call->in[0]->dtype : NNPAR_BOOL;
    /* Operands that are unknown during shape inference are validated at run time. */
    double ratio = call->in[1] ? 0 : 0.5;
    double training = call->node->opset < 7 && !np_get_int_attribute(call, "is_test", 0);
    NP_TRY(np_read_float_operand(call, "ratio", 1, &ratio));
    NP_TRY(np_read_float_operand(call, nullptr, 2, &training));
    if (training != 0 && ratio != 0) {
        return NP_UNSUPPORTED(
            call, "training mode with ratio=%g is nondeterministic; export the model for inference",
            ratio);
    }
    return NNPAR_OK;
}

static nnpar_status run_dropout(np_call *call)
{
    if (nnpar_node_output(call->node, 1)) {
        NP_TRY(np_call_new_tensor(call, call->out[1].dtype, &call->out[1].shape, &call->y[1]));
        int64_t element = 0; /* storage for any dtype */
        nnpar_tensor one = {.dtype = call->y[1]->dtype, .count = 1, .data = &element};
        np_tensor_set_int(&one, 0, 1);
        np_expand_tensor(call->ctx, &one, call->y[1]);
    }
    return np_run_view(call);
}

static const char *describe_dropout_deviation(const np_call *call)
{
    return call->node->opset < 12 && nnpar_node_output(call->node, 1)
               ? "before opset 12, ONNX Runtime returns a mask of zeros; nnparity returns ones, "
                 "because no element is dropped"
               : nullptr;
}

static const np_op ops[] = {
    {"Dropout", 1, 3, NP_FLOATING, "is_test:i ratio:f seed:i", nullptr, infer_dropout, run_dropout,
     0, NP_ALLOCATES_OUTPUTS | NP_HOMOGENEOUS, .extra_outputs = 1,
     .describe_deviation = describe_dropout_deviation, .layout = {NP_PROPAGATE_POINTWISE, 1},
     .range_rule = NP_RANGE_COPY,
     .input_roles = {[NP_STRUCTURAL_INPUT] = NP_INPUTS_FROM(1),
                     [NP_SCALAR_INPUT] = NP_INPUTS_FROM(1)},
     .backward_rule = NP_BACKWARD_IDENTITY},
};

NP_DEFINE_FAMILY(dropout, ops);
