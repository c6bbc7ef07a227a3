/* Selects the raw files of a directory, and infers their dtypes from the model's shapes. */
#include "core/cleanup.h"
#include "dumps/pairing.h"
#include "dumps/readers/raw.h"

constexpr size_t SAMPLE_COUNT = 4096;
constexpr unsigned FLOAT16_MIN_NORMAL_BITS = 0x0400;
constexpr unsigned FLOAT16_HUGE_BITS = 0x7000; /* 8192 */

static bool is_raw_file(const np_directory_file *file)
{
    return !file->is_handled &&
           (np_has_suffix(file->name, ".raw") || np_has_suffix(file->name, ".bin"));
}

/* Metadata may have given a raw file a tentative shape, and its dtype. */
static bool is_undescribed(const np_dump_item *item)
{
    return item->is_raw && item->entry.rank == 1;
}

static nnpar_status select_raw_files(np_dump_directory *directory)
{
    size_t raw_count = 0;
    size_t array_count = 0;
    for (size_t i = 0; i < directory->count; i++) {
        const np_directory_file *file = &directory->files[i];
        raw_count += is_raw_file(file);
        array_count += !file->is_handled && !is_raw_file(file) && file->has_known_extension;
    }
    /* Any file parses as floats, so a minority of .bin files among arrays is excluded. */
    const char *first_name = nullptr;
    for (size_t i = 0; raw_count <= array_count && i < directory->count; i++) {
        if (is_raw_file(&directory->files[i])) {
            first_name = first_name ? first_name : directory->files[i].name;
            directory->files[i].is_handled = true;
        }
    }
    return first_name ? np_warn(directory->ctx, &directory->dump->warnings,
                                NP_PRIVATE("%s")
                                ": skipped %zu raw file%s among the arrays, such as " NP_PRIVATE("%s"),
                                directory->dump->path, raw_count, np_get_plural_suffix(raw_count),
                                first_name)
                      : NNPAR_OK;
}

/* Integers that fill their range would often be subnormal, huge or NaN as float16. */
static nnpar_status infer_16_bit_dtype(nnpar_context *ctx, const nnpar_dump *dump,
                                       const nnpar_dtype *size_dtypes, nnpar_dtype *dtype)
{
    size_t typical_count = 0;
    size_t atypical_count = 0;
    for (size_t i = 0; i < dump->count; i++) {
        uint16_t elements[SAMPLE_COUNT];
        size_t count = (size_t)NP_MIN(SAMPLE_COUNT, dump->items[i].extent.size / sizeof *elements);
        if (size_dtypes[i] != NNPAR_UINT16) {
            continue;
        }
        NP_TRY(np_read_bytes(ctx, dump->items[i].path, 0, elements, count * sizeof *elements));
        for (size_t k = 0; k < count; k++) {
            unsigned magnitude = elements[k] & (unsigned)INT16_MAX;
            bool is_typical = magnitude >= FLOAT16_MIN_NORMAL_BITS && magnitude < FLOAT16_HUGE_BITS;
            typical_count += is_typical;
            atypical_count += !is_typical && magnitude != 0;
        }
    }
    *dtype = atypical_count * 30 < typical_count ? NNPAR_FLOAT16 : NNPAR_UINT16;
    return NNPAR_OK;
}

/* Finds the dtype that gives the element count of `value`, which may be NULL. */
static nnpar_status infer_dtype_from_size(np_dump_directory *directory, const np_dump_item *item,
                                          const nnpar_value *value, bool is_paired,
                                          nnpar_dtype *dtype)
{
    np_shape shape;
    NP_TRY(np_get_model_shape(directory, value, &shape));
    nnpar_dtype size_dtype =
        shape.rank == NP_UNKNOWN_RANK
            ? NNPAR_DTYPE_UNDEFINED
            : np_get_dtype_by_size(item->extent.size, np_shape_count_elements(&shape));
    bool has_wide_elements = size_dtype == NNPAR_INT64;
    if ((size_dtype && !has_wide_elements) ||
        (has_wide_elements && nnpar_shapes_dtype(directory->shapes, value) == NNPAR_INT64)) {
        *dtype = is_paired ? size_dtype : NNPAR_DTYPE_UNDEFINED;
        return NNPAR_OK;
    }
    /* A file twice the size of a float tensor may also have a wrong shape. */
    bool is_float64;
    NP_TRY(np_detect_float64(directory->ctx, item->path, item->extent.size, has_wide_elements,
                             &is_float64));
    *dtype = is_float64 && (has_wide_elements || !item->entry.sign_unknown) ? NNPAR_FLOAT64
                                                                            : NNPAR_DTYPE_UNDEFINED;
    return NNPAR_OK;
}

