/* Lists a directory with one entry for each sample. */
#include "dumps/sample_list.h"

#include "core/cleanup.h"
#include "core/text_file.h"
#include "dumps/list_file.h"
#include "dumps/readers/raw_input.h"
#include "vendors/vendor.h"

#include <string.h>

constexpr size_t MAX_LISTED_NAMES = 8;

typedef np_sample_entry entry;

static bool has_numbered_prefix(const char *name, const char *prefix)
{
    size_t length = strlen(prefix);
    return strncmp(name, prefix, length) == 0 && name[length] &&
           name[length + strspn(name + length, "0123456789")] == '\0';
}

static bool is_sample_directory(const entry *item)
{
    const char *end = np_skip_sample_directory_name(item->stem);
    return item->kind == NP_ENTRY_DIRECTORY && end && !*end;
}

/* Moves the entries of kind NP_ENTRY_OTHER behind the samples, and removes metadata. */
static nnpar_status partition_entries(nnpar_context *ctx, nnpar_sample_list *list)
{
    size_t total = list->count + list->skipped_count;
    const entry *copy;
    NP_ALLOCATED(ctx, copy, np_arena_copy(ctx, &list->arena, list->entries, total * sizeof *copy));
    list->count = list->skipped_count = 0;
    for (size_t i = 0; i < total; i++) {
        if (copy[i].kind < NP_ENTRY_OTHER) {
            list->entries[list->count++] = copy[i];
        }
    }
    for (size_t i = 0; i < total; i++) {
        if (copy[i].kind == NP_ENTRY_OTHER) {
            list->entries[list->count + list->skipped_count++] = copy[i];
        }
    }
    return NNPAR_OK;
}

static nnpar_status read_directory(nnpar_context *ctx, const char *path, nnpar_sample_list *list)
{
    NP_ALLOCATED(ctx, list->path, np_arena_copy_string(ctx, &list->arena, path));
    np_path_info info;
    NP_TRY(np_get_path_info(ctx, path, &info));
    list->is_directory = info.is_directory;
    if (!info.is_directory) {
        return NNPAR_OK;
    }
    NP_TRY(np_read_sample_entries(ctx, &list->arena, path, &list->entries, &list->count));
    for (size_t i = 0; i < list->count; i++) {
        list->has_sample_directories |= is_sample_directory(&list->entries[i]);
    }
    /* The other files in such a directory are logs and the model. */
    for (entry *item = list->entries;
         list->has_sample_directories && item < list->entries + list->count; item++) {
        if (item->kind < NP_ENTRY_OTHER && !is_sample_directory(item) && !item->has_sample_files) {
            item->kind = NP_ENTRY_OTHER;
        }
    }
    return list->count > 0 ? partition_entries(ctx, list) : NNPAR_OK;
}

/* Replaces the entries, which are directories, by their sample files. A file's name and stem then
 * start with its directory. */
static nnpar_status expand_class_directories(nnpar_context *ctx, nnpar_sample_list *list)
{
    NP_AUTO_FREE entry *directories = list->entries;
    size_t directory_count = list->count;
    *list = (nnpar_sample_list){list->arena, list->path, .is_directory = true,
                                .has_class_directories = true};
    for (const entry *directory = directories; directory < directories + directory_count;
         directory++) {
        NP_AUTO_FREE entry *files = nullptr;
        size_t file_count = 0;
        NP_TRY(np_read_sample_entries(ctx, &list->arena, directory->path, &files, &file_count));
        NP_RESERVE(ctx, list->entries, list->count + file_count + 1);
        for (size_t i = 0; i < file_count; i++) {
            entry *item = &list->entries[list->count++];
            *item = files[i];
            bool is_sample = item->kind != NP_ENTRY_DIRECTORY &&
                             (item->kind != NP_ENTRY_TENSORS || directory->has_sample_files);
            item->kind = is_sample ? item->kind : NP_ENTRY_OTHER;
            item->name -= strlen(directory->name) + 1;
            NP_ALLOCATED(ctx, item->stem,
                         np_arena_format(ctx, &list->arena, "%s/%s", directory->name, item->stem));
        }
    }
    return partition_entries(ctx, list);
}

static bool has_only_directories(const nnpar_sample_list *list)
{
    bool has_files = false;
    for (size_t i = 0; i < list->count; i++) {
        if (list->entries[i].kind != NP_ENTRY_DIRECTORY) {
            return false;
        }
        has_files |= list->entries[i].has_sample_files;
    }
    return has_files && !list->has_sample_directories;
}

