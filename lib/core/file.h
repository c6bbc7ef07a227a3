/* Reads files. Error messages omit the path, which the caller adds with np_prefix_path(). */
#ifndef NP_CORE_FILE_H
#define NP_CORE_FILE_H

#include "core/context.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "tensor data is read and written without byte swapping, so the CPU must be little-endian"
#endif

typedef struct np_file {
    int descriptor;
    uint64_t size;
} np_file;

/* Opens a regular file, and records the read (see file_guard.h). Close it only on success. */
nnpar_status np_file_open(nnpar_context *ctx, const char *path, np_file *file);
/* Opens a file only to detect its type. That does not make it an input, so nothing is recorded. */
nnpar_status np_file_probe(nnpar_context *ctx, const char *path, np_file *file);
void np_file_close(np_file *file);

/* Reads exactly `size` bytes. A file that ends early is malformed. */
nnpar_status np_file_read(nnpar_context *ctx, const np_file *file, uint64_t offset, void *data,
                          size_t size);

/* Reads the entire file into a buffer, which is freed with np_free(). */
nnpar_status np_file_load(nnpar_context *ctx, const char *path, uint8_t **bytes, size_t *size);

bool np_is_directory(const char *path);

/* Fails if the bytes are the pointer that Git LFS stores for a file that was not fetched. */
nnpar_status np_reject_lfs_pointer(nnpar_context *ctx, const void *bytes, size_t size);

nnpar_status np_file_reject_lfs_pointer(nnpar_context *ctx, const np_file *file);

/* Sets the message to "cannot <action>: <errno's text>". */
void np_set_system_message(nnpar_context *ctx, const char *action);
#define NP_FAIL_SYSTEM(ctx, action) \
    (np_set_system_message(ctx, action), (nnpar_status)NNPAR_IO_ERROR)

#endif
