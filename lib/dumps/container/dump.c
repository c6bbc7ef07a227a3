/* The dump container: a list of tensors that are read on demand. */
#include "dumps/container/dump.h"

#include "core/cleanup.h"
#include "core/text.h"
#include "graph/graph.h"

#include <string.h>

nnpar_status np_dump_add(nnpar_context *ctx, nnpar_dump *dump, np_dump_item item, const char *name,
                         nnpar_dtype dtype, const np_shape *shape)
{
    NP_TRY(np_require_unmarked_name(ctx, "tensor", name));
    item.entry = (nnpar_dump_entry){sizeof item.entry,   name, dtype,
                                    (size_t)shape->rank, {0},  item.entry.sign_unknown};
    memcpy(item.entry.dims, shape->dims, sizeof shape->dims);
    NP_RESERVE(ctx, dump->items, dump->count + 1);
    dump->items[dump->count++] = item;
    return NNPAR_OK;
}

np_shape np_dump_get_entry_shape(const nnpar_dump_entry *entry)
{
    np_shape shape = {.rank = (int)entry->rank};
    memcpy(shape.dims, entry->dims, sizeof shape.dims);
    return shape;
}

nnpar_dtype np_dump_get_stored_dtype(const np_dump_item *item)
{
    return item->scales ? item->scales->stored : item->entry.dtype;
}

nnpar_status np_dump_file_read(nnpar_context *ctx, const np_dump_file *file, uint64_t offset,
                               void *data, size_t size)
{
    if (!file->bytes) {
        return np_file_read(ctx, &file->file, offset, data, size);
    }
    if (offset > file->file.size || size > file->file.size - offset) {
        return NP_FAIL(ctx, NNPAR_MALFORMED,
                       "data is truncated: %zu bytes at offset %llu exceed the file size %llu; "
                       "copy or write it again",
                       size, (unsigned long long)offset, (unsigned long long)file->file.size);
    }
    memcpy(data, file->bytes + offset, size);
    return NNPAR_OK;
}

nnpar_status nnpar_dump_new(nnpar_context *ctx, const char *label, nnpar_dump **out)
{
    NP_BEGIN(ctx, out, true);
    NP_AUTO(dump) *dump = nullptr;
    NP_NEW(ctx, dump, 1);
    if (label) {
        NP_ALLOCATED(ctx, dump->path, np_arena_copy_string(ctx, &dump->arena, label));
    }
    *out = NP_STEAL(dump);
    return NNPAR_OK;
}

static nnpar_status read_from_source(nnpar_context *ctx, const nnpar_dump *dump,
                                     const np_dump_item *item, nnpar_tensor **out)
{
    np_shape shape = np_dump_get_entry_shape(&item->entry);
    NP_TRY(np_tensor_new(ctx, nullptr, np_dump_get_stored_dtype(item), &shape, out));
    ctx->message[0] = '\0';
    if (dump->source.read(dump->source.user, (size_t)item->extent.offset, (*out)->data,
                          np_tensor_get_byte_size(*out)) != 0) {
        return *ctx->message ? NNPAR_CALLBACK_FAILED
                             : NP_FAIL(ctx, NNPAR_CALLBACK_FAILED,
                                       "dump source callback `read` failed for tensor %zu: "
                                       "returned nonzero, expected 0",
                                       (size_t)item->extent.offset);
    }
    return NNPAR_OK;
}

static nnpar_status list_source(nnpar_context *ctx, nnpar_dump *dump)
{
    const nnpar_dump_source *source = &dump->source;
    NP_REQUIRE(ctx, source->describe && source->read);
    for (size_t i = 0; i < source->count; i++) {
        nnpar_dump_entry entry = {.size = sizeof entry};
        ctx->message[0] = '\0';
        int return_code = source->describe(source->user, i, &entry);
        if (return_code != 0) {
            return *ctx->message ? NNPAR_CALLBACK_FAILED
                                 : NP_FAIL(ctx, NNPAR_CALLBACK_FAILED,
                                           "dump source callback `describe` failed for tensor %zu: "
                                           "returned %d, expected 0",
                                           i, return_code);
        }
        if (nnpar_dtype_size(entry.dtype) == 0) {
            return NP_FAIL(ctx, NNPAR_CALLBACK_FAILED,
                           "dump source callback `describe` returned an invalid dtype %d for "
                           "tensor %zu; expected an nnpar_dtype other than NNPAR_DTYPE_UNDEFINED",
                           (int)entry.dtype, i);
        }
        np_shape shape;
        const char *name;
        NP_TRY(np_shape_from_dims(ctx, entry.rank, entry.dims, &shape));
        NP_ALLOCATED(ctx, name, np_arena_copy_string(ctx, &dump->arena, entry.name));
        np_dump_item item = {.extent.offset = i, .read = read_from_source};
        item.entry.sign_unknown = entry.sign_unknown;
        NP_TRY(np_dump_add(ctx, dump, item, name, entry.dtype, &shape));
    }
    return NNPAR_OK;
}

nnpar_status nnpar_dump_open_source(nnpar_context *ctx, const nnpar_dump_source *source,
                                    nnpar_dump **out)
{
    NP_BEGIN(ctx, out, source);
    nnpar_dump_source callbacks;
    NP_TRY(np_import_struct(ctx, &callbacks, sizeof callbacks, source));
    NP_AUTO(dump) *dump = np_alloc(ctx, 1, sizeof *dump);
    if (!dump) {
        if (callbacks.destroy) {
            callbacks.destroy(callbacks.user);
        }
        return np_get_allocation_status(ctx);
    }
    dump->source = callbacks;
    NP_TRY(list_source(ctx, dump));
    *out = NP_STEAL(dump);
    return NNPAR_OK;
}

