/* Turns learned rules into findings. */
#include "core/cleanup.h"
#include "jobs/probe/prober.h"

void np_extract_error_line(const char *message, char line[NP_MESSAGE_SIZE])
{
    static const char *const keywords[] = {"error", "exception", "unsupported", "not support",
                                           "fail"};
    np_format(line, NP_MESSAGE_SIZE, "%.*s", (int)strcspn(message, "\n"), message);
    if (strchr(message, '\n') && !strstr(line, "crashed") && !strstr(line, "timed out")) {
        np_format(line, NP_MESSAGE_SIZE, "%s", strrchr(message, '\n') + 1);
    }
    for (const char *next = message; (next = strchr(next, '\n')) != nullptr;) {
        char candidate[NP_MESSAGE_SIZE];
        next++;
        np_format(candidate, sizeof candidate, "%.*s", (int)strcspn(next, "\n"), next);
        for (size_t i = 0; i < NP_COUNT(keywords); i++) {
            if (np_find_ignore_case(candidate, keywords[i])) {
                memcpy(line, candidate, sizeof candidate);
            }
        }
    }
}

bool np_has_same_error(const np_probe_case *first_case, const np_probe_case *second_case)
{
    char lines[2][NP_MESSAGE_SIZE];
    np_extract_error_line(first_case->error_message, lines[0]);
    np_extract_error_line(second_case->error_message, lines[1]);
    for (const char *first = lines[0], *second = lines[1];; first++, second++) {
        first += strspn(first, "0123456789");
        second += strspn(second, "0123456789");
        if (*first != *second || !*first) {
            return *first == *second;
        }
    }
}

/* A rule is redundant if a later one, which was learned from more runs, covers its example. */
static nnpar_status record_rejection_rule(np_prober *prober, size_t rule_index)
{
    const nnpar_probe_result *result = prober->result;
    const np_rule_list *rules = &prober->rejection_rules;
    const np_learned_rule *rule = &rules->items[rule_index];
    np_rule_list later_rules = {rules->items + rule_index + 1, rules->count - rule_index - 1};
    bool is_redundant;
    NP_TRY(np_match_any_rule(prober->ctx, &later_rules, rule->example, &is_redundant));
    if (is_redundant) {
        const np_case_list *cases = &result->cases;
        for (size_t i = 0; is_redundant && i < cases->count; i++) {
            const nnpar_node *node;
            NP_TRY(np_match_rule(prober->ctx, rule, cases->items[i], &node));
            NP_TRY(
                node ? np_match_any_rule(prober->ctx, &later_rules, cases->items[i], &is_redundant)
                     : NNPAR_OK);
        }
    }
    size_t index = 0;
    for (; index < result->record_count; index++) {
        const np_probe_record *record = &result->records[index];
        if (record->finding.outcome == NNPAR_PROBE_REJECTED && rule->op_type &&
            record->rules.items[0].op_type && strcmp(record->finding.op_type, rule->op_type) == 0 &&
            np_has_same_error(record->example, rule->example)) {
            break;
        }
    }
    return is_redundant ? NNPAR_OK
                        : np_add_rule_to_record(prober, index, rule, NNPAR_PROBE_REJECTED);
}

/* Adds a finding without a rule. */
static nnpar_status record_unexplained_rejection(np_prober *prober, np_probe_case *rejected)
{
    nnpar_probe_result *result = prober->result;
    const nnpar_graph *graph = rejected->model.graph;
    const char *op_type = graph->nodes[graph->node_count - 1]->op_type;
    for (size_t i = 0; i < result->record_count; i++) {
        if (result->records[i].rules.count == 0 &&
            strcmp(result->records[i].finding.op_type, op_type) == 0) {
            return NNPAR_OK;
        }
    }
    NP_RESERVE(prober->ctx, result->records, result->record_count + 1);
    result->records[result->record_count++] = (np_probe_record){
        {sizeof(nnpar_probe_finding), op_type, NNPAR_PROBE_REJECTED, .rewrites = ""},
        .example = rejected};
    return NNPAR_OK;
}

nnpar_status np_record_rejections(np_prober *prober)
{
    const np_case_list *cases = &prober->result->cases;
    for (size_t i = 0; i < prober->rejection_rules.count; i++) {
        NP_TRY(record_rejection_rule(prober, i));
    }
    for (size_t i = 0; i < cases->count; i++) {
        bool is_explained = true;
        if (cases->items[i]->state == NP_CASE_REJECTED) {
            NP_TRY(np_match_any_rule(prober->ctx, &prober->rejection_rules, cases->items[i],
                                     &is_explained));
        }
        NP_TRY(is_explained ? NNPAR_OK : record_unexplained_rejection(prober, cases->items[i]));
    }
    return NNPAR_OK;
}

