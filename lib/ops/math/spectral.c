/* Implements the cosine window operators and MelWeightMatrix. */
#include "ops/operands.h"

#include <math.h>

/* A window is the sum of terms[k] * cos(k * angle). */
typedef struct {
    double terms[3];
} cosine_sum;

static nnpar_status infer_window(np_call *call)
{
    call->out[0].shape = (np_shape){.rank = 1};
    NP_TRY(np_read_length_operand(call, 0, 0, &call->out[0].shape.dims[0]));
    return np_read_dtype_attribute(call, "output_datatype", NNPAR_FLOAT32, &call->out[0].dtype);
}

/* Opset 29 changed the coefficients, and made them attributes. */
static nnpar_status decode_hamming(np_call *call)
{
    constexpr int64_t coefficient_opset = 29;
    bool is_legacy = call->node->opset < coefficient_opset;
    double alpha = is_legacy ? 25.0 / 46 : 0.54F;
    double beta = is_legacy ? 21.0 / 46 : 0.46F;
    NP_TRY(np_read_float_operand(call, "alpha", NP_NO_INPUT, &alpha));
    NP_TRY(np_read_float_operand(call, "beta", NP_NO_INPUT, &beta));
    *(cosine_sum *)call->params = (cosine_sum){{alpha, -beta}};
    return NNPAR_OK;
}

static nnpar_status run_window(np_call *call)
{
    const cosine_sum *sum = call->op->detail ? call->op->detail : call->params;
    const double *terms = sum->terms;
    nnpar_tensor *y = call->y[0];
    double period = (double)y->count - (np_get_int_attribute(call, "periodic", 1) == 0);
    for (size_t i = 0; i < y->count; i++) {
        double angle = 2 * M_PI * (double)i / period;
        np_tensor_set_double(y, i, terms[0] + terms[1] * cos(angle) + terms[2] * cos(2 * angle));
    }
    return NNPAR_OK;
}

enum {
    BANDS,
    DFT_LENGTH,
    SAMPLE_RATE,
    LOWER_EDGE,
    UPPER_EDGE
};

typedef struct {
    int64_t bands;
    int64_t dft_length;
    int64_t sample_rate;
    double lower_hertz;
    double upper_hertz;
} mel_params;

static nnpar_status decode_mel(np_call *call)
{
    mel_params *mel = call->params;
    NP_TRY(np_read_length_operand(call, BANDS, 0, &mel->bands));
    NP_TRY(np_read_length_operand(call, DFT_LENGTH, 1, &mel->dft_length));
    NP_TRY(np_read_length_operand(call, SAMPLE_RATE, 1, &mel->sample_rate));
    NP_TRY(np_require_broadcast_to(call, LOWER_EDGE, &(np_shape){1, {1}}));
    NP_TRY(np_require_broadcast_to(call, UPPER_EDGE, &(np_shape){1, {1}}));
    NP_TRY(np_read_float_operand(call, nullptr, LOWER_EDGE, &mel->lower_hertz));
    return np_read_float_operand(call, nullptr, UPPER_EDGE, &mel->upper_hertz);
}

static nnpar_status infer_mel(np_call *call)
{
    const mel_params *mel = call->params;
    int64_t bins = np_dim_is_known(mel->dft_length) ? mel->dft_length / 2 + 1 : mel->dft_length;
    call->out[0].shape = (np_shape){2, {bins, mel->bands}};
    return np_read_dtype_attribute(call, "output_datatype", NNPAR_FLOAT32, &call->out[0].dtype);
}

static double get_frequency_bin(const mel_params *mel, double hertz)
{
    return floor((double)(mel->dft_length + 1) * hertz / (double)mel->sample_rate);
}

/* Band edges are evenly spaced on the mel scale, which is logarithmic in 700 + hertz. */
static double get_band_edge_bin(const mel_params *mel, int64_t edge_index)
{
    double lower = 2595 * log10(1 + mel->lower_hertz / 700);
    double upper = 2595 * log10(1 + mel->upper_hertz / 700);
    double mels = lower + (double)edge_index * ((upper - lower) / (double)(mel->bands + 2));
    return get_frequency_bin(mel, 700 * (pow(10, mels / 2595) - 1));
}

static double compute_triangle_weight(double bin, double left, double peak, double right)
{
    if (bin == peak) {
        return 1;
    }
    if (bin <= left || bin >= right) {
        return 0;
    }
    return bin < peak ? (bin - left) / (peak - left) : (right - bin) / (right - peak);
}

static nnpar_status run_mel(np_call *call)
{
    const mel_params *mel = call->params;
    int64_t bins = call->y[0]->shape.dims[0];
    if (!(mel->lower_hertz >= 0 && mel->lower_hertz <= mel->upper_hertz &&
          get_frequency_bin(mel, mel->upper_hertz) < (double)bins)) {
        return NP_MALFORMED(call,
                            "expected 0 <= lower_edge_hertz <= upper_edge_hertz <= sample_rate / "
                            "2, got %g, %g and sample_rate=%lld",
                            mel->lower_hertz, mel->upper_hertz, (long long)mel->sample_rate);
    }
    for (int64_t band = 0; band < mel->bands; band++) {
        double left = get_band_edge_bin(mel, band);
        double peak = get_band_edge_bin(mel, band + 1);
        double right = get_band_edge_bin(mel, band + 2);
        for (int64_t bin = 0; bin < bins; bin++) {
            np_tensor_set_double(call->y[0], (size_t)(bin * mel->bands + band),
                                 compute_triangle_weight((double)bin, left, peak, right));
        }
    }
    return NNPAR_OK;
}

static const cosine_sum blackman = {{0.42, -0.5, 0.08}};
static const cosine_sum hann = {{0.5, -0.5}};

#define WINDOW_ATTRIBUTES "output_datatype:i periodic:i"

static const np_op ops[] = {
    {"BlackmanWindow", 1, 1, NP_INTEGER, WINDOW_ATTRIBUTES, nullptr, infer_window, run_window,
     .detail = &blackman, .range_rule = NP_RANGE_MIXING},
    {"HammingWindow", 1, 1, NP_INTEGER, "alpha:f beta:f " WINDOW_ATTRIBUTES, decode_hamming,
     infer_window, run_window, sizeof(cosine_sum), .range_rule = NP_RANGE_MIXING},
    {"HannWindow", 1, 1, NP_INTEGER, WINDOW_ATTRIBUTES, nullptr, infer_window, run_window,
     .detail = &hann, .range_rule = NP_RANGE_MIXING},
    {"MelWeightMatrix", 5, 5, NP_INTEGER, "output_datatype:i", decode_mel, infer_mel, run_mel,
     sizeof(mel_params), .range_rule = NP_RANGE_MIXING},
};

NP_DEFINE_FAMILY(spectral, ops);
