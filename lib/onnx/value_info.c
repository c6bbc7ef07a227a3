/* Reads the value_info entries of intermediate tensors. */
#include "onnx/value_info.h"

#include "graph/lineage.h"
#include "onnx/import.h"

#include <string.h>

const nnpar_value *np_find_value_info_target(const nnpar_graph *graph, const char *name)
{
    const nnpar_value *value = name ? nnpar_graph_find_value(graph, name) : nullptr;
    if (!value || value->is_output || value->role == NP_INPUT) {
        return nullptr;
    }
    np_permutation order;
    const nnpar_value *source = np_trace_value(graph, value, nullptr, &order);
    return source && order.rank == 0 && strcmp(source->name, name) == 0 ? value : nullptr;
}

/* Skips an invalid entry, as execution does. */
static nnpar_status read_entry(nnpar_context *ctx, const NpOnnx__ValueInfo *info, np_arena *arena,
                               np_declaration *out)
{
    np_declaration declared = {0};
    if (np_import_declaration(ctx, info, &declared) != NNPAR_OK ||
        nnpar_dtype_size(declared.dtype) == 0) {
        return NNPAR_OK;
    }
    for (int axis = 0; axis < declared.shape.rank; axis++) {
        const char *name = declared.dim_names[axis];
        if (name) {
            NP_ALLOCATED(ctx, declared.dim_names[axis], np_arena_copy_string(ctx, arena, name));
        }
    }
    *out = declared;
    return NNPAR_OK;
}

nnpar_status np_read_value_info(nnpar_context *ctx, const nnpar_graph *graph, np_arena *arena,
                                np_declaration *by_value)
{
    ProtobufCMessage *message;
    NP_TRY(np_wire_unpack(ctx, &np_onnx__graph_extras__descriptor, graph->extras.data,
                          graph->extras.size, &message));
    const NpOnnx__GraphExtras *extras = (const NpOnnx__GraphExtras *)message;
    nnpar_status status = NNPAR_OK;
    for (size_t i = 0; i < extras->n_value_info && status == NNPAR_OK; i++) {
        const nnpar_value *value = np_find_value_info_target(graph, extras->value_info[i]->name);
        if (value) {
            status = read_entry(ctx, extras->value_info[i], arena, &by_value[value->index]);
        }
    }
    np_wire_free(message);
    return status;
}
