/* Gives a converted graph the model's inputs, in its own axis order, normalization and dtype. */
#include "jobs/converted/run.h"

#include "core/cleanup.h"
#include "kernels/data_movement.h"

#include <math.h>

/* Returns whether a tensor of `shape` fits `declared`, apart from unit axes. Sets `resolved` to
 * `declared` without dynamic dimensions. */
static bool resolve_shape(const np_shape *shape, const np_shape *declared, np_shape *resolved)
{
    bool fits = declared->rank == shape->rank || declared->rank == NP_UNKNOWN_RANK;
    for (int axis = 0; fits && axis < declared->rank; axis++) {
        fits = !np_dims_conflict(shape->dims[axis], declared->dims[axis]);
    }
    *resolved = fits ? *shape : *declared;
    if (!fits && resolved->rank > 0 && shape->rank > 0 && !np_dim_is_known(resolved->dims[0])) {
        resolved->dims[0] = shape->dims[0];
    }
    np_shape dims = np_shape_squeeze(shape);
    np_shape resolved_dims = np_shape_squeeze(resolved);
    return np_are_shapes_equal(&dims, &resolved_dims);
}

static bool moves_elements(const np_shape *shape, const np_permutation *order)
{
    for (int axis = 0, previous = -1; axis < order->rank; axis++) {
        if (shape->dims[order->axes[axis]] > 1 && order->axes[axis] < previous) {
            return true;
        }
        previous = shape->dims[order->axes[axis]] > 1 ? order->axes[axis] : previous;
    }
    return false;
}

/* Returns false unless the model's order, channels-last or channels-first fits `declared`. */
static bool select_axis_order(np_converted_run *run, const np_shape *shape,
                              const np_shape *declared, np_permutation *order, np_shape *resolved)
{
    np_permutation identity = np_make_identity_permutation(shape->rank);
    np_permutation orders[] = {identity, identity, identity};
    /* Imported formats are channels-last, unless the converter kept the model's order. */
    bool is_imported = run->graph->node_count > 0 &&
                       nnpar_node_find_attribute(run->graph->nodes[0], NNPAR_LAYER_NAME);
    if (shape->rank > 2) {
        orders[!is_imported] = np_make_channels_last_permutation(shape->rank);
        orders[2] = np_make_channels_first_permutation(shape->rank);
    }
    size_t count = 0;
    bool has_unmoved_order = false;
    for (size_t i = 0; i < NP_COUNT(orders) && (i < 2 || count == 0); i++) {
        np_shape permuted = np_shape_permute(shape, orders[i].axes);
        bool is_unmoved = !moves_elements(shape, &orders[i]);
        if (resolve_shape(&permuted, declared, resolved) && !(is_unmoved && has_unmoved_order)) {
            orders[count++] = orders[i];
            has_unmoved_order |= is_unmoved;
        }
    }
    if (count == 0) {
        return false;
    }
    *order = orders[np_choose_variant(run, count)];
    np_shape permuted = np_shape_permute(shape, order->axes);
    return resolve_shape(&permuted, declared, resolved);
}

nnpar_status np_quantize_with_scales(nnpar_context *ctx, const np_dump_scales *scales,
                                     const nnpar_tensor *real, nnpar_tensor **out)
{
    np_range levels = np_get_level_range(scales);
    NP_TRY(np_tensor_new(ctx, nullptr, scales->stored, &real->shape, out));
    for (size_t i = 0; i < real->count; i++) {
        double level = rint(np_tensor_get_double(real, i) / scales->scales[i % scales->count]) +
                       scales->zero_points[i % scales->count];
        np_tensor_set_double(*out, i, fmin(fmax(level, levels.min), levels.max));
    }
    return NNPAR_OK;
}

static nnpar_status encode_elements(np_converted_run *run, const np_converted_input *input,
                                    const nnpar_tensor *real, nnpar_tensor **out)
{
    const np_dump_scales *scales = run->values[input->fed_value->index].scales;
    nnpar_dtype dtype = run->analysis.values[input->fed_value->index].dtype;
    if (scales && np_dtype_is(real->dtype, NP_FLOATING)) {
        return np_quantize_with_scales(run->ctx, scales, real, out);
    }
    if (!input->mean) {
        return np_tensor_convert(run->ctx, nullptr, real, dtype, out);
    }
    NP_TRY(np_tensor_new(run->ctx, nullptr, dtype, &real->shape, out));
    for (size_t i = 0; i < real->count; i++) {
        np_tensor_set_double(*out, i,
                             np_tensor_get_double(real, i) *
                                     input->deviation->floats[i % input->deviation->count] +
                                 input->mean->floats[i % input->mean->count]);
    }
    return NNPAR_OK;
}

/* Leaves the value unfed if no axis order fits its shape. */
static nnpar_status feed_tensor(np_converted_run *run, const np_converted_input *input,
                                const nnpar_tensor *tensor)
{
    size_t index = input->fed_value->index;
    np_permutation order;
    np_shape shape;
    if (!select_axis_order(run, &tensor->shape, &run->analysis.values[index].shape, &order,
                           &shape)) {
        return NNPAR_OK;
    }
    NP_AUTO(tensor) *permuted = nullptr;
    NP_AUTO(tensor) *encoded = nullptr;
    NP_TRY(np_tensor_new(run->ctx, nullptr, tensor->dtype, &shape, &permuted));
    np_transpose_tensor(run->ctx, tensor, &tensor->shape, order.axes, permuted);
    NP_TRY(encode_elements(run, input, permuted, &encoded));
    return np_tensor_widen(run->ctx, nullptr, encoded, &run->converted_feed->tensors[index]);
}

