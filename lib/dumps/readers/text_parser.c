#include "dumps/readers/text_parser.h"

#include "core/cancel.h"
#include "core/text.h"
#include "core/text_file.h"

#include <errno.h>
#include <float.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define BLANKS " \t\x1A"
#define IGNORED_CHARACTERS BLANKS "[](){}\"'"

constexpr size_t MAX_HEADER_LINE_COUNT = 8;
constexpr size_t MAX_COINCIDENT_INDEX_COUNT = 16;

typedef struct {
    nnpar_context *ctx;
    locale_t locale;
    const char *separators; /* between cells; blanks and brackets separate numbers too */
    bool has_decimal_commas;
    bool has_index_column;
    bool has_brackets; /* the lines may then be wrapped anywhere */
    bool has_empty_row;
    size_t line_number;
    size_t header_line_count;
    int max_digit_count; /* the most significant digits that any number has */
    double min_exponent; /* of any number's last digit; -infinity if the numbers are exact */
    /* By digit count: the largest unit of a last decimal that is 0, or else 0. */
    double padded_steps[DBL_DIG + 1];
    double min_value; /* of the finite numbers */
    double max_value;
    np_text_table *table;
} text_parser;

/* Commas are decimal points if something else separates the numbers, or if the digits around one
 * can't be two integers, as in "0,05" and "-0,5". */
static bool detect_decimal_commas(const char *text)
{
    bool has_evidence = false;
    for (const char *next = text; *next;) {
        size_t length = strcspn(next, ";\r\n" IGNORED_CHARACTERS);
        const char *end = next + length;
        const char *digits = next + strspn(next, "+-");
        const char *mark = digits + strspn(digits, DIGITS);
        if (mark > digits && (*mark == '.' || *mark == ',') && np_is_digit(mark[1])) {
            if (memchr(mark, '.', (size_t)(end - mark)) ||
                memchr(mark + 1, ',', (size_t)(end - mark - 1))) {
                return false;
            }
            bool is_separated =
                *end && strchr(";\t \"", *end) && !strchr("\r\n", end[strspn(end, BLANKS)]);
            has_evidence |= is_separated || (mark[1] == '0' && np_is_digit(mark[2])) ||
                            strncmp(next, "-0,", 3) == 0 ||
                            (mark[1 + strspn(mark + 1, DIGITS)] | 0x20) == 'e';
        }
        next = end + (*end != '\0');
    }
    return has_evidence;
}

np_comma_column np_scan_comma_column(const char *text)
{
    np_comma_column column = {.has_indices = true};
    size_t comma_count = 0;
    long first = 0;
    for (const char *line = text; *(line += strspn(line, "\r\n" BLANKS));
         line += strcspn(line, "\r\n")) {
        const char *digits = line + strspn(line, "+-");
        const char *end = digits + strspn(digits, DIGITS);
        if (end == digits) { /* a comment, a header or NaN; a header may name two columns */
            if (*line != '#' && line[strcspn(line, ",\r\n")] == ',') {
                return (np_comma_column){};
            }
            column.row_count += np_has_prefix_ignore_case(digits, "nan") ||
                                np_has_prefix_ignore_case(digits, "inf");
            continue;
        }
        if (*end == ',' && np_is_digit(end[1])) {
            end += 1 + strspn(end + 1, DIGITS);
            comma_count++;
        }
        if (!strchr("#\r\n", end[strspn(end, BLANKS)])) {
            return (np_comma_column){};
        }
        long integer = strtol(line, nullptr, 10);
        first = column.row_count == 0 ? integer : first;
        column.has_indices &=
            (first == 0 || first == 1) && integer == first + (long)column.row_count;
        column.row_count++;
    }
    column.is_evident = comma_count < column.row_count || detect_decimal_commas(text);
    column.has_indices &= column.row_count > MAX_COINCIDENT_INDEX_COUNT;
    return comma_count > 0 ? column : (np_comma_column){};
}

/* Returns the comma of a cell such as "0,5", with its quotes, or NULL. */
static char *find_quoted_comma(char *quote)
{
    char *digits = quote + 1 + (quote[1] == '-');
    char *comma = digits + strspn(digits, DIGITS);
    return comma > digits && *comma == ',' && np_is_digit(comma[1]) &&
                   comma[1 + strspn(comma + 1, DIGITS "eE+-")] == '"'
               ? comma
               : nullptr;
}

