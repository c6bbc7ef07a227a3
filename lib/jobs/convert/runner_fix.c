/* Tries the rewrites of each located node on the engine, until it computes the model correctly. */
#include "compare/result/comparison.h"
#include "core/cleanup.h"
#include "graph/feed.h"
#include "jobs/convert/fix.h"
#include "jobs/live/rejection.h"
#include "transform/edit/declare_io.h"
#include "transform/rewrites/rewrite.h"

#include <string.h>

/* Each trial costs several runs of a vendor's compiler. */
static constexpr size_t max_trial_count = 200;
static constexpr size_t max_suspect_count = 8;
static constexpr size_t max_runner_message_size = 120;

typedef struct {
    nnpar_context *ctx;
    const np_runner_fix_request *request;
    nnpar_feed *feed;             /* of the graph before any rewrite */
    nnpar_comparison *comparison; /* of the best graph so far, which it retains */
    size_t trial_count;
    size_t accepted_count;
    np_text rejected; /* a line for each rewrite that did not help */
} rewrite_search;

static void clear_search(rewrite_search *search)
{
    np_free(search->rejected.data);
    nnpar_comparison_free(search->comparison);
    nnpar_feed_free(search->feed);
}

static nnpar_status compare_on_engine(const rewrite_search *search, const nnpar_graph *graph,
                                      nnpar_comparison **out)
{
    const nnpar_graph *original = search->feed->graph;
    NP_AUTO(feed) *feed = nullptr;
    NP_TRY(nnpar_feed_new(search->ctx, graph, &feed));
    for (size_t i = 0; i < original->value_count; i++) {
        const nnpar_value *value = nnpar_graph_find_value(graph, original->values[i]->name);
        if (value && search->feed->tensors[i]) {
            feed->tensors[value->index] = nnpar_tensor_retain(search->feed->tensors[i]);
        }
    }
    return nnpar_compare_runner(search->ctx, &(const nnpar_feed *){feed}, 1,
                                &search->request->runner, &search->request->compare_options, out);
}

/* Returns whether `graph` has a node with the operator, inputs and first output of `node`. */
static bool has_same_node(const nnpar_graph *graph, const nnpar_node *node)
{
    const nnpar_value *output = nnpar_graph_find_value(graph, np_node_get_first_output(node)->name);
    const nnpar_node *other = output ? output->producer : nullptr;
    bool is_same = other && strcmp(other->op_type, node->op_type) == 0 &&
                   other->input_count == node->input_count;
    for (size_t i = 0; is_same && i < node->input_count; i++) {
        is_same = node->inputs[i] && other->inputs[i]
                      ? strcmp(node->inputs[i]->name, other->inputs[i]->name) == 0
                      : node->inputs[i] == other->inputs[i];
    }
    return is_same;
}

/* Returns whether a finding of `comparison` may be at a node that `graph` lacks. */
static bool has_fault_outside(const nnpar_comparison *comparison, const nnpar_graph *graph)
{
    for (size_t i = 0; i < comparison->finding_count; i++) {
        const nnpar_finding *finding = &comparison->findings[i].finding;
        for (size_t k = 0; k < finding->suspect_count; k++) {
            if (!has_same_node(graph, finding->suspects[k])) {
                return true;
            }
        }
    }
    return false;
}

/* An engine without intermediate tensors may show only its first fault, so an equal number of
 * findings counts if none is left in the rewritten nodes. */
static bool removes_fault(const nnpar_comparison *before, const nnpar_comparison *after)
{
    if (after->verdict != NNPAR_VERDICT_DIVERGED) {
        return np_is_target_verified(after);
    }
    return !has_fault_outside(after, before->graph) &&
           after->finding_count < before->finding_count + has_fault_outside(before, after->graph);
}

