/* Creates and measures the float models of a repair. */
#include "core/cleanup.h"
#include "quant/equalize/channels.h"
#include "quant/repair.h"
#include "transform/passes/split_outputs.h"

#include <math.h>

/* The Clip's output keeps the tensor's name. */
static void append_clip(np_rewriter *rw, np_pending_node *pending, np_interval bounds)
{
    const char *name = pending->outputs[0];
    pending->outputs[0] = np_make_unique_name(rw, name, "unclipped");
    np_add_clip(rw, name, pending->outputs[0], bounds)->outputs[0] = name;
}

/* Quantizers give a Softmax the range [0, 1], which rounds the weights of an attention over many
 * positions to zero. They take the range of a Clip after it instead. */
static bool limit_softmax_range(np_rewriter *rw, const np_simulation *simulation,
                                np_pending_node *pending)
{
    constexpr double max_probability = 0.125;
    constexpr double headroom = 2;
    const nnpar_value *y = np_node_get_first_output(pending->source);
    const np_tensor_stats *stats =
        np_node_is_op(pending->source, "Softmax") && simulation->statistics && !y->is_output
            ? np_find_tensor_stats(simulation->statistics, y->name)
            : nullptr;
    if (!stats || !(stats->highest > 0 && stats->highest < max_probability) ||
        simulation->analysis.values[y->index].dtype != NNPAR_FLOAT32) {
        return false;
    }
    append_clip(rw, pending, (np_interval){0, headroom * stats->highest});
    return true;
}

/* Passes a tensor's bound to a toolchain that calibrates by min/max. The Clip replaces a Relu,
 * narrows a Clip, or becomes the activation of a layer. */
static void apply_bound(np_rewriter *rw, nnpar_repair_result *repair, np_pending_node *pending)
{
    const np_simulation *simulation = &repair->evaluator->simulation;
    const nnpar_node *node = pending->source;
    const nnpar_value *y = np_node_get_first_output(node);
    double bound = y && simulation->bounds ? NP_RANGE_HEADROOM * simulation->bounds[y->index] : 0;
    if (!y || bound == 0 || y->is_output ||
        simulation->analysis.values[y->index].dtype != NNPAR_FLOAT32) {
        return;
    }
    const np_simulated_value *end =
        np_get_group_representative(simulation, np_find_layer_end(simulation, y));
    if (end->qparams.count == 0 || np_is_wide_tensor(simulation, end->representative)) {
        return;
    }
    np_activation clip = np_get_node_activation(&simulation->analysis, node);
    if (np_node_is_op(node, "Relu")) {
        np_set_clip_bounds(rw, pending, (np_interval){0, bound});
        repair->bound_clip_count++;
    } else if (clip.kind == NP_CLIP && clip.alpha <= 0 && clip.beta > 0) {
        np_set_clip_bounds(rw, pending,
                           (np_interval){fmax(clip.alpha, -bound), fmin(clip.beta, bound)});
    } else if (np_can_fuse_clip(node)) {
        append_clip(rw, pending, (np_interval){-bound, bound});
        repair->bound_clip_count++;
        repair->unfused_activation_count += !simulation->boundaries[y->index];
    }
}

/* Copies the simulation's graph with the parameters that it quantizes. */
static nnpar_status create_adjusted_graph(nnpar_repair_result *repair, nnpar_graph **out)
{
    const np_simulation *simulation = &repair->evaluator->simulation;
    const nnpar_graph *graph = simulation->graph;
    np_rewriter rw;
    repair->softmax_clip_count = repair->bound_clip_count = repair->unfused_activation_count = 0;
    NP_TRY(np_simulation_update(&repair->evaluator->simulation));
    np_rewriter_begin(simulation->ctx, graph, &rw);
    for (size_t n = 0; n < graph->node_count; n++) {
        const nnpar_node *node = graph->nodes[n];
        np_pending_node *pending = np_copy_node(&rw, node);
        repair->softmax_clip_count +=
            rw.status == NNPAR_OK && limit_softmax_range(&rw, simulation, pending);
        if (rw.status == NNPAR_OK) {
            apply_bound(&rw, repair, pending);
        }
        for (size_t p = 0; p < NP_PARAMETER_COUNT; p++) {
            const nnpar_tensor *tensor = simulation->nodes[n].parameters[p].original;
            const nnpar_value *input = tensor ? node->inputs[p + 1] : nullptr;
            if (input && tensor != np_get_known_value(&simulation->analysis.values[input->index])) {
                np_set_node_input(&rw, pending, p + 1, np_add_constant(&rw, input->name, tensor));
            }
        }
    }
    return np_rewriter_finish(&rw, out);
}

/* `remainder` may be NULL. */
static nnpar_status cut_host_nodes(nnpar_repair_result *repair, const nnpar_graph *graph,
                                   nnpar_graph **part, nnpar_graph **remainder)
{
    bool *is_on_host;
    if (!np_is_step_kept(repair, NP_STEP_SPLIT)) {
        *part = np_graph_retain(graph);
        return NNPAR_OK;
    }
    NP_TRY(np_mark_host_nodes(repair, graph, &is_on_host));
    return np_pass_split_outputs(repair->evaluator->ctx, graph, is_on_host, part, remainder);
}

static const nnpar_graph *get_equivalent_graph(const nnpar_repair_result *repair)
{
    const nnpar_graph *exact = repair->equalization.exact.graph;
    return exact ? exact : repair->reference->simulation.graph;
}

static bool is_adjusted_model_best(size_t deployable_models, const np_float_models *models)
{
    size_t candidates = deployable_models & NP_FLOAT_MODELS;
    if (candidates != 0 && candidates != NP_FLOAT_MODELS) {
        return candidates == NNPAR_REPAIR_MODEL_ADJUSTED;
    }
    double adjusted_ratio = np_get_max_error_ratio(&models->adjusted);
    double equivalent_ratio = np_get_max_error_ratio(&models->equivalent);
    return adjusted_ratio != equivalent_ratio ? adjusted_ratio < equivalent_ratio
                                              : models->adjusted.noise <= models->equivalent.noise;
}

nnpar_status np_measure_float_models(nnpar_repair_result *repair, np_float_models *models)
{
    NP_AUTO(graph) *adjusted = nullptr;
    np_evaluator *other = nullptr;
    NP_TRY(create_adjusted_graph(repair, &adjusted));
    NP_TRY(np_measure_float_model(repair, adjusted, &models->adjusted, &models->adjusted_in_float,
                                  &models->evaluator));
    nnpar_status status = np_measure_float_model(repair, get_equivalent_graph(repair),
                                                 &models->equivalent, nullptr, &other);
    models->is_adjusted_best = is_adjusted_model_best(repair->options.deployable_models, models);
    if (!models->is_adjusted_best) {
        np_free_evaluator(models->evaluator);
        models->evaluator = NP_STEAL(other);
    }
    np_free_evaluator(other);
    return status;
}

void np_clear_float_models(np_float_models *models)
{
    np_free_evaluator(models->evaluator);
    *models = (np_float_models){};
}

nnpar_status np_create_repaired_graphs(nnpar_repair_result *repair)
{
    NP_AUTO(graph) *adjusted = nullptr;
    NP_TRY(create_adjusted_graph(repair, &adjusted));
    NP_TRY(cut_host_nodes(repair, adjusted, &repair->adjusted_graph, nullptr));
    return cut_host_nodes(repair, get_equivalent_graph(repair), &repair->graph, &repair->remainder);
}
