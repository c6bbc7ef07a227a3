/* The cells of a text or CSV file, and the roles of its columns. */
#ifndef NP_FORMATS_LABEL_COLUMNS_H
#define NP_FORMATS_LABEL_COLUMNS_H

#include "formats/label_table.h"

constexpr size_t NP_NO_COLUMN = SIZE_MAX;

typedef struct np_cell_table {
    const np_source_file *origin;
    const nnpar_sample_list *samples; /* may be NULL */
    bool has_predictions;             /* the file is a dump, not the ground truth */
    char **cells;                     /* row after row */
    size_t row_count;
    size_t column_count;
} np_cell_table;

typedef struct np_column_roles {
    size_t first_row; /* 1 after a header */
    size_t label;
    size_t name;   /* of the sample's file; may be NP_NO_COLUMN */
    size_t number; /* of the sample, if there is no name; may be NP_NO_COLUMN */
} np_column_roles;

static inline const char *np_get_cell(const np_cell_table *table, size_t row, size_t column)
{
    return table->cells[row * table->column_count + column];
}

/* Whether most cells of the column are integers. */
bool np_is_index_column(const np_cell_table *table, size_t column);
bool np_is_label_heading(const char *cell);
bool np_has_file_extension(const char *cell);

/* `table` has at least one row. */
nnpar_status np_find_column_roles(const np_cell_table *table, np_column_roles *out);

#endif
