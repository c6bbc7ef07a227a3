/* Converts a hypothesis to a graph edit, with its callback or by inspecting its replay. */
#include "faults/emit.h"

#include "core/cleanup.h"
#include "faults/input_transform.h"
#include "ops/axis_rules.h"

#include <math.h>
#include <string.h>

nnpar_status np_clone_call(const np_call *call, np_call *clone)
{
    NP_TRY(np_call_begin_nested(call->executor, call->node, call->op, clone));
    memcpy(clone->in, call->in, call->node->read_count * sizeof *call->in);
    clone->subgraph_callbacks = call->subgraph_callbacks;
    return np_call_prepare(clone);
}

static const char *emit_reordered(np_graph_edit *edit)
{
    const np_reordering *settings = edit->hypothesis->settings;
    const np_shape *shape = &edit->call->x[settings->input]->shape;
    const char **x = &edit->inputs[settings->input];
    if (settings->reinterprets) {
        np_shape source_shape = np_shape_permute(shape, settings->order.axes);
        np_permutation inverse = np_invert_permutation(&settings->order);
        *x = np_edit_add_transpose(edit, np_edit_add_reshape(edit, *x, &source_shape), &inverse);
    } else {
        *x = np_edit_add_reshape(edit, np_edit_add_transpose(edit, *x, &settings->order), shape);
    }
    return np_edit_copy_node(edit)->outputs[0];
}

/* Returns NULL unless the hypothesis swaps or rescales the channels of a graph input. */
static const char *emit_channel_transform(np_graph_edit *edit)
{
    double parameters[NP_MAX_INPUT_TRANSFORM_PARAMETERS];
    size_t count = np_encode_input_transform(edit->hypothesis, parameters);
    np_input_transform transform;
    if (count == 0 ||
        !np_edit_check(edit, np_decode_input_transform(
                                 edit->call->ctx, np_get_cause_name(edit->hypothesis->kind),
                                 parameters, count, &edit->call->x[0]->shape, &transform))) {
        return nullptr;
    }
    const char *y = edit->inputs[0];
    if (transform.swaps_red_blue) {
        int64_t indices[NP_MAX_COLOR_CHANNELS];
        for (size_t c = 0; c < transform.channel_count; c++) {
            indices[c] = (int64_t)np_get_source_channel(&transform, c);
        }
        y = np_edit_add_gather(edit, y, transform.axis, indices, transform.channel_count);
    }
    return np_emit_channel_affine(edit, y, transform.axis, transform.channel_count,
                                  transform.scales, transform.offsets);
}

/* The fit parameters are a scale, an offset, and optionally a jump below the threshold. */
static const char *emit_dequantization(np_graph_edit *edit)
{
    const np_fit_parameters *parameters = &edit->hypothesis->fit_parameters;
    const char *x = edit->inputs[0];
    const char *y =
        np_emit_channel_affine(edit, x, -1, 1, &parameters->values[0], &parameters->values[1]);
    if (parameters->count < 3) {
        return y;
    }
    double threshold = *(const double *)edit->hypothesis->settings;
    float bound = (float)threshold;
    bound = bound < threshold ? nextafterf(bound, INFINITY) : bound;
    const char *is_below = NP_EDIT_APPLY(edit, "Less", x, np_emit_scalar(edit, bound));
    const char *jumped = NP_EDIT_APPLY(edit, "Add", y, np_emit_scalar(edit, parameters->values[2]));
    return NP_EDIT_APPLY(edit, "Where", is_below, jumped, y);
}

/* Follows at most `depth` producers, as from quantized or reshaped weights. */
static bool is_constant_value(const nnpar_value *value, int depth)
{
    const nnpar_node *node = value->producer;
    if (!node || depth == 0) {
        return value->role == NP_INITIALIZER;
    }
    for (size_t i = 0; i < node->read_count; i++) {
        if (node->inputs[i] && !is_constant_value(node->inputs[i], depth - 1)) {
            return false;
        }
    }
    return true;
}

/* Returns false if the replay replaced an input that depends on the model's input. */
static bool copy_patched_inputs(np_graph_edit *edit, const np_call *patched)
{
    constexpr int max_depth = 4;
    const nnpar_node *node = edit->call->node;
    for (size_t i = 0; i < node->input_count; i++) {
        size_t source = 0;
        while (source < node->input_count && patched->in[i] != edit->call->in[source]) {
            source++;
        }
        if (!patched->in[i]) {
            edit->inputs[i] = nullptr;
        } else if (source < node->input_count && node->inputs[source]) {
            edit->inputs[i] = node->inputs[source]->name;
        } else if (!node->inputs[i] || is_constant_value(node->inputs[i], max_depth)) {
            edit->inputs[i] = np_edit_add_constant(edit, patched->x[i]);
        } else {
            return false;
        }
    }
    return true;
}

static const char *emit_patched_node(np_graph_edit *edit, const np_call *patched)
{
    const np_call *call = edit->call;
    if (!copy_patched_inputs(edit, patched)) {
        return nullptr;
    }
    if (patched->node == call->node && patched->op == call->op &&
        memcmp(patched->params, call->params, call->op->params_size) != 0) {
        const char *y = np_emit_with_params(edit, edit->inputs[0], patched->params);
        if (y) {
            return y;
        }
    }
    np_edit_node *node = np_edit_copy_node(edit);
    node->op_type = patched->op->type;
    /* An earlier attribute shadows a later one of the same name. */
    for (size_t i = patched->node->attribute_count; i-- > 0;) {
        np_edit_set_attribute(edit, node, &patched->node->attributes[i]);
    }
    return node->outputs[0];
}

