/* Resolves each output's task: the one that the options give it, or else the inferred one. */
#include "core/sequence.h"
#include "kernels/metrics.h"
#include "tasks/options.h"

#include <math.h>
#include <string.h>

bool np_is_in_unit_range(const nnpar_tensor *tensor)
{
    np_range range = np_measure_range(tensor);
    return range.min >= 0 && range.max <= 1;
}

/* The class with the highest total, which is the first or the last. */
static size_t find_background_class(const nnpar_tensor *scores, size_t class_count)
{
    double first_sum = 0;
    double last_sum = 0;
    for (size_t i = 0; i < scores->count; i += class_count) {
        first_sum += ((const float *)scores->data)[i];
        last_sum += ((const float *)scores->data)[i + class_count - 1];
    }
    return first_sum >= last_sum ? 0 : class_count - 1;
}

static np_output_task create_split_box_task(const nnpar_tensor *scores, const nnpar_value *output,
                                            const nnpar_tensor *boxes)
{
    int axis = scores->shape.rank - 1;
    np_output_task task = {NP_TASK_BOXES,        axis,
                           .decoded = true,      .corners = true,
                           .box_output = output, .background_class = NP_NONE};
    for (const float *box = boxes->data; box < (const float *)boxes->data + boxes->count;
         box += 4) {
        task.corners &= box[0] <= box[2] && box[1] <= box[3];
        task.decoded &= box[2] >= 0 && box[3] >= 0;
    }
    task.decoded |= task.corners;
    if (np_has_unit_sums(scores, axis)) {
        task.background_class = find_background_class(scores, (size_t)scores->shape.dims[axis]);
    }
    return task;
}

/* Scores are detections if another output has four coordinates for each of their rows. */
static np_output_task fit_split_boxes(const nnpar_graph *graph, nnpar_tensor *const *tensors,
                                      size_t output_index, bool is_probability)
{
    const nnpar_tensor *scores = tensors[output_index];
    np_shape box_shape = scores->shape;
    if (box_shape.rank == 3 && scores->count > 0 && scores->dtype == NNPAR_FLOAT32 &&
        (is_probability || (box_shape.dims[2] != 4 && np_is_in_unit_range(scores)))) {
        box_shape.dims[2] = 4;
        for (size_t i = 0; i < graph->output_count; i++) {
            if (i != output_index && tensors[i] && tensors[i]->dtype == NNPAR_FLOAT32 &&
                np_are_shapes_equal(&tensors[i]->shape, &box_shape)) {
                return create_split_box_task(scores, graph->outputs[i].value, tensors[i]);
            }
        }
    }
    return (np_output_task){NP_TASK_VALUES};
}

/* Among several outputs, a task without a name takes only those of its usual rank. */
static bool has_usual_rank(const np_task_request *request, const nnpar_tensor *tensor)
{
    int rank = np_shape_squeeze(&tensor->shape).rank;
    return request->kind == NP_TASK_CLASS_MAP
               ? rank >= 2 && tensor->shape.rank >= 3
               : request->kind == NP_TASK_VALUES || rank <= 2 || tensor->shape.rank <= 3;
}

static bool fit_request(const nnpar_graph *graph, const np_task_request *request,
                        nnpar_tensor *const *tensors, size_t output_index, bool is_probability,
                        np_output_task *out)
{
    const nnpar_value *value = graph->outputs[output_index].value;
    const nnpar_tensor *tensor = tensors[output_index];
    if (request->name_length == 0 && graph->output_count > 1 && !has_usual_rank(request, tensor)) {
        return false;
    }
    *out = np_fit_output_task(value, tensor, request->is_mask ? NP_TASK_VALUES : request->kind);
    if (request->is_mask) {
        *out = (np_output_task){NP_TASK_CLASS_MAP, -1, 2, .has_offset = out->has_offset,
                                .is_mask = true};
    } else if (request->kind == NP_TASK_BOXES) {
        np_output_task split = fit_split_boxes(graph, tensors, output_index, is_probability);
        *out = split.kind == NP_TASK_BOXES ? split : *out;
    }
    out->is_probability = is_probability;
    out->threshold = isnan(request->threshold) ? 0 : request->threshold;
    if (out->is_mask) {
        bool has_unit_range = is_probability || np_is_in_unit_range(tensor);
        out->threshold = isnan(request->threshold) && has_unit_range ? 0.5 : out->threshold;
        out->is_probability = has_unit_range && out->threshold > 0 && out->threshold < 1;
    }
    out->is_specified = true;
    bool has_useless_threshold = out->is_mask && is_probability && !out->is_probability;
    return out->kind == request->kind && !has_useless_threshold;
}

