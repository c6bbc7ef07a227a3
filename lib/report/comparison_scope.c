/* Reports the scope of a comparison: its stages, samples, engine and unverified nodes. */
#include "report/comparison_parts.h"

#include "compare/result/coverage.h"

constexpr int MAX_LISTED_UNVERIFIED = 3;

static const struct {
    const char *key;
    const char *description;
} steps[] = {
    [NP_STEP_UNKNOWN] = {nullptr, nullptr},
    [NP_STEP_PARSING] = {"parsing", "parsing"},
    [NP_STEP_OPTIMIZATION] = {"optimization", "the model script or the optimizer"},
    [NP_STEP_QUANTIZATION] = {"quantization", "quantization"},
    [NP_STEP_DEVICE] = {"device", "the compiler or the device"},
};

static const struct {
    const char *key;
    const char *description;
} methods[] = {
    [NP_BY_OUTPUTS] = {"outputs", "only its outputs were compared"},
    [NP_BY_EXPOSING] = {"exposing", "intermediate tensors were made outputs"},
    [NP_BY_CUTTING] = {"cutting",
                       "it doesn't return every intermediate tensor, so the model was cut"},
};

/* Returns the last stage before the diverging one that verifies the faulty node, or NULL. */
static const np_stage *find_last_passing_stage(const nnpar_comparison *comparison)
{
    for (size_t i = comparison->shown_stage; i-- > 0;) {
        if (!comparison->stages[i].misses_faulty_node) {
            return &comparison->stages[i];
        }
    }
    return nullptr;
}

/* Returns the first toolchain step after the last passing stage. */
static np_tool_step get_first_suspect_step(const nnpar_comparison *comparison)
{
    const np_stage *passing = find_last_passing_stage(comparison);
    np_tool_step last = comparison->stages[comparison->shown_stage].step;
    if (last == NP_STEP_UNKNOWN) {
        return last;
    }
    return passing ? (np_tool_step)NP_MIN(passing->step + 1, last) : NP_STEP_PARSING;
}

static void append_suspect_steps(np_text *text, const nnpar_comparison *comparison)
{
    const np_stage *diverging = &comparison->stages[comparison->shown_stage];
    const np_stage *passing = find_last_passing_stage(comparison);
    np_tool_step first = get_first_suspect_step(comparison);
    np_text_printf(text, "The first stage that diverges is '");
    np_text_append_name(text, diverging->marked_label, 0);
    np_text_printf(text, "', so the fault is in ");
    if (first != NP_STEP_UNKNOWN) {
        for (np_tool_step step = first; step <= diverging->step; step++) {
            np_text_printf(text, "%s%s", step > first ? ", or in " : "", steps[step].description);
        }
    } else if (passing) {
        np_text_printf(text, "what the toolchain did after '");
        np_text_append_name(text, passing->marked_label, 0);
        np_text_printf(text, "'");
    } else {
        np_text_printf(text, "parsing, or in whatever else came before that dump");
    }
    np_text_printf(text, ".\n");
}

static void append_stage(np_text *text, const np_stage *stage, size_t width, unsigned flags)
{
    static const struct {
        np_color color;
        const char *label;
    } verdicts[] = {{NP_GREEN, "match"},
                    {NP_GREEN, "noise"},
                    {NP_RED, "DIVERGED"},
                    {NP_YELLOW, "inconclusive"}};
    const nnpar_comparison *comparison = stage->comparison;
    np_text_printf(text, "  ");
    np_text_append_name(text, stage->marked_label, width + 2);
    np_text_append_highlighted(text, flags, verdicts[comparison->verdict].color,
                               verdicts[comparison->verdict].label, 0);
    if (comparison->finding_count > 0) {
        const nnpar_finding *first = &comparison->findings[0].finding;
        np_text_printf(text, " at ");
        np_text_append_name(text,
                            first->node ? np_node_get_label(first->node) : first->output->name, 0);
        np_text_printf(text, " (%s)", first->cause);
        np_text_append_vendor_layer(text, comparison, first->layer);
    }
    if (comparison->finding_count > 1) {
        np_text_printf(text, ", and at %zu more", comparison->finding_count - 1);
    }
    np_text_printf(text, "%s\n",
                   stage->misses_faulty_node ? ", but its dump doesn't reach the faulty node" : "");
}

