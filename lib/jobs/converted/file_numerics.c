/* Reads a converted graph's number formats from the dtypes of its weights and activations. */
#include "jobs/converted/run.h"

#include "numerics/scheme.h"

typedef struct {
    bool has_float16_weights;
    bool has_integer_weights;
    bool has_4_bit_weights;
    bool has_8_bit_weights;
    bool has_per_tensor_weights;
    int activation_bits; /* of the narrowest quantized activation; 0 if there is none */
    bool has_other_formats;
} format_facts;

static void record_weights(const np_converted_run *run, const nnpar_node *node, format_facts *facts)
{
    const nnpar_value *weights = nnpar_node_input(node, 1);
    if (!weights || run->analysis.values[weights->index].origin == NP_FROM_DATA) {
        return;
    }
    const nnpar_node *decoder = weights->producer;
    if (!np_is_dequantize_node(decoder) || !nnpar_node_input(decoder, 1)) {
        facts->has_other_formats |= facts->activation_bits > 0;
        return;
    }
    const np_value_info *infos = run->analysis.values;
    const np_shape *shape = &infos[weights->index].shape;
    int axis = np_get_weight_channel_axis(node, shape->rank);
    facts->has_integer_weights = true;
    nnpar_dtype dtype = infos[decoder->inputs[0]->index].dtype;
    facts->has_4_bit_weights |= dtype == NNPAR_INT4;
    facts->has_8_bit_weights |= dtype == NNPAR_INT8;
    facts->has_other_formats |= dtype != NNPAR_INT8 && dtype != NNPAR_INT4;
    facts->has_per_tensor_weights |=
        axis >= 0 && axis < shape->rank && shape->dims[axis] > 1 &&
        np_shape_count_elements(&infos[decoder->inputs[1]->index].shape) == 1;
}

static void record_value(const np_converted_run *run, size_t index, format_facts *facts)
{
    const np_value_info *info = &run->analysis.values[index];
    const np_dump_scales *scales = run->values[index].scales;
    if (scales) {
        int bits = 8 * (int)nnpar_dtype_size(scales->stored);
        facts->activation_bits =
            facts->activation_bits ? NP_MIN(facts->activation_bits, bits) : bits;
    } else if (info->dtype == NNPAR_FLOAT16 && info->origin == NP_FROM_CONSTANTS) {
        facts->has_float16_weights = true;
    } else if (info->dtype == NNPAR_FLOAT16 || info->dtype == NNPAR_BFLOAT16) {
        facts->has_other_formats = true;
    }
}

static bool has_quantized_node(const nnpar_graph *graph)
{
    for (size_t i = 0; i < graph->node_count; i++) {
        if (np_node_type_has_flag(graph->nodes[i],
                                  NP_QDQ | NP_QUANTIZES | NP_QUANTIZED_OP | NP_ENCODES_WEIGHTS)) {
            return true;
        }
    }
    return false;
}

nnpar_status np_read_file_precision(np_converted_run *run, const char **out)
{
    format_facts facts = {};
    for (size_t i = 0; i < run->graph->value_count; i++) {
        record_value(run, i, &facts);
    }
    for (size_t i = 0; i < run->graph->node_count; i++) {
        if (np_node_type_has_flag(run->graph->nodes[i], NP_WEIGHTED_LAYER)) {
            record_weights(run, run->graph->nodes[i], &facts);
        }
    }
    *out = nullptr;
    if (facts.has_other_formats || (facts.has_4_bit_weights && facts.has_8_bit_weights) ||
        has_quantized_node(run->model)) {
        return NNPAR_OK;
    }
    if (!has_quantized_node(run->graph)) {
        *out = facts.has_float16_weights ? "wfp16" : "fp32";
    } else if (facts.has_integer_weights && facts.activation_bits > 0) {
        NP_ALLOCATED(run->ctx, *out,
                     np_arena_format(run->ctx, &run->arena, "w%da%d,%s%s",
                                     facts.has_4_bit_weights ? 4 : 8,
                                     NP_MIN(facts.activation_bits, 16),
                                     facts.activation_bits == 8 ? "asymmetric," : "",
                                     facts.has_per_tensor_weights ? "per-tensor" : "per-channel"));
    }
    return NNPAR_OK;
}
