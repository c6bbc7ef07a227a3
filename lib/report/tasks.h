/* Reports task metrics, the worst samples, and the result against a baseline. */
#ifndef NP_REPORT_TASKS_H
#define NP_REPORT_TASKS_H

#include "report/junit.h"
#include "tasks/baseline.h"

/* A finished evaluation, with the names of its samples. */
typedef struct np_task_report {
    const np_evaluation *evaluation;
    /* Returns a name with redaction marks. NULL, or a NULL result, gives "sample N". */
    const char *(*get_sample_name)(const void *user, size_t sample_index);
    const void *user;
} np_task_report;

/* tasks.c */

/* Appends "classification, top-1 agreement 94.7% (75.4% to 99.1%), ...", without a newline. */
void np_text_append_task_metrics(np_text *text, const np_evaluation *evaluation,
                                 size_t output_index);
/* Appends indented lines for the accuracies and the worst samples, if there are any. */
void np_text_append_task_details(np_text *text, const np_task_report *report, size_t output_index);
void np_text_append_custom_metrics(np_text *text, const np_evaluation *evaluation);

/* tasks_json.c */

/* Writes the fields of nnpar_task_metrics and `worst_samples` into the open object. */
void np_json_write_task_metrics(np_json *json, const np_task_report *report, size_t output_index);
/* Writes `custom_metrics`. `evaluation` may be NULL. */
void np_json_write_custom_metrics(np_json *json, const np_evaluation *evaluation);
/* For the HTML page: writes `previews`, the masks and boxes of the worst samples. */
void np_json_write_previews(np_json *json, const np_evaluation *evaluation);

/* baseline.c. Each accepts a NULL `gate`. */
void np_text_append_baseline(np_text *text, const np_gate *gate, unsigned flags);
void np_json_write_baseline(np_json *json, const np_gate *gate);
void np_junit_add_baseline(np_junit *junit, const np_gate *gate);

#endif
