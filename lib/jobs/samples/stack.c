/* Reads samples that are stacked on the first axis of a file's tensors. */
#include "core/cleanup.h"
#include "dumps/format_table.h"
#include "dumps/readers/text_tensor.h"
#include "dumps/sample_entries.h"
#include "dumps/stacked_items.h"
#include "jobs/samples/comparison_set.h"

#include <limits.h>
#include <string.h>

typedef struct {
    nnpar_dump view; /* never passed to nnpar_dump_free() */
    nnpar_dump *stacked_dump;
    size_t index;
    size_t count;
} dump_slice;

/* An item's `extent.offset` is its index in the stacked dump. */
static nnpar_status read_slice(nnpar_context *ctx, const nnpar_dump *dump, const np_dump_item *item,
                               nnpar_tensor **out)
{
    const dump_slice *slice = dump->source.user;
    return np_read_stacked_item(ctx, slice->stacked_dump, (size_t)item->extent.offset, slice->index,
                                slice->count, out);
}

/* A headerless file has rank 1, with the samples concatenated. */
static bool is_stacked(const nnpar_dump_entry *entry, size_t count, int64_t batch_size)
{
    return entry->rank == 1 ? entry->dims[0] % (int64_t)count == 0
                            : entry->rank > 1 && (entry->dims[0] == (int64_t)count ||
                                                  entry->dims[0] == (int64_t)count * batch_size);
}

static int64_t get_batch_size(const nnpar_feed *feed)
{
    const nnpar_graph *graph = feed->graph;
    const nnpar_tensor *input =
        graph->input_count > 0 ? feed->tensors[graph->inputs[0]->index] : nullptr;
    return input && input->shape.rank > 1 ? NP_MAX(input->shape.dims[0], 1) : 1;
}

nnpar_status np_slice_dump(nnpar_context *ctx, np_arena *arena, const nnpar_feed *feed,
                           nnpar_dump *stacked_dump, size_t index, size_t count, nnpar_dump **out)
{
    dump_slice *slice;
    NP_ARENA_NEW(ctx, arena, slice, 1);
    *slice = (dump_slice){*stacked_dump, stacked_dump, index, count};
    nnpar_dump *view = *out = &slice->view;
    view->source.user = slice;
    view->count = 0;
    NP_ARENA_NEW(ctx, arena, view->items, stacked_dump->count);
    for (size_t i = 0; i < stacked_dump->count; i++) {
        if (is_stacked(&stacked_dump->items[i].entry, count, get_batch_size(feed))) {
            np_dump_item *item = &view->items[view->count++];
            *item = stacked_dump->items[i];
            item->entry.dims[0] /= (int64_t)count;
            item->extent.offset = i;
            item->read = read_slice;
        }
    }
    if (2 * view->count < stacked_dump->count) {
        np_set_message(ctx,
                       "there are %zu samples, but most tensors do not have length %zu on their "
                       "first axis; stack the samples on that axis, or provide a directory with "
                       "one dump per sample, named like its input",
                       count, count);
        return np_prefix_path(ctx, stacked_dump->path, NNPAR_INVALID_ARGUMENT);
    }
    if (index == 0 && view->count < stacked_dump->count) {
        NP_TRY(np_warn(ctx, &stacked_dump->warnings,
                       "skipped %zu dumped tensor%s without the %zu samples on the first axis",
                       stacked_dump->count - view->count,
                       np_get_plural_suffix(stacked_dump->count - view->count), count));
        view->warnings = stacked_dump->warnings;
    }
    return NNPAR_OK;
}

/* Returns 1 unless the array is too large to be fed at once. An input with a fixed batch size takes
 * that many rows as one sample. */
static size_t count_samples(const np_shape *expected, size_t rank, const int64_t *dims)
{
    int extra_axes = (int)rank - expected->rank;
    if (expected->rank < 1 || extra_axes < 0 || extra_axes > 1 ||
        (extra_axes == 0 && expected->dims[0] < 1)) {
        return 1;
    }
    int64_t batch_size = extra_axes == 1 ? 1 : expected->dims[0];
    bool is_stack = dims[0] > batch_size && dims[0] % batch_size == 0 &&
                    (batch_size == 1 || expected->rank > 1);
    /* Images in the wrong layout are split too, so that the error for one sample suggests the
     * transposition. */
    for (int axis = 1 - extra_axes; is_stack && expected->rank != 4 && axis < expected->rank;
         axis++) {
        is_stack = !np_dims_conflict(expected->dims[axis], dims[axis + extra_axes]);
    }
    return is_stack ? (size_t)(dims[0] / batch_size) : 1;
}

nnpar_status nnpar_feed_count_samples(nnpar_context *ctx, const nnpar_feed *feed, const char *name,
                                      size_t rank, const int64_t *dims, int split_dynamic_batch,
                                      size_t *count)
{
    NP_REQUIRE(ctx, feed && (dims || rank == 0) && rank <= INT_MAX && count);
    const nnpar_value *input;
    NP_TRY(np_feed_find_value(ctx, feed, name, &input));
    *count = 1;
    if (input->role == NP_INPUT) {
        np_shape expected = *np_feed_get_input_shape(feed, input);
        if (split_dynamic_batch && rank > 1 && (int)rank == expected.rank && expected.dims[0] < 0) {
            expected.dims[0] = 1;
        }
        *count = count_samples(&expected, rank, dims);
    }
    return NNPAR_OK;
}

