/* Relates the inputs of a converted graph to the values of the model. */
#include "jobs/converted/run.h"

#include "compare/numerics/layout_detect.h"
#include "core/cleanup.h"

size_t np_choose_variant(np_converted_run *run, size_t count)
{
    size_t digit = run->remaining_variant_digits % count;
    run->remaining_variant_digits /= count;
    run->variant_count = np_multiply_sizes(run->variant_count, count);
    return digit;
}

/* A start node stands for its first data input. */
static const nnpar_value *find_start_value(const np_converted_run *run, const char *name)
{
    const nnpar_value *value = nnpar_graph_find_value(run->model, name);
    const nnpar_node *node = value ? nullptr : np_find_source_node(run, name);
    for (size_t i = 0; node && !value && i < node->input_count; i++) {
        const nnpar_value *input = node->inputs[i];
        value = input && run->model_analysis.values[input->index].origin == NP_FROM_DATA ? input
                                                                                         : nullptr;
    }
    return value;
}

static bool may_be_counterpart(const np_converted_run *run, const nnpar_value *input,
                               const nnpar_value *candidate)
{
    for (size_t i = 0; i < run->graph->input_count; i++) {
        if (run->inputs[i].counterpart == candidate) {
            return false;
        }
    }
    const np_shape *shape = &run->analysis.values[input->index].shape;
    const np_shape *expected = &run->model_analysis.values[candidate->index].shape;
    return candidate->consumer_count > 0 &&
           (run->model->input_count == 1 || !np_shape_is_known(shape) ||
            !np_shape_is_known(expected) || np_are_dims_permuted(shape, expected));
}

static bool has_fitting_input(const np_converted_run *run, const nnpar_value *input)
{
    for (size_t i = 0; i < run->model->input_count; i++) {
        const nnpar_value *candidate = run->model->inputs[i];
        if (may_be_counterpart(run, input, candidate) &&
            np_count_sample_elements(&run->analysis, input) ==
                np_count_sample_elements(&run->model_analysis, candidate)) {
            return true;
        }
    }
    return false;
}

/* Accepts a signature's "serving_default_NAME:0" too. */
static const nnpar_value *find_by_name(np_converted_run *run, const nnpar_value *input)
{
    const nnpar_attribute *sources =
        np_find_layer_attribute(input->consumer_count > 0 && run->has_provenance
                                    ? np_find_layer_output_value(input->consumers[0])->producer
                                    : nullptr,
                                NNPAR_LAYER_SOURCES, NNPAR_ATTRIBUTE_STRINGS);
    if (sources) {
        return find_start_value(run, (const char *)sources->strings[0].data);
    }
    const nnpar_value *value = nnpar_graph_find_value(run->model, input->name);
    if (value && run->model_analysis.values[value->index].origin == NP_FROM_DATA) {
        /* An inner tensor may be the file's start, or be called "input" by chance. */
        return !value->producer || !has_fitting_input(run, input) || np_choose_variant(run, 2) == 0
                   ? value
                   : nullptr;
    }
    static const char prefix[] = "serving_default_";
    const char *name =
        input->name + (np_has_prefix_ignore_case(input->name, prefix) ? strlen(prefix) : 0);
    size_t length = strlen(name) - (np_ends_with(name, ":0") ? strlen(":0") : 0);
    for (size_t i = 0; i < run->model->input_count; i++) {
        value = run->model->inputs[i];
        if (strlen(value->name) == length && strncmp(value->name, name, length) == 0) {
            return value;
        }
    }
    return nullptr;
}

static nnpar_status pair_by_shape(np_converted_run *run, const nnpar_value *input,
                                  const nnpar_value **out)
{
    size_t count = 0;
    for (size_t i = 0; i < run->model->input_count; i++) {
        count += may_be_counterpart(run, input, run->model->inputs[i]);
    }
    if (count == 0) {
        np_text text = {.ctx = run->ctx};
        np_text_printf(&text,
                       "the input '%s' (%s) corresponds to no input of the model, which has ",
                       input->name, NP_SHAPE_TEXT(&input->declared->shape));
        np_text_append_inputs(&text, run->model);
        np_text_printf(&text, "; expected a file that was converted from this model");
        return np_text_fail(&text, NNPAR_NOTHING_COMPARED);
    }
    size_t remaining_count = np_choose_variant(run, count);
    for (size_t i = 0; !*out; i++) {
        if (may_be_counterpart(run, input, run->model->inputs[i]) && remaining_count-- == 0) {
            *out = run->model->inputs[i];
        }
    }
    return NNPAR_OK;
}

