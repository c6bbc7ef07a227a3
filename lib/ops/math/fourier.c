/* Implements DFT and STFT. */
#include "kernels/fourier.h"

#include "ops/operands.h"

enum {
    DFT_LENGTH = 1,
    DFT_AXIS
};

enum {
    FRAME_STEP = 1,
    WINDOW,
    FRAME_LENGTH
};

static constexpr int64_t AXIS_INPUT_OPSET = 20;

static nnpar_status check_complex_axis(const np_call *call, const np_fourier *fourier)
{
    const np_shape *shape = &call->in[0]->shape;
    int64_t component_count = shape->dims[shape->rank - 1];
    if (np_dims_conflict(component_count, 1) && np_dims_conflict(component_count, 2)) {
        return NP_MALFORMED(call,
                            "the last dimension of input shape %s must be 1 (real) or 2 (complex)",
                            NP_SHAPE_TEXT(shape));
    }
    if (fourier->onesided && np_dims_conflict(component_count, fourier->inverse ? 2 : 1)) {
        return NP_MALFORMED(
            call, "onesided=1 requires a %s input (last dimension %d), got shape %s",
            fourier->inverse ? "complex" : "real", fourier->inverse ? 2 : 1, NP_SHAPE_TEXT(shape));
    }
    return NNPAR_OK;
}

static int64_t get_bin_count(const np_fourier *fourier)
{
    if (!np_dim_is_known(fourier->length)) {
        return np_dim_derive(fourier->length, 0);
    }
    bool halved = fourier->onesided && !fourier->inverse && fourier->length > 0;
    return halved ? fourier->length / 2 + 1 : fourier->length;
}

static int64_t get_default_length(const np_fourier *fourier, int64_t input_length)
{
    if (!fourier->onesided || !fourier->inverse) {
        return input_length;
    }
    return np_dim_is_known(input_length) ? 2 * NP_MAX(input_length - 1, 0)
                                         : np_dim_derive(input_length, 0);
}

/* Sets `axis` to -1 if it is unknown. */
static nnpar_status decode_axis(np_call *call, int *axis)
{
    np_list list;
    int rank = call->in[0]->shape.rank;
    *axis = -1;
    NP_TRY(np_read_list_operand(call, "axis", DFT_AXIS, &list));
    if (list.unknown) {
        return NNPAR_OK;
    }
    if (list.is_present && list.count != 1) {
        return NP_MALFORMED(call, "axis must have 1 element, got %zu", list.count);
    }
    int64_t default_value = call->node->opset < AXIS_INPUT_OPSET ? 1 : -2;
    NP_TRY(np_resolve_axis(call->ctx, list.is_present ? list.ints[0] : default_value, rank, axis));
    return *axis < rank - 1 ? NNPAR_OK
                            : NP_MALFORMED(call,
                                           "axis must not be the last axis (%d), which contains "
                                           "the real and imaginary parts",
                                           *axis);
}

static nnpar_status decode_dft(np_call *call)
{
    np_fourier *fourier = call->params;
    *fourier = (np_fourier){.frames = 1,
                            .inverse = np_get_int_attribute(call, "inverse", 0) != 0,
                            .onesided = np_get_int_attribute(call, "onesided", 0) != 0};
    NP_TRY(np_require_rank(call, 0, 2, NNPAR_MAX_RANK));
    NP_TRY(check_complex_axis(call, fourier));
    NP_TRY(decode_axis(call, &fourier->axis));
    if (fourier->axis >= 0) {
        fourier->length = get_default_length(fourier, call->in[0]->shape.dims[fourier->axis]);
    }
    NP_TRY(np_read_length_operand(call, DFT_LENGTH, 1, &fourier->length));
    fourier->bins = get_bin_count(fourier);
    return NNPAR_OK;
}

