/* Declares the operator interface. Each operator is a table entry with up to three callbacks:
 *
 *   decode  converts attributes and operands to an opset-independent parameter struct;
 *   infer   computes the output dtypes and shapes from that struct and the input value info;
 *   run     computes the outputs.
 *
 * Execution and shape inference share decode and infer, so both must accept unknown dimensions. */
#ifndef NP_OPS_OP_H
#define NP_OPS_OP_H

#include "graph/graph.h"

/* What the elements of a value depend on. */
typedef enum np_origin {
    NP_FROM_CONSTANTS,
    NP_FROM_SHAPES,
    NP_FROM_DATA
} np_origin;

/* The inferred dtype, shape and contents of a value. */
typedef struct np_value_info {
    nnpar_dtype dtype; /* the dtype declared by the model */
    np_origin origin;
    np_shape shape;
    nnpar_tensor *value; /* NULL if unknown */
    /* For a partially known value, such as a shape with a dynamic batch: an int64 tensor with 0 for
     * each known element and an unknown dimension (see core/shape.h) for the others. */
    nnpar_tensor *unknowns;
} np_value_info;

static inline const nnpar_tensor *np_get_known_value(const np_value_info *info)
{
    return info && !info->unknowns ? info->value : nullptr;
}

/* Returns the unknown-dimension marker for an element of this value. */
static inline int64_t np_get_unknown_marker(const np_value_info *info)
{
    return info->origin == NP_FROM_DATA ? NP_DIM_FROM_DATA : NP_DIM_FROM_INPUT;
}

static inline np_value_info np_make_value_info(const nnpar_tensor *tensor)
{
    return (np_value_info){tensor->nominal, NP_FROM_DATA, tensor->shape, (nnpar_tensor *)tensor,
                           nullptr};
}

/* Returns a copy that owns new references to the tensors. */
static inline np_value_info np_value_info_retain(const np_value_info *info)
{
    return (np_value_info){info->dtype, info->origin, info->shape, nnpar_tensor_retain(info->value),
                           nnpar_tensor_retain(info->unknowns)};
}

/* Execution resources. Arena allocations remain valid until the node completes. */
typedef struct np_executor {
    nnpar_context *ctx;
    nnpar_tier tier;
    np_arena arena;
    np_buffer_pool *buffer_pool; /* may be NULL */
    bool preserves_ties;   /* the graph compares floats for equality, so equal windows must yield
                          equal      sums */
    bool needs_exact_sums; /* integers are summed as floats, so Conv must use the direct algorithm
                            */
} np_executor;

typedef struct np_op np_op;
typedef struct np_call np_call;

/* Subgraph callbacks. Shape inference sets only `infer`, and execution only `run`. The arrays have
 * one entry per subgraph input or output. */
typedef struct np_subgraph_callbacks {
    nnpar_status (*infer)(np_call *call, const nnpar_graph *body, const np_value_info *inputs,
                          bool with_values, np_value_info *outputs);
    /* Replaces the tensors in `outputs`. */
    nnpar_status (*run)(np_call *call, const nnpar_graph *body, const nnpar_tensor *const *inputs,
                        nnpar_tensor **outputs);
    void *state;
    const struct np_subgraph_callbacks
        *inference; /* optional during execution: used for loops with zero iterations */
} np_subgraph_callbacks;

/* Records how an operator reads the attribute `name`. */
typedef struct np_attribute_query {
    const char *name;
    bool is_read;
    double default_value; /* of an int or a float */
    const char *choices;  /* of an enum, separated by spaces; the first is the default */
} np_attribute_query;

/* The arrays have capacity for every optional input and output. An omitted one is NULL in `in`, `x`
 * and `y`. */
struct np_call {
    nnpar_context *ctx;
    np_executor *executor;
    const nnpar_node *node;
    const np_op *op;
    void *params;
    const np_value_info **in;
    np_value_info *out;     /* initialized with the dtype and shape of input 0 */
    const nnpar_tensor **x; /* input tensors */
    nnpar_tensor **y;       /* output tensors, preallocated unless the operator allocates them */
    const np_subgraph_callbacks *subgraph_callbacks;
    np_attribute_query *attribute_query; /* usually NULL */
};

typedef nnpar_status np_step(np_call *call);

/* Describes how ONNX Runtime deviates from this library on a prepared call, or returns NULL.
 * Dimensions and tensors may be unknown. docs/operators.md lists the deviations. */
typedef const char *np_deviation_callback(const np_call *call);

enum {
    NP_VARIADIC = INT32_MAX,
    NP_ALL_INPUTS = -1,
    NP_MAX_OPSET = 29,
    NP_MAX_SHAPE_OPERANDS = 5
};

