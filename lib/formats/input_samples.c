/* Loads one of the samples in an input file. */
#include "dumps/format_table.h"
#include "formats/dump_format.h"

#include <nnparity/samples.h>

#include <string.h>

static nnpar_status load_iteration(const np_source_file *origin, nnpar_feed *feed, const char *name,
                                   const nnpar_iterations *iterations, size_t index)
{
    nnpar_dump *dump;
    TRY(nnpar_iterations_read(origin->ctx, iterations, index, &dump));
    nnpar_status status = np_set_inputs_from_dump(origin, feed, name, dump);
    nnpar_dump_free(dump);
    return status;
}

/* Selects a batch size of 1 if that splits `array` into more samples. */
static nnpar_status select_row_shape(const np_source_file *origin, nnpar_feed *feed,
                                     const char *name, const nnpar_dump_entry *array)
{
    nnpar_context *ctx = origin->ctx;
    nnpar_input_spec input = {sizeof input};
    if (!name && np_is_archive_path(origin->path, np_has_suffix_caseless) &&
        nnpar_feed_describe(ctx, feed, array->name, &input) == NNPAR_OK) {
        name = array->name;
    }
    size_t batch_count;
    size_t row_count;
    TRY(nnpar_feed_count_samples(ctx, feed, name, array->rank, array->dims, false, &batch_count));
    TRY(nnpar_feed_count_samples(ctx, feed, name, array->rank, array->dims, true, &row_count));
    if (row_count <= batch_count) {
        return NNPAR_OK;
    }
    int64_t dims[NNPAR_MAX_RANK];
    memcpy(dims, array->dims, sizeof dims);
    dims[0] = 1;
    TRY(nnpar_feed_describe(ctx, feed, name, &input));
    return nnpar_feed_set_shape(ctx, feed, input.name, array->rank, dims);
}

static nnpar_status split_single_array(const np_source_file *origin, nnpar_feed *feed,
                                       const char *name)
{
    nnpar_dump *dump;
    TRY(nnpar_dump_open(origin->ctx, origin->path, nullptr, &dump));
    nnpar_status status = nnpar_dump_count(dump) == 1
                              ? select_row_shape(origin, feed, name, nnpar_dump_entry_at(dump, 0))
                              : NNPAR_OK;
    nnpar_dump_free(dump);
    return np_prefix_source_path(origin, status);
}

/* Selects a batch size of 1 if the batch is the input's only dynamic axis. */
static nnpar_status select_single_row(nnpar_context *ctx, nnpar_feed *feed, const char *name)
{
    nnpar_input_spec input = {sizeof input};
    TRY(nnpar_feed_describe(ctx, feed, name, &input));
    bool has_dynamic_batch = input.rank > 1 && input.dims[0] < 0;
    for (int axis = 1; axis < input.rank; axis++) {
        has_dynamic_batch &= input.dims[axis] >= 0;
    }
    input.dims[0] = 1;
    return has_dynamic_batch
               ? nnpar_feed_set_shape(ctx, feed, input.name, (size_t)input.rank, input.dims)
               : NNPAR_OK;
}

nnpar_status nnpar_formats_load_sample(nnpar_context *ctx, nnpar_feed *feed, const char *name,
                                       const char *path, const nnpar_iterations *iterations,
                                       size_t index, int split_dynamic_batch, size_t *count)
{
    if (!ctx || !feed || !path || !count) {
        /* This call reports the NULL argument. */
        return nnpar_feed_load_sample(ctx, feed, name, path, index, count);
    }
    np_source_file origin = {ctx, path};
    if (iterations) {
        *count = nnpar_iterations_count(iterations);
        return load_iteration(&origin, feed, name, iterations, index);
    }
    *count = 1;
    if (np_is_text_path(path)) {
        TRY(split_dynamic_batch ? select_single_row(ctx, feed, name) : NNPAR_OK);
        return nnpar_feed_load_sample(ctx, feed, name, path, index, count);
    }
    if (!np_has_suffix_caseless(path, ".npy") &&
        !np_is_archive_path(path, np_has_suffix_caseless)) {
        return nnpar_formats_load_input(ctx, feed, name, path);
    }
    if (split_dynamic_batch) {
        TRY(split_single_array(&origin, feed, name));
    }
    return nnpar_feed_load_sample(ctx, feed, name, path, index, count);
}
