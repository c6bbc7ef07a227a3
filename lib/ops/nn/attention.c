/* Implements Attention and LinearAttention of the default domain. */
#include "ops/token_operands.h"

enum {
    INPUT_MASK = 3,
    INPUT_PAST = 4,
    INPUT_KEY_COUNTS = 6,
    OUTPUT_SCORES = 3,
    FIRST_OPSET_WITH_SHORT_MASKS = 24
};

/* Returns the number of trailing keys that the mask does not cover. */
static int64_t count_uncovered_keys(const np_call *call, int64_t total)
{
    const np_value_info *mask = call->in[INPUT_MASK];
    if (!mask || mask->shape.rank == 0 || call->node->opset < FIRST_OPSET_WITH_SHORT_MASKS) {
        return 0;
    }
    int64_t width = mask->shape.dims[mask->shape.rank - 1];
    return np_dim_is_known(width) && width < total ? total - width : 0;
}

static nnpar_status decode_scoring(const np_call *call, np_attention *attention)
{
    /* The softmax is computed in double, regardless of softmax_precision. */
    nnpar_dtype precision;
    NP_TRY(np_read_dtype_attribute(call, "softmax_precision", NNPAR_FLOAT32, &precision));
    if (!np_dtype_is(precision, NP_FLOATING)) {
        return NP_MALFORMED(call, "softmax_precision must be a floating-point type, got %s",
                            nnpar_dtype_name(precision));
    }
    int64_t stage = np_get_int_attribute(call, "qk_matmul_output_mode", 0);
    if (stage < NP_SCORES_SCALED || stage > NP_SCORES_NORMALIZED) {
        return NP_UNSUPPORTED(call,
                              "qk_matmul_output_mode=%lld is not supported; expected %d to %d",
                              (long long)stage, NP_SCORES_SCALED, NP_SCORES_NORMALIZED);
    }
    attention->stage = (np_score_stage)stage;
    attention->causal = np_get_int_attribute(call, "is_causal", 0) != 0;
    attention->softcap = np_get_float_attribute(call, "softcap", 0);
    return attention->softcap >= 0
               ? NNPAR_OK
               : NP_UNSUPPORTED(call, "softcap=%g is not supported; expected a value >= 0",
                                (double)attention->softcap);
}

static nnpar_status decode_key_window(const np_call *call, const char *name, np_key_window *window)
{
    int64_t size = np_get_int_attribute(call, name, -1);
    *window = (np_key_window){size >= 0, size};
    return size >= -1
               ? NNPAR_OK
               : NP_MALFORMED(call, "%s must be at least -1, got %lld", name, (long long)size);
}

static nnpar_status decode_attention(np_call *call)
{
    np_attention *attention = call->params;
    NP_TRY(np_require_type(call, 2, NP_FLOATING));
    NP_TRY(np_require_type(call, INPUT_PAST + 1, NP_FLOATING));
    NP_TRY(np_require_type(call, INPUT_KEY_COUNTS, NP_INTEGER));
    NP_TRY(np_decode_heads(call, "q_num_heads", "kv_num_heads", attention));
    NP_TRY(np_decode_cache(call, INPUT_PAST, attention));
    NP_TRY(np_require_shape(call, INPUT_KEY_COUNTS, (np_shape){1, {attention->batch}}));
    np_shape masked = np_get_scores_shape(attention);
    masked.dims[3] -= count_uncovered_keys(call, masked.dims[3]);
    NP_TRY(np_require_broadcast_to(call, INPUT_MASK, &masked));
    NP_TRY(decode_key_window(call, "left_window_size", &attention->left_window));
    NP_TRY(decode_key_window(call, "right_window_size", &attention->right_window));
    attention->zeroes_masked_rows = true;
    return decode_scoring(call, attention);
}

static nnpar_status infer_attention(np_call *call)
{
    np_infer_attention(call, call->params);
    call->out[OUTPUT_SCORES].shape = np_get_scores_shape(call->params);
    return NNPAR_OK;
}

static nnpar_status read_key_counts(np_call *call, np_attention *attention)
{
    int64_t total = attention->past + attention->keys;
    int64_t *counts;
    NP_CALL_NEW(call, counts, (size_t)attention->batch);
    for (int64_t sample = 0; sample < attention->batch; sample++) {
        int64_t count = np_tensor_get_int(call->x[INPUT_KEY_COUNTS], (size_t)sample);
        if (count < 0 || count > total) {
            return NP_MALFORMED(
                call, "nonpad_kv_seqlen contains %lld; expected 0 to %lld (the key count)",
                (long long)count, (long long)total);
        }
        counts[sample] = count;
    }
    attention->key_counts = counts;
    return NNPAR_OK;
}

