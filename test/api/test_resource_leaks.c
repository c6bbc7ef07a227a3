/* Checks that 1000 load, compare and free cycles leak no resources. */
#include "support.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

constexpr size_t WARM_UP_CYCLES = 50; /* libc and OpenBLAS cache resources on first use */
constexpr size_t CYCLES = 1000;
constexpr size_t NEW_CONTEXT_INTERVAL = 25;
/* malloc counts cached blocks as in use. Leaking one minimum-size block per cycle would be 4 times
 * this tolerance. */
constexpr size_t CACHED_BYTES = 8 * CYCLES;

#define FIELD_CASE "test/data/field/avgpool_SAME_LOWER/"

/* ASan replaces malloc and adds mappings, so those counters are skipped; LeakSanitizer covers them.
 */
extern void sanitizer_runtime(void) __asm__("__asan_init") __attribute__((weak));

typedef struct {
    size_t live_bytes;
    size_t descriptor_count;
    size_t threads;
    size_t malloc_bytes;
    size_t mapping_count;
    size_t mapped_bytes;
} resource_usage;

static void count_mappings(resource_usage *usage)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[4096];
    while (maps && fgets(line, sizeof line, maps)) {
        char *rest;
        size_t start = strtoul(line, &rest, 16);
        usage->mapping_count++;
        usage->mapped_bytes += strstr(line, "[heap]") ? 0 : strtoul(rest + 1, nullptr, 16) - start;
    }
    assert_true(maps && fclose(maps) == 0);
}

static resource_usage measure_resource_usage(const fixture *f)
{
    resource_usage usage = {f->tracker.live_bytes, count_directory_entries("/proc/self/fd"),
                            count_directory_entries("/proc/self/task")};
    if (!sanitizer_runtime) {
        count_mappings(&usage);
        struct mallinfo2 totals = mallinfo2();
        usage.malloc_bytes = totals.uordblks + totals.hblkhd;
    }
    return usage;
}

static void compare_files(nnpar_context *ctx, bool search_for_cause)
{
    nnpar_compare_options options = {sizeof options, .seconds = search_for_cause ? 0 : -1};
    nnpar_graph *graph;
    nnpar_feed *feed;
    nnpar_dump *dump;
    nnpar_comparison *comparison;
    char *report;
    assert_succeeds(ctx, nnpar_graph_load(ctx, FIELD_CASE "model.onnx", &graph));
    assert_succeeds(ctx, nnpar_feed_new(ctx, graph, &feed));
    assert_succeeds(ctx, nnpar_feed_load(ctx, feed, nullptr, FIELD_CASE "input.npy"));
    assert_succeeds(ctx, nnpar_dump_open(ctx, FIELD_CASE "dump", nullptr, &dump));
    assert_succeeds(ctx, nnpar_compare(ctx, feed, dump, &options, &comparison));
    assert_succeeds(ctx, nnpar_report_comparison(ctx, comparison, NNPAR_REPORT_JSON, &report));
    assert_int_equal(nnpar_comparison_verdict(comparison), NNPAR_VERDICT_DIVERGED);
    assert_int_equal(nnpar_comparison_finding(comparison, 0)->proven, search_for_cause);
    nnpar_memory_free(report);
    nnpar_comparison_free(comparison);
    nnpar_dump_free(dump);
    nnpar_feed_free(feed);
    nnpar_graph_free(graph);
}

/* Periodically also creates and frees a multithreaded context. */
static void run_cycles(fixture *f, size_t count)
{
    nnpar_allocator allocator = make_tracking_allocator(&f->tracker);
    for (size_t i = 0; i < count; i++) {
        compare_files(f->ctx, true);
        if (i % NEW_CONTEXT_INTERVAL == 0) {
            nnpar_context *threaded_ctx;
            assert_int_equal(nnpar_context_new(&allocator, &threaded_ctx), NNPAR_OK);
            assert_succeeds(threaded_ctx, nnpar_context_set_threads(threaded_ctx, 2));
            compare_files(threaded_ctx, false);
            nnpar_context_free(threaded_ctx);
        }
    }
}

static void resource_usage_is_constant_over_1000_cycles(void **state)
{
    fixture *f = *state;
    run_cycles(f, WARM_UP_CYCLES);
    resource_usage before = measure_resource_usage(f);
    run_cycles(f, CYCLES);
    resource_usage after = measure_resource_usage(f);
    assert_int_equal(after.live_bytes, before.live_bytes);
    assert_int_equal(after.descriptor_count, before.descriptor_count);
    assert_in_range(after.threads, 1, before.threads);
    assert_int_equal(after.mapping_count, before.mapping_count);
    assert_int_equal(after.mapped_bytes, before.mapped_bytes);
    assert_in_range(after.malloc_bytes, 0, before.malloc_bytes + CACHED_BYTES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(resource_usage_is_constant_over_1000_cycles),
    };
    nnpar_blas_set_threads(1);
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
