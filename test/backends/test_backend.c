/* Tests custom backends with failing callbacks, calibration statistics, and allocation failures in
 * both. */
#include "support.h"

#include <math.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/mman.h>

constexpr int MATRIX_SIZE = 6;

typedef struct {
    const char *failing_callback; /* name of the callback that returns an error */
    float scale;
    int live_kernel_count;
    int destroy_count;
    int run_count;
} mock_backend;

static int get_callback_status(const void *user, const char *callback)
{
    const mock_backend *mock = user;
    return mock->failing_callback && strcmp(mock->failing_callback, callback) == 0 ? 7 : 0;
}

static int check_node_support(void *user, const nnpar_node *node, int *result)
{
    *result = node != nullptr;
    return get_callback_status(user, "accepts");
}

static int check_fusion(void *user, const nnpar_node *producer, const nnpar_node *consumer,
                        int *result)
{
    *result = producer == consumer;
    return get_callback_status(user, "fuses");
}

static int check_shared_scale(void *user, const nnpar_node *node, size_t input, int *result)
{
    *result = input == 0 && strcmp(nnpar_node_op_type(node), "Identity") == 0;
    return get_callback_status(user, "shares_scale");
}

static int choose_qparams(void *user, const nnpar_activation *activation, nnpar_grid *qparams)
{
    qparams->count = 1;
    qparams->lowest = INT8_MIN;
    qparams->highest = INT8_MAX;
    qparams->scales[0] =
        ((mock_backend *)user)->scale * (float)fmax(activation->highest, -activation->lowest);
    return get_callback_status(user, "choose_grid");
}

static int quantize_weights(void *user, const nnpar_weights *weights, nnpar_grid *qparams,
                            float *values)
{
    assert_int_equal(qparams->count, 0);
    assert_memory_equal(values, nnpar_tensor_data(weights->tensor), sizeof(float));
    return get_callback_status(user, "quantize_weights");
}

static int check_round_trip(void *user, const nnpar_value *value, const nnpar_grid *qparams,
                            const nnpar_tensor *x, float *y)
{
    assert_true(value && qparams->count == 1 && y != nnpar_tensor_data(x));
    return get_callback_status(user, "round_trip");
}

static int prepare_kernel(void *user, const nnpar_kernel_setup *setup, void **kernel)
{
    if (!get_callback_status(user, "prepare") &&
        strcmp(nnpar_node_op_type(setup->node), "Identity") == 0) {
        ((mock_backend *)user)->live_kernel_count++;
        *kernel = user;
    }
    return get_callback_status(user, "prepare");
}

static int run_kernel(void *user, void *kernel, nnpar_context *ctx, const nnpar_node *node,
                      const nnpar_tensor *const *inputs, nnpar_tensor **outputs)
{
    assert_true(kernel == user && ctx && node);
    ((mock_backend *)user)->run_count++;
    outputs[0] = nnpar_tensor_retain(inputs[0]);
    return get_callback_status(user, "run");
}

static void release_kernel(void *user, void *kernel)
{
    assert_ptr_equal(kernel, user);
    ((mock_backend *)user)->live_kernel_count--;
}

static void destroy_backend(void *user)
{
    ((mock_backend *)user)->destroy_count++;
}

static nnpar_backend_ops make_backend_ops(mock_backend *mock)
{
    mock->scale = 1.0F / INT8_MAX;
    return (nnpar_backend_ops){sizeof(nnpar_backend_ops),
                               mock,
                               destroy_backend,
                               "host",
                               .accepts = check_node_support,
                               check_fusion,
                               check_shared_scale,
                               choose_qparams,
                               quantize_weights,
                               check_round_trip,
                               prepare_kernel,
                               run_kernel,
                               release_kernel};
}

typedef struct {
    nnpar_graph *graph;
    nnpar_feed *feed;
    nnpar_statistics *statistics;
} calibrated_model;