/* Keeps `graph` if it removes a fault. `label` names the rewrite. */
static nnpar_status try_graph(rewrite_search *search, const nnpar_graph *graph, const char *label,
                              bool *is_accepted)
{
    NP_AUTO(comparison) *comparison = nullptr;
    search->trial_count++;
    nnpar_status status = compare_on_engine(search, graph, &comparison);
    NP_TRY(status == NNPAR_CALLBACK_FAILED ? NNPAR_OK : status);
    char message[max_runner_message_size];
    np_format(message, sizeof message, "%s", nnpar_context_message(search->ctx));
    *is_accepted = comparison && removes_fault(search->comparison, comparison);
    if (*is_accepted) {
        nnpar_comparison_free(search->comparison);
        search->comparison = NP_STEAL(comparison);
        search->accepted_count++;
        return NNPAR_OK;
    }
    np_text_printf(&search->rejected, "\n  ");
    np_text_append_name(&search->rejected, label, 0);
    if (comparison) {
        np_text_printf(&search->rejected, ": the engine was not verified with it");
    } else {
        np_text_printf(&search->rejected, ": the runner failed: ");
        np_text_append_name(&search->rejected, message, 0);
    }
    return NNPAR_OK;
}

static nnpar_status try_known_workarounds(rewrite_search *search)
{
    const np_runner_fix_request *request = search->request;
    NP_AUTO(graph) *graph = nullptr;
    bool is_accepted;
    nnpar_status status = np_apply_fixes(search->ctx, search->comparison->graph, request->fixes,
                                         request->fix_count, request->allows_approximate, &graph);
    if (status != NNPAR_OK || request->fix_count == 0) {
        return status == NNPAR_UNSUPPORTED ? NNPAR_OK : status;
    }
    return try_graph(search, graph, "the workarounds of the proven causes", &is_accepted);
}

/* Rewrites `node`, and the other faulty nodes of its operator, which usually share its fault. */
static nnpar_status try_rewrite(rewrite_search *search, const nnpar_node *node,
                                const np_rewrite *rewrite, bool *is_accepted)
{
    const nnpar_comparison *comparison = search->comparison;
    const nnpar_graph *graph = comparison->graph;
    NP_AUTO_FREE const char **choices = nullptr;
    NP_AUTO_FREE bool *is_rewritten = nullptr;
    NP_AUTO(graph) *rewritten = nullptr;
    NP_NEW(search->ctx, choices, graph->node_count);
    NP_NEW(search->ctx, is_rewritten, graph->node_count);
    choices[node->index] = rewrite->name;
    for (size_t i = 0; i < comparison->finding_count; i++) {
        const nnpar_node *other = comparison->findings[i].finding.node;
        if (np_node_is_op(other, node->op_type)) {
            choices[other->index] = rewrite->name;
        }
    }
    NP_TRY(np_pass_rewrite(search->ctx, graph, &(np_rewrite_request){choices, false, is_rewritten},
                           &rewritten));
    char label[NP_MESSAGE_SIZE];
    np_format(label, sizeof label, "%s at node %s", rewrite->name, np_node_get_label(node));
    return is_rewritten[node->index] ? try_graph(search, rewritten, label, is_accepted) : NNPAR_OK;
}

/* `is_tried` is indexed by node. `node` may be NULL, and is invalid once a rewrite is accepted. */
static nnpar_status try_node(rewrite_search *search, const nnpar_node *node, bool *is_tried,
                             bool *is_accepted)
{
    if (*is_accepted || !node || is_tried[node->index]) {
        return NNPAR_OK;
    }
    is_tried[node->index] = true;
    for (size_t i = 0; !*is_accepted && search->trial_count < max_trial_count; i++) {
        const np_rewrite *rewrite = np_get_rewrite(i);
        if (!rewrite) {
            break;
        }
        if (np_can_try_rewrite(rewrite, node->op_type)) {
            NP_TRY(try_rewrite(search, node, rewrite, is_accepted));
        }
    }
    return NNPAR_OK;
}

