/* Manages a set of comparisons with a shared time budget and deduplicated warnings. */
#include "jobs/samples/comparison_set.h"

#include "compare/summary/summary.h"
#include "core/clock.h"
#include "graph/constant_feed.h"
#include "jobs/samples/withheld_items.h"
#include "tasks/evaluation.h"

#include <math.h>
#include <string.h>

nnpar_status np_comparison_set_begin(nnpar_context *ctx, const nnpar_compare_options *options,
                                     np_comparison_set *comparison_set)
{
    comparison_set->ctx = ctx;
    NP_TRY(
        np_import_struct(ctx, &comparison_set->options, sizeof comparison_set->options, options));
    if (comparison_set->options.seconds == 0) {
        comparison_set->options.seconds = NP_DEFAULT_TIMEOUT_SECONDS;
    }
    return NNPAR_OK;
}

/* A detail that lost its end mark to truncation extends to the end of the line. */
static const char *skip_details(const char *text)
{
    while (*text == *NP_DETAIL_BEGIN &&
           strncmp(text, NP_DETAIL_BEGIN, strlen(NP_DETAIL_BEGIN)) == 0) {
        const char *end = strstr(text, NP_DETAIL_END);
        text = end ? end + strlen(NP_DETAIL_END) : text + strlen(text);
    }
    return text;
}

static bool have_same_kind(const char *left, const char *right)
{
    for (;; left++, right++) {
        left = skip_details(left);
        right = skip_details(right);
        if (*left != *right || !*left) {
            return *left == *right;
        }
    }
}

static bool has_warning(const np_warnings *warnings, const char *marked_line)
{
    for (size_t i = 0; i < warnings->count; i++) {
        if (have_same_kind(warnings->marked_lines[i], marked_line)) {
            return true;
        }
    }
    return false;
}

nnpar_status np_merge_warnings(nnpar_context *ctx, np_warnings *to, const np_warnings *from)
{
    for (size_t i = 0; i < from->count; i++) {
        if (!has_warning(to, from->marked_lines[i])) {
            NP_TRY(np_warnings_copy(ctx, to,
                                    &(np_warnings){&from->lines[i], 1, &from->marked_lines[i]}));
        }
    }
    return NNPAR_OK;
}

static void retain_comparison(np_comparison_set *comparison_set, nnpar_comparison *comparison)
{
    comparison->next_owned = comparison_set->comparisons;
    comparison_set->comparisons = comparison;
}

/* Another sample makes up for a constant input or for values near zero. It does not make up for a
 * gap in this sample's dump, or for an anomaly in its tensors. */
static bool is_uninformative(const nnpar_comparison *sample, const nnpar_feed *feed,
                             bool allows_missing_outputs)
{
    if (sample->verdict != NNPAR_VERDICT_INCONCLUSIVE ||
        (!allows_missing_outputs && np_count_outputs(sample, NP_OUTPUT_MISSING) > 0)) {
        return false;
    }
    size_t near_zero_count = 0;
    for (size_t i = 0; i < sample->layer_count; i++) {
        np_undecidable_reason reason = sample->layers[i].reason;
        if (reason == NP_REASON_CONTRADICTED || reason == NP_REASON_NONFINITE) {
            return false;
        }
        near_zero_count += reason == NP_REASON_NEAR_ZERO;
    }
    return np_is_feed_constant(feed) ||
           (near_zero_count > 0 &&
            near_zero_count == np_count_layers(sample, sample->layer_count, NNPAR_LAYER_UNCHECKED));
}

nnpar_status np_compare_layers(const np_comparison_set *comparison_set, const nnpar_feed *feed,
                               nnpar_dump *dump, const nnpar_compare_options *options,
                               const nnpar_comparison *known, nnpar_comparison **out)
{
    nnpar_context *ctx = comparison_set->ctx;
    dump->is_in_data_set = comparison_set->is_data_set;
    nnpar_status status = comparison_set->is_fed_directly
                              ? np_compare_raw_feed(ctx, feed, dump, options, known, false, out)
                              : np_compare_with_known_causes(ctx, feed, dump, options, known, out);
    dump->is_in_data_set = false;
    return status;
}

/* A bound that no output is held to verifies nothing, even if missing outputs are allowed. */
static nnpar_status require_bounded_output(nnpar_context *ctx, const nnpar_compare_options *options,
                                           nnpar_comparison *comparison)
{
    nnpar_task_options tasks;
    NP_TRY(np_import_struct(ctx, &tasks, sizeof tasks, options->tasks));
    bool lacks_sqnr = options->min_sqnr_db != 0;
    bool lacks_agreement = tasks.min_agreement > 0;
    for (size_t i = 0; i < comparison->output_count; i++) {
        const np_output_record *output = &comparison->outputs[i];
        lacks_sqnr &= isnan(output->sqnr_db);
        lacks_agreement &= !output->tensors[1] || strcmp(output->task, "values") == 0;
    }
    if (np_is_target_verified(comparison) && (lacks_sqnr || lacks_agreement)) {
        comparison->verdict = NNPAR_VERDICT_INCONCLUSIVE;
        comparison->inconclusive_reason =
            lacks_sqnr
                ? "No output has an SQNR to hold against the minimum. Dump an output's values"
                : "No output has an agreement to hold against the minimum. Dump an output "
                  "that has a task";
    }
    return NNPAR_OK;
}

