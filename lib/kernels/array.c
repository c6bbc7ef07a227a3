/* Loads, stores and multiplies typed arrays. */
#include "kernels/array.h"

#include "kernels/matmul.h"

#include <string.h>

np_array np_array_wrap_tensor(const nnpar_tensor *tensor)
{
    return tensor ? (np_array){tensor->dtype, tensor->data} : (np_array){0};
}

np_array np_array_advance(np_array array, int64_t at)
{
    if (array.data) {
        array.data = (char *)array.data + (size_t)at * nnpar_dtype_size(array.dtype);
    }
    return array;
}

void np_array_load(np_array array, int64_t at, int64_t count, double *values)
{
    if (array.data) {
        np_load_doubles(array.dtype, array.data, at, 1, (size_t)count, values);
    } else {
        memset(values, 0, (size_t)count * sizeof *values);
    }
}

void np_array_store(np_array array, int64_t at, int64_t count, const double *values)
{
    if (array.data) {
        np_store_doubles(array.dtype, array.data, at, 1, (size_t)count, values);
    }
}

nnpar_status np_array_new(const np_workspace *workspace, int64_t rows, int64_t columns,
                          np_array *array)
{
    size_t count = np_multiply_sizes((size_t)rows, (size_t)columns);
    array->dtype = workspace->dtype;
    NP_ALLOCATED(workspace->ctx, array->data,
                 np_arena_alloc(workspace->ctx, workspace->arena, count,
                                nnpar_dtype_size(workspace->dtype)));
    return NNPAR_OK;
}

void np_array_multiply(const np_workspace *workspace, np_array_product product)
{
    nnpar_tensor a = {.dtype = product.a.dtype, .data = product.a.data};
    nnpar_tensor b = {.dtype = product.b.dtype, .data = product.b.data};
    nnpar_tensor y = {
        .dtype = product.y.dtype,
        .data = product.y.data,
        .count = (size_t)(product.m * product.n),
    };
    np_matmul matmul = {
        .a = &a,
        .b = &b,
        .y = &y,
        .m = product.m,
        .n = product.n,
        .k = product.k,
        .b_transposed = product.b_transposed,
        .alpha = 1,
    };
    np_matmul_run(workspace->ctx, workspace->tier, &matmul);
}
