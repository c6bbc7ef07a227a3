/*
 * Fault hypotheses: candidate implementation errors of an operator.
 *
 * A generator inspects a prepared call and its tensors, and adds a hypothesis for each applicable
 * fault pattern. The cause search replays them, and skips those that change nothing or cannot run.
 *
 * A hypothesis is also replayed at all nodes whose descriptions agree up to " where the model", so
 * a description states what the target does before those words. One that changes only the parameter
 * struct, the order of the inputs or a constant input needs no emit callback for the fault model.
 */
#ifndef NP_FAULTS_HYPOTHESIS_H
#define NP_FAULTS_HYPOTHESIS_H

#include "core/sequence.h"
#include "faults/cause.h"
#include "graph/lineage.h"
#include "ops/op.h"

/* Hypotheses are tested in this order. Ties go to the one that was generated first. */
typedef enum np_likelihood {
    NP_COMMON, /* each costs one forward pass if the dump has only outputs */
    NP_RARE,
    NP_FITTED
} np_likelihood;

static constexpr size_t NP_MAX_FIT_PARAMETERS = 8;

typedef struct np_fault_hypothesis np_fault_hypothesis;

/* A prepared call that a hypothesis may modify before running it. */
typedef struct np_patched_call {
    np_call call;
    const np_fault_hypothesis *hypothesis;
    np_tensor_list temporaries;
} np_patched_call;

/* Computes `call.y`, usually by modifying the call and returning np_patched_call_run(). A local
 * failure (see np_is_local_failure()) marks the hypothesis as inapplicable. */
typedef nnpar_status np_hypothesis_callback(np_patched_call *patched);

typedef struct np_graph_edit np_graph_edit;

/* Writes the ONNX nodes that compute what `run` does; see faults/graph_edit.h. Returns the name of
 * the tensor that replaces output 0, or NULL if ONNX can't express the hypothesis. */
typedef const char *np_emit_callback(np_graph_edit *edit);

/* Free parameters that the cause search fits: `count` in total, or `count` per channel. */
typedef struct np_fit_parameters {
    size_t count;
    size_t channel_count; /* output channel count; 0 if shared by all channels */
    double *values;       /* parameter k of channel c is at index k * channel_count + c */
    double typical_scales[NP_MAX_FIT_PARAMETERS]; /* typical scale of each; 0 for the output
                                                     magnitude */
    /* Formats the description of the fitted hypothesis, which replaces `detail`. */
    void (*describe)(np_text *text, const np_fault_hypothesis *hypothesis);
    size_t channel_stride; /* number of contiguous elements per channel */
    bool is_linear; /* initially 0, with a linear effect on the output; `count` is then unlimited */
} np_fit_parameters;

static inline size_t np_count_fit_parameters(const np_fit_parameters *fit_parameters)
{
    return fit_parameters->count * NP_MAX(fit_parameters->channel_count, 1);
}

/* Minimum number of tensor elements per fit parameter, to prevent overfitting. */
enum {
    NP_MIN_VALUES_PER_FIT_PARAMETER = 16,
    NP_MIN_VALUES_PER_WEIGHT = 8,
    NP_MIN_VALUES_PER_EXACT_FIT_PARAMETER = 4
};

struct np_fault_hypothesis {
    np_cause_kind kind;
    const char *detail; /* description for the report */
    np_likelihood likelihood;
    np_hypothesis_callback *run;
    const void *settings; /* plain data, without pointers into the call */
    np_fit_parameters fit_parameters;
    np_emit_callback *emit; /* NULL selects the default of faults/emit.h */
    /* A value that precedes the node and that `run` reads besides the node's inputs, or NULL. The
     * caller passes its tensor in a copy of the hypothesis; without one, `run` fails. */
    const nnpar_value *extra_operand;
    const nnpar_tensor *extra_tensor;
    /* Optional, at an input: dithers the float32 result of `run` by what the given input doesn't
     * determine, such as the detail of the frame that the host resized. */
    void (*dither)(const np_fault_hypothesis *hypothesis, const nnpar_tensor *source, double gain,
                   uint64_t *seed, nnpar_tensor *tensor);
};

/* A growable list with a sticky error status. */
typedef struct np_fault_hypothesis_list {
    nnpar_context *ctx;
    np_arena *arena; /* owns the strings, settings and fit parameters */
    np_fault_hypothesis *items;
    size_t count;
    nnpar_status status;
    /* Only common faults in float32 are sought, so others may be omitted if they cost a pass. */
    bool needs_only_exact;
} np_fault_hypothesis_list;

