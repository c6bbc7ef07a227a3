/* Pairs the entries of a sample list with the samples of another, by name or by number. */
#include "core/cleanup.h"
#include "core/text_file.h"
#include "dumps/sample_list.h"
#include "vendors/vendor.h"

#include <stdlib.h>
#include <string.h>

typedef np_sample_entry entry;

bool np_are_entries_numbered(const nnpar_sample_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        if (!strpbrk(list->entries[i].stem, "0123456789")) {
            return false;
        }
    }
    return true;
}

/* Maps each entry's file name, and its stem unless several entries share that, to its index. */
static nnpar_status index_names(nnpar_context *ctx, const nnpar_sample_list *list,
                                np_name_table *names)
{
    for (size_t i = 0; i < list->count; i++) {
        bool is_shared = np_name_table_find(names, list->entries[i].stem) != NP_NONE;
        NP_TRY(np_name_table_put(ctx, names, list->entries[i].stem, is_shared ? list->count : i));
        if (list->has_class_directories) { /* the dumps may be in one directory */
            const char *stem = strchr(list->entries[i].stem, '/') + 1;
            is_shared = np_name_table_find(names, stem) != NP_NONE;
            NP_TRY(np_name_table_put(ctx, names, stem, is_shared ? list->count : i));
        }
    }
    for (size_t i = 0; i < list->count; i++) {
        if (list->entries[i].extension[0]) {
            NP_TRY(np_name_table_put(ctx, names, list->entries[i].name, i));
        }
    }
    return NNPAR_OK;
}

/* Sets `paired[k]` to the entry named after sample k of `order`, and `*unpaired` to the first entry
 * without a match. Next to samples, a directory without sample files needs none. */
static nnpar_status match_names(nnpar_context *ctx, const nnpar_sample_list *list,
                                const nnpar_sample_list *order, const np_name_table *names,
                                entry *paired, const entry **unpaired)
{
    bool has_files = false;
    for (const entry *item = list->entries; item < list->entries + list->count; item++) {
        has_files |= item->kind != NP_ENTRY_DIRECTORY || item->has_sample_files;
    }
    for (const entry *item = list->entries; item < list->entries + list->count; item++) {
        size_t index = np_name_table_find(names, item->name);
        index = index < order->count ? index : np_name_table_find(names, item->stem);
        if (index == NP_NONE) {
            bool is_log_directory =
                has_files && item->kind == NP_ENTRY_DIRECTORY && !item->has_sample_files;
            *unpaired = *unpaired || is_log_directory ? *unpaired : item;
        } else if (index == order->count) {
            return NP_FAIL(
                ctx, NNPAR_INVALID_ARGUMENT,
                "'%s' matches several samples in %s, whose names differ only in their "
                "extension or directory; expected exactly 1 match, so rename the samples",
                item->name, order->path);
        } else if (paired[index].path) {
            return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                           "both '%s' and '%s' match the sample %s; expected 1 entry per sample, "
                           "so remove or rename one",
                           paired[index].name, item->name, order->entries[index].path);
        } else {
            paired[index] = *item;
        }
    }
    return NNPAR_OK;
}

static size_t measure_common_prefix(const nnpar_sample_list *list)
{
    const char *first = list->entries[0].path;
    size_t length = strlen(first);
    for (size_t i = 1; i < list->count; i++) {
        size_t equal_count = 0;
        while (equal_count < length && list->entries[i].path[equal_count] == first[equal_count]) {
            equal_count++;
        }
        length = equal_count;
    }
    while (length > 0 && np_is_digit(first[length - 1])) {
        length--;
    }
    return length;
}

typedef struct {
    uint64_t number; /* UINT64_MAX if the path has none */
    size_t index;
} numbered_entry;

static int compare_numbered_entries(const void *left, const void *right)
{
    uint64_t a = ((const numbered_entry *)left)->number;
    uint64_t b = ((const numbered_entry *)right)->number;
    return (a > b) - (a < b);
}

/* Sorts the entries by their first number after what all paths share. */
static nnpar_status sort_by_number(nnpar_context *ctx, const nnpar_sample_list *list,
                                   numbered_entry **out)
{
    size_t prefix_length = measure_common_prefix(list);
    NP_NEW(ctx, *out, list->count);
    for (size_t i = 0; i < list->count; i++) {
        const char *digits = strpbrk(list->entries[i].path + prefix_length, "0123456789");
        (*out)[i] = (numbered_entry){digits ? strtoull(digits, nullptr, 10) : UINT64_MAX, i};
    }
    qsort(*out, list->count, sizeof **out, compare_numbered_entries);
    return NNPAR_OK;
}

typedef struct {
    bool is_counter;        /* the entries are numbered consecutively from 0 or 1 */
    bool has_equal_numbers; /* the samples have the same numbers, each once */
    bool is_reordered;      /* but in another order */
} entry_numbering;

/* If the numbers are equal, sets `paired[k]` to the entry with the number of sample k. */
static nnpar_status match_numbers(nnpar_context *ctx, const nnpar_sample_list *list,
                                  const nnpar_sample_list *order, entry *paired,
                                  entry_numbering *numbering)
{
    NP_AUTO_FREE numbered_entry *entries = nullptr;
    NP_AUTO_FREE numbered_entry *samples = nullptr;
    *numbering = (entry_numbering){};
    if (list->count != order->count) {
        return NNPAR_OK;
    }
    NP_TRY(sort_by_number(ctx, list, &entries));
    NP_TRY(sort_by_number(ctx, order, &samples));
    *numbering = (entry_numbering){entries[0].number <= 1, true};
    for (size_t i = 0; i < list->count; i++) {
        numbering->is_counter &=
            entries[i].number == entries[0].number + i && entries[i].index == i;
        numbering->has_equal_numbers &= entries[i].number == samples[i].number &&
                                        entries[i].number != UINT64_MAX &&
                                        (i == 0 || entries[i].number != entries[i - 1].number);
        numbering->is_reordered |= entries[i].index != samples[i].index;
        paired[samples[i].index] = list->entries[entries[i].index];
    }
    return NNPAR_OK;
}

