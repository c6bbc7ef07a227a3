/* Matches the detections of a reference and a target output. */
#include "kernels/axis_loop.h"
#include "numerics/thresholds.h"
#include "tasks/measure.h"

#include <math.h>
#include <stdlib.h>

constexpr size_t COORDINATES = 4;

/* The rows of one side in one image. Strides are in elements. */
typedef struct {
    const np_output_task *task;
    const float *coordinates;
    const float *scores;
    size_t row_count;
    size_t score_count;
    size_t coordinate_row_stride;
    size_t score_row_stride;
    size_t field_stride;
} box_table;

static size_t count_images(const nnpar_tensor *tensor)
{
    return tensor->shape.rank == 3 ? (size_t)tensor->shape.dims[0] : 1;
}

bool np_has_box_layout(const np_output_task *task, const np_output_pair *pair)
{
    const np_shape *expected = &pair->tensors[0]->shape;
    bool is_valid = expected->rank > task->axis && expected->rank >= 2 && expected->rank <= 3 &&
                    (task->box_output || expected->dims[task->axis] > (int64_t)COORDINATES);
    for (size_t side = 0; is_valid && side < 2; side++) {
        const nnpar_tensor *tensor = pair->tensors[side];
        const nnpar_tensor *boxes = pair->boxes[side];
        is_valid = tensor->dtype == NNPAR_FLOAT32 && tensor->shape.rank == expected->rank &&
                   tensor->shape.dims[task->axis] == expected->dims[task->axis] &&
                   count_images(tensor) == count_images(pair->tensors[0]) &&
                   (!task->box_output || (boxes && boxes->dtype == NNPAR_FLOAT32 &&
                                          boxes->count * (size_t)expected->dims[task->axis] ==
                                              COORDINATES * tensor->count));
    }
    return is_valid;
}

static box_table get_box_table(const np_output_task *task, const np_output_pair *pair, size_t side,
                               size_t image)
{
    const nnpar_tensor *tensor = pair->tensors[side];
    size_t field_count = (size_t)tensor->shape.dims[task->axis];
    size_t image_size = tensor->count / count_images(tensor);
    size_t row_count = image_size / NP_MAX(field_count, 1);
    const float *first = (const float *)tensor->data + image * image_size;
    if (task->box_output) {
        const float *boxes = pair->boxes[side]->data;
        return (box_table){task,        boxes + image * row_count * COORDINATES,
                           first,       row_count,
                           field_count, COORDINATES,
                           field_count, 1};
    }
    bool is_row_major = task->axis == tensor->shape.rank - 1;
    size_t row_stride = is_row_major ? field_count : 1;
    size_t field_stride = is_row_major ? 1 : row_count;
    return (box_table){task,
                       first,
                       first + COORDINATES * field_stride,
                       row_count,
                       field_count - COORDINATES,
                       row_stride,
                       row_stride,
                       field_stride};
}

/* Scores the class `label`, or the highest class if `label` is NP_NONE. */
static void score_detection(const box_table *table, size_t label, np_detection *detection)
{
    const np_output_task *task = table->task;
    const float *scores = table->scores + detection->row * table->score_row_stride;
    if (task->has_class_field) {
        detection->label = (size_t)fminf(fmaxf(scores[1], 0), (float)UINT16_MAX);
        detection->score = label == NP_NONE || label == detection->label ? scores[0] : 0;
        return;
    }
    for (size_t field = task->objectness; field < table->score_count; field++) {
        float score = scores[field * table->field_stride];
        size_t class_index = field - task->objectness;
        bool is_background = task->box_output && class_index == task->background_class;
        if (label == NP_NONE ? score > detection->score && !is_background : class_index == label) {
            detection->score = score;
            detection->label = class_index;
        }
    }
    detection->score *= task->objectness ? scores[0] : 1;
}

static np_detection read_detection(const box_table *table, size_t row, size_t label)
{
    np_detection detection = {row};
    score_detection(table, label, &detection);
    const float *coordinates = table->coordinates + row * table->coordinate_row_stride;
    for (size_t axis = 0; axis < 2; axis++) {
        float first = coordinates[axis * table->field_stride];
        float second = coordinates[(axis + 2) * table->field_stride];
        detection.low[axis] = table->task->corners ? first : first - second / 2;
        detection.high[axis] = table->task->corners ? second : first + second / 2;
    }
    return detection;
}

static void insert_detection(np_detections *list, const np_detection *item)
{
    if (list->count < NP_MAX_DETECTIONS) {
        list->items[list->count++] = *item;
        return;
    }
    np_detection *lowest = list->items;
    for (size_t i = 1; i < list->count; i++) {
        lowest = list->items[i].score < lowest->score ? &list->items[i] : lowest;
    }
    *lowest = item->score > lowest->score ? *item : *lowest;
}

static float compute_iou(const np_detection *a, const np_detection *b)
{
    float intersection = 1;
    float area_a = 1;
    float area_b = 1;
    bool is_equal = true; /* a box without an area still matches itself */
    for (int axis = 0; axis < 2; axis++) {
        intersection *=
            fmaxf(fminf(a->high[axis], b->high[axis]) - fmaxf(a->low[axis], b->low[axis]), 0);
        area_a *= a->high[axis] - a->low[axis];
        area_b *= b->high[axis] - b->low[axis];
        is_equal &= a->low[axis] == b->low[axis] && a->high[axis] == b->high[axis];
    }
    return is_equal ? 1 : intersection > 0 ? intersection / (area_a + area_b - intersection) : 0;
}

