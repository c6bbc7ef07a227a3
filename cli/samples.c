/* Loads the samples of --input, and pairs them with the dumps of --against. */
#include "samples.h"

#include <nnparity/formats.h>

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static nnpar_status match_input_count(cli_job *job, const char *path, size_t count)
{
    return nnpar_match_sample_count(job->ctx, NNPAR_SAMPLE_INPUTS, path, count,
                                    &job->samples->count);
}

nnpar_status feed_listed_files(cli_job *job, const char *name, const nnpar_sample_list *list,
                               size_t index)
{
    if (name && nnpar_sample_list_get_file(list, index, 1)) {
        return print_error(job,
                           "the list for the input '%s' has several files on a line; "
                           "expected one, or the list without NAME=",
                           name);
    }
    const nnpar_listed_file *file;
    for (size_t i = 0; (file = nnpar_sample_list_get_file(list, index, i)) != nullptr; i++) {
        const char *input_name = name ? name : file->input_name;
        TRY(nnpar_is_picture(file->path)
                ? feed_image(job, input_name, file->path)
                : nnpar_feed_load_listed_file(job->ctx, job->feed, input_name, file->path));
    }
    return NNPAR_OK;
}

static nnpar_status feed_from_list(cli_job *job, const char *name, const char *path,
                                   const nnpar_sample_list *list,
                                   const nnpar_iterations *iterations)
{
    size_t count = nnpar_sample_list_count(list);
    size_t index = job->samples->index;
    TRY(match_input_count(job, path, count));
    if (nnpar_sample_list_get_file(list, 0, 0)) {
        return feed_listed_files(job, name, list, count > 1 ? index : 0);
    }
    if (count > 0) {
        path = nnpar_sample_list_path(list, count > 1 ? index : 0);
    }
    if (nnpar_is_picture(path)) {
        return feed_image(job, name, path);
    }
    if (count > 1) {
        return nnpar_formats_load_input(job->ctx, job->feed, name, path);
    }
    TRY(nnpar_formats_load_sample(job->ctx, job->feed, name, path, iterations, index, false,
                                  &count));
    return match_input_count(job, path, count);
}

nnpar_status feed_sample(cli_job *job, const char *name, const char *path)
{
    sample_set *set = job->samples;
    if (set->next_list == set->list_count) {
        TRY(nnpar_list_input_samples(job->ctx, job->graph, path, set->order,
                                     &set->lists[set->list_count]));
        const nnpar_sample_list *files = set->lists[set->list_count++];
        const char *file =
            nnpar_sample_list_count(files) == 1 ? nnpar_sample_list_path(files, 0) : path;
        TRY(nnpar_iterations_open(job->ctx, file, &set->iterations[set->next_list]));
    }
    const nnpar_iterations *iterations = set->iterations[set->next_list];
    const nnpar_sample_list *list = set->lists[set->next_list++];
    if (!set->order && nnpar_sample_list_count(list) > 1) {
        set->order = list;
    }
    return feed_from_list(job, name, path, list, iterations);
}

static nnpar_status load_sample_inputs(void *user, nnpar_context *, size_t index, nnpar_feed *feed)
{
    cli_job *job = user;
    job->samples->index = index;
    job->samples->next_list = 0;
    job->samples->is_reloading = true;
    job->feed = feed;
    nnpar_status status = load_inputs(job);
    job->feed = nullptr;
    return status;
}

nnpar_status open_samples(cli_job *job, sample_set *set)
{
    job->samples = set;
    set->lists = calloc(job->args.count + 1, sizeof *set->lists);
    set->iterations = calloc(job->args.count + 1, sizeof *set->iterations);
    if (!set->lists || !set->iterations) {
        return print_error(job, "out of memory");
    }
    TRY(load_model_and_inputs(job));
    set->first_feed = job->feed;
    job->feed = nullptr;
    return NNPAR_OK;
}