static bool is_request_for(const np_task_request *request, const nnpar_graph *graph,
                           size_t output_index)
{
    const char *name = graph->outputs[output_index].value->name;
    return request->name_length > 0 && strlen(name) == request->name_length &&
           strncmp(name, request->text, request->name_length) == 0;
}

static np_output_task infer_task(const nnpar_value *value, const nnpar_tensor *tensor,
                                 bool is_probability)
{
    np_output_task task = np_infer_output_task(value, tensor);
    task.is_probability |= is_probability;
    if (!task.is_probability && np_resembles_embedding(value, tensor)) {
        return np_fit_output_task(value, tensor, NP_TASK_EMBEDDING);
    }
    np_range range = tensor->shape.rank == 3 && np_holds_final_detections(tensor)
                         ? np_measure_range(tensor)
                         : (np_range){};
    return range.max > 1 ? np_fit_output_task(value, tensor, NP_TASK_BOXES) : task;
}

nnpar_status np_resolve_task(nnpar_context *ctx, const nnpar_graph *graph,
                             const nnpar_task_options *options, nnpar_tensor *const *tensors,
                             size_t output_index, np_output_task *out)
{
    const nnpar_value *value = graph->outputs[output_index].value;
    const nnpar_tensor *tensor = tensors[output_index];
    if (np_sequence_get_items(tensor)) {
        *out = (np_output_task){NP_TASK_SELECTION};
        return NNPAR_OK;
    }
    bool has_probability_producer;
    NP_TRY(np_has_probability_producer(ctx, graph, value, &has_probability_producer));
    bool is_probability = np_holds_probabilities(tensor, has_probability_producer);
    *out = infer_task(value, tensor, is_probability);
    for (size_t i = 0; options && i < options->task_count; i++) {
        np_task_request request;
        np_output_task task;
        NP_TRY(np_parse_task(ctx, options->tasks[i], &request));
        bool is_named = is_request_for(&request, graph, output_index);
        if ((is_named || (request.name_length == 0 && !out->is_specified)) &&
            fit_request(graph, &request, tensors, output_index, is_probability, &task)) {
            *out = task;
        }
    }
    out->min_agreement = options ? options->min_agreement : 0;
    return NNPAR_OK;
}

static nnpar_status check_request(nnpar_context *ctx, const nnpar_graph *graph,
                                  const np_task_request *request, nnpar_tensor *const *tensors,
                                  const np_output_task *tasks)
{
    size_t example = 0;
    for (size_t i = 0; i < graph->output_count; i++) {
        if (request->name_length == 0 || is_request_for(request, graph, i)) {
            if (!tensors[i] || (tasks[i].is_specified && tasks[i].kind == request->kind)) {
                return NNPAR_OK;
            }
            example = i;
        }
    }
    return NP_FAIL(
        ctx, NNPAR_INVALID_ARGUMENT,
        "the task '%s' fits no output, such as '%s' (%s %s); expected %s", request->text,
        graph->outputs[example].value->name, nnpar_dtype_name(tensors[example]->dtype),
        NP_SHAPE_TEXT(&tensors[example]->shape),
        request->kind == NP_TASK_BOXES
            ? "rows of 4 coordinates and then probabilities, rows of 4 corners, a "
              "score and a class, or probabilities with their boxes in another output"
        : request->is_mask
            ? "a map without another task, and for probabilities a threshold between 0 and 1"
            : "an output of that kind without another task; OUTPUT=TASK selects one");
}

nnpar_status np_check_resolved_tasks(nnpar_context *ctx, const nnpar_graph *graph,
                                     const nnpar_task_options *options,
                                     nnpar_tensor *const *tensors, const np_output_task *tasks)
{
    for (size_t i = 0; i < options->task_count; i++) {
        np_task_request request;
        NP_TRY(np_parse_task(ctx, options->tasks[i], &request));
        NP_TRY(check_request(ctx, graph, &request, tensors, tasks));
    }
    bool has_agreement = options->min_agreement == 0;
    for (size_t i = 0; !has_agreement && i < graph->output_count; i++) {
        has_agreement =
            !tensors[i] || (tasks[i].kind != NP_TASK_VALUES && tasks[i].kind != NP_TASK_SELECTION);
    }
    return has_agreement ? NNPAR_OK
                         : NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                                   "a minimum agreement requires an output with a task, but each "
                                   "output is evaluated as values; set its task (--task), or "
                                   "bound the SQNR instead");
}
