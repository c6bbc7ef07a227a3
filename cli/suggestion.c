/* Builds and prints suggested follow-up commands. */
#include "suggestion.h"

#include "samples.h"

#include <stdlib.h>
#include <string.h>

void add_argument(suggestion *suggested, nnpar_argument_kind kind, const char *argument)
{
    char **arguments = reallocarray(suggested->arguments, suggested->count + 1, sizeof *arguments);
    suggested->arguments = arguments ? arguments : suggested->arguments;
    nnpar_argument_kind *kinds =
        reallocarray(suggested->kinds, suggested->count + 1, sizeof *kinds);
    suggested->kinds = kinds ? kinds : suggested->kinds;
    char *copy = arguments && kinds && argument ? strdup(argument) : nullptr;
    if (!copy) {
        suggested->is_out_of_memory = true;
        return;
    }
    arguments[suggested->count] = copy;
    kinds[suggested->count++] = kind;
}

void add_option(suggestion *suggested, const char *name, nnpar_argument_kind kind,
                const char *value)
{
    add_argument(suggested, NNPAR_ARGUMENT_OPTION, name);
    add_argument(suggested, kind, value);
}

void copy_option(const cli_job *job, size_t index, suggestion *suggested)
{
    const parsed_option *parsed = &job->args.options[index];
    unsigned flags = parsed->id->flags;
    if (index == 0 || parsed[-1].id != parsed->id) {
        add_argument(suggested, NNPAR_ARGUMENT_OPTION, parsed->id->name);
    }
    if (parsed->value[0]) {
        add_argument(suggested,
                     flags & OPTION_NUMBER_LIST  ? NNPAR_ARGUMENT_LITERAL
                     : flags & OPTION_INPUT_PATH ? NNPAR_ARGUMENT_NAMED_PATH
                                                 : NNPAR_ARGUMENT_VALUE,
                     parsed->value);
    }
}

bool is_option_listed(const option *id, const option *const *list)
{
    for (; *list; list++) {
        if (*list == id) {
            return true;
        }
    }
    return false;
}

suggestion copy_job_arguments(const cli_job *job, const option *const *excluded_options)
{
    suggestion suggested = {};
    add_argument(&suggested, NNPAR_ARGUMENT_PATH, job->args.positional);
    for (size_t i = 0; i < job->args.count; i++) {
        const option *id = job->args.options[i].id;
        if (!(id->flags & OPTION_OUTPUT_PATH) && !is_option_listed(id, excluded_options)) {
            copy_option(job, i, &suggested);
        }
    }
    return suggested;
}

suggestion copy_runner_arguments(const cli_job *job, const char *model_path)
{
    bool has_list = job->samples && has_sample_list(job->samples);
    const char *sample_path = has_list ? find_sample_path(job, job->samples, 0) : nullptr;
    suggestion suggested = {};
    add_argument(&suggested, NNPAR_ARGUMENT_PATH, model_path);
    for (size_t i = 0; i < job->args.count; i++) {
        const option *id = job->args.options[i].id;
        bool is_input_option = id == &input_option || id->flags & OPTION_IMAGE_ONLY;
        if (id == &input_option && sample_path) {
            add_option(&suggested, id->name, NNPAR_ARGUMENT_PATH, sample_path);
        } else if (is_input_option ? !has_list || sample_path
                                   : is_option_listed(id, OPTIONS(RUNNER_OPTIONS, &precision_option,
                                                                  DUMP_OPTIONS, INPUT_OPTIONS,
                                                                  &limit_option))) {
            copy_option(job, i, &suggested);
        }
    }
    return suggested;
}

nnpar_status suggest_probe(cli_job *job)
{
    suggestion suggested = copy_runner_arguments(job, job->args.positional);
    add_option(&suggested, "-o", NNPAR_ARGUMENT_NEW_PATH, "probe");
    return print_suggestion(job, "probe", &suggested);
}

nnpar_status print_suggestion(cli_job *job, const char *subcommand, suggestion *suggested)
{
    char *line = nullptr;
    nnpar_status status =
        suggested->is_out_of_memory
            ? print_error(job, "out of memory")
            : nnpar_format_command(job->ctx, subcommand, (const char *const *)suggested->arguments,
                                   suggested->kinds, suggested->count, &line);
    if (status == NNPAR_OK) {
        printf("Next: %s\n", line);
    }
    nnpar_memory_free(line);
    for (size_t i = 0; i < suggested->count; i++) {
        free(suggested->arguments[i]);
    }
    free(suggested->arguments);
    free(suggested->kinds);
    return status;
}
