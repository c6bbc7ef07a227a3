/* Runs a node with a single edit, and emits it for the fault model. */
#include "faults/edits/node_edit.h"
#include "core/limits.h"
#include "faults/graph_edit.h"
#include "ops/axis_rules.h"

#include <stdarg.h>
#include <string.h>

bool np_read_attribute_spec(np_attribute_spec *spec)
{
    if (!spec->remaining || !*spec->remaining) {
        return false;
    }
    size_t length = strcspn(spec->remaining, ":");
    np_format(spec->name, sizeof spec->name, "%.*s", (int)length, spec->remaining);
    spec->type = spec->remaining[length + 1];
    spec->remaining += length + 2;
    spec->remaining += *spec->remaining == ' ';
    return true;
}

static bool has_attribute(const np_op *op, const char *name)
{
    np_attribute_spec spec = {op->attributes};
    while (np_read_attribute_spec(&spec)) {
        if (strcmp(spec.name, name) == 0) {
            return true;
        }
    }
    return false;
}

bool np_can_edit_node(const np_call *call)
{
    return !np_is_layout_adapter(call->op) && !call->node->function &&
           !(call->op->flags & (NP_CONTROL_FLOW | NP_READS_SHAPE)) &&
           call->node->read_count == call->node->input_count && call->x[0] &&
           call->x[0]->count > 0 && np_find_op_in_any_domain(call->node->op_type);
}

static float get_float_value(const np_node_edit *edit, const np_fault_hypothesis *hypothesis)
{
    return hypothesis && hypothesis->fit_parameters.count > 0
               ? (float)hypothesis->fit_parameters.values[0]
               : edit->value;
}

/* The storage of the attribute that an edit sets. */
typedef struct {
    nnpar_attribute attribute; /* has no name if the edit sets none */
    float value;
    np_bytes text;
} attribute_storage;

static void fill_attribute(const np_node_edit *edit, const np_fault_hypothesis *hypothesis,
                           attribute_storage *storage)
{
    *storage = (attribute_storage){.value = get_float_value(edit, hypothesis),
                                   .text = {(const uint8_t *)edit->text, strlen(edit->text)}};
    if (edit->type == NP_EDIT_SET_INT) {
        storage->attribute = (nnpar_attribute){edit->name, NNPAR_ATTRIBUTE_INT, 1, edit->ints};
    } else if (edit->type == NP_EDIT_SET_INTS) {
        storage->attribute =
            (nnpar_attribute){edit->name, NNPAR_ATTRIBUTE_INTS, edit->int_count, edit->ints};
    } else if (edit->type == NP_EDIT_SET_FLOAT) {
        storage->attribute =
            (nnpar_attribute){edit->name, NNPAR_ATTRIBUTE_FLOAT, 1, .floats = &storage->value};
    } else if (edit->type == NP_EDIT_SET_STRING) {
        storage->attribute =
            (nnpar_attribute){edit->name, NNPAR_ATTRIBUTE_STRING, 1, .strings = &storage->text};
    }
}

/* Operators gained `dilations` and `ceil_mode` in different opsets, so their defaults are omitted.
 */
static bool is_redundant(const nnpar_attribute *attribute)
{
    bool is_dilation = strcmp(attribute->name, "dilations") == 0;
    bool is_default = is_dilation || strcmp(attribute->name, "ceil_mode") == 0;
    for (size_t i = 0; i < attribute->count && is_default; i++) {
        is_default = attribute->ints[i] == is_dilation;
    }
    return is_default;
}

static bool keeps_attribute(const np_node_edit *edit, const nnpar_attribute *attribute)
{
    if (edit->type != NP_EDIT_SET_OPERATOR) {
        return strcmp(attribute->name, edit->name) != 0;
    }
    const np_op *op = np_find_op("", edit->name);
    return !(op->flags & NP_UNARY) && has_attribute(op, attribute->name) &&
           !is_redundant(attribute);
}

/* The other inputs of a unary function, such as Clip's bounds, are its own parameters. */
static size_t count_inputs(const np_node_edit *edit, const nnpar_node *node)
{
    bool is_unary =
        edit->type == NP_EDIT_SET_OPERATOR && np_find_op("", edit->name)->flags & NP_UNARY;
    return is_unary ? 1 : node->input_count;
}

static void fill_constant(const np_node_edit *edit, const np_fault_hypothesis *hypothesis,
                          nnpar_tensor *constant)
{
    for (size_t i = 0; i < constant->count; i++) {
        if (edit->type == NP_EDIT_SET_INT_INPUT) {
            np_tensor_set_int(constant, i, edit->ints[i]);
        } else {
            np_tensor_set_double(constant, i, get_float_value(edit, hypothesis));
        }
    }
}

