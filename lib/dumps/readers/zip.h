/* The subset of the zip format that .npz files use. All integers are little-endian. */
#ifndef NP_DUMPS_READERS_ZIP_H
#define NP_DUMPS_READERS_ZIP_H

#include "core/atomic_file.h"
#include "core/text.h"
#include "dumps/readers/npy.h"

enum {
    NP_ZIP_LOCAL = 0x04034B50,
    NP_ZIP_CENTRAL = 0x02014B50,
    NP_ZIP_END = 0x06054B50,
    NP_ZIP64_END = 0x06064B50,
    NP_ZIP64_LOCATOR = 0x07064B50,
    NP_ZIP64_EXTRA = 1
};

enum {
    NP_ZIP_LOCAL_SIZE = 30,
    NP_ZIP_CENTRAL_SIZE = 46,
    NP_ZIP_END_SIZE = 22,
    NP_ZIP64_END_SIZE = 56,
    NP_ZIP64_LOCATOR_SIZE = 20
};

/* Writes one stored member, and adds its entry to `directory`. */
nnpar_status np_zip_add(nnpar_context *ctx, np_atomic_file *output, np_text *directory,
                        const char *name, const np_encoded_npy *encoded);

/* Writes the directory of `count` members, which ends the archive. */
nnpar_status np_zip_finish(nnpar_context *ctx, np_atomic_file *output, np_text *directory,
                           size_t count);

#endif
