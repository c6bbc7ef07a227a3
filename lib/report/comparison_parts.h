/* Declares the sections of the comparison report. */
#ifndef NP_REPORT_COMPARISON_PARTS_H
#define NP_REPORT_COMPARISON_PARTS_H

#include "compare/result/comparison.h"
#include "report/report.h"

/* An unproven finding with more suspects has no single faulty node. */
constexpr size_t NP_MAX_LISTED_SUSPECTS = 4;

/* comparison_next_step.c: complete lines, if there is a step other than a command. */
void np_text_append_next_step(np_text *text, const nnpar_comparison *comparison);
/* For the HTML page: writes `next_step` and `is_reducible`. */
void np_json_write_next_step(np_json *json, const nnpar_comparison *comparison);

/* comparison_scope.c: the stages, samples and engine, and the unverified nodes. */
void np_text_append_scope(np_text *text, const nnpar_comparison *comparison, unsigned flags);
void np_json_write_scope(np_json *json, const nnpar_comparison *comparison);

/* comparison_converted.c */

/* Returns NULL unless the target is a converted model, in which the layer has another name. */
const char *np_get_vendor_layer_name(const nnpar_comparison *comparison, const nnpar_layer *layer);
void np_text_append_vendor_layer(np_text *text, const nnpar_comparison *comparison,
                                 const nnpar_layer *layer);
void np_text_append_converted_scope(np_text *text, const nnpar_comparison *comparison,
                                    unsigned flags);
void np_json_write_converted(np_json *json, const nnpar_comparison *comparison);

/* comparison_table.c */
void np_text_append_layer_table(np_text *text, const nnpar_comparison *comparison, unsigned flags);

/* comparison_outputs.c: the output error, each output's task metrics, and the custom metrics. */
void np_text_append_outputs(np_text *text, const nnpar_comparison *comparison, unsigned flags);
void np_json_write_outputs(np_json *json, const nnpar_comparison *comparison);

/* comparison_json.c */
void np_json_write_findings(np_json *json, const char *key, const np_finding_record *findings,
                            size_t count);
/* Writes the fields into the open object. */
void np_json_write_comparison(np_json *json, const nnpar_comparison *comparison);

/* record_json.c */
void np_json_write_finding(np_json *json, const np_finding_record *record);
void np_json_write_layer(np_json *json, const np_layer_record *record);
const char *np_get_layer_state_name(nnpar_layer_state state);

/* Writes `verdict`, `inconclusive_reason`, and the `culprit` and `cause` of the first finding. */
void np_json_write_verdict(np_json *json, const nnpar_comparison *comparison);

#endif