/* An operator's properties are its flags and the fields of np_op from `layout` onward. Each is
 * optional: an operator without it gets the generic treatment. Operators with the same type in two
 * domains must have the same properties, except for `layout`. */
enum np_op_flag : uint64_t {
    NP_OPAQUE = 1 << 12, /* never constant-folded; `run` needs no inferred value info */
    NP_ACCEPTS_SEQUENCES = 1 << 13,
    NP_ALLOCATES_OUTPUTS = 1, /* `run` allocates the outputs: views or data-dependent shapes */
    /* The next three flags control the propagation of partially known values. */
    NP_DATA_MOVEMENT = 2, /* outputs copy elements of input 0 and of inputs with its dtype */
    NP_ELEMENTWISE = 4,   /* each output element depends only on the inputs at its index */
    NP_READS_SHAPE = 8,   /* `run` needs only the input shape */
    NP_FUSIBLE = 16,      /* toolchains fuse it into the preceding layer, like an activation */
    NP_UNARY = 32,        /* `params` is an np_unary */
    NP_QUANTIZES = 64,    /* integer outputs are rounded from floats */

    /* Operator classes. The parameter struct is part of the contract. */
    /* `params` is an nnpar_conv_params; the inputs are data, weights and bias. */
    NP_CONVOLUTION = 1ULL << 16,
    /* `params` is an np_matmul. */
    NP_MATRIX_PRODUCT = 1ULL << 17,
    /* `params` is an np_pool_params. */
    NP_WINDOW_POOL = 1ULL << 18,
    /* Resamples input 0; the other inputs are never weights. */
    NP_RESIZE = 1ULL << 19,
    /* Runs subgraphs. */
    NP_CONTROL_FLOW = 1ULL << 20,

    /* Numerical properties, which set tolerances. */
    /* A rounding error in an input can change the output by any amount. */
    NP_DISCONTINUOUS = 1ULL << 21,
    /* The output depends on the sort order of the input. */
    NP_SELECTS_BY_RANK = 1ULL << 22,
    /* A reduction whose gradient reaches only the selected element. */
    NP_SELECTS_EXTREMUM = 1ULL << 23,
    /* Equal operands give a different result than nearly equal ones. */
    NP_TESTS_EQUALITY = 1ULL << 24,
    /* Targets approximate its exp or tanh; assumed of every NP_UNARY. */
    NP_TRANSCENDENTAL = 1ULL << 25,

    /* Quantization and equalization. */
    /* A model that contains it is already quantized. */
    NP_QUANTIZED_OP = 1ULL << 26,
    /* One half of a quantize-dequantize pair. */
    NP_QDQ = 1ULL << 27,
    /* Never constant-folded: toolchains read quantization parameters from it. */
    NP_ENCODES_WEIGHTS = 1ULL << 28,
    /* Propagates an error of one quantization step unscaled, like NP_DATA_MOVEMENT. */
    NP_PRESERVES_STEP = 1ULL << 29,
    /* Commutes with a positive per-channel scale of input 0. */
    NP_HOMOGENEOUS = 1ULL << 30,
    /* Commutes with one positive per-channel scale of all inputs. */
    NP_JOINTLY_HOMOGENEOUS = 1ULL << 31,
    /* The identity for positive inputs; attenuates negative ones. */
    NP_RECTIFIER = 1ULL << 32,
    /* As an operand of Mul, it is the gate and is not rescaled. */
    NP_GATE = 1ULL << 33,
    /* Inputs of different ranges share one output scale. */
    NP_MERGES_BRANCHES = 1ULL << 34,

    /* Graph transformations. */
    /* A no-op if the output has the dtype and shape of input 0. */
    NP_IDENTITY_IF_SAME_SHAPE = 1ULL << 35,
    /* A variadic operator that is a no-op with one input. */
    NP_IDENTITY_IF_ONE_INPUT = 1ULL << 36,
    /* A constant output can be much larger than the inputs. */
    NP_EXPANDS = 1ULL << 37,
    /* Outputs each input element once, so it can be moved to the host. */
    NP_REARRANGES = 1ULL << 38,
    /* The output shape depends on the values of the data. */
    NP_DATA_DEPENDENT_SHAPE = 1ULL << 39,

