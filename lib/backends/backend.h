/* Internal definition of nnpar_backend, and helpers for quantization parameters. */
#ifndef NP_BACKENDS_BACKEND_H
#define NP_BACKENDS_BACKEND_H

#include "numerics/scheme.h"

#include <nnparity/backend.h>

struct nnpar_backend {
    atomic_size_t references;
    nnpar_backend_ops ops;
    np_arena strings;
    const np_scheme *scheme; /* that `ops.name` parses to; NULL unless the backend is built in */
};

/* Whether the simulation rounds the operands of each accepted node, instead of its output. */
static inline bool np_is_dynamic_backend(const nnpar_backend *backend)
{
    return backend->scheme && backend->scheme->is_dynamic;
}

nnpar_backend *np_backend_retain(const nnpar_backend *backend);

/* Converts a callback's return code to a status. `subject` is a node label or tensor name. */
nnpar_status np_backend_check_result(nnpar_context *ctx, const nnpar_backend *backend,
                                     const char *callback, const char *subject, int return_code);

/* Invokes `callback` if it is set, preserving the error message of a failed nested call. */
#define NP_INVOKE_CALLBACK(ctx, backend, callback, subject, ...)                                \
    ((backend)->ops.callback                                                                    \
         ? ((ctx)->message[0] = '\0',                                                           \
            np_backend_check_result(ctx, backend, #callback, subject,                           \
                                    (backend)->ops.callback((backend)->ops.user, __VA_ARGS__))) \
         : NNPAR_OK)

/* Initializes `qparams` with count 0 and a capacity of max(`channel_count`, 1). */
nnpar_status np_qparams_init(nnpar_context *ctx, np_arena *arena, size_t channel_count, int axis,
                             nnpar_grid *qparams);

/* Validates the `result` of a callback, and copies its count and range to `qparams`. */
nnpar_status np_qparams_store_result(nnpar_context *ctx, const nnpar_backend *backend,
                                     const char *callback, const char *subject,
                                     const nnpar_grid *result, size_t channel_count,
                                     nnpar_grid *qparams);

/* `y` may alias x->data. If qparams->count > 1, it must equal the channel count of `x`. */
void np_fake_quantize(nnpar_context *ctx, const nnpar_grid *qparams, const nnpar_tensor *x,
                      float *y);

#endif
