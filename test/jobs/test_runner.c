/* Tests custom runners and multi-stage stacked dumps, with allocation failure at every point. */
#include "support.h"

#include <stdlib.h>

constexpr size_t LAYER_COUNT = 4;
constexpr size_t ELEMENT_COUNT = 6;

static const float samples[2 * ELEMENT_COUNT] = {1, -2, 3, 5, -8, 13, 2, 7, -1, 8, -3, 4};

typedef enum runner_behavior {
    FAULTY_WHEN_FUSED, /* v3 is wrong unless v2 is an output */
    REJECTS_EXTRA_OUTPUTS,
    NONDETERMINISTIC,
    BEHAVIOR_COUNT
} runner_behavior;

/* A mock runner that evaluates the Neg chain from the value names and returns unnamed outputs in
 * graph order. */
typedef struct {
    runner_behavior kind;
    size_t run_count;
    size_t destroy_count;
    const nnpar_graph *model;
    const float *input;
    int input_index; /* chain index of the model's input */
} mock_runner;

static int get_chain_index(const nnpar_value *value)
{
    return (int)strtol(nnpar_value_name(value) + 1, nullptr, 10);
}

static int describe_entry(void *, size_t, nnpar_dump_entry *entry)
{
    *entry = (nnpar_dump_entry){entry->size, "", NNPAR_FLOAT32, 1, {ELEMENT_COUNT}};
    return 0;
}

static int read_output(void *user, size_t index, void *data, size_t bytes)
{
    const mock_runner *mock = user;
    bool faulty = true;
    for (size_t i = 0; mock->kind == FAULTY_WHEN_FUSED && i < nnpar_graph_output_count(mock->model);
         i++) {
        faulty &= get_chain_index(nnpar_graph_output(mock->model, i)) != 2;
    }
    float *values = memcpy(data, mock->input, bytes);
    for (int step = mock->input_index + 1;
         step <= get_chain_index(nnpar_graph_output(mock->model, index)); step++) {
        for (size_t i = 0; i < ELEMENT_COUNT; i++) {
            values[i] = -values[i];
        }
        values[1] +=
            step == 3 && faulty ? (float)(mock->kind == NONDETERMINISTIC ? mock->run_count : 1) : 0;
    }
    return 0;
}

static nnpar_status run_model(void *user, nnpar_context *ctx, const nnpar_graph *model,
                              const nnpar_feed *feed, nnpar_dump **outputs)
{
    mock_runner *mock = user;
    const nnpar_value *input = nnpar_graph_input(model, 0);
    size_t count = nnpar_graph_output_count(model);
    mock->run_count++;
    mock->model = model;
    mock->input = nnpar_tensor_data(nnpar_feed_get(feed, nnpar_value_name(input)));
    mock->input_index = get_chain_index(input);
    if (mock->kind == REJECTS_EXTRA_OUTPUTS && count > 1) {
        return NNPAR_CALLBACK_FAILED;
    }
    nnpar_dump_source source = {sizeof source, mock, count, describe_entry, read_output};
    return nnpar_dump_open_source(ctx, &source, outputs);
}

static void destroy_runner(void *user)
{
    ((mock_runner *)user)->destroy_count++;
}

static nnpar_feed *make_sample_feed(nnpar_context *ctx, const nnpar_graph *graph, size_t index)
{
    return make_single_input_feed(
        ctx, graph, "x",
        make_float_tensor(ctx, DIMS(ELEMENT_COUNT), samples + index * ELEMENT_COUNT));
}

static void schedule_allocation_failure(fixture *f, size_t failure_index)
{
    f->tracker.failing_request = f->tracker.request_count + failure_index;
}

/* Returns whether the injected failure was reached. Asserts that the call failed for no other
 * reason. */
static bool check_injected_failure(fixture *f, nnpar_status status)
{
    bool reached = f->tracker.request_count >= f->tracker.failing_request;
    f->tracker.failing_request = 0;
    assert_true(status == NNPAR_OK || (reached && status == NNPAR_OUT_OF_MEMORY));
    return reached;
}

