/* Rewrites of BatchNormalization. */
#include "transform/edit/linear_layer.h"
#include "transform/passes/fold_norms.h"
#include "transform/rewrites/node_builders.h"

static bool read_channel_map(np_rewrite_site *site, np_channel_map *map)
{
    size_t channel_count = np_get_value_channel_count(site->analysis, site->node->inputs[0]);
    return (np_init_channel_map(site->rw, channel_count, map) &&
            np_compose_batch_norm(site->analysis, site->node, map)) ||
           np_site_reject(site, "its operands are not finite float32 constants for each channel");
}

bool np_rewrite_batch_norm_folded(np_rewrite_site *site)
{
    const nnpar_node *producer = site->node->inputs[0]->producer;
    np_linear_layer layer;
    np_channel_map map;
    if (!producer || np_node_is_op(producer, "MatMul") ||
        !np_get_sole_consumer(site->node->inputs[0]) ||
        !np_match_linear_layer(site->analysis, producer, &layer) ||
        np_node_is_op(producer->inputs[1]->producer, "DequantizeLinear")) {
        return np_site_reject(site, "it is not the only consumer of a Conv, ConvTranspose or Gemm "
                                    "with float32 weights");
    }
    if (!read_channel_map(site, &map)) {
        return false;
    }
    np_pending_node *pending = np_copy_node(site->rw, producer);
    pending->outputs[0] = np_make_unique_name(site->rw, site->stem, "output");
    np_rescale_linear_layer(site->rw, pending, &layer, nullptr, map.factors, map.offsets);
    return np_site_set_result(site, pending->outputs[0]);
}

static const char *add_channel_constant(np_rewrite_site *site, const double *values, size_t count)
{
    np_shape shape = {site->call.in[0]->shape.rank - 1};
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = axis == 0 ? (int64_t)count : 1;
    }
    nnpar_tensor *tensor = np_rewriter_create_tensor(site->rw, NNPAR_FLOAT32, &shape);
    for (size_t c = 0; tensor && c < count; c++) {
        np_tensor_set_double(tensor, c, values[c]);
    }
    return np_add_constant(site->rw, site->stem, tensor);
}

bool np_rewrite_batch_norm_as_arithmetic(np_rewrite_site *site)
{
    np_channel_map map;
    if (!read_channel_map(site, &map)) {
        return false;
    }
    const char *factors = add_channel_constant(site, map.factors, map.count);
    const char *offsets = add_channel_constant(site, map.offsets, map.count);
    const char *scaled = NP_EMIT_NODE(site, "Mul", np_site_get_input(site, 0), factors);
    return np_site_set_result(site, NP_EMIT_NODE(site, "Add", scaled, offsets));
}
