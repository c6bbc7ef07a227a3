/* Opens ground-truth labels: an array, a text list, class directories, or a mask for each sample.
 */
#include "formats/label_table.h"
#include "formats/masks.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

/* Like the image libraries, these lists do not use the context's allocator. */
typedef struct {
    nnpar_context *ctx;
    np_label_row *rows; /* `name` is an owned path, and `label` is owned or NULL */
    size_t count;
} file_list;

static void clear_files(file_list *files)
{
    for (size_t i = 0; i < files->count; i++) {
        free((char *)files->rows[i].name);
        free((char *)files->rows[i].label);
    }
    free(files->rows);
}

static nnpar_status add_file(file_list *files, const char *directory, const char *name,
                             const char *label)
{
    np_label_row *rows = files->rows;
    if ((files->count & (files->count - 1)) == 0) { /* a power of two, or 0 */
        rows = reallocarray(rows, 2 * files->count + 1, sizeof *rows);
    }
    files->rows = rows ? rows : files->rows;
    char *path;
    if (rows && asprintf(&path, "%s%s%s", directory, *directory ? "/" : "", name) >= 0) {
        rows[files->count++] = (np_label_row){path, label ? strdup(label) : nullptr};
        if (!label || rows[files->count - 1].label) {
            return NNPAR_OK;
        }
    }
    nnpar_context_set_message(files->ctx, "out of memory");
    return NNPAR_OUT_OF_MEMORY;
}

/* The caller frees `*out`. */
static nnpar_status read_array(const np_source_file *origin, nnpar_dump **out)
{
    TRY(nnpar_dump_open(origin->ctx, origin->path, nullptr, out));
    static const char *const keys[] = {"labels", "label", "y", "targets", "y_test"};
    for (size_t k = 0; k < COUNT(keys) && nnpar_dump_count(*out) > 1; k++) {
        bool has_key = false;
        for (size_t i = 0; i < nnpar_dump_count(*out); i++) {
            has_key |= strcmp(nnpar_dump_entry_at(*out, i)->name, keys[k]) == 0;
        }
        for (size_t i = nnpar_dump_count(*out); has_key && i-- > 0;) {
            TRY(strcmp(nnpar_dump_entry_at(*out, i)->name, keys[k]) != 0
                    ? nnpar_dump_remove(origin->ctx, *out, i)
                    : NNPAR_OK);
        }
    }
    return nnpar_dump_count(*out) == 1
               ? NNPAR_OK
               : FAIL(origin, NNPAR_INVALID_ARGUMENT,
                      "file has %zu arrays; expected 1, or one with the name 'labels'",
                      nnpar_dump_count(*out));
}

static int describe_file(void *user, size_t index, nnpar_dump_entry *entry)
{
    const file_list *files = user;
    np_source_file origin = {files->ctx, files->rows[index].name};
    if (np_has_suffix_caseless(origin.path, ".png")) {
        *entry = (nnpar_dump_entry){entry->size, origin.path, NNPAR_UINT16, 2};
        return (int)np_read_mask_size(&origin, entry->dims);
    }
    nnpar_dump *dump = nullptr;
    nnpar_status status = read_array(&origin, &dump);
    if (status == NNPAR_OK) {
        *entry = *nnpar_dump_entry_at(dump, 0);
        entry->name = origin.path;
    }
    nnpar_dump_free(dump);
    return (int)status;
}

static nnpar_status copy_labels(const np_source_file *origin, const nnpar_tensor *tensor,
                                bool is_mask, void *data, size_t size)
{
    size_t count = nnpar_tensor_count(tensor);
    bool is_widened = is_mask && nnpar_tensor_dtype(tensor) == NNPAR_UINT8;
    if (size != count * (is_widened ? 2 : nnpar_dtype_size(nnpar_tensor_dtype(tensor)))) {
        return FAIL(origin, NNPAR_INVALID_ARGUMENT,
                    "file has several colors, or has changed; expected class indices, as a gray or "
                    "palette PNG or as an array");
    }
    for (size_t i = 0; is_widened && i < count; i++) {
        ((uint16_t *)data)[i] = ((const uint8_t *)nnpar_tensor_data(tensor))[i];
    }
    if (!is_widened) {
        memcpy(data, nnpar_tensor_data(tensor), size);
    }
    return NNPAR_OK;
}

static int read_file(void *user, size_t index, void *data, size_t size)
{
    const file_list *files = user;
    np_source_file origin = {files->ctx, files->rows[index].name};
    bool is_mask = np_has_suffix_caseless(origin.path, ".png");
    nnpar_tensor *tensor = nullptr;
    nnpar_dump *dump = nullptr;
    nnpar_status status = is_mask ? np_load_mask(&origin, &tensor) : read_array(&origin, &dump);
    if (status == NNPAR_OK && dump) {
        status = nnpar_dump_read(origin.ctx, dump, 0, &tensor);
    }
    status = status == NNPAR_OK ? copy_labels(&origin, tensor, is_mask, data, size) : status;
    nnpar_tensor_free(tensor);
    nnpar_dump_free(dump);
    return (int)status;
}

static void destroy_files(void *user)
{
    clear_files(user);
    nnpar_memory_free(user);
}

/* The dump takes `*files`. */
static nnpar_status open_file_source(file_list *files, nnpar_dump **out)
{
    void *memory;
    TRY(nnpar_memory_new(files->ctx, 1, sizeof *files, &memory));
    nnpar_dump_source source = {sizeof source, memory,    files->count,
                                describe_file, read_file, destroy_files};
    *(file_list *)memory = *files;
    *files = (file_list){files->ctx};
    return nnpar_dump_open_source(files->ctx, &source, out);
}

