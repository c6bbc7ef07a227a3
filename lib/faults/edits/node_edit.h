/* Single edits of a node, which are generated from its operator's attributes and operands. */
#ifndef NP_FAULTS_EDITS_NODE_EDIT_H
#define NP_FAULTS_EDITS_NODE_EDIT_H

#include "faults/hypothesis.h"

static constexpr size_t NP_MAX_EDIT_NAME_SIZE = 40;
static constexpr size_t NP_MAX_EDIT_LIST_LENGTH = 2 * (size_t)NNPAR_MAX_RANK;

/* An iterator over np_op.attributes. Initialize `remaining` with that string. */
typedef struct np_attribute_spec {
    const char *remaining;
    char name[NP_MAX_EDIT_NAME_SIZE];
    char type; /* the letter of np_op.attributes */
} np_attribute_spec;

/* Advances to the next attribute. Returns false at the end. */
bool np_read_attribute_spec(np_attribute_spec *spec);

typedef enum np_node_edit_type {
    NP_EDIT_NOTHING,
    NP_EDIT_SET_INT,    /* attribute `name` to ints[0] */
    NP_EDIT_SET_INTS,   /* attribute `name` to `ints` */
    NP_EDIT_SET_FLOAT,  /* attribute `name` to `value`, or to the fit parameter */
    NP_EDIT_SET_STRING, /* attribute `name` to `text` */
    NP_EDIT_REMOVE_ATTRIBUTE,
    NP_EDIT_SET_INT_INPUT,   /* the elements of `input` to `ints` */
    NP_EDIT_SET_FLOAT_INPUT, /* the only element of `input` to the fit parameter */
    NP_EDIT_REMOVE_INPUT,
    NP_EDIT_SWAP_INPUTS,  /* `input` and `other_input` */
    NP_EDIT_REWIRE_INPUT, /* `input` to the hypothesis's extra operand */
    NP_EDIT_SET_OPERATOR  /* to `name`, with the attributes that it knows */
} np_node_edit_type;

/* The settings of a hypothesis that edits its node. */
typedef struct np_node_edit {
    np_node_edit_type type;
    char name[NP_MAX_EDIT_NAME_SIZE];
    char text[NP_MAX_EDIT_NAME_SIZE];
    int64_t ints[NP_MAX_EDIT_LIST_LENGTH];
    size_t int_count;
    float value;
    float model_value; /* for the description of a fit */
    size_t input;
    size_t other_input;
} np_node_edit;

np_hypothesis_callback np_run_node_edit;

/* Prepares the edited node as a nested call. `query` may be NULL. */
nnpar_status np_prepare_node_edit(np_patched_call *patched, const np_node_edit *edit,
                                  np_attribute_query *query, np_call *edited);

typedef struct np_edit_generator {
    const np_call *call; /* prepared, with its tensors */
    np_fault_hypothesis_list *list;
    const np_value_info *infos; /* by value, from shape inference */
    bool may_change_shape;      /* the dumped tensor has another shape than the model's */
    bool is_exhaustive;         /* also lists numerous edits that the catalog mostly covers */
} np_edit_generator;

/* Adds a hypothesis if the edited node is valid and its outputs have the same dtypes and, unless
 * they may change, the same shapes. Returns whether it was added. */
bool np_add_node_edit(const np_edit_generator *generator, np_cause_kind kind,
                      const np_node_edit *edit, const char *format, ...) NP_PRINTF(4);

static inline bool np_is_data_operand(const np_edit_generator *generator, size_t input)
{
    const nnpar_value *value = generator->call->node->inputs[input];
    return value && generator->infos[value->index].origin == NP_FROM_DATA;
}

/* Returns false for a node with subgraphs, a custom operator, or a layout adapter. */
bool np_can_edit_node(const np_call *call);

void np_generate_attribute_edits(const np_edit_generator *generator);
void np_generate_encoding_edits(const np_edit_generator *generator);
void np_generate_operator_edits(const np_edit_generator *generator);
void np_generate_operand_edits(const np_edit_generator *generator);

/* Adds the hypothesis that the node reads `source` as its `input`, which has the same shape. */
void np_add_rewired_operand(const np_edit_generator *generator, size_t input,
                            const nnpar_value *source);

/* For a node that reads a sum, adds the hypothesis that the sum's input `addend` bypasses it. */
void np_add_late_addend(const np_edit_generator *generator, size_t addend);

#endif
