/* Draws the reference and target class maps of an output. */
#include "analysis/output_task.h"
#include "core/loop_cancel.h"
#include "heatmap/heatmap.h"

#include <math.h>

/* A tensor viewed as [outer, classes, inner]. Its positions form maps of equal size. */
typedef struct {
    size_t classes; /* 1 for a tensor of labels or a mask */
    size_t inner;
    size_t rows;
    size_t columns;
    bool is_mask;
} map_view;

static map_view create_score_view(const np_shape *shape, int axis)
{
    size_t per_item = (size_t)np_shape_multiply_dims(shape, 1, shape->rank);
    size_t classes = (size_t)shape->dims[axis];
    size_t columns = (size_t)shape->dims[axis == shape->rank - 1 ? axis - 1 : shape->rank - 1];
    return (map_view){classes, (size_t)np_shape_multiply_dims(shape, axis + 1, shape->rank),
                      per_item / classes / columns, columns};
}

static map_view create_label_view(const np_plane_stack *stack, bool is_mask)
{
    return (map_view){1, 1, stack->rows, stack->columns, is_mask};
}

/* Returns any float for a tensor of labels, and NaN if a score is NaN. */
static float get_class(const map_view *view, const nnpar_tensor *tensor, size_t position)
{
    const float *scores = (const float *)tensor->data +
                          position / view->inner * view->classes * view->inner +
                          position % view->inner;
    size_t best = 0;
    for (size_t c = 0; c < view->classes; c++) {
        if (isnan(scores[c * view->inner])) {
            return NAN;
        }
        best = scores[c * view->inner] > scores[best * view->inner] ? c : best;
    }
    if (view->is_mask) {
        return *scores > 0.5F ? 1 : 0;
    }
    return view->classes == 1 ? *scores : (float)best;
}

static uint16_t encode_class(float label)
{
    bool is_class = label >= 0 && label < (float)NP_NO_CLASS && label == floorf(label);
    return is_class ? (uint16_t)label : NP_NO_CLASS;
}

static size_t count_changes(nnpar_context *ctx, const map_view *view, nnpar_tensor *const *floats,
                            size_t first)
{
    size_t changed = 0;
    for (size_t position = first; position < first + view->rows * view->columns &&
                                  !np_is_loop_aborted(ctx, (int64_t)position);
         position++) {
        float expected = get_class(view, floats[NP_REFERENCE], position);
        float actual = get_class(view, floats[NP_TARGET], position);
        changed += expected != actual && !(isnan(expected) && isnan(actual));
    }
    return changed;
}

static void draw_map(const map_view *view, const nnpar_tensor *tensor, size_t first,
                     const np_raster *raster, uint16_t *cells)
{
    for (size_t row = 0; row < view->rows; row += raster->block_rows) {
        for (size_t column = 0; column < view->columns; column += raster->block_columns) {
            *cells++ = encode_class(get_class(view, tensor, first + row * view->columns + column));
        }
    }
}

nnpar_status np_draw_class_map(nnpar_context *ctx, const np_snapshot_source *source,
                               nnpar_tensor *const *floats, np_heatmap *heatmap)
{
    const nnpar_tensor *reference = source->tensors[NP_REFERENCE];
    np_output_task task = np_infer_output_task(source->value, reference);
    if (task.kind != NP_TASK_CLASS_MAP || task.class_count > (size_t)UINT16_MAX + 1) {
        return NNPAR_OK;
    }
    map_view view = task.axis < 0 ? create_label_view(&heatmap->stacks[NP_REFERENCE],
                                                      reference->dtype == NNPAR_FLOAT32)
                                  : create_score_view(&reference->shape, task.axis);
    np_class_map *map = &heatmap->classes;
    map->raster = np_fit_raster(view.rows, view.columns, NP_MAX_CLASS_CELLS);
    map->position_count = reference->count / view.classes;
    size_t worst = 0;
    np_begin_kernel(ctx);
    for (size_t first = 0, max_changed = 0; first < map->position_count;
         first += view.rows * view.columns) {
        size_t changed = count_changes(ctx, &view, floats, first);
        map->changed_count += changed;
        if (changed > max_changed) {
            max_changed = changed;
            worst = first;
        }
    }
    for (size_t side = 0; side < NP_SIDES; side++) {
        draw_map(&view, floats[side], worst, &map->raster, map->cells[side]);
    }
    return np_end_kernel(ctx, NNPAR_OK);
}
