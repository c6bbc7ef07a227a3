/* Checks a model against a target profile. A trial conversion verifies each suggested fix. */
#include "jobs/convert/check.h"

#include "core/cleanup.h"
#include "jobs/convert/retarget.h"

#include <string.h>

enum {
    EXAMPLE_DIM_SIZE = 256 /* divisible by every power-of-two stride up to 256 */
};

/* Min cost of a partition that avoids a warning, as a fraction of the largest partition's cost. */
constexpr double recommended_cost_fraction = 0.9;
constexpr double alternative_cost_fraction = 0.5;

typedef struct {
    nnpar_context *ctx;
    const nnpar_feed *feed;
    nnpar_check_options options;
    nnpar_assessment *result;
    np_arena *arena;
    nnpar_feed *assumed;
    bool *denied;
    nnpar_graph *retargeted;
    np_inspection remaining;    /* of `retargeted` */
    const nnpar_node **origins; /* indexed by node of `retargeted` */
    bool *on_host;              /* indexed by original node; state after the rewrites */
    bool *has_remaining_rule;   /* indexed by get_node_rule_index() */
} checker;

static size_t get_node_rule_index(const checker *c, const nnpar_node *original, const np_rule *rule)
{
    const nnpar_profile *profile = c->result->profile;
    return original->index * profile->rule_count + (size_t)(rule - profile->rules);
}

static nnpar_status inspect_original_graph(checker *c)
{
    const nnpar_graph *graph = c->feed->graph;
    NP_TRY(nnpar_feed_new(c->ctx, graph, &c->assumed));
    memcpy(c->assumed->input_shapes, c->feed->input_shapes, graph->input_count * sizeof(np_shape));
    np_assume_single_batch(c->assumed);
    NP_ARENA_NEW(c->ctx, c->arena, c->denied, graph->node_count);
    NP_TRY(np_mark_denied_nodes(c->ctx, graph, &c->options, &c->result->warnings, c->denied));
    np_inspection_request request = {graph, c->result->profile, c->feed, c->assumed, c->denied};
    return np_inspect_graph(c->ctx, &request, &c->result->inspection);
}

/* A model with inconsistent shapes cannot be assessed. */
static nnpar_status reject_malformed_nodes(checker *c)
{
    const np_analysis *analysis = &c->result->inspection.analysis;
    for (size_t n = 0; n < analysis->graph->node_count; n++) {
        const np_node_info *node_info = &analysis->nodes[n];
        if (node_info->status == NNPAR_MALFORMED) {
            return np_add_node_context(c->ctx, analysis->graph->nodes[n],
                                       NP_FAIL(c->ctx, NNPAR_MALFORMED, "%s", node_info->problem));
        }
    }
    return NNPAR_OK;
}

/* The suggested command needs static shapes, so unspecified dimensions get example sizes. */
static nnpar_status choose_shapes(checker *c, bool *has_shapes)
{
    const nnpar_graph *graph = c->feed->graph;
    NP_ARENA_NEW(c->ctx, c->arena, c->result->shapes, graph->input_count);
    for (size_t i = 0; i < graph->input_count; i++) {
        np_shape shape = *np_feed_get_input_shape(c->assumed, graph->inputs[i]);
        if (shape.rank > 0 && !np_shape_is_known(&shape)) {
            for (int axis = 0; axis < shape.rank; axis++) {
                int64_t example = axis == 0 && shape.rank > 1 ? 1 : EXAMPLE_DIM_SIZE;
                shape.dims[axis] = np_dim_is_known(shape.dims[axis]) ? shape.dims[axis] : example;
            }
            c->assumed->input_shapes[i] = shape;
            NP_TRY(
                np_warn(c->ctx, &c->result->warnings,
                        "size limits are not checked because input '%s' is dynamic, and %s in the "
                        "commands is only an example: specify its shape with --shape",
                        graph->inputs[i]->name, NP_SHAPE_TEXT(&shape)));
        }
        c->result->shapes[i] = c->assumed->input_shapes[i];
        *has_shapes = *has_shapes || c->result->shapes[i].rank != NP_UNKNOWN_RANK;
    }
    return NNPAR_OK;
}

