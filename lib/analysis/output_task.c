/* Infers the task of a graph output. */
#include "analysis/output_task.h"
#include "core/cleanup.h"

#include "kernels/axis_loop.h"
#include "kernels/metrics.h"
#include "ops/op.h"

#include <math.h>

constexpr int COORDINATES = 4;
constexpr int MIN_ROWS = 32;
constexpr int MIN_POSITIONS = 16;
constexpr int MAX_MAP_CLASSES = 256;
constexpr int MAX_LABELS = 1 << 16;
constexpr int MAX_ANCHOR_OFFSET = 16; /* larger coordinates are pixels */
constexpr double SUM_TOLERANCE = 1e-3;

static bool has_op_type(const nnpar_node *node, const char *types)
{
    return node && np_find_word(types, node->op_type) >= 0;
}

/* Returns the last upstream node that is not pure data movement. */
static const nnpar_node *find_compute_producer(const nnpar_value *value)
{
    while (np_node_type_has_flag(value->producer, NP_PRESERVES_TASK)) {
        value = value->producer->inputs[0];
    }
    return value->producer;
}

/* A Concat of only coordinates and class scores has no objectness field. Outer Concat nodes may
 * join the rows of several feature maps. */
static bool has_only_class_scores(const nnpar_node *concat)
{
    for (; has_op_type(concat, "Concat"); concat = find_compute_producer(concat->inputs[0])) {
        if (concat->input_count == 2 && concat->inputs[1] &&
            has_op_type(find_compute_producer(concat->inputs[1]), "Sigmoid Softmax")) {
            return true;
        }
    }
    return false;
}

/* A detector has more rows than fields. */
static int get_field_axis(const nnpar_tensor *sample)
{
    const np_shape *shape = &sample->shape;
    return shape->rank == 3 && shape->dims[1] >= shape->dims[2] ? 2 : 1;
}

/* Rows are boxes if all but their first four fields are probabilities. */
static np_output_task infer_box_task(const nnpar_node *concat, const nnpar_tensor *sample, int axis)
{
    np_lines lines = np_get_axis_lines(&sample->shape, axis, axis + 1);
    if (lines.length <= COORDINATES) {
        return (np_output_task){NP_TASK_VALUES};
    }
    const float *x = sample->data;
    size_t inner = (size_t)lines.inner;
    bool ordered = true;
    float max_coordinate = 0;
    for (size_t i = 0; i < sample->count; i++) {
        size_t field = i / inner % (size_t)lines.length;
        if (field >= COORDINATES && !(x[i] >= 0 && x[i] <= 1)) {
            return (np_output_task){NP_TASK_VALUES};
        }
        ordered &= field >= 2 || x[i] <= x[i + 2 * inner];
        max_coordinate = field < COORDINATES ? fmaxf(max_coordinate, fabsf(x[i])) : max_coordinate;
    }
    return (np_output_task){NP_TASK_BOXES, axis,
                            .decoded = ordered || max_coordinate > (float)MAX_ANCHOR_OFFSET,
                            .corners = ordered,
                            .objectness = lines.inner == 1 && lines.length > COORDINATES + 1 &&
                                          !has_only_class_scores(concat)};
}

static np_output_task create_label_task(np_task_kind kind, const nnpar_tensor *sample)
{
    return (np_output_task){kind, -1, sample->dtype == NNPAR_BOOL ? 2 : MAX_LABELS};
}

static np_output_task infer_label_task(const nnpar_node *producer, const nnpar_tensor *sample)
{
    if (!np_node_type_has_flag(producer, NP_ARG_REDUCTION) && sample->dtype != NNPAR_BOOL) {
        return (np_output_task){NP_TASK_VALUES};
    }
    return create_label_task(sample->count < MIN_POSITIONS ? NP_TASK_CLASSES : NP_TASK_CLASS_MAP,
                             sample);
}

bool np_has_unit_sums(const nnpar_tensor *sample, int axis)
{
    np_lines lines = np_get_axis_lines(&sample->shape, axis, axis + 1);
    size_t stride = (size_t)lines.inner;
    size_t block_size = (size_t)lines.length * stride;
    const float *x = sample->data;
    for (size_t offset = 0; offset < sample->count; offset += block_size) {
        for (size_t first = offset; first < offset + stride; first++) {
            double sum = 0;
            for (size_t i = 0; i < block_size; i += stride) {
                sum += x[first + i];
            }
            if (fabs(sum - 1) > SUM_TOLERANCE) {
                return false;
            }
        }
    }
    return lines.length > 1;
}

/* The gradient of a softmax loss sums to zero, so logits stay centered; after a Relu, the highest
 * still stands out, and a sigmoid loss makes most logits negative. Regressed values, such as
 * coordinates, have none of these properties. */
