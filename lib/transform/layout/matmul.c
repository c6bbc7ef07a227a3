/* Propagates an axis order through matrix products. */
#include "kernels/data_movement.h"
#include "transform/layout/layout.h"

/* The size assumed for a dynamic dimension when comparing element counts. */
static constexpr int assumed_dim_size = 1024;

static bool is_product_with_weights(const np_layout *layout, const nnpar_node *node,
                                    const nnpar_value *matrix)
{
    if ((!np_node_has_flag(node, NP_MATRIX_PRODUCT)) || !layout->analysis.nodes[node->index].op) {
        return false;
    }
    const nnpar_attribute *transposed = nnpar_node_find_attribute(node, "transA");
    const nnpar_value *bias = nnpar_node_input(node, 2);
    const nnpar_value *weights = node->inputs[1];

    const nnpar_tensor *known = np_layout_get_constant(layout, weights);
    return node->inputs[0] == matrix && !(transposed && transposed->ints[0]) && known &&
           known->shape.rank == 2 &&
           (!bias || layout->analysis.values[bias->index].origin == NP_FROM_CONSTANTS);
}

static bool has_only_weight_products(const np_layout *layout, const nnpar_value *matrix)
{
    for (size_t i = 0; i < matrix->consumer_count; i++) {
        if (!is_product_with_weights(layout, matrix->consumers[i], matrix)) {
            return false;
        }
    }
    return !matrix->is_output && np_layout_get_shape(layout, matrix)->rank == 2;
}

bool np_flatten_in_stored_order(np_layout *layout)
{
    const nnpar_value *matrix = layout->node->outputs[0];
    const np_shape *x = &layout->call.in[0]->shape;
    if (!has_only_weight_products(layout, matrix) || layout->order.axes[0] != 0 ||
        !np_dim_is_known(np_shape_multiply_dims(x, 1, x->rank)) ||
        np_shape_multiply_dims(x, 1, x->rank) != layout->call.out[0].shape.dims[1]) {
        return false;
    }
    np_permuted_flatten *permuted_flatten =
        np_rewriter_alloc(&layout->rw, 1, sizeof *permuted_flatten);
    const char *image = np_ensure_layout_copy(layout, layout->node->inputs[0], &layout->order);
    np_pending_node *flatten = NP_ADD_NODE(&layout->rw, "Flatten", matrix->name, image);
    flatten->source = layout->node;
    flatten->name = layout->node->name;
    if (permuted_flatten) {
        *permuted_flatten = (np_permuted_flatten){flatten->outputs[0], *x, layout->order};
    }
    layout->value_layouts[matrix->index].permuted_flatten = permuted_flatten;
    np_add_note(&layout->rw, NNPAR_NOTE_AXES, layout->node,
                "it flattens in the new axis order, and the downstream weights are permuted");
    return true;
}

static void permute_product_weights(np_layout *layout, const np_permuted_flatten *permuted_flatten)
{
    const nnpar_value *source = layout->node->inputs[1];
    const nnpar_tensor *weights = np_get_known_value(&layout->analysis.values[source->index]);
    np_shape shape = permuted_flatten->image;
    np_permutation order = permuted_flatten->order;
    if (np_get_int_attribute(&layout->call, "transB", 0)) {
        shape.dims[0] = weights->shape.dims[0];
    } else {
        /* The feature axes come first, and the output axis replaces the batch axis at the end. */
        np_permutation rotation = {order.rank};
        for (int i = 0; i < order.rank; i++) {
            rotation.axes[i] = (i + 1) % order.rank;
            order.axes[i] = i + 1 < order.rank ? permuted_flatten->order.axes[i + 1] - 1 : i;
        }
        shape.dims[0] = weights->shape.dims[1];
        shape = np_shape_permute(&shape, rotation.axes);
    }
    nnpar_tensor *permuted =
        np_rewriter_create_tensor(&layout->rw, weights->dtype, &weights->shape);
    if (permuted) {
        permuted->nominal = weights->nominal;
        np_transpose_tensor(layout->rw.ctx, weights, &shape, order.axes, permuted);
    }
    layout->order = np_make_identity_permutation(2);
    np_pending_node *pending = np_copy_permuted_node(layout, nullptr);
    np_set_node_input(&layout->rw, pending, 0, permuted_flatten->name);
    np_set_node_input(&layout->rw, pending, 1,
                      np_add_constant(&layout->rw, source->name, permuted));
    np_add_note(&layout->rw, NNPAR_NOTE_AXES, layout->node,
                "its weights are permuted to match the flattened image");
}

