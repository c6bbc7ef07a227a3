/* Implements the fused attention operators that ONNX Runtime's optimizer emits. */
#include "ops/token_operands.h"

enum {
    INPUT_KEY_MASK_OF_PACKED = 3,
    INPUT_PACKED_PAST = 4,
    INPUT_BIAS = 3,
    INPUT_KEY_MASK = 4,
    INPUT_SCORE_BIAS = 5, /* in both operators */
    INPUT_PAST = 6
};

static constexpr float default_mask_filter = -10000;

static nnpar_status reject_input(const np_call *call, int input, const char *name)
{
    return call->in[input]
               ? NP_UNSUPPORTED(call, "input '%s' is not supported and must be absent", name)
               : NNPAR_OK;
}

static nnpar_status reject_nonzero_attribute(const np_call *call, const char *name)
{
    return np_get_int_attribute(call, name, 0) != 0
               ? NP_UNSUPPORTED(call, "attribute %s=%lld is not supported; expected 0", name,
                                (long long)np_get_int_attribute(call, name, 0))
               : NNPAR_OK;
}

/* Such a mask adds a constant to all scores of a query, and softmax is shift-invariant. */
static bool is_broadcast_key_mask(const np_shape *mask)
{
    return mask->rank == 2 && mask->dims[1] == 1;
}

/* The mask contains each sample's end index, optionally followed by the start indices, or has shape
 * [batch, keys] or [batch, queries, keys]. */
static nnpar_status check_key_mask(const np_call *call, int input)
{
    const np_attention *a = call->params;
    if (!call->in[input]) {
        return NNPAR_OK;
    }
    NP_TRY(np_require_type(call, input, NP_INTEGER));
    const np_shape *mask_shape = &call->in[input]->shape;
    int64_t total = np_dim_add(a->past, a->keys);
    if (is_broadcast_key_mask(mask_shape)) {
        return np_require_broadcast_to(call, input, &(np_shape){2, {a->batch, 1}});
    }
    if (mask_shape->rank == 2) {
        return np_require_shape(call, input, (np_shape){2, {a->batch, total}});
    }
    if (mask_shape->rank == 3) {
        return np_require_shape(call, input, (np_shape){3, {a->batch, a->queries, total}});
    }
    if (mask_shape->rank == 1 &&
        (!np_dims_conflict(mask_shape->dims[0], a->batch) || mask_shape->dims[0] == 2 * a->batch)) {
        return NNPAR_OK;
    }
    return NP_UNSUPPORTED(call,
                          "a key mask of shape %s is not supported; expected [batch], [2 * batch], "
                          "[batch, keys] or [batch, queries, keys]",
                          NP_SHAPE_TEXT(mask_shape));
}

static nnpar_status decode_masks(const np_call *call, int key_mask)
{
    np_attention *a = call->params;
    a->causal = np_get_int_attribute(call, "unidirectional", 0) != 0;
    if (a->causal && np_dims_conflict(a->queries, a->keys)) {
        return NP_UNSUPPORTED(
            call, "unidirectional=1 requires equal query and key counts, got %lld and %lld",
            (long long)a->queries, (long long)a->keys);
    }
    np_shape scores = np_get_scores_shape(a);
    NP_TRY(np_require_broadcast_to(call, INPUT_SCORE_BIAS, &scores));
    return check_key_mask(call, key_mask);
}

static bool is_key_unmasked(const nnpar_tensor *mask, int64_t batch, int64_t total, size_t index)
{
    if (mask->shape.rank > 1) {
        return np_tensor_get_int(mask, index) > 0;
    }
    size_t sample = index / (size_t)total;
    int64_t key = (int64_t)index % total;
    bool has_starts = mask->shape.dims[0] > batch;
    return key < np_tensor_get_int(mask, sample) &&
           (!has_starts || key >= np_tensor_get_int(mask, (size_t)batch + sample));
}

/* Adds a finite bias to masked scores, so a fully masked sample has a defined result. */
static nnpar_status mask_keys(np_call *call, const nnpar_tensor *mask)
{
    np_attention *a = call->params;
    float filter = np_get_float_attribute(call, "mask_filter_value", default_mask_filter);
    int64_t total = a->past + a->keys;
    bool per_query = mask->shape.rank == 3;
    size_t count = per_query ? mask->count : np_multiply_sizes((size_t)a->batch, (size_t)total);
    float *terms;
    NP_CALL_NEW(call, terms, count);
    for (size_t i = 0; i < count; i++) {
        terms[i] = is_key_unmasked(mask, a->batch, total, i) ? 0 : filter;
    }
    np_heads rows = {{NNPAR_FLOAT32, terms}, (int64_t)count / a->batch, 0, per_query ? total : 0};
    a->padding = (np_score_bias){rows, 1, 0};
    return NNPAR_OK;
}