static nnpar_status create_edited_node(np_patched_call *patched, const np_node_edit *edit,
                                       nnpar_node **out)
{
    np_call *call = &patched->call;
    const nnpar_node *source = call->node;
    nnpar_node *node;
    attribute_storage *storage;
    NP_CALL_NEW(call, node, 1);
    NP_CALL_NEW(call, storage, 1);
    *node = *source;
    NP_CALL_NEW(call, node->attributes, source->attribute_count + 1);
    NP_CALL_NEW(call, node->inputs, source->input_count);
    node->attribute_count = 0;
    for (size_t i = 0; i < source->attribute_count; i++) {
        node->attributes[node->attribute_count] = source->attributes[i];
        node->attribute_count += keeps_attribute(edit, &source->attributes[i]);
    }
    fill_attribute(edit, patched->hypothesis, storage);
    node->attributes[node->attribute_count] = storage->attribute;
    node->attribute_count += storage->attribute.name != nullptr;
    node->op_type = edit->type == NP_EDIT_SET_OPERATOR ? edit->name : source->op_type;
    node->input_count = node->read_count = count_inputs(edit, source);
    for (size_t i = 0; i < node->input_count; i++) {
        bool is_removed = edit->type == NP_EDIT_REMOVE_INPUT && i == edit->input;
        node->inputs[i] = is_removed ? nullptr : source->inputs[i];
    }
    *out = node;
    return NNPAR_OK;
}

static nnpar_status edit_operands(np_patched_call *patched, const np_node_edit *edit,
                                  np_call *edited)
{
    const np_call *call = &patched->call;
    for (size_t i = 0; i < edited->node->input_count; i++) {
        edited->in[i] = edited->node->inputs[i] ? call->in[i] : nullptr;
    }
    const nnpar_tensor *replacement = nullptr;
    if (edit->type == NP_EDIT_SWAP_INPUTS) {
        edited->in[edit->input] = call->in[edit->other_input];
        edited->in[edit->other_input] = call->in[edit->input];
    } else if (edit->type == NP_EDIT_SET_INT_INPUT || edit->type == NP_EDIT_SET_FLOAT_INPUT) {
        const nnpar_tensor *original = call->x[edit->input];
        if (original->count != NP_MAX(edit->int_count, 1)) {
            return NP_UNSUPPORTED(call, "input %zu has %zu elements; expected %zu", edit->input,
                                  original->count, NP_MAX(edit->int_count, 1));
        }
        nnpar_tensor *constant;
        NP_TRY(np_patched_call_allocate_tensor(patched, original->nominal, &original->shape,
                                               &constant));
        fill_constant(edit, patched->hypothesis, constant);
        replacement = constant;
    } else if (edit->type == NP_EDIT_REWIRE_INPUT && patched->hypothesis) {
        replacement = patched->hypothesis->extra_tensor;
        if (!replacement) {
            return NP_UNSUPPORTED(call, "the rewired input %zu has no tensor", edit->input);
        }
    }
    if (replacement) {
        np_value_info *info;
        NP_CALL_NEW(call, info, 1);
        *info = np_make_value_info(replacement);
        edited->in[edit->input] = info;
    }
    return NNPAR_OK;
}

nnpar_status np_prepare_node_edit(np_patched_call *patched, const np_node_edit *edit,
                                  np_attribute_query *query, np_call *edited)
{
    nnpar_node *node;
    const np_op *op;
    NP_TRY(create_edited_node(patched, edit, &node));
    NP_TRY(np_op_resolve(patched->call.ctx, node, &op));
    NP_TRY(np_call_begin_nested(patched->call.executor, node, op, edited));
    NP_TRY(edit_operands(patched, edit, edited));
    edited->attribute_query = query;
    return np_call_prepare(edited);
}

nnpar_status np_run_node_edit(np_patched_call *patched)
{
    np_call edited;
    NP_TRY(np_prepare_node_edit(patched, patched->hypothesis->settings, nullptr, &edited));
    NP_TRY(np_call_run(&edited));
    for (size_t i = 0; i < edited.node->output_count; i++) {
        patched->call.y[i] = edited.y[i];
    }
    return NNPAR_OK;
}

/* The model's opset may lack the operator, or have a reduction's axes in another form, so such a
 * node is added anew, to be lowered. */
