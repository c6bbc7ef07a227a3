/* Formats the README and the summary of a reproducer. */
#include "report/reproducer.h"

#include "report/comparison_parts.h"
#include "report/report.h"

static const nnpar_finding *get_original_finding(const nnpar_reproducer *reproducer)
{
    return &reproducer->comparison->findings[0].finding;
}

static void write_confirmation(np_text *text, const nnpar_reproducer *reproducer)
{
    if (reproducer->confirmation == NNPAR_UNCONFIRMED) {
        np_text_printf(text, "Unconfirmed: %s. The fault may not show on it.\n",
                       reproducer->unconfirmed_reason);
    } else if (reproducer->confirmation == NNPAR_CONFIRMED_BY_REPLAY) {
        np_text_printf(text, "Confirmed by replay: the fault that was proven on the full model "
                             "changes this one's output too. The target itself has not run it.\n");
    } else {
        np_text_printf(text, "Confirmed: the engine ran this model, and its output is wrong.%s\n",
                       reproducer->comparison->engine->is_nondeterministic
                           ? " On the full model its outputs changed from run to run, so run this "
                             "one several times."
                           : "");
    }
}

static void write_data_notice(np_text *text, const nnpar_reproducer *reproducer)
{
    size_t constant_count = reproducer->candidate.structural_constant_count;
    if (reproducer->keeps_data) {
        np_text_printf(text, "It contains ORIGINAL weights and activations. Names and metadata are "
                             "removed.\n");
        return;
    }
    np_text_printf(text, "Weights and inputs are random, and names and metadata are removed. The "
                         "operators keep their attributes");
    if (constant_count > 0) {
        np_text_printf(text, " and %zu constant input%s (shapes, bounds or regular indices)",
                       constant_count, np_get_plural_suffix(constant_count));
    }
    np_text_printf(text, ".\n");
}

static void write_values(np_text *text, const np_reproducer_candidate *candidate,
                         const nnpar_value *const *values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const nnpar_tensor *tensor =
            values[i] ? candidate->reference.values[values[i]->index] : nullptr;
        np_text_printf(text, "%s%s", i > 0 ? ", " : "", values[i] ? values[i]->name : "-");
        if (tensor) {
            np_text_printf(text, " [%s]", NP_SHAPE_TEXT(&tensor->shape));
        }
    }
}

void np_text_append_candidate_nodes(np_text *text, const np_reproducer_candidate *candidate)
{
    for (size_t n = 0; n < candidate->graph->node_count; n++) {
        const nnpar_node *node = candidate->graph->nodes[n];
        np_text_printf(text, "    ");
        write_values(text, candidate, node->outputs, node->output_count);
        np_text_printf(text, " = %s(", node->op_type);
        write_values(text, candidate, node->inputs, node->input_count);
        np_text_printf(text, ")");
        for (size_t i = 0; i < node->attribute_count; i++) {
            np_text_printf(text, " ");
            np_text_append_name(text, node->attributes[i].name, 0);
            np_text_printf(text, "=");
            np_text_append_attribute_values(text, &node->attributes[i], SIZE_MAX);
        }
        np_text_printf(text, "\n");
    }
}

static void write_fault(np_text *text, const nnpar_reproducer *reproducer)
{
    const nnpar_comparison *comparison = reproducer->candidate.comparison;
    const nnpar_finding *finding = comparison ? &comparison->findings[0].finding : nullptr;
    np_text_printf(text, "Cause on the full model: `%s`.\n",
                   get_original_finding(reproducer)->cause);
    if (finding) {
        np_text_printf(text, "On this one, at `%s`: ", finding->layer->value->name);
        np_text_append_name(text, finding->detail, 0);
        np_text_printf(text, ".\n");
    }
    if (finding && finding->proven && finding->layer->isolated) {
        np_text_printf(text,
                       "On `input.npz`, the maximum absolute error is %.3g, and the relative error "
                       "is %.1e of the wrong output's norm.\n",
                       finding->layer->isolated->max_abs, finding->error);
    }
    if (finding && finding->runtime_note) {
        np_text_printf(text, "%s\n", finding->runtime_note);
    }
}

void np_text_append_engine(np_text *text, const char *engine)
{
    if (engine) {
        np_text_printf(text, "Engine: ");
        np_text_append_name(text, engine, 0);
        np_text_printf(text, ".\n\n");
    }
}

void np_text_append_model_section(np_text *text, const np_reproducer_candidate *candidate)
{
    np_text_printf(text, "\n## The model\n\nONNX opset %lld:\n\n",
                   (long long)nnpar_graph_opset(candidate->graph, ""));
    np_text_append_candidate_nodes(text, candidate);
    np_text_printf(text, "\n");
}

