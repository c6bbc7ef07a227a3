/* Reads the traits that identify the subgraph pattern of a node. */
#include "targets/neighbors.h"
#include "targets/traits.h"

#include <math.h>

constexpr int LAYER_NORM_LENGTH = 5; /* node count from the Sub to the Div */

static bool is_gelu_erf(const nnpar_node *node)
{
    const nnpar_node *before = np_get_input_producer(node, 0);
    return np_node_is_op(node, "Erf") &&
           (np_node_is_op(before, "Div") || np_node_is_op(before, "Mul")) &&
           np_find_consumer_of_type(np_find_consumer_of_type(node, "Add"), "Mul");
}

/* x - ReduceMean(x) over the last axis, which is then divided. */
static bool is_mean_subtraction(const np_analysis *analysis, const nnpar_node *node)
{
    const nnpar_node *mean = np_get_input_producer(node, 1);
    if (!np_node_is_op(node, "Sub") || !np_node_is_op(mean, "ReduceMean") ||
        nnpar_node_input(mean, 0) != node->inputs[0] || !node->inputs[0] ||
        !np_find_consumer_of_type(node, "Div")) {
        return false;
    }
    np_shape reduced = analysis->values[node->inputs[0]->index].shape;
    if (reduced.rank > 0) {
        reduced.dims[reduced.rank - 1] = 1;
    }
    return np_are_shapes_equal(&reduced, &analysis->values[node->inputs[1]->index].shape);
}

static bool is_in_layer_norm(const np_analysis *analysis, const nnpar_node *node)
{
    if (np_node_is_op(node, "ReduceMean") &&
        is_mean_subtraction(analysis, np_find_consumer_of_type(node, "Sub"))) {
        return true;
    }
    for (int step = 0; node && step < LAYER_NORM_LENGTH; step++) {
        if (is_mean_subtraction(analysis, node)) {
            return true;
        }
        if (np_find_word("Pow ReduceMean Add Sqrt Div", node->op_type) < 0 ||
            (step > 0 && np_node_is_op(node, "Div"))) {
            return false;
        }
        node = np_get_input_producer(node, 0);
    }
    return false;
}

/* Channel shuffles, pixel shuffles and attention heads all join a Reshape to a Transpose. */
static bool is_shuffle(const nnpar_node *node)
{
    const char *partner = np_node_is_op(node, "Transpose") ? "Reshape" : "Transpose";
    return (np_node_is_op(node, "Transpose") || np_node_is_op(node, "Reshape")) &&
           (np_node_is_op(np_get_input_producer(node, 0), partner) ||
            np_find_consumer_of_type(node, partner));
}

void np_read_pattern(np_subject *s, int, np_trait_value *out)
{
    if (is_gelu_erf(s->node) ||
        (np_node_is_op(s->node, "Div") && is_gelu_erf(np_find_consumer_of_type(s->node, "Erf")))) {
        out->word = "gelu";
    } else if (is_in_layer_norm(s->analysis, s->node)) {
        out->word = "layer-norm";
    } else {
        out->word = is_shuffle(s->node) ? "shuffle" : "none";
    }
}

static bool splits_channels(const np_shape *merged, const np_shape *split)
{
    bool matches =
        merged->rank >= 3 && split->rank == merged->rank + 1 && merged->dims[0] == split->dims[0];
    for (int axis = 2; matches && axis < merged->rank; axis++) {
        matches = merged->dims[axis] == split->dims[axis + 1];
    }
    return matches;
}

/* Whether a node only splits the channel axis in two, or merges those two axes. */
void np_read_regroups(np_subject *s, int selector, np_trait_value *out)
{
    const np_value_info *x = np_get_subject_value_info(s, selector);
    const np_value_info *y = np_get_subject_value_info(s, NP_FIRST_OUTPUT);
    if (x && y && np_shape_is_known(&x->shape) && np_shape_is_known(&y->shape)) {
        out->word = np_format_yes_no(splits_channels(&x->shape, &y->shape) ||
                                     splits_channels(&y->shape, &x->shape));
    }
}

static bool is_spatial_flatten(const np_shape *image, const np_shape *rows)
{
    return image->rank == 4 && rows->rank == 3 && image->dims[0] == rows->dims[0] &&
           image->dims[1] == rows->dims[1];
}

void np_read_reshape(np_subject *s, int selector, np_trait_value *out)
{
    const np_value_info *x = np_get_subject_value_info(s, selector);
    const np_value_info *y = np_get_subject_value_info(s, NP_FIRST_OUTPUT);
    if (!x || !y || !np_shape_is_known(&x->shape) || !np_shape_is_known(&y->shape)) {
        return;
    }
    np_shape before = np_shape_squeeze(&x->shape);
    np_shape after = np_shape_squeeze(&y->shape);
    if (np_are_shapes_equal(&before, &after)) {
        out->word = "unit";
    } else if (y->shape.rank == 2 && y->shape.dims[0] == x->shape.dims[0]) {
        out->word = "flatten";
    } else if (is_spatial_flatten(&x->shape, &y->shape) ||
               is_spatial_flatten(&y->shape, &x->shape)) {
        out->word = "merge";
    } else {
        out->word = is_shuffle(s->node) ? "shuffle" : "other";
    }
}

static bool is_roll(const nnpar_tensor *indices)
{
    int64_t count = (int64_t)indices->count;
    for (size_t i = 1; i < indices->count; i++) {
        int64_t previous = np_tensor_get_int(indices, i - 1) % count;
        if ((np_tensor_get_int(indices, i) % count - previous - 1) % count != 0) {
            return false;
        }
    }
    return count > 1 && np_tensor_get_int(indices, 0) != 0;
}