/* Data sets keep annotations and documents beside their samples. */
static bool is_annotation(const entry *item)
{
    static const char *const extensions[] = {".json", ".md", ".xml", ".yaml", ".yml"};
    for (size_t i = 0; i < NP_COUNT(extensions); i++) {
        if (np_has_suffix(item->name, extensions[i])) {
            return true;
        }
    }
    return false;
}

static void log_skipped_entries(nnpar_context *ctx, const nnpar_sample_list *list)
{
    bool may_lose_sample = false;
    for (size_t i = 0; i < list->skipped_count; i++) {
        may_lose_sample |= !is_annotation(&list->entries[list->count + i]);
    }
    if (list->count == 0 || !may_lose_sample) {
        return;
    }
    np_text names = {.ctx = ctx};
    for (size_t i = 0; i < NP_MIN(list->skipped_count, MAX_LISTED_NAMES); i++) {
        np_text_printf(&names, "%s'%s'", i > 0 ? ", " : "", list->entries[list->count + i].name);
    }
    np_log(ctx, "%s: skipped %zu of its %zu entries, which are not samples: %s%s", list->path,
           list->skipped_count, list->count + list->skipped_count,
           names.status == NNPAR_OK ? names.data : "",
           list->skipped_count > MAX_LISTED_NAMES ? ", ..." : "");
    np_free(names.data);
}

static const char *find_alphanumeric(const char *text)
{
    const char *character =
        strpbrk(text, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz");
    return character ? character : text + strlen(text);
}

/* File-safe names differ in punctuation, and a name with slashes may have become a path. */
static bool is_named_after(const entry *item, const char *input_name)
{
    const char *stem = find_alphanumeric(item->stem);
    const char *name = find_alphanumeric(input_name);
    while (*stem && *stem == *name) {
        stem = find_alphanumeric(stem + 1);
        name = find_alphanumeric(name + 1);
    }
    return !*stem &&
           (item->kind == NP_ENTRY_DIRECTORY ? *name && name > input_name && name[-1] == '/'
                                             : !*name);
}

static bool has_named_tensors(const entry *item)
{
    return strcmp(item->extension, ".npz") == 0 || strcmp(item->extension, ".json") == 0;
}

/* Whether entries are named after inputs, or are input_N.pb, with at most one for each input. */
static bool has_one_entry_per_input(const nnpar_sample_list *list, const nnpar_graph *graph)
{
    size_t named_count = 0;
    size_t positional_count = 0;
    for (size_t k = 0; k < graph->input_count; k++) {
        size_t match_count = 0;
        for (size_t i = 0; i < list->count; i++) {
            match_count += is_named_after(&list->entries[i], graph->inputs[k]->name);
        }
        named_count += match_count;
    }
    for (size_t i = 0; i < list->count; i++) {
        const entry *item = &list->entries[i];
        positional_count +=
            has_numbered_prefix(item->stem, "input_") && strcmp(item->extension, ".pb") == 0;
    }
    size_t count = named_count > 0 ? named_count : positional_count;
    return count > 0 && (count == 1 || graph->input_count > 1) &&
           positional_count <= graph->input_count;
}

static size_t count_array_files(const nnpar_sample_list *list)
{
    size_t count = 0;
    for (size_t i = 0; i < list->count; i++) {
        const entry *item = &list->entries[i];
        count += item->kind == NP_ENTRY_TENSORS &&
                 (!item->extension[0] || strcmp(item->extension, ".npy") == 0);
    }
    return count;
}

/* Whether a raw file and an array file both fit the only input. A dump of the directory would skip
 * the raw one, so np_find_extra_sample() can't find this. */
static nnpar_status detect_mixed_samples(nnpar_context *ctx, const nnpar_graph *graph,
                                         const nnpar_sample_list *list, bool *is_mixed)
{
    bool has_raw = false;
    bool has_array = false;
    for (const entry *item = list->entries; item < list->entries + list->count; item++) {
        if (np_is_raw_input(item->path)) {
            has_raw = has_raw || np_raw_file_fits_input(ctx, item->path, graph->inputs[0]);
        } else if (item->kind == NP_ENTRY_TENSORS && !has_array) {
            NP_TRY(np_probe_input_entry(ctx, graph, item, &has_array));
        }
    }
    *is_mixed = has_raw && has_array;
    return NNPAR_OK;
}

/* A directory is one sample if it has the inputs by name, and nothing that is another sample. */
static nnpar_status detect_single_sample(nnpar_context *ctx, const nnpar_graph *graph,
                                         const nnpar_sample_list *list, bool *is_single)
{
    *is_single =
        list->entries && !list->has_sample_directories && has_one_entry_per_input(list, graph);
    for (size_t i = 0; *is_single && i < list->count; i++) {
        const entry *item = &list->entries[i];
        bool is_input = item->kind == NP_ENTRY_IMAGE;
        NP_TRY(has_named_tensors(item) ? np_probe_input_entry(ctx, graph, item, &is_input)
                                       : NNPAR_OK);
        *is_single = !is_input;
    }
    if (*is_single && graph->input_count == 1) {
        bool is_mixed;
        NP_TRY(detect_mixed_samples(ctx, graph, list, &is_mixed));
        *is_single = !is_mixed;
    }
    if (!*is_single || list->count == 1) {
        return NNPAR_OK;
    }
    NP_AUTO(dump) *dump = nullptr;
    size_t extra;
    nnpar_dump_options options = {sizeof options, graph};
    NP_TRY(nnpar_dump_open(ctx, list->path, &options, &dump));
    NP_TRY(np_find_extra_sample(ctx, graph, dump, &extra));
    /* A file that is unreadable is absent from the dump, and may be a sample. */
    *is_single =
        extra == NP_NONE && (graph->input_count > 1 || dump->count >= count_array_files(list));
    return NNPAR_OK;
}

/* A sample's own directory has a file that is named after an input, or a single array. A class
 * directory has images, or several arrays that each fit the only input. */
static nnpar_status detect_class_directories(nnpar_context *ctx, const nnpar_graph *graph,
                                             nnpar_sample_list *list, bool *is_detected)
{
    *is_detected = false;
    if (graph->input_count != 1 || !has_only_directories(list)) {
        return NNPAR_OK;
    }
    NP_CLEANUP(np_arena_clear) np_arena arena = {};
    NP_AUTO_FREE entry *files = nullptr;
    size_t count = 0;
    size_t input_count = 0;
    const entry *directory = list->entries;
    while (!directory->has_sample_files) {
        directory++;
    }
    NP_TRY(np_read_sample_entries(ctx, &arena, directory->path, &files, &count));
    for (size_t i = 0; i < count; i++) {
        bool is_input = false;
        if (files[i].kind == NP_ENTRY_TENSORS &&
            is_named_after(&files[i], graph->inputs[0]->name)) {
            return NNPAR_OK;
        }
        NP_TRY(files[i].kind == NP_ENTRY_TENSORS && input_count < 2
                   ? np_probe_input_entry(ctx, graph, &files[i], &is_input)
                   : NNPAR_OK);
        input_count += files[i].kind == NP_ENTRY_IMAGE ? 2 : is_input;
    }
    *is_detected = input_count >= 2;
    return NNPAR_OK;
}

static nnpar_status list_input_samples(nnpar_context *ctx, const nnpar_graph *graph,
                                       const char *path, nnpar_sample_list *list)
{
    bool is_single;
    NP_TRY(read_directory(ctx, path, list));
    if (!list->is_directory) {
        return np_read_list_file(ctx, &list->arena, graph, path, &list->entries, &list->count);
    }
    if (!list->entries) {
        return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                       "directory is empty; expected images or arrays");
    }
    NP_TRY(detect_single_sample(ctx, graph, list, &is_single));
    list->count = is_single ? 0 : list->count;
    bool has_classes;
    NP_TRY(detect_class_directories(ctx, graph, list, &has_classes));
    return has_classes ? expand_class_directories(ctx, list) : NNPAR_OK;
}

