/* Evaluates shape arithmetic on partially known values, such as [batch, 256, 14, 14].
 *
 * The operator runs twice: on the data, with 1 in place of unknown elements, and on a mask of
 * those elements. So no operator needs a symbolic implementation. */
#include "analysis/shape_inference.h"
#include "kernels/data_movement.h"
#include "kernels/elementwise.h"

constexpr int64_t MAX_PARTIAL_ELEMENTS = INT64_C(4) * NNPAR_MAX_RANK;

static bool is_small(const np_shape *shape)
{
    return np_shape_is_known(shape) && np_shape_count_elements(shape) <= MAX_PARTIAL_ELEMENTS;
}

/* The result is allocated in the call's arena. */
static nnpar_status create_filled_tensor(np_call *call, nnpar_dtype dtype, const np_shape *shape,
                                         int64_t number, const nnpar_tensor **out)
{
    nnpar_tensor *tensor;
    int64_t *data;
    size_t count = (size_t)np_shape_count_elements(shape);
    NP_CALL_NEW(call, tensor, 1);
    NP_CALL_NEW(call, data, count);
    *tensor = (nnpar_tensor){.references = 1,
                             .dtype = np_get_compute_dtype(dtype),
                             .nominal = dtype,
                             .shape = *shape,
                             .count = count,
                             .data = data};
    for (size_t i = 0; i < count; i++) {
        np_tensor_set_int(tensor, i, number);
    }
    *out = tensor;
    return NNPAR_OK;
}

static nnpar_status get_data_or_ones(np_call *call, const np_value_info *info,
                                     const nnpar_tensor **out)
{
    *out = info->value;
    return *out ? NNPAR_OK : create_filled_tensor(call, info->dtype, &info->shape, 1, out);
}

static nnpar_status get_unknown_mask(np_call *call, const np_value_info *info,
                                     const nnpar_tensor **out)
{
    *out = info->unknowns;
    return *out ? NNPAR_OK
                : create_filled_tensor(call, NNPAR_INT64, &info->shape,
                                       info->value ? 0 : np_get_unknown_marker(info), out);
}

/* Copies the result, because it might be a view of a tensor from create_filled_tensor(). */
static nnpar_status run_and_copy_output(np_call *call, nnpar_tensor **out)
{
    NP_TRY(np_call_run(call));
    nnpar_status status = np_call_new_tensor(call, call->y[0]->nominal, &call->y[0]->shape, out);
    if (status == NNPAR_OK) {
        np_expand_tensor(call->ctx, call->y[0], *out);
    }
    np_tensor_replace(&call->y[0], nullptr);
    return status;
}

static bool is_data_input(const np_call *call, size_t input)
{
    return call->in[input] &&
           (call->op->flags & NP_ELEMENTWISE || np_op_requires_same_type(call->op, input));
}

static bool can_propagate(const np_call *call)
{
    bool any_known = false;
    for (size_t i = 0; i < call->node->input_count; i++) {
        bool usable = is_data_input(call, i) ? is_small(&call->in[i]->shape)
                                             : !call->in[i] || np_get_known_value(call->in[i]);
        if (!usable) {
            return false;
        }
        any_known |= is_data_input(call, i) && call->in[i]->value;
    }
    return any_known && call->node->output_count == 1 && is_small(&call->out[0].shape);
}

static int64_t merge_unknowns(int64_t a, int64_t b)
{
    return a || b ? np_dim_derive(a, b) : 0;
}

static nnpar_status merge_masks(np_call *call, nnpar_tensor **out)
{
    static const np_binary join = {.apply_int = merge_unknowns};
    bool preserves_values = np_node_is_op(call->node, "Cast") &&
                            np_dtype_is(call->out[0].dtype, NP_FLOATING | NP_SIGNED);
    NP_TRY(np_call_new_tensor(call, NNPAR_INT64, &call->out[0].shape, out));
    np_expand_tensor(call->ctx, call->x[0], *out);
    for (size_t i = 0; i < call->node->input_count && !preserves_values; i++) {
        np_map_binary(call->ctx, NNPAR_TIER_EXACT, &join, *out, call->x[i], *out);
    }
    return NNPAR_OK;
}

static nnpar_status propagate_values(np_call *call)
{
    np_value_info *out = &call->out[0];
    for (size_t i = 0; i < call->node->input_count; i++) {
        if (is_data_input(call, i)) {
            NP_TRY(get_data_or_ones(call, call->in[i], &call->x[i]));
        }
    }
    NP_TRY(run_and_copy_output(call, &out->value));
    for (size_t i = 0; i < call->node->input_count; i++) {
        if (is_data_input(call, i)) {
            NP_TRY(get_unknown_mask(call, call->in[i], &call->x[i]));
        }
    }
    if (call->op->flags & NP_ELEMENTWISE) {
        return merge_masks(call, &out->unknowns);
    }
    nnpar_dtype dtype = out->dtype;
    out->dtype = NNPAR_INT64;
    nnpar_status status = run_and_copy_output(call, &out->unknowns);
    out->dtype = dtype;
    return status;
}

/* Shape and Size output unknown dimensions unchanged; move those into the mask. */
static nnpar_status read_shape(np_call *call)
{
    np_value_info *out = &call->out[0];
    NP_TRY(run_and_copy_output(call, &out->value));
    NP_TRY(np_call_new_tensor(call, NNPAR_INT64, &out->shape, &out->unknowns));
    for (size_t i = 0; i < out->value->count; i++) {
        int64_t dim = np_tensor_get_int(out->value, i);
        np_tensor_set_int(out->unknowns, i, NP_MIN(dim, 0));
        np_tensor_set_int(out->value, i, np_dim_is_known(dim) ? dim : 1);
    }
    return NNPAR_OK;
}

/* Derives the value's origin from the remaining unknown elements. */
static void resolve_origin(np_value_info *info)
{
    int64_t unknown = 0;
    for (size_t i = 0; i < info->unknowns->count; i++) {
        unknown = merge_unknowns(unknown, np_tensor_get_int(info->unknowns, i));
    }
    info->origin =
        np_dim_is_data_dependent(unknown) ? NP_FROM_DATA : NP_MIN(info->origin, NP_FROM_SHAPES);
    if (!unknown) {
        np_tensor_replace(&info->unknowns, nullptr);
    }
}

nnpar_status np_propagate_partial(np_call *call)
{
    bool reads_shape = call->op->flags & NP_READS_SHAPE;
    if (!reads_shape &&
        !(call->op->flags & (NP_DATA_MOVEMENT | NP_ELEMENTWISE) && can_propagate(call))) {
        return NNPAR_OK;
    }
    nnpar_status status = reads_shape ? read_shape(call) : propagate_values(call);
    if (status != NNPAR_OK) {
        np_tensor_replace(&call->out[0].value, nullptr);
        np_tensor_replace(&call->out[0].unknowns, nullptr);
        return status;
    }
    resolve_origin(&call->out[0]);
    return NNPAR_OK;
}
