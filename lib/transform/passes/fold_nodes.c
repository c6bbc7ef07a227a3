/* Eliminates no-op nodes, and makes shape operands constant despite dynamic dimensions. */
#include "transform/passes/fold.h"

#include <string.h>

static bool is_same_dim(int64_t a, int64_t b)
{
    return a == b && (np_dim_is_known(a) || np_dim_get_symbol(a) != 0);
}

static bool has_same_type_and_shape(const np_value_info *a, const np_value_info *b)
{
    bool same = a->dtype == b->dtype && a->shape.rank == b->shape.rank;
    for (int axis = 0; same && axis < a->shape.rank; axis++) {
        same = is_same_dim(a->shape.dims[axis], b->shape.dims[axis]);
    }
    return same;
}

/* Whether `value` is omitted, or is a constant whose elements all equal `number`. */
static bool is_filled_with(const np_fold_state *folding, const nnpar_value *value, double number)
{
    if (!value) {
        return true;
    }
    const nnpar_tensor *tensor = np_get_known_value(np_folding_get_info(folding, value));
    bool is_filled = tensor && !folding->kept[value->index];
    for (size_t i = 0; is_filled && i < tensor->count; i++) {
        is_filled = np_tensor_get_double(tensor, i) == number;
    }
    return is_filled;
}

/* Whether the attribute exists and its element i equals i * step. */
static bool is_arithmetic_sequence(const nnpar_attribute *attribute, int64_t step)
{
    bool matches = attribute != nullptr;
    for (size_t i = 0; matches && i < attribute->count; i++) {
        matches = attribute->ints[i] == (int64_t)i * step;
    }
    return matches;
}

/* These are no-ops if the output has the dtype and shape of `data` and `operand` equals `neutral`.
 */
static const struct {
    const char *op_types;
    size_t data;
    size_t operand;
    double neutral;
} no_op_patterns[] = {
    {"Slice", 0, 4, 1}, {"Dropout", 0, 2, 0},     {"Add Sub", 0, 1, 0},
    {"Add", 1, 0, 0},   {"Mul Div Pow", 0, 1, 1}, {"Mul", 1, 0, 1},
};

static const nnpar_value *match_no_op_pattern(const np_fold_state *folding, const nnpar_node *node)
{
    const np_value_info *result = np_folding_get_info(folding, node->outputs[0]);
    const nnpar_value *first_input = nnpar_node_input(node, 0);
    if (first_input && np_node_type_has_flag(node, NP_IDENTITY_IF_SAME_SHAPE) &&
        has_same_type_and_shape(np_folding_get_info(folding, first_input), result)) {
        return first_input;
    }
    for (size_t i = 0; i < NP_COUNT(no_op_patterns); i++) {
        const nnpar_value *data = nnpar_node_input(node, no_op_patterns[i].data);
        if (data && np_find_word(no_op_patterns[i].op_types, node->op_type) >= 0 &&
            has_same_type_and_shape(np_folding_get_info(folding, data), result) &&
            is_filled_with(folding, nnpar_node_input(node, no_op_patterns[i].operand),
                           no_op_patterns[i].neutral)) {
            return data;
        }
    }
    return nullptr;
}

const nnpar_value *np_find_passthrough_input(const np_fold_state *folding, const nnpar_node *node)
{
    if (!np_is_default_domain(node->domain) || node->function || node->output_count == 0 ||
        !node->outputs[0]) {
        return nullptr;
    }
    for (size_t i = 1; i < node->output_count; i++) {
        if (node->outputs[i] && (node->outputs[i]->consumer_count || node->outputs[i]->is_output)) {
            return nullptr;
        }
    }
    bool is_no_op = np_node_type_has_flag(node, NP_IDENTITY_IF_ONE_INPUT) && node->input_count == 1;
    if (np_node_is_op(node, "Transpose")) {
        is_no_op = is_arithmetic_sequence(nnpar_node_find_attribute(node, "perm"), 1);
    } else if (np_node_is_op(node, "Pad")) {
        is_no_op = nnpar_node_input(node, 1)
                       ? is_filled_with(folding, node->inputs[1], 0)
                       : is_arithmetic_sequence(nnpar_node_find_attribute(node, "pads"), 0);
    }
    return is_no_op ? node->inputs[0] : match_no_op_pattern(folding, node);
}

/* A shape operand whose elements are constants or unknown dimensions. */
typedef struct {
    int count;
    int64_t numbers[NNPAR_MAX_RANK];
    int64_t unknowns[NNPAR_MAX_RANK]; /* 0 where the number is known */
} partial_list;

