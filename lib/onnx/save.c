/* Writes a model to a file or to memory. */
#include "core/file_guard.h"
#include "onnx/export.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    np_exporter exporter;
    np_atomic_file model;
    np_atomic_file data;
    np_atomic_file interim_model; /* see replace_pair() */
    const char *link_path;        /* temporary hard link to the new data, or NULL */
    np_arena names;
} save_state;

/* A built or modified graph may have untyped inputs or outputs, and stale value_info. */
static nnpar_status begin_export(nnpar_context *ctx, const nnpar_graph *graph,
                                 np_exporter *exporter)
{
    *exporter = (np_exporter){.graph = graph, .model.ctx = ctx, .data.ctx = ctx};
    if (graph->source || graph->model.ir_version == 0) {
        NP_TRY(np_analyze_graph(ctx, &(np_analysis_request){.graph = graph}, &exporter->analysis));
    }
    np_export_model(exporter);
    return exporter->model.status;
}

static void end_export(np_exporter *exporter)
{
    np_analysis_clear(&exporter->analysis);
    np_encoder_clear(&exporter->model);
    np_encoder_clear(&exporter->data);
    np_free(exporter->signatures);
}

static nnpar_status check_size(const np_encoder *model)
{
    return model->size <= INT_MAX ? NNPAR_OK
                                  : NP_FAIL(model->ctx, NNPAR_UNSUPPORTED,
                                            "model has %llu bytes, but protobuf's limit is 2 GiB; "
                                            "save the model with external data",
                                            (unsigned long long)model->size);
}

static nnpar_status encode_with_external_data(np_exporter *exporter, const char *data_path)
{
    const char *slash = strrchr(data_path, '/');
    exporter->data_name = slash ? slash + 1 : data_path;
    exporter->signature_count = 0;
    np_encoder_clear(&exporter->model);
    np_encoder_clear(&exporter->data);
    np_export_model(exporter);
    return exporter->model.status;
}

static nnpar_status write_data(nnpar_context *ctx, save_state *state, const char *data_path)
{
    np_exporter *exporter = &state->exporter;
    NP_TRY(encode_with_external_data(exporter, data_path));
    if (exporter->data.size == 0) {
        return NNPAR_OK;
    }
    if (!state->model.temporary) {
        return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                       "a model with external data must be written to a regular file, got a device "
                       "or pipe as the output path");
    }
    struct stat file_status; /* the path is derived, so never follow a symlink */
    if (lstat(data_path, &file_status) == 0 && !S_ISREG(file_status.st_mode)) {
        return NP_FAIL(ctx, NNPAR_IO_ERROR,
                       "external data path %s is a link or not a regular file; expected a regular "
                       "file or a new path, so remove that entry or choose another name",
                       data_path);
    }
    NP_TRY(np_prefix_path(ctx, data_path, np_atomic_file_open(ctx, &state->data, data_path)));
    return np_prefix_path(ctx, data_path, np_encoder_write(&exporter->data, &state->data));
}

/* Without hard links, use the data's temporary name. The interim model then fails to load between
 * the last two renames, instead of loading the wrong weights. */
static nnpar_status write_interim_model(nnpar_context *ctx, save_state *state, const char *path)
{
    const char *name;
    NP_ALLOCATED(ctx, name, np_arena_format(ctx, &state->names, "%s.data", state->data.temporary));
    if (link(state->data.temporary, name) == 0) {
        state->link_path = name;
    } else {
        name = state->data.temporary;
    }
    NP_TRY(encode_with_external_data(&state->exporter, name));
    NP_TRY(np_atomic_file_open(ctx, &state->interim_model, path));
    return np_encoder_write(&state->exporter.model, &state->interim_model);
}

/* Two files cannot be replaced atomically, and the old model would silently load the new weights.
 * So first install an interim model that references the new data by another name. */