/* Annotations, such as labels, differ in kind from most entries and match no input. */
static nnpar_status exclude_annotations(nnpar_context *ctx, const nnpar_graph *graph,
                                        nnpar_sample_list *list)
{
    size_t counts[NP_ENTRY_OTHER] = {};
    np_entry_kind most_common_kind = NP_ENTRY_IMAGE;
    for (size_t i = 0; i < list->count; i++) {
        counts[list->entries[i].kind]++;
    }
    for (np_entry_kind kind = NP_ENTRY_IMAGE; kind < NP_ENTRY_OTHER; kind++) {
        most_common_kind = counts[kind] > counts[most_common_kind] ? kind : most_common_kind;
    }
    for (entry *item = list->entries; item < list->entries + list->count; item++) {
        bool is_input = item->kind == most_common_kind;
        NP_TRY(is_input ? NNPAR_OK : np_probe_input_entry(ctx, graph, item, &is_input));
        item->kind = is_input ? item->kind : NP_ENTRY_OTHER;
    }
    return partition_entries(ctx, list);
}

static nnpar_status list_calibration_samples(nnpar_context *ctx, const nnpar_graph *graph,
                                             const char *path, nnpar_sample_list *list)
{
    NP_TRY(list_input_samples(ctx, graph, path, list));
    return list->count > 0 && list->is_directory ? exclude_annotations(ctx, graph, list) : NNPAR_OK;
}

