/* Selects an operator's gradient rule. The general ones rerun the operator: on element indices, on
 * a perturbed input, or transposed. */
#include "kernels/data_movement.h"
#include "kernels/elementwise.h"
#include "kernels/matmul.h"

#include "faults/backward_rules.h"
#include "kernels/reduce.h"
#include "numerics/float_vector.h"
#include "ops/params.h"

#include <math.h>
#include <string.h>

/* Running the node on 1-based element indices yields the source index of each output element. */
static nnpar_status backpropagate_data_movement(np_patched_call *patched,
                                                np_gradient_args *gradient)
{
    np_call *call = &patched->call;
    if (gradient->x->count >= INT32_MAX || !np_op_requires_same_type(call->op, gradient->input)) {
        return NNPAR_OK;
    }
    for (size_t i = 0; i < call->node->input_count; i++) {
        nnpar_tensor *indices;
        if (call->x[i] && np_op_requires_same_type(call->op, i)) {
            NP_TRY(
                np_patched_call_allocate_zeros(patched, NNPAR_INT32, &call->x[i]->shape, &indices));
            for (size_t index = 0; i == gradient->input && index < indices->count; index++) {
                ((int32_t *)indices->data)[index] = (int32_t)index + 1;
            }
            NP_TRY(np_patched_call_set_input(patched, i, indices));
        }
    }
    if (np_call_has_op_type(call, "Pad")) {
        ((np_pad_params *)call->params)->fill = 0;
    }
    NP_TRY(np_patched_call_run(patched));
    NP_TRY(
        np_patched_call_allocate_zeros(patched, NNPAR_FLOAT32, &gradient->x->shape, &gradient->dx));
    const int32_t *sources = call->y[gradient->output]->data;
    for (size_t index = 0; index < gradient->dy->count; index++) {
        if (sources[index] > 0) {
            ((float *)gradient->dx->data)[sources[index] - 1] +=
                ((const float *)gradient->dy->data)[index];
        }
    }
    return NNPAR_OK;
}

static nnpar_status reduce_to_input_shape(np_patched_call *patched, np_gradient_args *gradient,
                                          nnpar_tensor *broadcast_dx)
{
    const np_shape *shape = &gradient->x->shape;
    if (broadcast_dx->count == gradient->x->count) {
        gradient->dx = broadcast_dx;
        return NNPAR_OK;
    }
    uint32_t axes = 0;
    for (int axis = 0; axis < broadcast_dx->shape.rank; axis++) {
        int input_axis = axis - (broadcast_dx->shape.rank - shape->rank);
        axes |= input_axis < 0 || shape->dims[input_axis] == 1 ? 1U << axis : 0;
    }
    NP_TRY(np_patched_call_allocate_tensor(patched, NNPAR_FLOAT32, shape, &gradient->dx));
    const np_executor *executor = patched->call.executor;
    return np_reduce_axes(executor->ctx, NNPAR_TIER_FAST, executor->buffer_pool, NP_REDUCE_SUM,
                          broadcast_dx, axes, gradient->dx);
}

static nnpar_status backpropagate_identity(np_patched_call *patched, np_gradient_args *gradient)
{
    return reduce_to_input_shape(patched, gradient, (nnpar_tensor *)gradient->dy);
}

static nnpar_status backpropagate_concat(np_patched_call *patched, np_gradient_args *gradient)
{
    const np_call *call = &patched->call;
    const np_shape *shape = &gradient->x->shape;
    int axis = *(const int *)call->params;
    np_view from = np_make_dense_view(&gradient->dy->shape);
    np_view to = np_make_dense_view(shape);
    for (size_t i = 0; i < gradient->input; i++) {
        from.first += call->x[i]->count > 0 ? call->x[i]->shape.dims[axis] * from.strides[axis] : 0;
    }
    NP_TRY(np_patched_call_allocate_tensor(patched, NNPAR_FLOAT32, shape, &gradient->dx));
    np_copy_view(call->ctx, shape, gradient->dy, &from, gradient->dx, &to);
    return NNPAR_OK;
}