/* IoU is undefined for undecoded anchor offsets, so those overlap only within the same row. */
static float get_overlap(const np_output_task *task, const np_detection *a, const np_detection *b)
{
    if (a->label != b->label) {
        return 0;
    }
    return task->decoded ? compute_iou(a, b) : (float)(a->row == b->row);
}

double np_get_score_threshold(const np_output_task *task)
{
    return task->threshold > 0 ? task->threshold : NP_DETECTION_SCORE;
}

/* Includes the rows with half the threshold, so that scores near it are stable. */
static void list_candidates(const box_table *table, np_detections *list)
{
    list->count = 0;
    for (size_t row = 0; row < table->row_count; row++) {
        np_detection item = read_detection(table, row, NP_NONE);
        if (item.score >= np_get_score_threshold(table->task) / 2) {
            insert_detection(list, &item);
        }
    }
}

static bool is_matching_pair(const np_output_task *task, const np_detection *a,
                             const np_detection *b)
{
    return b->score >= np_get_score_threshold(task) / 2 && get_overlap(task, a, b) >= NP_MIN_IOU;
}

/* Returns the number of `queries` at or above the score threshold. */
static uint64_t match_candidates(np_output_quality *output, const np_detections *queries,
                                 const np_detections *others, const box_table *other_table)
{
    const np_output_task *task = &output->task;
    uint64_t confident_count = 0;
    for (const np_detection *item = queries->items; item < queries->items + queries->count;
         item++) {
        if (item->score < (float)np_get_score_threshold(task)) {
            continue;
        }
        bool is_matched = false;
        if (item->row < other_table->row_count) {
            np_detection same_row = read_detection(other_table, item->row, item->label);
            is_matched = is_matching_pair(task, item, &same_row);
        }
        for (size_t i = 0; i < others->count && !is_matched; i++) {
            is_matched = is_matching_pair(task, item, &others->items[i]);
        }
        if (2 * item->score - 1 >= NP_CLEAR_MARGIN) {
            output->clear.count++;
            output->clear.retained += is_matched;
        }
        confident_count++;
        output->boxes.matched += is_matched;
    }
    return confident_count;
}

static int compare_scores(const void *left, const void *right)
{
    const np_detection *a = left;
    const np_detection *b = right;
    return a->score != b->score ? (a->score < b->score ? 1 : -1)
                                : (a->row > b->row) - (a->row < b->row);
}

/* Applies the threshold and greedy non-maximum suppression within each class, in place. */
static void select_objects(const np_output_task *task, np_detections *list)
{
    qsort(list->items, list->count, sizeof *list->items, compare_scores);
    size_t kept_count = 0;
    for (size_t i = 0; i < list->count; i++) {
        bool is_kept = list->items[i].score >= (float)np_get_score_threshold(task);
        for (size_t k = 0; is_kept && !task->has_class_field && k < kept_count; k++) {
            is_kept = get_overlap(task, &list->items[k], &list->items[i]) <= NP_MIN_IOU;
        }
        list->items[kept_count] = list->items[i];
        kept_count += is_kept;
    }
    list->count = kept_count;
}

/* As in COCO's evaluation: by descending score, each target box takes the best free reference. */
static void pair_objects(const np_output_task *task, np_detections objects[2])
{
    select_objects(task, &objects[0]);
    select_objects(task, &objects[1]);
    for (np_detection *item = objects[1].items; item < objects[1].items + objects[1].count;
         item++) {
        np_detection *best = nullptr;
        float best_overlap = (float)NP_MIN_IOU;
        for (size_t i = 0; i < objects[0].count; i++) {
            float overlap = get_overlap(task, item, &objects[0].items[i]);
            if (!objects[0].items[i].is_matched && overlap >= best_overlap) {
                best = &objects[0].items[i];
                best_overlap = overlap;
            }
        }
        if (best) {
            best->is_matched = item->is_matched = true;
        }
    }
}

void np_match_objects(const np_output_task *task, const np_output_pair *pair, size_t image,
                      np_detections objects[2])
{
    for (size_t side = 0; side < 2; side++) {
        box_table table = get_box_table(task, pair, side, image);
        list_candidates(&table, &objects[side]);
    }
    pair_objects(task, objects);
}

static void add_score_energy(np_output_quality *output, const box_table tables[2])
{
    for (size_t row = 0; row < tables[0].row_count; row++) {
        for (size_t field = 0; field < tables[0].score_count; field++) {
            size_t i = row * tables[0].score_row_stride + field * tables[0].field_stride;
            double score = tables[0].scores[i];
            double error = tables[1].scores[i] - score;
            output->scores.signal += isfinite(error) ? score * score : 0;
            output->scores.noise += isfinite(error) ? error * error : 0;
        }
    }
}

void np_match_boxes(np_output_quality *output, const np_output_pair *pair)
{
    const np_output_task *task = &output->task;
    np_detections lists[2];
    for (size_t image = 0; image < count_images(pair->tensors[0]); image++) {
        box_table tables[2] = {get_box_table(task, pair, 0, image),
                               get_box_table(task, pair, 1, image)};
        list_candidates(&tables[0], &lists[0]);
        list_candidates(&tables[1], &lists[1]);
        output->boxes.expected += match_candidates(output, &lists[0], &lists[1], &tables[1]);
        output->boxes.actual += match_candidates(output, &lists[1], &lists[0], &tables[0]);
        pair_objects(task, lists);
        output->objects.expected += lists[0].count;
        output->objects.actual += lists[1].count;
        for (size_t i = 0; i < lists[0].count; i++) {
            output->objects.matched += lists[0].items[i].is_matched;
        }
        if (!task->has_class_field) {
            add_score_energy(output, tables);
        }
    }
}