static nnpar_status run_trial_conversion(checker *c)
{
    const nnpar_graph *graph = c->feed->graph;
    NP_AUTO(graph) *fixed = nullptr;
    bool has_shapes = false;
    size_t error_count;
    NP_TRY(choose_shapes(c, &has_shapes));
    NP_TRY(has_shapes ? nnpar_pass_set_shapes(c->ctx, c->assumed, &fixed) : NNPAR_OK);
    NP_TRY(np_retarget_graph(c->ctx, fixed ? fixed : graph, c->result->profile, false, &error_count,
                             &c->retargeted));
    NP_TRY(np_inspect_graph(c->ctx, &(np_inspection_request){c->retargeted, c->result->profile},
                            &c->remaining));
    NP_TRY(np_trace_nodes(c->ctx, c->arena, c->retargeted, graph, &c->origins));
    NP_ARENA_NEW(c->ctx, c->arena, c->on_host, graph->node_count);
    memcpy(c->on_host, c->denied, graph->node_count * sizeof(bool));
    for (size_t n = 0; n < c->retargeted->node_count; n++) {
        if (c->remaining.on_host[n] && c->origins[n]) {
            c->on_host[c->origins[n]->index] = true;
        }
    }
    NP_ARENA_NEW(c->ctx, c->arena, c->has_remaining_rule,
                 np_multiply_sizes(graph->node_count, c->result->profile->rule_count));
    for (size_t i = 0; i < c->remaining.count; i++) {
        const np_violation *remaining = &c->remaining.violations[i];
        const nnpar_node *origin = remaining->node ? c->origins[remaining->node->index] : nullptr;
        if (origin) {
            c->has_remaining_rule[get_node_rule_index(c, origin, remaining->rule)] = true;
        }
    }
    return NNPAR_OK;
}

static nnpar_status plan_conversion(checker *c)
{
    nnpar_assessment *result = c->result;
    nnpar_status status = run_trial_conversion(c);
    if (np_is_local_failure(status)) {
        char reason[NP_MESSAGE_SIZE];
        np_format(reason, sizeof reason, "%s", c->ctx->message);
        c->on_host = nullptr;
        return np_warn(c->ctx, &result->warnings,
                       "no fix or cut is suggested, because rewriting the model failed: %s",
                       reason);
    }
    NP_TRY(status);
    NP_TRY(np_find_largest_partition(c->ctx, c->arena, &result->inspection.analysis, c->on_host,
                                     &result->partition));
    return result->partition.node_count > 0
               ? np_format_convert_command(c->ctx, result, &result->partition, &result->command)
               : NNPAR_OK;
}

static bool is_present_after_rewrites(const checker *c, const np_violation *violation)
{
    if (violation->node) {
        return c->has_remaining_rule[get_node_rule_index(c, violation->node, violation->rule)];
    }
    for (size_t i = 0; i < c->remaining.count; i++) {
        const np_violation *remaining = &c->remaining.violations[i];
        if (remaining->rule == violation->rule && !remaining->node &&
            (!remaining->value || strcmp(remaining->value->name, violation->value->name) == 0)) {
            return true;
        }
    }
    return false;
}

static np_remedy select_remedy(const checker *c, const np_violation *violation)
{
    const nnpar_assessment *result = c->result;
    bool has_cut = result->partition.end_count > 0;
    if (!result->command) {
        return NP_NO_REMEDY;
    }
    if (has_cut && (violation->node ? !result->partition.has_node[violation->node->index]
                                    : strcmp(violation->rule->kind->name, "partition") == 0)) {
        return NP_BY_CUT;
    }
    if (is_present_after_rewrites(c, violation)) {
        return NP_NO_REMEDY;
    }
    return violation->node || !violation->value ? NP_BY_REWRITE : NP_BY_SHAPE;
}

