/* Measures quantization error per branch of a Concat or Add, and per channel of weights. */
#include "quant/quantization.h"

#include <math.h>

constexpr double min_channel_db = 15;

typedef struct {
    np_energy energy;
    double largest;
    double nonzero;
    double zeroed;
} partition_sums;

static np_partition_metrics compute_partition_metrics(const char *name, const partition_sums *sums)
{
    return (np_partition_metrics){name, sums->largest, np_compute_sqnr_db(sums->energy),
                                  sums->nonzero > 0 ? sums->zeroed / sums->nonzero : 0};
}

/* Estimates from the histogram: the error is uniform within one scale, or the value itself if it
 * rounds to zero. */
static np_partition_metrics estimate_branch_metrics(const np_tensor_stats *stats, const char *name,
                                                    double scale)
{
    partition_sums sums = {.largest = fmaxf(fmaxf(stats->highest, -stats->lowest), 0)};
    for (size_t bin = 0; bin < NP_BIN_COUNT; bin++) {
        double count = (double)stats->bins[bin];
        if (count > 0 && bin != NP_BINS_PER_SIGN && bin != NP_BINS_PER_SIGN - 1) {
            double value = fabs(np_get_bin_edge(bin) + np_get_bin_edge(bin + 1)) / 2;
            sums.energy.signal += count * value * value;
            sums.energy.noise += count * (value < scale / 2 ? value * value : scale * scale / 12);
            sums.nonzero += count;
            sums.zeroed += value < scale / 2 ? count : 0;
        }
    }
    return compute_partition_metrics(name, &sums);
}

static nnpar_status measure_branches(const np_evaluator *evaluator, np_arena *arena,
                                     np_quantized_layer *layer)
{
    const nnpar_node *node = layer->first_node;
    if (!node || layer->scale == 0 || !np_node_type_has_flag(node, NP_MERGES_BRANCHES)) {
        return NNPAR_OK;
    }
    NP_ARENA_NEW(evaluator->ctx, arena, layer->branches, node->input_count);
    for (size_t i = 0; i < node->input_count; i++) {
        const nnpar_value *input = node->inputs[i];
        const np_tensor_stats *stats =
            input && evaluator->simulation.boundaries[input->index]
                ? np_find_tensor_stats(evaluator->simulation.statistics, input->name)
                : nullptr;
        if (stats) {
            layer->branches[layer->branch_count++] =
                estimate_branch_metrics(stats, input->name, layer->scale);
        }
    }
    return NNPAR_OK;
}

static void add_weight(partition_sums *sums, double exact, double rounded)
{
    sums->energy.signal += exact * exact;
    sums->energy.noise += (rounded - exact) * (rounded - exact);
    sums->largest = NP_MAX(sums->largest, fabs(exact));
    sums->nonzero += exact != 0;
    sums->zeroed += exact != 0 && rounded == 0;
}

/* The channel counts and strides of a weight tensor. */
typedef struct {
    size_t inputs;
    size_t outputs;
    size_t input_stride;
    size_t output_stride;
    size_t groups; /* of a Conv, for which `inputs` is the channel count per group */
} weight_axes;

static weight_axes get_weight_axes(const nnpar_node *node, const np_parameter *weights)
{
    const np_shape *shape = &weights->original->shape;
    const nnpar_attribute *group = nnpar_node_find_attribute(node, "group");
    int output = weights->qparams.axis;
    int input = output == 0 ? NP_MIN(1, shape->rank - 1) : output - 1;
    return (weight_axes){(size_t)shape->dims[input], (size_t)shape->dims[output],
                         (size_t)np_shape_multiply_dims(shape, input + 1, shape->rank),
                         (size_t)np_shape_multiply_dims(shape, output + 1, shape->rank),
                         group && np_node_is_op_in_any_layout(node, "Conv") ? (size_t)group->ints[0]
                                                                            : 1};
}

/* `sums` has an entry for each input channel, and then for each output channel. */
static void sum_weights(const np_parameter *weights, const weight_axes *axes, partition_sums *sums,
                        np_quantized_layer *layer)
{
    const float *exact = weights->original->data;
    const float *rounded = weights->rounded->data;
    partition_sums *by_output = sums + layer->weight_channel_count;
    partition_sums total = {0};
    size_t run_length = NP_MIN(axes->input_stride, axes->output_stride);
    for (size_t offset = 0; offset < weights->original->count; offset += run_length) {
        size_t output = offset / axes->output_stride % axes->outputs;
        size_t group = output * axes->groups / axes->outputs;
        size_t input = group * axes->inputs + offset / axes->input_stride % axes->inputs;
        for (size_t i = offset; i < offset + run_length; i++) {
            add_weight(&sums[input], exact[i], rounded[i]);
            add_weight(&by_output[output], exact[i], rounded[i]);
            add_weight(&total, exact[i], rounded[i]);
        }
    }
    for (size_t c = 0; c < layer->weight_channel_count; c++) {
        layer->weight_channels[c] = compute_partition_metrics(nullptr, &sums[c]);
    }
    for (size_t c = 0; c < axes->outputs; c++) {
        layer->low_sqnr_output_count += np_compute_sqnr_db(by_output[c].energy) < min_channel_db;
    }
    layer->metrics.weights_db = compute_partition_metrics(nullptr, &total).sqnr;
    layer->metrics.weights_zeroed = compute_partition_metrics(nullptr, &total).zeroed_fraction;
}

/* The rounding error is at most half the scale, so a larger error indicates saturation. */
static size_t count_overflows(const np_parameter *bias)
{
    const double tolerance = 0.01;
    size_t count = 0;
    for (size_t i = 0; bias->rounded && bias->qparams.count > 0 && i < bias->rounded->count; i++) {
        double exact = np_tensor_get_double(bias->original, i);
        count += fabs(np_tensor_get_double(bias->rounded, i) - exact) >
                 fmax(bias->qparams.scales[i % bias->qparams.count], tolerance * fabs(exact));
    }
    return count;
}

nnpar_status np_measure_branches_and_weights(const np_evaluator *evaluator, np_arena *arena,
                                             np_quantized_layer *layer)
{
    layer->metrics.weights_db = layer->metrics.weights_zeroed = NAN;
    if (!layer->weighted_node) {
        return measure_branches(evaluator, arena, layer);
    }
    const np_parameter *parameters =
        evaluator->simulation.nodes[layer->weighted_node->index].parameters;
    weight_axes axes = get_weight_axes(layer->weighted_node, &parameters[NP_WEIGHTS]);
    partition_sums *sums;
    layer->weight_channel_count = np_multiply_sizes(axes.inputs, axes.groups);
    NP_ARENA_NEW(evaluator->ctx, arena, layer->weight_channels, layer->weight_channel_count);
    NP_NEW(evaluator->ctx, sums, layer->weight_channel_count + axes.outputs);
    sum_weights(&parameters[NP_WEIGHTS], &axes, sums, layer);
    np_free(sums);
    layer->overflowing_biases = count_overflows(&parameters[NP_BIAS]);
    return NNPAR_OK;
}
