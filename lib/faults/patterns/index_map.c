/* Fault patterns that put the right values at other indices. */
#include "core/cleanup.h"
#include "faults/patterns/value_patterns.h"

/* An element's offset is the sum of one entry per axis. */
typedef struct {
    const np_shape *shape;
    int64_t *entries[NNPAR_MAX_RANK];
} offset_table;

static nnpar_status create_offset_table(np_call *call, const np_shape *shape, offset_table *table)
{
    if (shape->rank < 1) {
        return NP_UNSUPPORTED(call, "an index map needs a rank of at least 1, got %d", shape->rank);
    }
    table->shape = shape;
    for (int axis = 0; axis < shape->rank; axis++) {
        NP_CALL_NEW(call, table->entries[axis], (size_t)shape->dims[axis]);
    }
    return NNPAR_OK;
}

static nnpar_status tabulate_layout(np_call *call, const np_buffer_layout *layout,
                                    offset_table *table)
{
    NP_TRY(create_offset_table(call, &layout->shape, table));
    for (int axis = 0; axis < layout->shape.rank; axis++) {
        int64_t coordinates[NNPAR_MAX_RANK] = {};
        for (; coordinates[axis] < layout->shape.dims[axis]; coordinates[axis]++) {
            table->entries[axis][coordinates[axis]] = np_get_layout_offset(layout, coordinates);
        }
    }
    return NNPAR_OK;
}

/* Copies between the row-major `dense` and `buffer`. An offset outside `buffer` reads as 0. */
static void copy_by_offsets(const offset_table *table, bool writes_buffer, float *dense,
                            float *buffer, int64_t buffer_length)
{
    np_shape outer = *table->shape;
    if (outer.rank < 1) {
        return;
    }
    int64_t length = outer.dims[--outer.rank];
    const int64_t *inner = table->entries[outer.rank];
    int64_t coordinates[NNPAR_MAX_RANK] = {};
    for (int64_t line = np_shape_count_elements(&outer); line > 0; line--, dense += length) {
        int64_t base = 0;
        for (int axis = 0; axis < outer.rank; axis++) {
            base += table->entries[axis][coordinates[axis]];
        }
        for (int64_t i = 0; i < length; i++) {
            int64_t offset = base + inner[i];
            if (writes_buffer) {
                buffer[offset] = dense[i];
            } else {
                dense[i] = offset >= 0 && offset < buffer_length ? buffer[offset] : 0;
            }
        }
        np_advance_coordinates(&outer, coordinates);
    }
}

static nnpar_status run_layout_mismatch(np_patched_call *patched)
{
    const np_layout_mismatch *mismatch = patched->hypothesis->settings;
    np_call *call = &patched->call;
    const nnpar_tensor *source;
    NP_TRY(np_run_for_rewrite(patched, &mismatch->read.shape, &source));
    source = mismatch->writes_input ? call->x[0] : source;
    if (source->dtype != NNPAR_FLOAT32 ||
        !np_are_shapes_equal(&source->shape, &mismatch->written.shape)) {
        return NP_UNSUPPORTED(call, "input 0 must be a float32 tensor of shape %s",
                              NP_SHAPE_TEXT(&mismatch->written.shape));
    }
    const np_layout_digit *outermost = mismatch->written.digits;
    np_shape buffer_shape = {1, {outermost->length * outermost->stride}};
    nnpar_tensor *buffer;
    offset_table written = {};
    offset_table read = {};
    NP_TRY(np_patched_call_allocate_zeros(patched, NNPAR_FLOAT32, &buffer_shape, &buffer));
    NP_TRY(tabulate_layout(call, &mismatch->written, &written));
    NP_TRY(tabulate_layout(call, &mismatch->read, &read));
    copy_by_offsets(&written, true, source->data, buffer->data, buffer_shape.dims[0]);
    copy_by_offsets(&read, false, call->y[0]->data, buffer->data, buffer_shape.dims[0]);
    return NNPAR_OK;
}

