/* Merges the comparisons of several samples: keeps the faults of any sample, and only the causes
 * that hold on all. */
#include "core/cleanup.h"
#include "jobs/samples/comparison_set.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

constexpr size_t MAX_REPLAYED_CAUSES = 6; /* per fault */

typedef struct {
    np_comparison_set *comparison_set;
    const np_sample_result *samples;
    size_t count;
    nnpar_comparison *result;
} sample_merge;

bool np_is_same_fault(const nnpar_finding *a, const nnpar_finding *b)
{
    return a->output == b->output || a->layer->value == b->layer->value;
}

static const np_finding_record *find_fault(const nnpar_comparison *comparison,
                                           const nnpar_finding *fault)
{
    for (size_t i = 0; i < comparison->finding_count; i++) {
        if (np_is_same_fault(&comparison->findings[i].finding, fault)) {
            return &comparison->findings[i];
        }
    }
    return nullptr;
}

static nnpar_explanation get_explanation(const nnpar_finding *finding)
{
    return (nnpar_explanation){sizeof(nnpar_explanation), finding->node,
                               finding->output,           finding->cause,
                               finding->detail,           finding->replayed_error};
}

static bool is_same_cause(const nnpar_explanation *a, const nnpar_explanation *b)
{
    return a->output == b->output && strcmp(a->cause, b->cause) == 0 &&
           strcmp(a->detail, b->detail) == 0;
}

/* Returns whether `cause` is the proven cause of `record` or a tied alternative. */
static bool has_proven_cause(const np_finding_record *record, const nnpar_explanation *cause)
{
    if (!record || !record->finding.proven) {
        return false;
    }
    nnpar_explanation best = get_explanation(&record->finding);
    bool found = is_same_cause(&best, cause);
    for (size_t i = 0; i < record->finding.alternative_count; i++) {
        found |= is_same_cause(record->finding.alternatives[i], cause);
    }
    return found;
}

nnpar_status np_replay_cause(np_comparison_set *comparison_set, const np_sample_result *sample,
                             const np_finding_record *cause, bool *holds)
{
    const nnpar_comparison *comparison = sample->comparison;
    nnpar_comparison known = {0};
    NP_NEW(comparison_set->ctx, known.findings, comparison->finding_count + 1);
    for (size_t i = 0; i < comparison->finding_count; i++) {
        if (!np_is_same_fault(&comparison->findings[i].finding, &cause->finding)) {
            known.findings[known.finding_count++] = comparison->findings[i];
        }
    }
    nnpar_comparison others = known;
    known.findings[known.finding_count++] = *cause;
    nnpar_comparison *replayed = nullptr;
    nnpar_status status =
        np_comparison_set_compare(comparison_set, sample->feed, sample->dump, 0, &known, &replayed);
    *holds = status == NNPAR_OK;
    for (size_t i = 0; *holds && i < replayed->finding_count; i++) {
        *holds = find_fault(&others, &replayed->findings[i].finding) != nullptr;
    }
    np_comparison_set_remove(comparison_set, replayed);
    np_free(known.findings);
    return status == NNPAR_NOTHING_COMPARED ? NNPAR_OK : status;
}

static nnpar_status dispatch_replay(np_comparison_set *comparison_set,
                                    const np_sample_result *proving, const np_finding_record *cause,
                                    const np_sample_result *tried, bool *holds)
{
    return comparison_set->replay_remotely
               ? comparison_set->replay_remotely(comparison_set, proving, cause, tried, holds)
               : np_replay_cause(comparison_set, tried, cause, holds);
}

/* The parameters of these kinds depend on a sample's own size, so each sample needs its own proof.
 */
static bool has_own_proof(const np_finding_record *record, const nnpar_explanation *cause)
{
    np_cause_kind kind = np_find_cause_kind(cause->cause);
    return (kind == NP_CAUSE_INPUT_GEOMETRY || kind == NP_CAUSE_INPUT_PADDING) && record &&
           record->finding.proven && record->finding.output == cause->output &&
           strcmp(record->finding.cause, cause->cause) == 0;
}

/* Finds the first sample on which the cause does not hold, or NULL. */
static nnpar_status find_counterexample(const sample_merge *merge, const np_sample_result *proving,
                                        const np_finding_record *record,
                                        const np_sample_result **counterexample)
{
    nnpar_explanation cause = get_explanation(&record->finding);
    *counterexample = nullptr;
    for (size_t i = 0; i < merge->count && !*counterexample; i++) {
        const np_sample_result *sample = &merge->samples[i];
        const np_finding_record *sample_record = find_fault(sample->comparison, &record->finding);
        /* The description of a fitted cause omits or rounds its parameters, so it cannot be
         * compared. */
        bool holds =
            sample_record == record || has_own_proof(sample_record, &cause) ||
            (!np_is_fitted(&record->hypothesis) && has_proven_cause(sample_record, &cause));
        NP_TRY(holds ? NNPAR_OK
                     : dispatch_replay(merge->comparison_set, proving, record, sample, &holds));
        *counterexample = holds ? nullptr : sample;
    }
    return NNPAR_OK;
}