static calibrated_model make_calibrated_model(nnpar_context *ctx)
{
    float values[MATRIX_SIZE * MATRIX_SIZE];
    for (size_t i = 0; i < NP_COUNT(values); i++) {
        values[i] = sinf((float)(i * i));
    }
    nnpar_builder *builder = begin_graph(ctx, DIMS(MATRIX_SIZE, MATRIX_SIZE));
    nnpar_tensor *tensor = make_float_tensor(ctx, DIMS(MATRIX_SIZE, MATRIX_SIZE), values);
    assert_succeeds(ctx, nnpar_builder_add_constant(ctx, builder, "w", tensor));
    add_graph_node(ctx, builder, "MatMul", "x w", "product");
    add_graph_node(ctx, builder, "Identity", "product", "y");
    calibrated_model model = {finish_graph(ctx, builder, "y")};
    model.feed = make_single_input_feed(ctx, model.graph, "x", tensor);
    assert_succeeds(ctx, nnpar_statistics_new(ctx, &model.statistics));
    assert_succeeds(ctx, nnpar_statistics_add(ctx, model.statistics, model.feed));
    return model;
}

static void clear_calibrated_model(calibrated_model *model)
{
    nnpar_statistics_free(model->statistics);
    nnpar_feed_free(model->feed);
    nnpar_graph_free(model->graph);
}

static nnpar_status compare_with_backend(nnpar_context *ctx, const calibrated_model *model,
                                         const nnpar_backend_ops *ops)
{
    nnpar_backend *backend;
    nnpar_comparison *comparison = nullptr;
    mock_backend *mock = ops->user;
    mock->destroy_count = 0;
    nnpar_status status = nnpar_backend_new(ctx, ops, &backend);
    if (status == NNPAR_OK) {
        nnpar_device device = {sizeof device, backend, model->statistics};
        status = nnpar_compare_backend(ctx, (const nnpar_feed *[]){model->feed}, 1, &device,
                                       nullptr, &comparison);
    }
    assert_true(status != NNPAR_OK || nnpar_comparison_verdict(comparison) == NNPAR_VERDICT_NOISE);
    nnpar_comparison_free(comparison);
    nnpar_backend_free(backend);
    assert_int_equal(mock->destroy_count, 1);
    assert_int_equal(mock->live_kernel_count, 0);
    return status;
}

static void error_message_names_failed_callback(void **state)
{
    static const char *const callbacks[] = {
        "accepts",          "fuses",      "shares_scale", "choose_grid",
        "quantize_weights", "round_trip", "prepare",      "run"};
    fixture *f = *state;
    calibrated_model model = make_calibrated_model(f->ctx);
    for (size_t i = 0; i < NP_COUNT(callbacks); i++) {
        mock_backend mock = {callbacks[i]};
        nnpar_backend_ops ops = make_backend_ops(&mock);
        assert_fails(f->ctx, compare_with_backend(f->ctx, &model, &ops), NNPAR_CALLBACK_FAILED,
                     "returned 7");
        assert_non_null(strstr(nnpar_context_message(f->ctx), callbacks[i]));
    }
    mock_backend mock = {0};
    nnpar_backend_ops ops = make_backend_ops(&mock);
    mock.scale = NAN;
    assert_fails(f->ctx, compare_with_backend(f->ctx, &model, &ops), NNPAR_CALLBACK_FAILED,
                 "grid.scales must be positive");
    clear_calibrated_model(&model);
}

static void an_older_vtable_is_not_read_past_its_end(void **state)
{
    fixture *f = *state;
    calibrated_model model = make_calibrated_model(f->ctx);
    mock_backend mock = {0};
    nnpar_backend_ops ops = make_backend_ops(&mock);
    ops.size = offsetof(nnpar_backend_ops, round_trip);
    void *older = malloc(ops.size);
    assert_non_null(older);
    assert_succeeds(f->ctx, compare_with_backend(f->ctx, &model, memcpy(older, &ops, ops.size)));
    free(older);
    assert_succeeds(f->ctx, compare_with_backend(f->ctx, &model, &ops));
    assert_int_equal(mock.run_count, 0);
    clear_calibrated_model(&model);
}