/* Also detects whether a node of the user's model fails under the record's condition. */
static nnpar_status count_cases(np_prober *prober, np_probe_record *record, bool *concerns_model)
{
    const np_case_list *cases = &prober->result->cases;
    bool is_rejection = record->finding.outcome == NNPAR_PROBE_REJECTED;
    *concerns_model = false;
    for (size_t i = 0; i < cases->count; i++) {
        const np_probe_case *probe_case = cases->items[i];
        bool matches = probe_case == record->example;
        if (!matches && !probe_case->is_trial) {
            NP_TRY(np_match_any_rule(prober->ctx, &record->rules, probe_case, &matches));
        }
        bool has_failed = is_rejection ? probe_case->state == NP_CASE_REJECTED ||
                                             probe_case->state == NP_CASE_PREDICTED_REJECTED
                                       : probe_case->state == NP_CASE_MISMATCHES;
        bool has_passed =
            is_rejection ? np_is_case_accepted(probe_case) : probe_case->state == NP_CASE_MATCHES;
        record->failed_count += matches && has_failed;
        record->passed_count += matches && has_passed;
        *concerns_model |= matches && has_failed && probe_case->is_from_model;
    }
    return NNPAR_OK;
}

static nnpar_status describe_condition(np_prober *prober, np_probe_record *record)
{
    nnpar_context *ctx = prober->ctx;
    const char *text = record->rules.count > 0 ? "" : "unknown";
    for (size_t i = 0; i < record->rules.count; i++) {
        const np_learned_rule *rule = &record->rules.items[i];
        NP_ALLOCATED(ctx, text,
                     np_arena_format(ctx, &prober->result->arena, "%s%s%s", text,
                                     i > 0 ? " or " : "",
                                     rule->condition            ? rule->condition->text
                                     : record->passed_count > 0 ? "unknown"
                                                                : "always"));
    }
    record->finding.condition = text;
    return NNPAR_OK;
}

/* The host plays no part in a case, so a cause at its input or output is not the reason. */
static void describe_cause(np_probe_record *record)
{
    nnpar_probe_finding *finding = &record->finding;
    const nnpar_comparison *comparison = record->example->model.comparison;
    const nnpar_finding *first = comparison ? nnpar_comparison_finding(comparison, 0) : nullptr;
    finding->reproducer = record->example->model.graph;
    if (finding->outcome == NNPAR_PROBE_REJECTED) {
        finding->detail = record->example->error_message;
        return;
    }
    finding->cause = "unexplained";
    finding->detail = first ? "the output differs from the reference"
                            : "the output has its axes in another order";
    if (record->example->is_nondeterministic) {
        finding->detail = "the engine returns different outputs for the same input, which "
                          "indicates uninitialized memory or a race condition";
        return;
    }
    if (first && first->node && !np_has_prefix_ignore_case(first->cause, "output.")) {
        finding->cause = first->cause;
        finding->is_proven = first->proven;
        finding->detail = first->detail;
        return;
    }
    for (size_t i = first && first->proven ? first->alternative_count : 0; i-- > 0;) {
        if (first->alternatives[i]->node) {
            finding->cause = first->alternatives[i]->cause;
            finding->is_proven = true;
            finding->detail = first->alternatives[i]->detail;
        }
    }
}

nnpar_status np_describe_findings(np_prober *prober)
{
    nnpar_probe_result *result = prober->result;
    for (size_t i = 0; i < result->record_count;) {
        np_probe_record *record = &result->records[i];
        bool concerns_model;
        /* Which cases failed was chance, so no condition can be read from them. */
        if (record->example->is_nondeterministic) {
            record->rules.count = 1;
            record->rules.items[0].condition = nullptr;
            record->passed_count = 1;
        }
        NP_TRY(count_cases(prober, record, &concerns_model));
        NP_TRY(describe_condition(prober, record));
        describe_cause(record);
        if (concerns_model || !result->model) {
            i++;
            continue;
        }
        np_free(record->rules.items);
        memmove(record, record + 1, (--result->record_count - i) * sizeof *record);
    }
    return NNPAR_OK;
}
