/* A list with one entry for each sample. sample_list.c creates it, and sample_order.c reorders it.
 */
#ifndef NP_DUMPS_SAMPLE_LIST_H
#define NP_DUMPS_SAMPLE_LIST_H

#include "dumps/sample_entries.h"

#include <nnparity/samples.h>

struct nnpar_sample_list {
    np_arena arena;
    const char *path;
    np_sample_entry *entries; /* the `count` samples, then the `skipped_count` other entries */
    size_t count;
    size_t skipped_count;
    bool is_directory;
    bool has_class_directories;  /* the samples are the files in its subdirectories */
    bool has_sample_directories; /* it has sample directories with a toolchain's naming */
};

/* Whether the stem of every sample contains a digit. */
bool np_are_entries_numbered(const nnpar_sample_list *list);

/* Reorders `list` so that its entry k belongs to sample k of `order`. Neither may be empty. */
nnpar_status np_pair_sample_entries(nnpar_context *ctx, nnpar_sample_list *list,
                                    const nnpar_sample_list *order);

#endif