void np_read_indices(np_subject *s, int, np_trait_value *out)
{
    const np_value_info *info = np_get_subject_value_info(s, 1);
    const nnpar_tensor *indices = np_get_known_value(info);
    if (!info || !np_node_is_op(s->node, "Gather")) {
        return;
    }
    if (!indices) {
        out->word = info->origin == NP_FROM_DATA ? "variable" : "constant";
    } else if (indices->count == 1) {
        out->word = "single";
    } else {
        out->word = is_roll(indices) ? "roll" : "constant";
    }
}

/* Whether the indices of a Gather are constants that one Slice can select. */
void np_read_consecutive(np_subject *s, int, np_trait_value *out)
{
    if (!np_node_is_op(s->node, "Gather")) {
        return;
    }
    const nnpar_tensor *indices = np_get_known_value(np_get_subject_value_info(s, 1));
    bool is_consecutive = indices && indices->shape.rank <= 1;
    for (size_t i = 1; is_consecutive && i < indices->count; i++) {
        int64_t index = np_tensor_get_int(indices, i);
        is_consecutive =
            index != 0 && index != INT64_MIN && index - 1 == np_tensor_get_int(indices, i - 1);
    }
    out->word = np_format_yes_no(is_consecutive);
}

/* Returns an index into `words` of np_read_broadcast(). */
static int classify_broadcast(const np_shape *x, const np_shape *y)
{
    int64_t count = np_shape_count_elements(x);
    int channel_axis = x->rank - y->rank + 1;
    if (count == np_shape_count_elements(y) || count == 1) {
        return count != np_shape_count_elements(y);
    }
    return y->rank >= 2 && channel_axis >= 0 && x->dims[channel_axis] == count ? 2 : 3;
}

/* Reads the most general way in which an elementwise node repeats an operand. */
void np_read_broadcast(np_subject *s, int, np_trait_value *out)
{
    static const char *const words[] = {"none", "scalar", "channel", "other"};
    const np_value_info *y = np_get_subject_value_info(s, NP_FIRST_OUTPUT);
    if (!y || !np_node_has_flag(s->node, NP_ELEMENTWISE) || np_node_has_flag(s->node, NP_UNARY) ||
        s->node->input_count < 2 || !np_shape_is_known(&y->shape)) {
        return;
    }
    int level = 0;
    for (int i = 0; i < (int)s->node->input_count; i++) {
        const np_value_info *x = np_get_subject_value_info(s, i);
        level = x ? NP_MAX(level, classify_broadcast(&x->shape, &y->shape)) : level;
    }
    out->word = words[level];
}

/* Reads the longest axis that two operands of different shapes share. Images of equal rank, and a
 * bias along the last axis, are unambiguous to a parser and are skipped. */
void np_read_long_axis(np_subject *s, int selector, np_trait_value *out)
{
    const np_value_info *a = np_get_subject_value_info(s, selector);
    const np_value_info *b = np_get_subject_value_info(s, selector + 1);
    if (!a || !b || np_are_shapes_equal(&a->shape, &b->shape) ||
        NP_MAX(a->shape.rank, b->shape.rank) > 3) {
        return;
    }
    int shared = NP_MIN(a->shape.rank, b->shape.rank);
    const np_value_info *lower = a->shape.rank < b->shape.rank ? a : b;
    int64_t longest = -1;
    for (int back = 1; back <= shared && (shared > 1 || lower->origin == NP_FROM_DATA); back++) {
        int64_t dim = a->shape.dims[a->shape.rank - back];
        longest = dim == b->shape.dims[b->shape.rank - back] ? NP_MAX(longest, dim) : longest;
    }
    np_add_trait_dim(out, longest);
}

/* Returns the RMS of a Conv's weights over `count` input channels from `first`. */
static double get_weight_rms(const nnpar_tensor *weights, int64_t first, int64_t count)
{
    const np_shape *shape = &weights->shape;
    int64_t taps = np_shape_multiply_dims(shape, 2, shape->rank);
    double sum = 0;
    for (int64_t row = 0; row < shape->dims[0]; row++) {
        for (int64_t i = 0; i < count * taps; i++) {
            double weight =
                np_tensor_get_double(weights, (size_t)((row * shape->dims[1] + first) * taps + i));
            sum += weight * weight;
        }
    }
    return sum > 0 ? sqrt(sum / (double)(shape->dims[0] * count * taps)) : 0;
}

/* Reads the ratio of max to min weight RMS over the branches of a Concat that feeds a Conv. Small
 * weights imply large activations, which a static check cannot otherwise detect. */
void np_read_weight_spread(np_subject *s, int, np_trait_value *out)
{
    const nnpar_node *conv =
        np_node_is_op(s->node, "Concat") ? np_find_consumer_of_type(s->node, "Conv") : nullptr;
    const nnpar_value *operand = conv ? nnpar_node_input(conv, 1) : nullptr;
    const nnpar_tensor *weights =
        operand ? np_get_known_value(&s->analysis->values[operand->index]) : nullptr;
    double min_rms = INFINITY;
    double max_rms = 0;
    int64_t first = 0;
    for (int i = 0; weights && weights->shape.rank > 2 && i < (int)s->node->input_count; i++) {
        const np_value_info *branch = np_get_subject_value_info(s, i);
        int64_t channels = branch && branch->shape.rank > 2 ? branch->shape.dims[1] : -1;
        if (channels < 0 || first + channels > weights->shape.dims[1]) {
            return;
        }
        double rms = get_weight_rms(weights, first, channels);
        min_rms = rms > 0 ? fmin(min_rms, rms) : min_rms;
        max_rms = fmax(max_rms, rms);
        first += channels;
    }
    if (max_rms > 0) {
        np_add_trait_number(out, round(max_rms / min_rms));
    }
}
