/* Registers the fuzz targets and provides a context and a directory for each input. */
#include "harness.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

constexpr size_t MAX_PARTS = 24;
constexpr int MAX_OPEN_DIRECTORIES = 8;

static const struct {
    const char *name;
    fuzz_target *target;
} targets[] = {
    {"blobs", fuzz_blobs},
    {"hailo", fuzz_hailo},
    {"json", fuzz_json},
    {"messages", fuzz_messages},
    {"model", fuzz_model},
    {"name_map", fuzz_name_map},
    {"numpy", fuzz_numpy},
    {"image", fuzz_image},
    {"profile", fuzz_profile},
    {"statistics", fuzz_statistics},
    {"tflite", fuzz_tflite},
    {"traces", fuzz_traces},
    {"hailo_model", fuzz_hailo_model},
};

/* Low enough that a run time of seconds indicates a complexity bug. */
static const struct {
    nnpar_limit limit;
    uint64_t value;
} limits[] = {
    {NNPAR_LIMIT_MEMORY, 1 << 24},
    {NNPAR_LIMIT_ELEMENTS, 1 << 13},
    {NNPAR_LIMIT_NESTING, 4},
    {NNPAR_LIMIT_NODES, 512},
    {NNPAR_LIMIT_LOOP_TRIPS, 24},
    {NNPAR_LIMIT_PIXELS, 1 << 14},
    {NNPAR_LIMIT_DECOMPRESSED, 1 << 20},
};

static struct {
    nnpar_graph *graph;
    nnpar_feed *feed;
    char root[256];
    char directory[512]; /* two levels deep: readers also search parent directories */
} shared;

fuzz_target *fuzz_find_target(const char *name)
{
    for (size_t i = 0; name && i < NP_COUNT(targets); i++) {
        if (strcmp(targets[i].name, name) == 0) {
            return targets[i].target;
        }
    }
    return nullptr;
}

const char *fuzz_get_target_name(size_t index)
{
    return index < NP_COUNT(targets) ? targets[index].name : nullptr;
}

static int remove_entry(const char *path, const struct stat *, int, struct FTW *)
{
    return remove(path);
}

static void remove_tree(const char *path)
{
    nftw(path, remove_entry, MAX_OPEN_DIRECTORIES, FTW_DEPTH | FTW_PHYS);
}

static void tear_down_harness(void)
{
    remove_tree(shared.root);
    nnpar_feed_free(shared.feed);
    nnpar_graph_free(shared.graph);
}

static void set_up_harness(void)
{
    const char *temporary = getenv("TMPDIR");
    snprintf(shared.root, sizeof shared.root, "%s/nnparity-fuzz-XXXXXX",
             temporary ? temporary : "/tmp");
    fuzz_case c = {0};
    if (!mkdtemp(shared.root) || atexit(tear_down_harness) != 0 ||
        nnpar_context_new(nullptr, &c.ctx) != NNPAR_OK ||
        nnpar_graph_load(c.ctx, FUZZ_DATA "/model.onnx", &shared.graph) != NNPAR_OK ||
        nnpar_feed_new(c.ctx, shared.graph, &shared.feed) != NNPAR_OK ||
        nnpar_feed_synthesize(c.ctx, shared.feed, 1) != NNPAR_OK) {
        fuzz_fail(&c,
                  "the working directory must be the project root, and TMPDIR must be writable");
    }
    snprintf(shared.directory, sizeof shared.directory, "%s/case/dump", shared.root);
    nnpar_context_free(c.ctx);
}

static void *allocate_counted(void *live_block_count, size_t bytes)
{
    ++*(size_t *)live_block_count;
    return malloc(bytes);
}

static void release_counted(void *live_block_count, void *memory)
{
    --*(size_t *)live_block_count;
    free(memory);
}

nnpar_status fuzz_run_target(fuzz_target *target, const uint8_t *data, size_t size)
{
    if (!shared.feed) {
        set_up_harness();
    }
    size_t live_block_count = 0;
    nnpar_allocator allocator = {sizeof allocator, &live_block_count, allocate_counted,
                                 release_counted};
    fuzz_case c = {nullptr, data, size, shared.graph, shared.feed, shared.directory};
    if (nnpar_context_new(&allocator, &c.ctx) != NNPAR_OK) {
        fuzz_fail(&c, "nnpar_context_new() must succeed");
    }
    for (size_t i = 0; i < NP_COUNT(limits); i++) {
        if (nnpar_context_set_limit(c.ctx, limits[i].limit, limits[i].value) != NNPAR_OK) {
            fuzz_fail(&c, "nnpar_context_set_limit() must succeed");
        }
    }
    c.ctx->unpooled_arenas = true; /* lets ASan detect overruns of arena allocations */
    nnpar_status status = target(&c);
    fuzz_check_status(&c, status);
    nnpar_context_free(c.ctx);
    c.ctx = nullptr;
    if (live_block_count != 0) {
        fuzz_fail(&c, "all allocations must be freed");
    }
    if (c.path[0]) {
        remove_tree(shared.directory);
    }
    return status;
}

bool fuzz_read_next_part(const fuzz_case *c, size_t *offset, fuzz_part *part)
{
    static const char delimiter[] = "\n@@@ ";
    const size_t length = sizeof delimiter - 1;
    size_t name_offset = *offset + length - 1;
    const uint8_t *line_end = name_offset < c->size
                                  ? memchr(c->data + name_offset, '\n', c->size - name_offset)
                                  : nullptr;
    if (!line_end) {
        return false;
    }
    const uint8_t *name = c->data + name_offset;
    size_t name_length = NP_MIN((size_t)(line_end - name), sizeof part->name - 1);
    memcpy(part->name, name, name_length);
    part->name[name_length] = '\0';
    part->data = line_end + 1;
    size_t remaining_size = (size_t)(c->data + c->size - part->data);
    const uint8_t *next = memmem(part->data, remaining_size, delimiter, length);
    part->size = next ? (size_t)(next - part->data) : remaining_size;
    *offset = (size_t)(part->data - c->data) + part->size + 1;
    return true;
}

const char *fuzz_write_file(fuzz_case *c, const char *name, const void *data, size_t size)
{
    /* Prevent path traversal. */
    snprintf(c->path, sizeof c->path, "%s/%s", c->directory, strstr(name, "..") ? "dots" : name);
    char *below_root = c->path + strlen(shared.root) + 1;
    for (char *slash = strchr(below_root, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(c->path, S_IRWXU);
        *slash = '/';
    }
    FILE *file = fopen(c->path, "wb");
    if (file) {
        fwrite(data, 1, size, file);
        fclose(file);
    }
    return c->path;
}

const char *fuzz_write_parts(fuzz_case *c)
{
    char first[sizeof c->path] = "";
    fuzz_part part;
    size_t offset = 0;
    for (size_t i = 0; i < MAX_PARTS && fuzz_read_next_part(c, &offset, &part); i++) {
        const char *path = fuzz_write_file(c, part.name, part.data, part.size);
        if (i == 0) {
            memcpy(first, path, sizeof first);
        }
    }
    return first[0] ? memcpy(c->path, first, sizeof first) : nullptr;
}