/* Stores the terms of `dx` from index `at` on. A NaN or Inf would spread to every earlier gradient,
 * so it becomes 0. */
static inline void store_finite_terms(np_float_vector terms, nnpar_tensor *dx, size_t at)
{
    np_store_lanes(
        np_select_floats(np_get_magnitudes(terms) < INFINITY, terms, (np_float_vector){}),
        (float *)dx->data + at, dx->count - at);
}

static inline np_float_vector load_terms(const nnpar_tensor *tensor, size_t at)
{
    return np_load_lanes((const float *)tensor->data + at, tensor->count - at);
}

static nnpar_status backpropagate_product(np_patched_call *patched, np_gradient_args *gradient)
{
    const np_call *call = &patched->call;
    nnpar_tensor *product;
    NP_TRY(np_patched_call_allocate_tensor(patched, NNPAR_FLOAT32, &gradient->y->shape, &product));
    const nnpar_tensor *factor = call->x[1 - gradient->input];
    bool is_broadcast = factor->count != product->count;
    if (is_broadcast) {
        np_map_binary(call->ctx, NNPAR_TIER_FAST, &np_multiplication, gradient->dy, factor,
                      product);
    }
    for (size_t i = 0; i < product->count; i += NP_LANE_COUNT) {
        store_finite_terms(is_broadcast ? load_terms(product, i)
                                        : load_terms(gradient->dy, i) * load_terms(factor, i),
                           product, i);
    }
    return reduce_to_input_shape(patched, gradient, product);
}

/* The slopes of these follow from their results, which saves running them again. */
static nnpar_status backpropagate_relu_or_sigmoid(np_patched_call *patched,
                                                  np_gradient_args *gradient)
{
    NP_TRY(np_patched_call_allocate_tensor(patched, NNPAR_FLOAT32, &gradient->x->shape,
                                           &gradient->dx));
    bool is_relu = np_call_has_op_type(&patched->call, "Relu");
    for (size_t i = 0; i < gradient->dx->count; i += NP_LANE_COUNT) {
        np_float_vector y = load_terms(gradient->y, i);
        np_float_vector dy = load_terms(gradient->dy, i);
        store_finite_terms(is_relu ? np_select_floats(y > 0, dy, (np_float_vector){})
                                   : y * (1 - y) * dy,
                           gradient->dx, i);
    }
    return NNPAR_OK;
}

static nnpar_status backpropagate_by_finite_difference(np_patched_call *patched,
                                                       np_gradient_args *gradient)
{
    np_call *call = &patched->call;
    np_moments moments = np_get_vector_table(call->ctx)->moments(
        gradient->x->data, gradient->x->data, gradient->x->count);
    float epsilon = (float)(1e-3 * sqrt(moments.reference / (double)gradient->x->count) + 1e-20);
    nnpar_tensor *perturbed;
    nnpar_tensor *broadcast_dx;
    NP_TRY(
        np_patched_call_allocate_tensor(patched, NNPAR_FLOAT32, &gradient->x->shape, &perturbed));
    np_get_vector_table(call->ctx)->rescale(gradient->x->data, 0, 1, epsilon, perturbed->data,
                                            perturbed->count);
    NP_TRY(np_patched_call_set_input(patched, gradient->input, perturbed));
    NP_TRY(np_patched_call_run(patched));
    NP_TRY(np_patched_call_allocate_tensor(patched, NNPAR_FLOAT32, &gradient->y->shape,
                                           &broadcast_dx));
    for (size_t i = 0; i < broadcast_dx->count; i += NP_LANE_COUNT) {
        np_float_vector slopes = (load_terms(call->y[0], i) - load_terms(gradient->y, i)) / epsilon;
        store_finite_terms(slopes * load_terms(gradient->dy, i), broadcast_dx, i);
    }
    return reduce_to_input_shape(patched, gradient, broadcast_dx);
}

