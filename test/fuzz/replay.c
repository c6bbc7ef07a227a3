/* Replays the regression inputs in test/data/fuzz/TARGET/. The file name prefix, "accepted-" or
 * "refused-", is the expected outcome. */
#include "harness.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

constexpr size_t MAX_INPUT_SIZE = 1 << 16;
constexpr long MAX_RSS_GROWTH_KB = 1 << 18;
constexpr unsigned TIMEOUT_SECONDS = 300;

/* Includes third-party allocations, which the context's memory limit does not cover. */
static long get_peak_rss_kb(void)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

static bool replay_input(fuzz_target *target, const char *path)
{
    static uint8_t buffer[MAX_INPUT_SIZE];
    printf("%s\n", path);
    fflush(stdout);
    FILE *file = fopen(path, "rb");
    if (!file) {
        perror(path);
        return false;
    }
    size_t size = fread(buffer, 1, sizeof buffer, file);
    fclose(file);
    /* Align the input to the end of the buffer, so that ASan detects overreads. */
    const uint8_t *data = memmove(buffer + sizeof buffer - size, buffer, size);
    alarm(TIMEOUT_SECONDS);
    long before = get_peak_rss_kb();
    nnpar_status status = fuzz_run_target(target, data, size);
    if (get_peak_rss_kb() - before > MAX_RSS_GROWTH_KB) {
        fprintf(stderr, "FAILED: %s increased the peak RSS by %ld kB\n", path,
                get_peak_rss_kb() - before);
        return false;
    }
    const char *outcome = status == NNPAR_OK ? "accepted-" : "refused-";
    bool is_expected = strncmp(strrchr(path, '/') + 1, outcome, strlen(outcome)) == 0;
    if (!is_expected) {
        fprintf(stderr, "FAILED: %s returned unexpected status '%s'\n", path,
                nnpar_status_name(status));
    }
    return is_expected;
}

static bool replay_target_inputs(const char *name)
{
    char pattern[PATH_MAX];
    snprintf(pattern, sizeof pattern, FUZZ_DATA "/%s/*", name);
    glob_t matches = {0};
    bool passed = glob(pattern, 0, nullptr, &matches) == 0;
    if (!passed) {
        fprintf(stderr, "FAILED: no files match pattern %s\n", pattern);
    }
    for (size_t i = 0; i < matches.gl_pathc; i++) {
        passed &= replay_input(fuzz_find_target(name), matches.gl_pathv[i]);
    }
    globfree(&matches);
    return passed;
}

int main(void)
{
    bool passed = true;
    for (size_t i = 0; fuzz_get_target_name(i); i++) {
        passed &= replay_target_inputs(fuzz_get_target_name(i));
    }
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
