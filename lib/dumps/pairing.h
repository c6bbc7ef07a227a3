/* Pairs a dump's tensors with a graph's values by name. */
#ifndef NP_DUMPS_PAIRING_H
#define NP_DUMPS_PAIRING_H

#include "dumps/container/dump.h"
#include "graph/lineage.h"

/* In a name table, marks a name that occurs more than once. */
constexpr size_t NP_AMBIGUOUS = NP_NONE - 1;

/* The evidence for a pair. lib/compare/pairing sets those after NP_BY_HINT. */
typedef enum np_pairing_method {
    NP_BY_NAME,
    NP_BY_MAP,
    NP_BY_HINT,       /* the name of a possibly rewritten tensor; the data must confirm it */
    NP_BY_VALUE,      /* the data equals the reference value */
    NP_BY_CONSUMERS,  /* the data differs, but downstream tensors are computed from it */
    NP_BY_SIMILARITY, /* the tensor and the value are mutual nearest neighbors */
    NP_BY_FUSION,     /* the tensor is the input of an activation that is fused elsewhere */
    NP_BY_POSITION,   /* a positional name, such as output_0 */
    NP_BY_SHAPE,      /* the only remaining candidate with that shape */
    NP_PAIRING_METHOD_COUNT
} np_pairing_method;

/* Converts a dumped tensor to the model's axis order. */
typedef struct np_axis_order {
    np_permutation permutation; /* of the dumped tensor's non-unit axes */
    np_shape shape;             /* of the value; the permuted tensor is reshaped to it */
} np_axis_order;

typedef struct np_pairing {
    np_arena arena;
    size_t *item_of_value; /* NP_NONE if unpaired */
    size_t *value_of_item;
    bool *ambiguous;    /* by item: unpaired because its name is not unique on one side */
    bool *is_near_copy; /* by item: it is far nearer to the value of another item than to its own */
    bool *is_duplicate; /* by item: unpaired, but an exact copy of one that is paired */
    np_pairing_method *method; /* by item */
    size_t *alternative_value; /* by item: another value that matches equally well, or NP_NONE */
    bool *superseded;          /* by item: unpaired, since another item is a later form of it */
    bool *is_constant; /* by item: unpaired, and one of the target's weights or shape constants */
    /* By item: NULL unless its layout is neither the model's nor channels-last. */
    const np_axis_order **axis_order;
    bool *reads_channels_last; /* by item: converted to channels-last after `axis_order` */
    bool *has_integer_alias;   /* by value: the dump has an 8-bit form of it */
    bool has_integer_aliases; /* implies a quantized target, even if the paired tensors are float */
    bool has_quantizer_names; /* a name has a quantizer's suffix that its value's name lacks */
    const char *map_warning;  /* may be NULL */
    bool unconfirmed;         /* there is little evidence that the dump belongs to this model */
    bool matches_interface;   /* `unconfirmed`, but it has the shapes of the model's outputs */
} np_pairing;

static inline void np_pairing_clear(np_pairing *pairing)
{
    np_arena_clear(&pairing->arena);
}

static inline void np_pair_item(np_pairing *pairing, size_t item, size_t value,
                                np_pairing_method basis)
{
    pairing->value_of_item[item] = value;
    pairing->item_of_value[value] = item;
    pairing->method[item] = basis;
}

static inline void np_unpair_item(np_pairing *pairing, size_t item)
{
    pairing->item_of_value[pairing->value_of_item[item]] = NP_NONE;
    pairing->value_of_item[item] = NP_NONE;
    pairing->alternative_value[item] = NP_NONE;
}

static inline void np_supersede_item(np_pairing *pairing, size_t item)
{
    np_unpair_item(pairing, item);
    pairing->superseded[item] = true;
}

static inline bool np_is_item_available(const np_pairing *pairing, size_t item)
{
    return pairing->value_of_item[item] == NP_NONE && !pairing->superseded[item] &&
           !pairing->is_constant[item];
}

/* The last step of np_pair_by_name(): pairs the aliases that a quantizer created. */
nnpar_status np_pair_quantizer_aliases(nnpar_context *ctx, const nnpar_graph *graph,
                                       const nnpar_dump *dump, np_pairing *pairing);

/* The first step of np_pair_by_name(): applies the dump's name map. */
nnpar_status np_pair_by_map(nnpar_context *ctx, const nnpar_graph *graph, const nnpar_dump *dump,
                            np_pairing *pairing);

/* Tries the name map, then value names, then node names, in increasingly loose forms. A pair
 * requires a unique name on both sides. `pairing` must be zeroed; clear it also after a failure. */
nnpar_status np_pair_by_name(nnpar_context *ctx, const nnpar_graph *graph, const nnpar_dump *dump,
                             np_pairing *pairing);

#endif
