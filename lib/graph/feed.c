/* Validates, converts and stores the input tensors of a run. */
#include "graph/feed.h"

#include "core/cleanup.h"
#include "kernels/metrics.h"

#include <math.h>
#include <string.h>

nnpar_status nnpar_feed_new(nnpar_context *ctx, const nnpar_graph *graph, nnpar_feed **out)
{
    NP_BEGIN(ctx, out, graph);
    NP_AUTO(feed) *feed = nullptr;
    NP_NEW(ctx, feed, 1);
    feed->graph = np_graph_retain(graph);
    NP_NEW(ctx, feed->tensors, graph->value_count);
    NP_NEW(ctx, feed->input_shapes, graph->input_count);
    for (size_t i = 0; i < graph->input_count; i++) {
        feed->input_shapes[i].rank = NP_UNKNOWN_RANK;
    }
    *out = NP_STEAL(feed);
    return NNPAR_OK;
}

void nnpar_feed_free(nnpar_feed *feed)
{
    if (!feed) {
        return;
    }
    np_tensors_free(feed->tensors, feed->graph->value_count);
    np_free(feed->input_shapes);
    np_free(feed->text_roundings);
    np_warnings_clear(&feed->warnings);
    nnpar_graph_free(feed->graph);
    np_free(feed);
}

static void append_input(np_text *text, const nnpar_value *input)
{
    np_text_printf(text, "'%s' (%s ", input->name, nnpar_dtype_name(input->declared->dtype));
    np_text_append_declared_shape(text, input->declared);
    np_text_printf(text, ")");
}

void np_text_append_inputs(np_text *text, const nnpar_graph *graph)
{
    np_text_printf(text, "%s", graph->input_count == 0 ? "none" : "");
    for (size_t i = 0; i < graph->input_count; i++) {
        np_text_printf(text, "%s", i > 0 ? ", " : "");
        append_input(text, graph->inputs[i]);
    }
}

static nnpar_status reject_input_name(nnpar_context *ctx, const nnpar_graph *graph,
                                      const char *name)
{
    np_text text = {.ctx = ctx};
    if (name) {
        np_text_printf(&text, "the model has no input named '%s'", name);
    } else {
        np_text_printf(&text, "too many inputs: the model has %zu", graph->input_count);
    }
    np_text_printf(&text, "; its inputs are: ");
    np_text_append_inputs(&text, graph);
    return np_text_fail(&text, NNPAR_INVALID_ARGUMENT);
}

static const nnpar_value *find_feed_value(const nnpar_feed *feed, const char *name)
{
    const nnpar_graph *graph = feed->graph;
    for (size_t i = 0; !name && i < graph->input_count; i++) {
        if (!feed->tensors[graph->inputs[i]->index]) {
            return graph->inputs[i];
        }
    }
    return nnpar_graph_find_value(graph, name);
}

nnpar_status np_feed_find_value(nnpar_context *ctx, const nnpar_feed *feed, const char *name,
                                const nnpar_value **out)
{
    *out = find_feed_value(feed, name);
    return *out ? NNPAR_OK : reject_input_name(ctx, feed->graph, name);
}

const np_shape *np_feed_get_input_shape(const nnpar_feed *feed, const nnpar_value *input)
{
    for (size_t i = 0; i < feed->graph->input_count; i++) {
        if (feed->graph->inputs[i] == input && feed->input_shapes[i].rank != NP_UNKNOWN_RANK) {
            return &feed->input_shapes[i];
        }
    }
    return &input->declared->shape;
}

nnpar_status nnpar_feed_describe(nnpar_context *ctx, const nnpar_feed *feed, const char *name,
                                 nnpar_input_spec *spec)
{
    NP_REQUIRE(ctx, feed && spec);
    const nnpar_value *input = find_feed_value(feed, name);
    if (!input || input->role != NP_INPUT) {
        return reject_input_name(ctx, feed->graph, name);
    }
    const np_shape *shape = np_feed_get_input_shape(feed, input);
    nnpar_input_spec result = {sizeof result, input->name, input->declared->dtype, shape->rank};
    for (int axis = 0; axis < shape->rank; axis++) {
        result.dims[axis] = NP_MAX(shape->dims[axis], -1);
    }
    return np_export_struct(ctx, &result, sizeof result, spec);
}

const char *nnpar_feed_find_missing_input(const nnpar_feed *feed)
{
    for (size_t i = 0; i < feed->graph->input_count; i++) {
        const nnpar_value *input = feed->graph->inputs[i];
        if (nnpar_value_consumer_count(input) > 0 && !feed->tensors[input->index]) {
            return input->name;
        }
    }
    return nullptr;
}

nnpar_status np_reject_missing_input(nnpar_context *ctx, const nnpar_value *input)
{
    np_text text = {.ctx = ctx};
    np_text_printf(&text, "missing input ");
    append_input(&text, input);
    np_text_printf(&text, "; provide a tensor for it");
    return np_text_fail(&text, NNPAR_INVALID_ARGUMENT);
}

