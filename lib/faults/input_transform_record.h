/* Parses and applies the metadata `nnparity.port.NAME`, which records the transforms of a graph
 * input or output.
 *
 * The value is a list of records "KEYWORD NUMBER...", newest first, separated by "; ". For an
 * input, KEYWORD is a cause input.* whose transform the model compensates, followed by the
 * parameters defined in input_transform.h. A later layout change is recorded as
 * NP_TRANSPOSED_RECORD and a permutation. */
#ifndef NP_FAULTS_INPUT_TRANSFORM_RECORD_H
#define NP_FAULTS_INPUT_TRANSFORM_RECORD_H

#include "faults/input_transform.h"
#include "graph/feed.h"

#define NP_IO_KEY_PREFIX "nnparity.port."
#define NP_TRANSPOSED_RECORD "transposed"

typedef struct np_io_record {
    char keyword[32];
    double parameters[NP_MAX_INPUT_TRANSFORM_PARAMETERS];
    size_t count;
} np_io_record;

/* Returns the records of graph input or output `name`, or "". */
const char *np_find_io_records(const nnpar_graph *graph, const char *name);

/* Returns the records after the first, or "". */
const char *np_skip_io_record(const char *records);

/* Parses the first of `records`. */
nnpar_status np_parse_io_record(nnpar_context *ctx, const char *records, np_io_record *out);

/* Applies one record of an input to `x`. */
nnpar_status np_apply_input_record(nnpar_context *ctx, const np_io_record *record,
                                   const nnpar_tensor *x, nnpar_tensor **out);

/* Returns the records of `value` if it is an input whose transform `graph` compensates, otherwise
 * nullptr. */
const char *np_find_input_fix(const nnpar_graph *graph, const nnpar_value *value);
bool np_has_input_fix(const nnpar_graph *graph);

/* Copies `feed` and applies to each input the transforms that the graph compensates. */
nnpar_status np_transform_feed(nnpar_context *ctx, const nnpar_feed *feed, nnpar_feed **out);

/* Detects whether a fix for `cause` at `value` would cancel the newest recorded fixes there. */
nnpar_status np_detect_undone_fix(nnpar_context *ctx, const nnpar_graph *graph,
                                  const nnpar_value *value, const char *cause,
                                  const double *parameters, size_t count, bool *is_undoing);

#endif
