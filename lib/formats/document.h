/* Loads byte ranges of files, raw or as JSON. */
#ifndef NP_FORMATS_DOCUMENT_H
#define NP_FORMATS_DOCUMENT_H

#include "formats/common.h"

#include <cJSON.h>

typedef struct np_span {
    uint64_t offset;
    uint64_t size;
} np_span;

/* Loads `span`, or the whole file if it is NULL, and appends a NUL. Release `*out` with
 * nnpar_memory_free(). */
nnpar_status np_load_span(const np_source_file *origin, const np_span *span, char **out);

/* Like np_load_span(), but parses the text. Release `*out` with cJSON_Delete(). */
nnpar_status np_load_json(const np_source_file *origin, const np_span *span, cJSON **out);

/* Adds a warning to `dump`, prefixed with the path of `origin`. */
nnpar_status np_add_dump_warning(const np_source_file *origin, nnpar_dump *dump, const char *format,
                                 ...) __attribute__((format(printf, 3, 4)));

static inline const cJSON *np_get_json_member(const cJSON *object, const char *key)
{
    return cJSON_GetObjectItemCaseSensitive(object, key);
}

/* Returns "" if `item` is not a string. */
static inline const char *np_get_json_string(const cJSON *item)
{
    return item && cJSON_IsString(item) ? item->valuestring : "";
}

/* The first element of an array or object, or NULL. */
static inline const cJSON *np_get_json_child(const cJSON *list)
{
    return list ? list->child : nullptr;
}

#endif