nnpar_status np_require_single_sample(nnpar_context *ctx, const nnpar_graph *graph,
                                      const char *path, nnpar_sample_list **out)
{
    NP_NEW(ctx, *out, 1);
    nnpar_sample_list *list = *out;
    nnpar_status status = list_input_samples(ctx, graph, path, list);
    if (status == NNPAR_OK && list->count > 1) {
        status = NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                         "found %zu samples, such as '%s' and '%s', but expected one; pass one of "
                         "them, or files that are each named after an input",
                         list->count, list->entries[0].name, list->entries[1].name);
    }
    return np_prefix_path(ctx, path, status);
}

/* False for the files of one dump, which contain one layer each. */
static bool has_complete_dumps(const nnpar_sample_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        const entry *item = &list->entries[i];
        if (item->kind != NP_ENTRY_DIRECTORY && item->kind != NP_ENTRY_IMAGE &&
            !has_named_tensors(item)) {
            return false;
        }
    }
    return true;
}

static nnpar_status list_dumps(nnpar_context *ctx, const char *path, size_t count,
                               const nnpar_sample_list *order, nnpar_sample_list *list)
{
    NP_TRY(read_directory(ctx, path, list));
    if (order && order->has_class_directories && list->count < order->count &&
        has_only_directories(list)) {
        NP_TRY(expand_class_directories(ctx, list));
    }
    if (order && order->count > 1 && list->count > 0) {
        return np_pair_sample_entries(ctx, list, order);
    }
    bool is_dump_per_sample = count > 1 && list->count == count && has_complete_dumps(list) &&
                              np_are_entries_numbered(list);
    if (!list->has_sample_directories && !is_dump_per_sample) {
        list->count = 0;
    }
    return NNPAR_OK;
}

static nnpar_status finish_list(nnpar_status status, nnpar_sample_list *list,
                                nnpar_sample_list **out)
{
    if (status == NNPAR_OK) {
        *out = list;
    } else {
        nnpar_sample_list_free(list);
    }
    return status;
}

nnpar_status nnpar_list_input_samples(nnpar_context *ctx, const nnpar_graph *graph,
                                      const char *path, const nnpar_sample_list *order,
                                      nnpar_sample_list **out)
{
    NP_BEGIN(ctx, out, graph && path);
    nnpar_sample_list *list;
    NP_NEW(ctx, list, 1);
    nnpar_status status = list_input_samples(ctx, graph, path, list);
    /* The lines of two list files correspond. */
    if (status == NNPAR_OK && order && order->count > 1 && list->count > 1 &&
        (list->is_directory || order->is_directory)) {
        status = np_pair_sample_entries(ctx, list, order);
    }
    if (status == NNPAR_OK) {
        log_skipped_entries(ctx, list);
    }
    return finish_list(np_prefix_path(ctx, path, status), list, out);
}

nnpar_status nnpar_list_calibration_samples(nnpar_context *ctx, const nnpar_graph *graph,
                                            const char *path, nnpar_sample_list **out)
{
    NP_BEGIN(ctx, out, graph && path);
    nnpar_sample_list *list;
    NP_NEW(ctx, list, 1);
    nnpar_status status = list_calibration_samples(ctx, graph, path, list);
    if (status == NNPAR_OK) {
        log_skipped_entries(ctx, list);
    }
    return finish_list(np_prefix_path(ctx, path, status), list, out);
}

nnpar_status nnpar_list_dump_samples(nnpar_context *ctx, const char *path, size_t count,
                                     const nnpar_sample_list *order, nnpar_sample_list **out)
{
    NP_BEGIN(ctx, out, path);
    nnpar_sample_list *list;
    NP_NEW(ctx, list, 1);
    return finish_list(np_prefix_path(ctx, path, list_dumps(ctx, path, count, order, list)), list,
                       out);
}

size_t nnpar_sample_list_count(const nnpar_sample_list *list)
{
    return list->count;
}

const char *nnpar_sample_list_path(const nnpar_sample_list *list, size_t index)
{
    return index < list->count ? list->entries[index].path : nullptr;
}

const nnpar_listed_file *nnpar_sample_list_get_file(const nnpar_sample_list *list, size_t index,
                                                    size_t file_index)
{
    bool exists = index < list->count && file_index < list->entries[index].file_count;
    return exists ? &list->entries[index].files[file_index] : nullptr;
}

void nnpar_sample_list_free(nnpar_sample_list *list)
{
    if (list) {
        np_arena_clear(&list->arena);
        np_free(list->entries);
        np_free(list);
    }
}