/* Keeps the alternatives that every sample with a proven cause also lists. */
static nnpar_status filter_alternatives(const sample_merge *merge, nnpar_finding *finding)
{
    const nnpar_explanation **kept;
    size_t count = 0;
    NP_ARENA_NEW(merge->comparison_set->ctx, &merge->comparison_set->arena, kept,
                 finding->alternative_count);
    for (size_t k = 0; k < finding->alternative_count; k++) {
        bool is_valid = true;
        for (size_t i = 0; i < merge->count; i++) {
            const np_finding_record *sample_record =
                find_fault(merge->samples[i].comparison, finding);
            is_valid &= !sample_record || !sample_record->finding.proven ||
                        has_proven_cause(sample_record, finding->alternatives[k]);
        }
        kept[count] = finding->alternatives[k];
        count += is_valid;
    }
    finding->alternatives = kept;
    finding->alternative_count = count;
    return NNPAR_OK;
}

/* If no sample's best cause holds on all samples, an alternative that ties on every sample may. */
static bool promote_alternative(const sample_merge *merge, np_finding_record *record)
{
    nnpar_finding *finding = &record->finding;
    bool holds_on_all = finding->alternative_count > 0 && finding->repeated_node_count == 0;
    for (size_t i = 0; holds_on_all && i < merge->count; i++) {
        holds_on_all = has_proven_cause(find_fault(merge->samples[i].comparison, finding),
                                        finding->alternatives[0]);
    }
    if (holds_on_all) {
        const nnpar_explanation *cause = *finding->alternatives++;
        finding->alternative_count--;
        finding->node = cause->node;
        finding->output = cause->output;
        finding->cause = cause->cause;
        finding->detail = cause->detail;
        finding->replayed_error = cause->error;
        record->hypothesis = (np_fault_hypothesis){0};
    }
    return holds_on_all;
}

static nnpar_status retract_cause(const sample_merge *merge, np_finding_record *record,
                                  const char *proven_on, const char *failed_on)
{
    np_comparison_set *comparison_set = merge->comparison_set;
    nnpar_finding *finding = &record->finding;
    const char *sentence =
        np_arena_format(comparison_set->ctx, &comparison_set->arena,
                        "One hypothesis reproduces %s but not %s, so it is not proven: %s.",
                        proven_on, failed_on, finding->detail);
    np_retract_proof(record);
    return np_append_finding_note(comparison_set, finding, sentence);
}

/* `record` is initially the finding of the first sample that has the fault. */
static nnpar_status resolve_cause(const sample_merge *merge, np_finding_record *record)
{
    const nnpar_finding fault = record->finding;
    const char *proven_on = nullptr;
    const char *failed_on = nullptr;
    for (size_t i = 0, replay_count = 0; i < merge->count && replay_count < MAX_REPLAYED_CAUSES;
         i++) {
        const np_finding_record *sample_record = find_fault(merge->samples[i].comparison, &fault);
        if (!sample_record || !sample_record->finding.proven) {
            continue;
        }
        const np_sample_result *counterexample;
        NP_TRY(find_counterexample(merge, &merge->samples[i], sample_record, &counterexample));
        if (!counterexample) {
            *record = *sample_record;
            return filter_alternatives(merge, &record->finding);
        }
        if (replay_count++ == 0) {
            *record = *sample_record;
            proven_on = merge->result->samples[i].name;
            failed_on = merge->result->samples[counterexample - merge->samples].name;
        }
    }
    if (!proven_on) {
        return NNPAR_OK;
    }
    NP_TRY(filter_alternatives(merge, &record->finding));
    return promote_alternative(merge, record) ? NNPAR_OK
                                              : retract_cause(merge, record, proven_on, failed_on);
}

/* Returns NULL if allocation fails. */
static const char *describe_extent(const sample_merge *merge, const np_finding_record *record,
                                   size_t affected_count, const char *first_name)
{
    np_comparison_set *set = merge->comparison_set;
    size_t count = merge->count + (set->stream ? set->stream->dropped_count : 0);
    const char *noun =
        set->stream && count < set->stream->sample_count ? "analyzed samples" : "samples";
    char holds[96] = "";
    if (record->finding.proven) {
        np_format(holds, sizeof holds,
                  count == merge->count
                      ? ", and the cause holds on all"
                      : ", and the cause holds on the %zu that it was replayed on",
                  merge->count);
    }
    return affected_count == count
               ? np_arena_format(set->ctx, &set->arena, "All %zu %s show it%s.", count, noun, holds)
               : np_arena_format(set->ctx, &set->arena, "It shows in %zu of %zu %s, first in %s%s.",
                                 affected_count, count, noun, first_name, holds);
}