typedef struct {
    nnpar_context *ctx;
    nnpar_feed *feed;
    nnpar_dump *dump;
    np_pairing pairing;
    const nnpar_value *target_input; /* the named input, or else the first unset one */
    bool is_named;
} stack_loader;

/* Selects the dump item by the rules of nnpar_feed_load(). */
static size_t find_input_item(const stack_loader *loader, const nnpar_value *input)
{
    size_t value_index = loader->pairing.value_of_item ? loader->pairing.value_of_item[0] : NP_NONE;
    bool is_keyed =
        loader->dump->count > 1 ||
        (np_is_archive_path(loader->dump->path, np_has_suffix) && value_index != NP_NONE &&
         !loader->is_named && loader->feed->graph->values[value_index]->role == NP_INPUT);
    if (!is_keyed) {
        return input == loader->target_input ? 0 : NP_NONE;
    }
    bool is_requested =
        loader->is_named ? input == loader->target_input : !loader->feed->tensors[input->index];
    return is_requested ? loader->pairing.item_of_value[input->index] : NP_NONE;
}

static size_t count_input_samples(const stack_loader *loader, const nnpar_value *input)
{
    size_t item = find_input_item(loader, input);
    if (item == NP_NONE || loader->dump->items[item].is_raw ||
        np_is_text_item(&loader->dump->items[item])) {
        return 1;
    }
    const nnpar_dump_entry *entry = &loader->dump->items[item].entry;
    return count_samples(np_feed_get_input_shape(loader->feed, input), entry->rank, entry->dims);
}

/* A tensor that is not stacked is shared by all samples. */
static nnpar_status feed_input(stack_loader *loader, const nnpar_value *input, size_t index,
                               size_t count)
{
    size_t item = find_input_item(loader, input);
    size_t input_sample_count = count_input_samples(loader, input);
    if (item == NP_NONE) {
        return NNPAR_OK;
    }
    if (input_sample_count > 1 && (input_sample_count != count || index >= count)) {
        return NP_FAIL(loader->ctx, NNPAR_INVALID_ARGUMENT,
                       "the file has %zu samples for input '%s', but the other inputs have more; "
                       "expected %zu samples",
                       input_sample_count, input->name, NP_MAX(count, index + 1));
    }
    NP_AUTO(tensor) *tensor = nullptr;
    NP_TRY(input_sample_count > 1
               ? np_read_stacked_item(loader->ctx, loader->dump, item, index, count, &tensor)
               : nnpar_dump_read(loader->ctx, loader->dump, item, &tensor));
    return nnpar_feed_set(loader->ctx, loader->feed, input->name, tensor);
}

static nnpar_status feed_stacked_inputs(stack_loader *loader, const char *name, size_t index,
                                        size_t *count)
{
    const nnpar_graph *graph = loader->feed->graph;
    NP_TRY(np_feed_find_value(loader->ctx, loader->feed, name, &loader->target_input));
    /* A single array is assigned by position, and this runs once for each sample. */
    bool has_keys =
        loader->dump->count > 1 || np_is_archive_path(loader->dump->path, np_has_suffix);
    NP_TRY(has_keys ? np_pair_by_name(loader->ctx, graph, loader->dump, &loader->pairing)
                    : NNPAR_OK);
    for (size_t i = 0; i < graph->input_count; i++) {
        *count = NP_MAX(*count, count_input_samples(loader, graph->inputs[i]));
    }
    NP_TRY(*count > 1 && index == 0 ? np_reject_extra_sample(loader->ctx, graph, loader->dump)
                                    : NNPAR_OK);
    for (size_t i = 0; *count > 1 && i < graph->input_count; i++) {
        NP_TRY(feed_input(loader, graph->inputs[i], index, *count));
    }
    return NNPAR_OK;
}

nnpar_status nnpar_feed_load_sample(nnpar_context *ctx, nnpar_feed *feed, const char *name,
                                    const char *path, size_t index, size_t *count)
{
    NP_REQUIRE(ctx, feed && path && count);
    *count = 1;
    if (np_has_text_extension(path) && !np_is_directory(path)) {
        return np_load_text_sample(ctx, feed, name, path, index, count);
    }
    if (np_has_suffix(path, ".npy") || np_is_archive_path(path, np_has_suffix)) {
        stack_loader loader = {ctx, feed, .is_named = name != nullptr};
        NP_TRY(nnpar_dump_open(ctx, path, nullptr, &loader.dump));
        nnpar_status status = feed_stacked_inputs(&loader, name, index, count);
        np_arena_clear(&loader.pairing.arena);
        nnpar_dump_free(loader.dump);
        NP_TRY(np_prefix_path(ctx, path, status));
    }
    return *count > 1 ? NNPAR_OK : nnpar_feed_load(ctx, feed, name, path);
}
