/*
 * Graph passes. Each creates a new graph that shares the weights of its unmodified source graph.
 *
 * The result retains its source, maps each of its values to a source value, and has notes on what
 * the pass changed or could not change.
 *
 * Passes can be chained in any order; free every graph that they return. Threads may run passes on
 * the same graph concurrently with separate contexts.
 */
#ifndef NNPARITY_PASSES_H
#define NNPARITY_PASSES_H

#include <nnparity/feed.h>
#include <nnparity/graph.h>
#include <nnparity/kernels.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Converts the layout from NCHW to NHWC, or back.
 *
 * With NNPAR_CHANNELS_LAST, 4-D inputs and outputs become NHWC unless they are already. Operators
 * that ONNX only has for channels first move to the domains nnparity.nwc, nnparity.nhwc and
 * nnparity.ndhwc, where their weights and attributes keep ONNX's order.
 *
 * NNPAR_CHANNELS_FIRST reverses that. On any other graph it converts NHWC inputs and outputs to
 * NCHW, and removes the Transposes between layers. The bodies of If, Loop and Scan are unchanged.
 */
NNPAR_API nnpar_status nnpar_pass_layout(nnpar_context *ctx, const nnpar_graph *graph,
                                         nnpar_layout layout, nnpar_graph **out);

/* Sets the input shapes of the feed's graph to those from nnpar_feed_set_shape(), and updates the
 * output declarations. A named dimension also becomes static in the other inputs that share it. */
NNPAR_API nnpar_status nnpar_pass_set_shapes(nnpar_context *ctx, const nnpar_feed *feed,
                                             nnpar_graph **out);

/*
 * Folds constants and shape arithmetic, replaces an If by the branch that it always takes, and
 * removes no-op and dead nodes. Other subgraphs are unchanged.
 *
 * It does not fold data-dependent values, weight quantization, or constants that would be much
 * larger than their inputs. For each shape operand that stays dynamic, an NNPAR_NOTE_LEFT gives its
 * origin and a workaround.
 */
NNPAR_API nnpar_status nnpar_pass_fold(nnpar_context *ctx, const nnpar_graph *graph,
                                       nnpar_graph **out);

/* Each name is looked up as a tensor name, then as a node name. */
typedef struct nnpar_cut_options {
    size_t size;
    const char *const *starts; /* a node selects its data inputs; default: the graph inputs */
    size_t start_count;
    const char *const *ends; /* a node selects its outputs; default: the graph outputs */
    size_t end_count;
} nnpar_cut_options;

/*
 * Extracts the region between `starts` and `ends`. Tensors keep their names.
 *
 * `remainder` may be NULL. It receives the model from `ends` to all original outputs. It recomputes
 * tensors that bypass the cut, and then also has `starts` or the graph inputs as inputs; its notes
 * list them.
 */
NNPAR_API nnpar_status nnpar_pass_cut(nnpar_context *ctx, const nnpar_graph *graph,
                                      const nnpar_cut_options *options, nnpar_graph **part,
                                      nnpar_graph **remainder);

/* Adds the named tensors, or the outputs of the named nodes, after the graph's outputs. With no
 * names, it adds every data-dependent intermediate tensor. */
NNPAR_API nnpar_status nnpar_pass_expose(nnpar_context *ctx, const nnpar_graph *graph,
                                         const char *const *names, size_t count, nnpar_graph **out);

/* A proven cause to work around, taken from a comparison's finding. */
typedef struct nnpar_fix {
    size_t size;
    const char *output; /* the faulty node's first output, or the name of a graph's input */
    const char *cause;  /* such as "resize.coordinates" */
    /* For a cause at an input: `cause.numbers` of the JSON report. */
    const double *numbers;
    size_t number_count;
    /* For a cause at an input: its `transform` in the report's `input_fixes`, or "" if it has none
     * there. It is used to detect that the fix is already applied. If NULL, the fix counts as
     * applied if the graph records the same cause and numbers. */
    const char *compared_transform;
} nnpar_fix;

/* Returns whether a rewrite exists for `cause` at `node` (NULL for a graph input). The rewrite may
 * still be inapplicable, for example because of a dynamic dimension. */
NNPAR_API int nnpar_cause_has_fix(const char *cause, const nnpar_node *node);

/* Returns the input graph of the pass that created `graph`, or NULL. */
NNPAR_API const nnpar_graph *nnpar_graph_source(const nnpar_graph *graph);

/* Return the corresponding node or value of the source graph, or NULL if the pass added it. */
NNPAR_API const nnpar_node *nnpar_node_source(const nnpar_node *node);
NNPAR_API const nnpar_value *nnpar_value_source(const nnpar_value *value);

/* Returns the axis of the source value that corresponds to `axis` of `value`. */
NNPAR_API size_t nnpar_value_source_axis(const nnpar_value *value, size_t axis);

typedef enum nnpar_note_kind {
    NNPAR_NOTE_CHANGE = 0,    /* a change that the pass made */
    NNPAR_NOTE_LEFT = 1,      /* a change that it could not make, and the reason */
    NNPAR_NOTE_AXES = 2,      /* a node's axes or per-axis operands, before and after */
    NNPAR_NOTE_TRANSPOSE = 3, /* a Transpose that remains, and why */
    NNPAR_NOTE_PORT = 4       /* an input or output that changed */
} nnpar_note_kind;

typedef struct nnpar_note {
    size_t size;
    nnpar_note_kind kind;
    const nnpar_node *node; /* of the source graph; may be NULL */
    const char *text;
} nnpar_note;

/* The notes of the pass that created this graph. An out-of-range index returns NULL. */
NNPAR_API size_t nnpar_graph_note_count(const nnpar_graph *graph);
NNPAR_API const nnpar_note *nnpar_graph_note(const nnpar_graph *graph, size_t index);

#ifdef __cplusplus
}
#endif

#endif