static nnpar_status run_attention(np_call *call)
{
    np_attention *attention = call->params;
    if (np_has_only_empty_outputs(call)) {
        return NNPAR_OK;
    }
    np_bind_attention(call, INPUT_PAST, attention);
    attention->scale = np_find_attribute(call, "scale") ? np_get_float_attribute(call, "scale", 0)
                                                        : np_get_default_attention_scale(attention);
    attention->scores = np_make_heads_view(call->y[OUTPUT_SCORES], 0);
    attention->mask = np_make_score_bias(call->x[INPUT_MASK]);
    attention->mask.missing = count_uncovered_keys(call, attention->past + attention->keys);
    if (call->x[INPUT_KEY_COUNTS]) {
        NP_TRY(read_key_counts(call, attention));
    }
    np_workspace workspace = np_call_get_workspace(call);
    return np_compute_attention(&workspace, attention);
}

enum {
    INPUT_STATE = 3,
    INPUT_DECAY,
    INPUT_RATE
};

typedef struct {
    np_attention attention;
    int64_t state_heads; /* also the head count of the values, decay and beta */
} linear_params;

static np_shape get_state_shape(const linear_params *params)
{
    const np_attention *a = &params->attention;
    return (np_shape){4, {a->batch, params->state_heads, a->key_size, a->value_size}};
}

/* Validates a gate input that update_rule requires or forbids. Its width is state_heads or
 * `other_width`. */
static nnpar_status check_gate(const np_call *call, int input, bool is_required,
                               int64_t other_width)
{
    const linear_params *params = call->params;
    const np_attention *a = &params->attention;
    const np_value_info *gate = call->in[input];
    if (is_required != (gate != nullptr)) {
        return NP_MALFORMED(call, "input '%s' must be %s for update_rule='%s'",
                            input == INPUT_DECAY ? "decay" : "beta",
                            is_required ? "present" : "absent",
                            np_get_string_attribute(call, "update_rule", "gated_delta"));
    }
    NP_TRY(np_require_rank(call, input, 3, 3));
    int64_t width =
        gate && gate->shape.dims[2] == params->state_heads ? params->state_heads : other_width;
    return np_require_shape(call, input, (np_shape){3, {a->batch, a->queries, width}});
}

static nnpar_status decode_linear_heads(const np_call *call, linear_params *params)
{
    bool has_value_heads = np_get_int_attribute(call, "v_num_heads", 0) != 0;
    np_shape q;
    np_shape k;
    np_shape v;
    for (int i = 0; i < 3; i++) {
        NP_TRY(np_require_rank(call, i, 3, 3));
    }
    NP_TRY(np_unpack_heads(call, 0, "q_num_heads", &q));
    NP_TRY(np_unpack_heads(call, 1, "kv_num_heads", &k));
    NP_TRY(np_unpack_heads(call, 2, has_value_heads ? "v_num_heads" : "kv_num_heads", &v));
    if (has_value_heads ? q.dims[1] != k.dims[1] || v.dims[1] % k.dims[1] != 0
                        : q.dims[1] % k.dims[1] != 0) {
        return has_value_heads
                   ? NP_MALFORMED(
                         call,
                         "with kv_num_heads=%lld, q_num_heads must equal kv_num_heads and "
                         "v_num_heads must be a multiple of kv_num_heads, got %lld and %lld",
                         (long long)k.dims[1], (long long)q.dims[1], (long long)v.dims[1])
                   : NP_MALFORMED(call,
                                  "q_num_heads must be a multiple of kv_num_heads=%lld, got %lld",
                                  (long long)k.dims[1], (long long)q.dims[1]);
    }
    *params = (linear_params){{.batch = q.dims[0],
                               .query_heads = q.dims[1],
                               .key_heads = k.dims[1],
                               .queries = q.dims[2],
                               .key_size = np_dim_is_known(k.dims[3]) ? k.dims[3] : q.dims[3],
                               .value_size = v.dims[3]},
                              v.dims[1]};
    NP_TRY(np_require_shape(
        call, 1, (np_shape){3, {q.dims[0], q.dims[2], np_dim_multiply(k.dims[1], q.dims[3])}}));
    return np_require_shape(call, 2, (np_shape){3, {q.dims[0], q.dims[2], NP_DIM_FROM_INPUT}});
}

