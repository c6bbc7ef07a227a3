/* Formats the result of a conversion as text, JSON or JUnit XML. */
#include "jobs/convert/convert.h"
#include "report/junit.h"
#include "report/notes.h"

#include <math.h>

constexpr int MAX_LISTED = 12;

typedef struct {
    const char *key;
    const char *label;
    np_color color;
} verdict;

static const verdict verdicts[] = {
    [NNPAR_EQUIVALENT] = {"equivalent", "Equivalent", NP_GREEN},
    [NNPAR_EQUIVALENCE_UNCHECKED] = {"unchecked", "Unchecked", NP_YELLOW},
    [NNPAR_NOT_EQUIVALENT] = {"different", "Not equivalent", NP_RED},
};

/* A difference that the user allowed is reported as approximate instead of as a failure. */
static const verdict *get_verdict(const nnpar_conversion *conversion, nnpar_equivalence equivalence)
{
    static const verdict approximate = {"approximate", "Approximate", NP_YELLOW};
    bool is_allowed = conversion->is_approximate && equivalence == NNPAR_NOT_EQUIVALENT;
    return is_allowed ? &approximate : &verdicts[equivalence];
}

static const np_shape *get_shape(const np_converted_partition *part, const nnpar_value *value)
{
    return &part->analysis.values[value->index].shape;
}

/* Returns what the dimensions depend on: "data", "input", "unknown", or NULL if they are static. */
static const char *get_dynamic_kind(const np_converted_partition *part, const nnpar_value *value)
{
    const np_shape *shape = get_shape(part, value);
    for (int axis = 0; axis < shape->rank; axis++) {
        if (np_dim_is_data_dependent(shape->dims[axis])) {
            return "data";
        }
    }
    if (shape->rank == NP_UNKNOWN_RANK) {
        return "unknown";
    }
    return np_shape_is_known(shape) ? nullptr : "input";
}

/* Indexes the graph inputs followed by the graph outputs. */
static const nnpar_value *get_graph_io(const nnpar_graph *graph, size_t index)
{
    return index < graph->input_count ? graph->inputs[index]
                                      : nnpar_graph_output(graph, index - graph->input_count);
}

static void append_dynamic_io(np_text *text, const np_converted_partition *part, unsigned flags)
{
    size_t max_count = flags & NNPAR_REPORT_FULL ? SIZE_MAX : MAX_LISTED;
    size_t match_count = 0;
    for (size_t i = 0; get_graph_io(part->graph, i); i++) {
        const nnpar_value *value = get_graph_io(part->graph, i);
        const char *kind = get_dynamic_kind(part, value);
        if (!kind || match_count++ >= max_count) {
            continue;
        }
        np_text_printf(text, "%s  %s ", match_count == 1 ? "Still dynamic:\n" : "",
                       i < part->graph->input_count ? "input " : "output");
        np_text_append_name(text, value->name, 0);
        np_text_printf(text, "  %s%s\n", NP_SHAPE_TEXT(get_shape(part, value)),
                       kind[0] == 'd' ? ", decided by the data" : "");
    }
    if (match_count > max_count) {
        np_text_printf(text, "  and %zu more\n", match_count - max_count);
    }
}

static void append_difference(np_text *text, const nnpar_output_difference *output, size_t width)
{
    np_text_printf(text, "  ");
    np_text_append_name(text, output->name, width + 2);
    if (output->trials == 0) {
        np_text_printf(text, "not checked");
    } else if (output->tipped == output->trials) {
        np_text_printf(text, "agrees layer by layer");
    } else if (output->max_abs == 0) {
        np_text_printf(text, "identical");
    } else if (isinf(output->max_abs)) {
        np_text_printf(text, "differs in shape, NaNs or infinities, or has no value");
    } else {
        np_text_printf(text, "maximum absolute error %.2g (relative error %.2g)", output->max_abs,
                       output->relative);
    }
    if (output->tipped > 0) {
        np_text_printf(
            text, "%s on %zu input%s, where rounding flipped an argmax or a quantization level",
            output->tipped < output->trials ? " except" : "", output->tipped,
            np_get_plural_suffix(output->tipped));
        np_text_printf(text, " (relative error %.2g)", output->tipped_relative);
    }
    np_text_printf(text, "\n");
}

