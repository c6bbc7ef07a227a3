/* Narrows the conditions of mismatches, groups them by cause, and confirms each group. */
#include "core/cleanup.h"
#include "jobs/probe/prober.h"
#include "numerics/thresholds.h"

constexpr size_t narrowing_round_count = 2;

static void clear_rule_list(np_rule_list *rules)
{
    np_free(rules->items);
    *rules = (np_rule_list){};
}

static nnpar_status narrow_conditions(np_prober *prober, np_rule_list *rules)
{
    for (size_t round = 0; round < narrowing_round_count; round++) {
        size_t case_count = prober->result->cases.count;
        NP_TRY(np_cover_mismatches(prober, rules));
        for (size_t i = 0; i < rules->count; i++) {
            NP_TRY(np_add_neighbor_cases(prober, rules->items[i].example));
        }
        if (prober->result->cases.count == case_count) {
            return NNPAR_OK;
        }
        NP_TRY(np_explore_cases(prober));
    }
    return np_cover_mismatches(prober, rules);
}

static const char *get_proven_cause(const np_probe_case *probe_case)
{
    const nnpar_finding *finding = np_get_first_finding(probe_case->model.comparison);
    return finding && finding->proven ? finding->cause : "";
}

/* Each mode of an operator, such as Resize's, has its own kernel and so its own faults. */
static const char *get_mode(const nnpar_node *node)
{
    const nnpar_attribute *mode = nnpar_node_find_attribute(node, "mode");
    return mode && mode->strings ? (const char *)mode->strings->data : "";
}

/* Rules are one finding if they have the same operator, mode and cause. */
static nnpar_status group_rules(np_prober *prober, const np_rule_list *rules)
{
    const nnpar_probe_result *result = prober->result;
    for (size_t i = 0; i < rules->count; i++) {
        const np_learned_rule *rule = &rules->items[i];
        NP_TRY(np_evaluate_case(prober, rule->example, true));
        size_t index = 0;
        for (; index < result->record_count; index++) {
            const np_probe_record *record = &result->records[index];
            if (strcmp(record->finding.op_type, rule->op_type) == 0 &&
                strcmp(get_mode(record->rules.items[0].node), get_mode(rule->node)) == 0 &&
                np_is_single_node_case(record->example) == np_is_single_node_case(rule->example) &&
                strcmp(get_proven_cause(record->example), get_proven_cause(rule->example)) == 0) {
                break;
            }
        }
        NP_TRY(np_add_rule_to_record(prober, index, rule, NNPAR_PROBE_MISMATCH));
    }
    return NNPAR_OK;
}

/* The other cases of a refuted finding are tested again, in smaller batches. */
static nnpar_status retract_finding(np_prober *prober, const np_probe_record *record)
{
    const np_case_list *cases = &prober->result->cases;
    for (size_t i = 0; i < cases->count; i++) {
        bool matches = false;
        if (cases->items[i]->state == NP_CASE_MISMATCHES && !cases->items[i]->ran_alone) {
            NP_TRY(np_match_any_rule(prober->ctx, &record->rules, cases->items[i], &matches));
        }
        cases->items[i]->state = matches ? NP_CASE_UNTESTED : cases->items[i]->state;
    }
    if (record->example->state == NP_CASE_REJECTED) {
        return np_learn_rejection(prober, record->example);
    }
    prober->result->has_batch_mismatch = true;
    return NNPAR_OK;
}

/* Keeps the outputs of the first run, which are known to be wrong. */
static nnpar_status detect_nondeterminism(np_prober *prober, np_probe_case *example)
{
    np_engine_outputs *observed = &example->model.observed;
    const nnpar_graph *graph = observed->graph;
    NP_CLEANUP(np_engine_outputs_clear)
    np_engine_outputs other = {graph, NP_STEAL(observed->tensors)};
    NP_TRY(np_repeat_case(prober, example));
    example->is_nondeterministic = example->state != NP_CASE_MISMATCHES;
    for (size_t i = 0; i < graph->output_count; i++) {
        double difference;
        NP_TRY(np_measure_output_difference(prober->ctx, &other, observed, graph->outputs[i].value,
                                            &difference));
        example->is_nondeterministic |= difference > NP_FLOAT32_TOLERANCE;
    }
    nnpar_tensor **second_tensors = observed->tensors;
    observed->tensors = other.tensors;
    other.tensors = second_tensors;
    NP_TRY(np_evaluate_case(prober, example, true));
    example->state = NP_CASE_MISMATCHES;
    return NNPAR_OK;
}

/* A mismatch is a finding only if it occurs when the case runs alone. */
static nnpar_status confirm_findings(np_prober *prober, bool *is_confirmed)
{
    *is_confirmed = true;
    for (size_t i = 0; i < prober->result->record_count; i++) {
        const np_probe_record *record = &prober->result->records[i];
        if (!record->example->ran_alone) {
            NP_TRY(np_run_case_alone(prober, record->example));
        }
        if (record->example->state != NP_CASE_MISMATCHES) {
            *is_confirmed = false;
            NP_TRY(retract_finding(prober, record));
        }
    }
    return NNPAR_OK;
}

nnpar_status np_learn_mismatches(np_prober *prober)
{
    nnpar_probe_result *result = prober->result;
    NP_CLEANUP(clear_rule_list) np_rule_list rules = {};
    NP_TRY(narrow_conditions(prober, &rules));
    while (true) {
        bool is_confirmed;
        NP_TRY(group_rules(prober, &rules));
        NP_TRY(confirm_findings(prober, &is_confirmed));
        if (is_confirmed) {
            break;
        }
        while (result->record_count > 0) {
            clear_rule_list(&result->records[--result->record_count].rules);
        }
        prober->batch_size_ceiling = NP_MAX(prober->batch_size_ceiling / 4, 1);
        prober->max_batch_size = NP_MIN(prober->max_batch_size, prober->batch_size_ceiling);
        NP_TRY(np_explore_cases(prober));
        NP_TRY(np_cover_mismatches(prober, &rules));
    }
    for (size_t i = 0; i < result->record_count; i++) {
        NP_TRY(detect_nondeterminism(prober, result->records[i].example));
    }
    return NNPAR_OK;
}
