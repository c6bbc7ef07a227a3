/* Exports model-local functions, and those that define channels-last nodes for other runtimes. */
#include "graph/lineage.h"
#include "onnx/export.h"
#include "onnx/import.h"
#include "ops/axis_rules.h"

#include <string.h>

constexpr size_t MAX_ATTRIBUTES = 32;

/* The Transpose of an optional image input is not optional, so nodes of one op_type share a
 * function only if they have the same image inputs. */
typedef struct np_function_signature {
    const char *name;
    const nnpar_node *first;
    const np_op *base_op;
    size_t input_count;
    const nnpar_attribute *attributes[MAX_ATTRIBUTES];
    size_t attribute_count;
} np_function_signature;

static bool has_image(const np_function_signature *signature, const nnpar_node *node, size_t input)
{
    return nnpar_node_input(node, input) &&
           np_is_input_permuted(&signature->base_op->layout, input);
}

static bool has_same_images(const np_function_signature *signature, const nnpar_node *node)
{
    bool same = signature->first->output_count == node->output_count;
    for (size_t i = 0; i < NP_MAX(signature->input_count, node->input_count); i++) {
        same &= has_image(signature, signature->first, i) == has_image(signature, node, i);
    }
    return same;
}

static np_function_signature *find_or_add_signature(np_exporter *exporter, const nnpar_node *node)
{
    np_encoder *out = &exporter->model;
    size_t number = 1;
    for (size_t i = 0; i < exporter->signature_count; i++) {
        np_function_signature *signature = &exporter->signatures[i];
        if (strcmp(signature->first->op_type, node->op_type) == 0 &&
            strcmp(signature->first->domain, node->domain) == 0) {
            if (has_same_images(signature, node)) {
                return signature;
            }
            number++;
        }
    }
    np_function_signature *forms =
        np_grow_array(out->ctx, exporter->signatures, exporter->signature_count + 1, sizeof *forms);
    if (!forms) {
        np_encoder_record_status(out, np_get_allocation_status(out->ctx));
        return nullptr;
    }
    exporter->signatures = forms;
    const char *name =
        number == 1 ? node->op_type : np_encoder_format(out, "%s_%zu", node->op_type, number);
    forms[exporter->signature_count] =
        (np_function_signature){name, node, np_find_image_op(node->op_type)};
    return &forms[exporter->signature_count++];
}

static nnpar_status add_attribute(nnpar_context *ctx, np_function_signature *signature,
                                  const nnpar_attribute *attribute)
{
    for (size_t i = 0; i < signature->attribute_count; i++) {
        if (strcmp(signature->attributes[i]->name, attribute->name) == 0) {
            return NNPAR_OK;
        }
    }
    if (signature->attribute_count == MAX_ATTRIBUTES) {
        return NP_FAIL(ctx, NNPAR_MALFORMED,
                       "attribute '%s' exceeds the limit of %zu attributes per operator",
                       attribute->name, MAX_ATTRIBUTES);
    }
    signature->attributes[signature->attribute_count++] = attribute;
    return NNPAR_OK;
}

const char *np_export_op_type(np_exporter *exporter, const nnpar_node *node)
{
    np_encoder *out = &exporter->model;
    bool generated = np_is_channels_last(node) && np_find_image_op(node->op_type);
    np_function_signature *signature =
        generated && out->status == NNPAR_OK ? find_or_add_signature(exporter, node) : nullptr;
    if (!signature) {
        return node->op_type;
    }
    signature->input_count = NP_MAX(signature->input_count, node->input_count);
    for (size_t i = 0; i < node->attribute_count && out->status == NNPAR_OK; i++) {
        out->status = np_add_node_context(out->ctx, node,
                                          add_attribute(out->ctx, signature, &node->attributes[i]));
    }
    return signature->name;
}

static const char *format_input_name(np_encoder *out, size_t index, bool is_channels_first)
{
    return np_encoder_format(out, "x%zu%s", index, is_channels_first ? "_channels_first" : "");
}

static const char *format_output_name(np_encoder *out, size_t index, bool is_channels_first)
{
    return np_encoder_format(out, "y%zu%s", index, is_channels_first ? "_channels_first" : "");
}

