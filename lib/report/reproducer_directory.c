/* Writes a reproducer to a temporary directory, and renames it atomically. */
#include "core/cleanup.h"
#include "core/file.h"
#include "core/file_guard.h"
#include "report/reproducer.h"

#include <nnparity/report.h>

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MODEL,
    MODEL_DATA,
    INPUT,
    EXPECTED,
    PREDICTED,
    OBSERVED,
    README,
    FILE_COUNT
};

constexpr int MAX_ATTEMPTS = 100;

static const char *const file_names[FILE_COUNT] = {
    "model.onnx",    "model.onnx.data", "input.npz", "expected.npz",
    "predicted.npz", "observed.npz",    "README.md"};

typedef struct {
    nnpar_context *ctx;
    const np_reproducer_candidate *candidate;
    const char *readme;
    np_arena arena;
    const char *temporary; /* NULL until it exists */
    const char *paths[FILE_COUNT];
} directory_writer;

static nnpar_status add_tensor(nnpar_context *ctx, nnpar_dump_writer *writer, const char *name,
                               const nnpar_tensor *tensor)
{
    NP_AUTO(tensor) *converted = nullptr;
    NP_TRY(np_tensor_convert(ctx, nullptr, tensor, tensor->nominal, &converted));
    return nnpar_dump_writer_add(ctx, writer, name, converted);
}

static nnpar_status save_tensors(directory_writer *output, int file, const nnpar_graph *graph,
                                 nnpar_tensor *const *tensors)
{
    NP_AUTO(dump_writer) *writer = nullptr;
    if (!tensors) {
        return NNPAR_OK;
    }
    NP_TRY(nnpar_dump_writer_new(output->ctx, output->paths[file], &writer));
    for (size_t i = 0; i < graph->value_count; i++) {
        const nnpar_value *value = graph->values[i];
        if (tensors[i] && (file == INPUT ? value->role == NP_INPUT : value->is_output)) {
            NP_TRY(add_tensor(output->ctx, writer, value->name, tensors[i]));
        }
    }
    return nnpar_dump_writer_commit(output->ctx, writer);
}

static nnpar_status save_files(directory_writer *output)
{
    const np_reproducer_candidate *candidate = output->candidate;
    const nnpar_graph *graph = candidate->graph;
    for (size_t i = 0; i < FILE_COUNT; i++) {
        NP_ALLOCATED(output->ctx, output->paths[i],
                     np_arena_format(output->ctx, &output->arena, "%s/%s", output->temporary,
                                     file_names[i]));
    }
    NP_TRY(nnpar_graph_save(output->ctx, graph, output->paths[MODEL], nullptr));
    NP_TRY(save_tensors(output, INPUT, graph, candidate->reference.feed->tensors));
    NP_TRY(save_tensors(output, EXPECTED, graph, candidate->reference.values));
    NP_TRY(save_tensors(output, PREDICTED, graph, candidate->predicted.tensors));
    NP_TRY(save_tensors(output, OBSERVED, graph, candidate->observed.tensors));
    return nnpar_report_save(output->ctx, output->readme, output->paths[README]);
}

static nnpar_status create_temporary_directory(directory_writer *output, const char *directory)
{
    size_t length = strlen(directory);
    while (length > 1 && directory[length - 1] == '/') {
        length--;
    }
    for (int i = 0; i < MAX_ATTEMPTS; i++) {
        const char *path;
        NP_ALLOCATED(
            output->ctx, path,
            np_arena_format(output->ctx, &output->arena, "%.*s.part%d", (int)length, directory, i));
        if (mkdir(path, 0777) == 0) {
            output->temporary = path;
            return NNPAR_OK;
        }
        if (errno != EEXIST) {
            break;
        }
    }
    return NP_FAIL_SYSTEM(output->ctx, "create the directory for the reproducer");
}

static nnpar_status save_directory(directory_writer *output, const char *directory)
{
    for (size_t i = 0; i < FILE_COUNT; i++) {
        const char *path;
        NP_ALLOCATED(
            output->ctx, path,
            np_arena_format(output->ctx, &output->arena, "%s/%s", directory, file_names[i]));
        NP_TRY(np_guard_directory_member(output->ctx, path));
    }
    NP_TRY(create_temporary_directory(output, directory));
    NP_TRY(save_files(output));
    return rename(output->temporary, directory) == 0
               ? NNPAR_OK
               : NP_FAIL_SYSTEM(output->ctx, "rename the temporary directory to the output "
                                             "directory, which must be new or empty");
}

nnpar_status np_save_candidate(nnpar_context *ctx, const np_reproducer_candidate *candidate,
                               const char *readme, const char *directory)
{
    directory_writer output = {ctx, candidate, readme};
    nnpar_status status = save_directory(&output, directory);
    if (status != NNPAR_OK && output.temporary) {
        for (size_t i = 0; i < FILE_COUNT && output.paths[i]; i++) {
            unlink(output.paths[i]);
        }
        rmdir(output.temporary);
    }
    np_arena_clear(&output.arena);
    return np_prefix_path(ctx, directory, status);
}

nnpar_status nnpar_reproducer_save(nnpar_context *ctx, const nnpar_reproducer *reproducer,
                                   const char *directory)
{
    NP_REQUIRE(ctx, reproducer && directory && directory[0]);
    NP_AUTO_FREE char *readme = nullptr;
    np_text text = {ctx};
    np_text_append_reproducer(&text, reproducer);
    NP_TRY(np_text_finish(&text, &readme));
    return np_save_candidate(ctx, &reproducer->candidate, readme, directory);
}
