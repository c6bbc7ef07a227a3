/* A hash table from names to indices. It borrows the names. A zeroed one is empty. */
#ifndef NP_CORE_NAME_TABLE_H
#define NP_CORE_NAME_TABLE_H

#include "core/context.h"

#define NP_NONE SIZE_MAX

typedef struct np_name_table {
    struct np_name_slot *slots;
    size_t capacity;
    size_t count;
} np_name_table;

/* NP_NONE if the name is absent. */
size_t np_name_table_find(const np_name_table *names, const char *name);

/* Adds the name, or replaces its index. */
nnpar_status np_name_table_put(nnpar_context *ctx, np_name_table *names, const char *name,
                               size_t index);

void np_name_table_clear(np_name_table *names);

#endif
