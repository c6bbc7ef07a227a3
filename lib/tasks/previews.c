/* Draws the class maps or lists the boxes of a sample, for the HTML report. */
#include "core/cleanup.h"
#include "heatmap/heatmap.h"
#include "tasks/evaluation.h"
#include "tasks/measure.h"

/* In a stack of maps, returns the first position of the one with the most differences. */
static size_t find_worst_map(const np_output_task *task, const np_output_pair *pair,
                             size_t position_count, size_t map_size)
{
    size_t worst = 0;
    size_t max_changed_count = 0;
    for (size_t first = 0; position_count > map_size && first < position_count; first += map_size) {
        size_t changed_count = 0;
        for (size_t i = first; i < first + map_size; i++) {
            changed_count += np_get_decision(task, pair, 0, i) != np_get_decision(task, pair, 1, i);
        }
        worst = changed_count > max_changed_count ? first : worst;
        max_changed_count = NP_MAX(max_changed_count, changed_count);
    }
    return worst;
}

static void draw_maps(const np_output_task *task, const np_output_pair *pair, const np_shape *shape,
                      np_preview *preview)
{
    size_t rows = (size_t)shape->dims[shape->rank - 2];
    size_t columns = (size_t)shape->dims[shape->rank - 1];
    size_t first =
        find_worst_map(task, pair, (size_t)np_shape_count_elements(shape), rows * columns);
    np_raster raster = np_fit_raster(rows, columns, NP_MAX_PREVIEW_CELLS);
    preview->rows = raster.rows;
    preview->columns = raster.columns;
    preview->block_rows = raster.block_rows;
    preview->block_columns = raster.block_columns;
    for (size_t cell = 0; cell < raster.rows * raster.columns; cell++) {
        size_t position = first + cell / raster.columns * raster.block_rows * columns +
                          cell % raster.columns * raster.block_columns;
        for (size_t side = 0; side < 2; side++) {
            preview->cells[side][cell] = (uint16_t)np_get_decision(task, pair, side, position);
        }
    }
}

static void list_boxes(const np_output_task *task, const np_output_pair *pair, np_preview *preview)
{
    const np_shape *shape = &pair->tensors[0]->shape;
    np_detections objects[2];
    size_t max_unmatched_count = 0;
    for (size_t image = 0; image < (shape->rank == 3 ? (size_t)shape->dims[0] : 1); image++) {
        np_match_objects(task, pair, image, objects);
        size_t unmatched_count = objects[0].count + objects[1].count;
        for (size_t i = 0; i < objects[0].count; i++) {
            unmatched_count -= objects[0].items[i].is_matched ? 2 : 0;
        }
        for (size_t side = 0; side < 2 && (image == 0 || unmatched_count > max_unmatched_count);
             side++) {
            preview->box_counts[side] = NP_MIN(objects[side].count, NP_MAX_PREVIEW_BOXES);
            for (size_t i = 0; i < preview->box_counts[side]; i++) {
                const np_detection *item = &objects[side].items[i];
                preview->boxes[side][i] =
                    (np_preview_box){{item->low[0], item->low[1], item->high[0], item->high[1]},
                                     item->score,
                                     item->label,
                                     item->is_matched};
            }
        }
        max_unmatched_count = NP_MAX(max_unmatched_count, unmatched_count);
    }
}

nnpar_status np_create_preview(nnpar_context *ctx, const np_output_task *task,
                               const np_task_sample *sample, size_t output_index, np_preview **out)
{
    NP_CLEANUP(np_output_pair_clear) np_output_pair pair = {};
    NP_TRY(np_select_output_pair(ctx, task, sample, output_index, nullptr, &pair));
    const np_shape *scores = &pair.tensors[0]->shape;
    np_shape decisions = np_get_decision_shape(task, scores);
    np_shape shape = np_shape_squeeze(&decisions);
    bool is_comparable = pair.has_decisions
                             ? (int64_t)pair.tensors[1]->count == np_shape_count_elements(&shape)
                             : (np_are_shapes_equal(scores, &pair.tensors[1]->shape) &&
                                pair.tensors[0]->dtype == pair.tensors[1]->dtype);
    *out = nullptr;
    if (task->kind == NP_TASK_CLASS_MAP && shape.rank >= 2 && pair.tensors[0]->count > 0 &&
        is_comparable && np_has_class_axis(task, scores)) {
        NP_NEW(ctx, *out, 1);
        draw_maps(task, &pair, &shape, *out);
    } else if (task->kind == NP_TASK_BOXES && task->decoded && np_has_box_layout(task, &pair)) {
        NP_NEW(ctx, *out, 1);
        list_boxes(task, &pair, *out);
    }
    return NNPAR_OK;
}