/* Without --input there is one sample, which the caller has completed. */
static nnpar_status load_live_inputs(void *user, nnpar_context *ctx, size_t index, nnpar_feed *feed)
{
    cli_job *job = user;
    TRY(load_sample_inputs(job, ctx, index, feed));
    TRY(index == 0 ? nnpar_feed_carry(ctx, job->samples->first_feed, feed) : NNPAR_OK);
    return require_feed_inputs(job, feed);
}

nnpar_data_set create_live_data_set(cli_job *job, const sample_set *set,
                                    const nnpar_data_stage *const *stage)
{
    return (nnpar_data_set){sizeof(nnpar_data_set),
                            job->graph,
                            set->count > 0 ? set->count : 1,
                            set->order,
                            stage,
                            1,
                            job,
                            load_live_inputs};
}

static int load_source_sample(void *user, nnpar_context *ctx, size_t index, nnpar_feed *feed)
{
    return load_sample_inputs(user, ctx, index, feed) != NNPAR_OK;
}

const nnpar_sample_source *create_sample_source(cli_job *job, sample_set *set)
{
    set->source = (nnpar_sample_source){sizeof set->source, job, set->count > 0 ? set->count : 1,
                                        load_source_sample};
    return &set->source;
}

nnpar_status require_feed_inputs(cli_job *job, nnpar_feed *feed)
{
    job->feed = feed;
    nnpar_status status = require_inputs(job);
    job->feed = nullptr;
    return status;
}

/* The caller frees `*out`, even on failure. */
static nnpar_status open_iteration(cli_job *job, const nnpar_iterations *iterations, size_t index,
                                   nnpar_dump **out)
{
    if (get_option_value(job, &sidecar_option)) {
        return print_error(job, "--sidecar expects a dump with a separate layer description, but a "
                                "Polygraphy file names its own tensors; remove --sidecar");
    }
    TRY(nnpar_iterations_read(job->ctx, iterations, index, out));
    const char *names = get_option_value(job, &names_option);
    return names ? nnpar_dump_load_names(job->ctx, *out, names) : NNPAR_OK;
}

static nnpar_status open_feed_dump(cli_job *job, const nnpar_feed *feed, const char *path,
                                   nnpar_dump **out)
{
    job->feed = (nnpar_feed *)feed; /* only read, to resolve the model's dynamic shapes */
    nnpar_status status = open_dump(job, path, out);
    job->feed = nullptr;
    return status;
}

static nnpar_status open_sample_dump(void *user, nnpar_context *, size_t stage_index, size_t index,
                                     const nnpar_feed *feed, nnpar_dump **out)
{
    cli_job *job = user;
    const sample_stage *stage = &job->samples->stages[stage_index];
    return stage->iterations
               ? open_iteration(job, stage->iterations, index, out)
               : open_feed_dump(job, feed, nnpar_sample_list_path(stage->paths, index), out);
}

static nnpar_status open_stage(cli_job *job, sample_set *set, sample_stage *stage, const char *path)
{
    TRY(nnpar_list_dump_samples(job->ctx, path, set->count, set->order, &stage->paths));
    TRY(nnpar_iterations_open(job->ctx, path, &stage->iterations));
    size_t listed_count = stage->iterations ? nnpar_iterations_count(stage->iterations)
                                            : nnpar_sample_list_count(stage->paths);
    char source[1024];
    snprintf(source, sizeof source, "the stage '%.1000s'", stage->label);
    TRY(nnpar_match_sample_count(job->ctx, NNPAR_SAMPLE_DUMPS, source, listed_count, &set->count));
    stage->stage = (nnpar_data_stage){sizeof stage->stage, stage->label};
    return listed_count > 0 ? NNPAR_OK
                            : open_feed_dump(job, set->first_feed, path, &stage->stage.dump);
}