static nnpar_dtype find_most_common_dtype(const nnpar_dtype *types, size_t count)
{
    size_t votes[NNPAR_FLOAT64 + 1] = {0};
    nnpar_dtype best = NNPAR_FLOAT32;
    for (size_t i = 0; i < count; i++) {
        votes[types[i]] +=
            types[i] != NNPAR_DTYPE_UNDEFINED && nnpar_dtype_size(types[i]) < sizeof(int64_t);
        best = votes[types[i]] > votes[best] ? types[i] : best;
    }
    return votes[best] > 0 ? best : NNPAR_DTYPE_UNDEFINED;
}

static nnpar_status assign_dtypes(np_dump_directory *directory, const nnpar_dtype *size_dtypes)
{
    nnpar_dump *dump = directory->dump;
    nnpar_dtype common_dtype = find_most_common_dtype(size_dtypes, dump->count);
    nnpar_dtype dtype_16_bit;
    NP_TRY(infer_16_bit_dtype(directory->ctx, dump, size_dtypes, &dtype_16_bit));
    const np_dump_item *unusual_item = nullptr;
    for (size_t i = 0; i < dump->count; i++) {
        np_dump_item *item = &dump->items[i];
        /* A single small file among floats has a wrong shape, unless it is marked as integer. */
        bool uses_size_dtype = nnpar_dtype_size(size_dtypes[i]) == sizeof(int64_t) ||
                               (size_dtypes[i] && item->entry.sign_unknown);
        nnpar_dtype dtype = uses_size_dtype ? size_dtypes[i] : common_dtype;
        if (!is_undescribed(item) || !dtype || item->extent.size % nnpar_dtype_size(dtype) != 0) {
            continue;
        }
        if (dtype == NNPAR_FLOAT32) {
            NP_TRY(np_infer_32_bit_dtype(directory->ctx, item, &dtype));
        }
        item->entry.dtype = dtype == NNPAR_UINT16 ? dtype_16_bit : dtype;
        item->entry.dims[0] = (int64_t)(item->extent.size / nnpar_dtype_size(dtype));
        item->entry.sign_unknown = dtype == NNPAR_UINT8 || item->entry.dtype == NNPAR_UINT16;
        bool is_unusual = nnpar_dtype_size(dtype) < sizeof(float) || dtype == NNPAR_FLOAT64;
        unusual_item = !unusual_item && is_unusual ? item : unusual_item;
    }
    return unusual_item ? np_warn(directory->ctx, &dump->warnings,
                                  NP_PRIVATE("%s")
                                  ": the dtypes of raw files were inferred from their sizes and "
                                  "values; %s is read as %s",
                                  dump->path, np_get_base_name(unusual_item->path),
                                  nnpar_dtype_name(unusual_item->entry.dtype))
                        : NNPAR_OK;
}

static nnpar_status infer_raw_dtypes(np_dump_directory *directory)
{
    const nnpar_dump *dump = directory->dump;
    bool has_raw_item = false;
    for (size_t i = 0; i < dump->count; i++) {
        has_raw_item |= is_undescribed(&dump->items[i]);
    }
    if (!has_raw_item) {
        return NNPAR_OK;
    }
    nnpar_dtype *size_dtypes;
    NP_ARENA_NEW(directory->ctx, &directory->arena, size_dtypes, dump->count);
    NP_CLEANUP(np_pairing_clear) np_pairing pairing = {};
    const nnpar_graph *graph = directory->options->graph;
    NP_TRY(graph ? np_pair_by_name(directory->ctx, graph, dump, &pairing) : NNPAR_OK);
    for (size_t i = 0; i < dump->count; i++) {
        size_t value_index = graph ? pairing.value_of_item[i] : NP_NONE;
        const nnpar_value *value = graph ? np_find_item_value(directory, value_index) : nullptr;
        NP_TRY(is_undescribed(&dump->items[i])
                   ? infer_dtype_from_size(directory, &dump->items[i], value,
                                           value_index != NP_NONE, &size_dtypes[i])
                   : NNPAR_OK);
    }
    return assign_dtypes(directory, size_dtypes);
}

const np_dump_format np_raw_directory_format = {.select_files = select_raw_files,
                                                .finish_items = infer_raw_dtypes};
