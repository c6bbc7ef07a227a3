/* Implements the helpers that model importers share. */
#include "formats/importer.h"

nnpar_status np_select_stage(const np_source_file *origin, int stage_index,
                             const char *const *labels, size_t stage_count,
                             nnpar_model_description *description)
{
    size_t index = stage_index < 0 ? stage_count - 1 : (size_t)stage_index;
    if (index >= stage_count) {
        return FAIL(origin, NNPAR_INVALID_ARGUMENT,
                    "`stage_index` is %d, expected less than the file's stage count, %zu",
                    stage_index, stage_count);
    }
    description->stage_count = stage_count;
    description->stage_index = index;
    description->stage_label = labels[index];
    return NNPAR_OK;
}

nnpar_status np_set_node_provenance(nnpar_context *ctx, nnpar_builder *builder,
                                    const np_layer_provenance *layer, bool is_helper)
{
    TRY(nnpar_builder_set_string(ctx, builder, NNPAR_LAYER_NAME, layer->name));
    TRY(nnpar_builder_set_string(ctx, builder, NNPAR_LAYER_TYPE, layer->type));
    if (is_helper) {
        return nnpar_builder_set_int(ctx, builder, NNPAR_LAYER_HELPER, 1);
    }
    return layer->source_count == 0
               ? NNPAR_OK
               : nnpar_builder_set_strings(ctx, builder, NNPAR_LAYER_SOURCES, layer->sources,
                                           layer->source_count);
}

nnpar_status np_add_skipped_layer(const np_source_file *origin, nnpar_builder *builder,
                                  const np_layer_provenance *layer, const np_skipped_layer *skipped)
{
    nnpar_context *ctx = origin->ctx;
    TRY(nnpar_builder_add_node(ctx, builder, layer->type, layer->name, skipped->inputs,
                               skipped->input_count, skipped->outputs, skipped->output_count));
    TRY(nnpar_builder_set_domain(ctx, builder, NNPAR_SKIPPED_DOMAIN, 1));
    TRY(nnpar_builder_set_ints(ctx, builder, NNPAR_SKIPPED_OUTPUTS, skipped->output_types,
                               skipped->output_types_length));
    TRY(np_set_node_provenance(ctx, builder, layer, false));
    WARN(origin, "skipped layer '%.400s' (%.100s): %s", layer->name, layer->type, skipped->reason);
    return NNPAR_OK;
}
