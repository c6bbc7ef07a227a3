/* Element types, and conversion of any of them to and from double and int64. */
#ifndef NP_CORE_DTYPE_H
#define NP_CORE_DTYPE_H

#include "core/context.h"

#include <nnparity/tensor.h>

/* Bit masks of the types that an operator accepts. */
typedef enum np_type_class {
    NP_SINGLE = 1, /* float32, and the 16-bit floats that are computed in it */
    NP_DOUBLE = 2,
    NP_SIGNED = 4,
    NP_UNSIGNED = 8,
    NP_BOOLEAN = 16,
    NP_FLOATING = NP_SINGLE | NP_DOUBLE,
    NP_INTEGER = NP_SIGNED | NP_UNSIGNED,
    NP_NUMERIC = NP_FLOATING | NP_INTEGER,
    NP_ANY_TYPE = NP_NUMERIC | NP_BOOLEAN
} np_type_class;

bool np_dtype_is(nnpar_dtype dtype, unsigned classes);

/* Returns the type in which `dtype` is computed: float32 for the 16-bit floats. */
nnpar_dtype np_get_compute_dtype(nnpar_dtype dtype);

/* Each converts `count` elements, starting at `offset`, with `stride`. Stored integers wrap.
 * Floats are truncated to integers, with NaN as 0. A uint64 is passed as its bit pattern. */
void np_load_doubles(nnpar_dtype dtype, const void *data, int64_t offset, int64_t stride,
                     size_t count, double *values);
void np_load_ints(nnpar_dtype dtype, const void *data, int64_t offset, int64_t stride, size_t count,
                  int64_t *ints);
void np_store_doubles(nnpar_dtype dtype, void *data, int64_t offset, int64_t stride, size_t count,
                      const double *values);
void np_store_ints(nnpar_dtype dtype, void *data, int64_t offset, int64_t stride, size_t count,
                   const int64_t *ints);

/* Follows ONNX's Cast. */
void np_convert_elements(nnpar_dtype from, const void *source, nnpar_dtype to, void *target,
                         size_t count);

/* The element count of a generic loop's stack buffer. */
enum {
    NP_CHUNK = 256
};

#endif
