/* Reads tensors that are saved as text. Error messages omit the path. */
#ifndef NP_DUMPS_READERS_TEXT_TENSOR_H
#define NP_DUMPS_READERS_TEXT_TENSOR_H

#include "dumps/container/dump.h"
#include "dumps/readers/text_parser.h"

/* What the model says about a tensor, which decides between the readings of its text. */
typedef struct np_text_expectation {
    np_shape shape; /* may have an unknown rank */
    bool has_integers;
} np_text_expectation;

bool np_has_text_extension(const char *path);

/* Returns whether a file has such an extension, and ends with numbers rather than words. */
bool np_is_text_tensor(nnpar_context *ctx, const char *path);

/* Sets the dynamic dimension of `shape`, if there is one. Returns the sample count, or 0 if the
 * numbers don't fit. */
size_t np_fit_text_shape(const np_text_shape *text, np_shape *shape);

/* Sets `*out` to a flat tensor of `dtype`, which is float32, float64 or int64. With
 * NNPAR_DTYPE_UNDEFINED, it is int64 if all numbers are integers, and else float64. `out` may
 * be NULL. */
nnpar_status np_load_text_tensor(nnpar_context *ctx, const char *path,
                                 const np_text_expectation *expected, nnpar_dtype dtype,
                                 np_text_shape *shape, nnpar_tensor **out);

/* Adds an item without reading its file; call np_describe_text_item() once its name is paired.
 * `name` must be in the dump's arena. */
nnpar_status np_add_text_file(nnpar_context *ctx, nnpar_dump *dump, const char *path,
                              const char *name);

/* Makes `item` a flat tensor, of int64 if it has only integers, and else of float32. */
nnpar_status np_describe_text_item(nnpar_context *ctx, nnpar_dump *dump, np_dump_item *item,
                                   const np_text_expectation *expected, np_text_shape *shape);

bool np_is_text_item(const np_dump_item *item);

#endif
