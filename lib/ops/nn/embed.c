/* Implements EmbedLayerNormalization, ONNX Runtime's fusion of the BERT embedding layers. */
#include "kernels/elementwise.h"
#include "kernels/normalize.h"
#include "ops/token_operands.h"

enum {
    INPUT_WORD_IDS,
    INPUT_SEGMENT_IDS,
    INPUT_WORDS,
    INPUT_POSITIONS,
    INPUT_SEGMENTS,
    INPUT_GAMMA,
    INPUT_BETA,
    INPUT_MASK,
    INPUT_POSITION_IDS
};

enum {
    OUTPUT_LENGTHS = 1,
    OUTPUT_SUM
};

static constexpr float default_epsilon = 1e-12F;

static const struct {
    int ids;
    int table;
} lookups[] = {
    {INPUT_WORD_IDS, INPUT_WORDS},
    {INPUT_POSITION_IDS, INPUT_POSITIONS},
    {INPUT_SEGMENT_IDS, INPUT_SEGMENTS},
};

static nnpar_status check_required_inputs(const np_call *call)
{
    static const int required[] = {INPUT_WORDS, INPUT_POSITIONS, INPUT_GAMMA, INPUT_BETA};
    for (size_t i = 0; i < NP_COUNT(required); i++) {
        if (!call->in[required[i]]) {
            return NP_MALFORMED(call,
                                "input %d is missing; word_embedding, position_embedding, gamma "
                                "and beta are required",
                                required[i]);
        }
    }
    if (!call->in[INPUT_SEGMENT_IDS] != !call->in[INPUT_SEGMENTS]) {
        return NP_MALFORMED(call,
                            "inputs segment_ids and segment_embedding must both be present or both "
                            "be absent, got only %s",
                            call->in[INPUT_SEGMENT_IDS] ? "segment_ids" : "segment_embedding");
    }
    int64_t type = np_get_int_attribute(call, "mask_index_type", 1);
    return type == 0 || type == 1
               ? NNPAR_OK
               : NP_UNSUPPORTED(call, "mask_index_type=%lld is not supported; expected 0 or 1",
                                (long long)type);
}

static nnpar_status infer_embed(np_call *call)
{
    NP_TRY(check_required_inputs(call));
    NP_TRY(np_require_rank(call, INPUT_WORD_IDS, 2, 2));
    NP_TRY(np_require_rank(call, INPUT_WORDS, 2, 2));
    const np_shape *ids = &call->in[INPUT_WORD_IDS]->shape;
    int64_t width = call->in[INPUT_WORDS]->shape.dims[1];
    for (int input = INPUT_WORDS; input <= INPUT_BETA; input++) {
        NP_TRY(np_require_type(call, input, NP_SINGLE));
        NP_TRY(np_require_shape(call, input,
                                input < INPUT_GAMMA ? (np_shape){2, {NP_DIM_FROM_INPUT, width}}
                                                    : (np_shape){1, {width}}));
    }
    NP_TRY(np_require_shape(call, INPUT_SEGMENT_IDS, *ids));
    NP_TRY(np_require_shape(call, INPUT_MASK, *ids));
    NP_TRY(np_require_shape(call, INPUT_POSITION_IDS,
                            (np_shape){2, {NP_DIM_FROM_INPUT, ids->dims[1]}}));
    NP_TRY(np_require_broadcast_to(call, INPUT_POSITION_IDS, ids));
    call->out[0].dtype = call->in[INPUT_WORDS]->dtype;
    call->out[0].shape = (np_shape){3, {ids->dims[0], ids->dims[1], width}};
    call->out[OUTPUT_SUM] = call->out[0];
    call->out[OUTPUT_LENGTHS] = (np_value_info){.dtype = NNPAR_INT32, .shape = {1, {ids->dims[0]}}};
    return NNPAR_OK;
}

/* Sums the embeddings of `token`. Without position_ids, the row is the token's index in its sample.
 */
static nnpar_status embed_token(const np_call *call, size_t token, float *sum)
{
    const np_vector_table *vectors = np_get_vector_table(call->ctx);
    const int64_t *dims = call->y[0]->shape.dims;
    vectors->fill(0, sum, (size_t)dims[2]);
    for (size_t i = 0; i < NP_COUNT(lookups); i++) {
        const nnpar_tensor *ids = call->x[lookups[i].ids];
        const nnpar_tensor *table = call->x[lookups[i].table];
        if (!table) {
            continue;
        }
        int64_t row = ids ? np_tensor_get_int(ids, token % ids->count) : (int64_t)token % dims[1];
        if (row < 0 || row >= table->shape.dims[0]) {
            return NP_MALFORMED(call,
                                "id %lld is out of range for the embedding table (input %d); "
                                "expected a row index in [0, %lld)",
                                (long long)row, lookups[i].table, (long long)table->shape.dims[0]);
        }
        vectors->accumulate((const float *)table->data + row * dims[2], 1, sum, (size_t)dims[2]);
    }
    return NNPAR_OK;
}

/* All lengths are 0 if `mask` is NULL. */
static void count_tokens(const nnpar_tensor *mask, nnpar_tensor *lengths)
{
    for (size_t sample = 0; sample < lengths->count; sample++) {
        size_t tokens = mask ? (size_t)mask->shape.dims[1] : 0;
        int64_t length = 0;
        for (size_t i = 0; i < tokens; i++) {
            length += np_tensor_get_int(mask, sample * tokens + i) == 1;
        }
        np_tensor_set_int(lengths, sample, length);
    }
}

static nnpar_status run_embed(np_call *call)
{
    nnpar_tensor *y = call->y[0];
    nnpar_tensor *sum = call->y[OUTPUT_SUM] ? call->y[OUTPUT_SUM] : y;
    if (call->y[OUTPUT_LENGTHS]) {
        count_tokens(call->x[INPUT_MASK], call->y[OUTPUT_LENGTHS]);
    }
    if (y->count == 0) {
        return NNPAR_OK;
    }
    for (size_t token = 0; token < call->x[INPUT_WORD_IDS]->count; token++) {
        NP_TRY(embed_token(call, token, (float *)sum->data + token * (size_t)y->shape.dims[2]));
    }
    np_standardization job = {
        .x = sum,
        .y = y,
        .epsilon = np_get_float_attribute(call, "epsilon", default_epsilon),
    };
    NP_TRY(np_standardize_lines(call->ctx, call->executor->tier, np_get_axis_lines(&y->shape, 2, 3),
                                &job));
    np_map_binary(call->ctx, call->executor->tier, &np_multiplication, y, call->x[INPUT_GAMMA], y);
    np_map_binary(call->ctx, call->executor->tier, &np_addition, y, call->x[INPUT_BETA], y);
    return NNPAR_OK;
}

static const np_op ops[] = {
    {"EmbedLayerNormalization", 1, 9, NP_INTEGER, "epsilon:f mask_index_type:i", nullptr,
     infer_embed, run_embed,
     .same_type = 1 << INPUT_SEGMENT_IDS | 1 << INPUT_MASK | 1 << INPUT_POSITION_IDS,
     .extra_outputs = 2, .domain = "com.microsoft", .range_rule = NP_RANGE_MIXING},
};

NP_DEFINE_FAMILY(embed, ops);
