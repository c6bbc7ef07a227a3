/* Normalizes and escapes tensor names. */
#include "dumps/container/name_escape.h"

#include "core/text.h"

#include <string.h>

/* Independent of the locale. Non-ASCII bytes count as letters. */
static bool is_alphanumeric(char c)
{
    return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') ||
           (unsigned char)c >= 0x80;
}

/* Returns the length of the first character if it is allowed in a file name, or 0. */
static size_t get_file_safe_length(const char *c)
{
    bool is_safe = is_alphanumeric(*c) || *c == '_' || *c == '.' || *c == '-';
    return is_safe && !np_is_control(c) ? np_get_utf8_length(c) : 0;
}

static int parse_hex_digit(char c)
{
    static const char digits[] = "0123456789ABCDEF0123456789abcdef";
    const char *found = c ? strchr(digits, c) : nullptr;
    return found ? (int)(found - digits) % 16 : -1;
}

static void unescape_name(const char *name, char *key)
{
    while (*name) {
        int high = *name == '%' ? parse_hex_digit(name[1]) : -1;
        int low = high >= 0 ? parse_hex_digit(name[2]) : -1;
        *key++ = (char)(low >= 0 ? high * 16 + low : *name);
        name += low >= 0 ? 3 : 1;
    }
}

static void join_words(const char *name, char *key)
{
    for (const char *start = key, *c = name; *c; c++) {
        if (is_alphanumeric(*c) && key > start && !is_alphanumeric(c[-1])) {
            *key++ = '_';
        }
        if (is_alphanumeric(*c)) {
            *key++ = *c;
        }
    }
}

char *np_make_name_key(nnpar_context *ctx, np_arena *arena, const char *name, np_name_form form)
{
    char *key = np_arena_alloc(ctx, arena, strlen(name) + 1, 1);
    if (key && form == NP_NAME_ESCAPED) {
        unescape_name(name, key);
    } else if (key && form == NP_NAME_WORDS) {
        join_words(name, key);
    } else {
        for (size_t i = 0; key && name[i];) {
            size_t safe_length = form == NP_NAME_EXACT ? 1 : get_file_safe_length(name + i);
            memcpy(key + i, safe_length > 0 ? name + i : "_", NP_MAX(safe_length, 1));
            i += NP_MAX(safe_length, 1);
        }
    }
    return key;
}

size_t np_get_name_stem_length(const char *name)
{
    size_t length = strlen(name);
    while (length > 0 && name[length - 1] >= '0' && name[length - 1] <= '9') {
        length--;
    }
    return length;
}

bool np_strip_suffix(char *name, const char *suffix)
{
    bool has_suffix = np_ends_with(name, suffix) && strlen(name) > strlen(suffix);
    if (has_suffix) {
        name[strlen(name) - strlen(suffix)] = 0;
    }
    return has_suffix;
}

char *np_skip_numbered_prefix(const char *name, const char *prefix)
{
    size_t length = strlen(prefix);
    size_t digit_count =
        strncmp(name, prefix, length) == 0 ? strspn(name + length, "0123456789") : 0;
    return digit_count > 0 ? (char *)name + length + digit_count : nullptr;
}

char *np_escape_name(nnpar_context *ctx, np_arena *arena, const char *name)
{
    char *escaped = np_arena_alloc(ctx, arena, strlen(name) + 1, 3);
    for (char *end = escaped; end && *name;) {
        size_t safe_length = get_file_safe_length(name);
        memcpy(end, name, safe_length);
        end += safe_length > 0 ? safe_length : np_format(end, 4, "%%%02X", (unsigned char)*name);
        name += NP_MAX(safe_length, 1);
    }
    return escaped;
}