static nnpar_status add_fault(const sample_merge *merge, const np_finding_record *first,
                              const char *name)
{
    np_comparison_set *comparison_set = merge->comparison_set;
    np_finding_record *record = &merge->result->findings[merge->result->finding_count++];
    *record = *first;
    NP_TRY(resolve_cause(merge, record));
    size_t affected_count = 0;
    for (size_t i = 0; i < merge->count; i++) {
        const np_finding_record *other = find_fault(merge->samples[i].comparison, &first->finding);
        if (other) {
            record->finding.output_error =
                fmax(record->finding.output_error, other->finding.output_error);
            affected_count++;
        }
    }
    const np_stream_record *stream = comparison_set->stream;
    affected_count += stream ? stream->dropped_fault_counts[first->finding.layer->value->index] : 0;
    return np_append_finding_note(comparison_set, &record->finding,
                                  describe_extent(merge, record, affected_count, name));
}

static size_t get_topological_index(const nnpar_value *value)
{
    return value->producer ? value->producer->index + 1 : 0;
}

static int compare_graph_order(const nnpar_value *a, const nnpar_value *b)
{
    size_t first =
        get_topological_index(a) == get_topological_index(b) ? a->index : get_topological_index(a);
    size_t second =
        get_topological_index(a) == get_topological_index(b) ? b->index : get_topological_index(b);
    return (first > second) - (first < second);
}

static int compare_layer_order(const void *a, const void *b)
{
    return compare_graph_order(((const nnpar_layer *)a)->value, ((const nnpar_layer *)b)->value);
}

static int compare_finding_order(const void *a, const void *b)
{
    return compare_layer_order(((const nnpar_finding *)a)->layer,
                               ((const nnpar_finding *)b)->layer);
}

static nnpar_status merge_findings(const sample_merge *merge)
{
    nnpar_comparison *result = merge->result;
    size_t capacity = 0;
    for (size_t i = 0; i < merge->count; i++) {
        capacity += merge->samples[i].comparison->finding_count;
    }
    result->finding_count = 0;
    NP_ARENA_NEW(merge->comparison_set->ctx, &result->arena, result->findings, capacity);
    for (size_t i = 0; i < merge->count; i++) {
        const nnpar_comparison *comparison = merge->samples[i].comparison;
        for (size_t k = 0; k < comparison->finding_count; k++) {
            if (!find_fault(result, &comparison->findings[k].finding)) {
                NP_TRY(add_fault(merge, &comparison->findings[k], result->samples[i].name));
            }
        }
    }
    qsort(result->findings, result->finding_count, sizeof *result->findings, compare_finding_order);
    return NNPAR_OK;
}

/* Keeps each layer's largest deviation, unless the layer diverges in any sample. */
static nnpar_status merge_minor_findings(const sample_merge *merge)
{
    nnpar_context *ctx = merge->comparison_set->ctx;
    nnpar_comparison *result = merge->result;
    NP_AUTO_FREE const np_finding_record **largest = nullptr; /* by value */
    NP_NEW(ctx, largest, result->graph->value_count);
    size_t capacity = 0;
    for (size_t i = 0; i < merge->count; i++) {
        const nnpar_comparison *comparison = merge->samples[i].comparison;
        for (size_t k = 0; k < comparison->minor_finding_count; k++) {
            const np_finding_record *record = &comparison->minor_findings[k];
            const np_finding_record **slot = &largest[record->finding.layer->value->index];
            capacity += !*slot;
            *slot = !*slot || record->finding.error > (*slot)->finding.error ? record : *slot;
        }
    }
    result->minor_finding_count = 0;
    NP_ARENA_NEW(ctx, &result->arena, result->minor_findings, capacity);
    for (size_t i = 0; i < result->layer_count; i++) {
        const nnpar_layer *layer = &result->layers[i].layer;
        if (largest[layer->value->index] && layer->state != NNPAR_LAYER_DIVERGES) {
            result->minor_findings[result->minor_finding_count++] = *largest[layer->value->index];
        }
    }
    return NNPAR_OK;
}

/* Unchecked ranks lowest, so a layer is checked if any sample checks it. */
bool np_layer_is_worse(const nnpar_layer *a, const nnpar_layer *b)
{
    static const int ranks[] = {
        [NNPAR_LAYER_UNCHECKED] = 0, [NNPAR_LAYER_AGREES] = 1, [NNPAR_LAYER_DIVERGES] = 2};
    if (a->state != b->state) {
        return ranks[a->state] > ranks[b->state];
    }
    return a->isolated && b->isolated && a->isolated->relative > b->isolated->relative;
}