static bool resembles_logits(const nnpar_tensor *sample)
{
    np_range range = np_measure_range(sample);
    const float *x = sample->data;
    double energy = 0;
    for (size_t i = 0; i < sample->count; i++) {
        energy += isfinite(x[i]) ? (x[i] - range.mean) * (x[i] - range.mean) : 0;
    }
    double deviation = sqrt(energy / (double)sample->count);
    return range.mean <= deviation || range.max - range.mean >= fabs(range.mean) + deviation;
}

/* Whether an operand of `node` is a graph input, possibly resized, as in the skip connection of a
 * super-resolution or denoising model. */
static bool adds_graph_input(const nnpar_node *node)
{
    for (size_t i = 0; has_op_type(node, "Add Sub") && i < node->input_count; i++) {
        const nnpar_value *value = node->inputs[i];
        while (value && np_node_type_has_flag(value->producer, NP_PRESERVES_TASK)) {
            value = value->producer->inputs[0];
        }
        if (value && value->role == NP_INPUT) {
            return true;
        }
    }
    return false;
}

/* Three channels are colors, not logits, if they are bounded, upsampled by a pixel shuffle, or a
 * residual on the input. */
static bool is_color_image(const nnpar_node *producer, int64_t channel_count)
{
    return channel_count == 3 &&
           (has_op_type(producer, "Clip Tanh DepthToSpace") || adds_graph_input(producer));
}

static np_output_task infer_score_task(const nnpar_node *producer, const nnpar_tensor *sample)
{
    const np_shape *shape = &sample->shape;
    bool normalized = np_node_type_has_flag(producer, NP_NORMALIZES_SCORES);
    int last = shape->rank - 1;
    int axis = shape->rank == 3 || shape->dims[last] < shape->dims[1] ? last : 1;
    if (np_shape_multiply_dims(shape, 2, shape->rank) == 1) {
        bool is_classifier = normalized || resembles_logits(sample);
        return (np_output_task){is_classifier ? NP_TASK_CLASSES : NP_TASK_VALUES, 1,
                                (size_t)shape->dims[1]};
    }
    for (int other = 1; normalized && other <= last && !np_has_unit_sums(sample, axis); other++) {
        axis = np_has_unit_sums(sample, other) ? other : axis;
    }
    /* A tensor with many channels and few positions is a feature map. */
    int64_t classes = shape->dims[axis];
    int64_t positions = np_shape_multiply_dims(shape, 1, shape->rank) / classes;
    bool is_map = shape->rank > 3 && classes <= MAX_MAP_CLASSES &&
                  positions >= NP_MAX(MIN_POSITIONS, 4 * classes) &&
                  !is_color_image(producer, classes);
    return (np_output_task){normalized || is_map ? NP_TASK_CLASS_MAP : NP_TASK_VALUES, axis,
                            (size_t)classes};
}

static np_output_task infer_task(const nnpar_value *output, const nnpar_tensor *sample)
{
    const nnpar_node *producer = find_compute_producer(output);
    np_output_task task = {NP_TASK_VALUES};
    if (np_node_type_has_flag(producer, NP_ARG_REDUCTION) || sample->dtype != NNPAR_FLOAT32) {
        return infer_label_task(producer, sample);
    }
    if (sample->shape.rank < 2 || sample->count == 0) {
        return task;
    }
    if (has_op_type(producer, "Concat")) {
        bool has_rows =
            sample->shape.rank == 3 && sample->shape.dims[3 - get_field_axis(sample)] >= MIN_ROWS;
        return has_rows ? infer_box_task(producer, sample, get_field_axis(sample)) : task;
    }
    task = infer_score_task(producer, sample);
    bool is_vector = np_shape_multiply_dims(&sample->shape, 2, sample->shape.rank) == 1;
    task.kind =
        is_vector && np_find_ignore_case(output->name, "logit") ? NP_TASK_CLASSES : task.kind;
    if (has_op_type(producer, "Sigmoid") && (is_vector || task.kind == NP_TASK_CLASS_MAP)) {
        return (np_output_task){is_vector ? NP_TASK_CLASSES : NP_TASK_CLASS_MAP,
                                -1,
                                2,
                                .is_probability = true,
                                .is_mask = true,
                                .is_multi_label = is_vector && sample->shape.dims[1] > 1,
                                .threshold = 0.5};
    }
    return task.kind != NP_TASK_VALUES && task.class_count > 1 ? task
                                                               : (np_output_task){NP_TASK_VALUES};
}

static bool has_offset(const np_shape *shape)
{
    return shape->rank > 2 && np_shape_multiply_dims(shape, 2, shape->rank) >= MIN_POSITIONS;
}

np_output_task np_infer_output_task(const nnpar_value *output, const nnpar_tensor *sample)
{
    np_output_task task = infer_task(output, sample);
    task.has_offset = has_offset(&sample->shape);
    return task;
}