static np_permutation get_transposed_order(const np_layout *layout, const nnpar_value *matrix)
{
    int rank = np_layout_get_shape(layout, matrix)->rank;
    return np_make_swap_permutation(rank, rank - 2, rank - 1);
}

static bool is_stored_transposed(const np_layout *layout, const nnpar_value *matrix)
{
    np_permutation stored = np_get_stored_order(layout, matrix);
    np_permutation order = get_transposed_order(layout, matrix);
    return np_is_same_permutation(&stored, &order);
}

static double estimate_element_count(const np_shape *shape)
{
    double count = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        count *= np_dim_is_known(shape->dims[axis]) ? (double)shape->dims[axis]
                                                    : (double)assumed_dim_size;
    }
    return count;
}

/* Whether AB is cheaper to compute as its transpose, B'A': B' is stored, and A' is stored or is the
 * smaller one to create. An explicit Transpose of B alone, as in attention, does not count. */
static bool should_swap_operands(const np_layout *layout)
{
    const nnpar_value *a = layout->node->inputs[0];
    const nnpar_value *b = layout->node->inputs[1];
    const np_shape *a_shape = np_layout_get_shape(layout, a);
    const np_shape *b_shape = np_layout_get_shape(layout, b);
    if (!np_node_is_op(layout->node, "MatMul") || a_shape->rank < 2 || b_shape->rank < 2 ||
        !is_stored_transposed(layout, b)) {
        return false;
    }
    return is_stored_transposed(layout, a) ||
           (!layout->value_layouts[b->index].root &&
            estimate_element_count(a_shape) < estimate_element_count(b_shape));
}

static void emit_swapped_product(np_layout *layout)
{
    const nnpar_node *node = layout->node;
    const char *factors[2];
    for (size_t i = 0; i < 2; i++) {
        np_permutation order = get_transposed_order(layout, node->inputs[i]);
        factors[i] = np_ensure_layout_copy(layout, node->inputs[i], &order);
    }
    np_permutation order = get_transposed_order(layout, node->outputs[0]);
    np_pending_node *pending = np_copy_node(&layout->rw, node);
    pending->inputs[0] = factors[1];
    pending->inputs[1] = factors[0];
    pending->outputs[0] = np_define_layout_copy(layout, node->outputs[0], &order);
    np_add_note(&layout->rw, NNPAR_NOTE_AXES, node,
                "its operands are swapped, since they are stored transposed");
}

/* Whether the node depends on the positions of the leading axes: Gemm with transA, or a bias that
 * varies along them. */
static bool uses_leading_axes(const np_call *call)
{
    const np_shape *bias = call->in[2] ? &call->in[2]->shape : nullptr;
    return call->in[0]->shape.rank > 2 &&
           (np_get_int_attribute(call, "transA", 0) != 0 ||
            (bias && bias->rank > 1 && np_shape_multiply_dims(bias, 0, bias->rank - 1) != 1));
}

bool np_propagate_matmul(np_layout *layout)
{
    const np_permuted_flatten *permuted_flatten =
        layout->value_layouts[layout->node->inputs[0]->index].permuted_flatten;
    int last = layout->order.rank - 1;
    layout->transpose_reason = "the matrix product contracts the last axes";
    if (permuted_flatten) {
        permute_product_weights(layout, permuted_flatten);
    } else if (should_swap_operands(layout)) {
        emit_swapped_product(layout);
    } else if (layout->call.in[1]->shape.rank == 2 && layout->order.axes[last] == last &&
               !uses_leading_axes(&layout->call)) {
        np_copy_permuted_node(layout, &layout->order);
    } else {
        return false;
    }
    return true;
}
