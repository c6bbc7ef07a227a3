/* Renders reports as text, JSON, HTML or JUnit XML. Each call creates a locale-independent UTF-8
 * string; release it with nnpar_memory_free(). Text reports omit the warnings, which were passed to
 * the log callback. */
#ifndef NNPARITY_REPORT_H
#define NNPARITY_REPORT_H

#include <nnparity/compare.h>
#include <nnparity/convert.h>
#include <nnparity/session.h>
#include <nnparity/shapes.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Bit flags. With none, a report is a short plain-text summary. Set at most one of JSON, HTML and
 * JUNIT; a format that a report does not support is rejected with NNPAR_UNSUPPORTED. */
enum {
    NNPAR_REPORT_JSON = 1, /* always complete, so FULL and COLOUR don't apply */
    NNPAR_REPORT_FULL = 2, /* adds the table of every layer or node */
    NNPAR_REPORT_COLOUR = 4,
    /* A self-contained page for a comparison, quantization or repair. It shows tensors only
     * if the job's options had `keep_pictures`. */
    NNPAR_REPORT_HTML = 8,
    NNPAR_REPORT_JUNIT = 16,   /* XML; for those three, an assessment or a conversion */
    NNPAR_REPORT_NO_DATA = 32, /* only with HTML: omits all tensor data */
    /* Only with HTML, and not with NO_DATA: adds the values and heatmaps of the inputs and of their
     * copies, and directory names. */
    NNPAR_REPORT_INPUT_DATA = 64
};

NNPAR_API nnpar_status nnpar_report_comparison(nnpar_context *ctx,
                                               const nnpar_comparison *comparison, unsigned flags,
                                               char **out);

/* Reports the inputs, outputs, operators and unsupported nodes of the graph of `shapes`. */
NNPAR_API nnpar_status nnpar_report_graph(nnpar_context *ctx, const nnpar_shapes *shapes,
                                          unsigned flags, char **out);

/* Reports the applied and skipped changes, remaining dynamic shapes, and the equivalence check. */
NNPAR_API nnpar_status nnpar_report_conversion(nnpar_context *ctx,
                                               const nnpar_conversion *conversion, unsigned flags,
                                               char **out);

/* Reports each node's axes before and after nnpar_pass_layout(), which must have created `graph`.
 */
NNPAR_API nnpar_status nnpar_report_layout(nnpar_context *ctx, const nnpar_graph *graph,
                                           unsigned flags, char **out);

/* Lists the tensors of a dump. Reads each one to compute its range. */
NNPAR_API nnpar_status nnpar_report_dump(nnpar_context *ctx, nnpar_dump *dump, unsigned flags,
                                         char **out);

/* Reports a session's last results, with the caller's timing of each pass in `seconds`. */
NNPAR_API nnpar_status nnpar_report_run(nnpar_context *ctx, const nnpar_session *session,
                                        const double *seconds, size_t pass_count, unsigned flags,
                                        char **out);

/* Writes a report to a file atomically. */
NNPAR_API nnpar_status nnpar_report_save(nnpar_context *ctx, const char *report, const char *path);

#ifdef __cplusplus
}
#endif

#endif
