/* Checks that merging summaries equals nnpar_compare_samples(), and that invalid summaries are
 * rejected. */
#include "core/random.h"
#include "support.h"

#include <math.h>
#include <zlib.h>

constexpr int64_t ELEMENT_COUNT = 512;
constexpr size_t MAX_SAMPLES = 80;

/* Simulates a = LeakyRelu(x), y = Relu(a). A `slope` or `cap` of 0 injects no fault. */
typedef struct {
    float amplitude;
    float slope;
    float cap;
    const char *stage;
    float input[ELEMENT_COUNT];
} mock_target;

static int describe_entry(void *, size_t index, nnpar_dump_entry *entry)
{
    entry->name = index == 0 ? "a" : "y";
    entry->dtype = NNPAR_FLOAT32;
    entry->rank = 1;
    entry->dims[0] = ELEMENT_COUNT;
    return 0;
}

static int read_layer(void *user, size_t index, void *data, size_t bytes)
{
    const mock_target *t = user;
    for (size_t i = 0; i < bytes / sizeof(float); i++) {
        float a = t->input[i] * (t->input[i] > 0 ? 1 : t->slope > 0 ? t->slope : 0.01F);
        ((float *)data)[i] = index == 0 ? a : fminf(fmaxf(a, 0), t->cap > 0 ? t->cap : INFINITY);
    }
    return 0;
}

static nnpar_graph *build_model(nnpar_context *ctx, float unused_weight)
{
    nnpar_builder *builder = begin_graph(ctx, DIMS(ELEMENT_COUNT));
    add_scalar_constant(ctx, builder, "w", unused_weight);
    add_graph_node(ctx, builder, "LeakyRelu", "x", "a");
    add_graph_node(ctx, builder, "Relu", "a", "y");
    return finish_graph(ctx, builder, "y");
}

typedef struct {
    nnpar_context *ctx;
    nnpar_graph *graph;
    nnpar_sample samples[MAX_SAMPLES];
    size_t count;
    size_t replay_count;
} data_set;

static data_set open_data_set(nnpar_context *ctx, mock_target *targets, size_t count)
{
    data_set set = {ctx, build_model(ctx, 1), .count = count};
    uint64_t seed = 1;
    for (size_t i = 0; i < count; i++) {
        mock_target *t = &targets[i];
        for (size_t k = 0; k < ELEMENT_COUNT; k++) {
            t->input[k] = t->amplitude * (float)(2 * np_draw_uniform(&seed) - 1);
        }
        nnpar_tensor *x = make_float_tensor(ctx, DIMS(ELEMENT_COUNT), t->input);
        nnpar_sample *sample = &set.samples[i];
        *sample = (nnpar_sample){sizeof *sample, make_single_input_feed(ctx, set.graph, "x", x),
                                 .stage = t->stage};
        nnpar_dump_source source = {sizeof source, t, 2, describe_entry, read_layer};
        assert_succeeds(ctx, nnpar_dump_open_source(ctx, &source, &sample->dump));
    }
    return set;
}

static void close_data_set(data_set *set)
{
    for (size_t i = 0; i < set->count; i++) {
        nnpar_feed_free((nnpar_feed *)set->samples[i].feed);
        nnpar_dump_free(set->samples[i].dump);
    }
    nnpar_graph_free(set->graph);
}

static nnpar_status add_sample(const data_set *set, nnpar_merger *merger, size_t index)
{
    void *summary;
    size_t size;
    NP_TRY(nnpar_sample_summarize(set->ctx, &set->samples[index], nullptr, &summary, &size));
    nnpar_status status = nnpar_merger_add(set->ctx, merger, summary, size);
    nnpar_memory_free(summary);
    return status;
}

static nnpar_status replay_request(const data_set *set, const nnpar_replay_request *request,
                                   void **response, size_t *size)
{
    const nnpar_sample *proving = &set->samples[request->proving_sample];
    nnpar_comparison *proof;
    NP_TRY(nnpar_compare(set->ctx, proving->feed, proving->dump, nullptr, &proof));
    nnpar_status status =
        nnpar_sample_replay(set->ctx, &set->samples[request->tried_sample], nullptr, proof,
                            request->message, request->message_size, response, size);
    nnpar_comparison_free(proof);
    return status;
}

