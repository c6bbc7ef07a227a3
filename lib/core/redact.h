/* Typed fields in messages. Whoever formats a path, or a number that comes from tensors, wraps its
 * conversion in one of the macros below:
 *
 *     np_warn(ctx, warnings, NP_PRIVATE("%s") " reaches " NP_VALUE("%g"), path, maximum);
 *
 * The marks are part of the string, so they survive concatenation and serialization. They are
 * invalid UTF-8, and are resolved before a string leaves the library. Fields do not nest:
 * np_vformat() escapes a mark in the argument of a field. */
#ifndef NP_CORE_REDACT_H
#define NP_CORE_REDACT_H

#include "core/arena.h"

/* Each level also redacts the fields of the levels before it. */
typedef enum np_redaction {
    NP_REDACT_NOTHING,
    NP_REDACT_PRIVATE,
    NP_REDACT_VALUES,
    NP_REDACT_PARAMETERS
} np_redaction;

/* The byte after it is the level that redacts the field, '|' for a substitute, or '.' for the end.
 */
#define NP_MARK "\xFD\xF9"

/* A path, or foreign text that may hold one, such as an error message or a command line. */
#define NP_PRIVATE(format) NP_MARK "1" format NP_MARK "."
/* The same, with the text that replaces it instead of an ellipsis. */
#define NP_PRIVATE_OR(format, substitute) NP_PRIVATE(format NP_MARK "|" substitute)
/* An element, range, scale or absolute difference of a tensor. */
#define NP_VALUE(format) NP_MARK "2" format NP_MARK "."
/* A weight, or a parameter that was fitted to tensors. */
#define NP_PARAMETER(format) NP_MARK "3" format NP_MARK "."
/* A ratio or a fixed constant, which is never redacted. */
#define NP_PUBLIC(format) format

/* Removes the marks and the fields that `level` redacts, in place. Returns the new length. */
size_t np_redact_fields(char *text, np_redaction level);

/* Replaces `*text`, which may be NULL, with a copy without marks if it has any. */
nnpar_status np_remove_marks(nnpar_context *ctx, np_arena *arena, const char **text);

/* Names are formatted outside fields, so a name that contains a mark is rejected where it enters
 * the library. `noun` says what it names. */
nnpar_status np_require_unmarked_name(nnpar_context *ctx, const char *noun, const char *name);

/* The last component of `path` if it is a regular file, else NULL: a directory's name is private.
 */
const char *np_get_public_file_name(const char *path);

/* `path` as a private field. It is redacted to its file name, or else to `noun` and `index`. */
const char *np_mark_path(nnpar_context *ctx, np_arena *arena, const char *path, const char *noun,
                         size_t index);

/* The part of a warning that varies between samples. Warnings that are otherwise equal are of one
 * kind, and merging keeps only the first. It is not a field, and may contain fields. */
#define NP_DETAIL_BEGIN NP_MARK "("
#define NP_DETAIL_END NP_MARK ")"
#define NP_DETAIL(format) NP_DETAIL_BEGIN format NP_DETAIL_END

#endif
