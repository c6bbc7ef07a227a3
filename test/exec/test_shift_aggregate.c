/* Tests the fused RESA shift-aggregate kernel and the plan's fusions against the unfused nodes. */
#include "random_inputs.h"

#include "exec/session.h"

#include <nnparity/builder.h>

#include <string.h>

typedef enum {
    UNMODIFIED,
    SWAPPED_INDICES,
    REVERSED_SLICE,
    OVERLAPPING_SLICES,
    SLICES_IN_ORDER,
    ROLL_OF_CHANNELS,
    ROLL_OF_OTHER_TENSOR,
    OTHER_RESIDUAL,
    SECOND_CONSUMER,
    FACTOR_PER_CHANNEL,
    OTHER_ACTIVATION,
    VARIATION_COUNT
} variation;

/* The operands of y = x + alpha * relu(conv(roll(x))), and its graph encoding. */
typedef struct {
    nnpar_tensor *x;
    nnpar_tensor *weights;
    nnpar_tensor *bias;
    int axis;
    int64_t shift;
    float alpha;
    bool by_slices;
    variation mutation;
    const char *requested_name;  /* name of a requested intermediate tensor, or NULL */
    bool observed;               /* request it through an observer instead of the result list */
    const char *overridden_name; /* name of an intermediate tensor overridden with x, or NULL */
} aggregate_case;

static const char *const intermediate_names[] = {"rolled", "conv", "relu", "scaled"};

static aggregate_case draw_aggregate_case(void)
{
    aggregate_case s = {.axis = (int)draw_int(2, 3)};
    np_shape x = DRAW_SHAPE(draw_int(1, 2), 0, 0, 0);
    for (int axis = 1; axis < 4; axis++) {
        x.dims[axis] = axis == 1 ? draw_int(2, 5) : draw_int(4, 19);
    }
    np_shape weights = DRAW_SHAPE(x.dims[1], x.dims[1], 1, 1);
    weights.dims[draw_int(2, 3)] = 9;
    int64_t distance = x.dims[s.axis] >> draw_int(1, 4);
    s.shift = NP_MAX(distance, 1) * (draw_one_in(2) ? 1 : -1);
    s.alpha = draw_one_in(4) ? 1 : draw_float(-2, 2);
    s.x = draw_tensor(x);
    s.weights = draw_tensor(weights);
    s.bias = draw_one_in(2) ? draw_tensor(DRAW_SHAPE(x.dims[1])) : nullptr;
    s.by_slices = draw_one_in(2);
    return s;
}

static int64_t get_rolled_index(const aggregate_case *s, int64_t i)
{
    int64_t length = s->x->shape.dims[s->axis];
    return ((i + s->shift) % length + length) % length;
}

static nnpar_tensor *compute_unfused_output(const aggregate_case *s)
{
    const float *x = s->x->data;
    nnpar_tensor *rolled = make_poisoned_tensor(NNPAR_FLOAT32, s->x->shape);
    int64_t inner = np_shape_multiply_dims(&s->x->shape, s->axis + 1, s->x->shape.rank);
    for (int64_t i = 0; i < (int64_t)rolled->count; i++) {
        int64_t position = i / inner % s->x->shape.dims[s->axis];
        ((float *)rolled->data)[i] = x[i + (get_rolled_index(s, position) - position) * inner];
    }
    nnpar_conv_params params = {sizeof params, {.auto_pad = NNPAR_PAD_SAME_UPPER}};
    nnpar_tensor *result;
    DRAW_OK(nnpar_conv(draw_ctx, NNPAR_TIER_EXACT, &params, rolled, s->weights, s->bias, &result));
    float *y = result->data;
    for (size_t i = 0; i < result->count; i++) {
        y[i] = x[i] + s->alpha * (y[i] < 0 ? 0 : y[i]);
    }
    return track_tensor(result);
}

static nnpar_tensor *compute_fused(const aggregate_case *s, nnpar_tier tier, nnpar_layout layout)
{
    nnpar_shift_aggregate_params params = {sizeof params, layout, (size_t)s->axis - 2, s->shift,
                                           s->alpha};
    const nnpar_tensor *x = layout == NNPAR_CHANNELS_LAST ? transpose_to_channels_last(s->x) : s->x;
    nnpar_tensor *y;
    DRAW_OK(nnpar_shift_aggregate(draw_ctx, tier, &params, x, s->weights, s->bias, &y));
    return track_tensor(y);
}

