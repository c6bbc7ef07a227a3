/* Tests that recomputing segments of the forward pass leaves the gradients unchanged. */
#include "graph_notation.h"
#include "quant/gradients.h"

/* `a` crosses segments, Split has two results, and `labels` has no gradient of its own. */
static const char model_text[] =
    "x input 1,4,32,32; w noise 4,4,3,3; a Conv x w pads=1,1,1,1; b Relu a; c Sigmoid b;"
    "d,e Split c axis=1; f Tanh d; g Neg f; h Concat g e axis=1; i Mul h h; j Add i a;"
    "k Conv j w pads=1,1,1,1; scores Tanh j; labels ArgMax scores axis=1; l Relu k; m Neg l;"
    "n Tanh m; o Neg n; y Sigmoid o; y output; labels output";

constexpr size_t TENSOR_SIZE = sizeof(float) * 4 * 32 * 32;

typedef struct {
    uint64_t digest;
    size_t visit_count;
    size_t kept_count; /* of the tensors after the forward pass */
} gradient_summary;

static int load_sample(void *, nnpar_context *ctx, size_t index, nnpar_feed *feed)
{
    return nnpar_feed_synthesize(ctx, feed, index + 1) != NNPAR_OK;
}

static nnpar_status add_to_digest(void *user, np_gradient_pass *pass, size_t,
                                  const nnpar_value *value, const nnpar_tensor *gradient)
{
    gradient_summary *summary = user;
    size_t size = np_tensor_get_byte_size(gradient);
    summary->digest = update_digest(summary->digest, gradient->data, size);
    summary->digest = update_digest(summary->digest, pass->values[value->index]->data, size);
    summary->visit_count++;
    return NNPAR_OK;
}

static gradient_summary summarize_gradients(const np_evaluator *evaluator, size_t segment_size)
{
    gradient_summary summary = {};
    np_gradient_pass pass = {};
    assert_succeeds(evaluator->ctx, np_gradient_pass_open(evaluator, &pass));
    pass.segment_size = segment_size;
    for (size_t sample = 0; sample < evaluator->sample_count; sample++) {
        assert_succeeds(evaluator->ctx, np_run_forward(&pass, evaluator->samples[sample].feed));
        for (size_t i = 0; i < evaluator->simulation.graph->value_count; i++) {
            summary.kept_count += pass.values[i] != nullptr;
        }
        for (int projection = 0; projection < 2; projection++) {
            assert_succeeds(evaluator->ctx, np_run_backward(&pass, add_to_digest, &summary));
        }
    }
    np_gradient_pass_clear(&pass);
    return summary;
}

static void segments_keep_fewer_tensors_and_give_equal_gradients(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    nnpar_graph *graph = parse_graph_text(ctx, model_text, false);
    nnpar_backend *backend;
    assert_succeeds(ctx, nnpar_backend_open(ctx, "int8", &backend));
    nnpar_sample_source source = {sizeof source, nullptr, 2, load_sample};
    np_sample_range range = {&source, 0, source.count};
    np_evaluator evaluator = {};
    assert_succeeds(
        ctx,
        np_evaluator_open(ctx, &(np_evaluator_options){graph, backend, range, range}, &evaluator));
    gradient_summary expected = summarize_gradients(&evaluator, 0);
    assert_true(expected.visit_count > 0);
    for (size_t tensor_count = 2; tensor_count < 9; tensor_count++) {
        gradient_summary actual = summarize_gradients(&evaluator, tensor_count * TENSOR_SIZE);
        assert_int_equal(actual.visit_count, expected.visit_count);
        assert_int_equal(actual.digest, expected.digest);
        assert_true(actual.kept_count < expected.kept_count);
    }
    np_evaluator_clear(&evaluator);
    nnpar_backend_free(backend);
    nnpar_graph_free(graph);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(segments_keep_fewer_tensors_and_give_equal_gradients)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
