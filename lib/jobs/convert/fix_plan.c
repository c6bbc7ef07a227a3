/* Determines the conversion options required to fix the proven causes of a comparison. */
#include "compare/result/advice.h"
#include "core/cleanup.h"
#include "faults/input_transform.h"
#include "graph/feed.h"
#include "jobs/convert/fix.h"

#include <nnparity/command.h>

bool np_is_finding_fixable(const np_finding_record *record)
{
    const nnpar_finding *finding = &record->finding;
    double parameters[NP_MAX_INPUT_TRANSFORM_PARAMETERS];
    return finding->proven && nnpar_cause_has_fix(finding->cause, finding->node) &&
           (finding->node || np_encode_input_transform(&record->hypothesis, parameters) > 0);
}

/* `*out` is NULL if the shapes of the feed's tensors are invalid for the graph. */
static nnpar_status set_sample_shapes(nnpar_context *ctx, const nnpar_feed *feed, nnpar_graph **out)
{
    const nnpar_graph *graph = feed->graph;
    NP_AUTO(feed) *shapes = nullptr;
    NP_TRY(nnpar_feed_new(ctx, graph, &shapes));
    for (size_t i = 0; i < graph->input_count; i++) {
        const nnpar_tensor *tensor = feed->tensors[graph->inputs[i]->index];
        shapes->input_shapes[i] = tensor ? tensor->shape : shapes->input_shapes[i];
    }
    nnpar_status status = nnpar_pass_set_shapes(ctx, shapes, out);
    return np_is_local_failure(status) ? NNPAR_OK : status;
}

static nnpar_status try_fix(nnpar_context *ctx, const nnpar_graph *graph, const nnpar_fix *fix,
                            bool allows_approximate, bool *applies)
{
    NP_AUTO(graph) *fixed = nullptr;
    if (!graph) {
        return NNPAR_OK;
    }
    nnpar_status status = np_apply_fixes(ctx, graph, &fix, 1, allows_approximate, &fixed);
    *applies = status == NNPAR_OK;
    return np_is_local_failure(status) ? NNPAR_OK : status;
}

/* `*static_graph` caches the model with the sample's shapes; it is created on first use. */
static nnpar_status plan_finding(nnpar_context *ctx, const nnpar_feed *feed,
                                 const nnpar_finding *finding, bool allows_approximate,
                                 nnpar_graph **static_graph, nnpar_fix_plan *plan)
{
    nnpar_fix fix = {sizeof fix, finding->output->name, finding->cause};
    bool applies = !finding->node; /* a fix at an input has no precondition */
    NP_TRY(applies ? NNPAR_OK : try_fix(ctx, feed->graph, &fix, allows_approximate, &applies));
    if (!applies) {
        NP_TRY(*static_graph ? NNPAR_OK : set_sample_shapes(ctx, feed, static_graph));
        NP_TRY(try_fix(ctx, *static_graph, &fix, allows_approximate, &applies));
        plan->needs_shapes |= applies;
    }
    plan->is_possible |= applies;
    plan->needs_approximation |= applies && allows_approximate;
    return NNPAR_OK;
}

static nnpar_status plan_findings(nnpar_context *ctx, const nnpar_feed *feed,
                                  const nnpar_comparison *comparison, bool allows_approximate,
                                  nnpar_graph **static_graph, nnpar_fix_plan *plan)
{
    for (size_t i = 0; i < nnpar_comparison_finding_count(comparison); i++) {
        const nnpar_finding *finding = nnpar_comparison_finding(comparison, i);
        bool is_undoing;
        NP_TRY(np_detect_undoing_finding(ctx, comparison, i, &is_undoing));
        if (!is_undoing && np_is_finding_fixable(&comparison->findings[i])) {
            NP_TRY(plan_finding(ctx, feed, finding, allows_approximate, static_graph, plan));
        }
    }
    return NNPAR_OK;
}

/* Prefers a sample whose own first finding is the comparison's, to one that only diverges. */
static size_t find_faulty_sample(const nnpar_comparison *comparison)
{
    const nnpar_finding *finding = np_get_first_finding(comparison);
    size_t diverging_index = 0;
    for (size_t i = 0; finding && i < comparison->listed_sample_count; i++) {
        const np_listed_sample *sample = &comparison->listed_samples[i];
        const nnpar_finding *first =
            sample->comparison ? np_get_first_finding(sample->comparison) : nullptr;
        if (first && first->output == finding->output) {
            return i;
        }
        diverging_index = sample->verdict == NNPAR_VERDICT_DIVERGED ? i : diverging_index;
    }
    return diverging_index;
}

nnpar_status nnpar_plan_fix(nnpar_context *ctx, const nnpar_feed *feed,
                            const nnpar_comparison *comparison, nnpar_fix_plan *plan)
{
    NP_REQUIRE(ctx, feed && comparison && plan);
    NP_AUTO(graph) *static_graph = nullptr;
    nnpar_fix_plan result = {sizeof result, .is_reducible = np_is_comparison_reducible(comparison),
                             .is_repairable = np_is_comparison_repairable(comparison),
                             .sample_index = find_faulty_sample(comparison)};
    NP_TRY(plan_findings(ctx, feed, comparison, false, &static_graph, &result));
    if (!result.is_possible) {
        NP_TRY(plan_findings(ctx, feed, comparison, true, &static_graph, &result));
    }
    return np_export_struct(ctx, &result, sizeof result, plan);
}
