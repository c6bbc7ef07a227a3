/* Compares the results of a selection, such as TopK's or NonMaxSuppression's, as sets of rows. */
#ifndef NP_TASKS_ROWS_H
#define NP_TASKS_ROWS_H

#include "core/tensor.h"

typedef struct np_row_match {
    double agreement; /* the fraction of both tensors' rows that match; NaN if not comparable */
    double sqnr_db;   /* of the matching rows; NaN if there are none */
    bool is_usable;   /* most rows match */
    bool is_lost;     /* `actual` has almost none of the row count of `expected` */
} np_row_match;

/* The row axis is the one whose length differs, or else the one on which most rows match. */
nnpar_status np_match_rows(nnpar_context *ctx, const nnpar_tensor *expected,
                           const nnpar_tensor *actual, np_row_match *out);

#endif
