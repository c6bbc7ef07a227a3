/* The fault pattern of a region that holds a constant. */
#include "faults/patterns/value_patterns.h"

np_fill_region np_make_full_region(const np_shape *shape)
{
    np_fill_region region = {*shape};
    for (int axis = 0; axis < shape->rank; axis++) {
        region.end[axis] = shape->dims[axis];
    }
    return region;
}

static bool is_axis_bounded(const np_fill_region *region, int axis)
{
    return region->begin[axis] > 0 || region->end[axis] < region->shape.dims[axis];
}

/* `layout` is that of `tail_start`. */
static bool contains_element(const np_fill_region *region, const np_buffer_layout *layout,
                             const int64_t *coordinates)
{
    bool has_slices = false;
    bool is_in_slice = false;
    for (int axis = 0; axis < region->shape.rank; axis++) {
        if (coordinates[axis] < region->begin[axis] || coordinates[axis] >= region->end[axis]) {
            return false;
        }
        has_slices |= region->slices[axis] != nullptr;
        is_in_slice |= region->slices[axis] && region->slices[axis][coordinates[axis]];
    }
    return is_in_slice == has_slices &&
           (region->tail_start == 0 ||
            np_get_layout_offset(layout, coordinates) >= region->tail_start);
}

static double get_fill_value(const np_fault_hypothesis *hypothesis)
{
    return hypothesis->fit_parameters.count > 0 ? hypothesis->fit_parameters.values[0] : 0;
}

static nnpar_status run_fill(np_patched_call *patched)
{
    const np_fill_region *region = patched->hypothesis->settings;
    const nnpar_tensor *original;
    NP_TRY(np_run_for_rewrite(patched, &region->shape, &original));
    np_buffer_layout layout = np_make_dense_layout(&region->shape, region->is_channels_last);
    float value = (float)get_fill_value(patched->hypothesis);
    const float *x = original->data;
    float *y = patched->call.y[0]->data;
    int64_t coordinates[NNPAR_MAX_RANK] = {};
    for (size_t i = 0; i < original->count; i++) {
        y[i] = contains_element(region, &layout, coordinates) ? value : x[i];
        np_advance_coordinates(&region->shape, coordinates);
    }
    return NNPAR_OK;
}

/* The mask broadcasts along the axes on which the region doesn't depend. */
static const char *emit_fill(np_graph_edit *edit)
{
    const np_fill_region *region = edit->hypothesis->settings;
    np_buffer_layout layout = np_make_dense_layout(&region->shape, region->is_channels_last);
    np_shape shape = region->shape;
    for (int axis = 0; axis < shape.rank && region->tail_start == 0; axis++) {
        if (!is_axis_bounded(region, axis) && !region->slices[axis]) {
            shape.dims[axis] = 1;
        }
    }
    nnpar_tensor *mask = np_edit_create_tensor(edit, NNPAR_BOOL, &shape);
    int64_t coordinates[NNPAR_MAX_RANK] = {};
    for (size_t i = 0; mask && i < mask->count; i++, np_advance_coordinates(&shape, coordinates)) {
        np_tensor_set_int(mask, i, contains_element(region, &layout, coordinates));
    }
    const char *y = np_edit_copy_node(edit)->outputs[0];
    const char *value =
        np_edit_add_scalar(edit, edit->call->out[0].dtype, get_fill_value(edit->hypothesis));
    return NP_EDIT_APPLY(edit, "Where", np_edit_add_constant(edit, mask), value, y);
}

static void describe_region(np_text *text, const np_fill_region *region)
{
    int rank = region->shape.rank;
    size_t start = text->length;
    for (int axis = 0; axis < rank; axis++) {
        if (region->slices[axis]) {
            np_text_printf(text, "%s", text->length > start ? " and " : "");
            np_append_index_ranges(text, np_get_slice_noun(rank, axis), region->slices[axis],
                                   region->shape.dims[axis]);
            np_text_printf(text, " (axis %d)", axis);
        }
    }
    for (int axis = 0; axis < rank; axis++) {
        if (is_axis_bounded(region, axis) && !region->slices[axis]) {
            size_t count = (size_t)(region->end[axis] - region->begin[axis]);
            np_text_printf(text, "%s%s%s %lld", text->length > start ? " of " : "",
                           np_get_slice_noun(rank, axis), np_get_plural_suffix(count),
                           (long long)region->begin[axis]);
            if (count > 1) {
                np_text_printf(text, " to %lld", (long long)region->end[axis] - 1);
            }
            np_text_printf(text, " (axis %d)", axis);
        }
    }
    if (region->tail_start > 0) {
        np_text_printf(text, "the %sbuffer's tail, from element %lld of %lld",
                       region->is_channels_last ? "channels-last " : "",
                       (long long)region->tail_start,
                       (long long)np_shape_count_elements(&region->shape));
    }
    np_text_printf(text, "%s", text->length == start ? "the whole tensor" : "");
}

static void describe_fill(np_text *text, const np_fault_hypothesis *hypothesis)
{
    np_text_printf(text,
                   "the target has the constant " NP_VALUE("%.5g")
                   " (fitted) in ",
                   get_fill_value(hypothesis));
    describe_region(text, hypothesis->settings);
}

void np_add_constant_fill(np_fault_hypothesis_list *list, const np_fill_region *region,
                          double value)
{
    np_text detail = {list->ctx};
    np_text_printf(&detail, "the target has %s in ", value == 0 ? "zeros" : "a constant");
    describe_region(&detail, region);
    np_add_value_hypothesis(list,
                            (np_fault_hypothesis){NP_CAUSE_TENSOR_CONSTANT_FILL, .run = run_fill,
                                                  .settings = region, .emit = emit_fill},
                            sizeof *region, &detail);
    if (value != 0) {
        np_add_fitted_values(list, (np_fit_parameters){1, .describe = describe_fill}, &value);
    }
}