/* The library does the same for every sample; this feed is for the suggestions and the errors. */
static nnpar_status fill_first_feed(cli_job *job, sample_set *set, size_t stage_index)
{
    nnpar_feed *feed = set->first_feed;
    nnpar_dump *shared = set->stages[stage_index].stage.dump;
    if (!nnpar_feed_find_missing_input(feed) || (shared && set->count > 1)) {
        return NNPAR_OK;
    }
    nnpar_dump *opened = nullptr;
    nnpar_status status =
        shared ? NNPAR_OK : open_sample_dump(job, job->ctx, stage_index, 0, feed, &opened);
    if (status == NNPAR_OK) {
        status = nnpar_feed_fill_from_dump(job->ctx, feed, shared ? shared : opened);
    }
    nnpar_dump_free(opened);
    return status;
}

static nnpar_status add_stage(cli_job *job, sample_set *set, const char *argument)
{
    const char *equals_sign = access(argument, F_OK) == 0 ? nullptr : strchr(argument, '=');
    const char *path = equals_sign ? equals_sign + 1 : argument;
    char *label =
        strndup(argument, equals_sign && equals_sign > argument ? (size_t)(equals_sign - argument)
                                                                : strlen(argument));
    if (!label) {
        return print_error(job, "out of memory");
    }
    sample_stage *stage = &set->stages[set->stage_count++];
    stage->label = label;
    for (size_t i = 0; i + 1 < set->stage_count; i++) {
        if (strcmp(set->stages[i].label, label) == 0) {
            return print_error(
                job,
                "the stage '%s' is given twice; --against expects a unique label for each stage",
                label);
        }
    }
    set->stage_pointers[set->stage_count - 1] = &stage->stage;
    TRY(open_stage(job, set, stage, path));
    return fill_first_feed(job, set, set->stage_count - 1);
}

nnpar_status open_stages(cli_job *job, sample_set *set, const option *against,
                         nnpar_data_set *data_set)
{
    set->stages = calloc(job->args.count, sizeof *set->stages);
    set->stage_pointers = calloc(job->args.count, sizeof *set->stage_pointers);
    if (!set->stages || !set->stage_pointers) {
        return print_error(job, "out of memory");
    }
    for (size_t i = 0; i < job->args.count; i++) {
        if (job->args.options[i].id == against) {
            TRY(add_stage(job, set, job->args.options[i].value));
        }
    }
    *data_set = (nnpar_data_set){
        sizeof *data_set, job->graph, set->count,         set->order,      set->stage_pointers,
        set->stage_count, job,        load_sample_inputs, open_sample_dump};
    return NNPAR_OK;
}

static void clear_stage(sample_stage *stage)
{
    nnpar_dump_free(stage->stage.dump);
    nnpar_iterations_free(stage->iterations);
    nnpar_sample_list_free(stage->paths);
    free(stage->label);
}

void clear_samples(sample_set *set)
{
    nnpar_feed_free(set->first_feed);
    for (size_t i = 0; i < set->stage_count; i++) {
        clear_stage(&set->stages[i]);
    }
    for (size_t i = 0; i < set->list_count; i++) {
        nnpar_sample_list_free(set->lists[i]);
        nnpar_iterations_free(set->iterations[i]);
    }
    free(set->iterations);
    free(set->lists);
    free(set->stage_pointers);
    free(set->stages);
}

const char *get_sole_input_path(const cli_job *job, const sample_set *set)
{
    const char *path = get_option_value(job, &input_option);
    return set->list_count == 1 && access(path, F_OK) == 0 ? path : nullptr;
}

const char *find_sample_path(const cli_job *job, const sample_set *set, size_t index)
{
    if (!get_sole_input_path(job, set)) {
        return nullptr;
    }
    const nnpar_listed_file *file = nnpar_sample_list_get_file(set->lists[0], index, 0);
    if (file) {
        return nnpar_sample_list_get_file(set->lists[0], index, 1) ? nullptr : file->path;
    }
    bool is_stack = nnpar_sample_list_count(set->lists[0]) != set->count;
    return is_stack ? nullptr : nnpar_sample_list_path(set->lists[0], index);
}

bool has_sample_list(const sample_set *set)
{
    bool has_list = set->count > 1;
    for (size_t i = 0; i < set->list_count; i++) {
        has_list |= nnpar_sample_list_count(set->lists[i]) > 0;
    }
    return has_list;
}