static bool is_shape_compatible(const np_shape *declared, const np_shape *shape)
{
    bool compatible = declared->rank == shape->rank;
    for (int axis = 0; compatible && axis < shape->rank; axis++) {
        compatible = !np_dims_conflict(declared->dims[axis], shape->dims[axis]);
    }
    return compatible || declared->rank == NP_UNKNOWN_RANK;
}

/* Returns `actual` with a leading axis of length 1 added or removed to match the declared rank. */
static np_shape match_batch_axis(const np_shape *declared, const np_shape *actual)
{
    np_shape matched = *actual;
    if (actual->rank + 1 == declared->rank) {
        matched = (np_shape){declared->rank, {1}};
        memcpy(matched.dims + 1, actual->dims, (size_t)actual->rank * sizeof actual->dims[0]);
    } else if (actual->rank > 0 && actual->rank - 1 == declared->rank && actual->dims[0] == 1) {
        matched = (np_shape){declared->rank};
        memcpy(matched.dims, actual->dims + 1, (size_t)declared->rank * sizeof actual->dims[0]);
    }
    return matched;
}

/* Suggests a transpose if `actual` matches `declared` in another layout. */
static const char *get_shape_hint(const np_shape *declared, const np_shape *actual)
{
    np_shape batched = match_batch_axis(declared, actual);
    bool unbatched = actual->rank == 3;
    if (batched.rank == 4) {
        np_shape nchw = np_shape_permute(&batched, (const int[]){0, 3, 1, 2});
        np_shape nhwc = np_shape_permute(&batched, (const int[]){0, 2, 3, 1});
        if (is_shape_compatible(declared, &nchw)) {
            return unbatched
                       ? "layout looks like HWC, expected NCHW: save x.transpose(2, 0, 1)"
                       : "layout looks like NHWC, expected NCHW: save x.transpose(0, 3, 1, 2)";
        }
        if (is_shape_compatible(declared, &nhwc)) {
            return unbatched
                       ? "layout looks like CHW, expected NHWC: save x.transpose(1, 2, 0)"
                       : "layout looks like NCHW, expected NHWC: save x.transpose(0, 2, 3, 1)";
        }
    }
    return "provide a tensor of the declared shape";
}

static nnpar_status reject_input_shape(nnpar_context *ctx, const nnpar_value *input,
                                       const np_shape *shape)
{
    np_text text = {.ctx = ctx};
    np_text_printf(&text, "shape %s does not match input ", NP_SHAPE_TEXT(shape));
    append_input(&text, input);
    np_text_printf(&text, "; %s", get_shape_hint(&input->declared->shape, shape));
    return np_text_fail(&text, NNPAR_INVALID_ARGUMENT);
}

/* Returns `given`, or a view of it with the batch axis adjusted to the expected shape. */
static nnpar_status reshape_input(nnpar_context *ctx, const nnpar_feed *feed,
                                  const nnpar_value *input, const nnpar_tensor *given,
                                  nnpar_tensor **out)
{
    const np_shape *expected = np_feed_get_input_shape(feed, input);
    np_shape shape = match_batch_axis(expected, &given->shape);
    if (!is_shape_compatible(&input->declared->shape, &shape)) {
        return reject_input_shape(ctx, input, &given->shape);
    }
    if (!is_shape_compatible(expected, &shape)) {
        return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                       "input '%s' must have the selected shape %s, got %s", input->name,
                       NP_SHAPE_TEXT(expected), NP_SHAPE_TEXT(&given->shape));
    }
    if (shape.rank != given->shape.rank) {
        return np_tensor_view(ctx, nullptr, given, &shape, out);
    }
    *out = nnpar_tensor_retain(given);
    return NNPAR_OK;
}

/* A float-to-float conversion may round, but not overflow. Other conversions must be exact. */
static bool is_valid_conversion(double original, double converted, bool between_floats)
{
    return between_floats ? !isfinite(original) || isfinite(converted) : original == converted;
}

static nnpar_status check_conversion(nnpar_context *ctx, const nnpar_value *input,
                                     const nnpar_tensor *original, const nnpar_tensor *converted)
{
    bool between_floats =
        np_dtype_is(original->dtype, NP_FLOATING) && np_dtype_is(converted->dtype, NP_FLOATING);
    for (size_t i = 0; i < original->count && original != converted; i++) {
        if (!is_valid_conversion(np_tensor_get_double(original, i),
                                 np_tensor_get_double(converted, i), between_floats)) {
            return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                           "input '%s' has dtype %s, which cannot represent the value %.10g; save "
                           "the data in that dtype",
                           input->name, nnpar_dtype_name(converted->dtype),
                           np_tensor_get_double(original, i));
        }
    }
    return NNPAR_OK;
}

