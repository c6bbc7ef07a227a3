/* The locale-independent string functions of text.h. They allocate nothing. */
#include "core/text.h"

#include <locale.h>
#include <stdio.h>
#include <string.h>

/* The length of the output of the first `length` bytes of `format`. */
static size_t measure_prefix(const char *format, size_t length, va_list arguments)
{
    char prefix[4096]; /* the longest string literal of standard C */
    length = NP_MIN(length, sizeof prefix - 1);
    memcpy(prefix, format, length);
    prefix[length] = '\0';
    va_list copy;
    va_copy(copy, arguments);
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
    int count = vsnprintf(nullptr, 0, prefix, copy);
#pragma GCC diagnostic pop
    va_end(copy);
    return count > 0 ? (size_t)count : 0;
}

/* A mark in the argument of a field is user text, and must not end the field. It becomes another
 * invalid UTF-8 sequence, which is displayed the same. */
static void escape_fields(char *output, size_t length, const char *format, va_list arguments)
{
    constexpr size_t mark_length = sizeof NP_MARK; /* with the byte after it */
    for (const char *mark = strstr(format, NP_MARK), *next; mark; mark = next) {
        next = strstr(mark + 1, NP_MARK);
        if (!next || strchr(".()", mark[mark_length - 1])) {
            continue;
        }
        size_t end = measure_prefix(format, (size_t)(next - format), arguments);
        size_t begin = measure_prefix(format, (size_t)(mark - format), arguments) + mark_length;
        for (size_t i = begin; i + 1 < NP_MIN(end, length); i++) {
            if (memcmp(output + i, NP_MARK, mark_length - 1) == 0) {
                output[i] = '\xFC';
            }
        }
    }
}

size_t np_vformat(char *buffer, size_t size, const char *format, va_list arguments)
{
    locale_t c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    locale_t previous_locale = uselocale(c_locale);
    va_list copy;
    /* NOLINTNEXTLINE(clang-analyzer-security.VAList): it does not model C23's va_start() */
    va_copy(copy, arguments);
    int length = vsnprintf(buffer, size, format, copy);
    va_end(copy);
    if (size > 0 && length > 0) {
        escape_fields(buffer, NP_MIN((size_t)length, size - 1), format, arguments);
    }
    if (c_locale) {
        uselocale(previous_locale);
        freelocale(c_locale);
    }
    return length > 0 ? (size_t)length : 0;
}

size_t np_format(char *buffer, size_t size, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t length = np_vformat(buffer, size, format, arguments);
    va_end(arguments);
    return length;
}

size_t np_get_utf8_length(const char *text)
{
    static const uint32_t min_code_points[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    if (bytes[0] < 0x80) {
        return 1;
    }
    if (bytes[0] < 0xC0 || bytes[0] > 0xF4) {
        return 0;
    }
    size_t length = 2 + (size_t)(bytes[0] >= 0xE0) + (size_t)(bytes[0] >= 0xF0);
    uint32_t code = bytes[0] & (0x7FU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xC0) != 0x80) {
            return 0;
        }
        code = code << 6 | (bytes[i] & 0x3FU);
    }
    bool surrogate = code >= 0xD800 && code <= 0xDFFF;
    return code < min_code_points[length] || code > 0x10FFFF || surrogate ? 0 : length;
}

bool np_is_control(const char *character)
{
    static const struct {
        const char *first;
        const char *last;
    } ranges[] = {
        {"\x01", "\x1F"},
        {"\x7F", "\x7F"},
        {"\xC2\x80", "\xC2\x9F"},
        {"\xE2\x80\xA8", "\xE2\x80\xAE"}, /* line separators, and overrides of direction */
        {"\xE2\x81\xA6", "\xE2\x81\xA9"}, /* isolates of direction */
        {"\xEF\xBF\xBE", "\xEF\xBF\xBF"}, /* noncharacters, which XML forbids */
    };
    if (*character >= ' ' && *character <= '~') {
        return false;
    }
    for (size_t i = 0; i < NP_COUNT(ranges); i++) {
        size_t length = strlen(ranges[i].first);
        if (strncmp(character, ranges[i].first, length) >= 0 &&
            strncmp(character, ranges[i].last, length) <= 0) {
            return true;
        }
    }
    return false;
}

void np_make_printable(char *text, bool keep_newlines)
{
    while (*text) {
        size_t length = np_get_utf8_length(text);
        if (length == 0 || (np_is_control(text) && !(keep_newlines && *text == '\n'))) {
            *text = '?';
            length = 1;
        }
        text += length;
    }
}

bool np_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text);
    size_t suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

static int to_ascii_lower(char c)
{
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

bool np_has_prefix_ignore_case(const char *text, const char *prefix)
{
    while (*prefix && to_ascii_lower(*prefix) == to_ascii_lower(*text)) {
        prefix++;
        text++;
    }
    return !*prefix;
}

bool np_is_equal_ignore_case(const char *a, const char *b)
{
    return np_has_prefix_ignore_case(a, b) && !a[strlen(b)];
}

const char *np_find_ignore_case(const char *text, const char *part)
{
    while (*text && !np_has_prefix_ignore_case(text, part)) {
        text++;
    }
    return *text ? text : nullptr;
}

int np_find_word(const char *list, const char *word)
{
    size_t word_length = strlen(word);
    for (int position = 0; *list; position++) {
        size_t length = strcspn(list, " ");
        if (length == word_length && memcmp(list, word, length) == 0) {
            return position;
        }
        list += length + (list[length] == ' ');
    }
    return -1;
}
