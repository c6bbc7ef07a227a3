/* Implements the shared helpers of the C tests. */
#include "support.h"

#include <dirent.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <zlib.h>

constexpr size_t MAX_INPUTS = 8;
constexpr int MAX_OPEN_DIRECTORIES = 8;

static void *allocate_tracked(void *user, size_t bytes)
{
    allocation_tracker *tracker = user;
    if (++tracker->request_count == tracker->failing_request) {
        return nullptr;
    }
    size_t *block = malloc(sizeof *block + bytes);
    if (!block) {
        return nullptr;
    }
    *block = bytes;
    size_t live_bytes = atomic_fetch_add(&tracker->live_bytes, bytes) + bytes;
    if (live_bytes > tracker->peak_bytes) {
        tracker->peak_bytes = live_bytes;
    }
    /* Poison the block to expose reads of uninitialized memory. */
    return memset(block + 1, 0xA5, bytes);
}

static void release_tracked(void *user, void *memory)
{
    allocation_tracker *tracker = user;
    size_t *block = (size_t *)memory - 1;
    tracker->live_bytes -= *block;
    free(block);
}

nnpar_allocator make_tracking_allocator(allocation_tracker *tracker)
{
    return (nnpar_allocator){sizeof(nnpar_allocator), tracker, allocate_tracked, release_tracked};
}

size_t reset_peak_bytes(allocation_tracker *tracker)
{
    size_t live_bytes = tracker->live_bytes;
    tracker->peak_bytes = live_bytes;
    return live_bytes;
}

int fixture_set_up(void **state)
{
    fixture *f = calloc(1, sizeof *f);
    if (!f) {
        return -1;
    }
    *state = f;
    const char *temporary = getenv("TMPDIR");
    snprintf(f->directory, sizeof f->directory, "%s/nnparity-XXXXXX",
             temporary ? temporary : "/tmp");
    nnpar_allocator allocator = make_tracking_allocator(&f->tracker);
    return mkdtemp(f->directory) && nnpar_context_new(&allocator, &f->ctx) == NNPAR_OK ? 0 : -1;
}

int fixture_tear_down(void **state)
{
    fixture *f = *state;
    nnpar_context_free(f->ctx);
    fixture_clear_directory(f);
    remove(f->directory);
    size_t leaked = f->tracker.live_bytes;
    free(f);
    if (leaked > 0) {
        print_error("memory leak: %zu bytes were not freed\n", leaked);
    }
    return leaked > 0 ? -1 : 0;
}

const char *fixture_get_path(fixture *f, const char *name)
{
    char path[sizeof f->path];
    snprintf(path, sizeof path, "%s/%s", f->directory, name);
    return memcpy(f->path, path, sizeof path);
}

const char *fixture_write_file(fixture *f, const char *name, const void *bytes, size_t size)
{
    remove(fixture_get_path(f, name)); /* overwriting forces a flush on some file systems */
    FILE *file = fopen(f->path, "wb");
    assert_non_null(file);
    if (file) {
        assert_int_equal(fwrite(bytes, 1, size, file), size);
        assert_int_equal(fclose(file), 0);
    }
    return f->path;
}

size_t count_directory_entries(const char *path)
{
    DIR *directory = opendir(path);
    assert_non_null(directory);
    size_t count = 0;
    if (directory) {
        while (readdir(directory)) {
            count++;
        }
        closedir(directory);
    }
    return count - 2; /* "." and ".." */
}

size_t fixture_count_files(const fixture *f)
{
    return count_directory_entries(f->directory);
}

static int remove_descendant(const char *path, const struct stat *, int, struct FTW *position)
{
    return position->level > 0 ? remove(path) : 0;
}

void fixture_clear_directory(const fixture *f)
{
    assert_int_equal(
        nftw(f->directory, remove_descendant, MAX_OPEN_DIRECTORIES, FTW_DEPTH | FTW_PHYS), 0);
}

void check_status(const nnpar_context *ctx, nnpar_status actual, nnpar_status expected,
                  const char *substring, const char *file, int line)
{
    const char *message = nnpar_context_message(ctx);
    if (actual != expected || !strstr(message, substring)) {
        print_error("expected %s (\"%s\"), got %s (\"%s\")\n", nnpar_status_name(expected),
                    substring, nnpar_status_name(actual), message);
        _fail(file, line);
    }
}

uint64_t update_digest(uint64_t digest, const void *bytes, size_t size)
{
    return size > 0 ? crc32_z((uLong)digest, bytes, size) : digest;
}

