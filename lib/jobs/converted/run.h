/* The state of a converted graph that is run as a target. A "counterpart" is the value of the
 * original model that a converted value corresponds to. */
#ifndef NP_JOBS_CONVERTED_RUN_H
#define NP_JOBS_CONVERTED_RUN_H

#include "analysis/shape_inference.h"
#include "dumps/layer_sources.h"
#include "jobs/converted/converted.h"
#include "kernels/metrics.h"

#include <nnparity/provenance.h>

#include <string.h>

typedef struct np_converted_value {
    const char *dump_name;          /* NULL unless the value is listed in the dump */
    const nnpar_value *counterpart; /* by provenance or topology; else the comparison pairs it */
    const np_dump_scales *scales;   /* NULL unless it is quantized */
    const char *axis_roles;         /* of the counterpart; see NNPAR_LAYER_SOURCE_AXES */
    const char *unconfirmed_note;
    const char *problem;   /* why its producer failed to run */
    bool has_overflow;     /* of its layer's accumulator */
    bool is_unconfirmed;   /* its region has an unconfirmed layer or an overflow */
    bool needs_real_input; /* to decide what `unconfirmed_note` describes */
    bool is_exposed;       /* the file outputs it, or a copy of it */
    bool is_merged;        /* a revision unlisted one of its operands */
} np_converted_value;

/* Where the converted graph receives a tensor of the model. */
typedef struct np_converted_input {
    const nnpar_value *fed_value;
    const nnpar_value *layer_value; /* the input layer's output, which may be quantized */
    const nnpar_value *counterpart;
    const nnpar_attribute *mean; /* see NNPAR_INPUT_MEAN; may be NULL */
    const nnpar_attribute *deviation;
} np_converted_input;

struct np_converted_run {
    np_converted_request request;
    nnpar_context *ctx;
    np_arena arena;
    const nnpar_graph *model;
    nnpar_graph *graph;
    np_analysis analysis;       /* of `graph` */
    np_analysis model_analysis; /* with the shapes of the request's feed */
    np_name_table model_nodes;  /* by name */
    np_converted_value *values;
    np_converted_input *inputs; /* one for each input of `graph` */
    bool has_provenance;        /* its layers name the model's nodes */
    size_t source_count;
    size_t unknown_source_count; /* of those that the model lacks */
    bool is_partial;
    bool tests_only_unconfirmed; /* the dump's other layers only supply operands */
    bool keeps_outputs;          /* even those that are not listed */
    bool is_input_generated;
    const nnpar_value *calibrated_input; /* see np_converted_record */
    np_range calibrated_range;
    double input_gain;     /* of a generated input, relative to its calibrated range */
    size_t overflow_count; /* of layers */
    /* Where the inputs could be assigned or permuted in several ways, each choice takes a digit of
     * the variant's index, and multiplies the count. */
    size_t remaining_variant_digits;
    size_t variant_count;
    nnpar_feed *feed; /* of the model */
    nnpar_feed *converted_feed;
    nnpar_tensor **tensors; /* by converted value; NULL unless the run is resident */
    nnpar_dump *dump;
};

/* run.c */

/* Analyzes `graph`, and relates its inputs to the model's. Free `*out` even on failure. */
nnpar_status np_create_converted_run(const np_converted_request *request, const nnpar_graph *graph,
                                     size_t variant_index, np_converted_run **out);

static inline void np_cleanup_converted_run(np_converted_run **run)
{
    np_free_converted_run(*run);
}

/* Sets `tensors` of the listed values and the outputs, unless they are still resident. */
nnpar_status np_compute_converted_tensors(np_converted_run *run);

/* Returns a computed tensor, dequantized if it has scales. */
nnpar_status np_read_real_values(np_converted_run *run, const nnpar_value *value,
                                 nnpar_tensor **out);

/* Runs `converted_feed`, and creates `dump` from the listed values that could be computed. */
nnpar_status np_create_layer_dump(np_converted_run *run);

/* Compares without logging. `*out` is NULL if there is nothing to compare. */
nnpar_status np_compare_quietly(np_converted_run *run, bool searches_causes,
                                nnpar_comparison **out);

/* Returns the converted value of a dumped tensor, or NULL. */
const nnpar_value *np_find_listed_value(const np_converted_run *run, const char *dump_name);

/* layers.c */

static inline bool np_is_skipped_layer(const nnpar_node *node)
{
    return node && strcmp(node->domain, NNPAR_SKIPPED_DOMAIN) == 0;
}

/* In any domain: before opset 21, ONNX Runtime uses its own for 4 and 16 bits. */
static inline bool np_is_dequantize_node(const nnpar_node *node)
{
    return node && strcmp(node->op_type, "DequantizeLinear") == 0;
}

static inline bool np_is_preprocessing_layer(const nnpar_node *node)
{
    return nnpar_node_find_attribute(node, NNPAR_LAYER_PREPROCESSES) != nullptr;
}

/* Returns the attribute if `node`, which may be NULL, has it with that type and a value. */
const nnpar_attribute *np_find_layer_attribute(const nnpar_node *node, const char *name,
                                               nnpar_attribute_type type);

/* The vendor's name of the node's layer, or else the node's label. */
const char *np_get_layer_name(const nnpar_node *node);

/* Returns the output of the layer that `node` belongs to. */
const nnpar_value *np_find_layer_output_value(const nnpar_node *node);

/* Sets the `scales` of every quantized value. */
nnpar_status np_read_declared_scales(np_converted_run *run);

/* Returns the lowest and the highest integer of a quantized value. */
np_range np_get_level_range(const np_dump_scales *scales);

/* Returns the quantized form of a float value if the graph has one, and else `value`. */
const nnpar_value *np_find_quantized_form(const np_converted_run *run, const nnpar_value *value);

