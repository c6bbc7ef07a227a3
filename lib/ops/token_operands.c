/* Validates, infers and binds the operands of the attention and recurrent operators. */
#include "ops/token_operands.h"

#include <math.h>

np_workspace np_call_get_workspace(np_call *call)
{
    np_executor *executor = call->executor;
    bool uses_float32 = executor->tier == NNPAR_TIER_FAST;
    for (size_t i = 0; i < call->node->input_count; i++) {
        uses_float32 = uses_float32 && !(call->x[i] && call->x[i]->dtype == NNPAR_FLOAT64);
    }
    return (np_workspace){call->ctx, &executor->arena, executor->tier,
                          uses_float32 ? NNPAR_FLOAT32 : NNPAR_FLOAT64};
}

nnpar_status np_read_count_attribute(const np_call *call, const char *name, int64_t *count)
{
    *count = np_get_int_attribute(call, name, 0);
    return *count >= 1 && *count <= NP_MAX_DIM
               ? NNPAR_OK
               : NP_MALFORMED(call,
                              "attribute '%s' is required and must be a positive count, got %lld",
                              name, (long long)*count);
}

nnpar_status np_compute_head_size(const np_call *call, int64_t width, int64_t head_count,
                                  int64_t *size)
{
    if (np_dim_is_known(width) && width % head_count != 0) {
        return NP_MALFORMED(
            call, "the hidden size must be divisible by the head count, got %lld and %lld",
            (long long)width, (long long)head_count);
    }
    *size = np_dim_is_known(width) ? width / head_count : np_dim_derive(width, head_count);
    return NNPAR_OK;
}

nnpar_status np_unpack_heads(const np_call *call, int input, const char *attribute,
                             np_shape *unpacked)
{
    NP_TRY(np_require_rank(call, input, 3, 4));
    const np_shape *shape = &call->in[input]->shape;
    if (shape->rank == 4) {
        int64_t declared_head_count = np_get_int_attribute(call, attribute, 0);
        *unpacked = *shape;
        unpacked->dims[1] = declared_head_count > 0 ? declared_head_count : shape->dims[1];
        return np_require_shape(call, input, *unpacked);
    }
    *unpacked = (np_shape){4, {shape->dims[0], 0, shape->dims[1], 0}};
    NP_TRY(np_read_count_attribute(call, attribute, &unpacked->dims[1]));
    return np_compute_head_size(call, shape->dims[2], unpacked->dims[1], &unpacked->dims[3]);
}

np_heads np_make_heads_view(const nnpar_tensor *tensor, int64_t size)
{
    if (!tensor || tensor->count == 0) {
        return (np_heads){0};
    }
    int64_t strides[NNPAR_MAX_RANK];
    np_shape_get_strides(&tensor->shape, strides);
    return tensor->shape.rank == 3
               ? (np_heads){np_array_wrap_tensor(tensor), strides[0], size, strides[1]}
               : (np_heads){np_array_wrap_tensor(tensor), strides[0], strides[1], strides[2]};
}

nnpar_status np_decode_heads(const np_call *call, const char *query_heads, const char *key_heads,
                             np_attention *attention)
{
    np_shape q;
    np_shape k;
    np_shape v;
    NP_TRY(np_unpack_heads(call, 0, query_heads, &q));
    NP_TRY(np_unpack_heads(call, 1, key_heads, &k));
    NP_TRY(np_unpack_heads(call, 2, key_heads, &v));
    bool conflict =
        np_dims_conflict(q.dims[0], k.dims[0]) || np_dims_conflict(q.dims[3], k.dims[3]);
    for (int i = 0; i < 3; i++) {
        conflict = conflict || np_dims_conflict(k.dims[i], v.dims[i]);
    }
    if (conflict || k.dims[1] == 0 || (k.dims[1] > 0 && q.dims[1] > 0 && q.dims[1] % k.dims[1])) {
        return NP_MALFORMED(
            call,
            "queries (%s), keys (%s) and values (%s) have incompatible shapes "
            "(batch x heads x tokens x size); expected equal batch sizes, equal query and key head "
            "sizes, equal key and value head and token counts, and a query head count that is a "
            "multiple of the nonzero key head count",
            NP_SHAPE_TEXT(&q), NP_SHAPE_TEXT(&k), NP_SHAPE_TEXT(&v));
    }
    attention->batch = q.dims[0];
    attention->query_heads = q.dims[1];
    attention->key_heads = k.dims[1];
    attention->queries = q.dims[2];
    attention->keys = k.dims[2];
    attention->key_size = k.dims[3];
    attention->value_size = v.dims[3];
    return NNPAR_OK;
}

