/* Converts the nodes that an edit adds from opset 18 to the model's opset. */
#include "faults/emit.h"

#include <string.h>

#define REDUCTIONS                                                                              \
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd " \
    "ReduceSumSquare"

/* Operands that are attributes before opset `since`, from the last input to the first. */
static const struct {
    const char *op_types;
    size_t input;
    const char *attribute;
    int64_t since;
} moved_operands[] = {
    {"Clip", 2, "max", 11},      {"Clip", 1, "min", 11},
    {"Pad", 2, "value", 11},     {"Pad", 1, "pads", 11},
    {"Slice", 3, "axes", 10},    {"Slice", 2, "ends", 10},
    {"Slice", 1, "starts", 10},  {"Split", 1, "split", 13},
    {REDUCTIONS, 1, "axes", 18}, {"ReduceSum Squeeze Unsqueeze", 1, "axes", 13},
};

/* The first opset that defines each operator, with the operands that edits use. */
static const struct {
    const char *op_types;
    int64_t opset;
} first_opsets[] = {
    {"Expand Max Mean Min Sum", 8},
    {"Erf IsNaN Sign Where", 9},
    {"IsInf Mod ThresholdedRelu", 10},
    {"BitShift CumSum Equal GatherElements GatherND Range Resize Round ScatterElements ScatterND",
     11},
    {"Celu Einsum GreaterOrEqual LessOrEqual", 12},
    {"HardSwish Trilu", 14},
    {"GridSample", 16},
    {"LayerNormalization", 17},
    {"BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Mish", 18},
    {"Gelu", 20},
    {"Swish", 24},
};

static const nnpar_tensor *find_constant(const np_graph_edit *edit, const char *name)
{
    for (size_t i = edit->constant_count; i-- > 0;) {
        if (strcmp(edit->constants[i].name, name) == 0) {
            return edit->constants[i].tensor;
        }
    }
    return nullptr;
}

/* Returns false if the operand is not the last input, or is not a constant of the edit. */
static bool move_input_to_attribute(np_graph_edit *edit, np_edit_node *node, size_t input,
                                    const char *attribute)
{
    if (input >= node->input_count) {
        return true;
    }
    const char *name = node->inputs[input];
    const nnpar_tensor *tensor = name ? find_constant(edit, name) : nullptr;
    if (input + 1 < node->input_count || (name && !tensor)) {
        return false;
    }
    if (tensor && tensor->shape.rank == 0) {
        np_edit_set_float(edit, node, attribute, (float)np_tensor_get_double(tensor, 0));
    } else if (tensor) {
        np_edit_set_ints(edit, node, attribute, tensor->data, tensor->count);
    }
    node->input_count--;
    return true;
}

static void lower_node(np_graph_edit *edit, np_edit_node *node)
{
    for (size_t i = 0; i < NP_COUNT(moved_operands); i++) {
        if (edit->opset < moved_operands[i].since &&
            np_find_word(moved_operands[i].op_types, node->op_type) >= 0 &&
            !move_input_to_attribute(edit, node, moved_operands[i].input,
                                     moved_operands[i].attribute)) {
            edit->min_opset = NP_MAX(edit->min_opset, moved_operands[i].since);
        }
    }
    /* Opset 13 made the unused operands of Resize optional. */
    if (strcmp(node->op_type, "Resize") == 0 && node->input_count > 2 &&
        (!node->inputs[1] || !node->inputs[2])) {
        edit->min_opset = NP_MAX(edit->min_opset, 13);
    }
}

void np_lower_edit(np_graph_edit *edit)
{
    for (size_t n = 0; n < edit->node_count; n++) {
        np_edit_node *node = edit->nodes[n];
        if (node->is_copy && strcmp(node->op_type, edit->call->node->op_type) == 0) {
            continue;
        }
        if (!node->is_copy) {
            lower_node(edit, node);
        }
        for (size_t i = 0; i < NP_COUNT(first_opsets); i++) {
            if (np_find_word(first_opsets[i].op_types, node->op_type) >= 0) {
                edit->min_opset = NP_MAX(edit->min_opset, first_opsets[i].opset);
            }
        }
    }
}
