/* Formats the result of a target check as text, JSON or JUnit XML. */
#include "jobs/convert/check.h"

#include "report/junit.h"

#include <math.h>

static const struct {
    const char *label;
    np_color color;
} severities[] = {
    [NNPAR_SEVERITY_NOTE] = {"note", NP_GREEN},
    [NNPAR_SEVERITY_WARNING] = {"warning", NP_YELLOW},
    [NNPAR_SEVERITY_ERROR] = {"error", NP_RED},
};

static const struct {
    const char *key;
    const char *phrase;
} remedies[] = {
    [NP_NO_REMEDY] = {nullptr, "no exact rewrite is known"},
    [NP_BY_REWRITE] = {"rewrite", "the command at the end rewrites it"},
    [NP_BY_SHAPE] = {"shape", "the command at the end fixes the shape"},
    [NP_BY_CUT] = {"cut",
                   "the command at the end cuts it off; add --remainder to run it on the host"},
    [NP_BY_SMALLER_CUT] = {"smaller-cut", "no exact rewrite is known; this leaves it to the host:"},
};

static void append_line(np_text *text, const char *label, const char *message)
{
    if (message) {
        np_text_printf(text, "%s", label);
        np_text_append_name(text, message, 0);
        np_text_printf(text, "\n");
    }
}

void np_text_append_violation(np_text *text, const nnpar_hazard *violation)
{
    np_text_printf(text, "    ");
    if (violation->node) {
        np_text_append_name(text, np_node_get_label(violation->node), 0);
        np_text_printf(text, " (");
        np_text_append_name(text, violation->node->op_type, 0);
        np_text_printf(text, "): ");
    } else if (violation->output) {
        np_text_printf(text, "input '");
        np_text_append_name(text, violation->output->name, 0);
        np_text_printf(text, "': ");
    }
    append_line(text, "", violation->message);
}

/* Appends the violations of `rule` that have the workaround `remedy`. */
static void append_violations(np_text *text, const nnpar_assessment *assessment,
                              const np_rule *rule, np_remedy remedy, unsigned flags)
{
    size_t max_count = np_has_details(flags) ? SIZE_MAX : 1;
    size_t match_count = 0;
    const char *fix = nullptr;
    for (size_t i = 0; i < assessment->inspection.count; i++) {
        const np_hazard *violation = &assessment->hazards[i];
        if (violation->rule == rule && violation->remedy == remedy && match_count++ < max_count) {
            np_text_append_violation(text, &violation->public_hazard);
            fix = violation->public_hazard.fix;
        }
    }
    if (match_count > max_count) {
        np_text_printf(text, "    and %zu more\n", match_count - max_count);
    }
    if (match_count > 0 && (remedy != NP_NO_REMEDY || rule->severity != NNPAR_SEVERITY_NOTE)) {
        append_line(text, "      fix: ", remedies[remedy].phrase);
        append_line(text, "        ", remedy == NP_BY_SMALLER_CUT ? fix : nullptr);
    }
}

static void append_rule(np_text *text, const nnpar_assessment *assessment, const np_rule *rule,
                        unsigned flags)
{
    np_text_printf(text, "  ");
    np_text_append_highlighted(text, flags, severities[rule->severity].color,
                               severities[rule->severity].label, 0);
    append_line(text, ": ", rule->name);
    for (size_t remedy = 0; remedy < NP_COUNT(remedies); remedy++) {
        append_violations(text, assessment, rule, (np_remedy)remedy, flags);
    }
    append_line(text, "      advice: ", rule->values[NP_KEY_ADVICE]);
    append_line(
        text, "      evidence: ", np_has_details(flags) ? rule->values[NP_KEY_EVIDENCE] : nullptr);
}

static bool is_violated(const nnpar_assessment *assessment, const np_rule *rule)
{
    for (size_t i = 0; i < assessment->inspection.count; i++) {
        if (assessment->hazards[i].rule == rule) {
            return true;
        }
    }
    return false;
}

static void append_kind(np_text *text, const nnpar_assessment *assessment,
                        const np_violation_kind *kind, int severity, unsigned flags)
{
    const char *heading = np_has_details(flags) ? kind->heading : nullptr;
    for (size_t i = 0; i < assessment->profile->rule_count; i++) {
        const np_rule *rule = &assessment->profile->rules[i];
        if (rule->kind == kind && (int)rule->severity == severity &&
            is_violated(assessment, rule)) {
            append_line(text, "\n", heading);
            append_rule(text, assessment, rule, flags);
            heading = nullptr;
        }
    }
}

