/* Runs the stages of equalization, and checks the added layers against the target's profile. */
#include "core/cleanup.h"
#include "quant/equalize/noise_model.h"
#include "vendors/vendor.h"

typedef struct {
    np_channel_graph graph;
    np_noise_model model;
    nnpar_profile *profile; /* NULL unless the backend is a vendor's */
    np_arena *arena;
} equalizer;

static void clear_equalizer(equalizer *state)
{
    nnpar_profile_free(state->profile);
    np_arena_clear(&state->model.arena);
    np_channel_graph_clear(&state->graph);
}

/* Sets `*rejected` to an added node that violates a rule of the profile, or to NULL. */
static nnpar_status find_rejected_layer(const equalizer *state, const nnpar_graph *graph,
                                        const nnpar_node **rejected)
{
    nnpar_context *ctx = state->graph.ctx;
    NP_AUTO(feed) *feed = nullptr;
    NP_AUTO(assessment) *assessment = nullptr;
    NP_TRY(nnpar_feed_new(ctx, graph, &feed));
    NP_TRY(nnpar_check(ctx, feed, state->profile, nullptr, &assessment));
    const nnpar_hazard *hazard;
    for (size_t i = 0; !*rejected && (hazard = nnpar_assessment_hazard(assessment, i)); i++) {
        if (hazard->severity != NNPAR_SEVERITY_NOTE && hazard->node && !hazard->node->source) {
            *rejected = hazard->node;
        }
    }
    return NNPAR_OK;
}

/* Returns true if the factors must be planned again, without a kind of site. */
static bool exclude_rejected_layer(const nnpar_node *rejected, np_scaling_plan *plan)
{
    unsigned kinds = 1U << NP_SCALING_SITE_GATE;
    if (np_node_is_op(rejected, "Conv")) {
        plan->gate_kernel_size = plan->gate_kernel_size == 1 ? 3 : 0;
        return false;
    }
    if (np_node_is_op(rejected, "Clip") && !plan->rejects_clips) {
        plan->rejects_clips = true;
        return false;
    }
    if (np_node_is_op(rejected, "Min")) {
        kinds = 1U << NP_SCALING_SITE_UPPER_BOUND;
    } else if (np_node_is_op(rejected, "Mul")) {
        kinds = 1U << NP_SCALING_SITE_BRANCH;
    }
    plan->rejected_sites |=
        plan->rejected_sites & kinds ? (1U << NP_SCALING_SITE_KINDS) - 1 : kinds;
    return true;
}

/* Each retry removes an option, and a graph without added layers is accepted. */
static nnpar_status create_accepted_graph(equalizer *state, np_scaling_plan *plan, bool needs_plan,
                                          np_equalized_graph *out)
{
    for (;;) {
        const nnpar_node *rejected = nullptr;
        NP_TRY(needs_plan ? np_plan_scaling(&state->model, plan) : NNPAR_OK);
        NP_TRY(np_apply_scaling_plan(&state->graph, plan, state->arena, out));
        NP_TRY(state->profile && out->added_layer_count + out->clip_count > 0
                   ? find_rejected_layer(state, out->graph, &rejected)
                   : NNPAR_OK);
        if (!rejected) {
            return NNPAR_OK;
        }
        needs_plan = exclude_rejected_layer(rejected, plan);
        nnpar_graph_free(NP_STEAL(out->graph));
    }
}

static double count_multiplications(const np_channel_graph *graph)
{
    const nnpar_graph *source = graph->simulation->graph;
    double count = 0;
    for (size_t n = 0; n < source->node_count; n++) {
        const nnpar_node *node = source->nodes[n];
        np_linear_layer layer;
        int axis;
        if (graph->roles[n] == NP_ROLE_LINEAR &&
            np_match_weighted_layer(&graph->simulation->analysis, node, &layer, &axis)) {
            const nnpar_value *x = layer.inputs_first ? node->inputs[0] : node->outputs[0];
            count += (double)np_shape_count_elements(&graph->shapes[x->index]) *
                     (double)layer.weights->count / (double)layer.weights->shape.dims[0];
        }
    }
    return count;
}

static nnpar_status analyze_channels(const np_evaluator *evaluator, const np_sample_range *samples,
                                     np_channel_graph *graph)
{
    NP_CLEANUP(np_gradient_pass_clear) np_gradient_pass pass = {};
    NP_TRY(np_gradient_pass_open(evaluator, &pass));
    NP_TRY(np_run_forward(&pass, evaluator->samples[0].feed));
    NP_TRY(np_build_channel_graph(&pass, graph));
    return np_measure_channels(graph, &pass, samples);
}

nnpar_status np_equalize(const np_evaluator *evaluator, const np_sample_range *samples,
                         np_arena *arena, np_equalization *out)
{
    NP_CLEANUP(clear_equalizer) equalizer state = {.arena = arena};
    const np_vendor_scheme *vendor = np_find_vendor_scheme(evaluator->simulation.backend->ops.name);
    NP_TRY(vendor ? nnpar_profile_load(evaluator->ctx, vendor->name, &state.profile) : NNPAR_OK);
    NP_TRY(analyze_channels(evaluator, samples, &state.graph));
    NP_TRY(np_build_noise_model(&state.graph, &state.model));
    out->multiplication_count = count_multiplications(&state.graph);

    np_scaling_plan plan = {.is_exact = true, .gate_kernel_size = 1};
    NP_TRY(create_accepted_graph(&state, &plan, true, &out->exact));
    bool has_relu6 = false;
    bool has_gate = false;
    for (size_t s = 0; s < state.graph.site_count; s++) {
        has_relu6 |= state.graph.sites[s].kind == NP_SCALING_SITE_UPPER_BOUND;
        has_gate |= state.graph.sites[s].kind == NP_SCALING_SITE_GATE && plan.selected_sites[s];
    }
    plan.is_exact = false;
    NP_TRY(create_accepted_graph(&state, &plan, has_relu6, &out->approximate));
    if (!has_relu6 && !has_gate && out->approximate.clip_count == out->exact.clip_count) {
        nnpar_graph_free(NP_STEAL(out->approximate.graph));
    }
    return NNPAR_OK;
}
