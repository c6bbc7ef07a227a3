/* Parses numbers in rows, separated by commas, semicolons, blanks or brackets. */
#ifndef NP_DUMPS_READERS_TEXT_PARSER_H
#define NP_DUMPS_READERS_TEXT_PARSER_H

#include "core/text_rounding.h"

typedef struct np_text_shape {
    size_t count;
    size_t row_count;
    size_t column_count; /* 0 if the rows differ in length */
    bool has_only_integers;
    bool is_flat; /* the numbers differ by at most 1, as those of a mask or a dead layer do */
    np_text_rounding rounding;
} np_text_shape;

typedef struct np_text_table {
    np_text_shape shape;
    bool has_header; /* which is not among the values */
    double *values;
    int64_t *integers; /* the same values, if all are integers */
    bool *is_integer;  /* by value: it is written without a decimal mark or an exponent */
} np_text_table;

/* Text whose lines each have one number if commas are decimal marks. */
typedef struct np_comma_column {
    size_t row_count; /* 0 for any other text */
    bool is_evident;  /* the lines can't be pairs of integers */
    bool has_indices; /* the digits before the commas count the lines */
} np_comma_column;

np_comma_column np_scan_comma_column(const char *text);

/* `text` is modified. Clear `table`, whatever the status. */
nnpar_status np_parse_text_table(nnpar_context *ctx, char *text, bool is_comma_column,
                                 np_text_table *table);
void np_text_table_clear(np_text_table *table);

/* Returns whether `text` has numbers rather than words. */
bool np_is_numeric_text(const char *text, size_t size);

#endif
