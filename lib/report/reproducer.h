/* Formats the README of a reproducer. */
#ifndef NP_REPORT_REPRODUCER_H
#define NP_REPORT_REPRODUCER_H

#include "jobs/reduce/reduce.h"

/* Appends Markdown. It includes only the cause kind from the original model, so it leaks no path or
 * name. */
void np_text_append_reproducer(np_text *text, const nnpar_reproducer *reproducer);

/* Appends a paragraph that names `engine`, unless that is NULL. */
void np_text_append_engine(np_text *text, const char *engine);

/* Appends the section of a README that describes the model. */
void np_text_append_model_section(np_text *text, const np_reproducer_candidate *candidate);

/* Appends the section on reproducing a wrong result. `converted_format` is NULL if an engine runs
 * the ONNX model itself. */
void np_text_append_files_section(np_text *text, const np_reproducer_candidate *candidate,
                                  const char *converted_format);

/* Appends an indented line for each node. */
void np_text_append_candidate_nodes(np_text *text, const np_reproducer_candidate *candidate);

/* Like nnpar_reproducer_save(), with `readme` as the text of README.md. */
nnpar_status np_save_candidate(nnpar_context *ctx, const np_reproducer_candidate *candidate,
                               const char *readme, const char *directory);

#endif
