/* Pairs the layers of a converted graph with the model's values, by the nodes that they record. */
#include "jobs/converted/run.h"

#include "compare/numerics/layout_detect.h"
#include "core/cleanup.h"

static const char *get_string(const nnpar_attribute *list, size_t index)
{
    return list && index < list->count ? (const char *)list->strings[index].data : "";
}

static const nnpar_attribute *get_sources(const nnpar_node *node)
{
    return np_find_layer_attribute(node, NNPAR_LAYER_SOURCES, NNPAR_ATTRIBUTE_STRINGS);
}

static bool has_layer_type(const nnpar_node *node, const char *type)
{
    const nnpar_attribute *attribute =
        np_find_layer_attribute(node, NNPAR_LAYER_TYPE, NNPAR_ATTRIBUTE_STRING);
    return strcmp(get_string(attribute, 0), type) == 0;
}

static bool is_output_layer(const nnpar_node *node)
{
    return has_layer_type(node, "output_layer");
}

bool np_is_inserted_layer_node(const nnpar_node *node)
{
    return !is_output_layer(node) && !get_sources(node);
}

const nnpar_node *np_find_source_node(const np_converted_run *run, const char *name)
{
    size_t index = np_name_table_find(&run->model_nodes, name);
    const nnpar_value *value = nnpar_graph_find_value(run->model, name);
    return index != NP_NONE ? run->model->nodes[index] : value ? value->producer : nullptr;
}

static bool lists_source(const np_converted_run *run, const nnpar_node *layer,
                         const nnpar_node *source)
{
    const nnpar_attribute *sources = is_output_layer(layer) ? nullptr : get_sources(layer);
    for (size_t i = 0; sources && i < sources->count; i++) {
        if (np_find_source_node(run, get_string(sources, i)) == source) {
            return true;
        }
    }
    return false;
}

/* Returns the layer after `node`, which consumes a layer's output, skipping inserted layers. */
static const nnpar_node *find_consuming_layer(const nnpar_node *node)
{
    const nnpar_value *end = np_find_layer_output_value(node);
    while (end && np_is_inserted_layer_node(end->producer) && end->consumer_count > 0) {
        end = np_find_layer_output_value(end->consumers[0]);
    }
    return end ? end->producer : node;
}

/* A node such as Softmax becomes a chain of layers, and only the last produces its output. */
static bool is_intermediate_step(const np_converted_run *run, const nnpar_value *value,
                                 const nnpar_node *source)
{
    for (size_t i = 0; i < value->consumer_count; i++) {
        if (lists_source(run, find_consuming_layer(value->consumers[i]), source)) {
            return true;
        }
    }
    return false;
}

/* The batch axis and any other dynamic one are disregarded. */
static unsigned get_fitting_layouts(const np_converted_run *run, const nnpar_value *value,
                                    const nnpar_value *counterpart)
{
    np_shape dumped = run->analysis.values[value->index].shape;
    np_shape expected = run->model_analysis.values[counterpart->index].shape;
    if (dumped.rank < 1 || expected.rank < 1) {
        return 0;
    }
    dumped.dims[0] = expected.dims[0] = 1;
    return np_shape_is_known(&expected) ? np_get_compatible_layouts(&dumped, &expected)
                                        : NP_AS_IN_MODEL | NP_CHANNELS_MOVED_LAST;
}

static bool fits_source(const np_converted_run *run, const nnpar_value *value,
                        np_layer_source source)
{
    return source.node && get_fitting_layouts(run, value, np_node_get_first_output(source.node));
}

static np_layer_source select_source(const np_converted_run *run, const nnpar_value *value,
                                     bool *is_known)
{
    const nnpar_attribute *sources = get_sources(value->producer);
    np_source_candidates candidates = {};
    for (size_t i = 0; sources && i < sources->count; i++) {
        const nnpar_node *node = np_find_source_node(run, get_string(sources, i));
        const nnpar_value *output = node ? np_node_get_first_output(node) : nullptr;
        if (output && run->model_analysis.values[output->index].origin == NP_FROM_DATA) {
            np_add_source_candidate(&candidates, (np_layer_source){node, node->index, i});
        }
    }
    *is_known = candidates.last.node != nullptr;
    return np_select_layer_source(&candidates, fits_source(run, value, candidates.computing),
                                  fits_source(run, value, candidates.last));
}

