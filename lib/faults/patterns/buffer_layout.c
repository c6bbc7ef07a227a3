/* Memory layouts of a tensor, as mixed-radix digits of its coordinates. */
#include "faults/patterns/value_patterns.h"

/* Sets the strides so that the digits, in their order, leave no gaps. */
static void pack_layout(np_buffer_layout *layout)
{
    int64_t stride = 1;
    for (int i = layout->digit_count - 1; i >= 0; i--) {
        layout->digits[i].stride = stride;
        stride *= layout->digits[i].length;
    }
}

np_buffer_layout np_make_dense_layout(const np_shape *shape, bool is_channels_last)
{
    np_buffer_layout layout = {*shape};
    for (int i = 0; i < shape->rank; i++) {
        int axis = !is_channels_last || i == 0 ? i : i + 1 < shape->rank ? i + 1 : 1;
        if (shape->dims[axis] > 1) {
            layout.digits[layout.digit_count++] = (np_layout_digit){axis, shape->dims[axis], 1};
        }
    }
    pack_layout(&layout);
    return layout;
}

np_buffer_layout np_move_layout_digit(np_buffer_layout layout, int from, int to)
{
    np_layout_digit moved = layout.digits[from];
    for (int direction = to > from ? 1 : -1; from != to; from += direction) {
        layout.digits[from] = layout.digits[from + direction];
    }
    layout.digits[to] = moved;
    pack_layout(&layout);
    return layout;
}

np_buffer_layout np_split_layout_digit(np_buffer_layout layout, int index, int64_t block)
{
    np_layout_digit *outer = &layout.digits[index];
    layout.digits[layout.digit_count++] = (np_layout_digit){outer->axis, block, outer->step};
    outer->length = (outer->length + block - 1) / block;
    outer->step *= block;
    return np_move_layout_digit(layout, layout.digit_count - 1, index + 1);
}

int64_t np_get_layout_offset(const np_buffer_layout *layout, const int64_t *coordinates)
{
    int64_t offset = 0;
    for (int i = 0; i < layout->digit_count; i++) {
        const np_layout_digit *digit = &layout->digits[i];
        offset += coordinates[digit->axis] / digit->step % digit->length * digit->stride;
    }
    return offset;
}

int64_t np_get_layout_element(const np_buffer_layout *layout, int64_t offset)
{
    int64_t coordinates[NNPAR_MAX_RANK] = {};
    for (int i = 0; i < layout->digit_count; i++) {
        const np_layout_digit *digit = &layout->digits[i];
        int64_t value = offset / digit->stride;
        offset -= value * digit->stride;
        coordinates[digit->axis] += value * digit->step;
        if (value >= digit->length || coordinates[digit->axis] >= layout->shape.dims[digit->axis]) {
            return -1;
        }
    }
    int64_t index = 0;
    for (int axis = 0; axis < layout->shape.rank; axis++) {
        index = index * layout->shape.dims[axis] + coordinates[axis];
    }
    return offset == 0 ? index : -1;
}