static void check_kernel(const aggregate_case *s)
{
    nnpar_tensor *expected = compute_unfused_output(s);
    for (nnpar_tier tier = NNPAR_TIER_FAST; tier <= NNPAR_TIER_EXACT; tier++) {
        assert_close_summed(compute_fused(s, tier, NNPAR_CHANNELS_FIRST), expected);
        assert_close_summed(compute_fused(s, tier, NNPAR_CHANNELS_LAST),
                            transpose_to_channels_last(expected));
    }
}

static void the_kernel_matches_the_chain(void **)
{
    for (DRAW_ROUNDS(160)) {
        aggregate_case s = draw_aggregate_case();
        check_kernel(&s);
    }
}

static void the_kernel_rolls_across_panels(void **)
{
    for (DRAW_ROUNDS(2 * DRAW_CONTEXT_COUNT)) {
        bool rows = round < DRAW_CONTEXT_COUNT;
        aggregate_case s = {.axis = rows ? 2 : 3, .shift = rows ? 18 / 4 : -50 / 8, .alpha = 2};
        s.x = draw_tensor(DRAW_SHAPE(1, 5, 18, 50));
        s.weights = draw_tensor(rows ? DRAW_SHAPE(5, 5, 1, 9) : DRAW_SHAPE(5, 5, 9, 1));
        check_kernel(&s);
    }
}

static void the_kernel_supports_any_rank_kernel_size_and_shift(void **)
{
    for (DRAW_ROUNDS(100)) {
        aggregate_case s = {.x = draw_tensor(draw_shape((int)draw_int(3, 5), false)),
                            .alpha = 0.5F};
        np_shape weights = s.x->shape;
        weights.dims[0] = weights.dims[1];
        for (int axis = 2; axis < weights.rank; axis++) {
            weights.dims[axis] = draw_int(1, 3);
        }
        s.weights = draw_tensor(weights);
        s.axis = (int)draw_int(2, weights.rank - 1);
        s.shift = draw_int(-40, 40);
        check_kernel(&s);
    }
}

static void a_positive_shift_reads_ahead(void **)
{
    aggregate_case s = {make_tensor_from_list(DRAW_SHAPE(1, 1, 1, 4), DRAW_LIST(1, 2, -3, 4)),
                        make_tensor_from_list(DRAW_SHAPE(1, 1, 1, 1), DRAW_LIST(5)), .axis = 3,
                        .shift = 1, .alpha = 2};
    assert_close_to_list(compute_fused(&s, NNPAR_TIER_EXACT, NNPAR_CHANNELS_FIRST), s.x->shape, 21,
                         2, 37, 14);
}

#define ADD_NODE(builder, op, output, ...) \
    add_node(builder, op, output, (const char *[]){__VA_ARGS__, nullptr})

static void add_node(nnpar_builder *b, const char *op, const char *output, const char **inputs)
{
    size_t count = 0;
    while (inputs[count]) {
        count++;
    }
    DRAW_OK(nnpar_builder_add_node(draw_ctx, b, op, nullptr, inputs, count, &output, 1));
}

static const char *add_constant(nnpar_builder *b, const char *name, const nnpar_tensor *tensor)
{
    if (tensor) {
        DRAW_OK(nnpar_builder_add_constant(draw_ctx, b, name, tensor));
    }
    return tensor ? name : nullptr;
}

static void add_slice(nnpar_builder *b, const char *const names[5], const char *source,
                      const int64_t bounds[4])
{
    for (size_t i = 0; i < 4; i++) {
        nnpar_tensor *bound = make_poisoned_tensor(NNPAR_INT64, DRAW_SHAPE(1));
        np_tensor_set_int(bound, 0, bounds[i]);
        add_constant(b, names[i + 1], bound);
    }
    ADD_NODE(b, "Slice", names[0], source, names[1], names[2], names[3], names[4]);
}

static void add_roll_by_slices(nnpar_builder *b, const aggregate_case *s, const char *source)
{
    int64_t cut = draw_one_in(2) ? s->shift : get_rolled_index(s, 0);
    int64_t tail[] = {cut, INT64_MAX, s->axis, 1};
    int64_t head[] = {0, cut, s->axis, 1};
    if (s->mutation == REVERSED_SLICE) {
        /* The same start and length as in a roll. */
        memcpy(tail, (int64_t[]){cut, 2 * s->shift, s->axis, -1}, sizeof tail);
    } else if (s->mutation == OVERLAPPING_SLICES) {
        memcpy(head, (int64_t[]){1, get_rolled_index(s, 0) + 1, s->axis, 1}, sizeof head);
    }
    add_slice(b, (const char *[]){"tail", "t0", "t1", "t2", "t3"}, source, tail);
    add_slice(b, (const char *[]){"head", "h0", "h1", "h2", "h3"}, source, head);
    bool in_order = s->mutation == SLICES_IN_ORDER;
    ADD_NODE(b, "Concat", "rolled", in_order ? "head" : "tail", in_order ? "tail" : "head");
}

