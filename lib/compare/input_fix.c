/* Compares a model that compensates for an input transform (see transform/rewrites/input_fix.h).
 * The feed has the untransformed input, so the reference runs on a transformed copy, as the target
 * should. If the target matches the untransformed input instead, that comparison is kept. */
#include "compare/result/comparison.h"
#include "dumps/container/dump.h"
#include "faults/input_transform_record.h"
#include "kernels/metrics.h"

#include <math.h>

/* One unexplained error must be this much smaller than another to decide between two feeds. */
static constexpr double max_error_ratio = 0.5;

typedef struct {
    nnpar_context *ctx;
    const nnpar_feed *original;
    nnpar_feed *transformed;
    nnpar_dump *dump;
    nnpar_compare_options options;
    const nnpar_comparison *known;
} fix_comparer;

static bool has_fixed_input_in_state(const nnpar_comparison *comparison, nnpar_layer_state state)
{
    for (size_t i = 0; i < comparison->layer_count; i++) {
        const nnpar_layer *layer = &comparison->layers[i].layer;
        if (layer->state == state && np_find_input_fix(comparison->graph, layer->value)) {
            return true;
        }
    }
    return false;
}

/* A toolchain may dump its input before it applies the transform. */
static nnpar_status detect_untransformed_dump(const fix_comparer *c, bool *is_untransformed)
{
    nnpar_compare_options options = c->options;
    nnpar_comparison *trial = nullptr;
    options.seconds = -1;
    options.keep_pictures = 0;
    nnpar_status status =
        np_compare_raw_feed(c->ctx, c->original, c->dump, &options, nullptr, false, &trial);
    *is_untransformed = trial && !has_fixed_input_in_state(trial, NNPAR_LAYER_DIVERGES);
    nnpar_comparison_free(trial);
    return status == NNPAR_NOTHING_COMPARED ? NNPAR_OK : status;
}

typedef struct {
    size_t proven;
    size_t proven_at_fixed_input;
} finding_counts;

static finding_counts count_findings(const nnpar_comparison *comparison)
{
    finding_counts counts = {};
    for (size_t i = 0; i < comparison->finding_count; i++) {
        const nnpar_finding *finding = &comparison->findings[i].finding;
        counts.proven += finding->proven != 0;
        counts.proven_at_fixed_input +=
            finding->proven && np_find_input_fix(comparison->graph, finding->output);
    }
    return counts;
}

static bool is_better_fit(const nnpar_comparison *as_given, const nnpar_comparison *transformed,
                          bool is_from_dump)
{
    finding_counts counts = count_findings(as_given);
    size_t other_proven_count = count_findings(transformed).proven;
    /* --fix interprets a fault at a fixed input as relative to the recorded transform. An input
     * from the dump is what the target received, so that transform is in it already. */
    if (counts.proven_at_fixed_input > 0) {
        return is_from_dump && as_given->finding_count <= transformed->finding_count;
    }
    if (as_given->finding_count != transformed->finding_count) {
        return as_given->finding_count < transformed->finding_count;
    }
    if (counts.proven != other_proven_count) {
        return counts.proven > other_proven_count;
    }
    const nnpar_metrics *error = np_get_first_finding(as_given)->layer->isolated;
    const nnpar_metrics *other_error = np_get_first_finding(transformed)->layer->isolated;
    return error && other_error && error->relative < max_error_ratio * other_error->relative;
}

/* Replaces `*result` if the target matches the untransformed input better than the transformed one.
 */
static nnpar_status try_input_as_given(const fix_comparer *c, nnpar_comparison **result)
{
    finding_counts counts = count_findings(*result);
    if (counts.proven == (*result)->finding_count && counts.proven_at_fixed_input == 0) {
        return NNPAR_OK;
    }
    nnpar_comparison *as_given = nullptr;
    nnpar_status status =
        np_compare_raw_feed(c->ctx, c->original, c->dump, &c->options, c->known, false, &as_given);
    if (status != NNPAR_OK || !is_better_fit(as_given, *result, c->original->is_from_dump)) {
        nnpar_comparison_free(as_given);
        return status == NNPAR_NOTHING_COMPARED ? NNPAR_OK : status;
    }
    nnpar_comparison_free(*result);
    *result = as_given;
    as_given->is_input_as_given = true;
    if (c->original->is_from_dump) {
        return NNPAR_OK;
    }
    return np_warn(c->ctx, &as_given->warnings,
                   "the target received the unchanged input, without the transform that this model "
                   "compensates. That is correct for an input that is already transformed. If it "
                   "is not, restore the target's preprocessing, or deploy the model from before "
                   "the fix");
}

