/* Implements the public graph builder on top of edit.h. */
#include "core/cleanup.h"
#include "graph/edit.h"

#include <nnparity/builder.h>

#include <string.h>

struct nnpar_builder {
    nnpar_graph *graph; /* NULL after finishing or after a failed call */
    nnpar_node *last_node;
};

static nnpar_status check_builder_open(nnpar_context *ctx, const nnpar_builder *builder)
{
    return builder->graph ? NNPAR_OK
                          : NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                                    "builder is finished or an earlier call on it failed; only "
                                    "nnpar_builder_free() is allowed");
}

static nnpar_status check_last_node(nnpar_context *ctx, const nnpar_builder *builder,
                                    const char *property_name)
{
    NP_TRY(check_builder_open(ctx, builder));
    return builder->last_node
               ? NNPAR_OK
               : NP_FAIL(
                     ctx, NNPAR_INVALID_ARGUMENT,
                     "cannot set '%s': builder has no node; call nnpar_builder_add_node() first",
                     property_name);
}

/* A failed edit may be partially applied, so the graph is discarded. */
static nnpar_status discard_graph_on_error(nnpar_builder *builder, nnpar_status status)
{
    if (status != NNPAR_OK) {
        nnpar_graph_free(builder->graph);
        builder->graph = nullptr;
    }
    return status;
}

nnpar_status nnpar_builder_new(nnpar_context *ctx, const char *name, int64_t opset,
                               nnpar_builder **out)
{
    NP_BEGIN(ctx, out, opset > 0);
    NP_AUTO(builder) *builder = nullptr;
    NP_NEW(ctx, builder, 1);
    NP_TRY(np_graph_new(ctx, name, &builder->graph));
    NP_TRY(np_graph_add_opset(ctx, builder->graph, "", opset));
    *out = NP_STEAL(builder);
    return NNPAR_OK;
}

void nnpar_builder_free(nnpar_builder *builder)
{
    if (builder) {
        nnpar_graph_free(builder->graph);
    }
    np_free(builder);
}

nnpar_status nnpar_builder_add_input(nnpar_context *ctx, nnpar_builder *builder, const char *name,
                                     nnpar_dtype dtype, size_t rank, const int64_t *dims,
                                     const char *const *dim_names)
{
    NP_REQUIRE(ctx, builder && (dims || rank == 0) && nnpar_dtype_size(dtype) > 0);
    NP_TRY(check_builder_open(ctx, builder));
    NP_TRY(np_rank_check(ctx, rank));
    np_declaration declared = {dtype, {.rank = (int)rank}};
    for (size_t axis = 0; axis < rank; axis++) {
        declared.shape.dims[axis] = NP_MAX(dims[axis], NP_DIM_FROM_INPUT);
        declared.dim_names[axis] = dims[axis] < 0 && dim_names ? dim_names[axis] : nullptr;
    }
    NP_TRY(np_shape_check(ctx, &declared.shape));
    return discard_graph_on_error(builder,
                                  np_graph_add_input(ctx, builder->graph, name, &declared));
}

nnpar_status nnpar_builder_add_constant(nnpar_context *ctx, nnpar_builder *builder,
                                        const char *name, const nnpar_tensor *tensor)
{
    NP_REQUIRE(ctx, builder && tensor);
    NP_TRY(check_builder_open(ctx, builder));
    nnpar_value *value;
    return discard_graph_on_error(builder, np_graph_add_initializer(ctx, builder->graph, name,
                                                                    tensor, tensor->dtype, &value));
}

nnpar_status nnpar_builder_add_output(nnpar_context *ctx, nnpar_builder *builder, const char *name)
{
    NP_REQUIRE(ctx, builder);
    NP_TRY(check_builder_open(ctx, builder));
    np_declaration unknown = {.shape.rank = NP_UNKNOWN_RANK};
    return discard_graph_on_error(builder,
                                  np_graph_add_output(ctx, builder->graph, name, &unknown));
}

nnpar_status nnpar_builder_add_node(nnpar_context *ctx, nnpar_builder *builder, const char *op_type,
                                    const char *name, const char *const *inputs, size_t input_count,
                                    const char *const *outputs, size_t output_count)
{
    NP_REQUIRE(ctx, builder && op_type && (inputs || input_count == 0) && outputs);
    NP_TRY(check_builder_open(ctx, builder));
    np_node_spec outline = {op_type, name, "", inputs, input_count, outputs, output_count};
    return discard_graph_on_error(
        builder, np_graph_add_node(ctx, builder->graph, &outline, &builder->last_node));
}

