/* Shared helpers of the fuzz targets. A target passes one input to the library under low resource
 * limits and returns its status. An invariant violation calls abort(). */
#ifndef TEST_FUZZ_HARNESS_H
#define TEST_FUZZ_HARNESS_H

#include "core/context.h"

#include <nnparity/formats.h>
#include <nnparity/nnparity.h>

#include <limits.h>

#define FUZZ_DATA "test/data/fuzz"

typedef struct fuzz_part {
    char name[NAME_MAX + 1];
    const uint8_t *data;
    size_t size;
} fuzz_part;

typedef struct fuzz_case {
    nnpar_context *ctx;
    const uint8_t *data;
    size_t size;
    const nnpar_graph *graph; /* model.onnx in FUZZ_DATA; dumps and reports refer to it */
    const nnpar_feed *feed;   /* synthetic input of `graph` */
    const char *directory;    /* initially empty */
    char path[PATH_MAX];
} fuzz_case;

typedef nnpar_status fuzz_target(fuzz_case *c);

fuzz_target fuzz_blobs, fuzz_hailo, fuzz_hailo_model, fuzz_json, fuzz_messages, fuzz_model,
    fuzz_name_map, fuzz_numpy, fuzz_image, fuzz_profile, fuzz_statistics, fuzz_tflite, fuzz_traces;

/* Returns NULL if `name` is unknown. */
fuzz_target *fuzz_find_target(const char *name);
/* Returns NULL if `index` is out of range. */
const char *fuzz_get_target_name(size_t index);

/* Also checks for memory leaks. */
nnpar_status fuzz_run_target(fuzz_target *target, const uint8_t *data, size_t size);

/* In a multipart input, a line "@@@ NAME" precedes each part. Initialize `*offset` to 0. */
bool fuzz_read_next_part(const fuzz_case *c, size_t *offset, fuzz_part *part);

/* Writes a file in the case's directory. The returned path is valid until the next call. */
const char *fuzz_write_file(fuzz_case *c, const char *name, const void *data, size_t size);

/* Writes each part to a file. Returns the first path, or NULL if there are no parts. */
const char *fuzz_write_parts(fuzz_case *c);

/* checks.c */

[[noreturn]] void fuzz_fail(const fuzz_case *c, const char *invariant);

/* Returns whether `status` is NNPAR_OK. Aborts on an error without a message, on
 * NNPAR_OUT_OF_MEMORY and on NNPAR_CANCELLED. */
bool fuzz_check_status(const fuzz_case *c, nnpar_status status);

/* Frees `*report`. With NNPAR_REPORT_JSON in `flags`, first checks that it is valid JSON. */
void fuzz_check_report(const fuzz_case *c, nnpar_status status, unsigned flags, char **report);
void fuzz_report_comparison(const fuzz_case *c, const nnpar_comparison *comparison);

/* Reads every tensor and frees the dump. A subset of the inputs is also compared with the model. */
nnpar_status fuzz_use_dump(fuzz_case *c, nnpar_dump *dump);

/* Opens `path` and calls fuzz_use_dump(). `sidecar` may be NULL. */
nnpar_status fuzz_open_dump(fuzz_case *c, const char *path, const char *sidecar);

/* Loads `path` as the model's input. */
nnpar_status fuzz_load_input(fuzz_case *c, const char *path);

/* fuzz_model.c: reports, exports and runs an imported graph, and frees it. */
nnpar_status fuzz_use_graph(fuzz_case *c, nnpar_graph *graph);

/* mutate_proto.c: mutates one protobuf field and updates the enclosing length prefixes. */
size_t fuzz_mutate_proto(uint8_t *data, size_t size, size_t capacity, uint64_t seed);

#endif
