/* Selects the text files of a directory that are tensors, and gives them the model's dtypes and
 * batch axis. */
#include "core/cleanup.h"
#include "dumps/pairing.h"
#include "dumps/readers/format.h"
#include "dumps/readers/text_tensor.h"

#include <string.h>

static bool is_text_file(const np_directory_file *file)
{
    return !file->is_handled && np_has_text_extension(file->name);
}

static nnpar_status list_text_file(np_dump_directory *directory, np_directory_file *file)
{
    nnpar_context *ctx = directory->ctx;
    const char *name;
    NP_ALLOCATED(ctx, name,
                 np_arena_copy(ctx, &directory->dump->arena, file->name,
                               (size_t)(strrchr(file->name, '.') - file->name)));
    file->is_handled = true;
    return np_add_text_file(ctx, directory->dump, file->path, name);
}

/* Text next to binary tensors is a log or a copy, unless most tensors are text. */
static nnpar_status select_text_files(np_dump_directory *directory)
{
    size_t text_count = 0;
    size_t other_count = directory->dump->count;
    for (size_t i = 0; i < directory->count; i++) {
        text_count += is_text_file(&directory->files[i]);
        other_count += !directory->files[i].is_handled && directory->files[i].has_known_extension;
    }
    if (text_count <= other_count) {
        return NNPAR_OK;
    }
    bool *is_tensor;
    NP_ARENA_NEW(directory->ctx, &directory->arena, is_tensor, directory->count);
    text_count = 0;
    for (size_t i = 0; i < directory->count; i++) {
        const np_directory_file *file = &directory->files[i];
        is_tensor[i] = is_text_file(file) &&
                       (directory->is_single_file || np_is_text_tensor(directory->ctx, file->path));
        text_count += is_tensor[i];
    }
    for (size_t i = 0; text_count > other_count && i < directory->count; i++) {
        NP_TRY(is_tensor[i] ? list_text_file(directory, &directory->files[i]) : NNPAR_OK);
    }
    return NNPAR_OK;
}

/* Samples are stacked in the rows. The file is then parsed once, not for each sample. */
static nnpar_status adapt_text_item(np_dump_directory *directory, size_t index,
                                    const nnpar_value *value, np_text_shape *text)
{
    np_dump_item *item = &directory->dump->items[index];
    np_shape shape;
    NP_TRY(np_get_model_shape(directory, value, &shape));
    bool is_integer =
        value && np_dtype_is(nnpar_shapes_dtype(directory->shapes, value), NP_INTEGER);
    nnpar_status status = np_describe_text_item(directory->ctx, directory->dump, item,
                                                &(np_text_expectation){shape, is_integer}, text);
    NP_TRY(directory->is_single_file
               ? status
               : np_prefix_path(directory->ctx, np_get_base_name(item->path), status));
    if (!directory->options->graph) {
        return NNPAR_OK;
    }
    item->entry.dtype = is_integer && text->has_only_integers ? NNPAR_INT64 : NNPAR_FLOAT32;
    size_t count = shape.rank > 1 ? (size_t)np_shape_count_elements(&shape) : 0;
    if (count == 0 || text->count <= count || text->count % count != 0 ||
        (text->column_count > 1 && count % text->column_count != 0)) {
        return NNPAR_OK;
    }
    item->entry.rank = 2;
    item->entry.dims[0] = (int64_t)(text->count / count) * shape.dims[0];
    item->entry.dims[1] = (int64_t)count / shape.dims[0];
    nnpar_tensor *tensor;
    NP_TRY(nnpar_dump_read(directory->ctx, directory->dump, index, &tensor));
    item->tensor = tensor;
    return NNPAR_OK;
}

/* Next to files with fractions, those of a mask or a dead layer were not rounded to integers: %g
 * omitted their zeros. `texts` is indexed by item. */
static void mark_exact_integers(nnpar_dump *dump, const np_text_shape *texts)
{
    bool has_fractions = false;
    for (size_t i = 0; i < dump->count; i++) {
        has_fractions |= texts[i].count > 0 && texts[i].rounding.min_step < 1;
    }
    for (size_t i = 0; has_fractions && i < dump->count; i++) {
        if (texts[i].is_flat && texts[i].rounding.min_step >= 1) {
            dump->items[i].text_rounding = (np_text_rounding){};
        }
    }
}

static nnpar_status adapt_text_items(np_dump_directory *directory)
{
    const nnpar_graph *graph = directory->options->graph;
    nnpar_dump *dump = directory->dump;
    NP_CLEANUP(np_pairing_clear) np_pairing pairing = {};
    np_text_shape *texts;
    NP_ARENA_NEW(directory->ctx, &directory->arena, texts, dump->count);
    for (size_t i = 0; i < dump->count; i++) {
        if (np_is_text_item(&dump->items[i])) {
            NP_TRY(!graph || pairing.value_of_item
                       ? NNPAR_OK
                       : np_pair_by_name(directory->ctx, graph, dump, &pairing));
            NP_TRY(adapt_text_item(directory, i,
                                   graph ? np_find_item_value(directory, pairing.value_of_item[i])
                                         : nullptr,
                                   &texts[i]));
        }
    }
    mark_exact_integers(dump, texts);
    return NNPAR_OK;
}

const np_dump_format np_text_directory_format = {.select_files = select_text_files,
                                                 .finish_items = adapt_text_items};