/* Lists the errors first. */
static void append_rules(np_text *text, const nnpar_assessment *assessment, unsigned flags)
{
    for (int severity = NNPAR_SEVERITY_ERROR; severity >= 0; severity--) {
        for (const np_violation_kind *kind = np_violation_kinds; kind->name; kind++) {
            append_kind(text, assessment, kind, severity, flags);
        }
    }
    if (assessment->inspection.count > 0 && !np_has_details(flags)) {
        np_text_printf(text, "--all lists every node, and the evidence for each rule.\n");
    }
}

static void append_partition(np_text *text, const nnpar_assessment *assessment)
{
    size_t subgraphs = assessment->inspection.subgraph_count;
    np_text_printf(text, "\nPredicted for the model as written: %zu subgraph%s", subgraphs,
                   np_get_plural_suffix(subgraphs));
    if (assessment->profile->max_subgraphs > 0) {
        np_text_printf(text, " (the limit is %zu)", assessment->profile->max_subgraphs);
    }
    np_text_printf(text, ", with %zu of %zu nodes offloaded.\n",
                   assessment->layer_count - assessment->host_count, assessment->layer_count);
}

static void append_plan(np_text *text, const nnpar_assessment *assessment)
{
    const np_partition *part = &assessment->partition;
    bool has_fix = part->end_count > 0;
    for (size_t i = 0; i < assessment->inspection.count; i++) {
        np_remedy remedy = assessment->hazards[i].remedy;
        has_fix = has_fix || remedy == NP_BY_REWRITE || remedy == NP_BY_SHAPE;
    }
    if (has_fix && !np_get_model_file(assessment)) {
        np_text_printf(text, "Commands need the model in a file: save it as " NP_DEFAULT_MODEL_FILE
                             ".\n");
    }
    if (part->has_node && part->node_count == 0 && assessment->layer_count > 0) {
        np_text_printf(text, "The target accepts no part of it.\n");
    } else if (part->end_count > 0) {
        np_text_printf(text,
                       "The recommended part has %zu node%s, and %.0f%% "
                       "of the arithmetic:\n",
                       part->node_count, np_get_plural_suffix(part->node_count),
                       floor(100 * part->cost_fraction));
    } else if (has_fix) {
        np_text_printf(text, "Once rewritten, it needs no cut:\n");
    }
    append_line(text, "  ", has_fix ? assessment->command : nullptr);
}

static void append_assessment(np_text *text, const nnpar_assessment *assessment, unsigned flags)
{
    const nnpar_graph *graph = assessment->inspection.analysis.graph;
    const char *const *header = assessment->profile->header;
    np_text_append_name(text, np_get_model_label(graph), 0);
    np_text_printf(text, " on ");
    np_text_append_name(text, header[NP_KEY_NAME], 0);
    for (int severity = NNPAR_SEVERITY_ERROR; severity >= 0; severity--) {
        size_t count = assessment->severity_counts[severity];
        np_text_printf(text, "%s %zu %s%s", severity == NNPAR_SEVERITY_ERROR ? ":" : ",", count,
                       severities[severity].label, np_get_plural_suffix(count));
    }
    np_text_printf(text, ".\n");
    append_line(text, "This is based on a profile, and no vendor's tool was run: ",
                header[NP_KEY_ABOUT] ? header[NP_KEY_ABOUT] : header[NP_KEY_NAME]);
    append_rules(text, assessment, flags);
    append_partition(text, assessment);
    append_plan(text, assessment);
}

static void write_violation(np_json *json, const np_hazard *violation)
{
    const nnpar_hazard *shown = &violation->public_hazard;
    np_json_open(json, nullptr, '{');
    np_json_write_string(json, "rule", shown->rule);
    np_json_write_string(json, "kind", shown->kind);
    np_json_write_string(json, "severity", severities[shown->severity].label);
    np_json_write_string(json, "node", shown->node ? np_node_get_label(shown->node) : nullptr);
    np_json_write_string(json, "op", shown->node ? shown->node->op_type : nullptr);
    np_json_write_string(json, "output", shown->output ? shown->output->name : nullptr);
    np_json_write_string(json, "message", shown->message);
    np_json_write_string(json, "fix", shown->fix);
    np_json_write_string(json, "remedy", remedies[violation->remedy].key);
    np_json_write_string(json, "advice", shown->advice);
    np_json_write_string(json, "evidence", shown->evidence);
    np_json_close(json, '}');
}