bool np_holds_final_detections(const nnpar_tensor *sample)
{
    constexpr size_t FIELD_COUNT = COORDINATES + 2;
    const np_shape *shape = &sample->shape;
    bool is_match = sample->dtype == NNPAR_FLOAT32 && (shape->rank == 2 || shape->rank == 3) &&
                    shape->dims[shape->rank - 1] == (int64_t)FIELD_COUNT;
    for (size_t i = 0; is_match && i < sample->count; i += FIELD_COUNT) {
        const float *row = (const float *)sample->data + i;
        bool is_padding = row[4] <= 0;
        is_match = is_padding || (row[0] <= row[2] && row[1] <= row[3] && row[4] <= 1 &&
                                  row[5] == floorf(row[5]));
    }
    return is_match;
}

static np_output_task fit_box_task(const nnpar_node *producer, const nnpar_tensor *sample)
{
    int rank = sample->shape.rank;
    if (np_holds_final_detections(sample)) {
        return (np_output_task){NP_TASK_BOXES, rank - 1, .decoded = true, .corners = true,
                                .has_class_field = true};
    }
    np_output_task task = {NP_TASK_VALUES};
    if (rank == 2 || rank == 3) {
        task = infer_box_task(producer, sample, get_field_axis(sample));
    }
    return task.kind == NP_TASK_VALUES && rank == 3
               ? infer_box_task(producer, sample, 3 - get_field_axis(sample))
               : task;
}

/* The axis of the classes, or of an embedding's features. */
static int find_vector_axis(const nnpar_node *producer, const nnpar_tensor *sample,
                            np_task_kind kind)
{
    const np_shape *shape = &sample->shape;
    if (shape->rank == 1 || (shape->rank == 3 && kind == NP_TASK_CLASS_MAP && shape->dims[0] > 1)) {
        return shape->rank == 3 && shape->dims[2] < shape->dims[0] ? 2 : 0;
    }
    if (shape->rank == 3 && kind == NP_TASK_CLASS_MAP) {
        return get_field_axis(sample);
    }
    if (kind == NP_TASK_EMBEDDING && shape->rank > 3) {
        return 1;
    }
    return infer_score_task(producer, sample).axis;
}

static np_output_task fit_task(const nnpar_node *producer, const nnpar_tensor *sample,
                               np_task_kind kind)
{
    bool has_classes = kind == NP_TASK_CLASSES || kind == NP_TASK_CLASS_MAP;
    if (sample->dtype != NNPAR_FLOAT32 || np_node_type_has_flag(producer, NP_ARG_REDUCTION)) {
        return has_classes ? create_label_task(kind, sample) : (np_output_task){NP_TASK_VALUES};
    }
    if (kind == NP_TASK_BOXES) {
        return fit_box_task(producer, sample);
    }
    if (kind == NP_TASK_VALUES || sample->shape.rank == 0 || sample->count == 0) {
        return (np_output_task){NP_TASK_VALUES};
    }
    int axis = find_vector_axis(producer, sample, kind);
    size_t length = (size_t)sample->shape.dims[axis];
    if (has_classes && length == 1) {
        return (np_output_task){kind, -1, 2, .is_mask = true};
    }
    return (np_output_task){kind, axis, has_classes ? length : 0};
}

np_output_task np_fit_output_task(const nnpar_value *output, const nnpar_tensor *sample,
                                  np_task_kind kind)
{
    np_output_task task = fit_task(find_compute_producer(output), sample, kind);
    task.has_offset = kind != NP_TASK_EMBEDDING && has_offset(&sample->shape);
    return task;
}

static bool has_unit_norms(const nnpar_tensor *sample)
{
    size_t length = (size_t)sample->shape.dims[sample->shape.rank - 1];
    const float *x = sample->data;
    for (size_t offset = 0; offset < sample->count; offset += length) {
        double energy = 0;
        for (size_t i = offset; i < offset + length; i++) {
            energy += (double)x[i] * x[i];
        }
        if (!(fabs(energy - 1) <= SUM_TOLERANCE)) {
            return false;
        }
    }
    return true;
}

/* Skips the scale and the bias of a normalization that was exported as separate operators. */
static const nnpar_node *skip_affine_nodes(const nnpar_node *node)
{
    while (has_op_type(node, "Add Mul") && node->input_count == 2 && node->inputs[0] &&
           node->inputs[1] && !node->inputs[0]->producer != !node->inputs[1]->producer) {
        node = find_compute_producer(node->inputs[node->inputs[0]->producer ? 0 : 1]);
    }
    return node;
}