/* `bias` is the concatenation of the query, key and value biases. */
static void bind_biases(np_attention *a, const nnpar_tensor *bias)
{
    a->query.bias = np_array_wrap_tensor(bias);
    a->key.bias = np_array_advance(a->query.bias, a->query_heads * a->key_size);
    a->value.bias = np_array_advance(a->key.bias, a->key_heads * a->key_size);
}

static nnpar_status compute_attention(np_call *call, int key_mask)
{
    np_attention *a = call->params;
    float scale = np_get_float_attribute(call, "scale", 0);
    a->scale = scale != 0 ? scale : np_get_default_attention_scale(a);
    a->mask = np_make_score_bias(call->x[INPUT_SCORE_BIAS]);
    if (call->x[key_mask] && !is_broadcast_key_mask(&call->x[key_mask]->shape)) {
        NP_TRY(mask_keys(call, call->x[key_mask]));
    }
    np_workspace workspace = np_call_get_workspace(call);
    return np_compute_attention(&workspace, a);
}

/* Returns the sum of the query, key and value widths. */
static int64_t get_qkv_width(const np_attention *a)
{
    return np_dim_multiply(a->key_heads,
                           np_dim_add(np_dim_multiply(2, a->key_size), a->value_size));
}

static nnpar_status decode_multi_head(np_call *call)
{
    np_attention *a = call->params;
    NP_TRY(reject_input(call, INPUT_PAST + 2, "past_sequence_length"));
    NP_TRY(reject_input(call, INPUT_PAST + 3, "cache_indirection"));
    if (!call->in[1] || !call->in[2]) {
        return NP_UNSUPPORTED(call,
                              "input '%s' is missing: a packed 'query' or 'key' is not supported; "
                              "expected separate inputs 'query', 'key' and 'value'",
                              call->in[1] ? "value" : "key");
    }
    NP_TRY(np_require_rank(call, 0, 3, 3));
    NP_TRY(np_require_rank(call, 2, call->in[1]->shape.rank, call->in[1]->shape.rank));
    NP_TRY(np_decode_heads(call, "num_heads", "num_heads", a));
    NP_TRY(np_decode_cache(call, INPUT_PAST, a));
    if (call->in[INPUT_PAST] && call->in[1]->shape.rank == 4) {
        return NP_UNSUPPORTED(call, "input 'past_key' is not supported if 'key' has rank 4; "
                                    "expected 'key' of rank 3, or no 'past_key'");
    }
    NP_TRY(np_require_shape(call, INPUT_BIAS, (np_shape){1, {get_qkv_width(a)}}));
    return decode_masks(call, INPUT_KEY_MASK);
}

static nnpar_status infer_multi_head(np_call *call)
{
    np_infer_attention(call, call->params);
    return NNPAR_OK;
}

static nnpar_status run_multi_head(np_call *call)
{
    np_attention *a = call->params;
    if (np_has_only_empty_outputs(call)) {
        return NNPAR_OK;
    }
    np_bind_attention(call, INPUT_PAST, a);
    bind_biases(a, call->x[INPUT_BIAS]);
    if (call->x[1]->shape.rank == 4) { /* cached keys and values already include the bias */
        a->key.bias = a->value.bias = (np_array){0};
    }
    return compute_attention(call, INPUT_KEY_MASK);
}

static nnpar_status decode_packed_sizes(const np_call *call, np_attention *a)
{
    const nnpar_attribute *widths = np_find_attribute(call, "qkv_hidden_sizes");
    NP_TRY(np_read_count_attribute(call, "num_heads", &a->key_heads));
    a->query_heads = a->key_heads;
    if (!widths || widths->count == 0) {
        NP_TRY(
            np_compute_head_size(call, call->in[1]->shape.dims[1], 3 * a->key_heads, &a->key_size));
        a->value_size = a->key_size;
        return NNPAR_OK;
    }
    const int64_t *w = widths->ints;
    if (widths->count != 3) {
        return NP_MALFORMED(call, "qkv_hidden_sizes must have 3 entries, got %zu", widths->count);
    }
    if (w[0] != w[1] || NP_MIN(w[1], w[2]) < 1 || NP_MAX(w[1], w[2]) > NP_MAX_DIM) {
        return NP_MALFORMED(call,
                            "qkv_hidden_sizes must have entries in [1, %lld], the first two equal, "
                            "got [%lld, %lld, %lld]",
                            (long long)NP_MAX_DIM, (long long)w[0], (long long)w[1],
                            (long long)w[2]);
    }
    NP_TRY(np_compute_head_size(call, w[1], a->key_heads, &a->key_size));
    return np_compute_head_size(call, w[2], a->key_heads, &a->value_size);
}

/* Axis 0 selects keys (0) or values (1). */
static np_shape get_packed_cache_shape(const np_attention *a, int64_t tokens)
{
    return (np_shape){5, {2, a->batch, a->key_heads, tokens, a->key_size}};
}