static void add_roll_by_gather(nnpar_builder *b, const aggregate_case *s, const char *source)
{
    int64_t length = s->x->shape.dims[s->axis];
    nnpar_tensor *indices =
        make_poisoned_tensor(draw_one_in(2) ? NNPAR_INT64 : NNPAR_INT32, DRAW_SHAPE(length));
    for (int64_t i = 0; i < length; i++) {
        bool swapped = s->mutation == SWAPPED_INDICES && i >= length - 2;
        int64_t index = get_rolled_index(s, swapped ? 2 * length - 3 - i : i);
        np_tensor_set_int(indices, (size_t)i, draw_one_in(4) ? index - length : index);
    }
    ADD_NODE(b, "Gather", "rolled", source, add_constant(b, "indices", indices));
}

static void add_conv(nnpar_builder *b, const aggregate_case *s, const char *op, const char *source)
{
    const int64_t *dims = s->weights->shape.dims;
    int64_t pads[] = {dims[2] / 2, dims[3] / 2, dims[2] / 2, dims[3] / 2};
    ADD_NODE(b, op, "conv", source, add_constant(b, "weights", s->weights),
             add_constant(b, "bias", s->bias));
    DRAW_OK(nnpar_builder_set_ints(draw_ctx, b, "pads", pads, NP_COUNT(pads)));
    DRAW_OK(nnpar_builder_set_int(draw_ctx, b, "group", dims[0] / dims[1]));
}

static void add_commutative_node(nnpar_builder *b, const char *op, const char *output,
                                 const char *first_input, const char *second_input)
{
    bool swapped = draw_one_in(2);
    ADD_NODE(b, op, output, swapped ? second_input : first_input,
             swapped ? first_input : second_input);
}

static nnpar_builder *begin_case_graph(const aggregate_case *s)
{
    nnpar_builder *b;
    DRAW_OK(nnpar_builder_new(draw_ctx, "step", 17, &b));
    DRAW_OK(nnpar_builder_add_input(draw_ctx, b, "x", s->x->dtype, 4, s->x->shape.dims, nullptr));
    DRAW_OK(nnpar_builder_add_output(draw_ctx, b, "y"));
    ADD_NODE(b, "Neg", "other", "x");
    return b;
}

static nnpar_builder *build_case_graph(const aggregate_case *s)
{
    nnpar_builder *b = begin_case_graph(s);
    const char *source = s->mutation == ROLL_OF_OTHER_TENSOR ? "other" : "x";
    (s->by_slices ? add_roll_by_slices : add_roll_by_gather)(b, s, source);
    DRAW_OK(nnpar_builder_set_int(draw_ctx, b, "axis", draw_one_in(2) ? s->axis : s->axis - 4));
    add_conv(b, s, "Conv", "rolled");
    ADD_NODE(b, s->mutation == OTHER_ACTIVATION ? "LeakyRelu" : "Relu", "relu", "conv");
    if (s->alpha != 1) {
        const nnpar_tensor *factor =
            s->mutation == FACTOR_PER_CHANNEL
                ? draw_tensor(DRAW_SHAPE(s->x->shape.dims[1], 1, 1))
                : make_tensor_from_list((np_shape){0}, DRAW_LIST(s->alpha));
        add_commutative_node(b, "Mul", "scaled", "relu", add_constant(b, "alpha", factor));
    }
    add_commutative_node(b, "Add", s->mutation == SECOND_CONSUMER ? "sum" : "y",
                         s->mutation == OTHER_RESIDUAL ? "other" : "x",
                         s->alpha != 1 ? "scaled" : "relu");
    if (s->mutation == SECOND_CONSUMER) {
        ADD_NODE(b, "Sub", "y", "sum", intermediate_names[draw_int(0, 3)]);
    }
    return b;
}

typedef struct {
    const char *requested_name;
    nnpar_tensor *inner;
    nnpar_tensor *y;
    size_t steps;
    size_t fusion_count;
    size_t aggregate_count;
} run_result;

static int is_requested(void *user, const nnpar_value *value)
{
    const run_result *actual = user;
    return strcmp(nnpar_value_name(value), actual->requested_name) == 0;
}