static void release_outputs(np_call *call)
{
    for (size_t i = 0; i < call->node->output_count; i++) {
        np_tensor_replace(&call->y[i], nullptr);
    }
}

/* Replays the hypothesis, and emits the call as the replay left it. */
static const char *emit_patched_call(np_graph_edit *edit)
{
    np_patched_call patched = {.hypothesis = edit->hypothesis};
    if (!np_edit_check(edit, np_clone_call(edit->call, &patched.call))) {
        return nullptr;
    }
    bool has_run = np_edit_check(edit, edit->hypothesis->run(&patched));
    const char *y = has_run ? emit_patched_node(edit, &patched.call) : nullptr;
    release_outputs(&patched.call);
    np_tensor_list_clear(&patched.temporaries);
    return y;
}

/* Replays the hypothesis on an input 0 whose elements are `first`, `first` + 1 and so on. */
static nnpar_status replay_on_indices(const np_graph_edit *edit, size_t first, nnpar_tensor **out)
{
    NP_AUTO(tensor) *x = nullptr;
    np_call call;
    NP_TRY(np_clone_call(edit->call, &call));
    NP_TRY(np_call_new_tensor(&call, call.x[0]->nominal, &call.x[0]->shape, &x));
    for (size_t i = 0; i < x->count; i++) {
        ((float *)x->data)[i] = (float)(first + i);
    }
    np_value_info info = np_make_value_info(x);
    call.in[0] = &info;
    call.x[0] = x;
    NP_TRY(np_run_under_hypothesis(&call, edit->hypothesis));
    *out = nnpar_tensor_retain(call.y[0]);
    release_outputs(&call);
    return NNPAR_OK;
}

/* Finds the source index of each output element. Only the padding of a row may have none; it
 * becomes a constant. */
static const char *emit_index_map(np_graph_edit *edit)
{
    constexpr size_t max_exact_count = 1U << 23;
    const nnpar_tensor *x = edit->call->x[0];
    NP_AUTO(tensor) *first = nullptr;
    NP_AUTO(tensor) *second = nullptr;
    if (x->dtype != NNPAR_FLOAT32 || x->count > max_exact_count ||
        !np_edit_check(edit, replay_on_indices(edit, 0, &first)) ||
        !np_edit_check(edit, replay_on_indices(edit, x->count, &second))) {
        return nullptr;
    }
    int64_t *indices = np_edit_allocate(edit, first->count, sizeof *indices);
    double *constants = np_edit_allocate(edit, first->count, sizeof *constants);
    size_t constant_count = 0;
    for (size_t i = 0; constants && i < first->count; i++) {
        double index = np_tensor_get_double(first, i);
        bool is_moved = np_tensor_get_double(second, i) == index + (double)x->count && index >= 0 &&
                        index < (double)x->count;
        indices[i] = is_moved ? (int64_t)index : (int64_t)(x->count + constant_count);
        constants[constant_count] = index;
        constant_count += !is_moved;
        if (!is_moved && edit->hypothesis->kind != NP_CAUSE_OUTPUT_STRIDE) {
            return nullptr;
        }
    }
    const char *source = edit->inputs[0];
    if (constant_count > 0) {
        const char *flat = np_edit_add_reshape(edit, source, &(np_shape){1, {-1}});
        const char *tail = np_edit_add_values(edit, x->nominal,
                                              &(np_shape){1, {(int64_t)constant_count}}, constants);
        np_edit_node *node = NP_EDIT_ADD_NODE(edit, "Concat", flat, tail);
        np_edit_set_int(edit, node, "axis", 0);
        source = node->outputs[0];
    }
    return np_edit_add_index_map(edit, source, &first->shape, indices);
}

static const char *emit_by_default(np_graph_edit *edit)
{
    const np_fault_hypothesis *hypothesis = edit->hypothesis;
    if (hypothesis->run == np_run_reordered) {
        return emit_reordered(edit);
    }
    if (hypothesis->kind == NP_CAUSE_OUTPUT_DEQUANTIZATION) {
        return emit_dequantization(edit);
    }
    if (np_get_cause_scope(hypothesis->kind) != NP_SCOPE_NODE) {
        const char *y = emit_channel_transform(edit);
        return y ? y : emit_index_map(edit);
    }
    return np_call_has_op_type(edit->call, "SpaceToDepth") ? emit_index_map(edit)
                                                           : emit_patched_call(edit);
}

nnpar_status np_emit_hypothesis(const np_call *call, const np_fault_hypothesis *hypothesis,
                                const nnpar_tensor *replayed, int64_t opset, np_graph_edit *edit)
{
    np_edit_begin(call, hypothesis, edit);
    NP_TRY(edit->status);
    if (np_is_channels_last(call->node) || np_is_layout_adapter(call->op)) {
        return NP_UNSUPPORTED(call, "the node is channels-last, which is not standard ONNX");
    }
    edit->replayed = replayed;
    edit->opset = opset;
    const char *y = hypothesis->emit ? hypothesis->emit(edit) : emit_by_default(edit);
    NP_TRY(edit->status);
    size_t first = np_get_first_output_index(call->node);
    y = first > 0 ? edit->outputs[first] : y;
    if (!y) {
        return NP_UNSUPPORTED(call, "standard ONNX operators can't express it");
    }
    edit->outputs[first] = y;
    np_lower_edit(edit);
    return edit->status;
}