static int choose_qparams_without_count(void *user, const nnpar_activation *activation,
                                        nnpar_grid *qparams)
{
    int result = choose_qparams(user, activation, qparams);
    qparams->count = 0;
    return result;
}

static int prepare_null_kernel(void *, const nnpar_kernel_setup *, void **kernel)
{
    *kernel = nullptr;
    return 0;
}

static int load_sample(void *user, nnpar_context *ctx, size_t, nnpar_feed *feed)
{
    return nnpar_feed_set(ctx, feed, "x", nnpar_feed_get(user, "x")) != NNPAR_OK;
}

/* Counts the comparison and quantization warnings that contain `substring`. */
static int count_warnings(nnpar_context *ctx, const calibrated_model *model,
                          const nnpar_backend_ops *ops, const char *substring)
{
    nnpar_backend *backend;
    nnpar_comparison *comparison;
    nnpar_quantization *quantization;
    assert_succeeds(ctx, nnpar_backend_new(ctx, ops, &backend));
    nnpar_device device = {sizeof device, backend, model->statistics};
    nnpar_sample_source samples = {sizeof samples, model->feed, 1, load_sample};
    assert_succeeds(ctx, nnpar_compare_backend(ctx, (const nnpar_feed *[]){model->feed}, 1, &device,
                                               nullptr, &comparison));
    assert_succeeds(ctx,
                    nnpar_quantize(ctx, model->graph, &samples, backend, nullptr, &quantization));
    int count = 0;
    for (size_t i = 0; nnpar_comparison_warning(comparison, i); i++) {
        count += strstr(nnpar_comparison_warning(comparison, i), substring) != nullptr;
    }
    for (size_t i = 0; nnpar_quantization_warning(quantization, i); i++) {
        count += strstr(nnpar_quantization_warning(quantization, i), substring) != nullptr;
    }
    nnpar_quantization_free(quantization);
    nnpar_comparison_free(comparison);
    nnpar_backend_free(backend);
    return count;
}

static void no_op_backend_triggers_warning(void **state)
{
    fixture *f = *state;
    calibrated_model model = make_calibrated_model(f->ctx);
    mock_backend mock = {0};
    nnpar_backend_ops ops = make_backend_ops(&mock);
    assert_int_equal(count_warnings(f->ctx, &model, &ops, "backend '"), 0);
    ops.prepare = prepare_null_kernel;
    assert_int_equal(count_warnings(f->ctx, &model, &ops, "no kernel for any node"), 1);
    ops.run = nullptr;
    assert_fails(f->ctx, compare_with_backend(f->ctx, &model, &ops), NNPAR_INVALID_ARGUMENT,
                 "`run` must be set");

    ops = (nnpar_backend_ops){sizeof ops, &mock, .choose_grid = choose_qparams};
    assert_int_equal(count_warnings(f->ctx, &model, &ops, "backend '"), 0);
    ops.choose_grid = choose_qparams_without_count;
    assert_int_equal(count_warnings(f->ctx, &model, &ops, "sets grid.count"), 2);
    ops.size = sizeof(void *);
    assert_int_equal(count_warnings(f->ctx, &model, &ops, "compared with itself"), 2);
    clear_calibrated_model(&model);
}

static nnpar_status compare_with_mock_backend(fixture *f, const calibrated_model *model)
{
    mock_backend mock = {0};
    nnpar_backend_ops ops = make_backend_ops(&mock);
    return compare_with_backend(f->ctx, model, &ops);
}

static nnpar_status export_qdq(fixture *f, const calibrated_model *model)
{
    nnpar_backend *backend;
    nnpar_graph *qdq;
    NP_TRY(nnpar_backend_open(f->ctx, "int16,per-channel", &backend));
    nnpar_device device = {sizeof device, backend, model->statistics};
    nnpar_status status = nnpar_pass_qdq(f->ctx, model->graph, &device, &qdq);
    assert_true(status != NNPAR_OK || nnpar_graph_opset(qdq, "") == 21);
    nnpar_graph_free(qdq);
    nnpar_backend_free(backend);
    return status;
}

