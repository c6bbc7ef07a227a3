/* Random access to the members of archives. The context keeps inflater states between calls, so
 * that reading a member in parts costs time linear in its size, even if the file is reopened. */
#ifndef NP_DUMPS_READERS_MEMBER_CACHE_H
#define NP_DUMPS_READERS_MEMBER_CACHE_H

#include "core/text_rounding.h"
#include "dumps/readers/archive.h"
#include "dumps/readers/stream.h"

/* Smaller members are read completely, without caching. */
constexpr uint64_t NP_MIN_CACHED_MEMBER_SIZE = 1 << 17;

typedef struct np_cached_member np_cached_member;

/* Finds or creates the entry for the member that `stream` reads. It is valid until the next call.
 */
nnpar_status np_get_cached_member(np_stream *stream, np_cached_member **out);

/* Reads `size` bytes at `position` of the uncompressed data, which `stream` must not have passed.
 * The first read verifies the checksum of the whole member. */
nnpar_status np_read_cached_member(np_stream *stream, np_cached_member *member, uint64_t position,
                                   void *data, size_t size);

/* Returns the slot that owns the tensor of a member that cannot be decoded in parts. */
nnpar_tensor **np_get_cached_tensor(np_cached_member *member, bool is_last_part);

/* Returns the slot for the rounding of that tensor, if the member is text. */
np_text_rounding *np_get_cached_rounding(np_cached_member *member);

/* Sets `*slot` to the pointer that owns the context's cache of .zip archives. */
nnpar_status np_get_archive_cache_slot(nnpar_context *ctx, np_archive_cache ***slot);

#endif
