#include "dumps/readers/archive.h"

#include "core/cleanup.h"
#include "core/lower_bound.h"
#include "core/text.h"
#include "dumps/readers/member_cache.h"
#include "dumps/readers/zip_reader.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Enough for the inputs, the labels and the stages of one comparison. */
constexpr size_t CACHE_CAPACITY = 16;
constexpr size_t BLOCK_SIZE = 1 << 18;

typedef struct {
    struct stat status;
    np_arena arena;
    np_archive_member *members; /* sorted by name */
    size_t count;
} archive_index;

typedef struct {
    const np_archive_member *member; /* NULL if the slot is unused */
    np_file file;
} extracted_member;

struct np_archive_cache {
    archive_index indices[CACHE_CAPACITY]; /* a ring buffer */
    size_t index_count;
    extracted_member extracted[CACHE_CAPACITY]; /* the most recently used first */
    char archive_path[PATH_MAX];
};

static void clear_extracted_member(extracted_member *slot)
{
    if (slot->member) {
        np_file_close(&slot->file);
    }
    slot->member = nullptr;
}

static void clear_index(np_archive_cache *cache, archive_index *index)
{
    for (size_t i = 0; index->members && i < CACHE_CAPACITY; i++) {
        clear_extracted_member(&cache->extracted[i]);
    }
    np_free(index->members);
    np_arena_clear(&index->arena);
    *index = (archive_index){};
}

void np_archive_cache_free(np_archive_cache *cache)
{
    for (size_t i = 0; cache && i < CACHE_CAPACITY; i++) {
        clear_index(cache, &cache->indices[i]);
    }
    np_free(cache);
}

/* Windows separates with backslashes. Returns false if the name leaves the archive. */
static bool normalize_name(char *name)
{
    char *end = name;
    for (const char *next = name; *next;) {
        size_t length = strcspn(next, "/\\");
        const char *component = next;
        next += length + (next[length] != '\0');
        if (length == 2 && memcmp(component, "..", 2) == 0) {
            if (end == name) {
                return false;
            }
            char *slash = memrchr(name, '/', (size_t)(end - name));
            end = slash ? slash : name;
        } else if (length > 1 || (length == 1 && *component != '.')) {
            if (end > name) {
                *end++ = '/';
            }
            end = (char *)memmove(end, component, length) + length;
        }
    }
    *end = '\0';
    return true;
}

static int compare_member_names(const void *a, const void *b)
{
    return strcmp(((const np_archive_member *)a)->name, ((const np_archive_member *)b)->name);
}

static nnpar_status add_member(np_zip_reader *zip, archive_index *index, char *name)
{
    if (np_ends_with(name, "/") || np_ends_with(name, "\\") || !*name) {
        return NNPAR_OK;
    }
    if (!normalize_name(name) || !*name) {
        return NP_FAIL(zip->ctx, NNPAR_MALFORMED,
                       "member %zu has a path outside the archive; expected a relative file path",
                       index->count);
    }
    np_archive_member member = {name, .modification_time = np_zip_get_member_time(zip)};
    NP_TRY(np_prefix_path(zip->ctx, name, np_zip_locate_member(zip, &member.extent)));
    NP_RESERVE(zip->ctx, index->members, index->count + 1);
    index->members[index->count++] = member;
    return NNPAR_OK;
}

