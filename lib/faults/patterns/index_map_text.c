/* Describes index maps in the terms of memory layouts. */
#include "faults/generators.h"
#include "faults/patterns/value_patterns.h"

static bool is_outer_digit(const np_layout_digit *a, const np_layout_digit *b)
{
    return a->axis != b->axis ? a->axis < b->axis : a->step > b->step;
}

/* Writes the layout as a Reshape to `dims` and a Transpose by `order`, in which axes of length 1
 * keep their position. Returns the rank. */
static size_t express_as_transpose(const np_buffer_layout *layout, int64_t *dims, int64_t *order)
{
    int64_t positions[NP_MAX_LAYOUT_DIGITS] = {};
    for (int i = 0; i < layout->digit_count; i++) {
        for (int other = 0; other < layout->digit_count; other++) {
            positions[i] += is_outer_digit(&layout->digits[other], &layout->digits[i]);
        }
        for (int axis = 0; axis < layout->digits[i].axis; axis++) {
            positions[i] += layout->shape.dims[axis] == 1;
        }
        dims[positions[i]] = layout->digits[i].length;
    }
    int rank = layout->digit_count;
    for (int axis = 0; axis < layout->shape.rank; axis++) {
        rank += layout->shape.dims[axis] == 1;
    }
    for (int i = 0, next = 0; i < rank; i++) {
        order[i] = dims[i] == 0 ? i : positions[next++];
        dims[i] = NP_MAX(dims[i], 1);
    }
    return (size_t)rank;
}

static bool has_axis_order(const np_buffer_layout *layout, int count, bool is_channels_last)
{
    np_buffer_layout dense = np_make_dense_layout(&layout->shape, is_channels_last);
    bool is_equal = count == dense.digit_count;
    for (int i = 0; i < count && is_equal; i++) {
        is_equal = layout->digits[i].axis == dense.digits[i].axis;
    }
    return is_equal;
}

static void describe_axis_order(np_text *text, const np_buffer_layout *layout)
{
    int count = layout->digit_count;
    const np_layout_digit *last = &layout->digits[count - 1];
    bool is_image = layout->shape.rank == 4;
    int64_t dims[NP_MAX_LAYOUT_DIGITS] = {};
    int64_t order[NP_MAX_LAYOUT_DIGITS] = {};
    size_t rank = express_as_transpose(layout, dims, order);
    if (has_axis_order(layout, count, false)) {
        np_text_printf(text, "in the model's axis order%s", is_image ? " (NCHW)" : "");
    } else if (has_axis_order(layout, count, true)) {
        np_text_printf(text, "channels-last%s", is_image ? " (NHWC)" : "");
    } else if (has_axis_order(layout, count - 1, false) && last->step == 1) {
        np_text_printf(text, "with the %ss (axis %d) in blocks of %lld, each block innermost",
                       np_get_slice_noun(layout->shape.rank, last->axis), last->axis,
                       (long long)last->length);
    } else {
        if (rank > (size_t)layout->shape.rank) {
            np_text_printf(text, "reshaped to %s and ", np_format_integers(dims, rank).text);
        }
        np_text_printf(text, "transposed by %s", np_format_integers(order, rank).text);
    }
}

static void describe_layout(np_text *text, const np_buffer_layout *layout)
{
    describe_axis_order(text, layout);
    for (int i = 0; i + 1 < layout->digit_count; i++) {
        const np_layout_digit *digit = &layout->digits[i];
        int64_t dense_stride = digit[1].length * digit[1].stride;
        if (digit->stride != dense_stride) {
            np_text_printf(text, " with a %s stride (axis %d) of %lld elements instead of %lld",
                           np_get_slice_noun(layout->shape.rank, digit->axis), digit->axis,
                           (long long)digit->stride, (long long)dense_stride);
        }
    }
}

void np_describe_layout_mismatch(np_text *text, const np_layout_mismatch *mismatch)
{
    np_text_printf(text, "the target stores %s ",
                   mismatch->writes_input ? "the node's input, as its result," : "the result");
    describe_layout(text, &mismatch->written);
    np_text_printf(text, ", and the buffer is read ");
    describe_layout(text, &mismatch->read);
}

static void describe_moved_slices(np_text *text, const int64_t *sources, int64_t length,
                                  const char *noun)
{
    constexpr int max_listed_count = 8;
    int moved_count = 0;
    for (int64_t i = 0; i < length; i++) {
        if (sources[i] != i && moved_count++ < max_listed_count) {
            np_text_printf(text, "%s %s %lld holds %lld", moved_count > 1 ? "," : ":", noun,
                           (long long)i, (long long)sources[i]);
        }
    }
    if (moved_count > max_listed_count) {
        np_text_printf(text, ", and %d more", moved_count - max_listed_count);
    }
}

static void describe_axis(np_text *text, const np_axis_map *map, int axis)
{
    const int64_t *sources = map->sources[axis];
    int64_t length = map->shape.dims[axis];
    const char *noun = np_get_slice_noun(map->shape.rank, axis);
    int64_t shift = sources[0] < 0 ? length - 1 - sources[length - 1] : -sources[0];
    bool is_mirror = true;
    bool is_roll = true;
    bool is_shift = true;
    for (int64_t i = 0; i < length; i++) {
        is_mirror &= sources[i] == length - 1 - i;
        is_roll &= sources[i] == (i - shift + length) % length;
        is_shift &= sources[i] == (i - shift >= 0 && i - shift < length ? i - shift : -1);
    }
    if (is_mirror) {
        np_text_printf(text, "mirrors the %ss (axis %d)", noun, axis);
    } else if (is_roll) {
        np_text_printf(text, "rolls the %ss (axis %d) by %lld", noun, axis,
                       (long long)(-2 * shift > length ? shift + length : shift));
    } else if (is_shift) {
        np_text_printf(text, "shifts the %ss (axis %d) by %lld, filling with zeros", noun, axis,
                       (long long)shift);
    } else {
        np_text_printf(text, "exchanges %ss (axis %d)", noun, axis);
        describe_moved_slices(text, sources, length, noun);
    }
}

void np_describe_axis_map(np_text *text, const np_axis_map *map)
{
    const char *prefix = "the target ";
    for (int axis = 0; axis < map->shape.rank; axis++) {
        if (map->sources[axis]) {
            np_text_printf(text, "%s", prefix);
            describe_axis(text, map, axis);
            prefix = " and ";
        }
    }
}