static nnpar_status infer_dft(np_call *call)
{
    const np_fourier *fourier = call->params;
    np_shape *shape = &call->out[0].shape;
    if (fourier->axis >= 0) {
        shape->dims[fourier->axis] = fourier->bins;
    } else {
        *shape = np_make_unknown_shape(shape->rank, np_get_unknown_marker(call->in[DFT_AXIS]));
    }
    shape->dims[shape->rank - 1] = fourier->inverse && fourier->onesided ? 1 : 2;
    return NNPAR_OK;
}

static nnpar_status run_dft(np_call *call)
{
    return np_compute_dft(call->ctx, call->params, call->x[0], nullptr, call->y[0]);
}

static nnpar_status count_frames(const np_call *call, int64_t sample_count, np_fourier *fourier)
{
    if (!np_dim_is_known(sample_count) || !np_dim_is_known(fourier->length) ||
        !np_dim_is_known(fourier->hop)) {
        fourier->frames = np_dim_derive(np_dim_derive(sample_count, fourier->length), fourier->hop);
        return NNPAR_OK;
    }
    if (fourier->length > sample_count) {
        return NP_MALFORMED(call,
                            "frame_length %lld exceeds the signal length; expected at most %lld",
                            (long long)fourier->length, (long long)sample_count);
    }
    fourier->frames = (sample_count - fourier->length) / fourier->hop + 1;
    return NNPAR_OK;
}

/* PyTorch omits the last axis of a real signal, and ONNX Runtime accepts that. */
static np_shape get_signal_shape(const np_shape *shape)
{
    return shape->rank == 2 ? (np_shape){3, {shape->dims[0], shape->dims[1], 1}} : *shape;
}

static nnpar_status decode_stft(np_call *call)
{
    np_fourier *fourier = call->params;
    const np_shape *shape = &call->in[0]->shape;
    *fourier = (np_fourier){.axis = 1, .onesided = np_get_int_attribute(call, "onesided", 1) != 0};
    NP_TRY(np_require_rank(call, 0, 2, 3));
    NP_TRY(np_require_rank(call, WINDOW, 1, 1));
    if (shape->rank == 3) {
        NP_TRY(check_complex_axis(call, fourier));
    }
    fourier->length = call->in[WINDOW] ? call->in[WINDOW]->shape.dims[0] : shape->dims[1];
    NP_TRY(np_read_length_operand(call, FRAME_LENGTH, 1, &fourier->length));
    NP_TRY(np_read_length_operand(call, FRAME_STEP, 1, &fourier->hop));
    NP_TRY(np_require_shape(call, WINDOW, (np_shape){1, {fourier->length}}));
    fourier->bins = get_bin_count(fourier);
    return count_frames(call, shape->dims[1], fourier);
}

static nnpar_status infer_stft(np_call *call)
{
    const np_fourier *fourier = call->params;
    call->out[0].shape =
        (np_shape){4, {call->in[0]->shape.dims[0], fourier->frames, fourier->bins, 2}};
    return NNPAR_OK;
}

static nnpar_status run_stft(np_call *call)
{
    const nnpar_tensor *x = call->x[0];
    nnpar_tensor signal = {.dtype = x->dtype,
                           .shape = get_signal_shape(&x->shape),
                           .count = x->count,
                           .data = x->data};
    return np_compute_dft(call->ctx, call->params, &signal, call->x[WINDOW], call->y[0]);
}

static const np_op ops[] = {
    {"DFT", 1, 3, NP_FLOATING, "axis:i inverse:i onesided:i", decode_dft, infer_dft, run_dft,
     sizeof(np_fourier), .input_roles = {[NP_STRUCTURAL_INPUT] = NP_INPUTS_FROM(1)},
     .range_rule = NP_RANGE_MIXING},
    {"STFT", 2, 4, NP_FLOATING, "onesided:i", decode_stft, infer_stft, run_stft, sizeof(np_fourier),
     .same_type = 1 << WINDOW, .input_roles = {[NP_STRUCTURAL_INPUT] = 1 << 1 | 1 << 3},
     .range_rule = NP_RANGE_MIXING},
};

NP_DEFINE_FAMILY(fourier, ops);
