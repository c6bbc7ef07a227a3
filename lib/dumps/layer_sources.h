/* Selects the ONNX tensor that a vendor's layer holds, from the nodes that it records. Both
 * libraries need this, for dumps and for converted files, so it uses only the public headers. */
#ifndef NP_DUMPS_LAYER_SOURCES_H
#define NP_DUMPS_LAYER_SOURCES_H

#include <nnparity/graph.h>

#include <string.h>

static inline bool np_has_op_type(const nnpar_node *node, const char *op_type)
{
    return node && strcmp(nnpar_node_op_type(node), op_type) == 0;
}

static inline bool np_is_reshaping_node(const nnpar_node *node)
{
    static const char *const types[] = {"Flatten", "Identity",  "Reshape",
                                        "Squeeze", "Transpose", "Unsqueeze"};
    for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
        if (np_has_op_type(node, types[i])) {
            return true;
        }
    }
    return false;
}

typedef struct np_layer_source {
    const nnpar_node *node; /* NULL for none */
    size_t node_index;      /* in the graph */
    size_t list_index;      /* among the layer's sources */
} np_layer_source;

typedef struct np_source_candidates {
    np_layer_source computing; /* the last that does more than reshape */
    np_layer_source last;
} np_source_candidates;

static inline void np_add_source_candidate(np_source_candidates *candidates, np_layer_source source)
{
    if (!candidates->last.node || source.node_index > candidates->last.node_index) {
        candidates->last = source;
    }
    if (!np_is_reshaping_node(source.node) &&
        (!candidates->computing.node || source.node_index > candidates->computing.node_index)) {
        candidates->computing = source;
    }
}

/* Reshaping nodes are listed under a layer, but usually not applied to its output. The flags say
 * whether the layer's shape fits each candidate's output. */
static inline np_layer_source np_select_layer_source(const np_source_candidates *candidates,
                                                     bool fits_computing, bool fits_last)
{
    /* A node between two Transposes has an axis order of its own, even if its shape fits. */
    const nnpar_node *computing = candidates->computing.node;
    const nnpar_value *operand = computing ? nnpar_node_input(computing, 0) : nullptr;
    bool is_transposed = operand && np_has_op_type(nnpar_value_producer(operand), "Transpose") &&
                         np_has_op_type(candidates->last.node, "Transpose");
    return fits_last && (!fits_computing || is_transposed) ? candidates->last
                                                           : candidates->computing;
}

/* The axes of a layer's NHWC array, once its channels are split into groups. */
typedef enum np_axis_role {
    NP_AXIS_ROLE_BATCH,
    NP_AXIS_ROLE_HEIGHT,
    NP_AXIS_ROLE_WIDTH,
    NP_AXIS_ROLE_GROUPS,
    NP_AXIS_ROLE_CHANNELS,
    NP_AXIS_ROLE_COUNT
} np_axis_role;

/* Returns NP_AXIS_ROLE_COUNT if the `length` bytes at `name` are no role. */
static inline np_axis_role np_parse_axis_role(const char *name, size_t length)
{
    static const char *const names[NP_AXIS_ROLE_COUNT] = {"batch", "height", "width", "groups",
                                                          "channels"};
    np_axis_role role = 0;
    while (role < NP_AXIS_ROLE_COUNT &&
           (strlen(names[role]) != length || memcmp(names[role], name, length) != 0)) {
        role++;
    }
    return role;
}

/* Sets the length of each role from the ONNX tensor's `rank` axes. Returns false unless it has
 * groups, and holds the same elements as the array. The batch is the array's. */
static inline bool np_split_groups(const np_axis_role *roles, const int64_t *dims, size_t rank,
                                   const int64_t array_dims[4], int64_t lengths[NP_AXIS_ROLE_COUNT])
{
    unsigned seen = 0;
    for (np_axis_role role = 0; role < NP_AXIS_ROLE_COUNT; role++) {
        lengths[role] = 1;
    }
    for (size_t axis = 0; axis < rank; axis++) {
        np_axis_role role = roles[axis];
        if (role == NP_AXIS_ROLE_COUNT || (seen & 1U << role) ||
            (role == NP_AXIS_ROLE_BATCH) != (axis == 0)) {
            return false;
        }
        seen |= 1U << role;
        lengths[role] = axis == 0 ? array_dims[0] : dims[axis];
    }
    int64_t group_count = lengths[NP_AXIS_ROLE_GROUPS];
    return (seen & 1U << NP_AXIS_ROLE_GROUPS) && group_count > 0 &&
           array_dims[3] % group_count == 0 &&
           array_dims[3] / group_count == lengths[NP_AXIS_ROLE_CHANNELS] &&
           array_dims[1] == lengths[NP_AXIS_ROLE_HEIGHT] &&
           array_dims[2] == lengths[NP_AXIS_ROLE_WIDTH];
}

#endif
