#include "core/warnings.h"

#include "core/memory.h"
#include "core/text.h"

#include <string.h>

/* Both forms of a line share one allocation. */
static nnpar_status append_line(nnpar_context *ctx, np_warnings *warnings, const char *line,
                                const char *marked_line)
{
    size_t index = warnings->count;
    size_t size = strlen(line) + 1;
    size_t marked_size = strlen(marked_line) + 1;
    NP_RESERVE(ctx, warnings->lines, index + 1);
    NP_RESERVE(ctx, warnings->marked_lines, index + 1);
    NP_NEW(ctx, warnings->lines[index], size + marked_size);
    memcpy(warnings->lines[index], line, size);
    warnings->marked_lines[index] = memcpy(warnings->lines[index] + size, marked_line, marked_size);
    warnings->count++;
    return NNPAR_OK;
}

/* Writes the message with and without marks, NP_MESSAGE_SIZE bytes each, and logs the latter. */
static void format_and_log(const nnpar_context *ctx, char *marked_line, char *line,
                           const char *format, va_list arguments)
{
    np_vformat(marked_line, NP_MESSAGE_SIZE, format, arguments);
    np_format(line, NP_MESSAGE_SIZE, "%s", marked_line);
    np_redact_fields(line, NP_REDACT_NOTHING);
    np_make_printable(line, false);
    if (ctx->callbacks.log) {
        ctx->callbacks.log(ctx->callbacks.user, line);
    }
}

static void mark_leading_count(char *marked_line)
{
    char copy[NP_MESSAGE_SIZE];
    size_t digit_count = strspn(marked_line, "0123456789");
    np_format(copy, sizeof copy, "%s", marked_line);
    np_format(marked_line, NP_MESSAGE_SIZE, NP_DETAIL("%.*s") "%s", (int)digit_count, copy,
              copy + digit_count);
}

nnpar_status np_warn(nnpar_context *ctx, np_warnings *warnings, const char *format, ...)
{
    char marked_line[NP_MESSAGE_SIZE];
    char line[NP_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    format_and_log(ctx, marked_line, line, format, arguments);
    va_end(arguments);
    if (strncmp(format, "%zu ", strlen("%zu ")) == 0) {
        mark_leading_count(marked_line);
    }
    return append_line(ctx, warnings, line, marked_line);
}

nnpar_status np_warnings_copy(nnpar_context *ctx, np_warnings *warnings, const np_warnings *from)
{
    for (size_t i = 0; i < from->count; i++) {
        NP_TRY(append_line(ctx, warnings, from->lines[i], from->marked_lines[i]));
    }
    return NNPAR_OK;
}

void np_warnings_clear(np_warnings *warnings)
{
    for (size_t i = 0; i < warnings->count; i++) {
        np_free(warnings->lines[i]);
    }
    np_free(warnings->lines);
    np_free(warnings->marked_lines);
    *warnings = (np_warnings){0};
}

void np_log(const nnpar_context *ctx, const char *format, ...)
{
    char marked_line[NP_MESSAGE_SIZE];
    char line[NP_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    format_and_log(ctx, marked_line, line, format, arguments);
    va_end(arguments);
}