static void classify_hazards(checker *c)
{
    nnpar_assessment *result = c->result;
    for (size_t i = 0; i < result->inspection.count; i++) {
        const np_violation *violation = &result->inspection.violations[i];
        const np_rule *rule = violation->rule;
        np_remedy remedy = select_remedy(c, violation);
        nnpar_hazard shown = {sizeof shown,    rule->name,       rule->kind->name,  rule->severity,
                              violation->node, violation->value, violation->message};
        shown.fix = remedy == NP_NO_REMEDY ? nullptr : result->command;
        shown.advice = rule->values[NP_KEY_ADVICE];
        shown.evidence = rule->values[NP_KEY_EVIDENCE];
        result->hazards[i] = (np_hazard){shown, rule, remedy};
    }
}

static bool is_unfixed_node_hazard(const np_hazard *hazard, const np_rule *rule)
{
    return hazard->rule == rule && hazard->remedy == NP_NO_REMEDY && hazard->public_hazard.node;
}

/* Finds a partition that excludes the nodes with an unfixed warning of `rule`. `*on_host` is NULL
 * if no such partition has a cost fraction of at least `min_cost_fraction`. */
static nnpar_status find_partition_avoiding_rule(checker *c, const np_rule *rule,
                                                 double min_cost_fraction, bool **on_host,
                                                 np_partition *part)
{
    nnpar_assessment *result = c->result;
    size_t size = c->feed->graph->node_count * sizeof(bool);
    *on_host = nullptr;
    bool advises_cut = rule->severity == NNPAR_SEVERITY_WARNING && rule->kind->advises_cut;
    for (size_t i = 0; advises_cut && i < result->inspection.count; i++) {
        const nnpar_node *node = result->hazards[i].public_hazard.node;
        if (node && is_unfixed_node_hazard(&result->hazards[i], rule)) {
            NP_ALLOCATED(c->ctx, *on_host,
                         *on_host ? *on_host : np_arena_copy(c->ctx, c->arena, c->on_host, size));
            (*on_host)[node->index] = true;
        }
    }
    if (!*on_host) {
        return NNPAR_OK;
    }
    NP_TRY(
        np_find_largest_partition(c->ctx, c->arena, &result->inspection.analysis, *on_host, part));
    if (part->end_count == 0 || part->cost_fraction < min_cost_fraction) {
        *on_host = nullptr;
    }
    return NNPAR_OK;
}

/* Adds each low-cost cut that avoids a warning to the recommended command. */
static nnpar_status apply_low_cost_cuts(checker *c)
{
    nnpar_assessment *result = c->result;
    double min_cost_fraction = recommended_cost_fraction * result->partition.cost_fraction;
    for (size_t i = 0; i < result->profile->rule_count; i++) {
        bool *on_host;
        np_partition part;
        const np_rule *rule = &result->profile->rules[i];
        NP_TRY(find_partition_avoiding_rule(c, rule, min_cost_fraction, &on_host, &part));
        if (on_host) {
            c->on_host = on_host;
            result->partition = part;
            NP_TRY(np_format_convert_command(c->ctx, result, &part, &result->command));
            classify_hazards(c);
        }
    }
    return NNPAR_OK;
}

static nnpar_status suggest_smaller_partition(checker *c, const np_rule *rule)
{
    nnpar_assessment *result = c->result;
    const char *command = nullptr;
    bool *on_host;
    np_partition part;
    NP_TRY(find_partition_avoiding_rule(
        c, rule, alternative_cost_fraction * result->partition.cost_fraction, &on_host, &part));
    NP_TRY(on_host ? np_format_convert_command(c->ctx, result, &part, &command) : NNPAR_OK);
    for (size_t i = 0; command && i < result->inspection.count; i++) {
        np_hazard *hazard = &result->hazards[i];
        if (is_unfixed_node_hazard(hazard, rule)) {
            hazard->remedy = NP_BY_SMALLER_CUT;
            hazard->public_hazard.fix = command;
        }
    }
    return NNPAR_OK;
}

