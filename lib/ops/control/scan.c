/* Implements Scan. The body's inputs are the states, followed by one slice of each scan input. In
 * opset 8, all tensors have a leading batch axis and input 0 is sequence_lens. */
#include "core/cleanup.h"
#include "kernels/data_movement.h"
#include "ops/control/subgraphs.h"
#include "ops/split_concat.h"

#include <string.h>

typedef struct {
    const nnpar_graph *body;
    bool batched;
    size_t state_count;
    size_t scanned;
    np_list input_axes;
    np_list input_directions;
    np_list output_axes;
    np_list output_directions;
} scan_params;

static nnpar_status read_list(np_call *call, const char *name, size_t count, np_list *list)
{
    NP_TRY(np_read_list_operand(call, name, NP_NO_INPUT, list));
    return list->count == 0 || list->count == count
               ? NNPAR_OK
               : NP_MALFORMED(call, "attribute '%s' must have %zu entries, got %zu", name, count,
                              list->count);
}

static int64_t get_entry_or_zero(const np_list *list, size_t i)
{
    return list->count > 0 ? list->ints[i] : 0;
}

/* Opset 9 replaced `directions` with the "scan_*" attributes. */
static nnpar_status check_opset_attributes(const np_call *call, bool batched)
{
    for (size_t i = 0; i < call->node->attribute_count; i++) {
        const char *name = call->node->attributes[i].name;
        if (batched ? strncmp(name, "scan_", strlen("scan_")) == 0
                    : strcmp(name, "directions") == 0) {
            return NP_UNSUPPORTED(
                call, "the attribute '%s' is not supported at opset %lld; expected %s", name,
                (long long)call->node->opset, batched ? "opset 9 or later" : "opset 8 or earlier");
        }
    }
    return NNPAR_OK;
}

static nnpar_status decode_scan(np_call *call)
{
    scan_params *params = call->params;
    const nnpar_node *node = call->node;
    params->batched = node->opset < 9;
    NP_TRY(check_opset_attributes(call, params->batched));
    int64_t scanned = np_get_int_attribute(call, "num_scan_inputs", 0);
    int64_t available = (int64_t)node->input_count - params->batched;
    int64_t state_count = available - NP_MAX(scanned, 0);
    if (scanned < 1 || state_count < 0 || (size_t)state_count > node->output_count) {
        return NP_MALFORMED(
            call,
            "num_scan_inputs must be in [%lld, %lld] for %zu inputs and %zu outputs, got %lld",
            (long long)NP_MAX(available - (int64_t)node->output_count, 1), (long long)available,
            node->input_count, node->output_count, (long long)scanned);
    }
    for (size_t i = params->batched; i < node->input_count; i++) {
        if (!call->in[i]) {
            return NP_MALFORMED(
                call, "input %zu is missing; expected an initial state or a scan input", i);
        }
    }
    if (params->batched && call->in[0]) {
        return NP_UNSUPPORTED(
            call, "input sequence_lens is not supported; expected an empty name for input 0");
    }
    params->state_count = (size_t)state_count;
    params->scanned = (size_t)scanned;
    size_t scan_output_count = node->output_count - params->state_count;
    NP_TRY(read_list(call, "scan_input_axes", params->scanned, &params->input_axes));
    NP_TRY(read_list(call, params->batched ? "directions" : "scan_input_directions",
                     params->scanned, &params->input_directions));
    NP_TRY(read_list(call, "scan_output_axes", scan_output_count, &params->output_axes));
    NP_TRY(
        read_list(call, "scan_output_directions", scan_output_count, &params->output_directions));
    return np_read_subgraph_attribute(call, "body", params->state_count + params->scanned,
                                      node->output_count, &params->body);
}

static nnpar_status resolve_scan_axis(const np_call *call, size_t i, const np_shape *shape,
                                      int *axis)
{
    const scan_params *params = call->params;
    return np_resolve_axis(call->ctx, get_entry_or_zero(&params->input_axes, i), shape->rank, axis);
}

static nnpar_status infer_scan(np_call *call)
{
    const scan_params *params = call->params;
    if (params->batched) {
        return np_infer_unknown_outputs(call);
    }
    np_value_info *inputs;
    int64_t length = 0;
    NP_CALL_NEW(call, inputs, call->node->input_count);
    for (size_t i = 0; i < call->node->input_count; i++) {
        np_shape shape = call->in[i]->shape;
        inputs[i] = (np_value_info){call->in[i]->dtype, NP_FROM_DATA, shape};
        if (i >= params->state_count) {
            int axis;
            NP_TRY(resolve_scan_axis(call, i - params->state_count, &shape, &axis));
            length = shape.dims[axis];
            shape.dims[axis] = 1;
            NP_TRY(np_squeeze_shape_axes(call->ctx, &shape, 1U << axis, &inputs[i].shape));
        }
    }
    NP_TRY(np_infer_body(call, params->body, inputs, false, call->out));
    for (size_t i = 0; i < call->node->output_count; i++) {
        call->out[i] =
            i < params->state_count
                ? np_merge_value_infos(&inputs[i], &call->out[i], NP_DIM_FROM_DATA)
                : np_infer_scan_output(
                      &call->out[i],
                      get_entry_or_zero(&params->output_axes, i - params->state_count), length);
    }
    return NNPAR_OK;
}

static nnpar_status get_scan_length(const np_call *call, const nnpar_tensor *const *scanned,
                                    int64_t *length)
{
    for (size_t i = 0; i < ((const scan_params *)call->params)->scanned; i++) {
        int axis;
        NP_TRY(resolve_scan_axis(call, i, &scanned[i]->shape, &axis));
        if (i > 0 && scanned[i]->shape.dims[axis] != *length) {
            return NP_MALFORMED(call, "scan input %zu has length %lld; expected %lld", i,
                                (long long)scanned[i]->shape.dims[axis], (long long)*length);
        }
        *length = scanned[i]->shape.dims[axis];
    }
    return NNPAR_OK;
}