static void write_value_names(np_json *json, const char *key, const nnpar_value *const *values,
                              size_t count)
{
    np_json_open(json, key, '[');
    for (size_t i = 0; i < count; i++) {
        np_json_write_string(json, nullptr, values[i]->name);
    }
    np_json_close(json, ']');
}

static bool has_start_input(const np_partition *part, const nnpar_node *node)
{
    for (size_t i = 0; i < node->read_count; i++) {
        for (size_t s = 0; s < part->start_count; s++) {
            if (node->inputs[i] == part->starts[s]) {
                return true;
            }
        }
    }
    return false;
}

static void write_partition(np_json *json, const nnpar_graph *graph, const np_partition *part)
{
    np_json_open(json, "start_nodes", '[');
    for (size_t n = 0; part->start_count > 0 && n < graph->node_count; n++) {
        if (part->has_node[n] && has_start_input(part, graph->nodes[n])) {
            np_json_write_string(json, nullptr, np_node_get_label(graph->nodes[n]));
        }
    }
    np_json_close(json, ']');
    np_json_open(json, "end_nodes", '[');
    for (size_t i = 0; i < part->end_count; i++) {
        if (i == 0 || part->ends[i]->producer != part->ends[i - 1]->producer) {
            np_json_write_string(json, nullptr, np_node_get_label(part->ends[i]->producer));
        }
    }
    np_json_close(json, ']');
    write_value_names(json, "start_tensors", part->starts, part->start_count);
    write_value_names(json, "end_tensors", part->ends, part->end_count);
    np_json_write_double(json, "accepted_share", part->has_node ? part->cost_fraction : NAN);
}

static void write_assessment(np_text *text, const nnpar_assessment *assessment)
{
    const nnpar_graph *graph = assessment->inspection.analysis.graph;
    size_t limit = assessment->profile->max_subgraphs;
    np_json json = np_json_begin(text, "check");
    np_json_write_string(&json, "model", graph->model.path);
    np_json_write_string(&json, "target", assessment->profile->header[NP_KEY_NAME]);
    np_json_open(&json, "findings", '[');
    for (size_t i = 0; i < assessment->inspection.count; i++) {
        write_violation(&json, &assessment->hazards[i]);
    }
    np_json_close(&json, ']');
    write_partition(&json, graph, &assessment->partition);
    np_json_write_string(&json, "fix", assessment->command);
    np_json_write_int(&json, "subgraphs", (int64_t)assessment->inspection.subgraph_count);
    np_json_write_double(&json, "max_subgraphs", limit > 0 ? (double)limit : NAN);
    np_json_write_int(&json, "offloaded",
                      (int64_t)(assessment->layer_count - assessment->host_count));
    np_json_open(&json, "host_nodes", '[');
    for (size_t n = 0; n < graph->node_count; n++) {
        if (assessment->inspection.on_host[n]) {
            np_json_write_string(&json, nullptr, np_node_get_label(graph->nodes[n]));
        }
    }
    np_json_close(&json, ']');
    np_json_write_warnings(&json, &assessment->warnings);
    np_json_end(&json);
}

nnpar_status nnpar_report_assessment(nnpar_context *ctx, const nnpar_assessment *assessment,
                                     unsigned flags, char **out)
{
    NP_BEGIN(ctx, out, assessment);
    NP_TRY(np_check_report_flags(ctx, flags, NNPAR_REPORT_JUNIT, "a check"));
    if (flags & NNPAR_REPORT_JUNIT) {
        np_junit junit = np_junit_begin(ctx, "check", assessment->inspection.analysis.graph);
        append_assessment(&junit.summary, assessment, NP_REPORT_DETAILS);
        np_junit_add_assessment(&junit, assessment);
        return np_junit_finish(&junit, &assessment->warnings, out);
    }
    np_text text = {.ctx = ctx};
    if (flags & NNPAR_REPORT_JSON) {
        write_assessment(&text, assessment);
    } else {
        append_assessment(&text, assessment, flags);
    }
    return np_text_finish(&text, out);
}
