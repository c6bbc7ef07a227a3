/* Prints reports to stdout, and warnings, errors and progress to stderr. Color and the progress bar
 * require a terminal. */
#include "cli.h"
#include "signals.h"

#include <search.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

constexpr int BAR_WIDTH = 30;

const option html_option = {"--html", nullptr, "FILE", OPTION_OUTPUT_PATH,
                            "also write a self-contained HTML report with heatmaps"};
const option no_data_option = {"--no-tensor-data", nullptr, nullptr, 0,
                               "omit all tensor values from --html"};
const option input_data_option = {"--include-input-data", nullptr, nullptr, 0,
                                  "add the inputs' values and directory names to --html"};
const option junit_option = {"--junit", nullptr, "FILE", OPTION_OUTPUT_PATH,
                             "also write the result as JUnit XML"};

static int drawn_cells = -1;
static char drawn_task[64];

static bool is_interactive(FILE *stream)
{
    const char *terminal = getenv("TERM");
    return isatty(fileno(stream)) && !(terminal && strcmp(terminal, "dumb") == 0);
}

static bool is_color_enabled(FILE *stream)
{
    const char *no_color = getenv("NO_COLOR");
    return is_interactive(stream) && !(no_color && no_color[0]);
}

static void clear_progress(void)
{
    if (drawn_cells >= 0) {
        fputs("\r\033[K", stderr);
    }
    drawn_cells = -1;
}

static void show_progress(void *, const char *task, size_t done, size_t total)
{
    static const char full_bar[BAR_WIDTH + 1] = "##############################";
    if (done >= total) {
        clear_progress();
        return;
    }
    int cells = (int)(done * BAR_WIDTH / total);
    if (cells != drawn_cells || strcmp(task, drawn_task) != 0) {
        fprintf(stderr, total > 1 ? "\r%s [%-*.*s] %zu/%zu\033[K" : "\r%s\033[K", task, BAR_WIDTH,
                cells, full_bar, done, total);
        snprintf(drawn_task, sizeof drawn_task, "%s", task);
    }
    drawn_cells = cells;
}

static int compare_strings(const void *a, const void *b)
{
    return strcmp(a, b);
}

/* A file that is loaded for each pass repeats its warnings. */
static bool is_repeated_warning(const char *message)
{
    static void *printed_warnings;
    if (tfind(message, &printed_warnings, compare_strings)) {
        return true;
    }
    char *copy = strdup(message);
    if (copy && !tsearch(copy, &printed_warnings, compare_strings)) {
        free(copy);
    }
    return false;
}

static void show_warning(void *, const char *message)
{
    if (is_repeated_warning(message)) {
        return;
    }
    clear_progress();
    fprintf(stderr, "%s %s\n",
            is_color_enabled(stderr) ? "\033[1;33mwarning:\033[0m" : "warning:", message);
}

void print_note(const char *message)
{
    clear_progress();
    fprintf(stderr, "note: %s\n", message);
}

nnpar_status print_error(cli_job *job, const char *format, ...)
{
    clear_progress();
    fputs(is_color_enabled(stderr) ? "\033[1;31mnnparity:\033[0m " : "nnparity: ", stderr);
    va_list format_arguments;
    va_start(format_arguments, format);
    vfprintf(stderr, format, format_arguments);
    va_end(format_arguments);
    fputc('\n', stderr);
    job->has_printed_error = true;
    return NNPAR_INVALID_ARGUMENT;
}

void set_single_line_message(nnpar_context *ctx, char *message)
{
    for (char *end = strchr(message, '\n'); end; end = strchr(end, '\n')) {
        *end = '?';
    }
    nnpar_context_set_message(ctx, message);
}

void print_dims(size_t rank, const int64_t *dims)
{
    fputc('[', stderr);
    for (size_t axis = 0; axis < rank; axis++) {
        fprintf(stderr, "%s%lld", axis > 0 ? ", " : "", (long long)dims[axis]);
    }
    fputc(']', stderr);
}

static int is_interrupted(void *)
{
    return was_interrupted();
}

nnpar_status install_terminal_callbacks(cli_job *job)
{
    install_signal_handlers();
    nnpar_callbacks callbacks = {sizeof callbacks, nullptr, show_warning,
                                 is_interactive(stderr) ? show_progress : nullptr, is_interrupted};
    return nnpar_context_set_callbacks(job->ctx, &callbacks);
}

static nnpar_status write_report(cli_job *job, renderer *render, unsigned flags, const char *path)
{
    char *report;
    TRY(render(job, flags, &report));
    nnpar_status status = path ? nnpar_report_save(job->ctx, report, path) : NNPAR_OK;
    if (!path) {
        fputs(report, stdout);
    }
    nnpar_memory_free(report);
    return status;
}

bool is_json_to_stdout(const cli_job *job)
{
    const char *json = get_option_value(job, &json_option);
    return json && strcmp(json, "-") == 0;
}

nnpar_status parse_html_options(cli_job *job, int *keep_pictures)
{
    bool omits_tensor_data = get_option_value(job, &no_data_option);
    if (omits_tensor_data && !get_option_value(job, &html_option)) {
        return print_error(
            job, "--no-tensor-data requires --html; the other reports keep their metrics");
    }
    if (get_option_value(job, &input_data_option) && !get_option_value(job, &html_option)) {
        return print_error(job, "--include-input-data requires --html");
    }
    if (get_option_value(job, &input_data_option) && omits_tensor_data) {
        return print_error(job, "--include-input-data and --no-tensor-data are mutually exclusive");
    }
    *keep_pictures = get_option_value(job, &html_option) && !omits_tensor_data;
    return NNPAR_OK;
}

static nnpar_status save_if_requested(cli_job *job, renderer *render, const option *id,
                                      unsigned flags)
{
    const char *path = get_option_value(job, id);
    return path ? write_report(job, render, flags, path) : NNPAR_OK;
}

nnpar_status write_reports(cli_job *job, renderer *render)
{
    unsigned style = (get_option_value(job, &all_option) ? NNPAR_REPORT_FULL : 0U) |
                     (is_color_enabled(stdout) ? NNPAR_REPORT_COLOUR : 0U);
    unsigned privacy = get_option_value(job, &no_data_option) ? NNPAR_REPORT_NO_DATA : 0U;
    privacy |= get_option_value(job, &input_data_option) ? NNPAR_REPORT_INPUT_DATA : 0U;
    clear_progress();
    /* Print the text first, so that the result is not lost if a file cannot be written. */
    TRY(write_report(job, render, is_json_to_stdout(job) ? NNPAR_REPORT_JSON : style, nullptr));
    TRY(is_json_to_stdout(job) ? NNPAR_OK
                               : save_if_requested(job, render, &json_option, NNPAR_REPORT_JSON));
    TRY(save_if_requested(job, render, &junit_option, NNPAR_REPORT_JUNIT));
    return save_if_requested(job, render, &html_option, NNPAR_REPORT_HTML | privacy);
}
