/* Reads the trait `block`: the group of nodes that a parser recognizes as one layer. */
#include "targets/neighbors.h"
#include "targets/traits.h"

constexpr int max_block_length = 6; /* node count between two nodes of a block */

static bool is_rearrangement(const nnpar_node *node)
{
    return np_node_is_op(node, "Reshape") || np_node_is_op(node, "Transpose");
}

static const nnpar_node *get_sole_consumer(const nnpar_node *node)
{
    const nnpar_value *output = node ? np_node_get_first_output(node) : nullptr;
    return output ? np_get_sole_consumer(output) : nullptr;
}

/* Returns the first node from `node` onward that is not a Reshape or Transpose, or NULL. */
static const nnpar_node *skip_rearrangements(const nnpar_node *node)
{
    for (int step = 0; step < max_block_length && is_rearrangement(node); step++) {
        node = get_sole_consumer(node);
    }
    return node;
}

/* Whether `value` is the constant 0, 1, 2, ... of at least 4 elements. */
static bool is_bin_index_list(const np_analysis *analysis, const nnpar_value *value)
{
    const nnpar_tensor *bins =
        value ? np_get_known_value(&analysis->values[value->index]) : nullptr;
    bool matches = bins && bins->count >= 4 && np_dtype_is(bins->nominal, NP_FLOATING);
    for (size_t i = 0; matches && i < bins->count; i++) {
        matches = np_tensor_get_double(bins, i) == (double)i;
    }
    return matches;
}

/* The rearrangements before a Softmax over bins, whose result weighs the bins' indices. */
static bool is_in_box_distribution(const np_analysis *analysis, const nnpar_node *node)
{
    const nnpar_node *softmax = is_rearrangement(node) ? skip_rearrangements(node) : nullptr;
    const nnpar_node *sum = np_node_is_op(softmax, "Softmax")
                                ? skip_rearrangements(get_sole_consumer(softmax))
                                : nullptr;
    return sum && np_find_word("Conv MatMul Gemm Mul", sum->op_type) >= 0 &&
           (is_bin_index_list(analysis, nnpar_node_input(sum, 0)) ||
            is_bin_index_list(analysis, nnpar_node_input(sum, 1)));
}

/* Follows first inputs upstream through nodes of the types `skipped`, to a node of `op_type`. */
static bool has_ancestor(const nnpar_node *node, const char *skipped, const char *op_type)
{
    node = np_get_input_producer(node, 0);
    for (int step = 0; step < max_block_length && node && np_find_word(skipped, node->op_type) >= 0;
         step++) {
        node = np_get_input_producer(node,
                                     node->input_count == 3 ? 2 * np_node_is_op(node, "Where") : 0);
    }
    return np_node_is_op(node, op_type);
}

/* The product before a Softmax, or the one after it. */
static bool is_attention_product(const nnpar_node *node)
{
    static const char between[] = "Add Mul Div Where Reshape Cast Dropout Identity";
    if (!np_node_is_op(node, "MatMul")) {
        return false;
    }
    const nnpar_node *next = get_sole_consumer(node);
    for (int step = 0; step < max_block_length && next && np_find_word(between, next->op_type) >= 0;
         step++) {
        next = get_sole_consumer(next);
    }
    return np_node_is_op(next, "Softmax") || has_ancestor(node, between, "Softmax");
}

/* A ReduceL2, or the Expand of its result, by which a tensor is divided. */
static bool is_in_l2_norm(const nnpar_node *node)
{
    if (!np_node_is_op(node, "ReduceL2") &&
        !(np_node_is_op(node, "Expand") && has_ancestor(node, "Clip Max Add", "ReduceL2"))) {
        return false;
    }
    node = get_sole_consumer(node);
    for (int step = 0;
         step < max_block_length && node && np_find_word("Clip Max Add Expand", node->op_type) >= 0;
         step++) {
        node = get_sole_consumer(node);
    }
    return np_node_is_op(node, "Div");
}

/* `selector` is an input index or NP_FIRST_OUTPUT. The rank is unknown if there is no such value.
 */
static np_shape get_node_shape(const np_analysis *analysis, const nnpar_node *node, int selector)
{
    const np_value_info *info =
        np_get_subject_value_info(&(np_subject){.analysis = analysis, .node = node}, selector);
    return info ? info->shape : (np_shape){NP_UNKNOWN_RANK};
}

/* A Reshape to [batch, groups, rest] before an InstanceNormalization, or the Reshape back. */
static bool is_in_group_norm(const np_analysis *analysis, const nnpar_node *node)
{
    const nnpar_node *norm = np_find_consumer_of_type(node, "InstanceNormalization");
    norm = norm ? norm : np_get_input_producer(node, 0);
    const nnpar_node *first = np_get_input_producer(norm, 0);
    const nnpar_node *last = get_sole_consumer(norm);
    np_shape before = get_node_shape(analysis, first, 0);
    np_shape after = get_node_shape(analysis, last, NP_FIRST_OUTPUT);
    return (node == first || node == last) && np_node_is_op(norm, "InstanceNormalization") &&
           np_node_is_op(first, "Reshape") && np_node_is_op(last, "Reshape") &&
           get_node_shape(analysis, norm, 0).rank == 3 && before.rank > 0 &&
           np_are_shapes_equal(&before, &after);
}

/* A Slice of a channels-last image whose four subsampled parts are joined along the channels. */
static bool is_in_patch_merging(const np_analysis *analysis, const nnpar_node *node)
{
    const nnpar_node *next = node;
    const nnpar_node *first = node;
    for (int step = 0; step < max_block_length && np_node_is_op(next, "Slice"); step++) {
        const nnpar_node *slice = np_find_consumer_of_type(next, "Slice");
        next = slice ? slice : np_find_consumer_of_type(next, "Concat");
    }
    for (int step = 0;
         step < max_block_length && np_node_is_op(np_get_input_producer(first, 0), "Slice");
         step++) {
        first = np_get_input_producer(first, 0);
    }
    np_shape x = get_node_shape(analysis, first, 0);
    np_shape y = get_node_shape(analysis, next, NP_FIRST_OUTPUT);
    bool matches = next != node && np_node_is_op(next, "Concat") && next->input_count == 4 &&
                   x.rank == 4 && y.rank == 4 && x.dims[3] > 0 && y.dims[3] / 4 == x.dims[3];
    for (int axis = 1; matches && axis < 3; axis++) {
        matches = !np_dim_is_known(x.dims[axis]) || y.dims[axis] == x.dims[axis] / 2;
    }
    return matches;
}

void np_read_block(np_subject *s, int, np_trait_value *out)
{
    const nnpar_node *node = s->node;
    if (is_in_box_distribution(s->analysis, node)) {
        out->word = "box-distribution";
    } else if (is_in_group_norm(s->analysis, node)) {
        out->word = "group-norm";
    } else if (is_in_patch_merging(s->analysis, node)) {
        out->word = "patch-merging";
    } else if (is_attention_product(node)) {
        out->word = "attention";
    } else {
        out->word = is_in_l2_norm(node) ? "l2-norm" : "none";
    }
}
