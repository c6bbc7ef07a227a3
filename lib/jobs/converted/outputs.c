/* Ensures that the model's outputs are compared with what the file outputs, and not with tensors
 * inside it. */
#include "jobs/converted/run.h"

#include "core/cleanup.h"
#include "core/sequence.h"

#include <math.h>

static const nnpar_value *get_file_output(const np_converted_run *run, size_t index)
{
    return np_find_quantized_form(run, run->graph->outputs[index].value);
}

static double get_max_step(const np_dump_scales *scales)
{
    double step = 0;
    for (size_t i = 0; scales && i < scales->count; i++) {
        step = fmax(step, fabs(scales->scales[i]));
    }
    return step;
}

/* Whether the tensors, which have equally many elements, are equal but for their rounding. */
static nnpar_status detect_copy(np_converted_run *run, const nnpar_value *source,
                                const nnpar_value *output, bool *is_copy)
{
    NP_AUTO(tensor) *expected = nullptr;
    NP_AUTO(tensor) *actual = nullptr;
    NP_TRY(np_read_real_values(run, source, &expected));
    NP_TRY(np_read_real_values(run, output, &actual));
    double tolerance = get_max_step(run->values[source->index].scales) +
                       get_max_step(run->values[output->index].scales);
    *is_copy = true;
    for (size_t i = 0; *is_copy && i < actual->count; i++) {
        double a = np_tensor_get_double(expected, i);
        double b = np_tensor_get_double(actual, i);
        *is_copy = a == b || fabs(a - b) <= tolerance || (isnan(a) && isnan(b));
    }
    return NNPAR_OK;
}

static bool only_reshapes(np_layer_region region)
{
    for (size_t i = 0; i < region.computed_count; i++) {
        if (!np_is_reshaping_node(region.values[i]->producer)) {
            return false;
        }
    }
    return true;
}

/* An unpaired output takes the counterpart of the layer that it is computed from. */
static nnpar_status revise_output(np_pair_index *index, const nnpar_value *output, bool *is_revised)
{
    np_converted_run *run = index->run;
    np_layer_region region = np_find_upstream_region(index, output);
    const nnpar_value *source = region.operand_count == 1 ? region.operands[0] : nullptr;
    const np_layer_record *record = source ? index->converted_records[source->index] : nullptr;
    if (!record || run->values[source->index].is_exposed ||
        !(record->layer.value->is_output || run->has_provenance)) {
        return NNPAR_OK;
    }
    NP_TRY(np_compute_converted_tensors(run));
    const nnpar_tensor *tensor = run->tensors[output->index];
    if (!tensor || np_sequence_get_items(tensor) ||
        tensor->count != run->tensors[source->index]->count) {
        return NNPAR_OK;
    }
    /* A change of an integer's width takes arithmetic, so only its values show that it is one. */
    if (run->values[source->index].scales || only_reshapes(region)) {
        NP_TRY(detect_copy(run, source, output, &run->values[source->index].is_exposed));
    }
    if (!run->values[source->index].is_exposed) {
        np_converted_value *state = &run->values[output->index];
        state->dump_name = state->dump_name ? state->dump_name : output->name;
        state->counterpart = record->layer.value;
        state->axis_roles = run->values[source->index].axis_roles;
        run->values[source->index].dump_name = nullptr;
        index->converted_records[source->index] = nullptr;
        *is_revised = true;
    }
    return NNPAR_OK;
}

nnpar_status np_revise_output_pairs(np_pair_index *index, bool *is_revised)
{
    np_converted_run *run = index->run;
    for (size_t i = 0; i < run->graph->output_count; i++) {
        run->values[run->graph->outputs[i].value->index].is_exposed = true;
        run->values[get_file_output(run, i)->index].is_exposed = true;
    }
    for (size_t i = 0; i < run->graph->output_count; i++) {
        const nnpar_value *output = get_file_output(run, i);
        NP_TRY(index->converted_records[output->index] ? NNPAR_OK
                                                       : revise_output(index, output, is_revised));
    }
    return NNPAR_OK;
}

/* How a value of the model depends on the file. */
enum {
    FROM_FILE_OUTPUT = 1, /* the host computes it from an output of the file */
    BYPASSES_OUTPUTS = 2  /* it needs a tensor that the file doesn't output */
};

/* Only a format with provenance records end nodes. For the others, the host may only reshape. */
static void trace_host_values(const np_pair_index *index, uint8_t *flags)
{
    const np_converted_run *run = index->run;
    for (size_t i = 0; i < run->graph->input_count; i++) {
        if (run->inputs[i].counterpart) {
            flags[run->inputs[i].counterpart->index] = BYPASSES_OUTPUTS;
        }
    }
    for (size_t n = 0; n < run->model->node_count; n++) {
        const nnpar_node *node = run->model->nodes[n];
        uint8_t node_flags = 0;
        for (size_t i = 0; i < node->read_count; i++) {
            node_flags |= node->inputs[i] ? flags[node->inputs[i]->index] : 0;
        }
        node_flags = run->has_provenance || np_is_reshaping_node(node) ? node_flags : 0;
        for (size_t i = 0; i < node->output_count; i++) {
            const nnpar_value *value = node->outputs[i];
            if (value && run->model_analysis.values[value->index].origin == NP_FROM_DATA) {
                const nnpar_value *converted = index->converted_values[value->index];
                flags[value->index] = converted && run->values[converted->index].is_exposed
                                          ? FROM_FILE_OUTPUT
                                          : flags[value->index] | node_flags;
            }
        }
    }
}

nnpar_status np_mark_lost_outputs(np_pair_index *index, nnpar_comparison *comparison,
                                  const nnpar_value **first_lost)
{
    np_converted_run *run = index->run;
    uint8_t *flags;
    NP_ARENA_NEW(run->ctx, &index->arena, flags, run->model->value_count);
    trace_host_values(index, flags);
    for (size_t i = 0; i < comparison->output_count; i++) {
        np_output_record *output = &comparison->outputs[i];
        const nnpar_value *value = output->value;
        bool is_expected = output->state == NP_OUTPUT_MISSING ||
                           (value->producer && index->converted_values[value->index]);
        if (is_expected && output->state != NP_OUTPUT_FAILS &&
            flags[value->index] != FROM_FILE_OUTPUT) {
            output->state = NP_OUTPUT_MISSING;
            *first_lost = *first_lost ? *first_lost : value;
        }
    }
    return NNPAR_OK;
}

nnpar_status np_warn_about_output_order(const np_pair_index *index, nnpar_comparison *comparison)
{
    const np_converted_run *run = index->run;
    size_t count = run->graph->output_count;
    for (size_t i = 0; count == run->model->output_count && i < count; i++) {
        const np_layer_record *record = index->converted_records[get_file_output(run, i)->index];
        if (record && record->layer.value->is_output &&
            record->layer.value != run->model->outputs[i].value) {
            return np_warn(run->ctx, &comparison->warnings,
                           "the file's outputs are in another order than the model's: its output "
                           "%zu is '%s', not '%s'",
                           i, record->layer.value->name, run->model->outputs[i].value->name);
        }
    }
    return NNPAR_OK;
}
