/* Shared declarations of the CLI, which uses only the public headers and contains no analysis. */
#ifndef CLI_CLI_H
#define CLI_CLI_H

#include <nnparity/nnparity.h>

#include <stdio.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Returns from the calling function unless `call` succeeds. */
#define TRY(call)                         \
    do {                                  \
        nnpar_status try_status = (call); \
        if (try_status != NNPAR_OK) {     \
            return try_status;            \
        }                                 \
    } while (0)

enum exit_status {
    EXIT_OK = 0,
    EXIT_DIVERGED = 1,
    EXIT_ERROR = 2,
    EXIT_INCONCLUSIVE = 3
};

enum option_flag {
    OPTION_REPEATABLE = 1, /* may be repeated, or take several values */
    OPTION_INPUT_PATH = 2,
    OPTION_OUTPUT_PATH = 4,
    OPTION_MODEL_OUTPUT = 8, /* may also write FILE.data */
    OPTION_NUMBER_LIST = 16, /* consumes the numeric arguments that follow it */
    OPTION_NAME_PREFIX = 32, /* the value may start with NAME= */
    OPTION_OPTIONAL_VALUE = 64,
    OPTION_IMAGE_ONLY = 128
};

/* Options are identified by address. A command-specific option is defined in that command's file.
 */
typedef struct option {
    const char *name;
    const char *alias;
    const char *value; /* placeholder for the help text; NULL for a boolean flag */
    unsigned flags;
    const char *help;
    const char *extra_value_error; /* error message for a second value; may be NULL */
} option;

extern const option input_option;
extern const option shape_option;
extern const option mean_option;
extern const option std_option;
extern const option bgr_option;
extern const option resize_option;
extern const option interpolation_option;
extern const option layout_option;
extern const option all_option;
extern const option cause_option;
extern const option exact_option;
/* Common to all commands. */
extern const option json_option;
extern const option threads_option;
extern const option limit_option;
extern const option help_option;

#define OPTIONS(...) ((const option *const[]){__VA_ARGS__, nullptr})
#define INPUT_OPTIONS                                                                     \
    &input_option, &shape_option, &mean_option, &std_option, &bgr_option, &resize_option, \
        &interpolation_option

typedef struct parsed_option {
    const option *id;
    const char *value;
} parsed_option;

typedef struct parsed_arguments {
    const char *positional; /* the model path, or a dump path for `info` */
    parsed_option *options; /* in command-line order */
    size_t count;
} parsed_arguments;

/* State that all commands share. clear_job() frees it, including the command-specific state. */
typedef struct cli_job {
    const struct command *subcommand;
    void *state; /* zero-initialized */
    parsed_arguments args;
    nnpar_context *ctx;
    nnpar_graph *graph;
    nnpar_feed *feed;
    nnpar_graph *translated; /* see load_translated_model() */
    nnpar_feed *translated_feed;
    nnpar_dump *dump;
    struct sample_set *samples; /* non-NULL if an input may contain several samples */
    bool has_image_input;
    bool has_pending_images; /* --calib, which is not open yet, may have images */
    bool has_printed_error;  /* set by print_error(); main() then omits the library message */
    bool is_model_rejected;  /* the runner failed on the first model, but not on every model */
    enum exit_status exit_status;
} cli_job;

typedef struct command {
    const char *name;
    const char *synopsis;
    const char *summary;
    const char *examples;
    const option *const *options; /* OPTIONS(...), excluding the common options */
    size_t state_size;
    void (*clear)(void *state);
    nnpar_status (*run)(cli_job *job);
    bool is_positional_optional;
} command;

extern const command info_command;
extern const command run_command;
extern const command compare_command;
extern const command convert_command;
extern const command check_command;
extern const command reduce_command;

/* options.c */
nnpar_status parse_arguments(cli_job *job, const command *subcommand, int argc, char **argv);
void print_command_help(const command *subcommand);
/* Returns NULL if the option is absent, and "" for a boolean flag. */
const char *get_option_value(const cli_job *job, const option *id);
/* The caller frees the array `*values`. */
nnpar_status get_option_values(cli_job *job, const option *id, size_t *count, const char ***values);
/* Leaves `number` unchanged if the option is absent. */
nnpar_status parse_integer_option(cli_job *job, const option *id, uint64_t min, uint64_t max,
                                  uint64_t *number);

