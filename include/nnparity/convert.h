/*
 * Converts a model by running passes (passes.h) in a fixed order, and checks equivalence.
 *
 * The check runs both models on varied inputs. It is empirical, not a formal proof.
 *
 * Create a feed for the graph, convert, check the equivalence, and save the graph. The graph is
 * borrowed from the conversion, which threads may read concurrently.
 */
#ifndef NNPARITY_CONVERT_H
#define NNPARITY_CONVERT_H

#include <nnparity/passes.h>
#include <nnparity/runner.h>
#include <nnparity/targets.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct nnpar_conversion nnpar_conversion;

/* Bit flags. */
enum {
    NNPAR_CONVERT_FOLD = 1,
    NNPAR_CONVERT_LAYOUT = 2,      /* to the options' `layout` */
    NNPAR_CONVERT_EXPOSE_ALL = 4,  /* every layer becomes an output */
    NNPAR_CONVERT_REMAINDER = 8,   /* also creates the model downstream of `ends` */
    NNPAR_CONVERT_APPROXIMATE = 16 /* allows inexact rewrites if no exact one applies */
};

typedef struct nnpar_convert_options {
    size_t size;
    unsigned flags;
    nnpar_layout layout;
    nnpar_tier tier; /* used by the equivalence check */
    /* Names of nodes or tensors. */
    const char *const *starts;
    size_t start_count;
    const char *const *ends;
    size_t end_count;
    const char *const *exposed;
    size_t exposed_count;
    const nnpar_fix *const *fixes; /* proven causes to work around */
    size_t fix_count;
    /* May be NULL. The model is folded and rewritten for it, and a dynamic batch becomes 1. */
    const nnpar_profile *profile;
    /* May be NULL. Rewrites of the faulty nodes are then tested on this engine, even if no cause is
     * proven, and only those that remove a fault are kept. The call destroys the runner. */
    const nnpar_runner *runner;
    /* For the comparisons with `runner`, as in nnpar_compare_options. */
    const char *precision;
    double min_sqnr_db;
    /* The opset of the default domain in the result, from 11; 0 keeps it. Nodes are edited or
     * decomposed. An opset can be raised up to 21. It must not exceed the profile's limit. */
    int64_t opset;
} nnpar_convert_options;

/* Ordered from best to worst. */
typedef enum nnpar_equivalence {
    NNPAR_EQUIVALENT = 0,
    NNPAR_EQUIVALENCE_UNCHECKED = 1, /* no difference found, but some nodes could not run */
    NNPAR_NOT_EQUIVALENT = 2
} nnpar_equivalence;

/* The difference between one converted output and the original, over all trials. */
typedef struct nnpar_output_difference {
    size_t size;
    const char *name;
    nnpar_equivalence equivalence;
    size_t trials;
    /* The number of trials that differed only because rounding flipped a discrete result, such as
     * an ArgMax index or a quantized value. They contribute only to `tipped_relative`. */
    size_t tipped;
    double max_abs;
    double relative;        /* maximum of error norm / norm of the original output */
    double tipped_relative; /* infinite if the shape changed */
} nnpar_output_difference;

/* Converts the feed's graph. Shapes selected with nnpar_feed_set_shape() become static. The feed's
 * tensors, if any, are among the inputs of the check. A non-equivalent result is not a failure:
 * call nnpar_conversion_equivalence() before using it. */
NNPAR_API nnpar_status nnpar_convert(nnpar_context *ctx, const nnpar_feed *feed,
                                     const nnpar_convert_options *options, nnpar_conversion **out);
NNPAR_API void nnpar_conversion_free(nnpar_conversion *conversion);

NNPAR_API nnpar_equivalence nnpar_conversion_equivalence(const nnpar_conversion *conversion);

/* Returns whether the result differs although the exact rewrites alone are equivalent. The
 * differences are then the measured error of NNPAR_CONVERT_APPROXIMATE. */
NNPAR_API int nnpar_conversion_is_approximate(const nnpar_conversion *conversion);

/* Returns the number of profile errors, and of the runner's faults, that no rewrite could remove.
 * Each has a note. */
NNPAR_API size_t nnpar_conversion_errors_left(const nnpar_conversion *conversion);

/* These return borrowed pointers. The remainder is NULL unless requested, and its notes and outputs
 * follow those of the graph. An out-of-range index returns NULL. */
NNPAR_API const nnpar_graph *nnpar_conversion_graph(const nnpar_conversion *conversion);
NNPAR_API const nnpar_graph *nnpar_conversion_remainder(const nnpar_conversion *conversion);
NNPAR_API const nnpar_note *nnpar_conversion_note(const nnpar_conversion *conversion, size_t index);
NNPAR_API const nnpar_output_difference *
nnpar_conversion_difference(const nnpar_conversion *conversion, size_t index);

/* Fails if writing to `path` would overwrite the graph's source file or its external data, also
 * through a link. */
NNPAR_API nnpar_status nnpar_graph_guard_path(nnpar_context *ctx, const nnpar_graph *graph,
                                              const char *path);

/* Fills each unset input of `to` with the corresponding tensor of `from`, transposed as needed. One
 * feed's graph must have been derived from the other's by passes. */
NNPAR_API nnpar_status nnpar_feed_carry(nnpar_context *ctx, const nnpar_feed *from, nnpar_feed *to);

/* Returns the value of `graph` that corresponds to `source` in its source graph, or NULL. If there
 * are several, prefers a channels-last one. */
NNPAR_API const nnpar_value *nnpar_graph_find_holder(const nnpar_graph *graph,
                                                     const nnpar_value *source);

/* Transposes the tensor of a value in a translated graph to dump layout: channels-last if the value
 * is channels-last, and otherwise the source layout. Other permutations are internal to the pass.
 */
NNPAR_API nnpar_status nnpar_value_arrange_for_dump(nnpar_context *ctx, const nnpar_value *value,
                                                    const nnpar_tensor *tensor, nnpar_tensor **out);

#ifdef __cplusplus
}
#endif

#endif
