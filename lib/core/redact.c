#include "core/redact.h"

#include <string.h>

static const char ellipsis[] = "\xE2\x80\xA6";
static constexpr size_t mark_length = sizeof NP_MARK; /* with the byte after it */

/* The output must never overtake the input. */
static_assert(sizeof ellipsis - 1 <= mark_length);

/* The byte that identifies the mark at `text`, or 0 if there is no mark. */
static char get_mark_code(const char *text)
{
    char code = strncmp(text, NP_MARK, mark_length - 1) == 0 ? text[mark_length - 1] : '\0';
    return code && strchr("123|.()", code) ? code : '\0';
}

size_t np_redact_fields(char *text, np_redaction level)
{
    size_t length = 0;
    size_t field_start = 0;
    bool is_in_field = false;
    bool is_skipping = false;
    for (const char *next = text; *next;) {
        char code = get_mark_code(next);
        if (!code || (!is_in_field && (code == '.' || code == '|'))) {
            char byte = *next++;
            if (!is_skipping) {
                text[length++] = byte;
            }
            continue;
        }
        next += mark_length;
        if (code == '(' || code == ')') {
            continue;
        }
        is_in_field = code != '.';
        if (code == '.') {
            is_skipping = false;
        } else if (code == '|') {
            length = is_skipping ? field_start : length;
            is_skipping = !is_skipping;
        } else if (!is_skipping && code - '0' <= (int)level) {
            /* A field that lost its end mark to truncation is redacted up to the end. */
            is_skipping = true;
            field_start = length;
            memcpy(text + length, ellipsis, sizeof ellipsis - 1);
            length += sizeof ellipsis - 1;
        }
    }
    text[length] = '\0';
    return length;
}