/* Tries the located nodes of the current graph, until one rewrite is accepted. */
static nnpar_status try_located_nodes(rewrite_search *search, bool *is_accepted)
{
    const nnpar_comparison *comparison = search->comparison;
    NP_AUTO_FREE bool *is_tried = nullptr;
    NP_NEW(search->ctx, is_tried, comparison->graph->node_count);
    *is_accepted = false;
    for (size_t i = 0; !*is_accepted && i < comparison->finding_count; i++) {
        const nnpar_finding *finding = &comparison->findings[i].finding;
        NP_TRY(try_node(search, finding->node, is_tried, is_accepted));
        for (size_t k = 0; !*is_accepted && k < NP_MIN(finding->suspect_count, max_suspect_count);
             k++) {
            NP_TRY(try_node(search, finding->suspects[finding->suspect_count - 1 - k], is_tried,
                            is_accepted));
        }
    }
    /* The report may be from a layer dump that locates a fault better than the runner does. */
    for (size_t i = 0; !*is_accepted && i < search->request->fix_count; i++) {
        const nnpar_value *value =
            nnpar_graph_find_value(comparison->graph, search->request->fixes[i]->output);
        bool is_original =
            value && value->producer && has_same_node(search->feed->graph, value->producer);
        NP_TRY(is_original ? try_node(search, value->producer, is_tried, is_accepted) : NNPAR_OK);
    }
    return NNPAR_OK;
}

static const char *get_limit_note(const rewrite_search *search)
{
    return search->trial_count < max_trial_count ? "" : " within the limit of trials";
}

static nnpar_status add_result_notes(const rewrite_search *search, nnpar_graph **out)
{
    const nnpar_comparison *comparison = search->comparison;
    np_rewriter rw;
    np_rewriter_begin(search->ctx, comparison->graph, &rw);
    np_copy_all_nodes(&rw);
    for (size_t i = 0; i < comparison->finding_count; i++) {
        const nnpar_finding *finding = &comparison->findings[i].finding;
        np_add_note(&rw, NNPAR_NOTE_LEFT, finding->node,
                    "the engine still diverges at '%s', and no tested rewrite%s avoids that",
                    finding->output->name, get_limit_note(search));
    }
    return np_rewriter_finish(&rw, out);
}

static nnpar_status reject_unfixed_model(const rewrite_search *search)
{
    np_text text = {.ctx = search->ctx};
    np_text_printf(&text, "no rewrite%s removes the engine's fault at '", get_limit_note(search));
    np_text_append_name(&text, search->comparison->findings[0].finding.output->name, 0);
    np_text_printf(&text,
                   "':%s\nA faulty layer can run on the host CPU; the reduce command writes a "
                   "reproducer for the vendor",
                   search->rejected.data ? search->rejected.data : "\n  none applies to that node");
    return np_text_fail_lines(&text, NNPAR_UNSUPPORTED);
}

static nnpar_status confirm_fault(rewrite_search *search, const nnpar_graph *graph)
{
    nnpar_context *ctx = search->ctx;
    NP_TRY(nnpar_feed_new(ctx, graph, &search->feed));
    NP_TRY(nnpar_feed_carry(ctx, search->request->feed, search->feed));
    NP_TRY(nnpar_feed_synthesize(ctx, search->feed, 0));
    NP_TRY(compare_on_engine(search, graph, &search->comparison));
    if (search->comparison->verdict == NNPAR_VERDICT_INCONCLUSIVE) {
        return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                       "the runner can't confirm a fix, because the comparison is inconclusive. %s",
                       search->comparison->public_summary.inconclusive_reason);
    }
    if (search->comparison->finding_count == 0) {
        return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                       "the runner can't confirm a fix, because its engine matches the model on "
                       "this input; pass the input that was compared, or omit the runner");
    }
    return NNPAR_OK;
}

nnpar_status np_fix_with_runner(nnpar_context *ctx, const nnpar_graph *graph,
                                const np_runner_fix_request *request, size_t *remaining_count,
                                nnpar_graph **out)
{
    NP_CLEANUP(clear_search) rewrite_search search = {ctx, request, .rejected = {ctx}};
    NP_TRY(confirm_fault(&search, graph));
    NP_TRY(try_known_workarounds(&search));
    for (bool is_accepted = true; is_accepted && search.comparison->finding_count > 0;) {
        NP_TRY(try_located_nodes(&search, &is_accepted));
    }
    if (search.accepted_count == 0) {
        return reject_unfixed_model(&search);
    }
    *remaining_count += search.comparison->finding_count;
    return add_result_notes(&search, out);
}
