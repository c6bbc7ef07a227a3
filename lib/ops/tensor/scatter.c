/* Implements the scatter operators. For duplicate indices without a reduction, the last update
 * takes precedence. */
#include "core/loop_cancel.h"
#include "kernels/elementwise.h"
#include "ops/tensor/indexing.h"

#include <string.h>

typedef struct {
    const np_binary *reduction; /* NULL to overwrite */
    bool averages;
    int axis;
    bool circular;
} scatter_params;

static nnpar_status decode_scatter(np_call *call)
{
    static const np_binary *const reductions[] = {nullptr,     &np_addition, &np_multiplication,
                                                  &np_maximum, &np_minimum,  nullptr};
    constexpr int mean_choice = 5;
    scatter_params *params = call->params;
    int choice;
    NP_TRY(np_read_enum_attribute(call, "reduction", "none add mul max min mean", &choice));
    params->reduction = reductions[choice];
    params->averages = choice == mean_choice;
    return params->averages ? np_require_type(call, 0, NP_NUMERIC) : NNPAR_OK;
}

/* Accumulates the mean of a known number of terms. Integers use a quotient and a remainder, which
 * cannot overflow. */
typedef union {
    long double sum;
    struct {
        uint64_t quotient;
        uint64_t remainder;
    };
} mean_accumulator;

/* Maps signed integers onto unsigned ones in order, so that division rounds toward -infinity. */
static uint64_t get_sign_offset(nnpar_dtype dtype)
{
    return np_dtype_is(dtype, NP_SIGNED) ? UINT64_C(1) << 63 : 0;
}

static void add_term(mean_accumulator *mean, const nnpar_tensor *terms, size_t index,
                     size_t term_count)
{
    if (np_dtype_is(terms->dtype, NP_FLOATING)) {
        mean->sum += np_tensor_get_double(terms, index);
        return;
    }
    uint64_t term = (uint64_t)np_tensor_get_int(terms, index) + get_sign_offset(terms->dtype);
    uint64_t remainder = mean->remainder + term % term_count;
    mean->quotient += term / term_count + remainder / term_count;
    mean->remainder = remainder % term_count;
}

static void store_mean(const mean_accumulator *mean, size_t term_count, nnpar_tensor *y,
                       size_t index)
{
    if (np_dtype_is(y->dtype, NP_FLOATING)) {
        np_tensor_set_double(y, index, (double)(mean->sum / (long double)term_count));
    } else {
        np_tensor_set_int(y, index, (int64_t)(mean->quotient - get_sign_offset(y->dtype)));
    }
}

/* Replaces each selected output slice with the mean of its value and its updates. */
static nnpar_status average_updates(np_call *call, const nnpar_tensor *updates,
                                    const np_slice_selection *selection)
{
    nnpar_tensor *y = call->y[0];
    size_t size = (size_t)selection->size;
    if (updates->count == 0) {
        return NNPAR_OK;
    }
    size_t *update_counts;
    mean_accumulator *means;
    NP_CALL_NEW(call, update_counts, y->count / size);
    NP_CALL_NEW(call, means, y->count);
    for (size_t i = 0; i < selection->count; i++) {
        update_counts[selection->positions[i]]++;
    }
    for (size_t i = 0; i < updates->count; i++) {
        NP_TRY(np_poll_loop_cancel(call->ctx, (int64_t)i));
        size_t slice = (size_t)selection->positions[i / size];
        add_term(&means[slice * size + i % size], updates, i, update_counts[slice] + 1);
    }
    for (size_t i = 0; i < y->count; i++) {
        NP_TRY(np_poll_loop_cancel(call->ctx, (int64_t)i));
        size_t term_count = update_counts[i / size] + 1;
        if (term_count > 1) {
            add_term(&means[i], y, i, term_count);
            store_mean(&means[i], term_count, y, i);
        }
    }
    return NNPAR_OK;
}

/* Copies the data to the output, and applies one slice of `updates` to each selected slice. */
static nnpar_status apply_updates(np_call *call, const nnpar_tensor *updates,
                                  const np_slice_selection *selection)
{
    const scatter_params *params = call->params;
    nnpar_tensor *y = call->y[0];
    nnpar_tensor source = {
        .dtype = y->dtype, .shape = {1, {selection->size}}, .count = (size_t)selection->size};
    nnpar_tensor target = {.dtype = y->dtype, .shape = source.shape, .count = source.count};
    size_t bytes = np_tensor_get_byte_size(&source);
    memcpy(y->data, call->x[0]->data, np_tensor_get_byte_size(y));
    if (params->averages) {
        return average_updates(call, updates, selection);
    }
    for (size_t i = 0; i < selection->count; i++) {
        source.data = (char *)updates->data + i * bytes;
        target.data = (char *)y->data + (size_t)selection->positions[i] * bytes;
        if (params->reduction) {
            np_map_binary(call->ctx, call->executor->tier, params->reduction, &target, &source,
                          &target);
        } else {
            memcpy(target.data, source.data, bytes);
        }
    }
    return NNPAR_OK;
}

static nnpar_status require_updates(const np_call *call, int input, const np_shape *expected)
{
    const np_shape *updates = &call->in[input]->shape;
    return np_can_shapes_match(updates, expected)
               ? NNPAR_OK
               : NP_MALFORMED(call, "input updates has shape %s; expected %s",
                              NP_SHAPE_TEXT(updates), NP_SHAPE_TEXT(expected));
}

