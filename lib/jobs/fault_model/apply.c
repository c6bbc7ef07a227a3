/* Builds the model in which the edits of faults replace their nodes. */
#include "core/cleanup.h"
#include "faults/emit.h"
#include "jobs/fault_model/fault_model.h"
#include "transform/edit/rewriter.h"
#include "transform/opset/opset.h"

#include <string.h>

typedef struct {
    np_rewriter rw;
    np_fault_replay *replay;
    /* By value: the name that nodes use. It is new for a faulty input and for a decoded output. */
    const char **names;
    int64_t min_opset;
    /* The edit that is being added. */
    const char *stem;
    const char **local_names;
} edit_applier;

static const char *resolve_name(edit_applier *applier, const char *name)
{
    if (name && np_is_edit_local_name(name)) {
        const char **local = &applier->local_names[np_get_edit_local_index(name)];
        *local = *local ? *local : np_make_unique_name(&applier->rw, applier->stem, "fault");
        return *local;
    }
    const nnpar_value *value = name ? nnpar_graph_find_value(applier->rw.source, name) : nullptr;
    return value ? applier->names[value->index] : name;
}

static void add_edit_node(edit_applier *applier, const np_edit_node *node, const nnpar_node *source)
{
    np_rewriter *rw = &applier->rw;
    np_pending_node *pending = node->is_copy && source ? np_copy_node(rw, source)
                                                       : np_add_node(rw, "", "fault", nullptr, 0);
    const char **names =
        np_rewriter_alloc(rw, node->input_count + node->output_count, sizeof *names);
    if (!names) {
        return;
    }
    for (size_t i = 0; i < node->input_count; i++) {
        names[i] = resolve_name(applier, node->inputs[i]);
    }
    for (size_t i = 0; i < node->output_count; i++) {
        names[node->input_count + i] = resolve_name(applier, node->outputs[i]);
    }
    pending->op_type = node->op_type;
    pending->name = np_make_unique_name(rw, applier->stem, node->op_type);
    pending->inputs = names;
    pending->input_count = node->input_count;
    pending->outputs = names + node->input_count;
    pending->output_count = node->output_count;
    pending->attributes = node->attributes;
    pending->attribute_count = node->attribute_count;
}

/* Defines each of the `count` tensors in `results` (NULL if omitted) as that output of the edit. */
static void add_edit(edit_applier *applier, np_applied_fault *fault, const nnpar_node *source,
                     const char *const *results, size_t count)
{
    np_rewriter *rw = &applier->rw;
    const np_graph_edit *edit = &fault->edit;
    fault->name = applier->stem = results[source ? np_get_first_output_index(source) : 0];
    applier->min_opset = NP_MAX(applier->min_opset, edit->min_opset);
    applier->local_names = np_rewriter_alloc(rw, edit->name_count + 1, sizeof(const char *));
    if (!applier->local_names) {
        return;
    }
    for (size_t i = 0; i < edit->constant_count; i++) {
        np_define_constant(rw, resolve_name(applier, edit->constants[i].name),
                           edit->constants[i].tensor);
    }
    for (size_t i = 0; i < edit->node_count; i++) {
        add_edit_node(applier, edit->nodes[i], source);
    }
    for (size_t i = 0; i < count; i++) {
        if (!results[i] || !edit->outputs[i]) {
            continue;
        }
        const char *name = resolve_name(applier, edit->outputs[i]);
        np_add_alias(rw, results[i], name);
        np_rewriter_get_value(rw, results[i])->is_pinned = true;
        /* A tensor of the model keeps its name, so its alias becomes an Identity. */
        np_rewriter_get_value(rw, name)->is_pinned |= !np_is_edit_local_name(edit->outputs[i]);
    }
}

