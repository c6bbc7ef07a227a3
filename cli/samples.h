/* Declares the loading of multiple samples and stages from the command line. */
#ifndef CLI_SAMPLES_H
#define CLI_SAMPLES_H

#include "cli.h"

#include <nnparity/formats.h>

typedef struct sample_stage {
    char *label;
    nnpar_data_stage stage;
    /* With a dump for each sample, one of these lists them. */
    nnpar_sample_list *paths;
    nnpar_iterations *iterations;
} sample_stage;

/* Zero-initialize it. */
typedef struct sample_set {
    size_t count;                  /* 0 until an input or a dump determines it */
    size_t index;                  /* of the sample that is being loaded */
    nnpar_sample_list **lists;     /* by position among the --input values; each is read once */
    nnpar_iterations **iterations; /* parallel to `lists`; NULL for other formats */
    size_t list_count;
    size_t next_list;
    const nnpar_sample_list *order; /* the first list with several samples */
    nnpar_feed *first_feed;
    bool is_reloading; /* the notes on the inputs were printed already */
    sample_stage *stages;
    const nnpar_data_stage **stage_pointers;
    size_t stage_count;
    nnpar_sample_source source;
} sample_set;

/* Loads the model and the first sample, which determines the sample count. The job's feed is NULL
 * afterward. */
nnpar_status open_samples(cli_job *job, sample_set *set);

/* For a `stage` with a runner or a device. */
nnpar_data_set create_live_data_set(cli_job *job, const sample_set *set,
                                    const nnpar_data_stage *const *stage);

/* Returns a source that loads each sample on demand. */
const nnpar_sample_source *create_sample_source(cli_job *job, sample_set *set);

/* Lists the dumps of each [LABEL=]DUMP, and fills the first sample's missing inputs from them.
 * `data_set` then loads the samples on demand. */
nnpar_status open_stages(cli_job *job, sample_set *set, const option *against,
                         nnpar_data_set *data_set);
nnpar_status require_feed_inputs(cli_job *job, nnpar_feed *feed);
void clear_samples(sample_set *set);

/* Feeds the files on the line of sample `index`, if `list` is from a list file. */
nnpar_status feed_listed_files(cli_job *job, const char *name, const nnpar_sample_list *list,
                               size_t index);

/* Feeds the current sample from one --input value. */
nnpar_status feed_sample(cli_job *job, const char *name, const char *path);

/* Returns the value of --input if it is the only one and names no input, and else NULL. */
const char *get_sole_input_path(const cli_job *job, const sample_set *set);

/* Returns the file or directory that is all of sample `index`, or NULL. */
const char *find_sample_path(const cli_job *job, const sample_set *set, size_t index);

/* Whether an --input is a collection of samples, even of one. */
bool has_sample_list(const sample_set *set);

#endif
