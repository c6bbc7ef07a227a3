/* Generates the inputs on which a derived graph is verified. */
#include "transform/verify/samples.h"

#include "transform/edit/declare_io.h"

#include "core/random.h"
#include "graph/lineage.h"

#include <math.h>
#include <string.h>

/* Inputs up to this many elements are treated as parameters, such as an image size. */
static constexpr size_t max_parameter_elements = 8;
static constexpr int64_t max_color_channels = 4;
static constexpr int index_count = 7;

/* Non-square sizes come early, since square ones mask a swap of height and width. */
static const struct {
    int64_t batch;
    int64_t channels;
    int64_t lengths[2];
} sizes[NP_SIZE_COUNT] = {
    {1, 3, {64, 64}}, {1, 3, {64, 96}},   {2, 3, {128, 64}},  {1, 3, {32, 32}},   {3, 3, {37, 45}},
    {1, 1, {64, 64}}, {1, 3, {224, 224}}, {1, 3, {256, 256}}, {1, 3, {320, 320}}, {2, 4, {8, 8}},
    {1, 1, {1, 1}},   {1, 3, {416, 416}}, {1, 3, {512, 512}}, {1, 3, {640, 640}},
};

static const struct {
    double min;
    double max;
    double noise; /* weight of the noise; the pattern has weight 1 - noise */
} ranges[NP_RANGE_COUNT] = {{0, 1, 0},    {-3, 3, 0.2},   {0, 255, 0},
                            {-1, 1, 1.0}, {0, 0.25, 0.1}, {-8, 8, 0.5}};

static void copy_static_dims(const nnpar_graph *derived, const nnpar_graph *graph,
                             const nnpar_value *input, np_shape *shape)
{
    for (size_t i = 0; derived && i < derived->input_count; i++) {
        np_permutation order;
        const np_shape *fixed = &derived->inputs[i]->declared->shape;
        if (np_trace_value(derived, derived->inputs[i], graph, &order) != input) {
            continue;
        }
        bool has_rank = shape->rank != NP_UNKNOWN_RANK;
        shape->rank = has_rank ? shape->rank : fixed->rank;
        for (int axis = 0; axis < fixed->rank && fixed->rank == shape->rank; axis++) {
            int64_t *dim = &shape->dims[order.rank > 0 ? order.axes[axis] : axis];
            *dim = has_rank && np_dim_is_known(*dim) ? *dim : fixed->dims[axis];
        }
    }
}

static const char *get_dim_name(const nnpar_value *input, int axis)
{
    return axis < input->declared->shape.rank ? input->declared->dim_names[axis] : nullptr;
}

/* Returns the size already assigned to the dimension `name`, or `fallback`. */
static int64_t find_named_dim_size(const nnpar_feed *feed, const char *name, int64_t fallback)
{
    bool is_symbolic = name && np_is_symbolic_dim_name(feed->graph, name);
    for (size_t i = 0; is_symbolic && i < feed->graph->input_count; i++) {
        const np_shape *shape = &feed->input_shapes[i];
        for (int axis = 0; axis < shape->rank; axis++) {
            const char *dim_name = get_dim_name(feed->graph->inputs[i], axis);
            if (dim_name && strcmp(dim_name, name) == 0 && np_dim_is_known(shape->dims[axis])) {
                return shape->dims[axis];
            }
        }
    }
    return fallback;
}

static void resolve_dynamic_dims(const np_sample *sample, nnpar_feed *feed, size_t index)
{
    np_shape *shape = &feed->input_shapes[index];
    int64_t last = shape->rank > 0 ? shape->dims[shape->rank - 1] : 0;
    bool channels_first =
        shape->rank >= 4 && !(np_dim_is_known(last) && last <= max_color_channels);
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t length = sizes[sample->sizes].lengths[axis % 2];
        length = axis == 1 && channels_first ? sizes[sample->sizes].channels : length;
        length = axis == 0 ? sizes[sample->sizes].batch : length;
        if (!np_dim_is_known(shape->dims[axis])) {
            shape->dims[axis] =
                find_named_dim_size(feed, get_dim_name(feed->graph->inputs[index], axis), length);
        }
    }
}