static nnpar_status decode_packed_attention(np_call *call)
{
    np_attention *a = call->params;
    NP_TRY(reject_input(call, INPUT_SCORE_BIAS + 1, "past_sequence_length"));
    NP_TRY(reject_nonzero_attribute(call, "past_present_share_buffer"));
    NP_TRY(reject_nonzero_attribute(call, "do_rotary"));
    NP_TRY(reject_nonzero_attribute(call, "rotary_embedding_dim"));
    NP_TRY(np_require_rank(call, 0, 3, 3));
    NP_TRY(np_require_rank(call, 1, 2, 2));
    NP_TRY(np_require_rank(call, INPUT_PACKED_PAST, 5, 5));
    NP_TRY(decode_packed_sizes(call, a));
    const int64_t *x = call->in[0]->shape.dims;
    const np_value_info *past = call->in[INPUT_PACKED_PAST];
    a->batch = x[0];
    a->queries = a->keys = x[1];
    a->past = past ? past->shape.dims[3] : 0;
    if ((past || nnpar_node_output(call->node, 1)) &&
        np_dims_conflict(a->key_size, a->value_size)) {
        return NP_MALFORMED(
            call, "'past' and 'present' require equal key and value head sizes, got %lld and %lld",
            (long long)a->key_size, (long long)a->value_size);
    }
    NP_TRY(np_require_shape(call, 1, (np_shape){2, {x[2], get_qkv_width(a)}}));
    NP_TRY(np_require_shape(call, 2, (np_shape){1, {get_qkv_width(a)}}));
    NP_TRY(np_require_shape(call, INPUT_PACKED_PAST, get_packed_cache_shape(a, a->past)));
    return decode_masks(call, INPUT_KEY_MASK_OF_PACKED);
}

static nnpar_status infer_packed_attention(np_call *call)
{
    const np_attention *a = call->params;
    call->out[0].shape.dims[2] = np_dim_multiply(a->query_heads, a->value_size);
    call->out[1].shape = get_packed_cache_shape(a, np_dim_add(a->past, a->keys));
    return NNPAR_OK;
}

static np_heads get_cache_view(const nnpar_tensor *cache, int half)
{
    if (!cache || cache->count == 0) {
        return (np_heads){0};
    }
    int64_t strides[NNPAR_MAX_RANK];
    np_shape_get_strides(&cache->shape, strides);
    return (np_heads){np_array_advance(np_array_wrap_tensor(cache), half * strides[0]), strides[1],
                      strides[2], strides[3]};
}

static nnpar_status run_packed_attention(np_call *call)
{
    np_attention *a = call->params;
    if (np_has_only_empty_outputs(call)) {
        return NNPAR_OK;
    }
    np_workspace workspace = np_call_get_workspace(call);
    int64_t width = get_qkv_width(a);
    np_array_product projection = {
        .a = np_array_wrap_tensor(call->x[0]),
        .b = np_array_wrap_tensor(call->x[1]),
        .m = a->batch * a->queries,
        .n = width,
        .k = call->x[0]->shape.dims[2],
    };
    NP_TRY(np_array_new(&workspace, projection.m, width, &projection.y));
    np_array_multiply(&workspace, projection);
    np_attention_operand *operands[] = {&a->query, &a->key, &a->value};
    for (int i = 0; i < 3; i++) {
        np_array first =
            np_array_advance(projection.y, a->queries > 0 ? i * a->key_heads * a->key_size : 0);
        operands[i]->current =
            (np_heads){first, a->queries * width, i < 2 ? a->key_size : a->value_size, width};
    }
    for (int half = 0; half < 2; half++) {
        operands[1 + half]->past = get_cache_view(call->x[INPUT_PACKED_PAST], half);
        operands[1 + half]->present = get_cache_view(call->y[1], half);
    }
    a->y = np_make_heads_view(call->y[0], a->value_size);
    bind_biases(a, call->x[2]);
    return compute_attention(call, INPUT_KEY_MASK_OF_PACKED);
}

static const np_op ops[] = {
    {"Attention", 2, 7, NP_FLOATING,
     "do_rotary:i mask_filter_value:f num_heads:i past_present_share_buffer:i qkv_hidden_sizes:I "
     "rotary_embedding_dim:i scale:f unidirectional:i",
     decode_packed_attention, infer_packed_attention, run_packed_attention, sizeof(np_attention),
     .same_type = 0x3F & ~(1 << INPUT_KEY_MASK_OF_PACKED), .extra_outputs = 1,
     .domain = "com.microsoft", .flags = NP_WEIGHTED_LAYER, .range_rule = NP_RANGE_MIXING},
    {"MultiHeadAttention", 1, 10, NP_FLOATING,
     "mask_filter_value:f num_heads:i scale:f unidirectional:i", decode_multi_head,
     infer_multi_head, run_multi_head, sizeof(np_attention),
     .same_type = 0xFF & ~(1 << INPUT_KEY_MASK), .extra_outputs = 2, .domain = "com.microsoft",
     .flags = NP_WEIGHTED_LAYER, .range_rule = NP_RANGE_MIXING},
};

NP_DEFINE_FAMILY(attention_fused, ops);
