/* Checks that every result outlives its inputs and context, and supports concurrent readers.
 * Use-after-free errors are detected under `make sanitize`. */
#include "support.h"

#include <pthread.h>

#define FIELD_CASE "test/data/field/maxpool_dilation2/"

constexpr size_t READER_COUNT = 4;

typedef struct {
    nnpar_context *ctx;
    nnpar_graph *graph;
    nnpar_feed *feed;
    nnpar_dump *dump;
    nnpar_session *session;
    nnpar_profile *profile;
    nnpar_backend *backend;
    nnpar_sample_source samples;
} job_inputs;

/* Exactly one member is non-null. */
typedef struct {
    nnpar_shapes *shapes;
    nnpar_comparison *comparison;
    nnpar_conversion *conversion;
    nnpar_assessment *assessment;
    nnpar_quantization *quantization;
    nnpar_repair_result *repair;
    nnpar_reproducer *reproducer;
} results;

typedef struct {
    const char *name;
    nnpar_status (*make)(const job_inputs *inputs, results *out);
    size_t readers;
} job;

static int synthesize_sample(void *, nnpar_context *ctx, size_t index, nnpar_feed *feed)
{
    return nnpar_feed_synthesize(ctx, feed, index) != NNPAR_OK;
}

static void load_inputs(job_inputs *m)
{
    *m = (job_inputs){.samples = {sizeof m->samples, nullptr, 4, synthesize_sample}};
    assert_int_equal(nnpar_context_new(nullptr, &m->ctx), NNPAR_OK);
    assert_succeeds(m->ctx, nnpar_graph_load(m->ctx, FIELD_CASE "model.onnx", &m->graph));
    assert_succeeds(m->ctx, nnpar_feed_new(m->ctx, m->graph, &m->feed));
    assert_succeeds(m->ctx, nnpar_feed_load(m->ctx, m->feed, nullptr, FIELD_CASE "input.npy"));
    assert_succeeds(m->ctx, nnpar_dump_open(m->ctx, FIELD_CASE "dump", nullptr, &m->dump));
    assert_succeeds(m->ctx, nnpar_profile_load(m->ctx, "tidl", &m->profile));
    assert_succeeds(m->ctx, nnpar_backend_open(m->ctx, "int8", &m->backend));
    assert_succeeds(m->ctx, nnpar_session_new(m->ctx, m->graph, nullptr, &m->session));
    assert_succeeds(m->ctx, nnpar_session_run(m->ctx, m->session, m->feed));
    nnpar_context_free(m->ctx); /* the objects must work with a different context */
    assert_int_equal(nnpar_context_new(nullptr, &m->ctx), NNPAR_OK);
    assert_succeeds(m->ctx, nnpar_session_run(m->ctx, m->session, m->feed));
}

static void free_inputs(job_inputs *m)
{
    nnpar_context_free(m->ctx);
    nnpar_graph_free(m->graph);
    nnpar_feed_free(m->feed);
    nnpar_dump_free(m->dump);
    nnpar_session_free(m->session);
    nnpar_profile_free(m->profile);
    nnpar_backend_free(m->backend);
}

static nnpar_status infer_shapes(const job_inputs *m, results *out)
{
    return nnpar_shapes_infer(m->ctx, m->graph, m->feed, &out->shapes);
}

static nnpar_status compare_dump(const job_inputs *m, results *out)
{
    return nnpar_compare(m->ctx, m->feed, m->dump, nullptr, &out->comparison);
}

static nnpar_status convert_model(const job_inputs *m, results *out)
{
    nnpar_convert_options options = {sizeof options, .profile = m->profile};
    return nnpar_convert(m->ctx, m->feed, &options, &out->conversion);
}

static nnpar_status check_model(const job_inputs *m, results *out)
{
    return nnpar_check(m->ctx, m->feed, m->profile, nullptr, &out->assessment);
}

static nnpar_status quantize_model(const job_inputs *m, results *out)
{
    return nnpar_quantize(m->ctx, m->graph, &m->samples, m->backend, nullptr, &out->quantization);
}

static nnpar_status repair_model(const job_inputs *m, results *out)
{
    return nnpar_repair(m->ctx, m->graph, &m->samples, m->backend, nullptr, &out->repair);
}

static nnpar_status reduce_model(const job_inputs *m, results *out)
{
    return nnpar_reduce(m->ctx, m->feed, m->dump, nullptr, nullptr, &out->reproducer);
}

static nnpar_status render_report(nnpar_context *ctx, const results *r, char **out)
{
    const unsigned json = NNPAR_REPORT_JSON;
    return r->shapes         ? nnpar_report_graph(ctx, r->shapes, json, out)
           : r->comparison   ? nnpar_report_comparison(ctx, r->comparison, json, out)
           : r->conversion   ? nnpar_report_conversion(ctx, r->conversion, json, out)
           : r->assessment   ? nnpar_report_assessment(ctx, r->assessment, json, out)
           : r->quantization ? nnpar_report_quantization(ctx, r->quantization, json, out)
           : r->repair       ? nnpar_report_repair(ctx, nullptr, r->repair, json, out)
                             : nnpar_report_reproducer(ctx, r->reproducer, json, out);
}

static void *render_in_new_context(void *result)
{
    nnpar_context *ctx;
    char *report = nullptr;
    if (nnpar_context_new(nullptr, &ctx) == NNPAR_OK) {
        (void)render_report(ctx, result, &report);
    }
    nnpar_context_free(ctx);
    return report;
}

static void clear_results(results *r)
{
    nnpar_shapes_free(r->shapes);
    nnpar_comparison_free(r->comparison);
    nnpar_conversion_free(r->conversion);
    nnpar_assessment_free(r->assessment);
    nnpar_quantization_free(r->quantization);
    nnpar_repair_free(r->repair);
    nnpar_reproducer_free(r->reproducer);
}

static void result_outlives_its_inputs(void **state)
{
    const job *row = *state;
    job_inputs inputs;
    results result = {0};
    char *expected;
    load_inputs(&inputs);
    assert_succeeds(inputs.ctx, row->make(&inputs, &result));
    assert_succeeds(inputs.ctx, render_report(inputs.ctx, &result, &expected));
    free_inputs(&inputs);

    pthread_t readers[READER_COUNT];
    for (size_t i = 0; i < row->readers; i++) {
        assert_int_equal(pthread_create(&readers[i], nullptr, render_in_new_context, &result), 0);
    }
    for (size_t i = 0; i < row->readers; i++) {
        void *report;
        assert_int_equal(pthread_join(readers[i], &report), 0);
        assert_non_null(report);
        assert_string_equal(report, expected);
        nnpar_memory_free(report);
    }
    nnpar_memory_free(expected);
    clear_results(&result);
}

int main(void)
{
    static const job jobs[] = {
        {"shapes", infer_shapes, READER_COUNT},
        {"a comparison", compare_dump, READER_COUNT},
        {"a conversion", convert_model, READER_COUNT},
        {"an assessment", check_model, READER_COUNT},
        {"a quantization", quantize_model, READER_COUNT},
        {"a repair", repair_model, 1},
        {"a reproducer", reduce_model, READER_COUNT},
    };
    struct CMUnitTest tests[NP_COUNT(jobs)];
    for (size_t i = 0; i < NP_COUNT(jobs); i++) {
        tests[i] = (struct CMUnitTest){jobs[i].name, result_outlives_its_inputs,
                                       .initial_state = (void *)&jobs[i]};
    }
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