/* Processes the requests in reverse order. */
static nnpar_status process_replay_requests(data_set *set, nnpar_merger *merger)
{
    size_t count = 0;
    while (nnpar_merger_request(merger, count)) {
        count++;
    }
    set->replay_count += count;
    while (count-- > 0) {
        void *response;
        size_t size;
        NP_TRY(replay_request(set, nnpar_merger_request(merger, count), &response, &size));
        nnpar_status status = nnpar_merger_add(set->ctx, merger, response, size);
        nnpar_memory_free(response);
        NP_TRY(status);
    }
    return NNPAR_OK;
}

static nnpar_status merge_samples(data_set *set, nnpar_comparison **out)
{
    nnpar_merger *merger;
    *out = nullptr;
    nnpar_status status = nnpar_merger_new(set->ctx, set->graph, &merger);
    for (size_t i = 0; status == NNPAR_OK && i < set->count; i++) {
        status = add_sample(set, merger, i);
    }
    while (status == NNPAR_OK && !*out) {
        status = nnpar_merger_finish(set->ctx, merger, out);
        status = status == NNPAR_OK ? process_replay_requests(set, merger) : status;
    }
    nnpar_merger_free(merger);
    return status;
}

static char *render_report(nnpar_context *ctx, const nnpar_comparison *comparison, unsigned flags)
{
    char *report;
    assert_succeeds(ctx, nnpar_report_comparison(ctx, comparison, flags, &report));
    return report;
}

/* Returns the number of requested replays. The JSON report must contain `substring`. */
static size_t assert_merge_equals_direct_comparison(nnpar_context *ctx, mock_target *targets,
                                                    size_t count, const char *substring)
{
    data_set set = open_data_set(ctx, targets, count);
    const nnpar_sample *samples[MAX_SAMPLES];
    for (size_t i = 0; i < count; i++) {
        samples[i] = &set.samples[i];
    }
    nnpar_comparison *direct;
    nnpar_comparison *merged;
    assert_succeeds(ctx, nnpar_compare_samples(ctx, samples, count, nullptr, &direct));
    assert_succeeds(ctx, merge_samples(&set, &merged));
    close_data_set(&set);
    for (unsigned flags = 0; flags <= NNPAR_REPORT_JSON; flags += NNPAR_REPORT_JSON) {
        char *expected = render_report(ctx, direct, flags);
        char *actual = render_report(ctx, merged, flags);
        assert_string_equal(actual, expected);
        if (flags && !strstr(actual, substring)) {
            fail_msg("expected substring '%s' in report %s", substring, actual);
        }
        nnpar_memory_free(expected);
        nnpar_memory_free(actual);
    }
    nnpar_comparison_free(direct);
    nnpar_comparison_free(merged);
    return set.replay_count;
}

#define CHECK_MERGE(substring, ...)                                                               \
    assert_merge_equals_direct_comparison(((fixture *)*state)->ctx, (mock_target[]){__VA_ARGS__}, \
                                          NP_COUNT(((mock_target[]){__VA_ARGS__})), substring)

static void needs_no_replay_where_the_samples_agree(void **state)
{
    assert_int_equal(CHECK_MERGE("\"match\"", {1}), 0);
    assert_int_equal(CHECK_MERGE("\"match\"", {1}, {9}, {3}), 0);
    assert_int_equal(CHECK_MERGE("the cause holds on all", {9, .cap = 6}, {8, .cap = 6}), 0);
}

static void replays_cause_on_unaffected_samples(void **state)
{
    assert_int_equal(CHECK_MERGE("1 of 3 samples, first in sample 1, and the cause holds on all",
                                 {1, .cap = 6}, {9, .cap = 6}, {2, .cap = 6}),
                     2);
    CHECK_MERGE("reproduces sample 1 but not sample 2", {1}, {9, .cap = 6}, {9});
}

static void replays_fitted_parameters_with_multiple_faults(void **state)
{
    CHECK_MERGE("All 2 samples show it, and the cause", {9, 0.37F, 6}, {1, 0.37F, 6});
    CHECK_MERGE("reproduces sample 0 but not sample 1", {9, 0.37F, 6}, {9, 0.43F, 6});
}