nnpar_status nnpar_dump_open_converted(nnpar_context *ctx, const nnpar_converted_model *model,
                                       nnpar_dump **out)
{
    NP_BEGIN(ctx, out, model);
    nnpar_converted_model source;
    NP_TRY(np_import_struct(ctx, &source, sizeof source, model));
    NP_REQUIRE(ctx, source.stage_count > 0 && source.graphs);
    NP_REQUIRE(ctx, source.stage_labels || source.stage_count == 1);
    NP_REQUIRE(ctx, source.path || !source.open_reading);
    NP_AUTO(dump) *dump = nullptr;
    NP_TRY(nnpar_dump_new(ctx, source.path, &dump));
    nnpar_converted_model *copy;
    const nnpar_graph **graphs;
    const char **labels;
    NP_ARENA_NEW(ctx, &dump->arena, copy, 1);
    NP_ARENA_NEW(ctx, &dump->arena, graphs, source.stage_count);
    NP_ARENA_NEW(ctx, &dump->arena, labels, source.stage_count);
    *copy =
        (nnpar_converted_model){sizeof *copy, dump->path, 0, graphs, labels, source.open_reading};
    dump->converted = copy;
    for (size_t i = 0; i < source.stage_count; i++) {
        NP_REQUIRE(ctx, source.graphs[i]);
        NP_ALLOCATED(ctx, labels[i],
                     np_arena_copy_string(ctx, &dump->arena,
                                          source.stage_labels ? source.stage_labels[i] : nullptr));
        graphs[copy->stage_count++] = np_graph_retain(source.graphs[i]);
    }
    *out = NP_STEAL(dump);
    return NNPAR_OK;
}

void nnpar_dump_free(nnpar_dump *dump)
{
    if (!dump) {
        return;
    }
    if (dump->source.destroy) {
        dump->source.destroy(dump->source.user);
    }
    for (size_t i = 0; i < dump->count; i++) {
        nnpar_tensor_free(dump->items[i].tensor);
    }
    for (size_t i = 0; dump->converted && i < dump->converted->stage_count; i++) {
        nnpar_graph_free((nnpar_graph *)dump->converted->graphs[i]);
    }
    np_warnings_clear(&dump->warnings);
    np_arena_clear(&dump->arena);
    np_free(dump->names.rows);
    np_free(dump->items);
    np_free(dump);
}

size_t nnpar_dump_count(const nnpar_dump *dump)
{
    return dump->count;
}

const nnpar_dump_entry *nnpar_dump_entry_at(const nnpar_dump *dump, size_t index)
{
    return index < dump->count ? &dump->items[index].entry : nullptr;
}

static void dequantize_elements(const np_dump_scales *scales, nnpar_dtype dtype, const void *data,
                                size_t element_count, float *values)
{
    for (size_t at = 0, channel = 0; at < element_count; at += NP_CHUNK) {
        double stored[NP_CHUNK];
        size_t count = NP_MIN(element_count - at, NP_CHUNK);
        np_load_doubles(dtype, data, (int64_t)at, 1, count, stored);
        for (size_t i = 0; i < count; i++) {
            values[at + i] =
                (float)((stored[i] - scales->zero_points[channel]) * scales->scales[channel]);
            channel = channel + 1 == scales->count ? 0 : channel + 1;
        }
    }
}

/* For one scale, and elements of one byte. */
static void dequantize_by_table(const np_dump_scales *scales, const nnpar_tensor *tensor,
                                float *values)
{
    uint8_t bytes[UINT8_MAX + 1];
    float table[UINT8_MAX + 1];
    for (size_t i = 0; i <= UINT8_MAX; i++) {
        bytes[i] = (uint8_t)i;
    }
    dequantize_elements(scales, tensor->dtype, bytes, sizeof bytes, table);
    for (size_t i = 0; i < tensor->count; i++) {
        values[i] = table[((const uint8_t *)tensor->data)[i]];
    }
}

nnpar_status np_apply_dump_scales(nnpar_context *ctx, const np_dump_scales *scales,
                                  nnpar_tensor **tensor)
{
    const nnpar_tensor *stored = *tensor;
    nnpar_tensor *dequantized;
    NP_TRY(np_tensor_new(ctx, nullptr, NNPAR_FLOAT32, &stored->shape, &dequantized));
    if (scales->count == 1 && nnpar_dtype_size(stored->dtype) == 1) {
        dequantize_by_table(scales, stored, dequantized->data);
    } else {
        dequantize_elements(scales, stored->dtype, stored->data, stored->count, dequantized->data);
    }
    np_tensor_replace(tensor, dequantized);
    return NNPAR_OK;
}

nnpar_status nnpar_dump_read(nnpar_context *ctx, nnpar_dump *dump, size_t index, nnpar_tensor **out)
{
    NP_BEGIN(ctx, out, dump && index < dump->count);
    const np_dump_item *item = &dump->items[index];
    np_shape listed_shape = np_dump_get_entry_shape(&item->entry);
    nnpar_status status = item->read(ctx, dump, item, out);
    if (status == NNPAR_OK && !np_are_shapes_equal(&(*out)->shape, &listed_shape)) {
        status = NP_FAIL(ctx, NNPAR_IO_ERROR,
                         "file changed while it was being read: expected shape %s, got %s",
                         NP_SHAPE_TEXT(&listed_shape), NP_SHAPE_TEXT(&(*out)->shape));
    }
    if (status == NNPAR_OK && item->scales) {
        status = np_apply_dump_scales(ctx, item->scales, out);
    }
    if (status != NNPAR_OK) {
        np_tensor_replace(out, nullptr);
        np_prefix_message(ctx, "tensor '%s'", item->entry.name);
    }
    return np_prefix_path(ctx, item->path, status);
}
