/* Formats the findings as a profile. docs/targets.md describes the format. */
#include "core/cleanup.h"
#include "jobs/probe/prober.h"

#include <stdlib.h>

/* Returns N for a rejection of every operator in the opsets above N, and else 0. */
static int64_t get_opset_limit(const np_probe_record *record)
{
    static const char prefix[] = "opset > ";
    bool is_limit = record->rules.count == 1 && !record->rules.items[0].op_type &&
                    strncmp(record->finding.condition, prefix, strlen(prefix)) == 0;
    return is_limit ? strtol(record->finding.condition + strlen(prefix), nullptr, 10) : 0;
}

static void append_rule(np_text *text, const np_probe_record *record, size_t number)
{
    const nnpar_probe_finding *finding = &record->finding;
    const char *op_type = record->rules.items[0].op_type;
    bool is_rejection = finding->outcome == NNPAR_PROBE_REJECTED;
    bool is_unconditional = false;
    /* Only an error may split the graph, so a condition with known exceptions is a warning. */
    np_text_printf(text, "\n[finding-%zu]\nseverity = %s\nkind = %s\n", number,
                   record->passed_count == 0 ? "error" : "warning",
                   is_rejection ? "unsupported" : "wrong-values");
    if (op_type) {
        const char *domain = record->rules.items[0].node->domain;
        bool is_default = np_is_default_domain(domain);
        np_text_printf(text, "operators = %s%s%s\n", is_default ? "" : domain,
                       is_default ? "" : ".", op_type);
    }
    for (size_t i = 0; i < record->rules.count; i++) {
        is_unconditional |= !record->rules.items[i].condition;
    }
    for (size_t i = 0; !is_unconditional && i < record->rules.count; i++) {
        np_text_printf(text, "when = %s\n", record->rules.items[i].condition->text);
    }
    if (is_rejection) {
        np_text_printf(text, "message = the engine rejects this {op}\n");
        np_text_printf(text, "evidence = a probe: it rejected the reproducer, and accepted no case "
                             "with this condition\n");
    } else {
        np_text_printf(text, "message = the engine %s this {op} (%s)\n",
                       record->passed_count == 0 ? "miscomputes" : "may miscompute",
                       finding->cause);
        np_text_printf(text, "evidence = a probe: wrong in %zu of %zu cases with this condition\n",
                       record->failed_count, record->failed_count + record->passed_count);
    }
    if (*finding->rewrites) {
        np_text_printf(text, "rewrites = %s\n", finding->rewrites);
    }
}

nnpar_status np_format_learned_profile(nnpar_context *ctx, nnpar_probe_result *result)
{
    const np_rejection *rejection = &result->rejection;
    NP_AUTO_FREE char *profile = nullptr;
    np_text text = {ctx};
    int64_t max_opset = rejection->accepted_opset;
    for (size_t i = 0; max_opset == 0 && i < result->record_count; i++) {
        max_opset = get_opset_limit(&result->records[i]);
    }
    np_text_printf(&text, "format = 1\n%sname = learned\n",
                   rejection->shapes && rejection->accepted_graph && !rejection->rewrites &&
                           rejection->end_count == 0
                       ? "extends = static-shapes\n"
                       : "");
    np_text_printf(&text, "about = learned by `nnparity probe` from %zu cases%s\n",
                   result->summary.case_count - result->summary.untested_case_count,
                   result->model ? " for one model" : "");
    if (max_opset > 0) {
        np_text_printf(&text, "max-opset = %lld\n", (long long)max_opset);
    }
    for (size_t i = 0; i < result->record_count; i++) {
        if (result->records[i].rules.count > 0 && get_opset_limit(&result->records[i]) == 0) {
            append_rule(&text, &result->records[i], i + 1);
        }
    }
    NP_TRY(np_text_finish(&text, &profile));
    NP_ALLOCATED(ctx, result->summary.profile_text,
                 np_arena_copy_string(ctx, &result->arena, profile));
    return NNPAR_OK;
}