static nnpar_status round_trip_statistics(fixture *f, const calibrated_model *model)
{
    nnpar_statistics *loaded;
    NP_TRY(nnpar_statistics_save(f->ctx, model->statistics, fixture_get_path(f, "saved.npz")));
    NP_TRY(nnpar_statistics_load(f->ctx, f->path, &loaded));
    nnpar_status status = nnpar_statistics_merge(f->ctx, loaded, model->statistics);
    status = status == NNPAR_OK ? nnpar_statistics_add(f->ctx, loaded, model->feed) : status;
    nnpar_tensor_statistics y = {sizeof y};
    assert_succeeds(f->ctx, nnpar_statistics_describe(f->ctx, loaded, "y", 0, 0, &y));
    assert_true(status != NNPAR_OK || y.sample_count == 3);
    nnpar_statistics_free(loaded);
    return status;
}

static void handles_every_allocation_failure(void **state)
{
    static nnpar_status (*const jobs[])(fixture *, const calibrated_model *) = {
        compare_with_mock_backend, export_qdq, round_trip_statistics};
    fixture *f = *state;
    calibrated_model model = make_calibrated_model(f->ctx);
    f->ctx->unpooled_arenas = true;
    for (size_t job = 0; job < NP_COUNT(jobs); job++) {
        for (size_t number = 1, reached = 1; reached; number++) {
            f->tracker.failing_request = f->tracker.request_count + number;
            nnpar_status status = jobs[job](f, &model);
            reached = f->tracker.request_count >= f->tracker.failing_request;
            f->tracker.failing_request = 0;
            if (status != NNPAR_OK && !(reached && status == NNPAR_OUT_OF_MEMORY)) {
                fail_msg("job %zu, allocation %zu: %s", job, number, nnpar_context_message(f->ctx));
            }
        }
    }
    clear_calibrated_model(&model);
}

static nnpar_tensor_statistics describe_statistics(nnpar_context *ctx,
                                                   const nnpar_statistics *statistics,
                                                   const char *name, nnpar_calibration method)
{
    nnpar_tensor_statistics described = {sizeof described};
    assert_succeeds(ctx, nnpar_statistics_describe(ctx, statistics, name, method, 99, &described));
    return described;
}

static void channel_ranges_support_any_axis(void **state)
{
    static const float expected_min[][2] = {{1, 5}, {1, 3}, {1, 2}};
    static const float expected_max[][2] = {{4, 7}, {6, 7}, {7, 6}};
    fixture *f = *state;
    nnpar_tensor *x = make_float_tensor(f->ctx, DIMS(2, 2, 2), (float[]){1, 2, 3, 4, 5, 6, 7, NAN});
    for (int axis = -3; axis < 3; axis++) {
        nnpar_statistics *statistics;
        assert_succeeds(f->ctx, nnpar_statistics_new(f->ctx, &statistics));
        assert_succeeds(f->ctx, nnpar_statistics_add_tensor(f->ctx, statistics, "x", x, axis));
        nnpar_tensor_statistics actual =
            describe_statistics(f->ctx, statistics, "x", NNPAR_CALIBRATION_MIN_MAX);
        assert_true(actual.finite_count == 7 && actual.nonfinite_count == 1 &&
                    actual.channel_count == 2);
        assert_memory_equal(actual.channel_lowest, expected_min[(axis + 3) % 3],
                            sizeof expected_min[0]);
        assert_memory_equal(actual.channel_highest, expected_max[(axis + 3) % 3],
                            sizeof expected_max[0]);
        nnpar_statistics_free(statistics);
    }
    nnpar_tensor_free(x);
}

static double compute_rounding_error(const float *x, size_t count, double min, double max)
{
    double scale = (max - min) / UINT8_MAX;
    double error = 0;
    for (size_t i = 0; i < count; i++) {
        error += pow(round(fmin(fmax(x[i], min), max) / scale) * scale - x[i], 2);
    }
    return error;
}