void np_text_append_files_section(np_text *text, const np_reproducer_candidate *candidate,
                                  const char *converted_format)
{
    np_text_printf(text, "\n## To reproduce it\n\n");
    if (converted_format) {
        np_text_printf(text, "Convert `model.onnx` to %s, run that", converted_format);
    } else {
        np_text_printf(text, "Run `model.onnx`");
    }
    np_text_printf(text,
                   " on `input.npz`, and compare the result "
                   "with these. Tensors are keyed by name.\n\n"
                   "- `expected.npz`: what the ONNX specification requires, computed by nnparity\n"
                   "%s%s",
                   candidate->predicted.tensors
                       ? "- `predicted.npz`: the output that the proven fault predicts\n"
                       : "",
                   candidate->observed.tensors ? "- `observed.npz`: the engine's actual output\n"
                                               : "");
}

static void append_conversion(np_text *text, const nnpar_reproducer *reproducer)
{
    const np_converted_record *record = reproducer->comparison->converted;
    if (!record || !reproducer->converted_format) {
        return;
    }
    np_text_printf(text, "Conversion: ONNX to %s", reproducer->converted_format);
    if (reproducer->converter) {
        np_text_printf(text, ", by ");
        np_text_append_name(text, reproducer->converter, 0);
    }
    if (record->stage_label[0]) {
        np_text_printf(text, ", at the stage '");
        np_text_append_name(text, record->stage_label, 0);
        np_text_printf(text, "'");
    }
    np_text_printf(text, ". nnparity ran the converted file itself.\n\n");
}

void np_text_append_reproducer(np_text *text, const nnpar_reproducer *reproducer)
{
    const np_reproducer_candidate *candidate = &reproducer->candidate;
    const nnpar_node *node = get_original_finding(reproducer)->node;
    np_text_printf(text, "# A wrong result %s %s\n\n", node ? "at" : "from the input of",
                   node && candidate->graph->node_count > 1 ? "a group of nodes"
                                                            : candidate->graph->nodes[0]->op_type);
    np_text_append_engine(text, reproducer->engine);
    append_conversion(text, reproducer);
    write_confirmation(text, reproducer);
    np_text_printf(text, "\n");
    write_fault(text, reproducer);
    np_text_append_model_section(text, candidate);
    write_data_notice(text, reproducer);
    np_text_append_files_section(text, candidate, reproducer->converted_format);
}

static void write_summary(np_text *text, const nnpar_reproducer *reproducer)
{
    const nnpar_finding *finding = get_original_finding(reproducer);
    size_t count = reproducer->candidate.graph->node_count;
    np_text_printf(text, "The first fault is at ");
    np_text_append_name(
        text, finding->node ? np_node_get_label(finding->node) : finding->output->name, 0);
    np_text_printf(text, " (%s): %s. The reproducer has %zu node%s:\n\n",
                   finding->node ? finding->node->op_type : "an input", finding->cause, count,
                   np_get_plural_suffix(count));
    np_text_append_candidate_nodes(text, &reproducer->candidate);
    np_text_printf(text, "\n");
    write_confirmation(text, reproducer);
    if (!finding->node) {
        np_text_printf(text, "A fault at an input is usually the application's preprocessing. Send "
                             "this only if the toolchain does the preprocessing.\n");
    }
    write_data_notice(text, reproducer);
    if (!reproducer->engine) {
        np_text_printf(text, "Add your toolchain's version and options to the bug report.\n");
    }
}

static void write_json(np_text *text, const nnpar_reproducer *reproducer)
{
    static const char *const methods[] = {nullptr, "replay", "runner"};
    const nnpar_graph *graph = reproducer->candidate.graph;
    np_json json = np_json_begin(text, "reduce");
    np_json_write_verdict(&json, reproducer->comparison);
    np_json_write_bool(&json, "confirmed", reproducer->confirmation != NNPAR_UNCONFIRMED);
    np_json_write_string(&json, "confirmed_by", methods[reproducer->confirmation]);
    np_json_write_string(&json, "doubt", reproducer->unconfirmed_reason);
    np_json_write_bool(&json, "original_data", reproducer->keeps_data);
    np_json_open(&json, "nodes", '[');
    for (size_t n = 0; n < graph->node_count; n++) {
        np_json_write_string(&json, nullptr, graph->nodes[n]->op_type);
    }
    np_json_close(&json, ']');
    np_json_write_int(&json, "runs", (int64_t)reproducer->run_count);
    np_json_write_warnings(&json, &reproducer->comparison->warnings);
    np_json_end(&json);
}

nnpar_status nnpar_report_reproducer(nnpar_context *ctx, const nnpar_reproducer *reproducer,
                                     unsigned flags, char **out)
{
    NP_BEGIN(ctx, out, reproducer);
    NP_TRY(np_check_report_flags(ctx, flags, 0, "a reproducer"));
    np_text text = {ctx};
    if (flags & NNPAR_REPORT_JSON) {
        write_json(&text, reproducer);
    } else {
        write_summary(&text, reproducer);
    }
    return np_text_finish(&text, out);
}
