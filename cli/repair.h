/* Declares `nnparity quantize --repair`. */
#ifndef CLI_REPAIR_H
#define CLI_REPAIR_H

#include "suggestion.h"

#include <nnparity/repair.h>

extern const option repair_option;
extern const option goal_option;
extern const option max_16bit_option;
extern const option repaired_model_option;
extern const option adjusted_model_option;
extern const option repair_remainder_option;
extern const option script_option;
extern const option layer_names_option;
#define REPAIR_OPTIONS                                                       \
    &repair_option, &goal_option, &max_16bit_option, &repaired_model_option, \
        &adjusted_model_option, &repair_remainder_option, &script_option, &layer_names_option

/* Rejects conflicting options before any computation. */
nnpar_status check_repair_options(cli_job *job, const nnpar_backend *backend);

/* Replaces write_reports() under --repair: repairs the model, reports the quantization and the
 * repair, writes the files, and sets the exit status. `qdq_path` may be NULL. */
nnpar_status repair_and_write_reports(cli_job *job, const nnpar_backend *backend,
                                      const nnpar_sample_source *samples,
                                      const nnpar_quantize_options *options,
                                      const nnpar_quantization *quantization, const char *qdq_path);

/* Appends --repair, and the options for the files that the toolchain of `backend_name` needs. */
void add_repair_options(suggestion *suggested, const char *backend_name);

/* Prints the job's quantize command with --repair. */
nnpar_status suggest_repair(cli_job *job, const nnpar_backend *backend);

#endif
