/* A table of labels, from a text file or from class directories. */
#ifndef NP_FORMATS_LABEL_TABLE_H
#define NP_FORMATS_LABEL_TABLE_H

#include "formats/common.h"

#include <nnparity/samples.h>

typedef struct np_label_row {
    const char *name; /* a file's name or path; NULL if the rows are in sample order */
    const char *label;
    int64_t number; /* of the sample, if the table has such a column */
} np_label_row;

/* Returns the last component of `path`. */
const char *np_get_file_name(const char *path);

/* Compares the last components of two paths, without their extensions. */
int np_compare_stems(const char *a, const char *b);

/* The same for the names of two np_label_row, for qsort() and bsearch(). */
int np_compare_row_stems(const void *a, const void *b);

/* Returns false unless all of `text` is an integer, such as "3", "-1" or "3.0e+00". */
bool np_parse_class_index(const char *text, int64_t *out);

/* Selects the row of each sample, and numbers the class names. `samples` may be NULL. Reorders
 * `rows`. */
nnpar_status np_resolve_label_rows(const np_source_file *origin, np_label_row *rows, size_t count,
                                   const nnpar_sample_list *samples, nnpar_labels *labels);

/* label_text.c: with `has_predictions`, it prefers the column of a target's classes to that of the
 * ground truth. */
nnpar_status np_read_label_text(const np_source_file *origin, const nnpar_sample_list *samples,
                                bool has_predictions, nnpar_labels *labels);

#endif
