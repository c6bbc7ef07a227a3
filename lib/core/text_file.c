#include "core/text_file.h"

#include "core/cleanup.h"
#include "core/text.h"

#include <string.h>

static void append_utf8(np_text *text, uint32_t code)
{
    static const uint8_t lead_bytes[] = {0, 0xC0, 0xE0, 0xF0};
    size_t continuation_count = (size_t)(code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    uint8_t bytes[4] = {
        (uint8_t)(lead_bytes[continuation_count] | code >> (6 * continuation_count))};
    for (size_t i = 1; i <= continuation_count; i++) {
        bytes[i] = (uint8_t)(0x80 | (code >> (6 * (continuation_count - i)) & 0x3F));
    }
    np_text_append(text, bytes, continuation_count + 1);
}

static void append_utf16(np_text *text, const uint8_t *bytes, size_t size, bool big_endian)
{
    uint32_t high = 0;
    for (size_t i = 0; i + 1 < size; i += 2) {
        uint32_t unit = (uint32_t)bytes[i + !big_endian] << 8 | bytes[i + big_endian];
        if (unit >> 10 == 0xD800 >> 10) {
            high = 0x10000 + ((unit & 0x3FF) << 10);
        } else {
            append_utf8(text, high ? high + (unit & 0x3FF) : unit);
            high = 0;
        }
    }
}

/* Excel's "Unicode text" and PowerShell's > write UTF-16 with a byte-order mark. */
static nnpar_status load_utf8(nnpar_context *ctx, const np_file *file, uint8_t **bytes,
                              size_t *size)
{
    *size = (size_t)NP_MIN(file->size, SIZE_MAX);
    NP_ALLOCATED(ctx, *bytes, np_alloc_raw(ctx, *size, 1));
    NP_TRY(np_file_read(ctx, file, 0, *bytes, *size));
    if (*size < 2 || (memcmp(*bytes, "\xFF\xFE", 2) != 0 && memcmp(*bytes, "\xFE\xFF", 2) != 0)) {
        return NNPAR_OK;
    }
    np_text text = {.ctx = ctx};
    append_utf16(&text, *bytes + 2, *size - 2, (*bytes)[0] == 0xFE);
    np_free(NP_STEAL(*bytes));
    *size = text.length;
    char *converted;
    NP_TRY(np_text_finish(&text, &converted));
    *bytes = (uint8_t *)converted;
    return NNPAR_OK;
}

static nnpar_status read_text(nnpar_context *ctx, np_arena *arena, const np_file *file, char **text)
{
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    NP_AUTO_FREE uint8_t *bytes = nullptr;
    size_t size;
    NP_TRY(load_utf8(ctx, file, &bytes, &size));
    NP_ALLOCATED(ctx, *text, np_arena_copy(ctx, arena, bytes, size));
    if (strlen(*text) != size) {
        return NP_FAIL(ctx, NNPAR_MALFORMED,
                       "the file is not text in UTF-8: it contains a NUL byte at offset %zu; save "
                       "the file as UTF-8",
                       strlen(*text));
    }
    *text +=
        strncmp(*text, byte_order_mark, strlen(byte_order_mark)) == 0 ? strlen(byte_order_mark) : 0;
    return NNPAR_OK;
}

nnpar_status np_load_text(nnpar_context *ctx, np_arena *arena, np_file_opener *open_file,
                          const char *path, char **text)
{
    np_file file;
    NP_TRY(open_file(ctx, path, &file));
    nnpar_status status = read_text(ctx, arena, &file, text);
    np_file_close(&file);
    return status;
}

char *np_split_line(char **text)
{
    char *line = *text;
    char *end = line + strcspn(line, "\r\n");
    *text = end + (strncmp(end, "\r\n", 2) == 0 ? 2 : *end != '\0');
    *end = '\0';
    return line;
}

static char *split_token(char **text, const char *separators)
{
    char *start = *text + strspn(*text, " \t\r\n\x1A");
    char *end = start + strcspn(start, separators);
    *text = *end ? end + 1 : end;
    while (end > start && strchr(" \t", end[-1])) {
        end--;
    }
    *end = '\0';
    return start;
}

char *np_read_line(char **text)
{
    char *line = split_token(text, "\r\n");
    return *line ? line : nullptr;
}

char *np_read_word(char **line)
{
    return split_token(line, " \t");
}