/* A CSV file quotes numbers with decimal commas. Three digits alone may be a group of thousands. */
static void replace_quoted_decimal_commas(char *text)
{
    bool has_evidence = false;
    for (char *quote = text; !has_evidence && (quote = strchr(quote, '"')) != nullptr; quote++) {
        const char *comma = find_quoted_comma(quote);
        has_evidence = comma && strspn(comma + 1, DIGITS) != 3;
    }
    for (char *quote = text; has_evidence && (quote = strchr(quote, '"')) != nullptr; quote++) {
        char *comma = find_quoted_comma(quote);
        if (comma) {
            *comma = '.';
        }
    }
}

/* Whether a comma is inside a cell that quotes, semicolons or tabs delimit, as in "1,234.5". */
static bool has_digit_groups(const char *line)
{
    bool is_quoted = false;
    bool has_comma = false;
    bool has_other_separator = false;
    for (const char *next = line; *next; next++) {
        is_quoted ^= *next == '"';
        if (np_is_digit(*next) && next[1] == ',' && strspn(next + 2, DIGITS) > 0) {
            has_comma = true;
            has_other_separator |= is_quoted;
        }
        has_other_separator |= np_is_digit(*next) && (next[1] == ';' || next[1] == '\t') &&
                               next[2 + strspn(next + 2, BLANKS)] != '\0';
    }
    return has_comma && has_other_separator;
}

static void record_digits(text_parser *parser, const char *token, double value)
{
    const char *significand = token + strspn(token, "+-0.");
    size_t length = strspn(significand, DIGITS ".");
    size_t digit_count = NP_MIN(length - (memchr(significand, '.', length) != nullptr), DBL_DIG);
    const char *point = strchr(token, '.');
    char suffix = (char)(significand[length] | 0x20);
    double exponent = suffix == 'e'   ? (double)strtol(significand + length + 1, nullptr, 10)
                      : suffix == 'x' ? -INFINITY /* %a is exact */
                                      : 0;
    if (value != 0 || suffix != 'e') { /* the exponent of 0.00e+00 means nothing */
        size_t decimal_count = point ? strspn(point + 1, DIGITS) : 0;
        exponent -= (double)decimal_count;
        parser->min_exponent = fmin(parser->min_exponent, exponent);
        if (value != 0 && decimal_count > 1 && point[decimal_count] == '0') {
            parser->padded_steps[digit_count] =
                fmax(parser->padded_steps[digit_count], pow(10, exponent));
        }
    }
    parser->max_digit_count = NP_MAX(parser->max_digit_count, (int)digit_count);
    parser->min_value = fmin(parser->min_value, value);
    parser->max_value = fmax(parser->max_value, value);
}

/* `token` is modified. Returns false unless all of it is a number. */
static bool parse_number(const text_parser *parser, char *token, double *value)
{
    char *comma = parser->has_decimal_commas ? strchr(token, ',') : nullptr;
    if (comma) {
        *comma = '.';
    }
    if (strncmp(token, "\u2212", 3) == 0) { /* a typographic minus */
        memmove(token + 1, token + 3, strlen(token + 3) + 1);
        token[0] = '-';
    }
    if (np_is_equal_ignore_case(token, "true") || np_is_equal_ignore_case(token, "false")) {
        memcpy(token, strlen(token) == strlen("true") ? "1" : "0", 2);
    }
    char *end;
    *value = strtod_l(token, &end, parser->locale);
    if (fabs(*value) == 1 && *end == '#') { /* MSVC prints 1.#INF00, -1.#IND00 and 1.#QNAN0 */
        *value *= strncmp(end, "#INF", 4) == 0 ? INFINITY : NAN;
        return end[-1] == '.' && (strncmp(end, "#IN", 3) == 0 || strstr(end, "NAN"));
    }
    return end > token && !*end;
}

static nnpar_status add_number(text_parser *parser, char *token)
{
    np_text_table *table = parser->table;
    np_text_shape *shape = &table->shape;
    double value;
    if (!parse_number(parser, token, &value)) {
        return NP_FAIL(parser->ctx, NNPAR_MALFORMED, "line %zu: '%.40s' is not a number; %s",
                       parser->line_number, token,
                       strcmp(token, "...") == 0
                           ? "the tensor was printed in part, so save it with np.save()"
                           : "expected numbers separated by commas, blanks or line breaks");
    }
    NP_RESERVE(parser->ctx, table->values, shape->count + 1);
    NP_RESERVE(parser->ctx, table->is_integer, shape->count + 1);
    table->values[shape->count] = value;
    table->is_integer[shape->count] = !token[strspn(token, "+-" DIGITS)];
    if (shape->has_only_integers) {
        char *end;
        errno = 0;
        NP_RESERVE(parser->ctx, table->integers, shape->count + 1);
        table->integers[shape->count] = strtoll(token, &end, 10);
        shape->has_only_integers = !*end && errno == 0;
    }
    if (isfinite(value)) {
        record_digits(parser, token, value);
    }
    shape->count++;
    return NNPAR_OK;
}