nnpar_tensor *make_float_tensor(nnpar_context *ctx, size_t rank, const int64_t *dims,
                                const float *values)
{
    nnpar_tensor *tensor;
    assert_succeeds(ctx, nnpar_tensor_new(ctx, NNPAR_FLOAT32, rank, dims, values, &tensor));
    return tensor;
}

void assert_floats_equal(const nnpar_tensor *tensor, size_t count, const float *values)
{
    assert_non_null(tensor);
    assert_int_equal(nnpar_tensor_dtype(tensor), NNPAR_FLOAT32);
    assert_int_equal(nnpar_tensor_count(tensor), count);
    const float *actual = nnpar_tensor_data(tensor);
    for (size_t i = 0; i < count; i++) {
        if (actual[i] != values[i]) {
            fail_msg("element %zu is %.9g, expected %.9g", i, (double)actual[i], (double)values[i]);
        }
    }
}

void assert_has_shape(const nnpar_tensor *tensor, size_t rank, const int64_t *dims)
{
    assert_non_null(tensor);
    assert_int_equal(nnpar_tensor_rank(tensor), rank);
    assert_memory_equal(nnpar_tensor_dims(tensor), dims, rank * sizeof *dims);
}

nnpar_builder *begin_graph(nnpar_context *ctx, size_t rank, const int64_t *dims)
{
    const char *dim_names[NNPAR_MAX_RANK] = {rank > 0 && dims[0] < 0 ? "batch" : nullptr};
    nnpar_builder *builder;
    assert_succeeds(ctx, nnpar_builder_new(ctx, "sketch", 17, &builder));
    assert_succeeds(
        ctx, nnpar_builder_add_input(ctx, builder, "x", NNPAR_FLOAT32, rank, dims, dim_names));
    return builder;
}

void add_graph_node(nnpar_context *ctx, nnpar_builder *builder, const char *op_type,
                    const char *inputs, const char *output)
{
    char list[256];
    snprintf(list, sizeof list, "%s", inputs);
    const char *names[MAX_INPUTS];
    size_t count = 0;
    for (char *rest = list; rest && count < MAX_INPUTS;) {
        names[count++] = strsep(&rest, " ");
    }
    assert_succeeds(
        ctx, nnpar_builder_add_node(ctx, builder, op_type, output, names, count, &output, 1));
}

static void add_tensor_constant(nnpar_context *ctx, nnpar_builder *builder, const char *name,
                                nnpar_tensor *tensor)
{
    assert_succeeds(ctx, nnpar_builder_add_constant(ctx, builder, name, tensor));
    nnpar_tensor_free(tensor);
}

void add_scalar_constant(nnpar_context *ctx, nnpar_builder *builder, const char *name, float value)
{
    add_tensor_constant(ctx, builder, name, make_float_tensor(ctx, 0, nullptr, &value));
}

void add_int64_constant(nnpar_context *ctx, nnpar_builder *builder, const char *name, size_t count,
                        const int64_t *values)
{
    nnpar_tensor *tensor;
    assert_succeeds(ctx, nnpar_tensor_new(ctx, NNPAR_INT64, DIMS((int64_t)count), values, &tensor));
    add_tensor_constant(ctx, builder, name, tensor);
}

nnpar_graph *finish_graph(nnpar_context *ctx, nnpar_builder *builder, const char *output)
{
    nnpar_graph *graph;
    assert_succeeds(ctx, nnpar_builder_add_output(ctx, builder, output));
    assert_succeeds(ctx, nnpar_builder_finish(ctx, builder, &graph));
    nnpar_builder_free(builder);
    return graph;
}

nnpar_graph *build_negation_chain(nnpar_context *ctx, size_t length, int64_t element_count)
{
    nnpar_builder *builder = begin_graph(ctx, DIMS(element_count));
    char last[32] = "x";
    for (size_t i = 1; i <= length; i++) {
        char next[sizeof last] = "";
        snprintf(next, sizeof next, "v%zu", i);
        add_graph_node(ctx, builder, "Neg", last, next);
        memcpy(last, next, sizeof last);
    }
    return finish_graph(ctx, builder, last);
}

nnpar_feed *make_single_input_feed(nnpar_context *ctx, const nnpar_graph *graph, const char *name,
                                   nnpar_tensor *tensor)
{
    nnpar_feed *feed;
    assert_succeeds(ctx, nnpar_feed_new(ctx, graph, &feed));
    assert_succeeds(ctx, nnpar_feed_set(ctx, feed, name, tensor));
    nnpar_tensor_free(tensor);
    return feed;
}