    /* Interpretation of outputs, and reports. */
    /* Outputs class labels. */
    NP_ARG_REDUCTION = 1ULL << 40,
    /* Outputs class probabilities or their logarithms. */
    NP_NORMALIZES_SCORES = 1ULL << 41,
    /* Belongs to a detector's post-processing. */
    NP_FILTERS_DETECTIONS = 1ULL << 42,
    /* The output has the same meaning (scores, labels, boxes) as input 0. */
    NP_PRESERVES_TASK = 1ULL << 43,
    /* Each output is a part of input 0. */
    NP_EXTRACTS_SLICE = 1ULL << 44,
    /* Listed in the layout report even if it is unchanged. */
    NP_NAMES_AXIS = 1ULL << 45,
    /* Changes at most the representation of input 0. */
    NP_CONVERTS_DTYPE = 1ULL << 46,
    /* Its output is not a copy of the model's input, so reports may show it. */
    NP_WEIGHTED_LAYER = 1ULL << 47,
    /* An NP_WEIGHTED_LAYER that multiplies stacks of matrices, so it may only resample an image. */
    NP_BATCHED_MATMUL = 1ULL << 48,

    /* Cause analysis and target profiles. */
    /* Each output channel depends only on the same channel of input 0, so per-channel parameters
     * can be fitted separately through it. */
    NP_RESAMPLES_PER_CHANNEL = 1ULL << 49,
    /* Target profiles can test the axes that it operates on. `layout.propagation` selects how they
     * are read; see get_axis_mask() in targets/parameters.c for the `params` that each requires. */
    NP_HAS_AXES_TRAIT = 1ULL << 50,
};

enum {
    NP_DYNAMIC_OP = NP_ALLOCATES_OUTPUTS | NP_OPAQUE | NP_ACCEPTS_SEQUENCES
};

/* The bit mask of input `first` and all later inputs. */
#define NP_INPUTS_FROM(first) (UINT32_MAX << (first))

/* How the layout pass propagates an axis permutation through an operator. */
typedef enum np_propagation {
    NP_PROPAGATE_NONE, /* inputs are transposed back to the original layout, which is always safe */
    NP_PROPAGATE_POINTWISE, /* with broadcasting */
    NP_PROPAGATE_AXIS,      /* the attribute `axis` */
    NP_PROPAGATE_AXIS_INPUT,
    NP_PROPAGATE_STATISTICS, /* reduces over `axes`, or over all non-channel axes */
    NP_PROPAGATE_SOFTMAX,
    NP_PROPAGATE_QPARAMS,  /* the axis of per-axis quantization parameters */
    NP_PROPAGATE_TRAILING, /* operates on the axes from `axis` onward, which must not be permuted */
    NP_PROPAGATE_SLICE,
    NP_PROPAGATE_PAD,
    NP_PROPAGATE_REPEATS,
    NP_PROPAGATE_RESIZE,
    NP_PROPAGATE_REDUCE,
    NP_PROPAGATE_ARG_REDUCE,
    NP_PROPAGATE_GATHER,
    NP_PROPAGATE_SQUEEZE,
    NP_PROPAGATE_UNSQUEEZE,
    NP_PROPAGATE_RESHAPE,
    NP_PROPAGATE_TRANSPOSE,
    NP_PROPAGATE_SHAPE,
    NP_PROPAGATE_SIZE,
    NP_PROPAGATE_MATMUL,
    NP_PROPAGATE_IMAGE, /* channels-first in ONNX; the nnparity domains add a channels-last form */
    NP_PROPAGATE_COUNT
} np_propagation;

typedef struct np_axis_rule {
    np_propagation propagation;
    uint32_t input_mask; /* bit mask of the permuted inputs; the last three bits repeat */
    int axis;            /* default value of the `axis` attribute */
    bool native;         /* the operator's callbacks support channels-last nodes */
} np_axis_rule;

/* How the output's value range follows from the inputs' ranges. analysis/range_rules.c has one
 * function for each rule. */
