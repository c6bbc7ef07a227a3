/* Opens a converted model, with all its stages, as the target of a comparison. */
#include "formats/converted.h"

#include "formats/importer.h"

#include <string.h>

constexpr size_t MAX_STAGE_COUNT = 8;

bool np_is_converted_model(const char *path)
{
    return np_has_suffix_caseless(path, ".onnx") || np_has_suffix_caseless(path, ".tflite") ||
           np_has_suffix_caseless(path, ".har") || np_has_suffix_caseless(path, ".hn");
}

nnpar_status np_open_converted_model(const np_source_file *origin, nnpar_dump **out)
{
    nnpar_graph *graphs[MAX_STAGE_COUNT] = {};
    const char *labels[MAX_STAGE_COUNT];
    nnpar_model_description description = {sizeof description, .stage_count = 1};
    nnpar_converted_model model = {sizeof model, origin->path, 0,
                                   (const nnpar_graph *const *)graphs, labels};
    nnpar_status status = NNPAR_OK;
    for (size_t i = 0; status == NNPAR_OK && i < description.stage_count && i < COUNT(graphs);
         i++) {
        np_import_options options = {(int)i, .is_engine_neutral = true};
        status = np_open_model(origin->ctx, origin->path, options, &description, &graphs[i]);
        labels[model.stage_count++] = description.stage_label;
    }
    if (status == NNPAR_OK) {
        bool is_hailo = strcmp(description.format, "hailo") == 0;
        model.open_reading = is_hailo ? nnpar_formats_open_hailo_reading : nullptr;
        status = nnpar_dump_open_converted(origin->ctx, &model, out);
    }
    for (size_t i = 0; i < model.stage_count; i++) {
        nnpar_graph_free(graphs[i]);
    }
    return status;
}