static nnpar_status infer_scatter_nd(np_call *call)
{
    np_shape selected_shape;
    NP_TRY(np_infer_selected_shape(call, 0, &selected_shape));
    return require_updates(call, 2, &selected_shape);
}

static nnpar_status run_scatter_nd(np_call *call)
{
    np_slice_selection selection;
    NP_TRY(np_select_slices(call, 0, &selection));
    return apply_updates(call, call->x[2], &selection);
}

static nnpar_status infer_scatter_elements(np_call *call)
{
    scatter_params *params = call->params;
    NP_TRY(np_read_axis_attribute(call, "axis", 0, &params->axis));
    NP_TRY(np_check_element_indices(call, params->axis));
    return require_updates(call, 2, &call->in[1]->shape);
}

static nnpar_status run_scatter_elements(np_call *call)
{
    const scatter_params *params = call->params;
    np_slice_selection selection;
    NP_TRY(np_select_elements(call, params->axis, &selection));
    return apply_updates(call, call->x[2], &selection);
}

static nnpar_status decode_tensor_scatter(np_call *call)
{
    scatter_params *params = call->params;
    int circular;
    NP_TRY(np_read_enum_attribute(call, "mode", "linear circular", &circular));
    params->circular = circular;
    NP_TRY(np_read_axis_attribute(call, "axis", -2, &params->axis));
    if (params->axis == 0) {
        return NP_MALFORMED(call, "attribute 'axis' must not be the batch axis 0; expected the "
                                  "sequence axis of past_cache");
    }
    np_shape expected = call->in[0]->shape;
    expected.dims[params->axis] = NP_DIM_FROM_INPUT;
    NP_TRY(require_updates(call, 1, &expected));
    NP_TRY(np_require_type(call, 2, NP_INTEGER));
    if (call->in[2] &&
        !np_can_shapes_match(&call->in[2]->shape, &(np_shape){1, {expected.dims[0]}})) {
        return NP_MALFORMED(call,
                            "write_indices has shape %s; expected one index per batch entry of %s",
                            NP_SHAPE_TEXT(&call->in[2]->shape), NP_SHAPE_TEXT(&call->in[0]->shape));
    }
    return NNPAR_OK;
}

static nnpar_status run_tensor_scatter(np_call *call)
{
    const scatter_params *params = call->params;
    const np_shape *shape = &call->x[1]->shape;
    int64_t capacity = call->x[0]->shape.dims[params->axis];
    int64_t update_length = shape->dims[params->axis];
    int64_t lines_per_entry = np_shape_multiply_dims(shape, 1, params->axis);
    np_slice_selection selection = {
        .count = (size_t)np_shape_multiply_dims(shape, 0, params->axis + 1),
        .size = np_shape_multiply_dims(shape, params->axis + 1, shape->rank)};
    NP_CALL_NEW(call, selection.positions, selection.count);
    for (int64_t i = 0; i < (int64_t)selection.count; i++) {
        int64_t line = i / update_length;
        int64_t start =
            call->x[2] ? np_tensor_get_int(call->x[2], (size_t)(line / lines_per_entry)) : 0;
        if (update_length > capacity) {
            return NP_MALFORMED(
                call, "input update of length %lld exceeds the cache length; expected at most %lld",
                (long long)update_length, (long long)capacity);
        }
        if (!params->circular && (start < 0 || start > capacity - update_length)) {
            return NP_MALFORMED(call,
                                "write_indices must be in [0, %lld] for an update of length %lld "
                                "and a cache of length %lld, got %lld",
                                (long long)(capacity - update_length), (long long)update_length,
                                (long long)capacity, (long long)start);
        }
        selection.positions[i] =
            line * capacity + (start % capacity + capacity + i % update_length) % capacity;
    }
    return apply_updates(call, call->x[1], &selection);
}

static const np_op ops[] = {
    {"Scatter", 3, 3, NP_ANY_TYPE, "axis:i", nullptr, infer_scatter_elements, run_scatter_elements,
     sizeof(scatter_params), .same_type = 1 << 2, .layout = {NP_PROPAGATE_AXIS, NP_INPUTS_FROM(0)},
     .range_rule = NP_RANGE_SCATTER,
     .input_roles = {[NP_STRUCTURAL_INPUT] = 1 << 1, [NP_AXIS_INDEX_INPUT] = 1 << 1}},
    {"ScatterElements", 3, 3, NP_ANY_TYPE, "axis:i reduction:s", decode_scatter,
     infer_scatter_elements, run_scatter_elements, sizeof(scatter_params), .same_type = 1 << 2,
     .flags = NP_NAMES_AXIS, .layout = {NP_PROPAGATE_AXIS, NP_INPUTS_FROM(0)},
     .range_rule = NP_RANGE_SCATTER,
     .input_roles = {[NP_STRUCTURAL_INPUT] = 1 << 1, [NP_AXIS_INDEX_INPUT] = 1 << 1}},
    {"ScatterND", 3, 3, NP_ANY_TYPE, "reduction:s", decode_scatter, infer_scatter_nd,
     run_scatter_nd, sizeof(scatter_params), .same_type = 1 << 2, .flags = NP_NAMES_AXIS,
     .range_rule = NP_RANGE_SCATTER, .input_roles = {[NP_ND_INDEX_INPUT] = 1 << 1}},
    {"TensorScatter", 2, 3, NP_ANY_TYPE, "axis:i mode:s", decode_tensor_scatter, nullptr,
     run_tensor_scatter, sizeof(scatter_params), .same_type = 1 << 1,
     .range_rule = NP_RANGE_MIXING},
};

NP_DEFINE_FAMILY(scatter, ops);