typedef enum np_range_rule {
    NP_RANGE_UNSPECIFIED,  /* the default, which is treated as unrestricted */
    NP_RANGE_UNRESTRICTED, /* any value, including Inf and NaN */
    NP_RANGE_MIXING,       /* finite for inputs of ordinary magnitude */
    NP_RANGE_COPY,
    NP_RANGE_GATHER,
    NP_RANGE_WHERE,
    NP_RANGE_CONTRACTION,
    NP_RANGE_SIZE,
    NP_RANGE_SCATTER,
    NP_RANGE_CONCAT,
    NP_RANGE_PAD,
    NP_RANGE_ZERO_FILL,
    NP_RANGE_CONSTANT,
    NP_RANGE_RESIZE,
    NP_RANGE_SUM,
    NP_RANGE_DIFFERENCE,
    NP_RANGE_PRODUCT,
    NP_RANGE_QUOTIENT,
    NP_RANGE_RECIPROCAL,
    NP_RANGE_POWER,
    NP_RANGE_ROOT,
    NP_RANGE_EXPONENTIAL,
    NP_RANGE_LOGARITHM,
    NP_RANGE_EXPM1,
    NP_RANGE_LOG1P,
    NP_RANGE_NEGATION,
    NP_RANGE_ABSOLUTE,
    NP_RANGE_RELU,
    NP_RANGE_MAXIMUM,
    NP_RANGE_MINIMUM,
    NP_RANGE_CLIP,
    NP_RANGE_UNIT_INTERVAL,
    NP_RANGE_SIGNED_UNIT_INTERVAL,
    NP_RANGE_PERIODIC,
    NP_RANGE_RESTRICTED_DOMAIN,
    NP_RANGE_HYPERBOLIC,
    NP_RANGE_REMAINDER,
    NP_RANGE_SOFTMAX,
    NP_RANGE_SOFTPLUS,
    NP_RANGE_MEAN,
    NP_RANGE_TOTAL,
    NP_RANGE_NORM,
    NP_RANGE_LOG_SUM,
    NP_RANGE_RULE_COUNT
} np_range_rule;

/* How equalization propagates a positive per-channel scale through an operator. */
typedef enum np_scaling_rule {
    /* Follows from the flags (NP_HOMOGENEOUS, NP_JOINTLY_HOMOGENEOUS and the operator classes), or
     * from a `layout` that reshapes, transposes, pads or slices. Otherwise no scale propagates. */
    NP_SCALING_DEFAULT,
    NP_SCALING_REDUCE, /* commutes with the scale unless it reduces the channel axis */
    NP_SCALING_SPLIT,
    NP_SCALING_CONCAT,
    NP_SCALING_SUM,     /* adds or subtracts two inputs */
    NP_SCALING_PRODUCT, /* multiplies or divides two inputs */
    NP_SCALING_BATCH_NORM
} np_scaling_rule;

/* How faults/backward.c computes an operator's gradient, up to a scale factor. */
typedef enum np_backward_rule {
    /* Follows from the flags (the operator classes, NP_DATA_MOVEMENT, NP_ELEMENTWISE, NP_UNARY and
     * NP_FUSIBLE). Otherwise the operator has no gradient. */
    NP_BACKWARD_DEFAULT,
    /* Input 0 receives the output's gradient. This also suits normalizations: they mostly rescale
     * the gradient, and cosine similarity is scale-invariant. */
    NP_BACKWARD_IDENTITY,
    NP_BACKWARD_SUM,           /* every input receives the output's gradient */
    NP_BACKWARD_DATA_MOVEMENT, /* copies elements of input 0, but lacks NP_DATA_MOVEMENT */
    NP_BACKWARD_SOFTMAX,       /* `params` is an np_softmax_params */
    NP_BACKWARD_REDUCE         /* a sum, mean or extremum; `params` is an np_reduce_params */
} np_backward_rule;

/* What an input means to its operator. */
typedef enum np_input_role {
    /* Configures the operator, so a reproducer may copy it; others are never copied. */
    NP_STRUCTURAL_INPUT,
    /* Structural only if it has one element; several elements are weights. */
    NP_SCALAR_INPUT,
    /* Indices along one axis; structural only if they follow a regular pattern. */
    NP_AXIS_INDEX_INPUT,
    /* Structural at any length; others have at most two elements per axis. */
    NP_SIZE_LIST_INPUT,
    /* An output shape, which shrinks with the tensors. */
    NP_SHAPE_INPUT,
    /* Index tuples into input 0. */
    NP_ND_INDEX_INPUT,
    /* Convolution weights, whose spatial dimensions never shrink. */
    NP_KERNEL_INPUT,
    /* An additive bias. */
    NP_BIAS_INPUT,
    /* Quantized data or quantization parameters. */
    NP_QUANTIZED_INPUT,
    /* Synthetic values must be positive. */
    NP_POSITIVE_INPUT,
    /* Integer codes for packing; each must be less than the attribute `radix`. */
    NP_PACKED_INPUT,
    NP_INPUT_ROLE_COUNT
} np_input_role;

