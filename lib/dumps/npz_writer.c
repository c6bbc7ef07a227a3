/* Writes .npz archives. Every member uses zip64, as in NumPy, so large sizes need no special case.
 */
#include "dumps/readers/zip.h"

#include <string.h>
#include <zlib.h>

constexpr uint16_t ZIP64_VERSION = 45;
constexpr uint16_t UTF8_FLAG = 0x800;
constexpr uint16_t EPOCH_DATE = 0x21; /* 1980-01-01, for reproducible output */

typedef struct {
    size_t width;
    uint64_t value;
} field;

static void append_fields(np_text *bytes, const field *fields, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        np_text_append(bytes, &fields[i].value, fields[i].width);
    }
}

#define APPEND(bytes, ...) \
    append_fields(bytes, (const field[]){__VA_ARGS__}, NP_COUNT(((const field[]){__VA_ARGS__})))

/* The fields that a local header and a directory entry share. */
static void append_member(np_text *bytes, uint32_t checksum, size_t name_size, size_t extra_size)
{
    APPEND(bytes, {2, ZIP64_VERSION}, {2, UTF8_FLAG}, {2, 0}, {2, 0}, {2, EPOCH_DATE},
           {4, checksum}, {4, UINT32_MAX}, {4, UINT32_MAX}, {2, name_size}, {2, extra_size});
}

static nnpar_status write_bytes(nnpar_context *ctx, np_atomic_file *output, const np_text *bytes)
{
    return bytes->status != NNPAR_OK
               ? bytes->status
               : np_atomic_file_write(ctx, output, bytes->data, bytes->length);
}

nnpar_status np_zip_add(nnpar_context *ctx, np_atomic_file *output, np_text *directory,
                        const char *name, const np_encoded_npy *encoded)
{
    size_t name_size = strlen(name) + strlen(".npy");
    if (name_size > UINT16_MAX) {
        return NP_FAIL(ctx, NNPAR_OVER_LIMIT,
                       "member name has %zu bytes, but an archive allows at most 65535", name_size);
    }
    size_t data_size = np_tensor_get_byte_size(encoded->tensor);
    uint64_t size = encoded->header_size + data_size;
    uint32_t checksum =
        (uint32_t)crc32_z(crc32_z(0, (const Bytef *)encoded->header, encoded->header_size),
                          encoded->tensor->data, data_size);

    directory->ctx = ctx;
    APPEND(directory, {4, NP_ZIP_CENTRAL}, {2, ZIP64_VERSION});
    append_member(directory, checksum, name_size, 28);
    APPEND(directory, {2, 0}, {2, 0}, {2, 0}, {4, 0}, {4, UINT32_MAX});
    np_text_printf(directory, "%s.npy", name);
    APPEND(directory, {2, NP_ZIP64_EXTRA}, {2, 24}, {8, size}, {8, size}, {8, output->size});
    NP_TRY(directory->status);

    np_text local = {.ctx = ctx};
    APPEND(&local, {4, NP_ZIP_LOCAL});
    append_member(&local, checksum, name_size, 20);
    np_text_printf(&local, "%s.npy", name);
    APPEND(&local, {2, NP_ZIP64_EXTRA}, {2, 16}, {8, size}, {8, size});
    np_text_append(&local, encoded->header, encoded->header_size);
    nnpar_status status = write_bytes(ctx, output, &local);
    np_free(local.data);
    return status != NNPAR_OK ? status
                              : np_atomic_file_write(ctx, output, encoded->tensor->data, data_size);
}

nnpar_status np_zip_finish(nnpar_context *ctx, np_atomic_file *output, np_text *directory,
                           size_t count)
{
    uint64_t size = directory->length;
    uint64_t short_count = NP_MIN(count, UINT16_MAX);
    directory->ctx = ctx;
    if (count > 0) { /* NumPy detects an empty archive by its leading signature */
        APPEND(directory, {4, NP_ZIP64_END}, {8, NP_ZIP64_END_SIZE - 12}, {2, ZIP64_VERSION},
               {2, ZIP64_VERSION}, {8, 0}, {8, count}, {8, count}, {8, size}, {8, output->size});
        APPEND(directory, {4, NP_ZIP64_LOCATOR}, {4, 0}, {8, output->size + size}, {4, 1});
    }
    APPEND(directory, {4, NP_ZIP_END}, {4, 0}, {2, short_count}, {2, short_count},
           {4, NP_MIN(size, UINT32_MAX)}, {4, NP_MIN(output->size, UINT32_MAX)}, {2, 0});
    return write_bytes(ctx, output, directory);
}