static np_shape get_cache_shape(const np_attention *attention, int64_t tokens, int64_t size)
{
    return (np_shape){4, {attention->batch, attention->key_heads, tokens, size}};
}

nnpar_status np_decode_cache(const np_call *call, int input, np_attention *attention)
{
    if (!call->in[input] != !call->in[input + 1]) {
        return NP_MALFORMED(
            call,
            "inputs past_key and past_value must both be present or both be absent, got only %s",
            call->in[input] ? "past_key" : "past_value");
    }
    NP_TRY(np_require_rank(call, input, 4, 4));
    int64_t past = call->in[input] ? call->in[input]->shape.dims[2] : 0;
    attention->past = past;
    NP_TRY(np_require_shape(call, input, get_cache_shape(attention, past, attention->key_size)));
    return np_require_shape(call, input + 1,
                            get_cache_shape(attention, past, attention->value_size));
}

np_shape np_get_scores_shape(const np_attention *attention)
{
    return (np_shape){4,
                      {attention->batch, attention->query_heads, attention->queries,
                       np_dim_add(attention->past, attention->keys)}};
}

void np_infer_attention(np_call *call, const np_attention *attention)
{
    np_shape *y = &call->out[0].shape;
    y->dims[y->rank - 1] =
        np_dim_multiply(y->rank == 3 ? attention->query_heads : 1, attention->value_size);
    int64_t total = np_dim_add(attention->past, attention->keys);
    call->out[1].shape = get_cache_shape(attention, total, attention->key_size);
    call->out[2].shape = get_cache_shape(attention, total, attention->value_size);
    call->out[2].dtype = call->in[2]->dtype;
}

void np_bind_attention(const np_call *call, int cache_input, np_attention *attention)
{
    attention->query.current = np_make_heads_view(call->x[0], attention->key_size);
    attention->y = np_make_heads_view(call->y[0], attention->value_size);
    np_attention_operand *cached[] = {&attention->key, &attention->value};
    int64_t sizes[] = {attention->key_size, attention->value_size};
    for (int i = 0; i < 2; i++) {
        cached[i]->current = np_make_heads_view(call->x[1 + i], sizes[i]);
        cached[i]->past = np_make_heads_view(call->x[cache_input + i], sizes[i]);
        cached[i]->present = np_make_heads_view(call->y[1 + i], sizes[i]);
    }
}

np_score_bias np_make_score_bias(const nnpar_tensor *tensor)
{
    if (!tensor) {
        return (np_score_bias){0};
    }
    const np_shape *shape = &tensor->shape;
    int64_t steps[4] = {0};
    for (int axis = 0; axis < shape->rank && tensor->count > 0; axis++) {
        int64_t stride = np_shape_multiply_dims(shape, axis + 1, shape->rank);
        steps[4 - shape->rank + axis] = shape->dims[axis] == 1 ? 0 : stride;
    }
    return (np_score_bias){
        {np_array_wrap_tensor(tensor), steps[0], steps[1], steps[2]}, steps[3], 0};
}

double np_get_default_attention_scale(const np_attention *attention)
{
    return 1 / sqrt((double)attention->key_size);
}

bool np_has_only_empty_outputs(const np_call *call)
{
    for (size_t i = 0; i < call->node->output_count; i++) {
        if (call->y[i] && call->y[i]->count > 0) {
            return false;
        }
    }
    return true;
}
