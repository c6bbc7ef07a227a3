/* A user-supplied mapping from dump tensor names to model names. */
#ifndef NP_DUMPS_CONTAINER_NAME_MAP_H
#define NP_DUMPS_CONTAINER_NAME_MAP_H

#include <stddef.h>

/* The strings are in the dump's arena. The columns are identified once the model is known. */
typedef struct np_name_row {
    const char **cells;
    size_t cell_count;
    const char *
        path; /* NULL for nnpar_dump_map_name(), whose cells are the dump name and the model name */
    size_t line;
} np_name_row;

typedef struct np_name_map {
    np_name_row *rows;
    size_t count;
} np_name_map;

#endif