static void append_stages(np_text *text, const nnpar_comparison *comparison, unsigned flags)
{
    if (comparison->finding_count > 0) {
        append_suspect_steps(text, comparison);
    } else {
        np_text_printf(text, "No stage diverges. The metrics are those of '");
        np_text_append_name(text, comparison->stages[comparison->shown_stage].marked_label, 0);
        np_text_printf(text, "'.\n");
    }
    size_t width = 0;
    for (size_t i = 0; i < comparison->stage_count; i++) {
        width = np_fit_column_width(width, comparison->stages[i].label);
    }
    for (size_t i = 0; i < comparison->stage_count; i++) {
        append_stage(text, &comparison->stages[i], width, flags);
    }
}

/* Returns NULL on failure, and stores the status in `text`. */
static bool *find_unverified_nodes(np_text *text, const nnpar_comparison *comparison)
{
    bool *unverified = nullptr;
    if (text->status == NNPAR_OK) {
        text->status = np_find_unverified_nodes(text->ctx, comparison, &unverified);
    }
    return unverified;
}

static void append_unverified_nodes(np_text *text, const nnpar_comparison *comparison)
{
    const nnpar_graph *graph = comparison->graph;
    bool *unverified = find_unverified_nodes(text, comparison);
    size_t count = 0;
    for (size_t i = 0; unverified && i < graph->node_count; i++) {
        if (unverified[i] && count++ < MAX_LISTED_UNVERIFIED) {
            const char *lead = comparison->converted ? "The file" : "The dump";
            np_text_printf(text, "%s%s", count == 1 ? lead : "",
                           count == 1 ? " can't verify " : ", ");
            np_text_append_node(text, graph->nodes[i]);
        }
    }
    if (count > MAX_LISTED_UNVERIFIED) {
        np_text_printf(text, " and %zu more", count - MAX_LISTED_UNVERIFIED);
    }
    np_text_printf(text, "%s", count > 0 ? ".\n" : "");
    np_free(unverified);
}

static void append_engine(np_text *text, const np_engine_record *engine)
{
    np_text_printf(text, "The engine ran %zu times; %s.\n", engine->run_count,
                   methods[engine->method].description);
    if (engine->run_difference > 0 && !engine->is_nondeterministic) {
        np_text_printf(text,
                       "Its outputs for the same input differ by %.1e, which is only rounding.\n",
                       engine->run_difference);
    }
}

static void append_samples(np_text *text, const nnpar_comparison *comparison)
{
    size_t count = comparison->listed_sample_count;
    size_t analyzed_count = 0;
    for (size_t i = 0; i < count; i++) {
        analyzed_count += comparison->listed_samples[i].is_analyzed;
    }
    if (analyzed_count < count) {
        np_text_printf(text,
                       "Compared the outputs of %zu samples, and analyzed the layers of %zu: the "
                       "first, and any outliers.\n",
                       count, analyzed_count);
    } else if (count > 0) {
        np_text_printf(text,
                       "Compared %zu samples; each layer shows the metrics of its worst sample.\n",
                       count);
    }
}

void np_text_append_scope(np_text *text, const nnpar_comparison *comparison, unsigned flags)
{
    if (np_has_details(flags) || comparison->finding_count == 0) {
        append_unverified_nodes(text, comparison);
    }
    append_samples(text, comparison);
    if (comparison->engine &&
        (np_has_details(flags) || comparison->engine->method == NP_BY_OUTPUTS)) {
        append_engine(text, comparison->engine);
    }
    if (comparison->stage_count > 0) {
        append_stages(text, comparison, flags);
    }
    np_text_append_converted_scope(text, comparison, flags);
}

