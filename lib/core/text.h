/* Locale-independent string functions, and a growable string. */
#ifndef NP_CORE_TEXT_H
#define NP_CORE_TEXT_H

#include "core/memory.h"
#include "core/redact.h"

#include <stdarg.h>

/* Both return the untruncated length, as snprintf() does. */
size_t np_vformat(char *buffer, size_t size, const char *format, va_list arguments)
    __attribute__((format(printf, 3, 0)));
size_t np_format(char *buffer, size_t size, const char *format, ...) NP_PRINTF(3);

/* Returns the byte length of the first UTF-8 character, or 0 if it is invalid. */
size_t np_get_utf8_length(const char *text);

/* Whether the first character, which must be valid, is a control, bidi or line-break character. */
bool np_is_control(const char *character);

/* Replaces control characters and invalid UTF-8 with '?', so a name cannot control the terminal. */
void np_make_printable(char *text, bool keep_newlines);

bool np_ends_with(const char *text, const char *suffix);

/* ASCII-only, because strcasecmp() does not match I with i in a Turkish locale. */
bool np_has_prefix_ignore_case(const char *text, const char *prefix);
bool np_is_equal_ignore_case(const char *a, const char *b);
const char *np_find_ignore_case(const char *text, const char *part);

/* Returns the index of `word` in a space-separated list, or -1. */
int np_find_word(const char *list, const char *word);

static inline const char *np_get_plural_suffix(size_t count)
{
    return count == 1 ? "" : "s";
}

/* Initialize with {.ctx = ctx}. Errors are sticky, so only np_text_finish() needs checking. */
typedef struct np_text {
    nnpar_context *ctx;
    char *data;
    size_t length;
    nnpar_status status;
    np_redaction redaction; /* for np_text_append_name() and np_text_redact() */
} np_text;

void np_text_append(np_text *text, const void *bytes, size_t count);
void np_text_printf(np_text *text, const char *format, ...) NP_PRINTF(2);

/* Resolves the marks that were appended from offset `start` on. np_text_printf() keeps them. */
void np_text_redact(np_text *text, size_t start);

/* Appends a name or a marked message, redacted, made printable and padded to `width`. */
void np_text_append_name(np_text *text, const char *name, size_t width);

/* Appends a string with JSON escaping, without the surrounding quotes. */
void np_text_append_json_escaped(np_text *text, const char *string);

/* Transfers ownership of the string, which is freed with np_free(). */
nnpar_status np_text_finish(np_text *text, char **out);

/* Sets the error message to the text, frees the text, and returns `status`. See
 * np_set_message_lines(). */
static inline nnpar_status np_text_fail_lines(np_text *text, nnpar_status status)
{
    if (text->status == NNPAR_OK) {
        np_set_message_lines(text->ctx, text->data);
    }
    np_free(text->data);
    return text->status == NNPAR_OK ? status : np_get_allocation_status(text->ctx);
}

/* Like np_text_fail_lines(), for a single line that may hold unsanitized names. */
static inline nnpar_status np_text_fail(np_text *text, nnpar_status status)
{
    if (text->status == NNPAR_OK) {
        np_make_printable(text->data, false);
    }
    return np_text_fail_lines(text, status);
}

#endif
