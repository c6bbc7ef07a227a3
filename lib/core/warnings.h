/* A list of warnings that a report will show. A zeroed one is empty. */
#ifndef NP_CORE_WARNINGS_H
#define NP_CORE_WARNINGS_H

#include "core/redact.h"

typedef struct np_warnings {
    char **lines;
    size_t count;
    char **marked_lines; /* the same with the marks of core/redact.h */
} np_warnings;

/* Adds and logs a warning. `format` must mark paths and values. A leading %zu is an NP_DETAIL. */
nnpar_status np_warn(nnpar_context *ctx, np_warnings *warnings, const char *format, ...)
    NP_PRINTF(3);

/* Only calls the log callback, for operations that produce no report. */
void np_log(const nnpar_context *ctx, const char *format, ...) NP_PRINTF(2);

/* Copies warnings without logging them again. */
nnpar_status np_warnings_copy(nnpar_context *ctx, np_warnings *warnings, const np_warnings *from);

void np_warnings_clear(np_warnings *warnings);

#endif
