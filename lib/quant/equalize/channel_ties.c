/* A union-find of channels. Data movement is traced by running the operator on channel numbers,
 * which passes shuffles and any change of layout. */
#include "core/cleanup.h"
#include "quant/equalize/channels.h"

constexpr size_t MAX_TENSOR_CHANNELS = 1 << 14;
constexpr size_t MAX_CHANNELS = (1 << 24) - 1; /* float32 represents their numbers exactly */

nnpar_status np_add_channels(np_channel_graph *graph, const nnpar_value *value, int first_axis,
                             int end_axis)
{
    size_t count =
        (size_t)np_shape_multiply_dims(&graph->shapes[value->index], first_axis, end_axis);
    graph->layouts[value->index] =
        (np_channel_layout){first_axis, end_axis, graph->channel_count, count};
    NP_RESERVE(graph->ctx, graph->channels, graph->channel_count + count);
    for (size_t i = 0; i < count; i++, graph->channel_count++) {
        graph->channels[graph->channel_count].parent = graph->channel_count;
    }
    return NNPAR_OK;
}

size_t np_find_channel_class(np_channel_graph *graph, size_t channel)
{
    np_channel *channels = graph->channels;
    while (channels[channel].parent != channel) {
        channels[channel].parent = channels[channels[channel].parent].parent;
        channel = channels[channel].parent;
    }
    return channel;
}

void np_tie_channels(np_channel_graph *graph, size_t a, size_t b)
{
    a = np_find_channel_class(graph, a);
    b = np_find_channel_class(graph, b);
    graph->channels[NP_MAX(a, b)].parent = NP_MIN(a, b);
}

void np_pin_tensor(np_channel_graph *graph, const nnpar_value *value)
{
    for (size_t c = 0; value && c < graph->layouts[value->index].count; c++) {
        np_tie_channels(graph, graph->layouts[value->index].first_channel + c, NP_PINNED_CLASS);
    }
}

/* Each element gets its channel's number plus 1. A constant 0 suits any factor, and stays 0. */
static nnpar_status number_elements(const np_channel_graph *graph, np_gradient_pass *pass,
                                    const nnpar_value *value, nnpar_tensor **out)
{
    const np_channel_layout *layout = np_get_channel_layout(graph, value);
    const nnpar_tensor *x = pass->values[value->index];
    NP_TRY(np_tensor_new(graph->ctx, pass->executor.buffer_pool, NNPAR_FLOAT32, &x->shape, out));
    float *numbers = (*out)->data;
    for (size_t i = 0; layout->count == 0 && i < x->count; i++) {
        numbers[i] = ((const float *)x->data)[i] == 0 ? 0 : (float)(NP_PINNED_CLASS + 1);
    }
    size_t run_length = (size_t)np_shape_multiply_dims(&x->shape, layout->end_axis, x->shape.rank);
    for (size_t run = 0; layout->count > 0 && run * run_length < x->count; run++) {
        float number = (float)(layout->first_channel + run % layout->count + 1);
        for (size_t i = 0; i < run_length; i++) {
            numbers[run * run_length + i] = number;
        }
    }
    return NNPAR_OK;
}

static bool varies_along_axis(const nnpar_tensor *numbers, int axis)
{
    const np_shape *shape = &numbers->shape;
    size_t stride = (size_t)np_shape_multiply_dims(shape, axis + 1, shape->rank);
    size_t block_size = stride * (size_t)shape->dims[axis];
    for (const float *block = numbers->data; block < (const float *)numbers->data + numbers->count;
         block += block_size) {
        for (size_t i = stride; i < block_size; i++) {
            if (block[i] != block[i - stride] && block[i] != 0 && block[i - stride] != 0) {
                return true;
            }
        }
    }
    return false;
}

/* With too many channels, the output gets a single one, which ties all of its sources. */
static nnpar_status tie_output(np_channel_graph *graph, const nnpar_value *value,
                               const nnpar_tensor *numbers)
{
    const np_shape *shape = &numbers->shape;
    int first_axis = 0;
    int end_axis = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (varies_along_axis(numbers, axis)) {
            first_axis = end_axis == 0 ? axis : first_axis;
            end_axis = axis + 1;
        }
    }
    if ((size_t)np_shape_multiply_dims(shape, first_axis, end_axis) > MAX_TENSOR_CHANNELS) {
        first_axis = end_axis = 0;
    }
    NP_TRY(np_add_channels(graph, value, first_axis, end_axis));
    const np_channel_layout *layout = np_get_channel_layout(graph, value);
    size_t run_length = (size_t)np_shape_multiply_dims(shape, end_axis, shape->rank);
    for (size_t run = 0; run * run_length < numbers->count; run++) {
        const float *sources = (const float *)numbers->data + run * run_length;
        for (size_t i = 0; i < run_length; i++) {
            if (sources[i] != 0 && (i == 0 || sources[i] != sources[i - 1])) {
                np_tie_channels(graph, layout->first_channel + run % layout->count,
                                (size_t)sources[i] - 1);
            }
        }
    }
    return NNPAR_OK;
}

/* Indices that depend on the data would select other channels for another sample. */
static bool can_trace_step(const np_channel_graph *graph, const np_gradient_pass *pass,
                           const np_plan_step *step)
{
    const nnpar_attribute *fill = nnpar_node_find_attribute(step->node, "value");
    bool can_trace = graph->channel_count <= MAX_CHANNELS && (!fill || fill->floats[0] == 0);
    for (size_t i = 0; i < step->read_count; i++) {
        const nnpar_value *read = step->reads[i];
        can_trace &= !read || pass->values[read->index]->dtype == NNPAR_FLOAT32 ||
                     graph->simulation->analysis.values[read->index].origin != NP_FROM_DATA;
    }
    for (size_t i = 0; i < step->write_count; i++) {
        can_trace &= np_get_float_data(pass, step->writes[i]) != nullptr;
    }
    return can_trace;
}

static nnpar_status run_on_numbers(np_channel_graph *graph, np_gradient_pass *pass, size_t index,
                                   nnpar_tensor **numbers)
{
    const np_plan_step *step = &pass->plan.steps[index];
    for (size_t i = 0; i < step->read_count; i++) {
        const nnpar_value *read = step->reads[i];
        if (read && !numbers[read->index] && pass->values[read->index]->dtype == NNPAR_FLOAT32) {
            NP_TRY(number_elements(graph, pass, read, &numbers[read->index]));
        } else if (read && !numbers[read->index]) {
            numbers[read->index] = nnpar_tensor_retain(pass->values[read->index]);
        }
    }
    NP_TRY(np_plan_run_step(&pass->executor, &pass->plan, index, numbers));
    for (size_t i = 0; i < step->write_count; i++) {
        NP_TRY(tie_output(graph, step->writes[i], numbers[step->writes[i]->index]));
    }
    return NNPAR_OK;
}

nnpar_status np_tie_copied_channels(np_channel_graph *graph, np_gradient_pass *pass, size_t step,
                                    bool *is_tied)
{
    const np_plan_step *planned = &pass->plan.steps[step];
    *is_tied = can_trace_step(graph, pass, planned);
    /* The gradients are empty between backward passes. */
    nnpar_tensor **numbers = pass->gradients;
    nnpar_status status = *is_tied ? run_on_numbers(graph, pass, step, numbers) : NNPAR_OK;
    for (size_t i = 0; i < planned->read_count + planned->write_count; i++) {
        const nnpar_value *value =
            i < planned->read_count ? planned->reads[i] : planned->writes[i - planned->read_count];
        if (value) {
            np_tensor_replace(&numbers[value->index], nullptr);
        }
    }
    return status;
}
