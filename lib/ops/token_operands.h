/* Declares helpers shared by the attention and recurrent operators. Any dimension may be unknown.
 */
#ifndef NP_OPS_TOKEN_OPERANDS_H
#define NP_OPS_TOKEN_OPERANDS_H

#include "kernels/attention.h"
#include "ops/operands.h"

np_workspace np_call_get_workspace(np_call *call);

/* Reads a required integer attribute, which must be positive. */
nnpar_status np_read_count_attribute(const np_call *call, const char *name, int64_t *count);

/* Computes width / head_count, and rejects a remainder. */
nnpar_status np_compute_head_size(const np_call *call, int64_t width, int64_t head_count,
                                  int64_t *size);

/* Returns the shape of `input` as [batch, heads, tokens, size]. A packed input has shape [batch,
 * tokens, heads * size], and `attribute` contains the head count. */
nnpar_status np_unpack_heads(const np_call *call, int input, const char *attribute,
                             np_shape *unpacked);

/* Returns a strided view of a packed or unpacked tensor, which may be NULL. */
np_heads np_make_heads_view(const nnpar_tensor *tensor, int64_t size);

/* Validates inputs 0 to 2 as queries, keys and values, and sets the sizes in `attention`. */
nnpar_status np_decode_heads(const np_call *call, const char *query_heads, const char *key_heads,
                             np_attention *attention);

/* Validates the key cache (`input`) and the value cache (`input` + 1), and sets the past length. */
nnpar_status np_decode_cache(const np_call *call, int input, np_attention *attention);

/* Infers outputs 0 to 2: the result, in the layout of input 0, and the two caches. */
void np_infer_attention(np_call *call, const np_attention *attention);

/* Binds the call's input and output tensors to `attention`. */
void np_bind_attention(const np_call *call, int cache_input, np_attention *attention);

/* Returns [batch, heads, queries, past keys + new keys]. */
np_shape np_get_scores_shape(const np_attention *attention);

/* Broadcasts `tensor` (rank at most 4, or NULL) to the shape of the scores. */
np_score_bias np_make_score_bias(const nnpar_tensor *tensor);

/* Returns 1 / sqrt(key_size). */
double np_get_default_attention_scale(const np_attention *attention);

bool np_has_only_empty_outputs(const np_call *call);

#endif