static void append_differences(np_text *text, const np_verification *verification, unsigned flags)
{
    size_t width = 0;
    size_t shown = 0;
    double worst_hidden = 0;
    for (size_t i = 0; i < verification->output_count; i++) {
        width = np_fit_column_width(width, verification->outputs[i].name);
    }
    for (size_t i = 0; i < verification->output_count; i++) {
        const nnpar_output_difference *output = &verification->outputs[i];
        if (i < MAX_LISTED || flags & NNPAR_REPORT_FULL ||
            output->equivalence != NNPAR_EQUIVALENT) {
            append_difference(text, output, width);
            shown++;
        } else {
            worst_hidden = fmax(worst_hidden, output->relative);
        }
    }
    if (shown < verification->output_count) {
        np_text_printf(text, "  and %zu more, with a relative error of at most %.2g\n",
                       verification->output_count - shown, worst_hidden);
    }
}

static void append_verification(np_text *text, const nnpar_conversion *conversion,
                                const np_verification *verification, unsigned flags)
{
    const verdict *result = get_verdict(conversion, verification->equivalence);
    np_text_append_highlighted(text, flags, result->color, result->label, 0);
    if (verification->reason) {
        np_text_printf(text, ": ");
        np_text_append_name(text, verification->reason, 0);
    }
    np_text_printf(text, ".\nRan both models on %zu input%s", verification->trial_count,
                   np_get_plural_suffix(verification->trial_count));
    np_text_printf(text, "%s", verification->used_feed ? " (yours, and generated ones)" : "");
    if (verification->size_count > 1) {
        np_text_printf(text, ", in %zu sizes", verification->size_count);
    }
    if (verification->data_shape_count > 1) {
        np_text_printf(text, ", with %zu different shapes decided by the data",
                       verification->data_shape_count);
    }
    np_text_printf(text, ":\n");
    append_differences(text, verification, flags);
    if (verification->inner_count > 0 && verification->equivalence == NNPAR_EQUIVALENCE_UNCHECKED) {
        np_text_printf(text, "  The inputs of the part that can't be run agree (%zu tensor%s).\n",
                       verification->inner_count, np_get_plural_suffix(verification->inner_count));
    }
}

static void append_part(np_text *text, const nnpar_conversion *conversion,
                        const np_converted_partition *part, unsigned flags)
{
    size_t transposes = np_count_transposes(part->graph);
    np_text_printf(text, "%zu node%s", part->graph->node_count,
                   np_get_plural_suffix(part->graph->node_count));
    if (transposes > 0 || np_count_transposes(conversion->original) > 0) {
        np_text_printf(text, ", with %zu Transpose%s", transposes,
                       np_get_plural_suffix(transposes));
    }
    np_text_printf(text, ".\n");
    append_verification(text, conversion, &part->verification, flags);
    np_text_append_notes(text, part->notes, part->note_count, NNPAR_NOTE_PORT,
                         flags | NNPAR_REPORT_FULL);
    np_text_append_notes(text, part->notes, part->note_count, NNPAR_NOTE_CHANGE, flags);
    if (flags & NNPAR_REPORT_FULL) {
        np_text_append_notes(text, part->notes, part->note_count, NNPAR_NOTE_AXES, flags);
    }
    np_text_append_notes(text, part->notes, part->note_count, NNPAR_NOTE_TRANSPOSE, flags);
    np_text_append_notes(text, part->notes, part->note_count, NNPAR_NOTE_LEFT, flags);
    append_dynamic_io(text, part, flags);
}

static void append_engine_result(np_text *text, const nnpar_conversion *conversion, unsigned flags)
{
    size_t count = conversion->engine_fault_count;
    np_text_append_highlighted(text, flags, count > 0 ? NP_RED : NP_GREEN,
                               count > 0 ? "PARTLY FIXED" : "FIXED", 0);
    if (count > 0) {
        np_text_printf(text, ": the engine still has %zu fault%s on the result.\n", count,
                       np_get_plural_suffix(count));
    } else {
        np_text_printf(text, ": the engine computes the result correctly.\n");
    }
}

static void append_conversion(np_text *text, const nnpar_conversion *conversion, unsigned flags)
{
    const nnpar_graph *original = conversion->original;
    if (conversion->is_engine_tested) {
        append_engine_result(text, conversion, flags);
    }
    np_text_append_name(text, np_get_model_label(original), 0);
    np_text_printf(text, " has %zu node%s. The result has ", original->node_count,
                   np_get_plural_suffix(original->node_count));
    append_part(text, conversion, &conversion->parts[NP_MAIN_PART], flags);
    if (conversion->parts[NP_REMAINDER].graph) {
        np_text_printf(text, "\nThe remainder has ");
        append_part(text, conversion, &conversion->parts[NP_REMAINDER], flags);
    }
}