/* A batch of one is mapped per item, so that the edit also runs on other batch sizes. */
static const char *emit_layout_mismatch(np_graph_edit *edit)
{
    const np_layout_mismatch *mismatch = edit->hypothesis->settings;
    const char *y = np_edit_copy_node(edit)->outputs[0];
    const np_shape *shape = &mismatch->read.shape;
    int64_t count = np_shape_count_elements(shape);
    int64_t *indices = np_edit_allocate(edit, (size_t)count, sizeof *indices);
    int64_t coordinates[NNPAR_MAX_RANK] = {};
    bool reads_padding = false;
    for (int64_t i = 0; indices && i < count; i++, np_advance_coordinates(shape, coordinates)) {
        int64_t offset = np_get_layout_offset(&mismatch->read, coordinates);
        indices[i] = np_get_layout_element(&mismatch->written, offset);
        reads_padding |= indices[i] < 0;
        indices[i] = indices[i] < 0 ? count : indices[i];
    }
    if (!indices) {
        return y;
    }
    const char *rows = np_edit_add_reshape(edit, mismatch->writes_input ? edit->inputs[0] : y,
                                           &(np_shape){2, {-1, count}});
    if (reads_padding) {
        rows = NP_EDIT_APPLY(edit, "Pad", rows, np_edit_add_ints(edit, (int64_t[]){0, 0, 0, 1}, 4));
    }
    np_shape result_shape = *shape;
    result_shape.dims[0] = -1;
    return np_edit_add_reshape(edit, np_edit_add_gather(edit, rows, 1, indices, (size_t)count),
                               &result_shape);
}

void np_add_layout_mismatch(np_fault_hypothesis_list *list, const np_layout_mismatch *mismatch)
{
    np_text detail = {list->ctx};
    np_describe_layout_mismatch(&detail, mismatch);
    np_add_value_hypothesis(list,
                            (np_fault_hypothesis){NP_CAUSE_TENSOR_PERMUTATION,
                                                  .run = run_layout_mismatch, .settings = mismatch,
                                                  .emit = emit_layout_mismatch},
                            sizeof *mismatch, &detail);
}

static nnpar_status run_axis_map(np_patched_call *patched)
{
    const np_axis_map *map = patched->hypothesis->settings;
    const nnpar_tensor *source;
    offset_table table;
    int64_t strides[NNPAR_MAX_RANK];
    NP_TRY(np_run_for_rewrite(patched, &map->shape, &source));
    NP_TRY(create_offset_table(&patched->call, &map->shape, &table));
    np_shape_get_strides(&map->shape, strides);
    for (int axis = 0; axis < map->shape.rank; axis++) {
        for (int64_t i = 0; i < map->shape.dims[axis]; i++) {
            int64_t index = map->sources[axis] ? map->sources[axis][i] : i;
            table.entries[axis][i] = index < 0 ? -(int64_t)source->count : index * strides[axis];
        }
    }
    copy_by_offsets(&table, false, patched->call.y[0]->data, source->data, (int64_t)source->count);
    return NNPAR_OK;
}

static const char *emit_axis_map(np_graph_edit *edit)
{
    const np_axis_map *map = edit->hypothesis->settings;
    const char *y = np_edit_copy_node(edit)->outputs[0];
    for (int axis = 0; axis < map->shape.rank; axis++) {
        int64_t length = map->shape.dims[axis];
        int64_t *indices = np_edit_allocate(edit, (size_t)length, sizeof *indices);
        if (!map->sources[axis] || !indices) {
            continue;
        }
        int64_t pads[2 * NNPAR_MAX_RANK] = {};
        for (int64_t i = 0; i < length; i++) {
            indices[i] = map->sources[axis][i] < 0 ? length : map->sources[axis][i];
            pads[map->shape.rank + axis] |= indices[i] == length;
        }
        if (pads[map->shape.rank + axis] > 0) {
            y = NP_EDIT_APPLY(edit, "Pad", y,
                              np_edit_add_ints(edit, pads, 2 * (size_t)map->shape.rank));
        }
        y = np_edit_add_gather(edit, y, axis, indices, (size_t)length);
    }
    return y;
}

void np_add_axis_map(np_fault_hypothesis_list *list, const np_axis_map *map)
{
    np_text detail = {list->ctx};
    np_describe_axis_map(&detail, map);
    np_add_value_hypothesis(list,
                            (np_fault_hypothesis){NP_CAUSE_TENSOR_PERMUTATION, .run = run_axis_map,
                                                  .settings = map, .emit = emit_axis_map},
                            sizeof *map, &detail);
}