static int record_tensor(void *user, const nnpar_value *, const nnpar_tensor *tensor)
{
    run_result *actual = user;
    actual->inner = track_tensor(nnpar_tensor_retain(tensor));
    return 0;
}

static run_result run_graph(const nnpar_graph *graph, const aggregate_case *s, nnpar_tier tier)
{
    run_result actual = {s->requested_name};
    bool listed = s->requested_name && !s->observed;
    const char *results[] = {"y", s->requested_name};
    nnpar_session_options options = {
        sizeof options, tier,   results, listed ? 2 : 1, s->observed ? record_tensor : nullptr,
        is_requested,   &actual};
    nnpar_feed *feed;
    nnpar_session *session;
    DRAW_OK(nnpar_feed_new(draw_ctx, graph, &feed));
    DRAW_OK(nnpar_feed_set(draw_ctx, feed, "x", s->x));
    if (s->overridden_name) {
        DRAW_OK(nnpar_feed_set(draw_ctx, feed, s->overridden_name, s->x));
    }
    DRAW_OK(nnpar_session_new(draw_ctx, graph, &options, &session));
    DRAW_OK(nnpar_session_run(draw_ctx, session, feed));
    actual.y = track_tensor(nnpar_tensor_retain(nnpar_session_result(session, "y")));
    if (listed) {
        record_tensor(&actual, nullptr, nnpar_session_result(session, s->requested_name));
    }
    actual.steps = session->plan.step_count;
    for (size_t i = 0; i < actual.steps; i++) {
        const np_fusion *fusion = session->plan.steps[i].fusion;
        actual.fusion_count += fusion != nullptr;
        actual.aggregate_count += fusion && fusion->aggregate.conv;
    }
    nnpar_session_free(session);
    nnpar_feed_free(feed);
    return actual;
}

/* Frees the builder. Compares the fast tier with the exact tier, which does not fuse. */
static run_result run_both_tiers(nnpar_builder *b, const aggregate_case *s)
{
    nnpar_graph *graph;
    DRAW_OK(nnpar_builder_finish(draw_ctx, b, &graph));
    nnpar_builder_free(b);
    run_result exact = run_graph(graph, s, NNPAR_TIER_EXACT);
    run_result fast = run_graph(graph, s, NNPAR_TIER_FAST);
    nnpar_graph_free(graph);
    assert_int_equal(exact.fusion_count, 0);
    assert_close_summed(fast.y, exact.y);
    if (s->requested_name) {
        assert_non_null(fast.inner);
        assert_close_summed(fast.inner, exact.inner);
    }
    return fast;
}

static void chain_is_fused_into_one_step(void **)
{
    for (DRAW_ROUNDS(120)) {
        aggregate_case s = draw_aggregate_case();
        run_result actual = run_both_tiers(build_case_graph(&s), &s);
        assert_int_equal(actual.aggregate_count, 1);
        assert_int_equal(actual.steps, 1);
        assert_close_summed(actual.y, compute_unfused_output(&s));
    }
}

static void depthwise_chain_is_fused(void **)
{
    for (DRAW_ROUNDS(20)) {
        aggregate_case s = draw_aggregate_case();
        np_shape weights = s.weights->shape;
        weights.dims[1] = 1;
        s.weights = draw_tensor(weights);
        assert_int_equal(run_both_tiers(build_case_graph(&s), &s).aggregate_count, 1);
    }
}

static void requested_intermediate_prevents_fusion(void **)
{
    for (DRAW_ROUNDS(60)) {
        aggregate_case s = draw_aggregate_case();
        s.alpha = 2;
        s.requested_name =
            s.by_slices && draw_one_in(4) ? "head" : intermediate_names[draw_int(0, 3)];
        s.observed = draw_one_in(2);
        run_result actual = run_both_tiers(build_case_graph(&s), &s);
        assert_int_equal(actual.aggregate_count, 0);
        assert_close_summed(actual.y, compute_unfused_output(&s));
    }
}

static void overridden_intermediate_prevents_fusion(void **)
{
    for (DRAW_ROUNDS(4 * NP_COUNT(intermediate_names))) {
        aggregate_case s = draw_aggregate_case();
        s.alpha = 2;
        s.overridden_name = intermediate_names[round / 4];
        assert_int_equal(run_both_tiers(build_case_graph(&s), &s).aggregate_count, 0);
    }
}