/* Class scores come from a linear layer, and features from a normalization or a mean. */
static bool has_embedding_producer(const nnpar_node *producer)
{
    const nnpar_node *node = skip_affine_nodes(producer);
    if (has_op_type(node, "Div")) {
        return node->input_count == 2 && node->inputs[1] && node->inputs[1]->producer &&
               !has_op_type(node->inputs[1]->producer, "Constant") &&
               !has_op_type(node->inputs[0]->producer, "Exp");
    }
    if (has_op_type(node, "ReduceMean GlobalAveragePool Gather") && node->inputs[0]) {
        node = find_compute_producer(node->inputs[0]);
        node = has_op_type(node, "Relu") ? find_compute_producer(node->inputs[0]) : node;
        bool is_residual_sum = has_op_type(node, "Add") && skip_affine_nodes(node) == node;
        return is_residual_sum || has_op_type(node, "LayerNormalization");
    }
    return has_op_type(node, "LayerNormalization RMSNormalization SimplifiedLayerNormalization "
                             "SkipLayerNormalization LpNormalization");
}

bool np_resembles_embedding(const nnpar_value *output, const nnpar_tensor *sample)
{
    constexpr int MIN_FEATURES = 32;
    static const char *const name_parts[] = {"embed", "hidden_state", "pooler", "feature"};
    const nnpar_node *producer = find_compute_producer(output);
    const np_shape *shape = &sample->shape;
    bool is_vector = shape->rank > 1 && np_shape_multiply_dims(shape, 2, shape->rank) == 1;
    if (sample->dtype != NNPAR_FLOAT32 || sample->count == 0 || !(is_vector || shape->rank == 3) ||
        shape->dims[is_vector ? 1 : 2] < MIN_FEATURES ||
        has_op_type(producer, "Softmax LogSoftmax Sigmoid Concat") ||
        np_find_ignore_case(output->name, "logit")) {
        return false;
    }
    for (size_t i = 0; i < NP_COUNT(name_parts); i++) {
        if (np_find_ignore_case(output->name, name_parts[i])) {
            return true;
        }
    }
    return has_embedding_producer(producer) || has_unit_norms(sample);
}

nnpar_status np_has_probability_producer(nnpar_context *ctx, const nnpar_graph *graph,
                                         const nnpar_value *output, bool *out)
{
    NP_AUTO_FREE bool *is_source = nullptr;
    NP_NEW(ctx, is_source, graph->value_count);
    is_source[output->index] = true;
    *out = output->producer;
    for (size_t n = graph->node_count; *out && n-- > 0;) {
        const nnpar_node *node = graph->nodes[n];
        bool is_needed = false;
        for (size_t i = 0; i < node->output_count; i++) {
            is_needed |= node->outputs[i] && is_source[node->outputs[i]->index];
        }
        if (!is_needed || has_op_type(node, "Softmax Sigmoid HardSigmoid")) {
            continue;
        }
        *out = np_node_type_has_flag(node, NP_PRESERVES_TASK) ||
               np_node_type_has_flag(node, NP_DATA_MOVEMENT);
        size_t data_input_count = has_op_type(node, "Concat") ? node->input_count : 1;
        for (size_t i = 0; *out && i < data_input_count; i++) {
            *out = node->inputs[i] && node->inputs[i]->producer;
            if (*out) {
                is_source[node->inputs[i]->index] = true;
            }
        }
    }
    return NNPAR_OK;
}

bool np_holds_probabilities(const nnpar_tensor *sample, bool has_probability_producer)
{
    if (sample->dtype != NNPAR_FLOAT32) {
        return false;
    }
    const float *x = sample->data;
    for (size_t i = 0; i < sample->count; i++) {
        if (x[i] < 0 || x[i] > 1) {
            return false;
        }
    }
    bool is_probability = has_probability_producer;
    for (int axis = 0; !is_probability && axis < sample->shape.rank; axis++) {
        is_probability = np_has_unit_sums(sample, axis);
    }
    return is_probability;
}

nnpar_status np_find_selector(nnpar_context *ctx, const nnpar_graph *graph,
                              const nnpar_value *output, const nnpar_node **out)
{
    NP_AUTO_FREE bool *feeds = nullptr;
    NP_NEW(ctx, feeds, graph->value_count);
    feeds[output->index] = true;
    *out = nullptr;
    for (size_t n = graph->node_count; n-- > 0;) {
        const nnpar_node *node = graph->nodes[n];
        bool needed = false;
        for (size_t i = 0; i < node->output_count; i++) {
            needed |= node->outputs[i] && feeds[node->outputs[i]->index];
        }
        for (size_t i = 0; i < node->read_count && needed; i++) {
            if (node->inputs[i]) {
                feeds[node->inputs[i]->index] = true;
            }
        }
        *out = needed && np_node_type_has_flag(node, NP_FILTERS_DETECTIONS) ? node : *out;
    }
    return NNPAR_OK;
}