nnpar_status np_detect_undoing_finding(nnpar_context *ctx, const nnpar_comparison *comparison,
                                       size_t index, bool *is_undoing)
{
    const np_finding_record *record = &comparison->findings[index];
    double numbers[NP_MAX_INPUT_TRANSFORM_PARAMETERS];
    size_t count =
        record->finding.proven ? np_encode_input_transform(&record->hypothesis, numbers) : 0;
    return np_detect_undone_fix(ctx, comparison->graph, record->finding.output,
                                record->finding.cause, numbers, count, is_undoing);
}

/* The target applies only some of the recorded transforms. */
static nnpar_status mark_missing_transforms(nnpar_context *ctx, nnpar_comparison *result)
{
    for (size_t i = 0; i < result->finding_count; i++) {
        np_finding_record *record = &result->findings[i];
        bool is_undoing;
        NP_TRY(np_detect_undoing_finding(ctx, result, i, &is_undoing));
        if (is_undoing) {
            record->finding.remark =
                "The target omits a transform that this model compensates. Restore "
                "the target's preprocessing, or deploy the model from before that "
                "fix.";
        }
    }
    return NNPAR_OK;
}

static nnpar_status compare_transformed(const fix_comparer *c, nnpar_comparison **out)
{
    bool is_untransformed = false;
    NP_TRY(np_compare_raw_feed(c->ctx, c->transformed, c->dump, &c->options, c->known, false, out));
    if (has_fixed_input_in_state(*out, NNPAR_LAYER_DIVERGES)) {
        NP_TRY(detect_untransformed_dump(c, &is_untransformed));
    }
    if (is_untransformed) {
        nnpar_comparison_free(*out);
        *out = nullptr;
        NP_TRY(
            np_compare_raw_feed(c->ctx, c->transformed, c->dump, &c->options, c->known, true, out));
    }
    NP_TRY(try_input_as_given(c, out));
    return mark_missing_transforms(c->ctx, *out);
}

/* A transform scales the rounding of an input's text along with its range. */
static nnpar_status transform_text_roundings(const fix_comparer *c)
{
    const nnpar_graph *graph = c->original->graph;
    if (!c->original->text_roundings) {
        return NNPAR_OK;
    }
    NP_NEW(c->ctx, c->transformed->text_roundings, graph->value_count);
    for (size_t i = 0; i < graph->value_count; i++) {
        np_text_rounding rounding = c->original->text_roundings[i];
        if (rounding.max_step > 0 && c->original->tensors[i] != c->transformed->tensors[i]) {
            np_range before = np_measure_range(c->original->tensors[i]);
            np_range after = np_measure_range(c->transformed->tensors[i]);
            double gain = (after.max - after.min) / (before.max - before.min);
            rounding.min_step = rounding.max_step *= isnormal(gain) ? gain : 1;
        }
        c->transformed->text_roundings[i] = rounding;
    }
    return NNPAR_OK;
}

nnpar_status np_compare_with_known_causes(nnpar_context *ctx, const nnpar_feed *feed,
                                          nnpar_dump *dump, const nnpar_compare_options *options,
                                          const nnpar_comparison *known, nnpar_comparison **out)
{
    if (!np_has_input_fix(feed->graph)) {
        return np_compare_raw_feed(ctx, feed, dump, options, known, false, out);
    }
    fix_comparer c = {ctx, feed, .dump = dump, .known = known};
    NP_TRY(np_import_struct(ctx, &c.options, sizeof c.options, options));
    c.options.size = sizeof c.options;
    NP_TRY(np_transform_feed(ctx, feed, &c.transformed));
    /* Only the warnings of the comparison that is kept go to the log. */
    nnpar_callbacks callbacks = ctx->callbacks;
    nnpar_comparison *result = nullptr;
    ctx->callbacks.log = nullptr;
    nnpar_status status = transform_text_roundings(&c);
    status = status == NNPAR_OK ? compare_transformed(&c, &result) : status;
    ctx->callbacks = callbacks;
    nnpar_feed_free(c.transformed);
    if (status != NNPAR_OK) {
        nnpar_comparison_free(result);
        return status;
    }
    for (size_t i = feed->warnings.count + dump->warnings.count; i < result->warnings.count; i++) {
        np_log(ctx, "%s", result->warnings.lines[i]);
    }
    *out = result;
    return NNPAR_OK;
}
