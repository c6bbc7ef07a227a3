/* The options for task metrics, which `compare` and `quantize` share. */
#ifndef CLI_TASKS_H
#define CLI_TASKS_H

#include "cli.h"

extern const option task_option;
extern const option min_agreement_option;
extern const option labels_option;
extern const option baseline_option;
#define TASK_OPTIONS &task_option, &min_agreement_option, &labels_option, &baseline_option

/* Zero-initialize it. It owns what `options` points to. */
typedef struct task_arguments {
    nnpar_task_options options;
    const char **tasks;
    nnpar_labels *labels;
    const nnpar_labels **label_pointers;
    nnpar_baseline *baseline;
} task_arguments;

/* Requires the job's graph. `samples` names the evaluated samples, and may be NULL. */
nnpar_status load_task_arguments(cli_job *job, const nnpar_sample_list *samples,
                                 task_arguments *arguments);
void clear_task_arguments(task_arguments *arguments);

#endif
