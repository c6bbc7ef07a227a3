/* Fault patterns of wrong axes in Softmax and reductions, and of wrong modes in Pad. */
#include "faults/generators.h"
#include "ops/operands.h"
#include "ops/params.h"

#include <string.h>

void np_generate_softmax_hypotheses(const np_call *call, np_fault_hypothesis_list *list)
{
    const np_softmax_params *original = call->params;
    const np_shape *shape = &call->x[0]->shape;
    char model_description[48];
    np_format(model_description, sizeof model_description,
              original->end - original->begin > 1 ? "axes %d to %d together" : "axis %d",
              original->begin, original->end - 1);
    for (int axis = shape->rank; axis-- > 0;) {
        np_softmax_params single_axis = {axis, axis + 1};
        bool is_common = shape->dims[axis] > 1 || axis == shape->rank - 1;
        NP_ADD_HYPOTHESIS(
            list, NP_CAUSE_SOFTMAX_AXIS, is_common ? NP_COMMON : NP_RARE, np_run_with_params,
            &single_axis, "the target normalizes over axis %d%s where the model says %s", axis,
            axis == original->begin ? " only, as in opset 13," : "", model_description);
    }
    for (int axis = shape->rank - 1; axis-- > 0;) {
        np_softmax_params trailing = {axis, shape->rank};
        NP_ADD_HYPOTHESIS(list, NP_CAUSE_SOFTMAX_AXIS,
                          axis == original->begin || axis == 1 ? NP_COMMON : NP_RARE,
                          np_run_with_params, &trailing,
                          "the target normalizes over axes %d to %d together, as before opset "
                          "13, where the model says %s",
                          axis, shape->rank - 1, model_description);
    }
}

static np_list_text format_axis_mask(uint32_t axis_mask)
{
    int axes[NNPAR_MAX_RANK];
    int count = 0;
    for (int axis = 0; axis < NNPAR_MAX_RANK; axis++) {
        if (np_has_axis(axis_mask, axis)) {
            axes[count++] = axis;
        }
    }
    return np_format_axes(axes, count);
}

static void add_reduce_axes_hypotheses(const np_call *call, np_fault_hypothesis_list *list)
{
    constexpr int max_rank = 6;
    const np_reduce_params *original = call->params;
    int rank = call->x[0]->shape.rank;
    for (uint32_t axis_mask = 1; rank <= max_rank && axis_mask < 1U << rank; axis_mask++) {
        np_reduce_params modified = *original;
        modified.axes = axis_mask;
        if (axis_mask != original->axes) {
            NP_ADD_HYPOTHESIS(
                list, NP_CAUSE_REDUCE_AXIS,
                __builtin_popcount(axis_mask) == __builtin_popcount(original->axes) ? NP_COMMON
                                                                                    : NP_RARE,
                np_run_with_params, &modified,
                "the target reduces the axes %s where the model says %s",
                format_axis_mask(axis_mask).text, format_axis_mask(original->axes).text);
        }
    }
}

/* Prepends an `axis` attribute, which shadows the node's, and decodes the node again. */
static nnpar_status run_with_axis(np_patched_call *patched)
{
    np_call *call = &patched->call;
    nnpar_node *node;
    NP_CALL_NEW(call, node, 1);
    *node = *call->node;
    NP_CALL_NEW(call, node->attributes, ++node->attribute_count);
    node->attributes[0] =
        (nnpar_attribute){"axis", NNPAR_ATTRIBUTE_INT, 1, patched->hypothesis->settings};
    for (size_t i = 1; i < node->attribute_count; i++) {
        node->attributes[i] = call->node->attributes[i - 1];
    }
    call->node = node;
    NP_TRY(np_call_prepare(call));
    return np_call_run(call);
}

static void add_axis_attribute_hypotheses(const np_call *call, np_fault_hypothesis_list *list)
{
    int rank = call->x[0]->shape.rank;
    int64_t original = np_get_int_attribute(call, "axis", call->op->layout.axis);
    for (int64_t axis = rank; axis-- > 0;) {
        if (axis != original && axis != original + rank) {
            NP_ADD_HYPOTHESIS(list, NP_CAUSE_REDUCE_AXIS, NP_COMMON, run_with_axis, &axis,
                              "the target uses axis %lld where the model says %lld",
                              (long long)axis, (long long)original);
        }
    }
}

void np_generate_reduction_axis_hypotheses(const np_call *call, np_fault_hypothesis_list *list)
{
    if (call->op->layout.propagation == NP_PROPAGATE_REDUCE) {
        add_reduce_axes_hypotheses(call, list);
    } else {
        add_axis_attribute_hypotheses(call, list);
    }
}

static nnpar_status run_with_fill_value(np_patched_call *patched)
{
    np_pad_params *params = patched->call.params;
    params->mode = NP_PAD_CONSTANT;
    np_store_doubles(patched->call.x[0]->dtype, &params->fill, 0, 1, 1,
                     patched->hypothesis->fit_parameters.values);
    return np_patched_call_run(patched);
}

void np_generate_pad_hypotheses(const np_call *call, np_fault_hypothesis_list *list)
{
    static const char *const modes[] = {"with zeros", "by reflection", "by repeating the edge",
                                        "by wrapping around"};
    const np_pad_params *original = call->params;
    const char *model_description = original->mode == NP_PAD_CONSTANT && original->fill != 0
                                        ? "with a value"
                                        : modes[original->mode];
    for (size_t mode = 0; mode < NP_COUNT(modes); mode++) {
        np_pad_params modified = *original;
        modified.mode = (np_pad_mode)mode;
        modified.fill = 0;
        NP_ADD_HYPOTHESIS(list, NP_CAUSE_PAD_MODE, NP_COMMON, np_run_with_params, &modified,
                          "the target pads %s where the model pads %s", modes[mode],
                          model_description);
    }
    np_pad_params swapped = *original;
    memcpy(swapped.begin, original->end, sizeof original->end);
    memcpy(swapped.end, original->begin, sizeof original->begin);
    NP_ADD_HYPOTHESIS(list, NP_CAUSE_PAD_MODE, NP_RARE, np_run_with_params, &swapped,
                      "the target pads with the begin and end pads swapped");
    np_add_hypothesis(list, NP_CAUSE_PAD_MODE, NP_FITTED, run_with_fill_value, nullptr, 0,
                      "the target pads with a different value");
    np_add_fill_parameter(list);
}
