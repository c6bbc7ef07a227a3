/* Implements RotaryEmbedding: rotates feature pairs by position-dependent angles. */
#include "ops/token_operands.h"

enum {
    INPUT_COSINES = 1,
    INPUT_SINES,
    INPUT_POSITIONS
};

typedef struct {
    np_shape heads; /* batch, heads, tokens, size */
    int64_t pair_count;
    bool interleaved;
} rotary_params;

/* Validates an input of shape [batch, tokens, ...]. A batch size of 1 is broadcast. */
static nnpar_status check_per_token_input(const np_call *call, int input, int rank)
{
    const rotary_params *params = call->params;
    NP_TRY(np_require_rank(call, input, rank, rank));
    int64_t batch = call->in[input]->shape.dims[0] == 1 ? 1 : params->heads.dims[0];
    return np_require_shape(call, input,
                            (np_shape){rank, {batch, params->heads.dims[2], params->pair_count}});
}

static nnpar_status decode_rotary(np_call *call)
{
    rotary_params *params = call->params;
    params->interleaved = np_get_int_attribute(call, "interleaved", 0) != 0;
    NP_TRY(np_unpack_heads(call, 0, "num_heads", &params->heads));
    int64_t size = params->heads.dims[3];
    int64_t requested_dim = np_get_int_attribute(call, "rotary_embedding_dim", 0);
    int64_t rotary_dim = requested_dim != 0 ? requested_dim : size;
    if (requested_dim < 0 || (rotary_dim > 0 && rotary_dim % 2 != 0) ||
        (np_dim_is_known(size) && rotary_dim > size)) {
        return NP_MALFORMED(call,
                            "rotary_embedding_dim must be even, non-negative and at most the head "
                            "size (batch x heads x tokens x size: %s), got %lld",
                            NP_SHAPE_TEXT(&params->heads), (long long)rotary_dim);
    }
    params->pair_count = np_dim_is_known(rotary_dim) ? rotary_dim / 2 : NP_DIM_FROM_INPUT;
    if (call->in[INPUT_POSITIONS]) {
        NP_TRY(np_require_type(call, INPUT_POSITIONS, NP_INTEGER));
        NP_TRY(check_per_token_input(call, INPUT_POSITIONS, 2));
        NP_TRY(np_require_shape(call, INPUT_COSINES,
                                (np_shape){2, {NP_DIM_FROM_INPUT, params->pair_count}}));
    } else {
        NP_TRY(check_per_token_input(call, INPUT_COSINES, 3));
    }
    return np_require_shape(call, INPUT_SINES, call->in[INPUT_COSINES]->shape);
}

/* `angles` contains the cosines, followed by the sines. */
static void rotate_pairs(const rotary_params *params, const double *angles, double *row)
{
    for (int64_t i = 0; i < params->pair_count; i++) {
        double *first = row + (params->interleaved ? 2 * i : i);
        double *second = first + (params->interleaved ? 1 : params->pair_count);
        double cosine = angles[i];
        double sine = angles[params->pair_count + i];
        double real = cosine * *first - sine * *second;
        *second = sine * *first + cosine * *second;
        *first = real;
    }
}

static nnpar_status load_angles(const np_call *call, int64_t sample, int64_t token, double *angles)
{
    const rotary_params *params = call->params;
    const nnpar_tensor *positions = call->x[INPUT_POSITIONS];
    const nnpar_tensor *cosines = call->x[INPUT_COSINES];
    int64_t samples = (positions ? positions : cosines)->shape.dims[0];
    int64_t row = sample % samples * params->heads.dims[2] + token;
    if (positions) {
        NP_TRY(np_resolve_index(call, np_tensor_get_int(positions, (size_t)row),
                                cosines->shape.dims[0], &row));
    }
    int64_t pair_count = params->pair_count;
    np_array_load(np_array_wrap_tensor(cosines), row * pair_count, pair_count, angles);
    np_array_load(np_array_wrap_tensor(call->x[INPUT_SINES]), row * pair_count, pair_count,
                  angles + pair_count);
    return NNPAR_OK;
}

static nnpar_status run_rotary(np_call *call)
{
    const rotary_params *params = call->params;
    const int64_t *dims = params->heads.dims;
    if (np_has_only_empty_outputs(call)) {
        return NNPAR_OK;
    }
    np_heads x = np_make_heads_view(call->x[0], dims[3]);
    np_heads y = np_make_heads_view(call->y[0], dims[3]);
    double *row;
    double *angles;
    NP_CALL_NEW(call, row, (size_t)dims[3]);
    NP_CALL_NEW(call, angles, (size_t)dims[3]);
    for (int64_t i = 0; i < dims[0] * dims[2]; i++) {
        int64_t sample = i / dims[2];
        int64_t token = i % dims[2];
        NP_TRY(load_angles(call, sample, token, angles));
        for (int64_t head = 0; head < dims[1]; head++) {
            np_array_load(np_get_head_row(&x, sample, head, token), 0, dims[3], row);
            rotate_pairs(params, angles, row);
            np_array_store(np_get_head_row(&y, sample, head, token), 0, dims[3], row);
        }
    }
    return NNPAR_OK;
}

static const np_op ops[] = {
    {"RotaryEmbedding", 3, 4, NP_FLOATING, "interleaved:i num_heads:i rotary_embedding_dim:i",
     decode_rotary, nullptr, run_rotary, sizeof(rotary_params),
     .same_type = 1 << INPUT_COSINES | 1 << INPUT_SINES, .range_rule = NP_RANGE_MIXING},
};

NP_DEFINE_FAMILY(rotary, ops);
