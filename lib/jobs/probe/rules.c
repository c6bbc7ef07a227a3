/* Evaluates learned rules on cases. */
#include "jobs/probe/prober.h"

static nnpar_status evaluate_rule(nnpar_context *ctx, const np_learned_rule *rule,
                                  const np_analysis *analysis, const nnpar_node *node, bool *holds)
{
    *holds = !rule->op_type || strcmp(rule->op_type, node->op_type) == 0;
    if (!*holds || !rule->condition) {
        return NNPAR_OK;
    }
    np_executor executor = {ctx};
    np_arena arena = {};
    np_call call;
    np_subject subject;
    nnpar_status status = np_prepare_subject(analysis, &arena, &executor, node, &call, &subject);
    if (status == NNPAR_OK) {
        *holds = np_evaluate_condition(rule->condition, &subject);
        status = subject.status;
    }
    np_arena_clear(&executor.arena);
    np_arena_clear(&arena);
    return status;
}

nnpar_status np_match_rule(nnpar_context *ctx, const np_learned_rule *rule,
                           const np_probe_case *probe_case, const nnpar_node **out)
{
    const nnpar_graph *graph = probe_case->model.graph;
    bool holds = false;
    *out = nullptr;
    for (size_t n = 0; n < graph->node_count && !holds; n++) {
        NP_TRY(evaluate_rule(ctx, rule, &probe_case->analysis, graph->nodes[n], &holds));
        *out = holds ? graph->nodes[n] : nullptr;
    }
    return NNPAR_OK;
}

nnpar_status np_match_any_rule(nnpar_context *ctx, const np_rule_list *rules,
                               const np_probe_case *probe_case, bool *matches)
{
    const nnpar_node *node = nullptr;
    for (size_t i = 0; i < rules->count && !node; i++) {
        NP_TRY(np_match_rule(ctx, &rules->items[i], probe_case, &node));
    }
    *matches = node != nullptr;
    return NNPAR_OK;
}

nnpar_status np_append_rule(nnpar_context *ctx, np_rule_list *rules, const np_learned_rule *rule)
{
    NP_RESERVE(ctx, rules->items, rules->count + 1);
    rules->items[rules->count++] = *rule;
    return NNPAR_OK;
}

nnpar_status np_add_rule_to_record(np_prober *prober, size_t record_index,
                                   const np_learned_rule *rule, nnpar_probe_outcome outcome)
{
    nnpar_probe_result *result = prober->result;
    if (record_index == result->record_count) {
        NP_RESERVE(prober->ctx, result->records, record_index + 1);
        result->records[result->record_count++] = (np_probe_record){
            {sizeof(nnpar_probe_finding), rule->node->op_type, outcome, .rewrites = ""},
            .example = rule->example};
    }
    return np_append_rule(prober->ctx, &result->records[record_index].rules, rule);
}