/* The outputs of a splitter are LAYER, LAYER:1 and so on. */
static size_t get_output_index(const nnpar_value *value)
{
    size_t index = 0;
    const char *suffix =
        value->name + strnlen(value->name, strlen(np_get_layer_name(value->producer)));
    for (suffix += *suffix == ':'; *suffix >= '0' && *suffix <= '9' && index < NP_MAX_DIM;
         suffix++) {
        index = 10 * index + (size_t)(*suffix - '0');
    }
    return index;
}

static nnpar_status detect_splitter(np_converted_run *run, const nnpar_value *value, bool *out)
{
    const char *second;
    NP_ALLOCATED(
        run->ctx, second,
        np_arena_format(run->ctx, &run->arena, "%s:1", np_get_layer_name(value->producer)));
    *out = nnpar_graph_find_value(run->graph, second) != nullptr;
    return NNPAR_OK;
}

static void count_sources(np_converted_run *run)
{
    for (size_t n = 0; n < run->graph->node_count; n++) {
        const nnpar_node *layer = run->graph->nodes[n];
        const nnpar_attribute *sources = get_sources(layer);
        for (size_t i = 0; sources && i < sources->count; i++) {
            const char *name = get_string(sources, i);
            run->source_count++;
            run->unknown_source_count +=
                !np_find_source_node(run, name) && !nnpar_graph_find_value(run->model, name);
        }
    }
}

static bool lacks_many_sources(const np_converted_run *run)
{
    constexpr size_t sources_per_unknown_name = 8;
    return sources_per_unknown_name * run->unknown_source_count > run->source_count;
}

static bool has_most_sources(const np_converted_run *run)
{
    return 2 * run->unknown_source_count < run->source_count;
}

bool np_is_from_other_export(const np_converted_run *run)
{
    return lacks_many_sources(run) && has_most_sources(run);
}

/* Exporters number their nodes, so in another export of a model most names denote other nodes. A
 * layer's names are then trusted only if they form a chain that starts at a weighted node. */
static bool are_sources_trusted(const np_converted_run *run, const nnpar_node *layer)
{
    if (!lacks_many_sources(run)) {
        return true;
    }
    const nnpar_attribute *sources = get_sources(layer);
    const nnpar_node *previous = nullptr;
    for (size_t i = 0; sources && i < sources->count; i++) {
        const nnpar_node *node = np_find_source_node(run, get_string(sources, i));
        const nnpar_value *operand = node ? nnpar_node_input(node, 0) : nullptr;
        if (!operand || !(previous ? operand->producer == previous
                                   : np_node_type_has_flag(node, NP_WEIGHTED_LAYER))) {
            return false;
        }
        previous = node;
    }
    return true;
}

/* If the model lacks most of the file's names, the layers without one are paired by value. */
static nnpar_status pair_layer(np_converted_run *run, const nnpar_value *value)
{
    np_converted_value *state = &run->values[value->index];
    const nnpar_node *layer = value->producer;
    bool is_known = false;
    bool has_several_outputs;
    np_layer_source selected = are_sources_trusted(run, layer)
                                   ? select_source(run, value, &is_known)
                                   : (np_layer_source){};
    const nnpar_node *source = selected.node;
    NP_TRY(detect_splitter(run, value, &has_several_outputs));
    if (np_is_inserted_layer_node(layer) || (!source && (is_known || has_most_sources(run))) ||
        (source && is_intermediate_step(run, value, source))) {
        state->dump_name = nullptr;
    } else if (source && (!has_several_outputs || source->output_count > 1)) {
        state->counterpart = nnpar_node_output(source, get_output_index(value));
        state->axis_roles = get_string(
            np_find_layer_attribute(layer, NNPAR_LAYER_SOURCE_AXES, NNPAR_ATTRIBUTE_STRINGS),
            selected.list_index);
    }
    return NNPAR_OK;
}

