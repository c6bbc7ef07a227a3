/* Public functions that modify a dump. */
#include "dumps/container/dump.h"

#include <math.h>
#include <string.h>

static nnpar_status retain_item_tensor(nnpar_context *, const nnpar_dump *,
                                       const np_dump_item *item, nnpar_tensor **out)
{
    *out = nnpar_tensor_retain(item->tensor);
    return NNPAR_OK;
}

nnpar_status nnpar_dump_add_tensor(nnpar_context *ctx, nnpar_dump *dump, const char *name,
                                   const nnpar_tensor *tensor)
{
    NP_REQUIRE(ctx, dump && name && tensor);
    for (size_t i = 0; i < dump->count; i++) {
        if (strcmp(dump->items[i].entry.name, name) == 0) {
            return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                           "dump already contains a tensor named '%s'; `name` must be unique",
                           name);
        }
    }
    const char *copy;
    NP_ALLOCATED(ctx, copy, np_arena_copy_string(ctx, &dump->arena, name));
    NP_TRY(np_dump_add(ctx, dump, (np_dump_item){.read = retain_item_tensor}, copy, tensor->dtype,
                       &tensor->shape));
    dump->items[dump->count - 1].tensor = nnpar_tensor_retain(tensor);
    return NNPAR_OK;
}

nnpar_status nnpar_dump_remove(nnpar_context *ctx, nnpar_dump *dump, size_t index)
{
    NP_REQUIRE(ctx, dump && index < dump->count);
    np_dump_item *item = &dump->items[index];
    nnpar_tensor_free(item->tensor);
    dump->count--;
    memmove(item, item + 1, (dump->count - index) * sizeof *item);
    return NNPAR_OK;
}

static nnpar_status check_scales(nnpar_context *ctx, const nnpar_dump_entry *entry,
                                 const np_dump_scales *qparams)
{
    if (!np_dtype_is(entry->dtype, NP_INTEGER)) {
        return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                       "tensor '%s' has dtype %s, but scales require an integer dtype", entry->name,
                       nnpar_dtype_name(entry->dtype));
    }
    int64_t channel_count = entry->rank > 0 ? entry->dims[entry->rank - 1] : 1;
    if (qparams->count != 1 && qparams->count != (size_t)channel_count) {
        return NP_FAIL(
            ctx, NNPAR_INVALID_ARGUMENT,
            "got %zu scales for tensor '%s', expected 1 or the length of its last axis, %lld",
            qparams->count, entry->name, (long long)channel_count);
    }
    for (size_t i = 0; i < qparams->count; i++) {
        if (!isfinite(qparams->scales[i]) || qparams->scales[i] == 0 ||
            !isfinite(qparams->zero_points[i])) {
            return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                           "tensor '%s' requires finite, nonzero scales and finite zero points; "
                           "got scale %g and zero point %g at index %zu",
                           entry->name, (double)qparams->scales[i], (double)qparams->zero_points[i],
                           i);
        }
    }
    return NNPAR_OK;
}

nnpar_status nnpar_dump_set_scales(nnpar_context *ctx, nnpar_dump *dump, size_t index, size_t count,
                                   const double *scales, const double *zero_points)
{
    NP_REQUIRE(ctx, dump && index < dump->count && count > 0 && scales && zero_points);
    np_dump_item *item = &dump->items[index];
    NP_TRY(check_scales(ctx, &item->entry, &(np_dump_scales){count, scales, zero_points}));
    np_dump_scales *copy;
    size_t bytes = np_multiply_sizes(count, sizeof *scales);
    NP_ARENA_NEW(ctx, &dump->arena, copy, 1);
    NP_ALLOCATED(ctx, copy->scales, np_arena_copy(ctx, &dump->arena, scales, bytes));
    NP_ALLOCATED(ctx, copy->zero_points, np_arena_copy(ctx, &dump->arena, zero_points, bytes));
    copy->count = count;
    copy->stored = item->entry.dtype;
    item->scales = copy;
    item->is_raw = false;
    item->entry.dtype = NNPAR_FLOAT32;
    item->entry.sign_unknown = 0;
    return NNPAR_OK;
}

nnpar_status nnpar_dump_set_error_bound(nnpar_context *ctx, nnpar_dump *dump, size_t index,
                                        double error_bound)
{
    NP_REQUIRE(ctx, dump && index < dump->count && isfinite(error_bound) && error_bound >= 0);
    np_dump_item *item = &dump->items[index];
    if (!item->scales) {
        return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                       "tensor '%s' has no scales; call nnpar_dump_set_scales() first",
                       item->entry.name);
    }
    np_dump_scales scales = *item->scales;
    const np_dump_scales *copy;
    scales.error_bound = error_bound;
    NP_ALLOCATED(ctx, copy, np_arena_copy(ctx, &dump->arena, &scales, sizeof scales));
    item->scales = copy;
    return NNPAR_OK;
}

nnpar_status nnpar_dump_add_warning(nnpar_context *ctx, nnpar_dump *dump, const char *message)
{
    NP_REQUIRE(ctx, dump && message);
    return np_warn(
        ctx, &dump->warnings,
        NP_PRIVATE_OR("%s", "a warning about the dump is redacted, since it may contain a path"),
        message);
}
