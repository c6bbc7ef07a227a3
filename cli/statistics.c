/* Collects calibration statistics from --calib, merges --statistics, and saves the result. */
#include "calibration.h"

const option statistics_option = {"--statistics", nullptr, "F.npz...",
                                  OPTION_INPUT_PATH | OPTION_REPEATABLE,
                                  "saved calibration statistics, merged with those of --calib"};
const option save_statistics_option = {"--save-statistics", nullptr, "F.npz", OPTION_OUTPUT_PATH,
                                       "save the calibration statistics"};

static nnpar_status merge_file(cli_job *job, const char *path, nnpar_statistics *statistics)
{
    nnpar_statistics *saved;
    TRY(nnpar_statistics_load(job->ctx, path, &saved));
    nnpar_status status = nnpar_statistics_merge(job->ctx, statistics, saved);
    nnpar_statistics_free(saved);
    return status;
}

nnpar_status collect_statistics(cli_job *job, const calibration_data *data, nnpar_statistics **out)
{
    const char *path = get_option_value(job, &save_statistics_option);
    *out = nullptr;
    if (data->source.count == 0 && !get_option_value(job, &statistics_option)) {
        return path ? print_error(job, "--save-statistics requires --calib or --statistics")
                    : NNPAR_OK;
    }
    TRY(nnpar_statistics_new(job->ctx, out));
    for (size_t i = 0; i < job->args.count; i++) {
        if (job->args.options[i].id == &statistics_option) {
            TRY(merge_file(job, job->args.options[i].value, *out));
        }
    }
    return nnpar_statistics_add_samples(job->ctx, *out, job->graph, &data->source);
}

nnpar_status save_statistics(cli_job *job, const nnpar_statistics *statistics)
{
    const char *path = get_option_value(job, &save_statistics_option);
    return path ? nnpar_statistics_save(job->ctx, statistics, path) : NNPAR_OK;
}