/* Entries numbered with an offset are paired by position. If only some names are equal by position,
 * a sample is missing on each side. */
static bool can_pair_by_position(const nnpar_sample_list *list, const nnpar_sample_list *order)
{
    bool can_pair = list->count == order->count && np_are_entries_numbered(list);
    for (size_t i = 0; can_pair && i < list->count; i++) {
        can_pair = strcmp(list->entries[i].stem, order->entries[i].stem) != 0;
    }
    return can_pair;
}

static nnpar_status pair_by_name(nnpar_context *ctx, nnpar_sample_list *list,
                                 const nnpar_sample_list *order, bool has_equal_numbers)
{
    entry *paired;
    const entry *unpaired = nullptr;
    np_name_table names = {};
    NP_ARENA_NEW(ctx, &list->arena, paired, order->count);
    nnpar_status status = index_names(ctx, order, &names);
    status = status == NNPAR_OK ? match_names(ctx, list, order, &names, paired, &unpaired) : status;
    np_name_table_clear(&names);
    NP_TRY(status);
    size_t missing = 0;
    while (missing < order->count && paired[missing].path) {
        missing++;
    }
    if (missing == order->count && unpaired) {
        return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                       "'%s' matches no sample in %s; expected 1 sample per entry, so add the "
                       "input sample or remove the entry",
                       unpaired->name, order->path);
    }
    if (missing == order->count) {
        memcpy(list->entries, paired, order->count * sizeof *paired);
        memmove(list->entries + order->count, list->entries + list->count,
                list->skipped_count * sizeof *paired);
        list->count = order->count;
        return NNPAR_OK;
    }
    if (!can_pair_by_position(list, order)) {
        return NP_FAIL(
            ctx, NNPAR_INVALID_ARGUMENT,
            "the %zu entries, such as '%s', cannot be paired with the %zu samples in %s: none is "
            "named after '%s'; expected one entry for each sample, with the same name or numbered",
            list->count, (unpaired ? unpaired : list->entries)->name, order->count, order->path,
            order->entries[missing].name);
    }
    if (order->is_directory && !has_equal_numbers) {
        np_log(ctx,
               "paired the samples in the order of their names, %s with %s and so on; check that "
               "the target processed them in that order",
               order->entries[0].path, list->entries[0].path);
    }
    return NNPAR_OK;
}

/* Whether the entries' paths differ only in one number. */
static bool has_plain_numbering(const nnpar_sample_list *list)
{
    size_t prefix_length = measure_common_prefix(list);
    const char *first_suffix = nullptr;
    for (const entry *item = list->entries; item < list->entries + list->count; item++) {
        const char *digits = item->path + prefix_length;
        const char *suffix = digits + strspn(digits, "0123456789");
        first_suffix = first_suffix ? first_suffix : suffix;
        if (suffix == digits || strcmp(suffix, first_suffix) != 0) {
            return false;
        }
    }
    return true;
}

/* Tests whether every entry is named after a sample, and some after one at another index. */
static nnpar_status detect_permuted_names(nnpar_context *ctx, const nnpar_sample_list *list,
                                          const nnpar_sample_list *order, bool *is_permuted)
{
    NP_CLEANUP(np_name_table_clear) np_name_table names = {};
    NP_TRY(index_names(ctx, order, &names));
    bool are_all_named = true;
    bool is_reordered = false;
    for (size_t i = 0; i < list->count; i++) {
        size_t index = np_name_table_find(&names, list->entries[i].stem);
        are_all_named &= index < order->count;
        is_reordered |= index != i;
    }
    *is_permuted = are_all_named && is_reordered;
    return NNPAR_OK;
}

/* A number is a position if a toolchain counted the samples, and else the number of a sample. */
nnpar_status np_pair_sample_entries(nnpar_context *ctx, nnpar_sample_list *list,
                                    const nnpar_sample_list *order)
{
    entry *paired;
    entry_numbering numbering;
    NP_ARENA_NEW(ctx, &list->arena, paired, order->count);
    NP_TRY(match_numbers(ctx, list, order, paired, &numbering));
    bool is_permuted = numbering.has_equal_numbers && numbering.is_reordered;
    if (numbering.is_counter && !order->is_directory && has_plain_numbering(list)) {
        NP_TRY(is_permuted ? NNPAR_OK : detect_permuted_names(ctx, list, order, &is_permuted));
        return is_permuted && !np_skip_sample_directory_name(list->entries[0].stem)
                   ? NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                             "the numbers of the entries, such as '%s', may be positions in %s, or "
                             "those of its files, which it lists in another order; name the "
                             "entries Result_0, Result_1, ... for positions, or sort the list",
                             list->entries[0].name, order->path)
                   : NNPAR_OK;
    }
    if (is_permuted && !numbering.is_counter && has_plain_numbering(list)) {
        memcpy(list->entries, paired, order->count * sizeof *paired);
        return NNPAR_OK;
    }
    return pair_by_name(ctx, list, order, numbering.has_equal_numbers && !numbering.is_reordered);
}