static nnpar_status backpropagate_matmul(np_patched_call *patched, np_gradient_args *gradient)
{
    np_call *call = &patched->call;
    np_matmul *params = call->params;
    if (gradient->input > 1 || params->a_transposed ||
        (gradient->input == 1 && params->b_transposed) || call->x[0]->shape.rank < 2 ||
        call->x[1]->shape.rank < 2) {
        return NNPAR_OK;
    }
    params->beta = 0;
    params->a_transposed = gradient->input == 1;
    params->b_transposed = gradient->input == 0 && !params->b_transposed;
    NP_TRY(np_patched_call_set_input(patched, gradient->input, gradient->dy));
    NP_TRY(np_patched_call_set_input(patched, 2, nullptr));
    NP_TRY(np_patched_call_run(patched));
    return reduce_to_input_shape(patched, gradient, call->y[0]);
}

static np_gradient_rule *find_gradient_rule(const np_op *op, size_t input)
{
    switch (op->backward_rule) {
    case NP_BACKWARD_SUM:
        return backpropagate_identity;
    case NP_BACKWARD_IDENTITY:
        return input == 0 ? backpropagate_identity : nullptr;
    case NP_BACKWARD_DATA_MOVEMENT:
        return input == 0 ? backpropagate_data_movement : nullptr;
    case NP_BACKWARD_SOFTMAX:
        return input == 0 ? np_backpropagate_softmax : nullptr;
    case NP_BACKWARD_REDUCE:
        return input == 0 ? np_backpropagate_reduction : nullptr;
    case NP_BACKWARD_DEFAULT:
        break;
    }
    if (op->flags & NP_MATRIX_PRODUCT) {
        return backpropagate_matmul;
    }
    if (op->flags & NP_CONVOLUTION) {
        return input == 0 ? np_backpropagate_conv : nullptr;
    }
    if (op->flags & NP_WINDOW_POOL) {
        return input == 0 ? np_backpropagate_pool : nullptr;
    }
    if (op->flags & NP_RESIZE) {
        return input == 0 ? np_backpropagate_resize : nullptr;
    }
    if (op->flags & NP_DATA_MOVEMENT) {
        return np_op_has_type(op, "Concat") ? backpropagate_concat : backpropagate_data_movement;
    }
    if (np_op_has_type(op, "Mul")) {
        return backpropagate_product;
    }
    if (np_op_has_type(op, "Relu Sigmoid")) {
        return backpropagate_relu_or_sigmoid;
    }
    bool is_pointwise =
        op->flags & NP_ELEMENTWISE || (op->flags & (NP_UNARY | NP_FUSIBLE) && input == 0);
    return is_pointwise ? backpropagate_by_finite_difference : nullptr;
}

nnpar_status np_backpropagate_gradient(np_call *call, size_t output, const nnpar_tensor *y,
                                       const nnpar_tensor *dy, size_t input, nnpar_tensor **dx)
{
    np_gradient_rule *rule = find_gradient_rule(call->op, input);
    np_patched_call patched = {*call};
    np_gradient_args gradient = {input, output, call->x[input], y, dy};
    bool is_applicable = rule && y->dtype == NNPAR_FLOAT32 && y->count > 0 &&
                         gradient.x->count > 0 &&
                         (output == 0 || rule == backpropagate_data_movement);
    nnpar_status status = is_applicable ? rule(&patched, &gradient) : NNPAR_OK;
    *dx = nullptr;
    if (status == NNPAR_OK && gradient.dx && gradient.dx->count == gradient.x->count) {
        status = np_tensor_view(call->ctx, call->executor->buffer_pool, gradient.dx,
                                &gradient.x->shape, dx);
    }
    for (size_t i = 0; i < call->node->output_count; i++) {
        np_tensor_replace(&call->y[i], nullptr);
    }
    np_tensor_list_clear(&patched.temporaries);
    return status;
}