static nnpar_status slice_scan_inputs(np_call *call, const nnpar_tensor *const *scanned,
                                      int64_t iteration, nnpar_tensor **slices)
{
    const scan_params *params = call->params;
    for (size_t i = 0; i < params->scanned; i++) {
        int axis;
        NP_TRY(resolve_scan_axis(call, i, &scanned[i]->shape, &axis));
        int64_t index = get_entry_or_zero(&params->input_directions, i)
                            ? scanned[i]->shape.dims[axis] - 1 - iteration
                            : iteration;
        np_tensor_replace(&slices[i], nullptr);
        NP_TRY(np_slice_along_axis(call, scanned[i], axis, (np_span){index, index + 1}, false,
                                   &slices[i]));
    }
    return NNPAR_OK;
}

static void reverse_list(np_tensor_list *list)
{
    for (size_t i = 0; i < list->count / 2; i++) {
        nnpar_tensor *temporary = list->items[i];
        list->items[i] = list->items[list->count - 1 - i];
        list->items[list->count - 1 - i] = temporary;
    }
}

static nnpar_status run_iterations(np_call *call, np_loop_state *loop, const nnpar_tensor *const *x,
                                   nnpar_tensor **y)
{
    const scan_params *params = call->params;
    int64_t length = 0;
    NP_TRY(get_scan_length(call, x + params->state_count, &length));
    NP_TRY(np_loop_state_init(call, loop));
    for (size_t i = 0; i < params->state_count; i++) {
        loop->inputs[i] = nnpar_tensor_retain(x[i]);
    }
    for (int64_t iteration = 0; iteration < length; iteration++) {
        NP_TRY(slice_scan_inputs(call, x + params->state_count, iteration,
                                 loop->inputs + params->state_count));
        NP_TRY(np_loop_run_iteration(call, loop));
    }
    for (size_t i = 0; i < params->state_count; i++) {
        y[i] = nnpar_tensor_retain(loop->inputs[i]);
    }
    for (size_t i = 0; i < loop->scan_output_count; i++) {
        if (get_entry_or_zero(&params->output_directions, i)) {
            reverse_list(&loop->scan_outputs[i]);
        }
        NP_TRY(np_loop_stack_output(call, loop, i, get_entry_or_zero(&params->output_axes, i),
                                    &y[params->state_count + i]));
    }
    return NNPAR_OK;
}

static nnpar_status scan_sequence(np_call *call, const nnpar_tensor *const *x, nnpar_tensor **y)
{
    const scan_params *params = call->params;
    NP_CLEANUP(np_loop_state_clear)
    np_loop_state loop = {.body = params->body, .carried_count = params->state_count};
    return run_iterations(call, &loop, x, y);
}

/* Uses call->y as temporary storage for the outputs of one batch entry. */
static nnpar_status scan_batch_entry(np_call *call, int64_t index, nnpar_tensor **slices,
                                     np_tensor_list *results)
{
    for (size_t i = 1; i < call->node->input_count; i++) {
        const nnpar_tensor *x = call->x[i];
        if (x->shape.rank < 1 || x->shape.dims[0] != call->x[1]->shape.dims[0] ||
            index >= x->shape.dims[0]) {
            return NP_MALFORMED(
                call, "input %zu has shape %s; expected the same nonzero batch size for all inputs",
                i, NP_SHAPE_TEXT(&x->shape));
        }
        np_tensor_replace(&slices[i - 1], nullptr);
        NP_TRY(np_slice_along_axis(call, x, 0, (np_span){index, index + 1}, false, &slices[i - 1]));
    }
    NP_TRY(scan_sequence(call, (const nnpar_tensor *const *)slices, call->y));
    for (size_t i = 0; i < call->node->output_count; i++) {
        NP_TRY(np_tensor_list_add(call->ctx, &results[i], call->y[i]));
        np_tensor_replace(&call->y[i], nullptr);
    }
    return NNPAR_OK;
}

static nnpar_status scan_batch(np_call *call)
{
    np_tensor_list *results;
    nnpar_tensor **slices;
    NP_CALL_NEW(call, results, call->node->output_count);
    NP_NEW(call->ctx, slices, call->node->input_count);
    nnpar_status status = scan_batch_entry(call, 0, slices, results);
    for (int64_t index = 1; status == NNPAR_OK && index < call->x[1]->shape.dims[0]; index++) {
        status = scan_batch_entry(call, index, slices, results);
    }
    for (size_t i = 0; i < call->node->output_count; i++) {
        status = status == NNPAR_OK ? np_concat_tensors(call, &results[i], 0, true, &call->y[i])
                                    : status;
        np_tensor_list_clear(&results[i]);
    }
    np_tensors_free(slices, call->node->input_count);
    return status;
}

static nnpar_status run_scan(np_call *call)
{
    return ((const scan_params *)call->params)->batched ? scan_batch(call)
                                                        : scan_sequence(call, call->x, call->y);
}

static const np_op ops[] = {
    {"Scan", 0, NP_VARIADIC, NP_ANY_TYPE,
     "body:g directions:I num_scan_inputs:i scan_input_axes:I scan_input_directions:I "
     "scan_output_axes:I scan_output_directions:I",
     decode_scan, infer_scan, run_scan, sizeof(scan_params),
     NP_ALLOCATES_OUTPUTS | NP_OPAQUE | NP_CONTROL_FLOW | NP_DISCONTINUOUS,
     .extra_outputs = NP_VARIADIC, .range_rule = NP_RANGE_MIXING},
};

NP_DEFINE_FAMILY(scan, ops);
