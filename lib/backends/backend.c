/* Creates backends, validates their callbacks' results, and fake-quantizes tensors. */
#include "backends/backend.h"

#include "backends/statistics.h"
#include "core/thread_pool.h"
#include "kernels/vector.h"

#include <math.h>
#include <stddef.h>
#include <string.h>

static nnpar_status create_backend(nnpar_context *ctx, const nnpar_backend_ops *ops,
                                   nnpar_backend **out)
{
    nnpar_backend_ops ops_copy;
    NP_TRY(np_import_struct(ctx, &ops_copy, sizeof ops_copy, ops));
    NP_REQUIRE(ctx, np_is_valid_calibration(ops_copy.calibration, ops_copy.percentile));
    if (ops_copy.prepare && !ops_copy.run) {
        return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                       "backend callback `run` must be set if `prepare` is set, got NULL");
    }
    NP_NEW(ctx, *out, 1);
    atomic_init(&(*out)->references, 1);
    NP_ALLOCATED(
        ctx, ops_copy.name,
        np_arena_copy_string(ctx, &(*out)->strings, ops_copy.name ? ops_copy.name : "unnamed"));
    NP_ALLOCATED(ctx, ops_copy.description,
                 np_arena_copy_string(ctx, &(*out)->strings, ops_copy.description));
    (*out)->ops = ops_copy;
    return NNPAR_OK;
}

nnpar_status nnpar_backend_new(nnpar_context *ctx, const nnpar_backend_ops *ops,
                               nnpar_backend **out)
{
    NP_BEGIN(ctx, out, ops);
    nnpar_status status = create_backend(ctx, ops, out);
    if (status != NNPAR_OK) {
        nnpar_backend_free(*out);
        *out = nullptr;
    }
    if (status != NNPAR_OK && ops->size >= offsetof(nnpar_backend_ops, name) && ops->destroy) {
        ops->destroy(ops->user);
    }
    return status;
}

nnpar_backend *np_backend_retain(const nnpar_backend *backend)
{
    np_reference_add(&backend->references);
    return (nnpar_backend *)backend;
}

void nnpar_backend_free(nnpar_backend *backend)
{
    if (!backend || !np_reference_drop(&backend->references)) {
        return;
    }
    if (backend->ops.destroy) {
        backend->ops.destroy(backend->ops.user);
    }
    np_arena_clear(&backend->strings);
    np_free(backend);
}

const char *nnpar_backend_name(const nnpar_backend *backend)
{
    return backend->ops.name;
}

const char *nnpar_backend_description(const nnpar_backend *backend)
{
    return backend->ops.description;
}

int nnpar_backend_needs_calibration(const nnpar_backend *backend)
{
    return backend->ops.choose_grid != nullptr;
}

nnpar_status np_backend_check_result(nnpar_context *ctx, const nnpar_backend *backend,
                                     const char *callback, const char *subject, int return_code)
{
    if (return_code == 0) {
        return NNPAR_OK;
    }
    if (!ctx->message[0]) {
        np_set_message(ctx, "returned %d, expected 0", return_code);
    }
    np_prefix_message(ctx, "backend '%s': `%s` failed for %s", backend->ops.name, callback,
                      subject);
    return NNPAR_CALLBACK_FAILED;
}

nnpar_status np_qparams_init(nnpar_context *ctx, np_arena *arena, size_t channel_count, int axis,
                             nnpar_grid *qparams)
{
    *qparams = (nnpar_grid){sizeof *qparams, .axis = axis};
    NP_ARENA_NEW(ctx, arena, qparams->scales, NP_MAX(channel_count, 1));
    NP_ARENA_NEW(ctx, arena, qparams->zero_points, NP_MAX(channel_count, 1));
    return NNPAR_OK;
}

static const char *get_qparams_error(const nnpar_grid *qparams, size_t channel_count)
{
    if (qparams->count > 1 && qparams->count != channel_count) {
        return "grid.count must be 0, 1 or the channel count";
    }
    for (size_t i = 0; i < qparams->count; i++) {
        if (!isfinite(qparams->scales[i]) || qparams->scales[i] <= 0) {
            return "grid.scales must be positive and finite";
        }
    }
    return qparams->count > 0 && qparams->lowest >= qparams->highest
               ? "grid.lowest must be less than grid.highest"
               : nullptr;
}

nnpar_status np_qparams_store_result(nnpar_context *ctx, const nnpar_backend *backend,
                                     const char *callback, const char *subject,
                                     const nnpar_grid *result, size_t channel_count,
                                     nnpar_grid *qparams)
{
    bool replaced =
        result->scales != qparams->scales || result->zero_points != qparams->zero_points;
    const char *error =
        replaced ? "grid.scales or grid.zero_points was reassigned; write to the existing arrays"
                 : get_qparams_error(result, channel_count);
    if (error) {
        np_set_message(ctx, "%s", error);
        return np_backend_check_result(ctx, backend, callback, subject, 1);
    }
    qparams->count = result->count;
    qparams->lowest = result->lowest;
    qparams->highest = result->highest;
    return NNPAR_OK;
}

typedef struct {
    const np_vector_table *vectors;
    const nnpar_grid *grid;
    const float *x;
    float *y;
    size_t run_length; /* consecutive elements with the same scale */
} quantize_job;

static void fake_quantize_range(void *job, size_t begin, size_t end, size_t)
{
    const quantize_job *work = job;
    const nnpar_grid *grid = work->grid;
    for (size_t index = begin, next; index < end; index = next) {
        size_t channel = index / work->run_length % grid->count;
        double zero_point = grid->zero_points[channel];
        next = NP_MIN((index / work->run_length + 1) * work->run_length, end);
        work->vectors->snap(work->x + index, grid->scales[channel],
                            (float)(grid->lowest - zero_point), (float)(grid->highest - zero_point),
                            work->y + index, next - index);
    }
}

void np_fake_quantize(nnpar_context *ctx, const nnpar_grid *qparams, const nnpar_tensor *x,
                      float *y)
{
    if (qparams->count == 0) {
        memmove(y, x->data, np_tensor_get_byte_size(x));
        return;
    }
    size_t run_length =
        qparams->count > 1
            ? (size_t)np_shape_multiply_dims(&x->shape, qparams->axis + 1, x->shape.rank)
            : x->count;
    np_run_parallel_ranges(
        ctx, x->count, 1, fake_quantize_range,
        &(quantize_job){np_get_vector_table(ctx), qparams, x->data, y, run_length});
}