static void merges_stages(void **state)
{
    CHECK_MERGE("\"broken_stage\": \"device\"", {1, .stage = "parsed"}, {9, .stage = "parsed"},
                {1, .cap = 6, "device"}, {9, .cap = 6, "device"});
}

static void stops_requesting_replays_after_refutation(void **state)
{
    static mock_target targets[MAX_SAMPLES] = {{9, .cap = 6}};
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    for (size_t i = 1; i < MAX_SAMPLES; i++) {
        targets[i].amplitude = 1;
    }
    assert_int_equal(
        assert_merge_equals_direct_comparison(ctx, targets, MAX_SAMPLES, "holds on all"),
        MAX_SAMPLES - 1);
    targets[3].amplitude = 9;
    assert_in_range(
        assert_merge_equals_direct_comparison(ctx, targets, MAX_SAMPLES, "but not sample 3"), 3,
        MAX_SAMPLES / 2);
}

/* Two samples and the summary of the first, which proves two causes. */
typedef struct {
    mock_target targets[2];
    data_set set;
    uint8_t *summary;
    size_t size;
} summary_fixture;

static void open_summary_fixture(nnpar_context *ctx, summary_fixture *s)
{
    *s = (summary_fixture){{{9, 0.37F, 6}, {1, 0.37F, 6}}};
    s->set = open_data_set(ctx, s->targets, 2);
    assert_succeeds(
        ctx, nnpar_sample_summarize(ctx, s->set.samples, nullptr, (void **)&s->summary, &s->size));
}

static void close_summary_fixture(summary_fixture *s)
{
    nnpar_memory_free(s->summary);
    close_data_set(&s->set);
}

static nnpar_merger *create_merger(nnpar_context *ctx, const nnpar_graph *graph)
{
    nnpar_merger *merger;
    assert_succeeds(ctx, nnpar_merger_new(ctx, graph, &merger));
    return merger;
}

static void flip_bits_and_update_checksum(summary_fixture *s, size_t offset, uint8_t bits)
{
    s->summary[offset] ^= bits;
    uLong sum = crc32_z(0, s->summary, s->size - 4);
    for (size_t i = 0; i < 4; i++) {
        s->summary[s->size - 4 + i] = (uint8_t)(sum >> (8 * i));
    }
}

static void rejects_corrupted_and_incompatible_summaries(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    summary_fixture s;
    open_summary_fixture(ctx, &s);
    nnpar_merger *merger = create_merger(ctx, s.set.graph);
    for (size_t i = 0; i < s.size; i++) {
        assert_fails(ctx, nnpar_merger_add(ctx, merger, s.summary, i), NNPAR_MALFORMED, "");
        s.summary[i] ^= 4;
        assert_fails(ctx, nnpar_merger_add(ctx, merger, s.summary, s.size), NNPAR_MALFORMED,
                     i < 4 ? "lacks the header of a summary" : "corrupt or truncated");
        s.summary[i] ^= 4;
    }
    /* Offsets of the format version and of the first digit of the library version. */
    for (size_t offset = 4; offset <= 6; offset += 2) {
        flip_bits_and_update_checksum(&s, offset, 2);
        assert_fails(ctx, nnpar_merger_add(ctx, merger, s.summary, s.size), NNPAR_UNSUPPORTED,
                     "the same version");
        flip_bits_and_update_checksum(&s, offset, 2);
    }
    assert_succeeds(ctx, nnpar_merger_add(ctx, merger, s.summary, s.size));
    nnpar_merger_free(merger);
    nnpar_graph *retrained = build_model(ctx, 2);
    merger = create_merger(ctx, retrained);
    nnpar_graph_free(retrained);
    assert_fails(ctx, nnpar_merger_add(ctx, merger, s.summary, s.size), NNPAR_INVALID_ARGUMENT,
                 "has model fingerprint");
    nnpar_merger_free(merger);
    close_summary_fixture(&s);
}

