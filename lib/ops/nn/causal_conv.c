/* Implements CausalConvWithState: a causal depthwise 1D convolution whose state is its most recent
 * inputs. */
#include "core/cancel.h"
#include "kernels/activation.h"
#include "ops/token_operands.h"

enum {
    INPUT_WEIGHTS = 1,
    INPUT_BIAS,
    INPUT_STATE
};

typedef struct {
    int activation; /* 0 for none; "silu" and "swish" are synonyms */
    int64_t tap_count;
    int64_t dilation;
    np_shape state;
} causal_params;

static nnpar_status decode_causal_conv(np_call *call)
{
    causal_params *params = call->params;
    NP_TRY(np_read_enum_attribute(call, "activation", "none silu swish", &params->activation));
    NP_TRY(np_require_rank(call, 0, 3, 3));
    NP_TRY(np_require_rank(call, INPUT_WEIGHTS, 3, 3));
    const int64_t *x = call->in[0]->shape.dims;
    int64_t taps = call->in[INPUT_WEIGHTS]->shape.dims[2];
    if (taps == 0) {
        return NP_MALFORMED(call, "the kernel size (weights axis 2) must be positive, got 0");
    }
    params->tap_count = taps;
    params->dilation = np_get_int_attribute(call, "dilation", 1);
    if (params->dilation < 1) {
        return NP_MALFORMED(call, "dilation must be at least 1, got %lld",
                            (long long)params->dilation);
    }
    int64_t state_length = np_dim_is_known(taps)
                               ? np_dim_multiply(taps - 1, NP_MIN(params->dilation, NP_MAX_DIM + 1))
                               : np_dim_derive(taps, 1);
    params->state = (np_shape){3, {x[0], x[1], state_length}};
    NP_TRY(np_require_shape(call, INPUT_WEIGHTS, (np_shape){3, {x[1], 1, taps}}));
    NP_TRY(np_require_shape(call, INPUT_BIAS, (np_shape){1, {x[1]}}));
    return np_require_shape(call, INPUT_STATE, params->state);
}

static nnpar_status infer_causal_conv(np_call *call)
{
    call->out[1].shape = ((const causal_params *)call->params)->state;
    return NNPAR_OK;
}

/* Computes in place: each result overwrites its oldest input, which later outputs do not read. */
static nnpar_status convolve_line(nnpar_context *ctx, const causal_params *params,
                                  const double *weights, double bias, int64_t length, double *line)
{
    static const np_activation sigmoid = {.kind = NP_SIGMOID};
    for (int64_t i = 0; i < length; i++) {
        NP_TRY(i % 64 == 0 ? np_poll_cancel(ctx) : NNPAR_OK);
        double sum = bias;
        for (int64_t tap = 0; tap < params->tap_count; tap++) {
            sum += weights[tap] * line[i + tap * params->dilation];
        }
        line[i] = params->activation ? sum * np_apply_activation_exact(&sigmoid, sum) : sum;
    }
    return NNPAR_OK;
}

static nnpar_status run_causal_conv(np_call *call)
{
    const causal_params *params = call->params;
    const int64_t *dims = call->x[0]->shape.dims;
    int64_t length = dims[2];
    int64_t state_length = params->state.dims[2];
    if (np_has_only_empty_outputs(call)) {
        return NNPAR_OK;
    }
    double *line;
    double *weights;
    NP_CALL_NEW(call, line, (size_t)(state_length + length));
    NP_CALL_NEW(call, weights, (size_t)params->tap_count);
    for (int64_t i = 0; i < dims[0] * dims[1]; i++) {
        int64_t channel = i % dims[1];
        double bias;
        np_array_load(np_array_wrap_tensor(call->x[INPUT_BIAS]), channel, 1, &bias);
        np_array_load(np_array_wrap_tensor(call->x[INPUT_WEIGHTS]), channel * params->tap_count,
                      params->tap_count, weights);
        np_array_load(np_array_wrap_tensor(call->x[INPUT_STATE]), i * state_length, state_length,
                      line);
        np_array_load(np_array_wrap_tensor(call->x[0]), i * length, length, line + state_length);
        np_array_store(np_array_wrap_tensor(call->y[1]), i * state_length, state_length,
                       line + length);
        NP_TRY(convolve_line(call->ctx, params, weights, bias, length, line));
        np_array_store(np_array_wrap_tensor(call->y[0]), i * length, length, line);
    }
    return NNPAR_OK;
}

static const np_op ops[] = {
    {"CausalConvWithState", 2, 4, NP_FLOATING, "activation:s dilation:i", decode_causal_conv,
     infer_causal_conv, run_causal_conv, sizeof(causal_params), .same_type = NP_ALL_INPUTS,
     .extra_outputs = 1, .range_rule = NP_RANGE_MIXING},
};

NP_DEFINE_FAMILY(causal_conv, ops);