/* Tests both the NCHW and the NHWC interpretation of the shape. */
static bool has_constant_channels(const nnpar_tensor *x)
{
    if (x->shape.rank != 4 || np_shape_multiply_dims(&x->shape, 1, 4) < 64) {
        return false;
    }
    size_t plane_size = (size_t)np_shape_multiply_dims(&x->shape, 2, 4);
    size_t last_dim = (size_t)x->shape.dims[3];
    bool constant_nchw = plane_size > 4;
    bool constant_nhwc = last_dim <= 4;
    for (size_t i = 0; i < x->count && (constant_nchw || constant_nhwc); i++) {
        constant_nchw = constant_nchw &&
                        np_tensor_get_double(x, i) == np_tensor_get_double(x, i - i % plane_size);
        constant_nhwc =
            constant_nhwc && np_tensor_get_double(x, i) == np_tensor_get_double(x, i % last_dim);
    }
    return constant_nchw || constant_nhwc;
}

static nnpar_status warn_on_degenerate_values(nnpar_context *ctx, nnpar_feed *feed,
                                              const nnpar_value *input, const nnpar_tensor *x)
{
    static const char hint[] =
        "This masks most faults, such as shifts, flips and wrong resizes; use a real sample";
    /* Scalar parameters and integer masks are often constant in real data. */
    constexpr size_t max_parameter_size = 8;
    if (x->count <= max_parameter_size ||
        (!np_dtype_is(x->dtype, NP_FLOATING) && x->shape.rank < 3)) {
        return NNPAR_OK;
    }
    np_range range = np_measure_range(x);
    if (range.nan_count + range.inf_count > 0) {
        return np_warn(ctx, &feed->warnings, "input '%s' contains NaN or Inf", input->name);
    }
    if (range.min == range.max) {
        return np_warn(ctx, &feed->warnings,
                       "input '%s' is constant (all " NP_VALUE("%g")
                       "). %s",
                       input->name, range.min, hint);
    }
    if (has_constant_channels(x)) {
        return np_warn(ctx, &feed->warnings, "input '%s' is constant in each channel. %s",
                       input->name, hint);
    }
    return NNPAR_OK;
}

static nnpar_status convert_input(nnpar_context *ctx, nnpar_feed *feed, const nnpar_value *input,
                                  const nnpar_tensor *given, nnpar_tensor **converted)
{
    nnpar_dtype dtype =
        input->declared->dtype != NNPAR_DTYPE_UNDEFINED ? input->declared->dtype : given->dtype;
    NP_TRY(np_tensor_convert(ctx, nullptr, given, dtype, converted));
    NP_TRY(check_conversion(ctx, input, given, *converted));
    if (given->dtype == NNPAR_UINT8 && np_dtype_is(dtype, NP_FLOATING)) {
        NP_TRY(np_warn(ctx, &feed->warnings,
                       "input '%s' expects floats, got uint8; values from 0 to 255 are used "
                       "without normalization",
                       input->name));
    }
    return warn_on_degenerate_values(ctx, feed, input, *converted);
}

nnpar_status nnpar_feed_set(nnpar_context *ctx, nnpar_feed *feed, const char *name,
                            const nnpar_tensor *tensor)
{
    NP_REQUIRE(ctx, feed && tensor);
    const nnpar_value *value;
    NP_TRY(np_feed_find_value(ctx, feed, name, &value));
    NP_AUTO(tensor) *reshaped = nullptr;
    NP_AUTO(tensor) *converted = nullptr;
    if (value->role == NP_INPUT) {
        NP_TRY(reshape_input(ctx, feed, value, tensor, &reshaped));
        NP_TRY(convert_input(ctx, feed, value, reshaped, &converted));
    }
    nnpar_tensor *widened = nullptr;
    NP_TRY(np_tensor_widen(ctx, nullptr, converted ? converted : tensor, &widened));
    np_tensor_replace(&feed->tensors[value->index], widened);
    if (feed->text_roundings) {
        feed->text_roundings[value->index] = (np_text_rounding){};
    }
    return NNPAR_OK;
}

nnpar_status nnpar_feed_set_shape(nnpar_context *ctx, nnpar_feed *feed, const char *name,
                                  size_t rank, const int64_t *dims)
{
    NP_REQUIRE(ctx, feed && (dims || rank == 0));
    np_shape shape;
    NP_TRY(np_shape_from_dims(ctx, rank, dims, &shape));
    for (size_t i = 0; i < feed->graph->input_count; i++) {
        const nnpar_value *input = feed->graph->inputs[i];
        const nnpar_tensor *fed = feed->tensors[input->index];
        if (name ? strcmp(name, input->name) != 0
                 : fed || feed->input_shapes[i].rank != NP_UNKNOWN_RANK) {
            continue;
        }
        if (fed) {
            return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                           "cannot set the shape of input '%s': its tensor is already set; set the "
                           "shape before the tensor",
                           name);
        }
        if (!is_shape_compatible(&input->declared->shape, &shape)) {
            return reject_input_shape(ctx, input, &shape);
        }
        feed->input_shapes[i] = shape;
        return NNPAR_OK;
    }
    return reject_input_name(ctx, feed->graph, name);
}

const nnpar_tensor *nnpar_feed_get(const nnpar_feed *feed, const char *name)
{
    const nnpar_value *value = nnpar_graph_find_value(feed->graph, name);
    return value ? feed->tensors[value->index] : nullptr;
}