static nnpar_status decode_linear_attention(np_call *call)
{
    static const struct {
        bool decays;
        bool corrects;
    } rules[] = {{true, true}, {true, false}, {false, true}, {false, false}};
    linear_params *params = call->params;
    int rule;
    NP_TRY(np_read_enum_attribute(call, "update_rule", "gated_delta gated delta linear", &rule));
    NP_TRY(decode_linear_heads(call, params));
    NP_TRY(np_require_type(call, INPUT_STATE, NP_FLOATING));
    NP_TRY(np_require_shape(call, INPUT_STATE, get_state_shape(params)));
    NP_TRY(check_gate(call, INPUT_DECAY, rules[rule].decays,
                      np_dim_multiply(params->state_heads, params->attention.key_size)));
    return check_gate(call, INPUT_RATE, rules[rule].corrects, 1);
}

static nnpar_status infer_linear_attention(np_call *call)
{
    const linear_params *params = call->params;
    const np_attention *a = &params->attention;
    call->out[0].shape.dims[2] =
        np_dim_multiply(NP_MAX(a->query_heads, params->state_heads), a->value_size);
    call->out[1].shape = get_state_shape(params);
    call->out[1].dtype = call->in[call->in[INPUT_STATE] ? INPUT_STATE : 0]->dtype;
    call->out[2].shape =
        (np_shape){5, {a->batch, a->queries, params->state_heads, a->key_size, a->value_size}};
    call->out[2].dtype = call->out[1].dtype;
    return NNPAR_OK;
}

/* In the `states` output, the token axis precedes the head axis. */
static np_heads get_state_history(const nnpar_tensor *states)
{
    np_heads heads = np_make_heads_view(states, 0);
    return (np_heads){heads.array, heads.sample_step, heads.token_step, heads.head_step};
}

static nnpar_status run_linear_attention(np_call *call)
{
    linear_params *params = call->params;
    np_attention *a = &params->attention;
    if (np_has_only_empty_outputs(call)) {
        return NNPAR_OK;
    }
    float scale = np_get_float_attribute(call, "scale", 0);
    a->scale = scale != 0 ? scale : np_get_default_attention_scale(a);
    a->query.current = np_make_heads_view(call->x[0], a->key_size);
    a->key.current = np_make_heads_view(call->x[1], a->key_size);
    a->value.current = np_make_heads_view(call->x[2], a->value_size);
    a->y = np_make_heads_view(call->y[0], a->value_size);
    const nnpar_tensor *decay = call->x[INPUT_DECAY];
    const nnpar_tensor *rate = call->x[INPUT_RATE];
    bool per_key = decay && decay->shape.dims[2] != params->state_heads;
    np_linear_state state = {
        .heads = params->state_heads,
        .initial = np_make_heads_view(call->x[INPUT_STATE], 0),
        .final = np_make_heads_view(call->y[1], 0),
        .trajectory = get_state_history(call->y[2]),
        .decay = np_make_heads_view(decay, per_key ? a->key_size : 1),
        .decay_per_key = per_key,
        .rate = np_make_heads_view(rate, rate && rate->shape.dims[2] > 1 ? 1 : 0),
    };
    np_workspace workspace = np_call_get_workspace(call);
    return np_compute_linear_attention(&workspace, a, &state);
}

static const np_op ops[] = {
    {"Attention", 3, 7, NP_FLOATING,
     "is_causal:i kv_num_heads:i left_window_size:i q_num_heads:i qk_matmul_output_mode:i "
     "right_window_size:i scale:f softcap:f softmax_precision:i",
     decode_attention, infer_attention, run_attention, sizeof(np_attention),
     .same_type = 1 << 1 | 1 << INPUT_PAST, .extra_outputs = 3, .flags = NP_WEIGHTED_LAYER,
     .range_rule = NP_RANGE_MIXING},
    /* chunk_size is a performance hint and does not affect the result. */
    {"LinearAttention", 3, 6, NP_FLOATING,
     "chunk_size:i kv_num_heads:i q_num_heads:i scale:f update_rule:s v_num_heads:i",
     decode_linear_attention, infer_linear_attention, run_linear_attention, sizeof(linear_params),
     .same_type = 0x3F & ~(1 << INPUT_STATE), .extra_outputs = 2, .range_rule = NP_RANGE_MIXING},
};

NP_DEFINE_FAMILY(attention, ops);