static void zero_shift_matches_unfused_result(void **)
{
    for (DRAW_ROUNDS(8)) {
        aggregate_case s = draw_aggregate_case();
        s.shift = 0;
        assert_close_summed(run_both_tiers(build_case_graph(&s), &s).y, compute_unfused_output(&s));
    }
}

static void observing_the_result_keeps_the_fusion(void **)
{
    aggregate_case s = draw_aggregate_case();
    s.requested_name = "y";
    s.observed = true;
    assert_int_equal(run_both_tiers(build_case_graph(&s), &s).aggregate_count, 1);
}

static void mutated_patterns_are_not_fused(void **)
{
    for (DRAW_ROUNDS(16 * (VARIATION_COUNT - 1))) {
        aggregate_case s = draw_aggregate_case();
        s.alpha = 2;
        s.mutation = (variation)(1 + round / 16);
        if (s.mutation <= SLICES_IN_ORDER) {
            s.by_slices = s.mutation != SWAPPED_INDICES;
            s.shift = -2; /* reversing a length-1 slice is a no-op */
        } else if (s.mutation == ROLL_OF_CHANNELS) {
            s.axis = 1;
            s.shift = 1;
        }
        assert_int_equal(run_both_tiers(build_case_graph(&s), &s).aggregate_count, 0);
    }
}

static void conv_fuses_residual_and_activation(void **)
{
    const char *activations[] = {"Relu",      "LeakyRelu", "Sigmoid", "HardSigmoid",
                                 "HardSwish", "Tanh",      "Sin"};
    for (DRAW_ROUNDS(DRAW_CONTEXT_COUNT * NP_COUNT(activations))) {
        const char *activation = activations[round / DRAW_CONTEXT_COUNT];
        aggregate_case s = draw_aggregate_case();
        nnpar_builder *b = begin_case_graph(&s);
        add_conv(b, &s, draw_one_in(2) ? "Conv" : "ConvTranspose", "x");
        add_commutative_node(b, "Add", "sum", "conv", "x");
        ADD_NODE(b, activation, "y", "sum");
        assert_int_equal(run_both_tiers(b, &s).steps, strcmp(activation, "Sin") == 0 ? 2 : 1);
    }
}

static void only_a_separate_full_size_tensor_is_a_residual(void **)
{
    for (DRAW_ROUNDS(8)) {
        aggregate_case s = draw_aggregate_case();
        nnpar_builder *b = begin_case_graph(&s);
        add_conv(b, &s, "Conv", "x");
        add_constant(b, "row", draw_tensor(DRAW_SHAPE(s.x->shape.dims[3])));
        add_commutative_node(b, "Add", "y", "conv", round < 4 ? "conv" : "row");
        assert_int_equal(run_both_tiers(b, &s).fusion_count, 0);
    }
}

static void a_clip_is_fused_only_if_its_bounds_are_constant(void **)
{
    for (DRAW_ROUNDS(8)) {
        bool constant = round < 4;
        aggregate_case s = draw_aggregate_case();
        nnpar_builder *b = begin_case_graph(&s);
        add_conv(b, &s, "Conv", "x");
        add_constant(b, "low", make_tensor_from_list((np_shape){0}, DRAW_LIST(-0.25)));
        add_constant(b, "high", make_tensor_from_list((np_shape){0}, DRAW_LIST(0.5)));
        ADD_NODE(b, "ReduceMax", "largest", "x");
        DRAW_OK(nnpar_builder_set_int(draw_ctx, b, "keepdims", 0));
        ADD_NODE(b, "Clip", "y", "conv", "low", constant ? "high" : "largest");
        assert_int_equal(run_both_tiers(b, &s).fusion_count, constant);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DRAW_TEST(the_kernel_matches_the_chain),
        DRAW_TEST(the_kernel_rolls_across_panels),
        DRAW_TEST(the_kernel_supports_any_rank_kernel_size_and_shift),
        DRAW_TEST(a_positive_shift_reads_ahead),
        DRAW_TEST(chain_is_fused_into_one_step),
        DRAW_TEST(depthwise_chain_is_fused),
        DRAW_TEST(requested_intermediate_prevents_fusion),
        DRAW_TEST(overridden_intermediate_prevents_fusion),
        DRAW_TEST(zero_shift_matches_unfused_result),
        DRAW_TEST(observing_the_result_keeps_the_fusion),
        DRAW_TEST(mutated_patterns_are_not_fused),
        DRAW_TEST(conv_fuses_residual_and_activation),
        DRAW_TEST(only_a_separate_full_size_tensor_is_a_residual),
        DRAW_TEST(a_clip_is_fused_only_if_its_bounds_are_constant),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