/* An output layer copies a layer, and names a tensor. It is not listed if that tensor is paired
 * already, or if the host has to reshape the output to get it. */
static void pair_output_layer(np_converted_run *run, const nnpar_value *value,
                              const nnpar_value **paired_values)
{
    np_converted_value *state = &run->values[value->index];
    const char *name = get_string(get_sources(value->producer), 0);
    const nnpar_value *tensor = nnpar_graph_find_value(run->model, name);
    const nnpar_node *node = tensor ? nullptr : np_find_source_node(run, name);
    tensor = node ? np_node_get_first_output(node) : tensor;
    if (!tensor && run->model->output_count == 1 && run->graph->output_count == 1) {
        tensor = run->model->outputs[0].value;
    } else if (!tensor) {
        return;
    }
    int64_t count = np_count_sample_elements(&run->analysis, value);
    bool is_reshaped = !get_fitting_layouts(run, value, tensor) &&
                       count == np_count_sample_elements(&run->model_analysis, tensor);
    run->is_partial |= !tensor->is_output || (is_reshaped && !paired_values[tensor->index]);
    if (!is_reshaped && !paired_values[tensor->index]) {
        state->counterpart = tensor;
        paired_values[tensor->index] = value;
    } else {
        state->dump_name = nullptr;
    }
}

nnpar_status np_pair_by_provenance(np_converted_run *run)
{
    NP_AUTO_FREE const nnpar_value **paired_values = nullptr; /* by counterpart */
    NP_NEW(run->ctx, paired_values, run->model->value_count);
    count_sources(run);
    for (size_t i = 0; i < run->graph->value_count; i++) {
        const nnpar_value *value = run->graph->values[i];
        np_converted_value *state = &run->values[i];
        if (!state->dump_name || is_output_layer(value->producer)) {
            continue;
        }
        if (has_layer_type(value->producer, "input_layer") || state->counterpart) {
            state->dump_name = state->counterpart ? state->dump_name : nullptr;
        } else {
            NP_TRY(pair_layer(run, value));
        }
        const nnpar_value **slot =
            state->counterpart ? &paired_values[state->counterpart->index] : nullptr;
        if (slot && *slot) { /* parallel layers of one node: only their values tell them apart */
            run->values[(*slot)->index].counterpart = state->counterpart = nullptr;
        } else if (slot) {
            *slot = value;
        }
    }
    for (size_t i = 0; i < run->graph->value_count; i++) {
        if (run->values[i].dump_name && is_output_layer(run->graph->values[i]->producer)) {
            pair_output_layer(run, run->graph->values[i], paired_values);
        }
    }
    return NNPAR_OK;
}

bool np_find_group_split(const np_converted_run *run, const nnpar_value *value,
                         const np_shape *dumped, np_shape *split, np_permutation *order)
{
    const np_converted_value *state = &run->values[value->index];
    const char *text = state->counterpart ? state->axis_roles : nullptr;
    if (!text || dumped->rank != NP_AXIS_ROLE_COUNT - 1) {
        return false;
    }
    np_axis_role roles[NP_AXIS_ROLE_COUNT];
    *order = (np_permutation){};
    for (; *text && order->rank < NP_AXIS_ROLE_COUNT;
         text += strcspn(text, ","), text += *text == ',') {
        roles[order->rank++] = np_parse_axis_role(text, strcspn(text, ","));
    }
    const np_shape *expected = &run->model_analysis.values[state->counterpart->index].shape;
    *split = (np_shape){NP_AXIS_ROLE_COUNT};
    if (*text || order->rank != expected->rank ||
        !np_split_groups(roles, expected->dims, (size_t)order->rank, dumped->dims, split->dims)) {
        return false;
    }
    uint32_t seen = 0;
    for (int axis = 0; axis < order->rank; axis++) {
        order->axes[axis] = (int)roles[axis];
        seen |= 1U << roles[axis];
    }
    for (int axis = 0; axis < NP_AXIS_ROLE_COUNT; axis++) {
        if (!np_has_axis(seen, axis)) {
            order->axes[order->rank++] = axis;
        }
    }
    return true;
}
