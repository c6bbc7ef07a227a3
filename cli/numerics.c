/* Options that describe the target's number formats, and the error that its outputs may have. */
#include "cli.h"

#include <math.h>
#include <stdlib.h>
#include <strings.h>

const option precision_option = {
    "--precision", nullptr, "SCHEME", 0,
    "the target's number formats, such as int8,per-channel, w8a16 or bf16 (inferred)"};
const option min_sqnr_option = {"--min-sqnr", nullptr, "DB", 0,
                                "an output with a lower SQNR diverges, even from rounding alone"};

nnpar_status parse_min_sqnr_option(cli_job *job, double *min_sqnr_db)
{
    const char *text = get_option_value(job, &min_sqnr_option);
    if (!text) {
        return NNPAR_OK;
    }
    char *end;
    *min_sqnr_db = strtod(text, &end);
    if ((*end && strcasecmp(end, "dB") != 0) || !isfinite(*min_sqnr_db) || *min_sqnr_db <= 0) {
        return print_error(job, "%s expects a positive number of decibels, such as 30, got '%s'",
                           min_sqnr_option.name, text);
    }
    return NNPAR_OK;
}
