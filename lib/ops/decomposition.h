/* Defines composite operators by decomposition. A decomposition is a function that applies
 * operators to value info. It is evaluated once for inference, without tensors, and again for
 * execution.
 *
 * The first error is sticky and later steps return a placeholder, so steps can be nested without
 * error checks. Only optional inputs can be NULL. */
#ifndef NP_OPS_DECOMPOSITION_H
#define NP_OPS_DECOMPOSITION_H

#include "ops/params.h"

typedef struct np_decomposition {
    np_call *call;
    const np_value_info **in; /* the inputs of `call` */
    bool is_executing;
    bool detects_deviation; /* evaluate only to detect an ONNX Runtime deviation */
    const char *deviation;  /* the first deviation detected */
    nnpar_status status;
    struct np_intermediate *intermediates;
} np_decomposition;

/* Specifies a default-domain operator to apply as a step. */
typedef struct np_op_spec {
    const char *type;
    const char *inherited; /* space-separated attributes to copy from the node, or NULL */
    const nnpar_attribute *attributes; /* additional attributes */
    size_t attribute_count;
    int64_t opset;            /* 0 selects the default opset */
    const np_op *op_override; /* optional: an unregistered operator that overrides `type` */
} np_op_spec;

/* The `detail` of a composite operator's table entry. */
typedef struct np_decomposition_detail {
    const np_value_info *(*decompose)(np_decomposition *decomposition, const np_op_spec *spec);
    np_op_spec spec;
} np_decomposition_detail;

nnpar_status np_infer_decomposition(np_call *call);
nnpar_status np_run_decomposition(np_call *call);
const char *np_describe_decomposition_deviation(const np_call *call);

#define NP_DECOMPOSITION(type, domain_name, min_input_count, max_input_count, types, attributes, \
                         flags, ...)                                                             \
    type, min_input_count, max_input_count, types, attributes, nullptr, np_infer_decomposition,  \
        np_run_decomposition, 0, NP_ALLOCATES_OUTPUTS | (flags), .domain = (domain_name),        \
        .describe_deviation = np_describe_decomposition_deviation,                               \
        .detail = &(const np_decomposition_detail)                                               \
    {                                                                                            \
        __VA_ARGS__                                                                              \
    }

/* An AveragePool whose count_include_pad also counts window elements beyond the padding. */
extern const np_op np_full_window_average;

#define NP_MICROSOFT "com.microsoft"
#define NP_CONV_SPEC {"Conv", "auto_pad dilations group kernel_shape pads strides"}

/* Records `status` unless an error is already recorded. Returns the placeholder. */
const np_value_info *np_decomposition_record_status(np_decomposition *decomposition,
                                                    nnpar_status status);

#define NP_DECOMPOSITION_FAIL(decomposition, failure, ...) \
    np_decomposition_record_status(                        \
        decomposition, (decomposition)->status != NNPAR_OK \
                           ? (decomposition)->status       \
                           : NP_FAIL((decomposition)->call->ctx, failure, __VA_ARGS__))

/* Returns whether the intermediate values have tensors. */
static inline bool np_decomposition_has_tensors(const np_decomposition *decomposition)
{
    return decomposition->is_executing && decomposition->status == NNPAR_OK;
}

static inline bool np_is_detecting_deviation(const np_decomposition *decomposition)
{
    return decomposition->detects_deviation && !decomposition->deviation &&
           decomposition->status == NNPAR_OK;
}

const np_value_info *np_apply_op(np_decomposition *decomposition, const np_op_spec *spec,
                                 const np_value_info *const *inputs, size_t count);

#define NP_APPLY(decomposition, spec, ...)                                   \
    np_apply_op(decomposition, spec, (const np_value_info *[]){__VA_ARGS__}, \
                NP_COUNT(((const np_value_info *[]){__VA_ARGS__})))

/* Applies a binary operator such as Add. `operand` must broadcast to the shape of `x`. Returns `x`
 * if `operand` is NULL. */
const np_value_info *np_apply_binary_op(np_decomposition *decomposition, const char *type,
                                        const np_value_info *x, const np_value_info *operand);

/* Creates an intermediate value. During execution it has an uninitialized tensor. */
const np_value_info *np_decomposition_new_value(np_decomposition *decomposition, nnpar_dtype dtype,
                                                const np_shape *shape);

const np_value_info *np_decomposition_new_scalar(np_decomposition *decomposition, nnpar_dtype dtype,
                                                 float value);
const np_value_info *np_apply_float_cast(np_decomposition *decomposition, const np_value_info *x);
const np_value_info *np_apply_reshape(np_decomposition *decomposition, const np_value_info *x,
                                      const np_shape *shape);

/* Moves axis `from` to `to` and preserves the order of the other axes. Both may be negative. */
const np_value_info *np_apply_move_axis(np_decomposition *decomposition, const np_value_info *x,
                                        int from, int to);

/* Transpose to and from channels-first if the node's `channels_last` attribute is set. */
const np_value_info *np_convert_to_channels_first(np_decomposition *decomposition,
                                                  const np_value_info *x);
const np_value_info *np_restore_channel_layout(np_decomposition *decomposition,
                                               const np_value_info *y);

#endif
