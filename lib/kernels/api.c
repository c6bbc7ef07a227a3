/* The public entry points of the kernels: check the arguments, make the result, and run. */
#include "core/cancel.h"
#include "kernels/conv/conv.h"
#include "kernels/data_movement.h"
#include "kernels/resize.h"

/* Frees `*out` unless `status` is NNPAR_OK. */
static nnpar_status finish_output(nnpar_status status, nnpar_tensor **out)
{
    if (status != NNPAR_OK) {
        np_tensor_replace(out, nullptr);
    }
    return status;
}

static bool is_float(const nnpar_tensor *tensor)
{
    return tensor && tensor->dtype == NNPAR_FLOAT32;
}

static bool is_tier(nnpar_tier tier)
{
    return tier == NNPAR_TIER_FAST || tier == NNPAR_TIER_EXACT;
}

static nnpar_status prepare_conv(nnpar_context *ctx, const nnpar_conv_params *params,
                                 bool transposed, const nnpar_tensor *x,
                                 const nnpar_tensor *weights, const nnpar_tensor *bias,
                                 np_conv *conv, nnpar_tensor **out)
{
    if (!is_float(x) || !is_float(weights) || (bias && !is_float(bias))) {
        return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                       "x, weights and bias must be float32, got %s, %s and %s",
                       x ? nnpar_dtype_name(x->dtype) : "NULL",
                       weights ? nnpar_dtype_name(weights->dtype) : "NULL",
                       bias ? nnpar_dtype_name(bias->dtype) : "NULL");
    }
    nnpar_conv_params resolved_params;
    NP_TRY(np_import_struct(ctx, &resolved_params, sizeof resolved_params, params));
    NP_TRY(np_conv_plan(ctx, &resolved_params, transposed, &x->shape, &weights->shape,
                        bias ? &bias->shape : nullptr, conv));
    np_shape shape = np_window_get_output_shape(&conv->window);
    NP_TRY(np_tensor_new(ctx, nullptr, NNPAR_FLOAT32, &shape, out));
    conv->x = x->data;
    conv->weights = weights->data;
    conv->bias = bias ? bias->data : nullptr;
    conv->y = (*out)->data;
    return NNPAR_OK;
}

nnpar_status nnpar_conv(nnpar_context *ctx, nnpar_tier tier, const nnpar_conv_params *params,
                        const nnpar_tensor *x, const nnpar_tensor *weights,
                        const nnpar_tensor *bias, nnpar_tensor **out)
{
    NP_BEGIN(ctx, out, is_tier(tier));
    np_conv conv;
    NP_TRY(prepare_conv(ctx, params, false, x, weights, bias, &conv, out));
    return finish_output(np_conv_run(ctx, tier, &conv), out);
}

nnpar_status nnpar_conv_transpose(nnpar_context *ctx, nnpar_tier tier,
                                  const nnpar_conv_params *params, const nnpar_tensor *x,
                                  const nnpar_tensor *weights, const nnpar_tensor *bias,
                                  nnpar_tensor **out)
{
    NP_BEGIN(ctx, out, is_tier(tier));
    np_conv conv;
    NP_TRY(prepare_conv(ctx, params, true, x, weights, bias, &conv, out));
    return finish_output(np_conv_run(ctx, tier, &conv), out);
}

nnpar_status nnpar_shift_aggregate(nnpar_context *ctx, nnpar_tier tier,
                                   const nnpar_shift_aggregate_params *params,
                                   const nnpar_tensor *x, const nnpar_tensor *weights,
                                   const nnpar_tensor *bias, nnpar_tensor **out)
{
    NP_BEGIN(ctx, out, is_tier(tier) && params);
    nnpar_shift_aggregate_params step;
    NP_TRY(np_import_struct(ctx, &step, sizeof step, params));
    nnpar_conv_params same_size = {.size = sizeof same_size,
                                   .window = {step.layout, NNPAR_PAD_SAME_UPPER}};
    np_conv conv;
    NP_TRY(prepare_conv(ctx, &same_size, false, x, weights, bias, &conv, out));
    if (step.spatial_axis >= (size_t)conv.window.spatial) {
        return finish_output(NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                                     "spatial_axis must be less than %d, got %zu",
                                     conv.window.spatial, step.spatial_axis),
                             out);
    }
    if (conv.window.in_channels != conv.window.out_channels) {
        return finish_output(
            NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                    "weights must have equal input and output channel counts, got %lld and %lld",
                    (long long)conv.window.in_channels, (long long)conv.window.out_channels),
            out);
    }
    np_conv_make_shift_aggregate(&conv, step.spatial_axis, step.shift, step.alpha);
    return finish_output(np_conv_run(ctx, tier, &conv), out);
}

nnpar_status nnpar_resize(nnpar_context *ctx, nnpar_tier tier, const nnpar_resize_params *params,
                          const nnpar_tensor *x, nnpar_tensor **out)
{
    NP_BEGIN(ctx, out, is_tier(tier) && is_float(x));
    nnpar_resize_params resolved_params;
    NP_TRY(np_import_struct(ctx, &resolved_params, sizeof resolved_params, params));
    np_shape shape;
    NP_TRY(np_infer_resize_shape(ctx, &resolved_params, &x->shape, &shape));
    NP_TRY(np_tensor_new(ctx, nullptr, NNPAR_FLOAT32, &shape, out));
    np_arena tables = {0};
    np_begin_kernel(ctx);
    nnpar_status status =
        np_end_kernel(ctx, np_resize_run(ctx, tier, &tables, &resolved_params, x, *out));
    np_arena_clear(&tables);
    return finish_output(status, out);
}

nnpar_status nnpar_tile(nnpar_context *ctx, const nnpar_tensor *x, const int64_t *repeats,
                        size_t count, nnpar_tensor **out)
{
    NP_BEGIN(ctx, out, x && count == nnpar_tensor_rank(x) && (repeats || count == 0));
    np_shape shape = x->shape;
    for (size_t axis = 0; axis < count; axis++) {
        NP_REQUIRE(ctx, repeats[axis] >= 0);
        shape.dims[axis] = np_dim_multiply(shape.dims[axis], repeats[axis]);
    }
    NP_TRY(np_tensor_new(ctx, nullptr, x->dtype, &shape, out));
    np_begin_kernel(ctx);
    np_tile_tensor(ctx, x, *out);
    return finish_output(np_end_kernel(ctx, NNPAR_OK), out);
}

nnpar_status nnpar_squeeze(nnpar_context *ctx, const nnpar_tensor *x, const int64_t *axes,
                           size_t count, nnpar_tensor **out)
{
    NP_BEGIN(ctx, out, x);
    uint32_t removed = np_get_unit_axes(&x->shape);
    if (axes) {
        NP_TRY(np_resolve_axes(ctx, axes, count, x->shape.rank, &removed));
    }
    np_shape shape;
    NP_TRY(np_squeeze_shape_axes(ctx, &x->shape, removed, &shape));
    return np_tensor_view(ctx, nullptr, x, &shape, out);
}