static void scale_to_range(const np_sample *sample, nnpar_tensor *x, uint64_t *random)
{
    bool is_float = np_dtype_is(x->dtype, NP_FLOATING);
    bool is_index = x->dtype == NNPAR_INT32 || x->dtype == NNPAR_INT64;
    double min = ranges[sample->range].min;
    double width = ranges[sample->range].max - min;
    double noise = ranges[sample->range].noise;
    for (size_t i = 0; i < x->count && sample->range > 0 && (is_float || is_index); i++) {
        double uniform = np_draw_uniform(random);
        double unit = (1 - noise) * np_tensor_get_double(x, i) + noise * uniform;
        np_tensor_set_double(x, i,
                             is_float ? min + width * unit : floor(uniform * (double)index_count));
    }
}

/* Keeps the user's tensor where the model would likely reject a synthetic one. */
static bool should_keep_user_tensor(const np_sample *sample, const nnpar_tensor *tensor)
{
    bool is_signal = tensor->count > max_parameter_elements &&
                     (np_dtype_is(tensor->dtype, NP_FLOATING) || tensor->dtype == NNPAR_UINT8);
    return sample->is_user_input || (sample->sizes == NP_USER_SIZES && !is_signal);
}

static void initialize_input(const np_sample *sample, const nnpar_feed *user_feed,
                             const nnpar_graph *derived, nnpar_feed *feed, size_t index)
{
    const nnpar_value *input = feed->graph->inputs[index];
    const nnpar_tensor *tensor = user_feed ? user_feed->tensors[input->index] : nullptr;
    np_shape *shape = &feed->input_shapes[index];
    *shape = user_feed ? *np_feed_get_input_shape(user_feed, input) : input->declared->shape;
    copy_static_dims(derived, feed->graph, input, shape);
    if (tensor && (sample->sizes == NP_USER_SIZES || shape->rank == NP_UNKNOWN_RANK)) {
        *shape = tensor->shape;
    }
    if (tensor && should_keep_user_tensor(sample, tensor)) {
        feed->tensors[input->index] = nnpar_tensor_retain(tensor);
    }
}

/* Uses a view of the graph with only this input, since others may be impossible to synthesize. */
static nnpar_status synthesize_input(nnpar_context *ctx, nnpar_feed *feed, size_t index,
                                     uint64_t seed)
{
    nnpar_graph single_input_graph = {.inputs = &feed->graph->inputs[index], .input_count = 1};
    nnpar_feed view = {&single_input_graph, feed->tensors, &feed->input_shapes[index]};
    return nnpar_feed_synthesize(ctx, &view, seed);
}

nnpar_status np_draw_sample(nnpar_context *ctx, const np_sample *sample,
                            const nnpar_feed *user_feed, const nnpar_graph *derived,
                            nnpar_feed *feed)
{
    const nnpar_graph *graph = feed->graph;
    for (size_t i = 0; i < graph->input_count; i++) {
        initialize_input(sample, user_feed, derived, feed, i);
    }
    for (size_t i = 0; i < graph->input_count; i++) {
        resolve_dynamic_dims(sample, feed, i);
    }
    uint64_t random = sample->seed;
    for (size_t i = 0; i < graph->input_count; i++) {
        if (!feed->tensors[graph->inputs[i]->index] &&
            feed->input_shapes[i].rank != NP_UNKNOWN_RANK &&
            nnpar_dtype_size(graph->inputs[i]->declared->dtype) > 0) {
            NP_TRY(synthesize_input(ctx, feed, i, np_draw_random_bits(&random)));
            scale_to_range(sample, feed->tensors[graph->inputs[i]->index], &random);
        }
    }
    return NNPAR_OK;
}
