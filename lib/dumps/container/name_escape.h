/* Conversions between tensor names and file names. */
#ifndef NP_DUMPS_CONTAINER_NAME_ESCAPE_H
#define NP_DUMPS_CONTAINER_NAME_ESCAPE_H

#include "core/arena.h"

/* From strict to loose. Two names match if their keys are equal in some form. */
typedef enum np_name_form {
    NP_NAME_EXACT,
    NP_NAME_ESCAPED,   /* %2F for a slash, as in URLs */
    NP_NAME_FILE_SAFE, /* _ for all but letters, digits, dots and dashes */
    NP_NAME_WORDS,     /* only runs of letters and digits are significant */
    NP_NAME_FORM_COUNT
} np_name_form;

char *np_make_name_key(nnpar_context *ctx, np_arena *arena, const char *name, np_name_form form);

/* Removes `suffix` if `name` ends in it and is longer. Returns whether it did. */
bool np_strip_suffix(char *name, const char *suffix);

/* Returns the rest of `name` after `prefix` and at least one digit, or NULL. */
char *np_skip_numbered_prefix(const char *name, const char *prefix);

/* Returns the length of `name` without trailing digits. */
size_t np_get_name_stem_length(const char *name);

/* Percent-encodes `name`; NP_NAME_ESCAPED is the inverse. */
char *np_escape_name(nnpar_context *ctx, np_arena *arena, const char *name);

#endif
