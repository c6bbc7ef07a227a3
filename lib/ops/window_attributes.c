/* Decodes the window attributes shared by convolution and pooling operators. */
#include "ops/params.h"

nnpar_status np_decode_spatial_list(np_call *call, const char *name, size_t entries_per_axis,
                                    np_list *list)
{
    int spatial = call->in[0]->shape.rank - 2;
    if (spatial > NNPAR_MAX_SPATIAL) {
        return NP_UNSUPPORTED(call, "input 0 must have at most %d spatial axes, got %d",
                              NNPAR_MAX_SPATIAL, spatial);
    }
    NP_TRY(np_require_rank(call, 0, 3, NNPAR_MAX_RANK));
    NP_TRY(np_read_list_operand(call, name, NP_NO_INPUT, list));
    if (list->count != 0 && list->count != entries_per_axis * (size_t)spatial) {
        return NP_MALFORMED(
            call, "attribute '%s' has %zu entries, but an input of shape %s requires %zu", name,
            list->count, NP_SHAPE_TEXT(&call->in[0]->shape), entries_per_axis * (size_t)spatial);
    }
    return NNPAR_OK;
}

static nnpar_status decode_positive_list(np_call *call, const char *name, int64_t *values)
{
    np_list list;
    NP_TRY(np_decode_spatial_list(call, name, 1, &list));
    for (size_t i = 0; i < list.count; i++) {
        if (list.ints[i] < 1) {
            return NP_MALFORMED(call, "attribute '%s' must be positive, got %lld", name,
                                (long long)list.ints[i]);
        }
        values[i] = list.ints[i];
    }
    return NNPAR_OK;
}

nnpar_status np_decode_window(np_call *call, nnpar_window *window)
{
    int auto_pad;
    NP_TRY(
        np_read_enum_attribute(call, "auto_pad", "NOTSET SAME_UPPER SAME_LOWER VALID", &auto_pad));
    window->auto_pad = (nnpar_auto_pad)auto_pad;
    window->layout = np_is_channels_last(call->node) ? NNPAR_CHANNELS_LAST : NNPAR_CHANNELS_FIRST;
    NP_TRY(decode_positive_list(call, "strides", window->strides));
    NP_TRY(decode_positive_list(call, "dilations", window->dilations));
    np_list pads;
    NP_TRY(np_decode_spatial_list(call, "pads", 2, &pads));
    for (size_t i = 0; i < pads.count / 2; i++) {
        window->pads_begin[i] = pads.ints[i];
        window->pads_end[i] = pads.ints[pads.count / 2 + i];
    }
    return NNPAR_OK;
}
