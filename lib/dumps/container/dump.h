/* Internal definition of nnpar_dump. */
#ifndef NP_DUMPS_CONTAINER_DUMP_H
#define NP_DUMPS_CONTAINER_DUMP_H

#include "core/arena.h"
#include "core/file.h"
#include "core/text_rounding.h"
#include "core/warnings.h"
#include "dumps/container/name_map.h"

#include <nnparity/dump.h>

/* A byte range of a file: the whole file, or an archive member. */
typedef struct np_extent {
    uint64_t offset;
    uint64_t stored_size;
    uint64_t size;
    bool deflated;
    bool has_checksum;
    uint32_t checksum;
} np_extent;

typedef struct np_dump_scales {
    size_t count;
    const double *scales;
    const double *zero_points;
    nnpar_dtype stored;
    double error_bound; /* see nnpar_dump_set_error_bound() */
} np_dump_scales;

typedef struct np_dump_item np_dump_item;

struct np_dump_item {
    nnpar_dump_entry entry;
    const char *path;        /* NULL for an nnpar_dump_source */
    np_extent extent;        /* for an nnpar_dump_source, `offset` is the tensor index */
    const void *reader_data; /* private data of `read`, with the lifetime of the dump */
    nnpar_tensor *tensor;    /* set if the item was added from memory */
    bool is_raw;             /* a raw file, whose shape is unknown */
    const np_dump_scales *scales;
    const char *unconfirmed_note; /* why a difference at this tensor proves nothing, or NULL */
    np_text_rounding text_rounding;
    nnpar_status (*read)(nnpar_context *ctx, const nnpar_dump *dump, const np_dump_item *item,
                         nnpar_tensor **out);
};

/* A file that is being listed. The strings are in the dump's arena. */
typedef struct np_dump_file {
    const char *path;
    const char *name; /* the default tensor name */
    np_file file;
    const uint8_t *bytes; /* the contents, if in memory; only `file.size` is valid then */
} np_dump_file;

struct nnpar_dump {
    np_arena arena;
    const char *path; /* NULL for an nnpar_dump_source */
    np_dump_item *items;
    size_t count;
    nnpar_dump_source source;
    np_warnings warnings;
    np_name_map names;
    np_dump_file memory;                    /* see nnpar_dump_parse() */
    const nnpar_converted_model *converted; /* see nnpar_dump_open_converted(); else NULL */
    /* For the layers of a converted model: the defaults of the comparison's options. */
    const char *precision;
    bool allows_missing_outputs;
    bool holds_converted_layers;
    bool is_input_generated; /* for those layers */
    bool is_from_engine;     /* which can be run again, for more tensors */
    /* Set only while a sample is compared. */
    bool is_in_data_set;          /* it is one of several */
    const bool *withheld_outputs; /* by output: evaluated without the layers; may be NULL */
};

nnpar_status np_dump_file_read(nnpar_context *ctx, const np_dump_file *file, uint64_t offset,
                               void *data, size_t size);

/* Appends `item` with the given entry fields. `name` must be in the dump's arena. */
nnpar_status np_dump_add(nnpar_context *ctx, nnpar_dump *dump, np_dump_item item, const char *name,
                         nnpar_dtype dtype, const np_shape *shape);

/* Replaces the integer `*tensor` by its real values. */
nnpar_status np_apply_dump_scales(nnpar_context *ctx, const np_dump_scales *scales,
                                  nnpar_tensor **tensor);

np_shape np_dump_get_entry_shape(const nnpar_dump_entry *entry);

/* Returns the dtype that the item's `read` produces, before dequantization. */
nnpar_dtype np_dump_get_stored_dtype(const np_dump_item *item);

#endif