struct np_op {
    const char *type;
    int min_inputs;
    int max_inputs;
    unsigned types;         /* allowed dtypes of input 0: a mask of np_type_class */
    const char *attributes; /* "name:k ...": k is i, f, s, t, g or p (a type); upper case: a list */
    np_step *decode;        /* optional */
    np_step *infer;         /* optional */
    np_step *run;
    size_t params_size;
    uint64_t flags;     /* a mask of np_op_flag */
    int same_type;      /* bit mask of the inputs that must have the dtype of input 0 */
    int extra_outputs;  /* maximum output count minus 1 */
    const char *domain; /* NULL for the default domain */
    const void *detail; /* distinguishes operators that share callbacks */
    np_deviation_callback *describe_deviation; /* optional */
    np_axis_rule layout; /* defaults to pointwise for NP_ELEMENTWISE and NP_UNARY, otherwise none */
    np_range_rule range_rule;
    np_scaling_rule scaling_rule;
    np_backward_rule backward_rule;
    uint32_t input_roles[NP_INPUT_ROLE_COUNT]; /* a bit mask of inputs for each role */
    /* By input index, the names of the inputs whose values determine the output shape. */
    const char *shape_operands[NP_MAX_SHAPE_OPERANDS];
};

typedef struct np_op_family {
    const np_op *ops;
    size_t count;
} np_op_family;

#define NP_DEFINE_FAMILY(name, ops) const np_op_family np_##name##_family = {ops, NP_COUNT(ops)}

/* Returns the built-in operator, or NULL. The default domain is "". */
const np_op *np_find_op(const char *domain, const char *op_type);
const np_op *np_find_custom_op(const nnpar_context *ctx, const nnpar_node *node);
extern const np_op np_function_call;

/* Returns the built-in operator of this type, preferring the default domain, or NULL. */
const np_op *np_find_op_in_any_domain(const char *op_type);

/* Returns whether the type of `node` (may be NULL) has any of `flags`. Ignores the domain. */
bool np_node_type_has_flag(const nnpar_node *node, uint64_t flags);

/* Like np_node_type_has_flag(), but false outside the default domain. */
bool np_node_has_flag(const nnpar_node *node, uint64_t flags);

/* Returns whether the node's type gives `role` to that input. Ignores the domain. */
bool np_input_has_role(const nnpar_node *node, size_t input, np_input_role role);

/* Indexes the concatenated tables of all families. Returns NULL if `index` is out of range. */
const np_op *np_get_op_by_index(size_t index);

/* Looks up the node's operator and validates its input count, output count and attributes.
 * Unimplemented attributes are rejected. */
nnpar_status np_op_resolve(nnpar_context *ctx, const nnpar_node *node, const np_op **out);

static inline bool np_op_requires_same_type(const np_op *op, size_t input)
{
    return input == 0 || ((unsigned)op->same_type >> NP_MIN(input, 31) & 1U) != 0;
}

/* Begins a call and frees the arena allocations of the previous one. The caller then fills `in`. */
nnpar_status np_call_begin(np_executor *executor, const nnpar_node *node, const np_op *op,
                           np_call *call);

/* Begins a call without invalidating the enclosing call. */
nnpar_status np_call_begin_nested(np_executor *executor, const nnpar_node *node, const np_op *op,
                                  np_call *call);

/* Like np_call_begin(), and fills `in` from `values`, which is indexed by value index. */
nnpar_status np_call_begin_with_tensors(np_executor *executor, const nnpar_node *node,
                                        const np_op *op, nnpar_tensor *const *values,
                                        np_call *call);

/* Validates dtypes, then runs decode and infer. The dtype and rank of every input must be known. */
nnpar_status np_call_prepare(np_call *call);

/* Runs a prepared call. On success the caller owns the tensors in `y`. */
nnpar_status np_call_run(np_call *call);

/* Allocates an output or a temporary tensor. */
nnpar_status np_call_new_tensor(np_call *call, nnpar_dtype dtype, const np_shape *shape,
                                nnpar_tensor **out);

/* The run callback of operators that change only the shape. */
nnpar_status np_run_view(np_call *call);

/* The infer callback of operators whose output dtypes and shapes are unknown until execution. */
nnpar_status np_infer_unknown_outputs(np_call *call);

/* Infers the outputs of a subgraph. If `with_values` is set, `outputs` own tensor references. */
nnpar_status np_infer_body(np_call *call, const nnpar_graph *body, const np_value_info *inputs,
                           bool with_values, np_value_info *outputs);

#define NP_CALL_NEW(call, pointer, count) \
    NP_ARENA_NEW((call)->ctx, &(call)->executor->arena, pointer, count)
#define NP_MALFORMED(call, ...) NP_FAIL((call)->ctx, NNPAR_MALFORMED, __VA_ARGS__)
#define NP_UNSUPPORTED(call, ...) NP_FAIL((call)->ctx, NNPAR_UNSUPPORTED, __VA_ARGS__)

#endif