static nnpar_status set_node_domain(nnpar_context *ctx, nnpar_builder *builder, const char *domain,
                                    int64_t opset)
{
    int64_t imported_opset = nnpar_graph_opset(builder->graph, domain);
    if (imported_opset != 0 && imported_opset != opset) {
        return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                       "domain '%s' is already imported at opset %lld, got opset %lld", domain,
                       (long long)imported_opset, (long long)opset);
    }
    NP_ALLOCATED(ctx, builder->last_node->domain,
                 np_arena_copy_string(ctx, &builder->graph->arena, domain));
    return imported_opset ? NNPAR_OK : np_graph_add_opset(ctx, builder->graph, domain, opset);
}

nnpar_status nnpar_builder_set_domain(nnpar_context *ctx, nnpar_builder *builder,
                                      const char *domain, int64_t opset)
{
    NP_REQUIRE(ctx, builder && domain && opset > 0);
    NP_TRY(check_last_node(ctx, builder, domain));
    return discard_graph_on_error(builder, set_node_domain(ctx, builder, domain, opset));
}

static nnpar_status set_attribute(nnpar_context *ctx, nnpar_builder *builder, const char *attribute,
                                  nnpar_attribute_type type, const void *values, size_t count)
{
    NP_REQUIRE(ctx, builder && attribute && (values || count == 0));
    NP_TRY(check_last_node(ctx, builder, attribute));
    nnpar_status status = np_node_add_attribute(ctx, builder->graph, builder->last_node, attribute,
                                                type, values, count);
    return discard_graph_on_error(builder, np_add_node_context(ctx, builder->last_node, status));
}

nnpar_status nnpar_builder_set_int(nnpar_context *ctx, nnpar_builder *builder,
                                   const char *attribute, int64_t value)
{
    return set_attribute(ctx, builder, attribute, NNPAR_ATTRIBUTE_INT, &value, 1);
}

nnpar_status nnpar_builder_set_float(nnpar_context *ctx, nnpar_builder *builder,
                                     const char *attribute, float value)
{
    return set_attribute(ctx, builder, attribute, NNPAR_ATTRIBUTE_FLOAT, &value, 1);
}

nnpar_status nnpar_builder_set_string(nnpar_context *ctx, nnpar_builder *builder,
                                      const char *attribute, const char *value)
{
    NP_REQUIRE(ctx, value);
    np_bytes string = {(const uint8_t *)value, strlen(value)};
    return set_attribute(ctx, builder, attribute, NNPAR_ATTRIBUTE_STRING, &string, 1);
}

nnpar_status nnpar_builder_set_ints(nnpar_context *ctx, nnpar_builder *builder,
                                    const char *attribute, const int64_t *values, size_t count)
{
    return set_attribute(ctx, builder, attribute, NNPAR_ATTRIBUTE_INTS, values, count);
}

nnpar_status nnpar_builder_set_floats(nnpar_context *ctx, nnpar_builder *builder,
                                      const char *attribute, const float *values, size_t count)
{
    return set_attribute(ctx, builder, attribute, NNPAR_ATTRIBUTE_FLOATS, values, count);
}

nnpar_status nnpar_builder_set_strings(nnpar_context *ctx, nnpar_builder *builder,
                                       const char *attribute, const char *const *values,
                                       size_t count)
{
    NP_REQUIRE(ctx, values || count == 0);
    NP_AUTO_FREE np_bytes *strings = nullptr;
    NP_NEW(ctx, strings, count);
    for (size_t i = 0; i < count; i++) {
        strings[i] = (np_bytes){(const uint8_t *)values[i], values[i] ? strlen(values[i]) : 0};
    }
    return set_attribute(ctx, builder, attribute, NNPAR_ATTRIBUTE_STRINGS, strings, count);
}

nnpar_status nnpar_builder_set_tensor(nnpar_context *ctx, nnpar_builder *builder,
                                      const char *attribute, const nnpar_tensor *value)
{
    return set_attribute(ctx, builder, attribute, NNPAR_ATTRIBUTE_TENSOR, value, 1);
}

nnpar_status nnpar_builder_set_graph(nnpar_context *ctx, nnpar_builder *builder,
                                     const char *attribute, const nnpar_graph *value)
{
    return set_attribute(ctx, builder, attribute, NNPAR_ATTRIBUTE_GRAPH, value, 1);
}

static nnpar_status finish_graph(nnpar_context *ctx, nnpar_builder *builder, bool may_capture,
                                 nnpar_graph **out)
{
    NP_BEGIN(ctx, out, builder);
    NP_TRY(check_builder_open(ctx, builder));
    NP_TRY(discard_graph_on_error(builder, np_graph_finish(ctx, builder->graph, may_capture)));
    *out = NP_STEAL(builder->graph);
    return NNPAR_OK;
}

nnpar_status nnpar_builder_finish(nnpar_context *ctx, nnpar_builder *builder, nnpar_graph **out)
{
    return finish_graph(ctx, builder, false, out);
}

nnpar_status nnpar_builder_finish_subgraph(nnpar_context *ctx, nnpar_builder *builder,
                                           nnpar_graph **out)
{
    return finish_graph(ctx, builder, true, out);
}