static void export_transpose(np_encoder *out, const char *x, const char *y, np_permutation order)
{
    np_submessage node = np_begin_message(out, NP_FUNCTION_NODE);
    np_put_string(out, NP_NODE_INPUT, x);
    np_put_string(out, NP_NODE_OUTPUT, y);
    np_put_string(out, NP_NODE_OP_TYPE, "Transpose");
    np_submessage attribute = np_begin_message(out, NP_NODE_ATTRIBUTE);
    np_put_string(out, NP_ATTRIBUTE_NAME, "perm");
    for (int axis = 0; axis < order.rank; axis++) {
        np_put_int(out, NP_ATTRIBUTE_VALUES + NNPAR_ATTRIBUTE_INTS, order.axes[axis]);
    }
    np_put_int(out, NP_ATTRIBUTE_TYPE, NNPAR_ATTRIBUTE_INTS);
    np_end_message(out, attribute);
    np_end_message(out, node);
}

static void export_channels_first_node(np_encoder *out, const np_function_signature *signature)
{
    np_submessage node = np_begin_message(out, NP_FUNCTION_NODE);
    for (size_t i = 0; i < signature->input_count; i++) {
        np_put_string(out, NP_NODE_INPUT,
                      format_input_name(out, i, has_image(signature, signature->first, i)));
    }
    for (size_t i = 0; i < signature->first->output_count; i++) {
        np_put_string(out, NP_NODE_OUTPUT, format_output_name(out, i, true));
    }
    np_put_string(out, NP_NODE_OP_TYPE, signature->first->op_type);
    for (size_t i = 0; i < signature->attribute_count; i++) {
        np_submessage attribute = np_begin_message(out, NP_NODE_ATTRIBUTE);
        np_put_string(out, NP_ATTRIBUTE_NAME, signature->attributes[i]->name);
        np_put_int(out, NP_ATTRIBUTE_TYPE, signature->attributes[i]->type);
        np_put_string(out, NP_ATTRIBUTE_REFERENCE, signature->attributes[i]->name);
        np_end_message(out, attribute);
    }
    np_put_name(out, NP_NODE_DOMAIN, signature->base_op->domain);
    np_end_message(out, node);
}

static void export_body(np_encoder *out, const np_function_signature *signature)
{
    int rank = np_get_channels_last_rank(signature->first->domain);
    for (size_t i = 0; i < signature->input_count; i++) {
        if (has_image(signature, signature->first, i)) {
            export_transpose(out, format_input_name(out, i, false), format_input_name(out, i, true),
                             np_make_channels_first_permutation(rank));
        }
    }
    export_channels_first_node(out, signature);
    for (size_t i = 0; i < signature->first->output_count; i++) {
        export_transpose(out, format_output_name(out, i, true), format_output_name(out, i, false),
                         np_make_channels_last_permutation(rank));
    }
}

static void export_signature(np_exporter *exporter, const np_function_signature *signature)
{
    np_encoder *out = &exporter->model;
    np_submessage function = np_begin_message(out, NP_MODEL_FUNCTION);
    np_put_string(out, NP_FUNCTION_NAME, signature->name);
    for (size_t i = 0; i < signature->input_count; i++) {
        np_put_string(out, NP_FUNCTION_INPUT, format_input_name(out, i, false));
    }
    for (size_t i = 0; i < signature->first->output_count; i++) {
        np_put_string(out, NP_FUNCTION_OUTPUT, format_output_name(out, i, false));
    }
    for (size_t i = 0; i < signature->attribute_count; i++) {
        np_put_string(out, NP_FUNCTION_ATTRIBUTE, signature->attributes[i]->name);
    }
    export_body(out, signature);
    const char *domains[] = {"", signature->base_op->domain};
    for (size_t i = 0; i < NP_COUNT(domains) && domains[i]; i++) {
        np_opset opset = {domains[i], NP_MAX(nnpar_graph_opset(exporter->graph, domains[i]), 1)};
        np_export_opset(out, NP_FUNCTION_OPSET, &opset);
    }
    np_put_string(out, NP_FUNCTION_DOMAIN, signature->first->domain);
    np_end_message(out, function);
}

void np_export_functions(np_exporter *exporter)
{
    np_encoder *out = &exporter->model;
    const np_model *model = &exporter->graph->model;
    for (size_t i = 0; i < model->function_count; i++) {
        NpOnnx__Function *stored =
            np_unpack_message(out, &np_onnx__function__descriptor, model->functions[i]);
        if (stored && np_get_native_op_type_length(stored->domain, stored->name) == 0) {
            np_put_bytes(out, NP_MODEL_FUNCTION, model->functions[i]);
        }
        np_wire_free((ProtobufCMessage *)stored);
    }
    for (size_t i = 0; i < exporter->signature_count; i++) {
        export_signature(exporter, &exporter->signatures[i]);
    }
}
