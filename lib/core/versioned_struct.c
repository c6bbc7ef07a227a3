/* Copies the size-prefixed structs of the public API between versions. */
#include "core/context.h"

#include <string.h>

static nnpar_status check_struct_size(nnpar_context *ctx, size_t size)
{
    constexpr size_t MAX_STRUCT_SIZE = 1 << 16;
    if (size < sizeof(size_t) || size > MAX_STRUCT_SIZE) {
        return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                       "the struct's `size` field is %zu, expected a value in [%zu, %zu]; set "
                       "`size` to the struct's sizeof",
                       size, sizeof(size_t), MAX_STRUCT_SIZE);
    }
    return NNPAR_OK;
}

nnpar_status np_export_struct(nnpar_context *ctx, const void *library_struct, size_t library_size,
                              void *caller_struct)
{
    size_t caller_size = *(const size_t *)caller_struct;
    NP_TRY(check_struct_size(ctx, caller_size));
    memset(caller_struct, 0, caller_size);
    memcpy(caller_struct, library_struct, NP_MIN(library_size, caller_size));
    *(size_t *)caller_struct = caller_size;
    return NNPAR_OK;
}

nnpar_status np_import_struct(nnpar_context *ctx, void *library_struct, size_t library_size,
                              const void *caller_struct)
{
    memset(library_struct, 0, library_size);
    size_t caller_size = caller_struct ? *(const size_t *)caller_struct : sizeof(size_t);
    NP_TRY(check_struct_size(ctx, caller_size));
    for (size_t i = library_size; caller_struct && i < caller_size; i++) {
        if (((const unsigned char *)caller_struct)[i] != 0) {
            return NP_FAIL(ctx, NNPAR_UNSUPPORTED,
                           "struct sets a field at offset %zu, which libnnparity " NNPAR_VERSION
                           " does not support; bytes from offset %zu must be 0",
                           i, library_size);
        }
    }
    if (caller_struct) {
        memcpy(library_struct, caller_struct, NP_MIN(library_size, caller_size));
    }
    *(size_t *)library_struct = library_size;
    return NNPAR_OK;
}
