/* NumPy's .npy format, as a file or as an archive member. */
#ifndef NP_DUMPS_READERS_NPY_H
#define NP_DUMPS_READERS_NPY_H

#include "dumps/container/dump.h"

/* Adds the array in `extent` of `file`. `name` must be in the dump's arena. */
nnpar_status np_npy_add(nnpar_context *ctx, nnpar_dump *dump, const np_dump_file *file,
                        const np_extent *extent, const char *name);

/* An encoded .npy file: the header, followed by the tensor's elements. */
typedef struct np_encoded_npy {
    char header[512];
    size_t header_size;
    nnpar_tensor *tensor; /* converted to a NumPy dtype; the caller frees it */
} np_encoded_npy;

nnpar_status np_npy_encode(nnpar_context *ctx, const nnpar_tensor *tensor, np_encoded_npy *encoded);

/* Reads part `index` of `count` equal parts along axis 0. Sets `*out` to NULL if the item must be
 * read completely, such as a small archive member. */
nnpar_status np_npy_read_part(nnpar_context *ctx, const np_dump_item *item, size_t index,
                              size_t count, nnpar_tensor **out);

#endif
