/* Parses --limit, which is common to all commands. */
#include "cli.h"

#include <errno.h>
#include <stdckdint.h>
#include <stdlib.h>
#include <string.h>

const option limit_option = {"--limit", nullptr, "NAME=N...", OPTION_REPEATABLE,
                             "change a limit, as in memory=2G; see docs/limits.md"};

static const char *const limit_names[] = {
    [NNPAR_LIMIT_MEMORY] = "memory",
    [NNPAR_LIMIT_ELEMENTS] = "elements",
    [NNPAR_LIMIT_RANK] = "rank",
    [NNPAR_LIMIT_NESTING] = "nesting",
    [NNPAR_LIMIT_NODES] = "nodes",
    [NNPAR_LIMIT_LOOP_TRIPS] = "loop_trips",
    [NNPAR_LIMIT_DECOMPRESSED] = "decompressed",
    [NNPAR_LIMIT_PIXELS] = "pixels",
};

/* Parses an integer with an optional suffix K, M, G or T, which are powers of 1024. */
static bool parse_amount(const char *text, uint64_t *amount)
{
    static const char suffixes[] = "KMGT";
    size_t digits = strspn(text, "0123456789");
    const char *suffix = text[digits] ? strchr(suffixes, text[digits]) : nullptr;
    uint64_t factor = suffix ? 1ULL << (10 * (suffix - suffixes + 1)) : 1;
    errno = 0;
    uint64_t number = strtoull(text, nullptr, 10);
    return digits > 0 && errno == 0 && !text[digits + (suffix != nullptr)] &&
           !ckd_mul(amount, number, factor);
}

static nnpar_status apply_limit(cli_job *job, const char *setting)
{
    size_t length = strcspn(setting, "=");
    char valid_names[128] = "";
    for (size_t i = 0; i < COUNT(limit_names); i++) {
        if (strlen(limit_names[i]) == length && strncmp(limit_names[i], setting, length) == 0) {
            uint64_t amount;
            return setting[length] && parse_amount(setting + length + 1, &amount)
                       ? nnpar_context_set_limit(job->ctx, (nnpar_limit)i, amount)
                       : print_error(job,
                                     "--limit %s= expects an integer with an optional suffix K, M, "
                                     "G or T, got '%s'",
                                     limit_names[i], setting);
        }
        size_t used_length = strlen(valid_names);
        snprintf(valid_names + used_length, sizeof valid_names - used_length, "%s%s",
                 i > 0 ? ", " : "", limit_names[i]);
    }
    return print_error(job, "unknown limit in --limit '%s'; expected one of %s", setting,
                       valid_names);
}

nnpar_status apply_limits(cli_job *job)
{
    for (size_t i = 0; i < job->args.count; i++) {
        if (job->args.options[i].id == &limit_option) {
            TRY(apply_limit(job, job->args.options[i].value));
        }
    }
    return NNPAR_OK;
}
