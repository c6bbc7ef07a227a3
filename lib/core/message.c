/* Formats the error message of a context. */
#include "core/text.h"

#include <string.h>

const char *nnpar_status_name(nnpar_status status)
{
    static const char *const names[] = {
        [NNPAR_OK] = "ok",
        [NNPAR_INVALID_ARGUMENT] = "invalid argument",
        [NNPAR_IO_ERROR] = "input/output error",
        [NNPAR_MALFORMED] = "malformed",
        [NNPAR_UNSUPPORTED] = "unsupported",
        [NNPAR_OVER_LIMIT] = "over a limit",
        [NNPAR_OUT_OF_MEMORY] = "out of memory",
        [NNPAR_CANCELLED] = "cancelled",
        [NNPAR_CALLBACK_FAILED] = "callback failed",
        [NNPAR_NOTHING_COMPARED] = "nothing compared",
        [NNPAR_FILE_CONFLICT] = "file conflict",
    };
    return (size_t)status < NP_COUNT(names) ? names[status] : "unknown status";
}

const char *nnpar_context_message(const nnpar_context *ctx)
{
    return ctx ? ctx->message : "ctx is NULL";
}

void np_set_message(nnpar_context *ctx, const char *format, ...)
{
    char message[NP_MESSAGE_SIZE]; /* the old message may be one of the arguments */
    va_list arguments;
    va_start(arguments, format);
    np_vformat(message, sizeof message, format, arguments);
    va_end(arguments);
    np_redact_fields(message, NP_REDACT_NOTHING);
    np_make_printable(message, false);
    np_set_message_lines(ctx, message);
}

void np_set_message_lines(nnpar_context *ctx, const char *lines)
{
    size_t length = strnlen(lines, NP_MESSAGE_SIZE - 1);
    memmove(ctx->message, lines, length);
    ctx->message[length] = '\0';
    np_make_printable(ctx->message, true);
}

void np_prefix_message(nnpar_context *ctx, const char *format, ...)
{
    char prefix[NP_MESSAGE_SIZE / 4];
    va_list arguments;
    va_start(arguments, format);
    np_vformat(prefix, sizeof prefix, format, arguments);
    va_end(arguments);
    np_make_printable(prefix, false);
    char message[NP_MESSAGE_SIZE];
    /* The root cause comes last, so a message that is too long is truncated in the middle. */
    size_t length = strlen(prefix) + sizeof ": ..." + strlen(ctx->message);
    size_t excess = length > sizeof message ? length - sizeof message : 0;
    np_format(message, sizeof message, "%s: %s%s", prefix, excess > 0 ? "..." : "",
              ctx->message + excess);
    np_set_message_lines(ctx, message);
}