static void add_node(edit_applier *applier, const nnpar_node *node)
{
    const nnpar_value *first_output = np_node_get_first_output(node);
    np_applied_fault *fault =
        first_output ? applier->replay->faults[first_output->index].computation : nullptr;
    const char **outputs = np_rewriter_alloc(&applier->rw, node->output_count, sizeof *outputs);
    if (!outputs) {
        return;
    }
    for (size_t i = 0; i < node->output_count; i++) {
        outputs[i] = node->outputs[i] ? applier->names[node->outputs[i]->index] : nullptr;
    }
    if (fault) {
        add_edit(applier, fault, node, outputs, node->output_count);
        return;
    }
    np_pending_node *pending = np_copy_node(&applier->rw, node);
    for (size_t i = 0; i < pending->input_count; i++) {
        pending->inputs[i] = resolve_name(applier, pending->inputs[i]);
    }
    pending->outputs = outputs;
}

static void add_input_and_output_edits(edit_applier *applier, const nnpar_value *value)
{
    const np_value_faults *faults = &applier->replay->faults[value->index];
    if (faults->computation && !value->producer) {
        const char *result = applier->names[value->index];
        applier->names[value->index] = value->name;
        add_edit(applier, faults->computation, nullptr, &result, 1);
        applier->names[value->index] = result;
    }
    if (faults->decoding) {
        add_edit(applier, faults->decoding, nullptr, &value->name, 1);
    }
}

static void declare_shape(np_pending_io *io, const nnpar_tensor *tensor)
{
    if (tensor && !np_sequence_get_items(tensor) &&
        !np_are_shapes_equal(&io->declared.shape, &tensor->shape)) {
        io->declared = (np_declaration){io->declared.dtype, tensor->shape};
    }
}

/* Edits hold pads and indices for the sample's shapes, and a fault may change an output's shape. */
static void declare_sample_shapes(edit_applier *applier)
{
    np_rewriter *rw = &applier->rw;
    const np_fault_replay *replay = applier->replay;
    for (size_t i = 0; i < rw->input_count; i++) {
        const nnpar_value *input = nnpar_graph_find_value(rw->source, rw->inputs[i].name);
        declare_shape(&rw->inputs[i], replay->feed->tensors[input->index]);
    }
    for (size_t i = 0; i < rw->output_count; i++) {
        size_t index = rw->source->outputs[i].value->index;
        const np_applied_fault *decoding = replay->faults[index].decoding;
        if (np_shape_is_known(&rw->outputs[i].declared.shape)) {
            declare_shape(&rw->outputs[i],
                          decoding ? decoding->replayed : replay->run.values[index]);
        }
    }
}

nnpar_status np_apply_fault_edits(np_fault_replay *replay, nnpar_graph **out)
{
    const nnpar_graph *graph = replay->feed->graph;
    edit_applier applier = {.replay = replay};
    np_rewriter *rw = &applier.rw;
    NP_ARENA_NEW(replay->ctx, &replay->arena, applier.names, graph->value_count);
    np_rewriter_begin(replay->ctx, graph, rw);
    for (size_t i = 0; i < graph->value_count; i++) {
        const nnpar_value *value = graph->values[i];
        const np_value_faults *faults = &replay->faults[i];
        applier.names[i] = value->name;
        if (faults->decoding || (faults->computation && !value->producer)) {
            const char *name =
                np_make_unique_name(rw, value->name, faults->decoding ? "undecoded" : "faulty");
            /* The name outlives the rewriter. */
            name = np_arena_copy_string(replay->ctx, &replay->arena, name);
            np_rewriter_check(rw, name ? NNPAR_OK : np_get_allocation_status(replay->ctx));
            applier.names[i] = name ? name : "";
        }
    }
    for (size_t n = 0; n < graph->node_count; n++) {
        add_node(&applier, graph->nodes[n]);
    }
    for (size_t i = 0; i < graph->value_count; i++) {
        add_input_and_output_edits(&applier, graph->values[i]);
    }
    declare_sample_shapes(&applier);
    NP_AUTO(graph) *edited = nullptr;
    NP_TRY(np_rewriter_finish(rw, &edited));
    if (applier.min_opset > nnpar_graph_opset(graph, "")) {
        return np_upgrade_opset(replay->ctx, edited, applier.min_opset, "the nodes that express it",
                                out);
    }
    *out = NP_STEAL(edited);
    return NNPAR_OK;
}
