#include "core/text.h"

#include <string.h>

/* Grows the text by `count` bytes and a terminating NUL, and returns the new bytes. */
static char *extend_text(np_text *text, size_t count)
{
    if (text->status != NNPAR_OK) {
        return nullptr;
    }
    char *grown = np_grow_array(text->ctx, text->data, text->length + count + 1, 1);
    if (!grown) {
        text->status = np_get_allocation_status(text->ctx);
        return nullptr;
    }
    text->data = grown;
    text->length += count;
    grown[text->length] = '\0';
    return grown + text->length - count;
}

void np_text_append(np_text *text, const void *bytes, size_t count)
{
    char *tail = extend_text(text, count);
    if (tail && count > 0) {
        memcpy(tail, bytes, count);
    }
}

void np_text_printf(np_text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t length = np_vformat(nullptr, 0, format, arguments);
    va_end(arguments);
    char *tail = extend_text(text, length);
    if (tail) {
        va_start(arguments, format);
        np_vformat(tail, length + 1, format, arguments);
        va_end(arguments);
    }
}

void np_text_redact(np_text *text, size_t start)
{
    if (text->status == NNPAR_OK && text->length > start) {
        text->length = start + np_redact_fields(text->data + start, text->redaction);
    }
}

void np_text_append_name(np_text *text, const char *name, size_t width)
{
    size_t start = text->length;
    np_text_printf(text, "%s", name);
    np_text_redact(text, start);
    np_text_printf(text, "%*s", (int)(width - NP_MIN(width, text->length - start)), "");
    if (text->status == NNPAR_OK) {
        np_make_printable(text->data + start, false);
    }
}

static unsigned decode_code_point(const char *character, size_t length)
{
    unsigned code = (unsigned char)character[0] & (length > 1 ? 0x7FU >> length : 0x7FU);
    for (size_t i = 1; i < length; i++) {
        code = code << 6 | ((unsigned char)character[i] & 0x3FU);
    }
    return code;
}

void np_text_append_json_escaped(np_text *text, const char *string)
{
    while (*string) {
        size_t length = np_get_utf8_length(string);
        if (length == 0) {
            np_text_printf(text, "\\ufffd");
        } else if (*string == '"' || *string == '\\') {
            np_text_printf(text, "\\%c", *string);
        } else if (np_is_control(string)) {
            np_text_printf(text, "\\u%04x", decode_code_point(string, length));
        } else {
            np_text_append(text, string, length);
        }
        string += NP_MAX(length, 1);
    }
}

nnpar_status np_text_finish(np_text *text, char **out)
{
    *out = nullptr;
    if (!extend_text(text, 0)) {
        np_free(text->data);
        return text->status;
    }
    *out = text->data;
    return NNPAR_OK;
}