static nnpar_status merge_layers(const sample_merge *merge)
{
    nnpar_comparison *result = merge->result;
    size_t value_count = result->graph->value_count;
    NP_ARENA_NEW(merge->comparison_set->ctx, &result->arena, result->layers, value_count);
    for (size_t i = 0; i < merge->count; i++) {
        const nnpar_comparison *comparison = merge->samples[i].comparison;
        for (size_t k = 0; k < comparison->layer_count; k++) {
            np_layer_record *slot = &result->layers[comparison->layers[k].layer.value->index];
            if (!slot->layer.value ||
                np_layer_is_worse(&comparison->layers[k].layer, &slot->layer)) {
                *slot = comparison->layers[k];
            }
        }
    }
    result->layer_count = 0;
    const np_stream_record *stream = merge->comparison_set->stream;
    for (size_t i = 0; i < value_count; i++) {
        const np_layer_record *dropped = stream ? stream->worst_layers[i] : nullptr;
        if (dropped && (!result->layers[i].layer.value ||
                        np_layer_is_worse(&dropped->layer, &result->layers[i].layer))) {
            result->layers[i] = *dropped;
        }
        if (result->layers[i].layer.value) {
            result->layers[result->layer_count++] = result->layers[i];
        }
    }
    qsort(result->layers, result->layer_count, sizeof *result->layers, compare_layer_order);
    return NNPAR_OK;
}

nnpar_status np_mark_sample_name(nnpar_context *ctx, np_arena *arena, const char *name,
                                 size_t index, const char **out)
{
    NP_ALLOCATED(ctx, *out,
                 name ? np_mark_path(ctx, arena, name, "sample", index)
                      : np_arena_format(ctx, arena, "sample %zu", index));
    return NNPAR_OK;
}

static nnpar_status list_samples(const sample_merge *merge)
{
    nnpar_context *ctx = merge->comparison_set->ctx;
    const np_stream_record *stream = merge->comparison_set->stream;
    nnpar_comparison *result = merge->result;
    np_listed_sample *listed = stream ? stream->samples : nullptr;
    if (!stream) {
        NP_ARENA_NEW(ctx, &result->arena, listed, merge->count);
    }
    result->listed_samples = listed;
    result->listed_sample_count = stream ? stream->sample_count : merge->count;
    result->sample_count = merge->count;
    NP_ARENA_NEW(ctx, &result->arena, result->samples, merge->count);
    for (size_t i = 0; i < merge->count; i++) {
        const np_sample_result *sample = &merge->samples[i];
        if (!stream) {
            listed[i] =
                (np_listed_sample){nullptr, sample->comparison->verdict, true, sample->comparison};
            NP_TRY(np_mark_sample_name(ctx, &result->arena, sample->name, i, &listed[i].name));
        }
        result->samples[i] =
            (np_sample_record){listed[stream ? sample->index : i].name, sample->comparison};
        result->is_input_as_given |= sample->comparison->is_input_as_given;
        NP_TRY(np_merge_warnings(ctx, &result->warnings, &sample->comparison->warnings));
    }
    return NNPAR_OK;
}

static nnpar_status merge_results(const sample_merge *merge)
{
    merge->result->snapshots = merge->samples[0].comparison->snapshots;
    NP_TRY(list_samples(merge));
    NP_TRY(merge_findings(merge));
    NP_TRY(merge_layers(merge));
    NP_TRY(merge_minor_findings(merge));
    NP_TRY(np_search_sample_faults(merge->comparison_set, merge->samples, merge->count,
                                   merge->result));
    return np_merge_summaries(merge->comparison_set->ctx, merge->result);
}

nnpar_status np_merge_samples(np_comparison_set *comparison_set, const np_sample_result *samples,
                              size_t count, nnpar_comparison **out)
{
    const nnpar_comparison *highest = samples[0].comparison;
    NP_TRY(comparison_set->stream
               ? NNPAR_OK
               : np_begin_stage_evaluation(comparison_set, highest->graph, count));
    for (size_t i = 0; i < count; i++) {
        NP_TRY(comparison_set->stream
                   ? NNPAR_OK
                   : np_evaluate_sample(comparison_set, &samples[i], i, nullptr));
        if (np_get_sample_rank(samples[i].comparison) > np_get_sample_rank(highest)) {
            highest = samples[i].comparison;
        }
    }
    NP_TRY(np_comparison_set_create_view(comparison_set, highest, out));
    bool has_several =
        count > 1 || (comparison_set->stream && comparison_set->stream->sample_count > 1);
    NP_TRY(has_several ? merge_results(&(sample_merge){comparison_set, samples, count, *out})
                       : NNPAR_OK);
    return np_finish_stage_evaluation(comparison_set, *out);
}