static nnpar_status read_index(nnpar_context *ctx, const np_dump_file *file, archive_index *index)
{
    NP_TRY(np_file_reject_lfs_pointer(ctx, &file->file));
    NP_CLEANUP(np_zip_reader_clear) np_zip_reader zip = {ctx, file};
    NP_RESERVE(ctx, index->members, 1);
    char *name;
    do {
        NP_TRY(np_zip_read_entry(&zip, &index->arena, &name));
        NP_TRY(name ? add_member(&zip, index, name) : NNPAR_OK);
    } while (name);
    qsort(index->members, index->count, sizeof *index->members, compare_member_names);
    for (size_t i = 1; i < index->count; i++) {
        if (compare_member_names(&index->members[i - 1], &index->members[i]) == 0) {
            return NP_FAIL(ctx, NNPAR_MALFORMED,
                           "archive has 2 members named '%s', expected unique names; create it "
                           "again",
                           index->members[i].name);
        }
    }
    return NNPAR_OK;
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
           a->st_mtim.tv_sec == b->st_mtim.tv_sec && a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

static nnpar_status get_index(nnpar_context *ctx, np_archive_cache *cache,
                              const struct stat *status, archive_index **out)
{
    for (*out = cache->indices; *out < cache->indices + CACHE_CAPACITY; ++*out) {
        if ((*out)->members && is_same_file(&(*out)->status, status)) {
            return NNPAR_OK;
        }
    }
    *out = &cache->indices[cache->index_count++ % CACHE_CAPACITY];
    clear_index(cache, *out);
    np_dump_file file = {};
    NP_TRY(np_file_open(ctx, cache->archive_path, &file.file));
    nnpar_status result = read_index(ctx, &file, *out);
    np_file_close(&file.file);
    (*out)->status = *status;
    if (result != NNPAR_OK) {
        clear_index(cache, *out);
    }
    return result;
}

/* Returns the length of the prefix of `path` that is an archive's path, or 0. */
static size_t measure_archive_prefix(const char *path, struct stat *status)
{
    static const char extension[] = ".zip";
    for (const char *next = path; (next = np_find_ignore_case(next, extension)) != nullptr;) {
        next += strlen(extension);
        char prefix[PATH_MAX];
        size_t length = np_format(prefix, sizeof prefix, "%.*s", (int)(next - path), path);
        if ((*next == '/' || !*next) && length < sizeof prefix && stat(prefix, status) == 0 &&
            S_ISREG(status->st_mode)) {
            return length;
        }
    }
    return 0;
}

typedef struct {
    const char *name;
    size_t length;
    bool skips_equal; /* finds the upper bound instead */
} member_key;

static int compare_member_prefix(const void *element, const void *key)
{
    const member_key *prefix = key;
    int order = strncmp(((const np_archive_member *)element)->name, prefix->name, prefix->length);
    return order == 0 && prefix->skips_equal ? -1 : order;
}

static size_t search_members(const archive_index *index, member_key key)
{
    return np_find_lower_bound(&key, index->members, index->count, sizeof *index->members,
                               compare_member_prefix);
}

/* Finds the members whose first `length` bytes equal those of `name`. */
static void find_members(const archive_index *index, const char *name, size_t length,
                         np_archive_path *found)
{
    size_t first = search_members(index, (member_key){name, length});
    found->members = index->members + first;
    found->count = search_members(index, (member_key){name, length, .skips_equal = true}) - first;
}

nnpar_status np_find_archive_path(nnpar_context *ctx, const char *path, np_archive_path *found)
{
    *found = (np_archive_path){};
    struct stat status;
    size_t archive_length = strlen(path) < PATH_MAX ? measure_archive_prefix(path, &status) : 0;
    if (archive_length == 0) {
        return NNPAR_OK;
    }
    np_archive_cache **cache;
    NP_TRY(np_get_archive_cache_slot(ctx, &cache));
    if (!*cache) {
        NP_NEW(ctx, *cache, 1);
    }
    np_format((*cache)->archive_path, PATH_MAX, "%.*s", (int)archive_length, path);
    archive_index *index;
    NP_TRY(get_index(ctx, *cache, &status, &index));
    found->archive_path = (*cache)->archive_path;
    char name[PATH_MAX];
    np_format(name, sizeof name, "%s", path + archive_length);
    if (!normalize_name(name)) {
        return NNPAR_OK;
    }
    size_t length = strlen(name);
    find_members(index, name, length + 1, found);
    if (found->count == 0) {
        name[length] = '/';
        found->prefix_length = length > 0 ? length + 1 : 0;
        find_members(index, name, found->prefix_length, found);
        found->is_directory = found->count > 0 || length == 0;
    }
    return NNPAR_OK;
}

static nnpar_status copy_stream(np_stream *stream, int descriptor)
{
    NP_AUTO_FREE uint8_t *block = nullptr;
    NP_ALLOCATED(stream->ctx, block, np_alloc_raw(stream->ctx, BLOCK_SIZE, 1));
    while (stream->position < stream->extent.size) {
        off_t offset = (off_t)stream->position;
        size_t size = (size_t)NP_MIN(BLOCK_SIZE, stream->extent.size - stream->position);
        NP_TRY(np_stream_read(stream, block, size));
        if (pwrite(descriptor, block, size, offset) != (ssize_t)size) {
            return NP_FAIL_SYSTEM(stream->ctx, "extract the member into memory");
        }
    }
    return NNPAR_OK;
}

static nnpar_status extract_member(nnpar_context *ctx, const np_archive_path *found,
                                   extracted_member *slot)
{
    const np_extent *extent = &found->members->extent;
    NP_TRY(nnpar_context_check_limit(ctx, NNPAR_LIMIT_MEMORY, extent->size, "the member"));
    np_dump_file archive = {};
    NP_TRY(np_file_open(ctx, found->archive_path, &archive.file));
    slot->file = (np_file){memfd_create("nnparity", MFD_CLOEXEC), extent->size};
    slot->member = slot->file.descriptor >= 0 ? found->members : nullptr;
    np_stream stream;
    np_stream_open(ctx, &archive, extent, &stream);
    nnpar_status status = slot->member ? copy_stream(&stream, slot->file.descriptor)
                                       : NP_FAIL_SYSTEM(ctx, "create an anonymous file");
    np_stream_close(&stream);
    np_file_close(&archive.file);
    if (status != NNPAR_OK) {
        clear_extracted_member(slot);
    }
    return status;
}

/* Extracted members are in memory, so together with `size` more bytes they obey its limit. */
static void evict_members(const nnpar_context *ctx, np_archive_cache *cache, uint64_t size)
{
    for (size_t i = 0; i < CACHE_CAPACITY; i++) {
        extracted_member *slot = &cache->extracted[i];
        size += slot->member ? slot->file.size : 0;
        if (size > ctx->limits[NNPAR_LIMIT_MEMORY]) {
            clear_extracted_member(slot);
        }
    }
}

nnpar_status np_extract_archive_member(nnpar_context *ctx, const np_archive_path *found,
                                       np_file *file)
{
    np_archive_cache **cache;
    NP_TRY(np_get_archive_cache_slot(ctx, &cache));
    extracted_member *slot = (*cache)->extracted;
    size_t index = 0;
    while (index < CACHE_CAPACITY - 1 && slot[index].member != found->members) {
        index++;
    }
    extracted_member selected = slot[index];
    memmove(slot + 1, slot, index * sizeof *slot);
    *slot = selected;
    if (slot->member != found->members) {
        clear_extracted_member(slot);
        evict_members(ctx, *cache, found->members->extent.size);
        NP_TRY(extract_member(ctx, found, slot));
    }
    *file = (np_file){fcntl(slot->file.descriptor, F_DUPFD_CLOEXEC, 0), slot->file.size};
    /* Duplicates share the offset, which a caller of nnpar_file_open() may have advanced. */
    return file->descriptor >= 0 && lseek(file->descriptor, 0, SEEK_SET) == 0
               ? NNPAR_OK
               : NP_FAIL_SYSTEM(ctx, "open file");
}
