/* Helpers for files with uncompressed elements. */
#ifndef NP_DUMPS_READERS_RAW_H
#define NP_DUMPS_READERS_RAW_H

#include "dumps/readers/format.h"

nnpar_status np_read_bytes(nnpar_context *ctx, const char *path, uint64_t offset, void *data,
                           size_t size);

/* Returns an item that reads its entry's dtype and shape from `offset` in `path`. */
np_dump_item np_make_raw_item(const char *path, uint64_t offset, uint64_t size);
bool np_is_raw_item(const np_dump_item *item);

/* Returns uint8, uint16, float32 or int64 by element size, or NNPAR_DTYPE_UNDEFINED. */
nnpar_dtype np_get_dtype_by_size(uint64_t bytes, int64_t count);

/* Distinguishes int32 from float32: small integers would be subnormal numbers or NaN. */
nnpar_status np_infer_32_bit_dtype(nnpar_context *ctx, const np_dump_item *item,
                                   nnpar_dtype *dtype);

/* Distinguishes float64 from twice as many float32 values, by the low halves of the elements: those
 * of float64 are random bits, or are zero after a conversion from float32. Data with only zeros
 * there could be either, so it passes only if `is_size_expected`. */
nnpar_status np_detect_float64(nnpar_context *ctx, const char *path, uint64_t size,
                               bool is_size_expected, bool *is_float64);

/* Adds a whole file as one flat tensor: float32, or bytes if `is_integer` or its size requires. */
nnpar_status np_add_raw_file(nnpar_context *ctx, nnpar_dump *dump, const np_dump_file *file,
                             bool is_integer);

#endif
