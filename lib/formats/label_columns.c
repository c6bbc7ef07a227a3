/* Finds the column of the labels in a table, and the one that says which sample a row is for. */
#include "formats/label_columns.h"

#include <string.h>

typedef enum {
    NO_HEADING,
    TRUTH_HEADING,
    CLASS_HEADING, /* either of the others */
    PREDICTION_HEADING
} heading_kind;

static heading_kind classify_heading(const char *cell)
{
    static const struct {
        const char *text;
        heading_kind kind;
    } headings[] = {{"gt", TRUTH_HEADING},           {"truth", TRUTH_HEADING},
                    {"ground_truth", TRUTH_HEADING}, {"y_true", TRUTH_HEADING},
                    {"true_label", TRUTH_HEADING},   {"label", CLASS_HEADING},
                    {"labels", CLASS_HEADING},       {"label_id", CLASS_HEADING},
                    {"label_index", CLASS_HEADING},  {"class", CLASS_HEADING},
                    {"class_id", CLASS_HEADING},     {"classid", CLASS_HEADING},
                    {"class_index", CLASS_HEADING},  {"class_name", CLASS_HEADING},
                    {"category", CLASS_HEADING},     {"category_id", CLASS_HEADING},
                    {"target", CLASS_HEADING},       {"y", CLASS_HEADING},
                    {"pred", PREDICTION_HEADING},    {"prediction", PREDICTION_HEADING},
                    {"y_pred", PREDICTION_HEADING},  {"predicted", PREDICTION_HEADING},
                    {"output", PREDICTION_HEADING},  {"predicted_label", PREDICTION_HEADING},
                    {"top1", PREDICTION_HEADING},    {"predicted_class", PREDICTION_HEADING}};
    for (size_t i = 0; i < COUNT(headings); i++) {
        if (strlen(cell) == strlen(headings[i].text) &&
            np_has_suffix_caseless(cell, headings[i].text)) {
            return headings[i].kind;
        }
    }
    return NO_HEADING;
}

bool np_is_label_heading(const char *cell)
{
    return classify_heading(cell) != NO_HEADING;
}

bool np_has_file_extension(const char *cell)
{
    const char *dot = strrchr(np_get_file_name(cell), '.');
    return dot && dot[1 + strspn(dot + 1, "0123456789eE+-")] != '\0' && !strchr(dot, ' ');
}

static bool is_index_cell(const np_cell_table *table, size_t row, size_t column)
{
    return np_parse_class_index(np_get_cell(table, row, column), &(int64_t){});
}

bool np_is_index_column(const np_cell_table *table, size_t column)
{
    size_t count = 0;
    for (size_t row = 0; row < table->row_count; row++) {
        count += is_index_cell(table, row, column);
    }
    return 2 * count >= table->row_count;
}

/* Prefers the heading of the file's role to a neutral one, and indices to class names. */
static size_t find_headed_column(const np_cell_table *table)
{
    heading_kind own_kind = table->has_predictions ? PREDICTION_HEADING : TRUTH_HEADING;
    size_t found = NP_NO_COLUMN;
    int highest_rank = 0;
    for (size_t column = 0; table->row_count > 1 && column < table->column_count; column++) {
        heading_kind kind = classify_heading(np_get_cell(table, 0, column));
        int rank = kind == own_kind ? 4 : kind == CLASS_HEADING ? 2 : 0;
        rank += rank > 0 && np_is_index_column(table, column);
        found = rank > highest_rank ? column : found;
        highest_rank = rank > highest_rank ? rank : highest_rank;
    }
    return found;
}

static bool has_first_sample(const np_cell_table *table, size_t column)
{
    for (size_t row = 0; table->samples && row < table->row_count; row++) {
        const char *path = nnpar_sample_list_path(table->samples, 0);
        if (np_compare_stems(np_get_cell(table, row, column), path) == 0) {
            return true;
        }
    }
    return false;
}

/* Prefers file names to bare stems, which a row number could equal. */
static size_t find_name_column(const np_cell_table *table, size_t label_column)
{
    size_t found = NP_NO_COLUMN;
    int highest_rank = 0;
    for (size_t column = 0; table->column_count > 1 && column < table->column_count; column++) {
        int rank = 2 * np_has_file_extension(np_get_cell(table, table->row_count - 1, column)) +
                   has_first_sample(table, column);
        if (column != label_column && rank > highest_rank &&
            !np_is_label_heading(np_get_cell(table, 0, column))) {
            found = column;
            highest_rank = rank;
        }
    }
    return found;
}

static nnpar_status fail_ambiguous_columns(const np_cell_table *table)
{
    return FAIL(table->origin, NNPAR_INVALID_ARGUMENT,
                "cannot tell which of the %zu columns holds the classes; expected a header that "
                "names it '%s', or rows of a sample's file name and its class",
                table->column_count, table->has_predictions ? "prediction" : "label");
}

/* Without a heading, it is the last of two columns unless that has the names, or else the only one
 * of indices. */
static nnpar_status find_unheaded_column(const np_cell_table *table, np_column_roles *roles)
{
    size_t last = table->column_count - 1;
    size_t index_column_count = 0;
    roles->label = last - (roles->name == last);
    for (size_t column = 0; last > 1 && column <= last; column++) {
        if (column != roles->name && np_is_index_column(table, column)) {
            index_column_count++;
            roles->label = column;
        }
    }
    bool has_indices = np_is_index_column(table, roles->label);
    roles->first_row =
        table->row_count > 1 &&
        (!*np_get_cell(table, 0, 0) || (has_indices && !is_index_cell(table, 0, roles->label)));
    bool is_evident = last > 1 ? index_column_count == 1
                               : last == 0 || has_indices || roles->name != NP_NO_COLUMN;
    return is_evident && !np_is_label_heading(np_get_cell(table, 0, roles->label))
               ? NNPAR_OK
               : fail_ambiguous_columns(table);
}

/* A column without a role could say which sample a row is for, or hold the real predictions. The
 * first of integers numbers the samples, and the first of other text names them. */
static nnpar_status assign_other_columns(const np_cell_table *table, np_column_roles *roles)
{
    bool is_named = classify_heading(np_get_cell(table, 0, roles->label)) == PREDICTION_HEADING;
    for (size_t column = 0; column < table->column_count; column++) {
        if (column == roles->label || column == roles->name) {
            continue;
        }
        const char *last_cell = np_get_cell(table, table->row_count - 1, column);
        bool has_indices = np_is_index_column(table, column);
        bool is_first = column == 0 && !np_is_label_heading(np_get_cell(table, 0, column));
        if (is_first && roles->name == NP_NO_COLUMN && has_indices) {
            roles->number = column;
        } else if (is_first && roles->name == NP_NO_COLUMN &&
                   last_cell[strspn(last_cell, "0123456789.eE+-")] != '\0') {
            roles->name = column;
        } else if (!is_first && has_indices && table->has_predictions && !is_named) {
            return fail_ambiguous_columns(table);
        }
    }
    return NNPAR_OK;
}

nnpar_status np_find_column_roles(const np_cell_table *table, np_column_roles *out)
{
    size_t label_column = find_headed_column(table);
    *out = (np_column_roles){1, label_column, find_name_column(table, label_column), NP_NO_COLUMN};
    TRY(label_column == NP_NO_COLUMN ? find_unheaded_column(table, out) : NNPAR_OK);
    return assign_other_columns(table, out);
}
