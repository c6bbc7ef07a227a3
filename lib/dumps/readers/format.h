/* The interface of a dump format. The table of formats is in dumps/format_table.h. */
#ifndef NP_DUMPS_READERS_FORMAT_H
#define NP_DUMPS_READERS_FORMAT_H

#include "dumps/readers/directory.h"

/* A file format sets the first group of fields, and a directory layout the second. */
typedef struct np_dump_format {
    const char *signature; /* optional: up to 15 leading bytes, which override the extension */
    /* Adds the tensors of one file with np_dump_add(), reading as little as possible. */
    nnpar_status (*list_file)(nnpar_context *ctx, nnpar_dump *dump, const np_dump_file *file);

    /* Both steps are called for every dump, and must ignore other layouts. select_files() runs
     * before the files are listed, and marks those that it lists itself or excludes. finish_items()
     * runs afterwards, and corrects names and dtypes. */
    nnpar_status (*select_files)(np_dump_directory *directory);
    nnpar_status (*finish_items)(np_dump_directory *directory);
    const char *sidecar_subject; /* for messages: what sidecars describe, if the layout has any */
} np_dump_format;

#endif
