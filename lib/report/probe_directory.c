/* Implements nnpar_probe(): runs a probe with its output directory. While the probe is unfinished,
 * that directory holds only the engine's cached results. */
#include "core/cleanup.h"
#include "core/file.h"
#include "report/probe.h"
#include "report/reproducer.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#define CACHE_NAME "unfinished-runs"

typedef struct {
    nnpar_context *ctx;
    np_arena arena;
    const char *path; /* without trailing slashes; NULL if nothing is written */
    const char *cache_path;
    bool is_new;
} output_directory;

static bool is_dot_entry(const struct dirent *entry)
{
    return strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0;
}

static nnpar_status require_empty_directory(nnpar_context *ctx, const char *path)
{
    DIR *directory = opendir(path);
    bool is_empty = directory != nullptr;
    for (const struct dirent *entry; is_empty && (entry = readdir(directory)) != nullptr;) {
        is_empty = is_dot_entry(entry) || strcmp(entry->d_name, CACHE_NAME) == 0;
    }
    if (directory) {
        closedir(directory);
    }
    return is_empty ? NNPAR_OK
                    : NP_FAIL(ctx, NNPAR_IO_ERROR,
                              "it already exists; expected a new or empty directory, or that of "
                              "an interrupted probe");
}

static nnpar_status open_directory(output_directory *output, const char *path)
{
    nnpar_context *ctx = output->ctx;
    size_t length = strlen(path);
    NP_REQUIRE(ctx, length > 0);
    while (length > 1 && path[length - 1] == '/') {
        length--;
    }
    NP_ALLOCATED(ctx, output->path, np_arena_copy(ctx, &output->arena, path, length));
    output->is_new = mkdir(path, 0777) == 0;
    if (!output->is_new) {
        NP_TRY(errno == EEXIST ? require_empty_directory(ctx, path)
                               : NP_FAIL_SYSTEM(ctx, "create the output directory"));
    }
    NP_ALLOCATED(ctx, output->cache_path,
                 np_arena_format(ctx, &output->arena, "%s/" CACHE_NAME, output->path));
    return mkdir(output->cache_path, 0777) == 0 || errno == EEXIST
               ? NNPAR_OK
               : NP_FAIL_SYSTEM(ctx, "create a directory for the engine's results");
}

static void remove_cache(const output_directory *output)
{
    DIR *directory = opendir(output->cache_path);
    for (const struct dirent *entry; directory && (entry = readdir(directory)) != nullptr;) {
        char path[PATH_MAX];
        np_format(path, sizeof path, "%s/%s", output->cache_path, entry->d_name);
        unlink(path);
    }
    if (directory) {
        closedir(directory);
    }
    rmdir(output->cache_path);
}

static nnpar_status save_reproducer(const output_directory *output, nnpar_probe_result *result,
                                    size_t index)
{
    nnpar_context *ctx = output->ctx;
    np_probe_record *record = &result->records[index];
    nnpar_probe_finding *finding = &record->finding;
    NP_AUTO_FREE char *readme = nullptr;
    np_text text = {ctx};
    np_text_append_finding_readme(&text, record, result->engine);
    NP_TRY(np_text_finish(&text, &readme));
    NP_ALLOCATED(
        ctx, finding->reproducer_directory,
        np_arena_format(ctx, &result->arena, "%s/%02zu-%s-%s", output->path, index + 1,
                        finding->op_type,
                        finding->outcome == NNPAR_PROBE_REJECTED ? "rejected" : "mismatch"));
    return np_save_candidate(ctx, &record->example->model, readme, finding->reproducer_directory);
}

static nnpar_status save_result(const output_directory *output, nnpar_probe_result *result)
{
    nnpar_context *ctx = output->ctx;
    const char *profile_path;
    for (size_t i = 0; i < result->record_count; i++) {
        NP_TRY(save_reproducer(output, result, i));
    }
    if (result->rejection.accepted_graph) {
        NP_ALLOCATED(ctx, result->accepted_model_path,
                     np_arena_format(ctx, &result->arena, "%s/accepted.onnx", output->path));
        NP_TRY(nnpar_graph_save(ctx, result->rejection.accepted_graph, result->accepted_model_path,
                                nullptr));
    }
    NP_ALLOCATED(ctx, profile_path,
                 np_arena_format(ctx, &result->arena, "%s/learned.profile", output->path));
    return nnpar_report_save(ctx, result->summary.profile_text, profile_path);
}

static nnpar_status run_in_directory(output_directory *output, const nnpar_feed *feed,
                                     const nnpar_runner *runner,
                                     const nnpar_probe_options *caller_options,
                                     nnpar_probe_result **out)
{
    nnpar_context *ctx = output->ctx;
    nnpar_probe_options options = {};
    NP_REQUIRE(ctx, runner->run);
    NP_TRY(np_import_struct(ctx, &options, sizeof options, caller_options));
    if (!options.output_directory) {
        return np_run_probe(ctx, feed, runner, &options, nullptr, out);
    }
    NP_TRY(np_prefix_path(ctx, options.output_directory,
                          open_directory(output, options.output_directory)));
    NP_TRY(np_run_probe(ctx, feed, runner, &options, output->cache_path, out));
    /* A directory with part of the result could not be resumed. */
    int (*cancel)(void *) = ctx->callbacks.cancel;
    ctx->callbacks.cancel = nullptr;
    nnpar_status status = save_result(output, *out);
    ctx->callbacks.cancel = cancel;
    NP_TRY(status);
    remove_cache(output);
    return NNPAR_OK;
}

nnpar_status nnpar_probe(nnpar_context *ctx, const nnpar_feed *feed, const nnpar_runner *runner,
                         const nnpar_probe_options *options, nnpar_probe_result **out)
{
    NP_BEGIN(ctx, out, runner);
    nnpar_runner imported = {};
    output_directory output = {ctx};
    NP_TRY(np_import_struct(ctx, &imported, sizeof imported, runner));
    nnpar_status status = run_in_directory(&output, feed, &imported, options, out);
    if (imported.destroy) {
        imported.destroy(imported.user);
    }
    if (status != NNPAR_OK) {
        nnpar_probe_result_free(NP_STEAL(*out));
        if (output.is_new && output.cache_path && np_is_local_failure(status)) {
            remove_cache(&output);
            rmdir(output.path);
        }
        /* These fail if there are results to resume from. */
        if (output.cache_path && rmdir(output.cache_path) == 0 && output.is_new) {
            rmdir(output.path);
        }
    }
    np_arena_clear(&output.arena);
    return status;
}
