/* Declares the internal types and functions of the reproducer search. See reduce.c. */
#ifndef NP_JOBS_REDUCE_REDUCE_H
#define NP_JOBS_REDUCE_REDUCE_H

#include "jobs/live/engine.h"
#include "transform/verify/partial_run.h"

#include <nnparity/reduce.h>

constexpr size_t NP_MAX_DIM_MAPPINGS = 48;

/* Maps original to reduced dimension sizes. Equal sizes stay equal, so shapes stay compatible. */
typedef struct np_dim_map {
    int64_t from[NP_MAX_DIM_MAPPINGS];
    int64_t to[NP_MAX_DIM_MAPPINGS];
    size_t count;
} np_dim_map;

typedef struct np_input_distribution {
    double amplitude; /* of the inputs; 0 keeps the original data */
    bool is_positive;
} np_input_distribution;

/* The nodes to extract from a model, and the distribution and sizes of their data. */
typedef struct np_region_spec {
    const np_analysis *analysis;
    nnpar_tensor *const *values; /* from the reference run */
    bool *members;               /* indexed by node */
    np_input_distribution distribution;
    np_dim_map dim_map;
    /* The node indices within which the members lie. np_build_reproducer_candidate() sets them. */
    size_t member_start;
    size_t member_end;
} np_region_spec;

/* A model built from a region, with its outputs. Zero-initialized means empty. */
typedef struct np_reproducer_candidate {
    nnpar_graph *graph;
    np_partial_run reference; /* retains the inputs and all computed tensors */
    np_engine_outputs predicted;
    np_engine_outputs observed;
    nnpar_comparison *comparison;     /* against the faulty outputs */
    size_t structural_constant_count; /* constants copied because they are operator parameters */
} np_reproducer_candidate;

struct nnpar_reproducer {
    nnpar_comparison *comparison; /* of the original */
    np_reproducer_candidate candidate;
    nnpar_confirmation confirmation;
    const char *unconfirmed_reason; /* why it is unconfirmed */
    const char *engine;             /* see nnpar_runner; may be NULL */
    /* Of a converted model; each may be NULL. */
    const char *converted_format;
    const char *converter; /* the producer that the file records */
    bool keeps_data;
    size_t run_count;
};

/* model.c: builds and runs the model, and adds its dimension sizes to the region's map. The caller
 * clears `out`, even on failure. */
nnpar_status np_build_reproducer_candidate(nnpar_context *ctx, np_region_spec *region,
                                           nnpar_tier tier, np_reproducer_candidate *out);

/* True if a reflect Pad is not smaller than its axis. Reducing dimensions can cause this, and
 * engines reject it. */
bool np_has_oversized_reflect_pad(np_reproducer_candidate *candidate);

/* result.c */
void np_reproducer_candidate_clear(np_reproducer_candidate *candidate);

/* data.c */

/* True if every consumer uses `value` as a parameter, such as a shape, an axis or a bound. */
bool np_is_structural_constant(const np_region_spec *region, const nnpar_value *value,
                               const nnpar_tensor *tensor);

/* Returns the first consumer of `value` in the region at or after `*position`, which starts as 0
 * and is advanced, or NULL. All consumers of a subgraph's value are in the region. */
const nnpar_node *np_get_next_region_consumer(const np_region_spec *region,
                                              const nnpar_value *value, size_t *position);

/* Creates the tensor that replaces `original` in the reproducer, in its nominal dtype. */
nnpar_status np_make_substitute_tensor(nnpar_context *ctx, np_region_spec *region,
                                       const nnpar_value *value, const nnpar_tensor *original,
                                       bool is_constant, bool is_structural, uint64_t seed,
                                       nnpar_tensor **out);

int64_t np_map_dim_size(np_dim_map *dim_map, int64_t length);

/* The values of a graph and its subgraphs from which conditions, shapes or indices are computed. */
typedef struct np_control_values {
    nnpar_context *ctx;
    np_arena *arena;
    np_name_table addresses;
    size_t count;
} np_control_values;

/* Set `ctx` and `arena` first. The caller clears `addresses`, even on failure. */
nnpar_status np_find_control_values(np_control_values *values, const nnpar_graph *graph);
bool np_is_control_value(const np_control_values *values, const nnpar_value *value);

/* Whether a constant of a subgraph is a scalar of its control flow or shape arithmetic. */
bool np_is_control_scalar(const np_region_spec *region, const np_control_values *values,
                          const nnpar_value *value, const nnpar_tensor *tensor);

/* Whether the attribute configures its operator, and so can't hold a table of data. */
bool np_is_structural_attribute(const nnpar_attribute *attribute);

/* indices.c */

/* Whether a few parameters describe the indices, so that they can't be a learned table. */
bool np_is_structural_index_table(const nnpar_tensor *indices);

/* If a node of the region uses `value` as indices, writes valid `indices` and returns true. */
bool np_synthesize_indices(np_region_spec *region, const nnpar_value *value,
                           const nnpar_tensor *original, uint64_t seed, nnpar_tensor *indices);

/* replay.c */

/* Whether the kind's hypotheses come from single edits or from values, and not from the catalog. */
bool np_is_inferred_cause(np_cause_kind kind);

/* Fills `predicted` for a candidate of `region`, if the proven hypothesis applies to it. */
nnpar_status np_predict_faulty_outputs(const np_finding_record *record,
                                       const np_region_spec *region,
                                       np_reproducer_candidate *candidate);

#endif