/* Copies `size` bytes of `settings`. `format` yields the `detail` string. */
void np_add_hypothesis(np_fault_hypothesis_list *list, np_cause_kind kind, np_likelihood likelihood,
                       np_hypothesis_callback *run, const void *settings, size_t size,
                       const char *format, ...) NP_PRINTF(7);

#define NP_ADD_HYPOTHESIS(list, kind, likelihood, run, settings, ...) \
    np_add_hypothesis(list, kind, likelihood, run, settings, sizeof *(settings), __VA_ARGS__)

/* Adds fit parameters to the last hypothesis. Parameter k starts at initial_values[k] in every
 * channel, or at 0 if `initial_values` is NULL. */
void np_add_fit_parameters(np_fault_hypothesis_list *list, const np_fit_parameters *fit_parameters,
                           const double *initial_values);

/* Sets the `emit` callback of the last hypothesis. */
void np_set_emit_callback(np_fault_hypothesis_list *list, np_emit_callback *emit);

/* Hashes what a description says of the target, without what it says of the model. */
uint64_t np_hash_fault_description(const char *detail, bool ignores_numbers);

/* Returns whether `op` implements one of the space-separated `op_types`, and so uses its parameter
 * struct. Test this, not the node, before reading `params`: a channels-last node runs an operator
 * of another domain, and a composite operator has a different struct regardless of its name. */
bool np_op_has_type(const np_op *op, const char *op_types);

static inline bool np_call_has_op_type(const np_call *call, const char *op_types)
{
    return np_op_has_type(call->op, op_types);
}

typedef void np_hypothesis_generator(const np_call *call, np_fault_hypothesis_list *list);

/* Runs all generators that are registered for the operator of a prepared call. */
np_hypothesis_generator np_generate_hypotheses;

#define NP_FLOAT16_MAX 65504.0
#define NP_FLOAT16_MIN_NORMAL 0x1p-14

/* Adds float16 overflow and underflow hypotheses for the inputs and the reference output `y`. */
void np_generate_float16_range_hypotheses(const np_call *call, const nnpar_tensor *y,
                                          np_fault_hypothesis_list *list);

/* Adds preprocessing hypotheses for a graph input. Run them with np_apply_hypothesis_to_tensor().
 */
void np_generate_input_hypotheses(const nnpar_tensor *input, np_fault_hypothesis_list *list);

/* Repeats output inference for the modified call, then runs the operator. */
nnpar_status np_patched_call_run(np_patched_call *patched);

/* Like np_patched_call_run(), but moves output 0 to the temporaries, so that the call can run
 * again. */
nnpar_status np_patched_call_run_to_temporary(np_patched_call *patched, nnpar_tensor **out);

/* The callback for hypotheses whose settings are the operator's complete parameter struct. */
np_hypothesis_callback np_run_with_params;

/* The tensor is uninitialized, and owned by `patched->temporaries`. */
nnpar_status np_patched_call_allocate_tensor(np_patched_call *patched, nnpar_dtype dtype,
                                             const np_shape *shape, nnpar_tensor **out);

nnpar_status np_patched_call_allocate_zeros(np_patched_call *patched, nnpar_dtype dtype,
                                            const np_shape *shape, nnpar_tensor **out);

/* Replaces an input, or removes it if `tensor` is NULL. `tensor` must outlive the run. */
nnpar_status np_patched_call_set_input(np_patched_call *patched, size_t index,
                                       const nnpar_tensor *tensor);

/* Runs a unary operator of the latest opset. `*out` is owned by `patched->temporaries`. */
nnpar_status np_patched_call_apply_op(np_patched_call *patched, const char *op_type,
                                      const nnpar_attribute *attributes, size_t attribute_count,
                                      const nnpar_tensor *x, nnpar_tensor **out);

/* Settings of np_run_reordered(). The input keeps its shape. Its elements are transposed by
 * `order`, or, if the flag is set, interpreted as already transposed by it. */
typedef struct np_reordering {
    size_t input;
    np_permutation order;
    int reinterprets;
} np_reordering;

np_hypothesis_callback np_run_reordered;

/* Runs a prepared call under `hypothesis`, with the ownership rules of np_call_run(). */
nnpar_status np_run_under_hypothesis(np_call *call, const np_fault_hypothesis *hypothesis);

/* Applies an input or output hypothesis to `x`, by running it on an Identity node. */
nnpar_status np_apply_hypothesis_to_tensor(np_executor *executor,
                                           const np_fault_hypothesis *hypothesis,
                                           const nnpar_tensor *x, nnpar_tensor **out);

#endif
