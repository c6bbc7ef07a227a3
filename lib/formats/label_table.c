#include "formats/label_table.h"

#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool is_separator(char character)
{
    return character == '/' || character == '\\';
}

const char *np_get_file_name(const char *path)
{
    const char *name = path;
    for (const char *character = path; *character; character++) {
        name = is_separator(*character) && character[1] ? character + 1 : name;
    }
    return name;
}

/* In "frame.001", the digits are no extension. */
static size_t get_stem_length(const char *name)
{
    const char *dot = strrchr(name, '.');
    bool has_extension = dot && dot[1 + strspn(dot + 1, "0123456789")] != '\0';
    return has_extension ? (size_t)(dot - name) : strlen(name);
}

int np_compare_stems(const char *a, const char *b)
{
    a = np_get_file_name(a);
    b = np_get_file_name(b);
    size_t a_length = get_stem_length(a);
    size_t b_length = get_stem_length(b);
    int order = strncmp(a, b, a_length < b_length ? a_length : b_length);
    return order != 0 ? order : (a_length > b_length) - (a_length < b_length);
}

bool np_parse_class_index(const char *text, int64_t *out)
{
    locale_t locale = newlocale(LC_ALL_MASK, "C", nullptr);
    char *end;
    double value = strtod_l(text, &end, locale);
    freelocale(locale);
    bool is_integer = end > text && !*end && value == floor(value) && fabs(value) <= INT32_MAX;
    *out = is_integer ? (int64_t)value : 0;
    return is_integer;
}

int np_compare_row_stems(const void *a, const void *b)
{
    return np_compare_stems(((const np_label_row *)a)->name, ((const np_label_row *)b)->name);
}

static int compare_strings(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Compares the names of the directories that directly contain two files. */
static bool have_same_parent(const char *a, const char *b)
{
    const char *a_end = np_get_file_name(a);
    const char *b_end = np_get_file_name(b);
    if (a_end == a || b_end == b) {
        return false;
    }
    for (a_end--, b_end--;
         a_end > a && b_end > b && a_end[-1] == b_end[-1] && !is_separator(a_end[-1]);) {
        a_end--;
        b_end--;
    }
    return (a_end == a || is_separator(a_end[-1])) && (b_end == b || is_separator(b_end[-1]));
}

/* `rows` are sorted by stem. Files of several directories may share one. */
static nnpar_status find_sample_label(const np_source_file *origin, const np_label_row *rows,
                                      size_t count, const char *path, const char **out)
{
    const np_label_row *row =
        bsearch(&(np_label_row){path}, rows, count, sizeof *rows, np_compare_row_stems);
    if (!row) {
        return FAIL(origin, NNPAR_INVALID_ARGUMENT,
                    "found no label for the sample %s; expected an entry with its name", path);
    }
    while (row > rows && np_compare_stems(row[-1].name, path) == 0) {
        row--;
    }
    const char *conflict = nullptr;
    for (*out = row->label; row < rows + count && np_compare_stems(row->name, path) == 0; row++) {
        if (have_same_parent(row->name, path)) {
            *out = row->label;
            return NNPAR_OK;
        }
        conflict = strcmp(row->label, *out) != 0 ? row->label : conflict;
    }
    return conflict ? FAIL(origin, NNPAR_INVALID_ARGUMENT,
                           "the sample %s has the labels '%s' and '%s'; expected 1 label", path,
                           *out, conflict)
                    : NNPAR_OK;
}

/* Leaves no class names if every label is an index. The order is that of torchvision's
 * ImageFolder and of Keras. */
static size_t list_class_names(const np_label_row *rows, size_t count, const char **names)
{
    bool has_names = false;
    for (size_t i = 0; i < count; i++) {
        names[i] = rows[i].label;
        has_names |= !np_parse_class_index(names[i], &(int64_t){});
    }
    qsort(names, count, sizeof *names, compare_strings);
    size_t class_count = 0;
    for (size_t i = 0; has_names && i < count; i++) {
        if (class_count == 0 || strcmp(names[i], names[class_count - 1]) != 0) {
            names[class_count++] = names[i];
        }
    }
    return class_count;
}

typedef struct {
    const np_source_file *origin;
    np_label_row *rows;
    size_t count;
    const nnpar_sample_list *samples; /* NULL unless the rows are selected by name */
    const char **class_names;
    nnpar_tensor *indices;
} row_resolver;

static nnpar_status resolve_rows(row_resolver *resolver, nnpar_labels *labels)
{
    nnpar_context *ctx = resolver->origin->ctx;
    const nnpar_sample_list *samples = resolver->samples;
    int64_t count = (int64_t)(samples ? nnpar_sample_list_count(samples) : resolver->count);
    TRY(nnpar_tensor_new(ctx, NNPAR_INT64, 1, &count, nullptr, &resolver->indices));
    labels->class_count = list_class_names(resolver->rows, resolver->count, resolver->class_names);
    if (samples) {
        qsort(resolver->rows, resolver->count, sizeof *resolver->rows, np_compare_row_stems);
    }
    int64_t *indices = (int64_t *)nnpar_tensor_data(resolver->indices);
    for (size_t i = 0; i < (size_t)count; i++) {
        const char *label = samples ? nullptr : resolver->rows[i].label;
        TRY(samples ? find_sample_label(resolver->origin, resolver->rows, resolver->count,
                                        nnpar_sample_list_path(samples, i), &label)
                    : NNPAR_OK);
        if (labels->class_count == 0) {
            np_parse_class_index(label, &indices[i]);
        } else {
            indices[i] = (const char **)bsearch(&label, resolver->class_names, labels->class_count,
                                                sizeof label, compare_strings) -
                         resolver->class_names;
        }
    }
    TRY(nnpar_dump_new(ctx, resolver->origin->path, &labels->dump));
    return nnpar_dump_add_tensor(ctx, labels->dump, "class indices", resolver->indices);
}

nnpar_status np_resolve_label_rows(const np_source_file *origin, np_label_row *rows, size_t count,
                                   const nnpar_sample_list *samples, nnpar_labels *labels)
{
    if (count == 0) {
        return FAIL(origin, NNPAR_MALFORMED, "found no label; expected 1 for each sample");
    }
    void *memory;
    TRY(nnpar_memory_new(origin->ctx, count, sizeof(const char *), &memory));
    row_resolver resolver = {origin, rows, count, rows[0].name ? samples : nullptr, memory};
    nnpar_status status = resolve_rows(&resolver, labels);
    nnpar_tensor_free(resolver.indices);
    nnpar_memory_free(memory);
    return status;
}