static bool read_partial_list(const np_fold_state *folding, const nnpar_value *value,
                              partial_list *list)
{
    const np_value_info *info = value ? np_folding_get_info(folding, value) : nullptr;
    if (!info || !info->unknowns || info->shape.rank != 1 || info->value->count > NNPAR_MAX_RANK) {
        return false;
    }
    list->count = (int)info->value->count;
    for (size_t i = 0; i < info->value->count; i++) {
        list->numbers[i] = np_tensor_get_int(info->value, i);
        list->unknowns[i] = np_tensor_get_int(info->unknowns, i);
    }
    return true;
}

static void set_operand(np_fold_state *folding, np_pending_node *pending, const partial_list *list)
{
    pending->inputs[1] = np_add_ints(&folding->rw, np_node_get_label(pending->source),
                                     list->numbers, (size_t)list->count);
}

/* Replaces an unknown element by 0 if it equals the input dimension, and at most one by -1. A -1
 * cannot be inferred next to a zero-size dimension, which a data-dependent one may be. */
static void fold_reshape_shape(np_fold_state *folding, np_pending_node *pending, const np_shape *x,
                               partial_list *list)
{
    int unknown_count = 0;
    for (int i = 0; i < list->count; i++) {
        unknown_count += list->unknowns[i] || list->numbers[i] < 0;
        if (!list->unknowns[i] && list->numbers[i] == 0) {
            return;
        }
    }
    int inferred_count = 0;
    bool may_be_empty = false;
    for (int i = 0; i < list->count; i++) {
        if (list->unknowns[i]) {
            bool copies =
                unknown_count > 1 && i < x->rank && is_same_dim(x->dims[i], list->unknowns[i]);
            list->numbers[i] = copies ? 0 : -1;
            may_be_empty |= copies && np_dim_is_data_dependent(list->unknowns[i]);
        }
        inferred_count += list->numbers[i] < 0;
    }
    if (inferred_count <= (may_be_empty ? 0 : 1)) {
        np_remove_attribute(pending, "allowzero");
        set_operand(folding, pending, list);
    }
}

/* An element that equals the input dimension can be replaced by 1. */
static void fold_expand_shape(np_fold_state *folding, np_pending_node *pending, const np_shape *x,
                              partial_list *list)
{
    for (int i = 0; i < list->count; i++) {
        int axis = i + x->rank - list->count;
        if (list->unknowns[i] && (axis < 0 || !is_same_dim(x->dims[axis], list->unknowns[i]))) {
            return;
        }
        list->numbers[i] = list->unknowns[i] ? 1 : list->numbers[i];
    }
    set_operand(folding, pending, list);
}

/* Sizes that are integer multiples of the input dimensions are equivalent to scales. */
static void fold_resize_sizes(np_fold_state *folding, np_pending_node *pending, const np_shape *x,
                              const partial_list *list)
{
    if (list->count != x->rank || nnpar_node_find_attribute(pending->source, "axes") ||
        nnpar_node_find_attribute(pending->source, "keep_aspect_ratio_policy")) {
        return;
    }
    const nnpar_attribute *mode =
        nnpar_node_find_attribute(pending->source, "coordinate_transformation_mode");
    if (mode && strcmp((const char *)mode->strings[0].data, "tf_crop_and_resize") == 0) {
        return;
    }
    float scales[NNPAR_MAX_RANK];
    for (int i = 0; i < list->count; i++) {
        bool is_multiple = list->unknowns[i] ? is_same_dim(x->dims[i], list->unknowns[i])
                                             : x->dims[i] > 0 && list->numbers[i] > 0 &&
                                                   list->numbers[i] % x->dims[i] == 0;
        if (!is_multiple) {
            return;
        }
        int64_t factor = list->unknowns[i] ? 1 : list->numbers[i] / x->dims[i];
        scales[i] = (float)factor;
    }
    pending->inputs[2] = np_add_floats(&folding->rw, np_node_get_label(pending->source), scales,
                                       (size_t)list->count);
    pending->input_count = 3;
}

void np_fold_shape_operand(np_fold_state *folding, np_pending_node *pending)
{
    const nnpar_node *node = pending->source;
    bool resizes = np_node_is_op(node, "Resize");
    partial_list list = {0};
    if (!read_partial_list(folding, nnpar_node_input(node, resizes ? 3 : 1), &list) ||
        !node->inputs[0]) {
        return;
    }
    const np_shape *x = &np_folding_get_info(folding, node->inputs[0])->shape;
    if (resizes) {
        fold_resize_sizes(folding, pending, x, &list);
    } else if (np_node_is_op(node, "Reshape")) {
        fold_reshape_shape(folding, pending, x, &list);
    } else if (np_node_is_op(node, "Expand")) {
        fold_expand_shape(folding, pending, x, &list);
    }
}
