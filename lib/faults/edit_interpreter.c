#include "faults/edit_interpreter.h"

#include "core/cleanup.h"

#include <string.h>

static constexpr int EDIT_OPSET = 18;

/* `results` has the output of each node that has run, and NULL for the others. */
static const nnpar_tensor *find_tensor(const np_graph_edit *edit, nnpar_tensor *const *results,
                                       const char *name)
{
    for (size_t i = 0; i < edit->node_count; i++) {
        if (strcmp(edit->nodes[i]->outputs[0], name) == 0) {
            return results[i];
        }
    }
    for (size_t i = 0; i < edit->constant_count; i++) {
        if (strcmp(edit->constants[i].name, name) == 0) {
            return edit->constants[i].tensor;
        }
    }
    const nnpar_node *node = edit->call->node;
    for (size_t i = 0; i < node->input_count; i++) {
        if (node->inputs[i] && strcmp(node->inputs[i]->name, name) == 0) {
            return edit->call->x[i];
        }
    }
    return nullptr;
}

static nnpar_status run_node(np_patched_call *patched, const np_graph_edit *edit,
                             nnpar_tensor **results, size_t index)
{
    static const nnpar_value unnamed_value = {""};
    const np_edit_node *source = edit->nodes[index];
    const nnpar_value **values;
    np_value_info *infos;
    NP_CALL_NEW(&patched->call, values, source->input_count + 1);
    NP_CALL_NEW(&patched->call, infos, source->input_count);
    values[source->input_count] = &unnamed_value;
    nnpar_node node = {"",
                       source->op_type,
                       "",
                       EDIT_OPSET,
                       .inputs = values,
                       .input_count = source->input_count,
                       .read_count = source->input_count,
                       .outputs = &values[source->input_count],
                       .output_count = 1,
                       .attributes = source->attributes,
                       .attribute_count = source->attribute_count};
    np_call call;
    NP_TRY(
        np_call_begin_nested(patched->call.executor, &node, np_find_op("", node.op_type), &call));
    for (size_t i = 0; i < source->input_count; i++) {
        if (source->inputs[i]) {
            values[i] = &unnamed_value;
            infos[i] = np_make_value_info(find_tensor(edit, results, source->inputs[i]));
            call.in[i] = &infos[i];
        }
    }
    NP_TRY(np_call_prepare(&call));
    NP_TRY(np_call_run(&call));
    NP_AUTO(tensor) *result = call.y[0];
    results[index] = result;
    return np_tensor_list_add(call.ctx, &patched->temporaries, result);
}

nnpar_status np_interpret_edit(np_patched_call *patched, np_emit_callback *emit)
{
    NP_CLEANUP(np_edit_clear) np_graph_edit edit = {};
    np_edit_begin(&patched->call, patched->hypothesis, &edit);
    NP_TRY(edit.status);
    const char *output = emit(&edit);
    NP_TRY(edit.status);
    nnpar_tensor **results;
    NP_CALL_NEW(&patched->call, results, edit.node_count + 1);
    for (size_t i = 0; i < edit.node_count; i++) {
        NP_TRY(run_node(patched, &edit, results, i));
    }
    patched->call.y[0] = nnpar_tensor_retain(find_tensor(&edit, results, output));
    return NNPAR_OK;
}

nnpar_status np_run_emitted_nodes(np_patched_call *patched)
{
    return np_interpret_edit(patched, patched->hypothesis->emit);
}

const char *np_decline_emit(np_graph_edit *)
{
    return nullptr;
}