static nnpar_status list_hazards(checker *c)
{
    nnpar_assessment *result = c->result;
    NP_ARENA_NEW(c->ctx, c->arena, result->hazards, result->inspection.count);
    for (size_t i = 0; i < result->inspection.count; i++) {
        result->severity_counts[result->inspection.violations[i].rule->severity]++;
    }
    classify_hazards(c);
    if (!c->on_host || !result->command) {
        return NNPAR_OK;
    }
    NP_TRY(apply_low_cost_cuts(c));
    for (size_t i = 0; i < result->profile->rule_count; i++) {
        NP_TRY(suggest_smaller_partition(c, &result->profile->rules[i]));
    }
    return NNPAR_OK;
}

static nnpar_status check_model(checker *c)
{
    nnpar_assessment *result = c->result;
    NP_TRY(np_warnings_copy(c->ctx, &result->warnings, &c->feed->warnings));
    NP_TRY(inspect_original_graph(c));
    NP_TRY(reject_malformed_nodes(c));
    for (size_t n = 0; n < c->feed->graph->node_count; n++) {
        result->layer_count +=
            np_is_data_dependent_node(&result->inspection.analysis, c->feed->graph->nodes[n]);
        result->host_count += result->inspection.on_host[n];
    }
    NP_TRY(plan_conversion(c));
    return list_hazards(c);
}

nnpar_status nnpar_check(nnpar_context *ctx, const nnpar_feed *feed, const nnpar_profile *profile,
                         const nnpar_check_options *options, nnpar_assessment **out)
{
    NP_BEGIN(ctx, out, feed && profile);
    checker c = {ctx, feed};
    NP_TRY(np_import_struct(ctx, &c.options, sizeof c.options, options));
    NP_NEW(ctx, c.result, 1);
    np_reference_add(&profile->references);
    c.result->profile = (nnpar_profile *)profile;
    c.arena = &c.result->inspection.arena;
    nnpar_status status = check_model(&c);
    np_inspection_clear(&c.remaining);
    nnpar_graph_free(c.retargeted);
    nnpar_feed_free(c.assumed);
    if (status != NNPAR_OK) {
        nnpar_assessment_free(c.result);
        return np_prefix_path(ctx, feed->graph->model.path, status);
    }
    *out = c.result;
    return NNPAR_OK;
}

void nnpar_assessment_free(nnpar_assessment *assessment)
{
    if (assessment) {
        np_warnings_clear(&assessment->warnings);
        np_inspection_clear(&assessment->inspection);
        nnpar_profile_free(assessment->profile);
        np_free(assessment);
    }
}

size_t nnpar_assessment_error_count(const nnpar_assessment *assessment)
{
    return assessment->severity_counts[NNPAR_SEVERITY_ERROR];
}

size_t nnpar_assessment_subgraph_count(const nnpar_assessment *assessment)
{
    return assessment->inspection.subgraph_count;
}

const nnpar_hazard *nnpar_assessment_hazard(const nnpar_assessment *assessment, size_t index)
{
    return index < assessment->inspection.count ? &assessment->hazards[index].public_hazard
                                                : nullptr;
}

const nnpar_value *nnpar_assessment_start(const nnpar_assessment *assessment, size_t index)
{
    return index < assessment->partition.start_count ? assessment->partition.starts[index]
                                                     : nullptr;
}

const nnpar_value *nnpar_assessment_end(const nnpar_assessment *assessment, size_t index)
{
    return index < assessment->partition.end_count ? assessment->partition.ends[index] : nullptr;
}