/* Counts a dynamic batch as 1. The result is negative if it is unknown. */
int64_t np_count_sample_elements(const np_analysis *analysis, const nnpar_value *value);

/* Sets `dump_name` and `counterpart` of the values that are layers. */
nnpar_status np_list_converted_layers(np_converted_run *run);

/* sources.c */

/* Returns whether a model script or an optimizer added the node's layer. */
bool np_is_inserted_layer_node(const nnpar_node *node);

/* Returns the model's node with that name, or else the producer of that tensor, or NULL. */
const nnpar_node *np_find_source_node(const np_converted_run *run, const char *name);

/* Sets the counterparts that the layers' sources give, and unlists the layers that have none. */
nnpar_status np_pair_by_provenance(np_converted_run *run);

/* Returns whether the model has most of the nodes that the file names, but lacks many. */
bool np_is_from_other_export(const np_converted_run *run);

/* Splits the last axis of a dumped shape by the value's `axis_roles`. Returns false unless the
 * counterpart has an axis of groups. `order` then permutes `split` to the counterpart's shape. */
bool np_find_group_split(const np_converted_run *run, const nnpar_value *value,
                         const np_shape *dumped, np_shape *split, np_permutation *order);

/* inputs.c */

nnpar_status np_pair_converted_inputs(np_converted_run *run);

/* Returns a digit below `count`. */
size_t np_choose_variant(np_converted_run *run, size_t count);

/* feeds.c */

/* Free `*out` even on failure. */
nnpar_status np_copy_feed(nnpar_context *ctx, const nnpar_feed *source, nnpar_feed **out);

/* Creates `feed` and `converted_feed`. */
nnpar_status np_create_converted_feeds(np_converted_run *run);

/* Rounds real values to a quantized tensor's dtype. */
nnpar_status np_quantize_with_scales(nnpar_context *ctx, const np_dump_scales *scales,
                                     const nnpar_tensor *real, nnpar_tensor **out);

/* generated_input.c: generates the inputs that `run->feed` lacks. */
nnpar_status np_generate_missing_inputs(np_converted_run *run);

/* file_numerics.c: `*out` is NULL unless the weights and scales determine the scheme. */
nnpar_status np_read_file_precision(np_converted_run *run, const char **out);

/* region.c */

/* The pairs of a comparison, and the nodes between them in both graphs. */
typedef struct np_pair_index {
    np_converted_run *run;
    np_arena arena;
    const np_layer_record **model_records; /* by the model's value */
    const np_layer_record **converted_records;
    const nnpar_value **converted_values; /* by the model's value */
    size_t *visits[2];                    /* by value: the last search that reached it */
    const nnpar_value **queues[2];
    size_t search;
    np_analysis constants[2]; /* with decoded weights; created on demand */
} np_pair_index;

/* Valid until the next search in the same graph. */
typedef struct np_layer_region {
    const nnpar_value *const *values;   /* the layer's own first; the others precede it */
    size_t computed_count;              /* of `values` */
    const nnpar_value *const *operands; /* paired values and graph inputs */
    size_t operand_count;
} np_layer_region;

nnpar_status np_index_pairs(np_converted_run *run, const nnpar_comparison *comparison,
                            np_pair_index *index);

static inline void np_clear_pair_index(np_pair_index *index)
{
    np_analysis_clear(&index->constants[0]);
    np_analysis_clear(&index->constants[1]);
    np_arena_clear(&index->arena);
}

np_layer_region np_find_model_region(np_pair_index *index, const np_layer_record *record);
np_layer_region np_find_converted_region(np_pair_index *index, const np_layer_record *record);
/* `end` is a converted value, which need not be paired. */
np_layer_region np_find_upstream_region(np_pair_index *index, const nnpar_value *end);

/* Returns the first node of the layer in the converted graph that has this attribute, or NULL. */
const nnpar_node *np_find_marked_node(np_pair_index *index, const np_layer_record *record,
                                      const char *attribute_name);

/* outputs.c */

/* Sets `is_exposed`, and pairs each unpaired output of the file that changes a model's output. */
nnpar_status np_revise_output_pairs(np_pair_index *index, bool *is_revised);

/* Marks as missing the model's outputs that a host cannot get from the file's outputs. */
nnpar_status np_mark_lost_outputs(np_pair_index *index, nnpar_comparison *comparison,
                                  const nnpar_value **first_lost);

nnpar_status np_warn_about_output_order(const np_pair_index *index, nnpar_comparison *comparison);

/* parameters.c */

typedef struct np_parameter_difference {
    const char *name; /* a plural noun, such as "weights"; NULL if none differs */
    bool is_numeric;  /* stored values differ, not attributes or operators */
    bool is_certain;  /* no folding or reordering by a converter could cause it */
} np_parameter_difference;

/* Returns the largest quantization step, relative to their root mean square, of the layer's
 * constants that are not a weighted node's. It is 0 if none is quantized. */
nnpar_status np_measure_constant_rounding(np_pair_index *index, const np_layer_record *record,
                                          double *out);

/* Compares the stored weights and attributes of a paired layer. */
nnpar_status np_compare_parameters(np_pair_index *index, const np_layer_record *record,
                                   np_parameter_difference *difference);

/* layer_probe.c */

/* A difference that cannot be decided sets the value's `unconfirmed_note` instead. */
nnpar_status np_add_parameter_findings(np_pair_index *index, nnpar_comparison *comparison);

/* readings.c */
size_t np_count_unconfirmed_layers(const nnpar_graph *graph);
/* Returns the name of the first of them, or NULL. */
const char *np_find_unconfirmed_layer(const nnpar_graph *graph);

#endif
