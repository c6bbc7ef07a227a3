/* Collects the settings of a repair, and passes them to a vendor's script writer. */
#include "core/cleanup.h"
#include "quant/repair.h"
#include "vendors/vendor.h"

static bool has_wide_tensor(const np_simulation *simulation, const nnpar_value *const *values,
                            size_t count)
{
    bool is_wide = false;
    for (size_t i = 0; i < count; i++) {
        is_wide |=
            values[i] &&
            np_is_wide_tensor(simulation, simulation->values[values[i]->index].representative);
    }
    return is_wide;
}

static np_script_node describe_node(const np_simulation *simulation, size_t index)
{
    const nnpar_node *node = simulation->graph->nodes[index];
    const nnpar_value *output = np_node_get_first_output(node);
    bool has_wide_weights = np_has_wide_weights(simulation, index);
    return (np_script_node){
        .has_16_bit_operand =
            simulation->nodes[index].accepted &&
            !np_get_group_representative(simulation, output)->override.exact &&
            (has_wide_weights || has_wide_tensor(simulation, node->inputs, node->input_count) ||
             has_wide_tensor(simulation, node->outputs, node->output_count)),
        .has_16_bit_weights = has_wide_weights,
        .layer_output = has_wide_weights ? np_find_layer_end(simulation, output) : nullptr,
    };
}

static np_script_tensor describe_tensor(const np_simulation *simulation, size_t index)
{
    const np_simulated_value *simulated = &simulation->values[index];
    const char *name = simulation->graph->values[index]->name;
    const np_tensor_stats *stats =
        simulated->group_size > 0 ? np_find_tensor_stats(simulation->statistics, name) : nullptr;
    return (np_script_tensor){
        .is_16_bit = np_is_wide_tensor(simulation, index),
        .is_clipped = stats && !simulated->override.exact &&
                      !np_is_wide_tensor(simulation, index) &&
                      (simulated->calibrated.lowest > stats->lowest ||
                       simulated->calibrated.highest < stats->highest),
        .min = simulated->calibrated.lowest,
        .max = simulated->calibrated.highest,
    };
}

static np_script_writer *find_script_writer(nnpar_script_kind kind)
{
    for (const np_vendor *const *vendor = np_vendors; *vendor; vendor++) {
        if ((*vendor)->write_script && (*vendor)->script_kind == kind) {
            return (*vendor)->write_script;
        }
    }
    return nullptr;
}

static nnpar_status add_node_names(nnpar_context *ctx, const nnpar_graph *graph, size_t index,
                                   np_name_table *names)
{
    for (size_t i = 0; i < graph->node_count; i++) {
        NP_TRY(np_name_table_put(ctx, names, np_node_get_label(graph->nodes[i]), index));
    }
    return NNPAR_OK;
}

/* A vendor numbers its layers, so an added layer changes the names of those after it. */
static nnpar_status warn_about_original_names(nnpar_context *ctx, const nnpar_repair_result *repair,
                                              const nnpar_layer_name *const *names,
                                              size_t name_count)
{
    enum {
        ADDED_NODE,
        ORIGINAL_NODE
    };
    const np_equalization *equalization = &repair->equalization;
    bool has_approximate_graph =
        equalization->approximate.graph && repair->float_models.is_adjusted_best;
    const np_equalized_graph *equalized =
        has_approximate_graph ? &equalization->approximate : &equalization->exact;
    if (equalized->added_layer_count == 0) {
        return NNPAR_OK;
    }
    NP_CLEANUP(np_name_table_clear) np_name_table nodes = {};
    NP_TRY(add_node_names(ctx, equalized->graph, ADDED_NODE, &nodes));
    NP_TRY(add_node_names(ctx, repair->reference->simulation.graph, ORIGINAL_NODE, &nodes));
    for (size_t i = 0; i < name_count; i++) {
        if (np_name_table_find(&nodes, names[i]->original) == ADDED_NODE) {
            return NNPAR_OK;
        }
    }
    np_log(
        ctx,
        "the layer names lack the %zu layer%s that the repair added, so the vendor may number the "
        "layers differently; parse the repaired model, and pass its names (--hn)",
        equalized->added_layer_count, np_get_plural_suffix(equalized->added_layer_count));
    return NNPAR_OK;
}

nnpar_status nnpar_repair_script(nnpar_context *ctx, const nnpar_repair_result *repair,
                                 nnpar_script_kind kind, const nnpar_layer_name *const *names,
                                 size_t name_count, char **out)
{
    NP_BEGIN(ctx, out, repair && find_script_writer(kind) && (names || name_count == 0));
    for (size_t i = 0; i < name_count; i++) {
        nnpar_layer_name name;
        NP_TRY(np_import_struct(ctx, &name, sizeof name, names[i]));
        NP_REQUIRE(ctx, name.original && name.layer);
    }
    NP_TRY(name_count > 0 ? warn_about_original_names(ctx, repair, names, name_count) : NNPAR_OK);
    /* The equivalent model may have other tensors and ranges than the adjusted one. */
    bool is_for_adjusted_model = !(repair->options.deployable_models & NP_FLOAT_MODELS) ||
                                 repair->float_models.is_adjusted_best;
    const np_simulation *simulation =
        &(is_for_adjusted_model ? repair->evaluator : repair->float_models.evaluator)->simulation;
    const nnpar_graph *graph = simulation->graph;
    NP_AUTO_FREE np_script_tensor *tensors = nullptr;
    NP_AUTO_FREE np_script_node *nodes = nullptr;
    NP_NEW(ctx, tensors, graph->value_count);
    NP_NEW(ctx, nodes, graph->node_count);
    for (size_t i = 0; i < graph->value_count; i++) {
        tensors[i] = describe_tensor(simulation, i);
    }
    for (size_t i = 0; i < graph->node_count; i++) {
        nodes[i] = describe_node(simulation, i);
    }
    np_script_settings settings = {
        .graph = graph,
        .tensors = tensors,
        .nodes = nodes,
        .calibration = repair->calibration,
        .percentile = repair->percentile,
        .corrects_biases = repair->fitted,
        .scheme = simulation->backend->scheme,
        .layer_names = names,
        .layer_name_count = name_count,
        .is_for_adjusted_model = is_for_adjusted_model,
    };
    np_text text = {.ctx = ctx};
    find_script_writer(kind)(&settings, &text);
    return np_text_finish(&text, out);
}