static const char *emit_other_operator(np_graph_edit *graph_edit, const np_node_edit *edit)
{
    const nnpar_node *source = graph_edit->call->node;
    const np_op *op = np_find_op("", edit->name);
    bool is_reduction = op->layout.propagation == NP_PROPAGATE_REDUCE;
    bool is_added = is_reduction || op->flags & (NP_UNARY | NP_ELEMENTWISE);
    np_edit_node *node = is_added ? np_edit_add_node(graph_edit, op->type, graph_edit->inputs,
                                                     count_inputs(edit, source))
                                  : np_edit_copy_node(graph_edit);
    node->op_type = op->type;
    node->attribute_count = 0;
    for (size_t i = 0; i < source->attribute_count; i++) {
        const nnpar_attribute *attribute = &source->attributes[i];
        if (is_reduction && strcmp(attribute->name, "axes") == 0) {
            np_edit_set_input(graph_edit, node, 1,
                              np_edit_add_ints(graph_edit, attribute->ints, attribute->count));
        } else if (keeps_attribute(edit, attribute)) {
            np_edit_set_attribute(graph_edit, node, attribute);
        }
    }
    return node->outputs[0];
}

static const char *emit_node_edit(np_graph_edit *graph_edit)
{
    const np_fault_hypothesis *hypothesis = graph_edit->hypothesis;
    const np_node_edit *edit = hypothesis->settings;
    if (edit->type == NP_EDIT_SET_OPERATOR) {
        return emit_other_operator(graph_edit, edit);
    }
    np_edit_node *node = np_edit_copy_node(graph_edit);
    attribute_storage storage;
    fill_attribute(edit, hypothesis, &storage);
    if (storage.attribute.name) {
        np_edit_set_attribute(graph_edit, node, &storage.attribute);
    } else if (edit->type == NP_EDIT_REMOVE_ATTRIBUTE) {
        np_edit_remove_attribute(node, edit->name);
    } else if (edit->type == NP_EDIT_REMOVE_INPUT) {
        np_edit_set_input(graph_edit, node, edit->input, nullptr);
    } else if (edit->type == NP_EDIT_SWAP_INPUTS) {
        np_edit_set_input(graph_edit, node, edit->input, graph_edit->inputs[edit->other_input]);
        np_edit_set_input(graph_edit, node, edit->other_input, graph_edit->inputs[edit->input]);
    } else if (edit->type == NP_EDIT_REWIRE_INPUT) {
        np_edit_set_input(graph_edit, node, edit->input, hypothesis->extra_operand->name);
    } else {
        const nnpar_tensor *original = graph_edit->call->x[edit->input];
        nnpar_tensor *constant =
            np_edit_create_tensor(graph_edit, original->nominal, &original->shape);
        if (constant) {
            fill_constant(edit, hypothesis, constant);
        }
        np_edit_set_input(graph_edit, node, edit->input,
                          np_edit_add_constant(graph_edit, constant));
    }
    return node->outputs[0];
}

static bool has_compatible_outputs(const np_edit_generator *generator, const np_call *edited)
{
    bool is_compatible = true;
    for (size_t i = 0; i < edited->node->output_count; i++) {
        const np_value_info *original = &generator->call->out[i];
        is_compatible &= edited->out[i].dtype == original->dtype &&
                         (generator->may_change_shape ||
                          np_are_shapes_equal(&edited->out[i].shape, &original->shape));
    }
    return is_compatible;
}

bool np_add_node_edit(const np_edit_generator *generator, np_cause_kind kind,
                      const np_node_edit *edit, const char *format, ...)
{
    np_fault_hypothesis_list *list = generator->list;
    np_patched_call patched = {*generator->call};
    np_call edited;
    nnpar_status status = list->status == NNPAR_OK
                              ? np_prepare_node_edit(&patched, edit, nullptr, &edited)
                              : list->status;
    np_tensor_list_clear(&patched.temporaries);
    if (status != NNPAR_OK || !has_compatible_outputs(generator, &edited)) {
        list->status = np_is_local_failure(status) || np_is_too_large(list->ctx, status)
                           ? list->status
                           : status;
        return false;
    }
    char detail[512];
    va_list arguments;
    va_start(arguments, format);
    np_vformat(detail, sizeof detail, format, arguments);
    va_end(arguments);
    NP_ADD_HYPOTHESIS(list, kind, NP_RARE, np_run_node_edit, edit, "%s", detail);
    np_set_emit_callback(list, emit_node_edit);
    return list->status == NNPAR_OK;
}