/* Returns the next token of `*cell`, without what Python prints around an array. NULL at the end.
 * Elsewhere, parentheses may mean a negative number. */
static char *read_token(const text_parser *parser, char **cell)
{
    const char *ignored = parser->has_brackets ? IGNORED_CHARACTERS : BLANKS "\"'";
    for (char *token; (token = strsep(cell, ignored)) != nullptr;) {
        if (*token && strcmp(token, "array") != 0 && strcmp(token, "tensor") != 0 &&
            strncmp(token, "dtype=", strlen("dtype=")) != 0) {
            return token;
        }
    }
    return nullptr;
}

/* A missing value, a spreadsheet's error such as #DIV/0!, or a fraction with a suffix. */
static bool is_bad_cell(const char *token)
{
    const char *digits = token + strspn(token, "+-");
    const char *mark = digits + strspn(digits, DIGITS);
    return (mark > digits && *mark == '.' && np_is_digit(mark[1])) || (*token == '#' && token[1]) ||
           np_find_word("NA N/A n/a null NULL None", token) >= 0;
}

/* Titles and column names precede the numbers. Pandas leaves the name of its index empty, and may
 * number the columns. A line with a fraction, or with mostly numbers, is a row with a bad cell. */
static bool skip_header_line(text_parser *parser, const char *line)
{
    if (parser->table->shape.count > 0 || parser->header_line_count == MAX_HEADER_LINE_COUNT) {
        return false;
    }
    char start[256];
    np_format(start, sizeof start, "%.255s", line);
    size_t word_count = 0;
    size_t number_count = 0;
    bool has_unnamed_index = false;
    bool has_column_numbers = true;
    for (char *rest = start, *cell; (cell = strsep(&rest, parser->separators)) != nullptr;) {
        for (char *token; (token = read_token(parser, &cell)) != nullptr;) {
            double value;
            bool is_number = parse_number(parser, token, &value);
            if (is_number ? strchr(token, '.') || (word_count == 0 && !has_unnamed_index)
                          : is_bad_cell(token)) {
                return false;
            }
            has_column_numbers &= is_number && value == (double)number_count;
            number_count += is_number;
            word_count += !is_number;
        }
        has_unnamed_index |= number_count + word_count == 0;
    }
    if (number_count > word_count && !(has_unnamed_index && has_column_numbers)) {
        return false;
    }
    parser->has_index_column = has_unnamed_index;
    parser->has_empty_row = false;
    parser->header_line_count++;
    return true;
}

/* A comment starts a word. A spreadsheet's error, such as #N/A or #DIV/0!, is a cell. */
static void strip_comment(char *line)
{
    char *mark = line + strcspn(line, "#");
    while (*mark && mark > line && !strchr(BLANKS, mark[-1])) {
        mark += 1 + strcspn(mark + 1, "#");
    }
    size_t length = *mark ? strspn(mark + 1, "ABCDEFGHIJKLMNOPQRSTUVWXYZ/0") : 0;
    if (strncmp(mark, "#N/A", 4) != 0 &&
        (length == 0 || (mark[length + 1] != '!' && mark[length + 1] != '?'))) {
        *mark = '\0';
    }
}

/* Without brackets, only the last row may be shorter than the others. */
static nnpar_status end_row(text_parser *parser, size_t count)
{
    np_text_shape *shape = &parser->table->shape;
    bool is_first = shape->row_count++ == 0;
    if (!is_first && !parser->has_brackets && count > shape->column_count) {
        return NP_FAIL(parser->ctx, NNPAR_MALFORMED,
                       "line %zu: the rows differ in length; expected the same count of numbers in "
                       "each, with points as decimal marks",
                       parser->line_number);
    }
    shape->column_count = is_first || count == shape->column_count ? count : 0;
    return NNPAR_OK;
}

static nnpar_status parse_row(text_parser *parser, char *line)
{
    np_text_shape *shape = &parser->table->shape;
    size_t first = shape->count;
    bool has_empty_cell = parser->has_empty_row;
    if (!parser->has_brackets && !parser->has_decimal_commas && has_digit_groups(line)) {
        return NP_FAIL(parser->ctx, NNPAR_MALFORMED,
                       "line %zu has a comma inside a cell; expected numbers without thousands "
                       "separators",
                       parser->line_number);
    }
    if (parser->has_index_column) {
        strsep(&line, parser->separators);
    }
    for (char *cell; (cell = strsep(&line, parser->separators)) != nullptr;) {
        size_t previous_count = shape->count;
        for (char *token; (token = read_token(parser, &cell)) != nullptr;) {
            if (has_empty_cell) {
                return NP_FAIL(parser->ctx, NNPAR_MALFORMED,
                               "line %zu has an empty cell before '%.40s'; expected a number in "
                               "each cell",
                               parser->line_number, token);
            }
            NP_TRY(add_number(parser, token));
        }
        has_empty_cell |= shape->count == previous_count;
    }
    parser->has_empty_row |= shape->count == first && !parser->has_brackets;
    return shape->count > first ? end_row(parser, shape->count - first) : NNPAR_OK;
}

