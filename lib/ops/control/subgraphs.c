/* Runs loop bodies and collects their scan outputs. */
#include "ops/control/subgraphs.h"

#include "ops/split_concat.h"

nnpar_status np_read_subgraph_attribute(const np_call *call, const char *name, size_t input_count,
                                        size_t output_count, const nnpar_graph **body)
{
    const nnpar_attribute *attribute = np_find_attribute(call, name);
    *body = attribute ? attribute->graph : nullptr;
    if (!*body) {
        return NP_MALFORMED(call, "attribute '%s' is missing; expected a graph", name);
    }
    if ((*body)->input_count != input_count || (*body)->output_count != output_count) {
        return NP_MALFORMED(
            call, "attribute '%s' must be a graph with %zu inputs and %zu outputs, got %zu and %zu",
            name, input_count, output_count, (*body)->input_count, (*body)->output_count);
    }
    return NNPAR_OK;
}

np_value_info np_merge_value_infos(const np_value_info *a, const np_value_info *b, int64_t unknown)
{
    np_value_info merged = {.dtype = a->dtype == b->dtype ? a->dtype : NNPAR_DTYPE_UNDEFINED,
                            .shape = a->shape};
    if (a->shape.rank != b->shape.rank) {
        merged.shape.rank = NP_UNKNOWN_RANK;
    }
    for (int axis = 0; axis < merged.shape.rank; axis++) {
        int64_t derived_dim = np_dim_derive(a->shape.dims[axis], b->shape.dims[axis]);
        if (a->shape.dims[axis] != b->shape.dims[axis]) {
            merged.shape.dims[axis] = np_dim_derive(derived_dim, unknown);
        }
    }
    return merged;
}

nnpar_status np_read_condition(const np_call *call, const nnpar_tensor *tensor, bool *condition)
{
    if (tensor->count != 1 || tensor->dtype != NNPAR_BOOL) {
        return NP_MALFORMED(call, "the condition must be a single bool, got %s %s",
                            nnpar_dtype_name(tensor->nominal), NP_SHAPE_TEXT(&tensor->shape));
    }
    *condition = np_tensor_get_int(tensor, 0) != 0;
    return NNPAR_OK;
}

nnpar_status np_loop_state_init(np_call *call, np_loop_state *loop)
{
    size_t collected_count = loop->body->output_count - loop->carried_count;
    NP_CALL_NEW(call, loop->inputs, loop->body->input_count);
    NP_CALL_NEW(call, loop->outputs, loop->body->output_count);
    NP_CALL_NEW(call, loop->scan_outputs, collected_count);
    loop->scan_output_count = collected_count;
    return NNPAR_OK;
}

nnpar_status np_loop_run_iteration(np_call *call, np_loop_state *loop)
{
    if (call->ctx->loop_iteration_count++ >= call->ctx->limits[NNPAR_LIMIT_LOOP_TRIPS]) {
        return NP_OVER_LIMIT(call->ctx, NNPAR_LIMIT_LOOP_TRIPS, "another loop iteration");
    }
    NP_TRY(np_report_progress(call->ctx, nullptr, 0, 0));
    NP_TRY(call->subgraph_callbacks->run(call, loop->body,
                                         (const nnpar_tensor *const *)loop->inputs, loop->outputs));
    loop->iteration_count++;
    for (size_t i = 0; i < loop->carried_count; i++) {
        np_tensor_replace(&loop->inputs[loop->first_carried + i],
                          nnpar_tensor_retain(loop->outputs[i]));
    }
    for (size_t i = 0; i < loop->scan_output_count; i++) {
        NP_TRY(np_tensor_list_add(call->ctx, &loop->scan_outputs[i],
                                  loop->outputs[loop->carried_count + i]));
    }
    return NNPAR_OK;
}

np_value_info np_infer_scan_output(const np_value_info *element, int64_t axis,
                                   int64_t iteration_count)
{
    int rank = element->shape.rank + 1;
    np_value_info stacked = {.dtype = element->dtype, .shape.rank = NP_UNKNOWN_RANK};
    if (element->shape.rank == NP_UNKNOWN_RANK || rank > NNPAR_MAX_RANK || axis < -rank ||
        axis >= rank) {
        return stacked;
    }
    stacked.shape.rank = rank;
    for (int i = 0, next = 0; i < rank; i++) {
        stacked.shape.dims[i] =
            i == (axis + rank) % rank ? iteration_count : element->shape.dims[next++];
    }
    return stacked;
}

/* Runs shape inference on the current input tensors and returns the value info of `output`. */
static nnpar_status infer_output(const np_call *call, size_t output, np_value_info *info)
{
    np_call inference_call = *call;
    inference_call.subgraph_callbacks = call->subgraph_callbacks->inference;
    NP_CALL_NEW(call, inference_call.out, call->node->output_count);
    NP_TRY(call->op->infer(&inference_call));
    *info = inference_call.out[output];
    return NNPAR_OK;
}

/* With zero iterations, the dtype and shape come from the body's output declaration, and otherwise
 * from shape inference. */
static nnpar_status create_empty_scan_output(np_call *call, const np_loop_state *loop, size_t index,
                                             int64_t axis, nnpar_tensor **out)
{
    const np_declaration *declared = loop->body->outputs[loop->carried_count + index].declared;
    size_t output = call->node->output_count - loop->scan_output_count + index;
    np_value_info inferred;
    NP_TRY(infer_output(call, output, &inferred));
    nnpar_dtype dtype = declared->dtype != NNPAR_DTYPE_UNDEFINED ? declared->dtype : inferred.dtype;
    if (dtype == NNPAR_DTYPE_UNDEFINED) {
        return NP_UNSUPPORTED(
            call,
            "the loop has zero iterations, so the dtype of output %zu is "
            "unknown; declare the dtype on the corresponding output of attribute 'body'",
            output);
    }
    np_shape shape =
        np_infer_scan_output(&(np_value_info){.shape = declared->shape}, axis, 0).shape;
    shape = shape.rank == NP_UNKNOWN_RANK ? inferred.shape : shape;
    shape = shape.rank == NP_UNKNOWN_RANK ? (np_shape){1, {0}} : shape;
    for (int i = 0; i < shape.rank; i++) {
        if (!np_dim_is_known(shape.dims[i])) {
            shape.dims[i] =
                shape.rank == inferred.shape.rank ? NP_MAX(inferred.shape.dims[i], 0) : 0;
        }
    }
    return np_call_new_tensor(call, dtype, &shape, out);
}

nnpar_status np_loop_stack_output(np_call *call, np_loop_state *loop, size_t index, int64_t axis,
                                  nnpar_tensor **out)
{
    return loop->iteration_count > 0
               ? np_concat_tensors(call, &loop->scan_outputs[index], axis, true, out)
               : create_empty_scan_output(call, loop, index, axis, out);
}

void np_loop_state_clear(np_loop_state *loop)
{
    for (size_t i = 0; loop->inputs && i < loop->body->input_count; i++) {
        nnpar_tensor_free(loop->inputs[i]);
    }
    for (size_t i = 0; loop->outputs && i < loop->body->output_count; i++) {
        nnpar_tensor_free(loop->outputs[i]);
    }
    for (size_t i = 0; i < loop->scan_output_count; i++) {
        np_tensor_list_clear(&loop->scan_outputs[i]);
    }
}
