/* Computes multi-head softmax attention and linear attention. */
#ifndef NP_KERNELS_ATTENTION_H
#define NP_KERNELS_ATTENTION_H

#include "kernels/array.h"

/* One contiguous row per sample, head and token. All zeros means absent. */
typedef struct np_heads {
    np_array array;
    int64_t sample_step;
    int64_t head_step;
    int64_t token_step;
} np_heads;

static inline np_array np_get_head_row(const np_heads *heads, int64_t sample, int64_t head,
                                       int64_t token)
{
    return np_array_advance(heads->array, sample * heads->sample_step + head * heads->head_step +
                                              token * heads->token_step);
}

/* All but `fresh` may be absent. */
typedef struct np_attention_operand {
    np_heads current;
    np_array bias;    /* added to the `fresh` rows; one row per head */
    np_heads past;    /* precedes the `fresh` rows */
    np_heads present; /* output: `past` followed by `fresh` */
} np_attention_operand;

/* Added to the scores. A bool adds 0 if true, and else minus infinity. */
typedef struct np_score_bias {
    np_heads rows;
    int64_t key_step;
    int64_t missing; /* count of trailing keys without an entry; their bias is -inf */
} np_score_bias;

typedef enum np_score_stage {
    NP_SCORES_SCALED,
    NP_SCORES_CAPPED,
    NP_SCORES_MASKED,
    NP_SCORES_NORMALIZED
} np_score_stage;

/* How many keys a query may attend on one side of its own position. */
typedef struct np_key_window {
    bool is_bounded;
    int64_t size;
} np_key_window;

typedef struct np_attention {
    int64_t batch;
    int64_t query_heads; /* a multiple of key_heads: adjacent heads share keys and values */
    int64_t key_heads;
    int64_t queries;
    int64_t keys; /* excluding past keys */
    int64_t past;
    int64_t key_size;
    int64_t value_size;
    double scale;
    double softcap; /* 0 for none */
    bool causal;    /* a query attends no key after its own position */
    np_key_window left_window;
    np_key_window right_window;
    /* Optional: each sample's number of keys before the padding. Without past keys, the queries
     * are then at the last positions before the padding; otherwise they follow the past keys. */
    const int64_t *key_counts;
    bool zeroes_masked_rows; /* a query with all keys masked yields 0, not the softmax's NaN */
    np_attention_operand query;
    np_attention_operand key;
    np_attention_operand value;
    np_score_bias mask;
    np_score_bias padding;
    np_heads y;
    np_heads scores; /* optional output: the scores after `stage` */
    np_score_stage stage;
} np_attention;

nnpar_status np_compute_attention(const np_workspace *workspace, const np_attention *attention);

/* Additional operands of linear attention. Each array is optional. */
typedef struct np_linear_state {
    int64_t heads;    /* of the state and the values: a multiple of key_heads */
    np_heads initial; /* a key_size by value_size matrix for each head */
    np_heads final;
    np_heads trajectory; /* output: the state after each token */
    np_heads decay;      /* logarithms */
    bool decay_per_key;
    np_heads rate; /* of the delta rule */
} np_linear_state;

/* Uses only the sizes, the scale and the `fresh` rows of `attention`. Computes in double. */
nnpar_status np_compute_linear_attention(const np_workspace *workspace,
                                         const np_attention *attention,
                                         const np_linear_state *state);

#endif