/* %g omits trailing zeros, so only the longest numbers show its digits. A shorter number that keeps
 * a trailing zero shows the step of fixed decimals, or of a second format. */
static np_text_rounding get_text_rounding(const text_parser *parser)
{
    if (!isfinite(parser->min_exponent)) {
        return (np_text_rounding){};
    }
    np_text_rounding rounding = {pow(10, fmax(parser->min_exponent, DBL_MIN_10_EXP)), INFINITY,
                                 parser->max_digit_count};
    for (int count = 0; count < parser->max_digit_count; count++) {
        rounding.min_step = fmax(rounding.min_step, parser->padded_steps[count]);
    }
    rounding.max_step = np_get_text_step(&rounding, fmax(-parser->min_value, parser->max_value));
    return rounding;
}

/* Next to commas, semicolons or brackets, a tab is only a blank. */
static const char *select_separators(const text_parser *parser, const char *text)
{
    const char *separators = parser->has_decimal_commas ? ";|" : ",;|";
    return parser->has_brackets || strpbrk(text, separators) ? separators : "\t";
}

static nnpar_status parse_lines(text_parser *parser, char *text)
{
    for (char *space = text; (space = strstr(space, "\u00A0")) != nullptr;) {
        memset(space, ' ', 2);
    }
    parser->has_brackets = strchr(text, '[') || strchr(text, '{');
    replace_quoted_decimal_commas(text);
    parser->has_decimal_commas |= detect_decimal_commas(text);
    parser->separators = select_separators(parser, text);
    while (*text) {
        char *line = np_split_line(&text);
        NP_TRY(parser->line_number++ % 1024 == 0 ? np_poll_cancel(parser->ctx) : NNPAR_OK);
        strip_comment(line);
        bool has_words = line[strspn(line, ",;|" IGNORED_CHARACTERS)] != '\0';
        /* Pandas writes NaN as an empty cell, which alone on its line is "". */
        bool is_empty_row =
            !has_words && (parser->table->shape.count > 0 ? line[strspn(line, BLANKS)] != '\0'
                                                          : strcmp(line, "\"\"") == 0);
        if (is_empty_row || (has_words && !skip_header_line(parser, line))) {
            NP_TRY(parse_row(parser, line));
        }
    }
    parser->table->has_header = parser->header_line_count > 0;
    parser->table->shape.rounding = get_text_rounding(parser);
    parser->table->shape.is_flat = !(parser->max_value - parser->min_value > 1);
    return parser->table->shape.count > 0 ? NNPAR_OK
                                          : NP_FAIL(parser->ctx, NNPAR_MALFORMED,
                                                    "found no number; expected a tensor as text");
}

nnpar_status np_parse_text_table(nnpar_context *ctx, char *text, bool is_comma_column,
                                 np_text_table *table)
{
    *table = (np_text_table){.shape.has_only_integers = true};
    text_parser parser = {ctx,
                          newlocale(LC_ALL_MASK, "C", nullptr),
                          .has_decimal_commas = is_comma_column,
                          .min_exponent = INFINITY,
                          .min_value = INFINITY,
                          .max_value = -INFINITY,
                          .table = table};
    NP_TRY(parser.locale ? NNPAR_OK : NP_FAIL(ctx, NNPAR_OUT_OF_MEMORY, "out of memory"));
    nnpar_status status = parse_lines(&parser, text);
    freelocale(parser.locale);
    return status;
}

void np_text_table_clear(np_text_table *table)
{
    np_free(table->values);
    np_free(table->integers);
    np_free(table->is_integer);
}

bool np_is_numeric_text(const char *text, size_t size)
{
    size_t digit_count = 0;
    size_t other_count = 0;
    for (const char *next = text; next < text + size; next++) {
        digit_count += np_is_digit(*next);
        other_count += !strchr(DIGITS "+-.eEnaifNAIF,;|\r\n" IGNORED_CHARACTERS, *next);
    }
    return digit_count > 2 * other_count || (size > 2 && other_count == 0);
}
