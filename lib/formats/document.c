/* Loads byte ranges and JSON documents from files. */
#include "formats/document.h"

#include <errno.h>
#include <locale.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

constexpr size_t MAX_TEXT_SIZE = 4096;
constexpr int MAX_JSON_DEPTH = 128; /* cJSON recurses; valid files have a depth of about 10 */

nnpar_status np_add_dump_warning(const np_source_file *origin, nnpar_dump *dump, const char *format,
                                 ...)
{
    char message[MAX_TEXT_SIZE];
    int prefix_length = snprintf(message, sizeof message, "%.1024s: ", origin->path);
    va_list arguments;
    va_start(arguments, format);
    /* NOLINTNEXTLINE(clang-analyzer-security.VAList): it does not model C23's va_start() */
    vsnprintf(message + prefix_length, sizeof message - (size_t)prefix_length, format, arguments);
    va_end(arguments);
    return nnpar_dump_add_warning(origin->ctx, dump, message);
}

static nnpar_status open_file(const np_source_file *origin, uint64_t *size, FILE **out)
{
    TRY(np_open_source_file(origin, out));
    struct stat file_info;
    *size = fstat(fileno(*out), &file_info) == 0 ? (uint64_t)file_info.st_size : 0;
    return NNPAR_OK;
}

static nnpar_status read_span(const np_source_file *origin, FILE *file, np_span span, void *data)
{
    if (fseeko(file, (off_t)span.offset, SEEK_SET) != 0 ||
        fread(data, 1, (size_t)span.size, file) != span.size) {
        return FAIL(origin, NNPAR_MALFORMED,
                    "file is truncated: expected %llu bytes at offset %llu; copy or write it again",
                    (unsigned long long)span.size, (unsigned long long)span.offset);
    }
    return NNPAR_OK;
}

nnpar_status np_load_span(const np_source_file *origin, const np_span *span, char **out)
{
    FILE *file;
    np_span file_span = {0};
    *out = nullptr;
    TRY(open_file(origin, &file_span.size, &file));
    span = span ? span : &file_span;
    void *memory = nullptr;
    nnpar_status status = np_prefix_source_path(
        origin, nnpar_memory_new(origin->ctx, (size_t)span->size + 1, 1, &memory));
    if (status == NNPAR_OK) {
        status = read_span(origin, file, *span, memory);
    }
    fclose(file);
    if (status != NNPAR_OK) {
        nnpar_memory_free(memory);
        return status;
    }
    *out = memory;
    (*out)[span->size] = '\0';
    return NNPAR_OK;
}

typedef struct {
    uint64_t value_count; /* an upper bound */
    size_t depth;
    size_t max_depth;
} json_metrics;

/* Measures `text`, and replaces NaN and Infinity, which Python writes but JSON forbids, by 0. No
 * field that is read contains them. */
static json_metrics preprocess_json(char *text)
{
    json_metrics metrics = {1};
    for (bool is_quoted = false; *text; text++) {
        if (*text == '"') {
            is_quoted = !is_quoted;
        } else if (is_quoted) {
            text += *text == '\\' && text[1];
        } else if (*text == '[' || *text == '{') {
            metrics.value_count++;
            metrics.max_depth += metrics.depth++ == metrics.max_depth;
        } else if (*text == ']' || *text == '}') {
            metrics.depth -= metrics.depth > 0;
        } else if (*text == ',') {
            metrics.value_count++;
        } else if (strncmp(text, "NaN", 3) == 0 || strncmp(text, "Infinity", 8) == 0) {
            memset(text + 1, ' ', *text == 'N' ? 2 : 7);
            *text = '0';
        }
    }
    return metrics;
}

/* cJSON parses numbers with strtod(), which depends on the locale. Sets `*end` to NULL if out of
 * memory. */
static cJSON *parse_in_c_locale(const char *text, const char **end)
{
    *end = nullptr;
    locale_t c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!c_locale) {
        return nullptr;
    }
    locale_t caller_locale = uselocale(c_locale);
    errno = 0;
    cJSON *document = cJSON_ParseWithOpts(text, end, false);
    *end = errno == ENOMEM ? nullptr : *end;
    uselocale(caller_locale);
    freelocale(c_locale);
    return document;
}

static nnpar_status parse_json(const np_source_file *origin, char *text, cJSON **out)
{
    if (strncmp(text, "\xFF\xFE", 2) == 0 || strncmp(text, "\xFE\xFF", 2) == 0) {
        return FAIL(origin, NNPAR_MALFORMED,
                    "encoding is UTF-16 or UTF-32, expected UTF-8; save the file in UTF-8");
    }
    json_metrics metrics = preprocess_json(text);
    if (metrics.max_depth > MAX_JSON_DEPTH) {
        return FAIL(origin, NNPAR_OVER_LIMIT, "JSON nesting depth is %zu, expected at most %d",
                    metrics.max_depth, MAX_JSON_DEPTH);
    }
    /* cJSON bypasses the context's allocator, and needs 32 times the size of a list of digits. */
    TRY(np_prefix_source_path(origin, nnpar_context_check_limit(origin->ctx, NNPAR_LIMIT_MEMORY,
                                                                metrics.value_count * sizeof(cJSON),
                                                                "the parsed JSON")));
    const char *end;
    *out = parse_in_c_locale(text, &end);
    if (*out || !end) {
        return *out ? NNPAR_OK : FAIL(origin, NNPAR_OUT_OF_MEMORY, "out of memory");
    }
    size_t line = 1;
    for (const char *c = text; c < end; c++) {
        line += *c == '\n';
    }
    return FAIL(origin, NNPAR_MALFORMED,
                "line %zu is not JSON in UTF-8, or the file is truncated; copy or write it again",
                line);
}

nnpar_status np_load_json(const np_source_file *origin, const np_span *span, cJSON **out)
{
    char *text;
    *out = nullptr;
    TRY(np_load_span(origin, span, &text));
    nnpar_status status = parse_json(origin, text, out);
    nnpar_memory_free(text);
    return status;
}