static void write_stages(np_json *json, const nnpar_comparison *comparison)
{
    np_json_open(json, "stages", '[');
    for (size_t i = 0; i < comparison->stage_count; i++) {
        const np_stage *stage = &comparison->stages[i];
        np_json_open(json, nullptr, '{');
        np_json_write_message(json, "label", stage->marked_label);
        np_json_write_string(json, "step", steps[stage->step].key);
        np_json_write_dump_path(json, stage->comparison->dump_path,
                                stage->comparison->sample_count);
        np_json_write_string(json, "precision", nnpar_dtype_name(stage->comparison->precision));
        np_json_write_verdict(json, stage->comparison);
        np_json_write_int(json, "finding_count", (int64_t)stage->comparison->finding_count);
        np_json_write_bool(json, "misses_culprit", stage->misses_faulty_node);
        np_json_write_converted(json, stage->comparison);
        np_json_write_findings(json, "findings", stage->comparison->findings,
                               stage->comparison->finding_count);
        np_json_write_outputs(json, stage->comparison);
        np_json_close(json, '}');
    }
    np_json_close(json, ']');
    bool diverging = comparison->stage_count > 0 && comparison->finding_count > 0;
    const np_stage *stage = diverging ? &comparison->stages[comparison->shown_stage] : nullptr;
    np_json_write_message(json, "broken_stage", stage ? stage->marked_label : nullptr);
    np_json_open(json, "suspect_steps", '[');
    if (stage && stage->step != NP_STEP_UNKNOWN) {
        for (np_tool_step step = get_first_suspect_step(comparison); step <= stage->step; step++) {
            np_json_write_string(json, nullptr, steps[step].key);
        }
    }
    np_json_close(json, ']');
}

static void write_samples(np_json *json, const nnpar_comparison *comparison)
{
    np_json_open(json, "samples", '[');
    for (size_t i = 0; i < comparison->listed_sample_count; i++) {
        const np_listed_sample *sample = &comparison->listed_samples[i];
        const nnpar_comparison verdict_only = {.verdict = sample->verdict};
        const nnpar_comparison *result = sample->comparison ? sample->comparison : &verdict_only;
        np_json_open(json, nullptr, '{');
        np_json_write_message(json, "name", sample->name);
        np_json_write_dump_path(json, result->dump_path, comparison->listed_sample_count);
        np_json_write_verdict(json, result);
        np_json_write_bool(json, "is_analyzed", sample->is_analyzed);
        np_json_close(json, '}');
    }
    np_json_close(json, ']');
}

static void write_engine(np_json *json, const np_engine_record *engine)
{
    if (!engine) {
        np_json_write_string(json, "runner", nullptr);
        return;
    }
    np_json_open(json, "runner", '{');
    np_json_write_message(json, "name", engine->name);
    np_json_write_int(json, "runs", (int64_t)engine->run_count);
    np_json_write_string(json, "method", methods[engine->method].key);
    np_json_write_message(json, "refusal", engine->load_error);
    np_json_write_bool(json, "repeatable", !engine->is_nondeterministic);
    np_json_write_double(json, "difference_between_runs", engine->run_difference);
    np_json_write_bool(json, "fusion", engine->fuses);
    np_json_write_string(json, "cured_by",
                         engine->fixing_tensor ? engine->fixing_tensor->name : nullptr);
    np_json_write_bool(json, "cure_suffices", engine->is_fix_sufficient);
    np_json_close(json, '}');
}

void np_json_write_scope(np_json *json, const nnpar_comparison *comparison)
{
    bool *unverified = find_unverified_nodes(json->text, comparison);
    np_json_open(json, "unvouched", '[');
    for (size_t i = 0; unverified && i < comparison->graph->node_count; i++) {
        const nnpar_node *node = comparison->graph->nodes[i];
        if (unverified[i] && np_node_get_first_output(node)) {
            np_json_open(json, nullptr, '{');
            np_json_write_node(json, node, np_node_get_first_output(node));
            np_json_close(json, '}');
        }
    }
    np_json_close(json, ']');
    np_free(unverified);
    np_json_write_converted(json, comparison);
    write_samples(json, comparison);
    write_stages(json, comparison);
    write_engine(json, comparison->engine);
}