/* Uses a Laplace distribution, whose 99th percentile is log(50). */
static void calibrated_ranges_match_distribution(void **state)
{
    constexpr int ELEMENT_COUNT = 1 << 18;
    static float values[ELEMENT_COUNT];
    fixture *f = *state;
    for (size_t i = 0; i < ELEMENT_COUNT; i += 2) {
        values[i] = logf((float)(i + 1) / (float)ELEMENT_COUNT);
        values[i + 1] = -values[i];
    }
    nnpar_statistics *statistics;
    nnpar_tensor *x = make_float_tensor(f->ctx, DIMS(ELEMENT_COUNT), values);
    assert_succeeds(f->ctx, nnpar_statistics_new(f->ctx, &statistics));
    assert_succeeds(f->ctx, nnpar_statistics_add_tensor(f->ctx, statistics, "x", x, 0));
    nnpar_tensor_statistics actual =
        describe_statistics(f->ctx, statistics, "x", NNPAR_CALIBRATION_PERCENTILE);
    assert_true(fabs(actual.highest - log(50)) < 0.01 && fabs(actual.lowest + log(50)) < 0.01);
    actual = describe_statistics(f->ctx, statistics, "x", NNPAR_CALIBRATION_MSE);
    double min_error = INFINITY;
    for (int bound = 6; bound <= 13; bound++) {
        min_error = fmin(min_error, compute_rounding_error(values, ELEMENT_COUNT, -bound, bound));
    }
    assert_true(compute_rounding_error(values, ELEMENT_COUNT, actual.lowest, actual.highest) <
                1.02 * min_error);
    nnpar_statistics_free(statistics);
    nnpar_tensor_free(x);
}

/* Unwritten anonymous pages map to the zero page, so the 1.5 GB tensor is not resident. */
static void statistics_memory_is_bounded_for_large_tensor(void **state)
{
    fixture *f = *state;
    size_t bytes = sizeof(float) * 8 * 6762 * 6762;
    void *zeros = mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(zeros != MAP_FAILED);
    nnpar_tensor *x;
    nnpar_statistics *statistics;
    assert_succeeds(f->ctx, nnpar_tensor_wrap(f->ctx, NNPAR_FLOAT32, DIMS(8, 1, 6762, 6762), zeros,
                                              nullptr, nullptr, &x));
    size_t before = reset_peak_bytes(&f->tracker);
    assert_succeeds(f->ctx, nnpar_statistics_new(f->ctx, &statistics));
    assert_succeeds(f->ctx, nnpar_statistics_add_tensor(f->ctx, statistics, "x", x, 1));
    assert_in_range(f->tracker.peak_bytes - before, 1, 1 << 20);
    assert_int_equal(describe_statistics(f->ctx, statistics, "x", 0).finite_count,
                     bytes / sizeof(float));
    nnpar_statistics_free(statistics);
    nnpar_tensor_free(x);
    munmap(zeros, bytes);
}

static void memory_does_not_grow_with_the_samples(void **state)
{
    fixture *f = *state;
    calibrated_model model = make_calibrated_model(f->ctx);
    size_t before = reset_peak_bytes(&f->tracker);
    for (int i = 0; i < 100; i++) {
        assert_succeeds(f->ctx, nnpar_statistics_add(f->ctx, model.statistics, model.feed));
    }
    assert_int_equal(f->tracker.live_bytes, before);
    assert_int_equal(describe_statistics(f->ctx, model.statistics, "x", 0).sample_count, 101);
    clear_calibrated_model(&model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(error_message_names_failed_callback),
        FIXTURE_TEST(an_older_vtable_is_not_read_past_its_end),
        FIXTURE_TEST(no_op_backend_triggers_warning),
        FIXTURE_TEST(handles_every_allocation_failure),
        FIXTURE_TEST(channel_ranges_support_any_axis),
        FIXTURE_TEST(calibrated_ranges_match_distribution),
        FIXTURE_TEST(statistics_memory_is_bounded_for_large_tensor),
        FIXTURE_TEST(memory_does_not_grow_with_the_samples),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