static void locates_fault_for_each_runner_behavior(void **state)
{
    fixture *f = *state;
    nnpar_graph *graph = build_negation_chain(f->ctx, LAYER_COUNT, ELEMENT_COUNT);
    nnpar_feed *feed = make_sample_feed(f->ctx, graph, 0);
    for (runner_behavior kind = FAULTY_WHEN_FUSED; kind < BEHAVIOR_COUNT; kind++) {
        for (size_t failure_index = 1, done = 0; !done; failure_index++) {
            mock_runner mock = {kind};
            nnpar_runner runner = {sizeof runner, &mock, "test", run_model, destroy_runner};
            nnpar_compare_options options = {sizeof options, .seconds = -1};
            nnpar_comparison *comparison;
            schedule_allocation_failure(f, failure_index);
            done = !check_injected_failure(f, nnpar_compare_runner(f->ctx,
                                                                   (const nnpar_feed *[]){feed}, 1,
                                                                   &runner, &options, &comparison));
            assert_int_equal(mock.destroy_count, 1);
            if (done) {
                const nnpar_finding *finding = nnpar_comparison_finding(comparison, 0);
                assert_int_equal(nnpar_comparison_finding_count(comparison), 1);
                assert_string_equal(nnpar_value_name(finding->layer->value), "v3");
                assert_int_equal(finding->remark == nullptr, kind == REJECTS_EXTRA_OUTPUTS);
            }
            nnpar_comparison_free(comparison);
        }
    }
    nnpar_feed_free(feed);
    nnpar_graph_free(graph);
}

static nnpar_dump *make_stacked_dump(fixture *f, const char *file, float gain)
{
    float values[2 * ELEMENT_COUNT];
    for (size_t i = 0; i < NP_COUNT(values); i++) {
        values[i] = gain * samples[i];
    }
    nnpar_tensor *tensor = make_float_tensor(f->ctx, DIMS(2, ELEMENT_COUNT), values);
    nnpar_dump_writer *writer;
    nnpar_dump *dump;
    assert_succeeds(f->ctx, nnpar_dump_writer_new(f->ctx, fixture_get_path(f, file), &writer));
    assert_succeeds(f->ctx, nnpar_dump_writer_add(f->ctx, writer, "v1", tensor));
    assert_succeeds(f->ctx, nnpar_dump_writer_commit(f->ctx, writer));
    assert_succeeds(f->ctx, nnpar_dump_open(f->ctx, fixture_get_path(f, file), nullptr, &dump));
    nnpar_dump_writer_free(writer);
    nnpar_tensor_free(tensor);
    return dump;
}

static void locates_faulty_stage_of_stacked_samples(void **state)
{
    fixture *f = *state;
    nnpar_graph *graph = build_negation_chain(f->ctx, 1, ELEMENT_COUNT);
    nnpar_feed *feeds[] = {make_sample_feed(f->ctx, graph, 0), make_sample_feed(f->ctx, graph, 1)};
    nnpar_dump *dumps[] = {make_stacked_dump(f, "a.npz", -1), make_stacked_dump(f, "b.npz", 1)};
    nnpar_sample stage_samples[4];
    const nnpar_sample *pointers[4];
    for (size_t i = 0; i < NP_COUNT(stage_samples); i++) {
        stage_samples[i] = (nnpar_sample){sizeof stage_samples[i], feeds[i % 2], dumps[i / 2],
                                          nullptr, i < 2 ? "parsed" : "optimized"};
        pointers[i] = &stage_samples[i];
    }
    for (size_t failure_index = 1, done = 0; !done; failure_index++) {
        nnpar_comparison *comparison;
        char *text = nullptr;
        schedule_allocation_failure(f, failure_index);
        nnpar_status status = nnpar_compare_samples(f->ctx, pointers, 4, nullptr, &comparison);
        if (status == NNPAR_OK) {
            status = nnpar_report_comparison(f->ctx, comparison, 0, &text);
        }
        done = !check_injected_failure(f, status);
        if (done) {
            assert_int_equal(nnpar_comparison_stage(comparison), 1);
            assert_non_null(strstr(text, "All 2 samples show it"));
        }
        nnpar_memory_free(text);
        nnpar_comparison_free(comparison);
    }
    for (size_t i = 0; i < 2; i++) {
        nnpar_feed_free(feeds[i]);
        nnpar_dump_free(dumps[i]);
    }
    nnpar_graph_free(graph);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(locates_fault_for_each_runner_behavior),
        FIXTURE_TEST(locates_faulty_stage_of_stacked_samples),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