nnpar_status np_comparison_set_compare(np_comparison_set *comparison_set, const nnpar_feed *feed,
                                       nnpar_dump *dump, double time_fraction,
                                       const nnpar_comparison *known, nnpar_comparison **out)
{
    nnpar_context *ctx = comparison_set->ctx;
    NP_TRY(np_merge_warnings(ctx, &comparison_set->logged_warnings, &feed->warnings));
    NP_TRY(np_merge_warnings(ctx, &comparison_set->logged_warnings, &dump->warnings));
    nnpar_compare_options options = comparison_set->options;
    options.seconds =
        time_fraction > 0 && options.seconds > 0 ? time_fraction * options.seconds : -1;
    nnpar_callbacks callbacks = ctx->callbacks;
    double start = np_get_seconds();
    ctx->callbacks.log = nullptr;
    nnpar_status status = np_compare_sample(comparison_set, feed, dump, &options, known, out);
    ctx->callbacks = callbacks;
    NP_TRY(status);
    (*out)->is_fed_directly = comparison_set->is_fed_directly;
    (*out)->is_uninformative = is_uninformative(*out, feed, options.allow_missing_outputs);
    if (options.seconds > 0 && (*out)->finding_count > 0) {
        comparison_set->options.seconds -= NP_MIN(np_get_seconds() - start, options.seconds);
    }
    retain_comparison(comparison_set, *out);
    return known ? NNPAR_OK : require_bounded_output(ctx, &options, *out);
}

void np_comparison_set_remove(np_comparison_set *comparison_set, nnpar_comparison *comparison)
{
    for (nnpar_comparison **link = &comparison_set->comparisons; *link;
         link = &(*link)->next_owned) {
        if (*link == comparison) {
            *link = comparison->next_owned;
            comparison->next_owned = nullptr;
            nnpar_comparison_free(comparison);
            return;
        }
    }
}

nnpar_status np_comparison_set_create_view(np_comparison_set *comparison_set,
                                           const nnpar_comparison *base, nnpar_comparison **out)
{
    nnpar_comparison *view;
    NP_NEW(comparison_set->ctx, view, 1);
    *view = *base;
    view->arena = (np_arena){0};
    view->warnings = (np_warnings){0};
    view->graph = np_graph_retain(base->graph);
    view->is_view = true;
    view->owned_evaluation = nullptr;
    retain_comparison(comparison_set, view);
    *out = view;
    return np_warnings_copy(comparison_set->ctx, &view->warnings, &base->warnings);
}

nnpar_status np_comparison_set_end(np_comparison_set *comparison_set, nnpar_status status,
                                   nnpar_comparison *result, nnpar_comparison **out)
{
    /* The newest comparison is the list head, so a final view owns all the others. */
    nnpar_comparison *head = nullptr;
    status =
        status == NNPAR_OK ? np_comparison_set_create_view(comparison_set, result, &head) : status;
    status = status == NNPAR_OK ? np_apply_baseline(comparison_set, head) : status;
    status = status == NNPAR_OK
                 ? np_publish_comparison(comparison_set->ctx, &comparison_set->arena, head)
                 : status;
    if (status == NNPAR_OK) {
        for (size_t i = 0; i < head->warnings.count; i++) {
            if (!has_warning(&comparison_set->logged_warnings, head->warnings.marked_lines[i])) {
                np_log(comparison_set->ctx, "%s", head->warnings.lines[i]);
            }
        }
        for (nnpar_comparison *item = head; item; item = item->next_owned) {
            if (!item->is_view) {
                np_release_output_tensors(item);
            }
        }
        head->arena = comparison_set->arena;
        comparison_set->arena = (np_arena){0};
        comparison_set->comparisons = nullptr;
        *out = head;
    }
    np_comparison_set_clear(comparison_set);
    return status;
}

void np_comparison_set_clear(np_comparison_set *comparison_set)
{
    if (comparison_set->evaluation) {
        np_evaluation_clear(comparison_set->evaluation);
        np_free(comparison_set->evaluation);
    }
    nnpar_comparison_free(comparison_set->comparisons);
    np_arena_clear(&comparison_set->arena);
    np_warnings_clear(&comparison_set->logged_warnings);
}

void np_retract_proof(np_finding_record *record)
{
    nnpar_finding *finding = &record->finding;
    if (!finding->proven) {
        return;
    }
    /* Without the proof, no candidate node is preferred, so revert to the layer's producer. */
    if (finding->suspect_count > 0 && finding->layer->value->producer) {
        finding->node = finding->layer->value->producer;
        finding->output = np_node_get_first_output(finding->node);
    }
    finding->proven = false;
    finding->cause = np_get_cause_name(NP_CAUSE_UNEXPLAINED);
    finding->detail = finding->layer->note;
    finding->alternative_count = 0;
    finding->repeated_node_count = 0;
    record->hypothesis = (np_fault_hypothesis){0};
}

nnpar_status np_append_finding_note(np_comparison_set *comparison_set, nnpar_finding *finding,
                                    const char *sentence)
{
    const char *previous = finding->remark ? finding->remark : "";
    if (!sentence) {
        return np_get_allocation_status(comparison_set->ctx);
    }
    NP_ALLOCATED(comparison_set->ctx, finding->remark,
                 np_arena_format(comparison_set->ctx, &comparison_set->arena, "%s%s%s", previous,
                                 *previous ? " " : "", sentence));
    return NNPAR_OK;
}