static void write_io_fields(np_json *json, const np_converted_partition *part,
                            const nnpar_value *value)
{
    np_json_write_string(json, "name", value->name);
    np_json_write_shape(json, "shape", get_shape(part, value));
    np_json_write_string(json, "dynamic", get_dynamic_kind(part, value));
}

static void write_graph_io(np_json *json, const nnpar_conversion *conversion,
                           const np_converted_partition *part)
{
    np_json_open(json, "inputs", '[');
    for (size_t i = 0; i < part->graph->input_count; i++) {
        np_json_open(json, nullptr, '{');
        write_io_fields(json, part, part->graph->inputs[i]);
        np_json_close(json, '}');
    }
    np_json_close(json, ']');
    np_json_open(json, "removed_inputs", '[');
    for (size_t i = 0; i < part->removed_input_count; i++) {
        np_json_write_string(json, nullptr, part->removed_inputs[i]->name);
    }
    np_json_close(json, ']');
    np_json_open(json, "outputs", '[');
    for (size_t i = 0; i < part->graph->output_count; i++) {
        const nnpar_output_difference *output = &part->verification.outputs[i];
        bool measured = output->trials > output->tipped;
        np_json_open(json, nullptr, '{');
        write_io_fields(json, part, part->graph->outputs[i].value);
        np_json_write_string(json, "verdict", get_verdict(conversion, output->equivalence)->key);
        np_json_write_int(json, "trials", (int64_t)output->trials);
        np_json_write_int(json, "tipped", (int64_t)output->tipped);
        np_json_write_double(json, "tipped_relative", output->tipped_relative);
        np_json_write_double(json, "max_abs", measured ? output->max_abs : NAN);
        np_json_write_double(json, "relative", measured ? output->relative : NAN);
        np_json_close(json, '}');
    }
    np_json_close(json, ']');
}

static void write_part(np_json *json, const nnpar_conversion *conversion,
                       const np_converted_partition *part)
{
    np_json_write_string(json, "reason", part->verification.reason);
    np_json_write_int(json, "node_count", (int64_t)part->graph->node_count);
    np_json_write_int(json, "transposes", (int64_t)np_count_transposes(part->graph));
    np_json_write_int(json, "trials", (int64_t)part->verification.trial_count);
    np_json_write_int(json, "sizes", (int64_t)part->verification.size_count);
    np_json_write_int(json, "data_shapes", (int64_t)part->verification.data_shape_count);
    write_graph_io(json, conversion, part);
    np_json_write_notes(json, part->notes, part->note_count);
}

static void write_conversion(np_text *text, const nnpar_conversion *conversion)
{
    np_json json = np_json_begin(text, "convert");
    np_json_write_string(&json, "model", conversion->original->model.path);
    np_json_write_string(&json, "verdict",
                         get_verdict(conversion, nnpar_conversion_equivalence(conversion))->key);
    write_part(&json, conversion, &conversion->parts[NP_MAIN_PART]);
    if (conversion->parts[NP_REMAINDER].graph) {
        np_json_open(&json, "remainder", '{');
        write_part(&json, conversion, &conversion->parts[NP_REMAINDER]);
        np_json_close(&json, '}');
    } else {
        np_json_write_string(&json, "remainder", nullptr);
    }
    np_json_write_double(&json, "engine_fault_count",
                         conversion->is_engine_tested ? (double)conversion->engine_fault_count
                                                      : NAN);
    np_json_write_warnings(&json, &conversion->warnings);
    np_json_write_reference_info(&json, conversion->tier);
    np_json_end(&json);
}

nnpar_status nnpar_report_conversion(nnpar_context *ctx, const nnpar_conversion *conversion,
                                     unsigned flags, char **out)
{
    NP_BEGIN(ctx, out, conversion);
    NP_TRY(np_check_report_flags(ctx, flags, NNPAR_REPORT_JUNIT, "a conversion"));
    if (flags & NNPAR_REPORT_JUNIT) {
        np_junit junit = np_junit_begin(ctx, "convert", conversion->original);
        append_conversion(&junit.summary, conversion, 0);
        np_junit_add_conversion(&junit, conversion);
        return np_junit_finish(&junit, &conversion->warnings, out);
    }
    np_text text = {.ctx = ctx};
    if (flags & NNPAR_REPORT_JSON) {
        write_conversion(&text, conversion);
    } else {
        append_conversion(&text, conversion, flags);
    }
    return np_text_finish(&text, out);
}
