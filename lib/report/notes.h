/* Formats the notes of graph passes. */
#ifndef NP_REPORT_NOTES_H
#define NP_REPORT_NOTES_H

#include "graph/graph.h"
#include "report/report.h"

/* Appends a heading and a line for each note of a kind, if there are any. Without
 * NNPAR_REPORT_FULL, a long list is truncated. */
void np_text_append_notes(np_text *text, const nnpar_note *const *notes, size_t count,
                          nnpar_note_kind kind, unsigned flags);

void np_json_write_notes(np_json *json, const nnpar_note *const *notes, size_t count);

size_t np_count_transposes(const nnpar_graph *graph);

#endif
