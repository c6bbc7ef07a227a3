/*
 * Tensors: dense, row-major, immutable, in native byte order.
 *
 * Create one from a copy, or wrap existing memory. Tensors are reference counted: feeds, dumps and
 * graphs retain them, so the caller may free its reference at any time. Threads may share a tensor.
 */
#ifndef NNPARITY_TENSOR_H
#define NNPARITY_TENSOR_H

#include <nnparity/context.h>

#ifdef __cplusplus
extern "C" {
#endif

#define NNPAR_MAX_RANK 16

/* Values match ONNX's DataType. A bool or a 4-bit integer occupies one byte. A graph may declare
 * other ONNX types, which are reported by value but not supported in computation. */
typedef enum nnpar_dtype {
    NNPAR_DTYPE_UNDEFINED = 0,
    NNPAR_FLOAT32 = 1,
    NNPAR_UINT8 = 2,
    NNPAR_INT8 = 3,
    NNPAR_UINT16 = 4,
    NNPAR_INT16 = 5,
    NNPAR_INT32 = 6,
    NNPAR_INT64 = 7,
    NNPAR_BOOL = 9,
    NNPAR_FLOAT16 = 10,
    NNPAR_FLOAT64 = 11,
    NNPAR_UINT32 = 12,
    NNPAR_UINT64 = 13,
    NNPAR_BFLOAT16 = 16,
    NNPAR_UINT4 = 21,
    NNPAR_INT4 = 22
} nnpar_dtype;

typedef struct nnpar_tensor nnpar_tensor;

/* Returns a name such as "float32" or "int64". */
NNPAR_API const char *nnpar_dtype_name(nnpar_dtype dtype);
/* Returns the element size in bytes, or 0 for an unsupported dtype. */
NNPAR_API size_t nnpar_dtype_size(nnpar_dtype dtype);

/* Creates a tensor from a copy of `data`, or filled with zeros if `data` is NULL. */
NNPAR_API nnpar_status nnpar_tensor_new(nnpar_context *ctx, nnpar_dtype dtype, size_t rank,
                                        const int64_t *dims, const void *data, nnpar_tensor **out);

/* Creates a tensor that references `data`, which must be aligned for `dtype` and stay unchanged
 * until `release(user)` is called. It is called once, also if this call fails, on the thread that
 * drops the last reference. `release` may be NULL. */
NNPAR_API nnpar_status nnpar_tensor_wrap(nnpar_context *ctx, nnpar_dtype dtype, size_t rank,
                                         const int64_t *dims, const void *data,
                                         void (*release)(void *user), void *user,
                                         nnpar_tensor **out);

/* Increments the reference count of a borrowed tensor, without copying. */
NNPAR_API nnpar_tensor *nnpar_tensor_retain(const nnpar_tensor *tensor);
NNPAR_API void nnpar_tensor_free(nnpar_tensor *tensor);

NNPAR_API nnpar_dtype nnpar_tensor_dtype(const nnpar_tensor *tensor);
NNPAR_API size_t nnpar_tensor_rank(const nnpar_tensor *tensor);
NNPAR_API const int64_t *nnpar_tensor_dims(const nnpar_tensor *tensor);
NNPAR_API size_t nnpar_tensor_count(const nnpar_tensor *tensor);
NNPAR_API const void *nnpar_tensor_data(const nnpar_tensor *tensor);

#ifdef __cplusplus
}
#endif

#endif