/* The directory may have the labels of other samples too. Without equal names, the files are paired
 * as dumps are. */
static nnpar_status select_sample_files(const np_source_file *origin, file_list *files,
                                        const nnpar_sample_list *samples, file_list *selected)
{
    size_t count = nnpar_sample_list_count(samples);
    qsort(files->rows, files->count, sizeof *files->rows, np_compare_row_stems);
    for (size_t i = 0; i < count; i++) {
        const char *path = nnpar_sample_list_path(samples, i);
        const np_label_row *row = bsearch(&(np_label_row){path}, files->rows, files->count,
                                          sizeof *row, np_compare_row_stems);
        if (!row && (i > 0 || count == 1)) {
            return FAIL(
                origin, NNPAR_INVALID_ARGUMENT,
                "found no labels for the sample %s; expected a PNG or an array with its name",
                path);
        }
        if (!row) {
            break;
        }
        TRY(add_file(selected, "", row->name, nullptr));
    }
    nnpar_sample_list *paired = nullptr;
    nnpar_status status = selected->count > 0 ? NNPAR_OK
                                              : nnpar_list_dump_samples(origin->ctx, origin->path,
                                                                        count, samples, &paired);
    for (size_t i = 0; paired && status == NNPAR_OK && i < nnpar_sample_list_count(paired); i++) {
        status = add_file(selected, "", nnpar_sample_list_path(paired, i), nullptr);
    }
    nnpar_sample_list_free(paired);
    return status;
}

static bool is_array_path(const char *path)
{
    return np_has_suffix_caseless(path, ".npy") || np_has_suffix_caseless(path, ".npz") ||
           np_has_suffix_caseless(path, ".pb");
}

/* An empty class directory still takes its index. */
static nnpar_status add_class_directory(file_list *classes, const char *path)
{
    [[gnu::cleanup(np_path_list_clear)]] np_path_list list = {};
    TRY(np_has_suffix_caseless(path, ".zip")
            ? NNPAR_OK
            : nnpar_directory_list(classes->ctx, path, &list.count, &list.paths));
    for (size_t i = 0; i < list.count; i++) {
        TRY(add_file(classes, "", list.paths[i], np_get_file_name(path)));
    }
    return list.paths && list.count == 0 ? add_file(classes, path, ".", np_get_file_name(path))
                                         : NNPAR_OK;
}

static nnpar_status open_directory(const np_source_file *origin, const np_path_list *list,
                                   const nnpar_sample_list *samples, nnpar_labels *labels)
{
    [[gnu::cleanup(clear_files)]] file_list files = {origin->ctx};
    [[gnu::cleanup(clear_files)]] file_list classes = {origin->ctx};
    [[gnu::cleanup(clear_files)]] file_list selected = {origin->ctx};
    for (size_t i = 0; i < list->count; i++) {
        const char *path = list->paths[i];
        bool is_file = is_array_path(path) || np_has_suffix_caseless(path, ".png");
        TRY(is_file ? add_file(&files, "", path, nullptr) : add_class_directory(&classes, path));
    }
    if (classes.count > files.count) {
        return samples ? np_resolve_label_rows(origin, classes.rows, classes.count, samples, labels)
                       : FAIL(origin, NNPAR_INVALID_ARGUMENT,
                              "class directories label samples by their file names, but the "
                              "samples have none; expected a directory as the input");
    }
    if (files.count == 0) {
        return FAIL(origin, NNPAR_INVALID_ARGUMENT,
                    "found no labels; expected class directories, PNG masks or arrays");
    }
    TRY(samples ? select_sample_files(origin, &files, samples, &selected) : NNPAR_OK);
    return open_file_source(samples ? &selected : &files, &labels->dump);
}

static nnpar_status open_labels(const np_source_file *origin, const nnpar_sample_list *samples,
                                nnpar_labels *labels)
{
    [[gnu::cleanup(np_path_list_clear)]] np_path_list list = {};
    TRY(nnpar_directory_list(origin->ctx, origin->path, &list.count, &list.paths));
    if (list.paths) {
        return open_directory(origin, &list, samples, labels);
    }
    if (nnpar_is_picture(origin->path)) {
        [[gnu::cleanup(clear_files)]] file_list files = {origin->ctx};
        TRY(np_has_suffix_caseless(origin->path, ".png")
                ? add_file(&files, "", origin->path, nullptr)
                : FAIL(origin, NNPAR_UNSUPPORTED, "expected a mask as .png, which is lossless"));
        return open_file_source(&files, &labels->dump);
    }
    return is_array_path(origin->path) ? read_array(origin, &labels->dump)
                                       : np_read_label_text(origin, samples, false, labels);
}

nnpar_status nnpar_formats_open_labels(nnpar_context *ctx, const char *path,
                                       const nnpar_sample_list *samples, nnpar_labels *labels)
{
    if (!ctx) {
        return NNPAR_INVALID_ARGUMENT;
    }
    if (!path || !labels || labels->size < sizeof *labels) {
        nnpar_context_set_message(
            ctx, "nnpar_formats_open_labels requires: path && labels && labels->size is set");
        return NNPAR_INVALID_ARGUMENT;
    }
    labels->dump = nullptr;
    labels->class_count = 0;
    bool has_names = samples && nnpar_sample_list_count(samples) > 0;
    nnpar_status status =
        open_labels(&(np_source_file){ctx, path}, has_names ? samples : nullptr, labels);
    if (status != NNPAR_OK) {
        nnpar_dump_free(labels->dump);
        labels->dump = nullptr;
    }
    return status;
}