/* Returns the fraction for a text from "0%" to "100%", and else NaN. */
double parse_percentage(const char *text);

/* Accepts fractions. Leaves `seconds` unchanged if the option is absent. */
nnpar_status parse_seconds_option(cli_job *job, const option *id, double *seconds);

/* limits.c */
nnpar_status apply_limits(cli_job *job);

/* paths.c */
/* Fails if an output path is also an input or another output. The library checks the files that it
 * opens indirectly. */
nnpar_status declare_files(cli_job *job);
/* Fails unless `path` can be written as a file, so that a job can fail before its work. */
nnpar_status check_file_path(cli_job *job, const char *path);
/* Also protects external data that the loaded model refers to but the library never reads. */
nnpar_status guard_model_files(cli_job *job);

/* model.c */
nnpar_status load_model_and_inputs(cli_job *job);
/* Loads the inputs into the job's feed. */
nnpar_status load_inputs(cli_job *job);
/* Like load_model_and_inputs(). With --layout, also creates the translated graph and its feed. An
 * input may then have either layout, and is stored in `feed`. */
nnpar_status load_translated_model(cli_job *job);
/* Leaves `layout` unchanged if --layout is absent. */
nnpar_status parse_layout_option(cli_job *job, nnpar_layout *layout);
/* Fails if an input that a node consumes has no tensor. */
nnpar_status require_inputs(cli_job *job);
nnpar_tier get_tier(const cli_job *job);

/* check.c */
extern const option profile_option;

/* numerics.c */
extern const option precision_option;
extern const option min_sqnr_option;
#define NUMERICS_OPTIONS &precision_option, &min_sqnr_option
/* Leaves `min_sqnr_db` unchanged if --min-sqnr is absent. */
nnpar_status parse_min_sqnr_option(cli_job *job, double *min_sqnr_db);

/* dump.c */
extern const option names_option;
extern const option sidecar_option;
/* Required for every command that calls open_dump(), which reads these options. */
#define DUMP_OPTIONS &names_option, &sidecar_option
nnpar_status open_dump(cli_job *job, const char *path, nnpar_dump **out);

/* image.c */
nnpar_status feed_image(cli_job *job, const char *name, const char *path);
nnpar_status reject_unused_image_options(cli_job *job);

/* runner.c */
extern const option runner_option;
extern const option timeout_option;
extern const option runner_python_option;
#define RUNNER_OPTIONS &runner_option, &runner_python_option, &timeout_option
/* Creates the runner for --runner. The library call that receives it destroys it. */
nnpar_status open_runner(cli_job *job, nnpar_runner *out);

/* terminal.c */
void print_note(const char *message);
extern const option html_option;
extern const option no_data_option;
extern const option input_data_option;
extern const option junit_option;
#define HTML_OPTIONS &html_option, &no_data_option, &input_data_option
/* Validates HTML_OPTIONS, and sets `keep_pictures` if --html needs heatmaps. */
nnpar_status parse_html_options(cli_job *job, int *keep_pictures);
nnpar_status install_terminal_callbacks(cli_job *job);
/* Always returns NNPAR_INVALID_ARGUMENT. */
[[gnu::format(printf, 2, 3)]] nnpar_status print_error(cli_job *job, const char *format, ...);
/* Replaces newlines in `message`, so that a name from the model cannot forge an output line. */
void set_single_line_message(nnpar_context *ctx, char *message);
/* Prints "[1, 3, 8, 8]" to stderr. */
void print_dims(size_t rank, const int64_t *dims);
/* Returns whether JSON replaces the text report on stdout. */
bool is_json_to_stdout(const cli_job *job);
typedef nnpar_status renderer(cli_job *job, unsigned flags, char **out);
/* Prints the text report, and writes the requested JSON, HTML and JUnit files. */
nnpar_status write_reports(cli_job *job, renderer *render);

#endif
