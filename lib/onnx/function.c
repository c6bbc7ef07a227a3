/* Imports model-local functions. Each calling node gets a separate graph, with attribute references
 * resolved and omitted inputs removed. */
#include "onnx/import.h"
#include "ops/axis_rules.h"

#include <string.h>

static char *format_function_key(np_functions *functions, nnpar_context *ctx, const char *domain,
                                 const char *name, const char *overload)
{
    domain = !domain || np_is_default_domain(domain) ? "" : domain;
    return np_arena_format(ctx, &functions->arena, "%s\n%s\n%s", domain, name ? name : "",
                           overload ? overload : "");
}

nnpar_status np_unpack_function(nnpar_context *ctx, const ProtobufCBinaryData *bytes,
                                NpOnnx__Function **out)
{
    ProtobufCMessage *message = nullptr;
    nnpar_status status =
        np_wire_unpack(ctx, &np_onnx__function__descriptor, bytes->data, bytes->len, &message);
    *out = (NpOnnx__Function *)message;
    return status;
}

nnpar_status np_index_functions(nnpar_context *ctx, const NpOnnx__Model *model,
                                np_functions *functions)
{
    functions->bytes = model->functions;
    NP_ARENA_NEW(ctx, &functions->arena, functions->sizes, model->n_functions);
    for (size_t i = 0; i < model->n_functions; i++) {
        NpOnnx__Function *function;
        NP_TRY(np_unpack_function(ctx, &model->functions[i], &function));
        const char *key = format_function_key(functions, ctx, function->domain, function->name,
                                              function->overload);
        np_wire_free(&function->base);
        NP_TRY(key ? np_name_table_put(ctx, &functions->index, key, i)
                   : np_get_allocation_status(ctx));
    }
    return NNPAR_OK;
}

void np_functions_clear(np_functions *functions)
{
    np_name_table_clear(&functions->index);
    np_arena_clear(&functions->arena);
}

bool np_is_omitted_input(const np_importer *importer, const char *name)
{
    for (size_t i = 0; importer->function && i < importer->function->n_input; i++) {
        if (strcmp(importer->function->input[i], name) == 0) {
            return !nnpar_node_input(importer->caller, i);
        }
    }
    return false;
}

/* Imports the default attributes once, into the only node of a scratch graph. */
static nnpar_status import_defaults(np_importer *importer, nnpar_graph **defaults_graph)
{
    nnpar_node *node;
    NP_TRY(np_graph_new(importer->ctx, "", defaults_graph));
    NP_TRY(np_graph_add_node(importer->ctx, *defaults_graph, &(np_node_spec){0}, &node));
    importer->defaults = node;
    for (size_t i = 0; i < importer->function->n_attribute_proto; i++) {
        NP_TRY(np_import_attribute(importer, *defaults_graph, node,
                                   importer->function->attribute_proto[i]));
    }
    return NNPAR_OK;
}

static nnpar_status build_body(np_importer *importer, nnpar_graph **out)
{
    static const np_declaration unknown = {.shape.rank = NP_UNKNOWN_RANK};
    nnpar_context *ctx = importer->ctx;
    const NpOnnx__Function *function = importer->function;
    const nnpar_node *caller = importer->caller;
    if (caller->input_count > function->n_input || caller->output_count > function->n_output) {
        return NP_FAIL(ctx, NNPAR_MALFORMED,
                       "node has more inputs or outputs than its function: got %zu and %zu, "
                       "expected at most %zu and %zu",
                       caller->input_count, caller->output_count, function->n_input,
                       function->n_output);
    }
    NP_TRY(np_graph_new(ctx, function->name, out));
    for (size_t i = 0; i < caller->input_count; i++) {
        NP_TRY(caller->inputs[i] ? np_graph_add_input(ctx, *out, function->input[i], &unknown)
                                 : NNPAR_OK);
    }
    for (size_t i = 0; i < function->n_node; i++) {
        NP_TRY(np_import_node(importer, *out, function->node[i]));
    }
    for (size_t i = 0; i < caller->output_count; i++) {
        NP_TRY(np_graph_add_output(ctx, *out, function->output[i], &unknown));
    }
    return np_graph_finish(ctx, *out, false);
}

size_t np_get_native_op_type_length(const char *domain, const char *name)
{
    constexpr size_t MAX_TYPE_LENGTH = 63;
    if (!domain || !name || np_get_channels_last_rank(domain) == 0) {
        return 0;
    }
    char type[MAX_TYPE_LENGTH + 1];
    size_t length = NP_MIN(strcspn(name, "_"), MAX_TYPE_LENGTH);
    np_format(type, sizeof type, "%.*s", (int)length, name);
    return np_find_image_op(type) ? length : 0;
}

nnpar_status np_find_function(const np_importer *importer, const char *domain, const char *name,
                              const char *overload, size_t *index)
{
    np_functions *functions = importer->functions;
    *index = NP_NONE;
    if (functions->index.count == 0 || np_get_native_op_type_length(domain, name) > 0) {
        return NNPAR_OK;
    }
    const char *key;
    NP_ALLOCATED(importer->ctx, key,
                 format_function_key(functions, importer->ctx, domain, name, overload));
    *index = np_name_table_find(&functions->index, key);
    return NNPAR_OK;
}

nnpar_status np_import_function(np_importer *importer, nnpar_node *node)
{
    size_t index;
    NP_TRY(np_find_function(importer, node->domain, node->op_type, node->overload, &index));
    if (index == NP_NONE) {
        return NNPAR_OK;
    }
    NP_TRY(np_check_call_limits(importer, index));
    np_importer inner;
    NP_TRY(np_create_nested_importer(importer, &inner));
    NP_TRY(np_unpack_function(importer->ctx, &importer->functions->bytes[index], &inner.function));
    inner.caller = node;
    inner.opsets = inner.function->opset_import;
    inner.opset_count = inner.function->n_opset_import;
    nnpar_graph *defaults_graph = nullptr;
    nnpar_status status = import_defaults(&inner, &defaults_graph);
    if (status == NNPAR_OK) {
        status = build_body(&inner, &node->function);
    }
    nnpar_graph_free(defaults_graph);
    np_wire_free(&inner.function->base);
    return status;
}