/* `*out` stays NULL if `count` is 0. */
static nnpar_status compute_model_tensors(np_converted_run *run, const char *const *names,
                                          size_t count, nnpar_session **out)
{
    nnpar_session_options options = {sizeof options, run->request.options.tier, names, count};
    NP_TRY(count > 0 ? nnpar_session_new(run->ctx, run->model, &options, out) : NNPAR_OK);
    return count > 0 ? nnpar_session_run(run->ctx, *out, run->feed) : NNPAR_OK;
}

static nnpar_status get_model_tensor(np_converted_run *run, const nnpar_session *session,
                                     const nnpar_value *value, nnpar_tensor **out)
{
    if (run->feed->tensors[value->index]) {
        *out = nnpar_tensor_retain(run->feed->tensors[value->index]);
        return NNPAR_OK;
    }
    return np_tensor_widen(run->ctx, nullptr, nnpar_session_result(session, value->name), out);
}

static nnpar_status feed_input(np_converted_run *run, const np_converted_input *input)
{
    NP_AUTO(tensor) *tensor = nullptr;
    NP_AUTO(session) *session = nullptr;
    NP_TRY(compute_model_tensors(run, &input->counterpart->name,
                                 !run->feed->tensors[input->counterpart->index], &session));
    NP_TRY(get_model_tensor(run, session, input->counterpart, &tensor));
    NP_TRY(feed_tensor(run, input, tensor));
    if (!run->converted_feed->tensors[input->fed_value->index]) {
        const np_declaration *declared = input->counterpart->declared;
        bool is_static = declared && np_shape_is_known(&declared->shape);
        return np_prefix_path(
            run->ctx, run->request.source->path,
            NP_FAIL(run->ctx, NNPAR_INVALID_ARGUMENT,
                    "the input '%s' has the shape %s, which the model's '%s' (%s) fits in neither "
                    "layout; %s",
                    input->fed_value->name,
                    NP_SHAPE_TEXT(&run->analysis.values[input->fed_value->index].shape),
                    input->counterpart->name, NP_SHAPE_TEXT(&tensor->shape),
                    is_static ? "the file was converted from another model or for another shape, "
                                "so pass the ONNX file that was converted"
                              : "pass an input of the shape that the model was converted for"));
    }
    /* The file starts here, so the model's earlier nodes are not compared. */
    np_tensor_replace(&run->feed->tensors[input->counterpart->index], NP_STEAL(tensor));
    return NNPAR_OK;
}

static bool is_replaceable(const np_converted_run *run, const nnpar_value *value)
{
    const np_converted_value *state = &run->values[value->index];
    return np_is_skipped_layer(value->producer) && state->counterpart &&
           (state->scales || np_dtype_is(run->analysis.values[value->index].dtype, NP_FLOATING));
}

/* The layers after a skipped one continue from the model's tensor. */
static nnpar_status feed_skipped_layers(np_converted_run *run)
{
    NP_AUTO_FREE const char **names = nullptr;
    size_t count = 0;
    NP_NEW(run->ctx, names, run->graph->value_count);
    for (size_t i = 0; i < run->graph->value_count; i++) {
        if (is_replaceable(run, run->graph->values[i])) {
            names[count++] = run->values[i].counterpart->name;
        }
    }
    NP_AUTO(session) *session = nullptr;
    nnpar_status status = compute_model_tensors(run, names, count, &session);
    for (size_t i = 0; status == NNPAR_OK && i < run->graph->value_count; i++) {
        const nnpar_value *value = run->graph->values[i];
        if (is_replaceable(run, value)) {
            NP_AUTO(tensor) *tensor = nullptr;
            NP_TRY(get_model_tensor(run, session, run->values[i].counterpart, &tensor));
            NP_TRY(feed_tensor(run, &(np_converted_input){value}, tensor));
            run->values[i].unconfirmed_note =
                "the file's layer cannot be run, so the model's tensor replaces it";
        }
    }
    return np_is_local_failure(status) ? NNPAR_OK : status;
}

nnpar_status np_copy_feed(nnpar_context *ctx, const nnpar_feed *source, nnpar_feed **out)
{
    NP_TRY(nnpar_feed_new(ctx, source->graph, out));
    for (size_t i = 0; i < source->graph->value_count; i++) {
        (*out)->tensors[i] = nnpar_tensor_retain(source->tensors[i]);
    }
    for (size_t i = 0; i < source->graph->input_count; i++) {
        (*out)->input_shapes[i] = source->input_shapes[i];
    }
    (*out)->is_from_dump = source->is_from_dump;
    return np_warnings_copy(ctx, &(*out)->warnings, &source->warnings);
}

nnpar_status np_create_converted_feeds(np_converted_run *run)
{
    const nnpar_graph *graph = run->graph;
    NP_TRY(np_copy_feed(run->ctx, run->request.feed, &run->feed));
    NP_TRY(nnpar_feed_find_missing_input(run->feed) ? np_generate_missing_inputs(run) : NNPAR_OK);
    NP_TRY(nnpar_feed_new(run->ctx, graph, &run->converted_feed));
    for (size_t i = 0; i < graph->input_count; i++) {
        NP_TRY(run->inputs[i].counterpart ? feed_input(run, &run->inputs[i]) : NNPAR_OK);
    }
    return feed_skipped_layers(run);
}