static const nnpar_value *find_next_layer(const nnpar_value *value)
{
    return value->consumer_count > 0 ? np_find_layer_output_value(value->consumers[0]) : nullptr;
}

/* Scales that give the model's input, from the integers of the file's unnormalized input. */
static nnpar_status normalize_scales(np_converted_run *run, const np_converted_input *input)
{
    np_converted_value *state = &run->values[input->layer_value->index];
    const np_dump_scales *raw = state->scales;
    size_t count = NP_MAX(raw->count, input->mean->count);
    double *numbers;
    np_dump_scales *scales;
    NP_ARENA_NEW(run->ctx, &run->arena, numbers, 2 * count);
    NP_ARENA_NEW(run->ctx, &run->arena, scales, 1);
    for (size_t i = 0; i < count; i++) {
        double scale = raw->scales[i % raw->count];
        numbers[i] = scale / input->deviation->floats[i % input->deviation->count];
        numbers[count + i] =
            raw->zero_points[i % raw->count] + input->mean->floats[i % input->mean->count] / scale;
    }
    *scales = (np_dump_scales){count, numbers, numbers + count, raw->stored};
    state->scales = scales;
    return NNPAR_OK;
}

/* A model script's layers precede the model's input. If their effect is unknown, the last of them
 * is fed instead of the graph's input. */
static nnpar_status account_for_preprocessing(np_converted_run *run, np_converted_input *input)
{
    const nnpar_node *node = input->layer_value->producer;
    const nnpar_value *last = input->layer_value;
    const nnpar_value *next = find_next_layer(last);
    for (; next && np_is_inserted_layer_node(next->producer); next = find_next_layer(last)) {
        last = next;
    }
    bool is_fused = next && np_is_preprocessing_layer(next->producer);
    if (np_find_layer_attribute(node, NNPAR_INPUT_UNKNOWN_PREPROCESSING, NNPAR_ATTRIBUTE_INT)) {
        if (next && (is_fused || last == input->layer_value)) {
            run->values[next->index].unconfirmed_note =
                "the file's layer includes preprocessing whose parameters are not recorded";
        }
        input->fed_value = last == input->layer_value ? input->fed_value : last;
        input->layer_value = last;
        run->values[last->index].counterpart = input->counterpart;
        return NNPAR_OK;
    }
    input->deviation = np_find_layer_attribute(node, NNPAR_INPUT_DEVIATION, NNPAR_ATTRIBUTE_FLOATS);
    input->mean = input->deviation
                      ? np_find_layer_attribute(node, NNPAR_INPUT_MEAN, NNPAR_ATTRIBUTE_FLOATS)
                      : nullptr;
    bool is_quantized = run->values[input->layer_value->index].scales != nullptr;
    NP_TRY(input->mean && is_quantized ? normalize_scales(run, input) : NNPAR_OK);
    if (input->mean && !is_fused && last != input->layer_value) {
        run->values[last->index].counterpart = input->counterpart;
    } else if (!input->mean || is_quantized) {
        run->values[input->layer_value->index].counterpart = input->counterpart;
    }
    return NNPAR_OK;
}

nnpar_status np_pair_converted_inputs(np_converted_run *run)
{
    const nnpar_graph *graph = run->graph;
    NP_ARENA_NEW(run->ctx, &run->arena, run->inputs, graph->input_count);
    for (size_t i = 0; i < graph->input_count; i++) {
        const nnpar_value *value = graph->inputs[i];
        const nnpar_value *end = run->has_provenance ? find_next_layer(value) : nullptr;
        run->inputs[i] =
            (np_converted_input){value, end ? end : np_find_quantized_form(run, value),
                                 value->consumer_count > 0 ? find_by_name(run, value) : nullptr};
    }
    for (size_t i = 0; i < graph->input_count; i++) {
        np_converted_input *input = &run->inputs[i];
        if (input->fed_value->consumer_count == 0) {
            continue;
        }
        NP_TRY(input->counterpart ? NNPAR_OK
                                  : pair_by_shape(run, input->fed_value, &input->counterpart));
        run->is_partial |= input->counterpart->producer != nullptr;
        if (run->has_provenance) {
            NP_TRY(account_for_preprocessing(run, input));
        } else {
            run->values[input->layer_value->index].counterpart = input->counterpart;
        }
    }
    return NNPAR_OK;
}