static void validates_fields_despite_valid_checksum(void **state)
{
    static const uint8_t changes[] = {1, 2, 0x40, 0x80, 0xff};
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    summary_fixture s;
    open_summary_fixture(ctx, &s);
    size_t rejected_count = 0;
    for (size_t i = 0; i < (s.size - 4) * sizeof changes; i++) {
        nnpar_merger *merger = create_merger(ctx, s.set.graph);
        nnpar_comparison *result = nullptr;
        flip_bits_and_update_checksum(&s, i / sizeof changes, changes[i % sizeof changes]);
        if (nnpar_merger_add(ctx, merger, s.summary, s.size) == NNPAR_OK) {
            assert_succeeds(ctx, nnpar_merger_finish(ctx, merger, &result));
            nnpar_memory_free(render_report(ctx, result, 0));
            nnpar_memory_free(render_report(ctx, result, NNPAR_REPORT_JSON));
        }
        rejected_count += !result;
        flip_bits_and_update_checksum(&s, i / sizeof changes, changes[i % sizeof changes]);
        nnpar_comparison_free(result);
        nnpar_merger_free(merger);
    }
    assert_true(rejected_count > 100);
    close_summary_fixture(&s);
}

static void rejects_replays_that_mismatch_the_request(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    summary_fixture s;
    open_summary_fixture(ctx, &s);
    nnpar_merger *merger = create_merger(ctx, s.set.graph);
    nnpar_comparison *result;
    assert_succeeds(ctx, add_sample(&s.set, merger, 0));
    assert_succeeds(ctx, add_sample(&s.set, merger, 1));
    assert_succeeds(ctx, nnpar_merger_finish(ctx, merger, &result));
    assert_null(result);
    assert_fails(ctx, add_sample(&s.set, merger, 1), NNPAR_INVALID_ARGUMENT,
                 "before nnpar_merger_finish()");
    nnpar_replay_request request = *nnpar_merger_request(merger, 0);
    assert_fails(ctx, nnpar_merger_add(ctx, merger, request.message, request.message_size),
                 NNPAR_INVALID_ARGUMENT, "is a request");
    void *response = nullptr;
    size_t size = 0;
    request.tried_sample = 0;
    assert_fails(ctx, replay_request(&s.set, &request, &response, &size), NNPAR_INVALID_ARGUMENT,
                 "input fingerprint");
    request.tried_sample = 1;
    s.targets[0].slope = 0;
    assert_fails(ctx, replay_request(&s.set, &request, &response, &size), NNPAR_INVALID_ARGUMENT,
                 "not in the repeated comparison");
    s.targets[0].slope = s.targets[1].slope;
    assert_succeeds(ctx, replay_request(&s.set, &request, &response, &size));
    assert_succeeds(ctx, nnpar_merger_add(ctx, merger, response, size));
    assert_succeeds(ctx, nnpar_merger_finish(ctx, merger, &result));
    assert_fails(ctx, nnpar_merger_add(ctx, merger, response, size), NNPAR_INVALID_ARGUMENT,
                 "matches none of the");
    nnpar_memory_free(response);
    nnpar_merger_free(merger);
    close_summary_fixture(&s);
}

static void handles_allocation_failures(void **state)
{
    fixture *f = *state;
    data_set set = open_data_set(f->ctx, (mock_target[]){{9, .cap = 6}, {1, .cap = 6}}, 2);
    bool was_injected = true;
    for (size_t failure_index = 1; was_injected; failure_index++) {
        nnpar_comparison *result;
        f->tracker.failing_request = f->tracker.request_count + failure_index;
        nnpar_status status = merge_samples(&set, &result);
        was_injected = f->tracker.request_count >= f->tracker.failing_request;
        assert_true(status == NNPAR_OK ? nnpar_comparison_finding(result, 0)->proven
                                       : status == NNPAR_OUT_OF_MEMORY && was_injected);
        nnpar_comparison_free(result);
    }
    close_data_set(&set);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(needs_no_replay_where_the_samples_agree),
        FIXTURE_TEST(replays_cause_on_unaffected_samples),
        FIXTURE_TEST(replays_fitted_parameters_with_multiple_faults),
        FIXTURE_TEST(merges_stages),
        FIXTURE_TEST(stops_requesting_replays_after_refutation),
        FIXTURE_TEST(rejects_corrupted_and_incompatible_summaries),
        FIXTURE_TEST(validates_fields_despite_valid_checksum),
        FIXTURE_TEST(rejects_replays_that_mismatch_the_request),
        FIXTURE_TEST(handles_allocation_failures),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