static nnpar_status replace_pair(nnpar_context *ctx, save_state *state, const char *path)
{
    NP_TRY(write_interim_model(ctx, state, path));
    NP_TRY(np_atomic_file_commit(ctx, &state->interim_model));
    nnpar_status status = np_atomic_file_commit(ctx, &state->data);
    if (status == NNPAR_OK) {
        status = np_atomic_file_commit(ctx, &state->model);
    }
    if (status != NNPAR_OK) {
        np_prefix_message(ctx,
                          "the new model refers to its data by a temporary name; write it again");
        state->link_path = nullptr; /* keep both files */
        state->data.temporary = nullptr;
    }
    return status;
}

/* Renames neither file until both are written. */
static nnpar_status commit_pair(nnpar_context *ctx, save_state *state, const char *path,
                                const char *data_path)
{
    NP_TRY(np_prefix_path(ctx, data_path, np_atomic_file_finish(ctx, &state->data)));
    NP_TRY(np_atomic_file_finish(ctx, &state->model));
    [[gnu::cleanup(np_unlock_path)]] np_path_lock lock = {};
    NP_TRY(np_guard_lock(ctx, data_path, &lock));
    if (access(data_path, F_OK) == 0) {
        return replace_pair(ctx, state, path);
    }
    NP_TRY(np_prefix_path(ctx, data_path, np_atomic_file_commit(ctx, &state->data)));
    nnpar_status status = np_atomic_file_commit(ctx, &state->model);
    if (status != NNPAR_OK) {
        unlink(data_path);
    }
    return status;
}

static nnpar_status save_model(nnpar_context *ctx, save_state *state, const char *path,
                               uint64_t max_embedded_bytes)
{
    const char *data_path;
    NP_ALLOCATED(ctx, data_path, np_arena_format(ctx, &state->names, "%s.data", path));
    NP_TRY(np_atomic_file_open(ctx, &state->model, path));
    if (state->exporter.model.size > max_embedded_bytes) {
        NP_TRY(write_data(ctx, state, data_path));
    }
    NP_TRY(check_size(&state->exporter.model));
    NP_TRY(np_encoder_write(&state->exporter.model, &state->model));
    return state->data.open ? commit_pair(ctx, state, path, data_path)
                            : np_atomic_file_commit(ctx, &state->model);
}

nnpar_status nnpar_graph_save(nnpar_context *ctx, const nnpar_graph *graph, const char *path,
                              const nnpar_save_options *options)
{
    NP_REQUIRE(ctx, graph && path);
    nnpar_save_options resolved_options = {0};
    NP_TRY(np_import_struct(ctx, &resolved_options, sizeof resolved_options, options));
    uint64_t max_embedded_bytes = resolved_options.external_above
                                      ? NP_MIN(resolved_options.external_above, INT_MAX)
                                      : INT_MAX;
    save_state state = {0};
    nnpar_status status = begin_export(ctx, graph, &state.exporter);
    if (status == NNPAR_OK) {
        status = save_model(ctx, &state, path, max_embedded_bytes);
    }
    end_export(&state.exporter);
    np_atomic_file_close(&state.model);
    np_atomic_file_close(&state.data);
    np_atomic_file_close(&state.interim_model);
    if (state.link_path) {
        unlink(state.link_path);
    }
    np_arena_clear(&state.names);
    return np_prefix_path(ctx, path, status);
}

static nnpar_status copy_to_buffer(const np_encoder *model, size_t *size, void **out)
{
    NP_TRY(check_size(model));
    NP_ALLOCATED(model->ctx, *out, np_alloc_raw(model->ctx, (size_t)model->size, 1));
    np_encoder_copy(model, *out);
    *size = (size_t)model->size;
    return NNPAR_OK;
}

nnpar_status nnpar_graph_serialize(nnpar_context *ctx, const nnpar_graph *graph, size_t *size,
                                   void **out)
{
    NP_BEGIN(ctx, out, graph && size);
    *size = 0;
    np_exporter exporter;
    nnpar_status status = begin_export(ctx, graph, &exporter);
    if (status == NNPAR_OK) {
        status = copy_to_buffer(&exporter.model, size, out);
    }
    end_export(&exporter);
    return status;
}
