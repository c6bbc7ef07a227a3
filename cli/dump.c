/* Opens a dump of any supported format, with --names and --sidecar. */
#include "samples.h"

#include <nnparity/formats.h>

#include <stdlib.h>

const option names_option = {"--names", nullptr, "FILE", OPTION_INPUT_PATH,
                             "two columns: a name in the dump, and its name in the model"};
const option sidecar_option = {"--sidecar", nullptr, "FILE...",
                               OPTION_REPEATABLE | OPTION_INPUT_PATH,
                               "the dump's .hn, .har or layer_info.txt, if stored separately"};

nnpar_status open_dump(cli_job *job, const char *path, nnpar_dump **out)
{
    nnpar_dump_options options = {sizeof options, job->graph, job->feed};
    options.samples = job->samples ? job->samples->order : nullptr;
    const char **sidecars;
    TRY(get_option_values(job, &sidecar_option, &options.sidecar_count, &sidecars));
    options.sidecars = sidecars;
    nnpar_status status = nnpar_formats_open_dump(job->ctx, path, &options, out);
    free(sidecars);
    TRY(status);
    const char *names = get_option_value(job, &names_option);
    return names ? nnpar_dump_load_names(job->ctx, *out, names) : NNPAR_OK;
}
