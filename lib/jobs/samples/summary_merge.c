/* Merges the verdicts and the evaluated outputs of several samples. */
#include "jobs/samples/comparison_set.h"

#include <math.h>
#include <string.h>

np_sample_rank np_get_sample_rank(const nnpar_comparison *sample)
{
    static const np_sample_rank ranks[] = {
        [NNPAR_VERDICT_MATCH] = NP_RANK_MATCH,
        [NNPAR_VERDICT_NOISE] = NP_RANK_NOISE,
        [NNPAR_VERDICT_DIVERGED] = NP_RANK_DIVERGED,
        [NNPAR_VERDICT_INCONCLUSIVE] = NP_RANK_INCONCLUSIVE,
    };
    return sample->is_uninformative ? NP_RANK_UNINFORMATIVE : ranks[sample->verdict];
}

static np_output_state get_worse_state(np_output_state a, np_output_state b)
{
    static const int ranks[] = {[NP_OUTPUT_PASSES] = 0,
                                [NP_OUTPUT_UNCHECKED] = 1,
                                [NP_OUTPUT_MISSING] = 2,
                                [NP_OUTPUT_FAILS] = 3};
    return ranks[a] > ranks[b] ? a : b;
}

/* Returns NULL if the merge disregards the sample. */
static const np_output_record *find_sample_output(const nnpar_comparison *merged,
                                                  size_t sample_index, size_t output_index)
{
    const nnpar_comparison *sample = merged->samples[sample_index].comparison;
    return output_index < sample->output_count && !np_is_sample_superseded(merged, sample)
               ? &sample->outputs[output_index]
               : nullptr;
}

/* Takes the worst state, the lowest SQNR and the mean agreement. A task is inferred from values, so
 * only the samples that share the first task with an agreement are averaged. */
static np_output_record merge_output(const nnpar_comparison *merged, size_t index)
{
    np_output_record result = merged->outputs[index];
    double agreement_sum = 0;
    size_t agreement_count = 0;
    for (size_t i = 0; i < merged->sample_count; i++) {
        const np_output_record *output = find_sample_output(merged, i, index);
        if (!output) {
            continue;
        }
        result.state = get_worse_state(result.state, output->state);
        result.sqnr_db = fmin(result.sqnr_db, output->sqnr_db);
        if (!isnan(output->agreement) &&
            (agreement_count == 0 || strcmp(output->task, result.task) == 0)) {
            result.task = output->task;
            agreement_sum += output->agreement;
            agreement_count++;
        }
    }
    result.agreement = agreement_count > 0 ? agreement_sum / (double)agreement_count : NAN;
    return result;
}

/* Names the sample that the reason is from, unless all samples have that reason. */
static nnpar_status merge_inconclusive_reason(nnpar_context *ctx, nnpar_comparison *merged)
{
    const char *first_name = nullptr;
    size_t count = 0;
    for (size_t i = 0; i < merged->sample_count; i++) {
        const char *reason = merged->samples[i].comparison->inconclusive_reason;
        if (reason && strcmp(reason, merged->inconclusive_reason) == 0 && count++ == 0) {
            first_name = merged->samples[i].name;
        }
    }
    if (count < merged->sample_count) {
        const char *reason = merged->inconclusive_reason;
        NP_ALLOCATED(ctx, merged->inconclusive_reason,
                     np_arena_format(ctx, &merged->arena, "In %zu of %zu samples, first in %s: %s",
                                     count, merged->sample_count, first_name, reason));
    }
    return NNPAR_OK;
}

nnpar_status np_merge_summaries(nnpar_context *ctx, nnpar_comparison *merged)
{
    np_output_record *outputs;
    NP_ARENA_NEW(ctx, &merged->arena, outputs, merged->output_count);
    for (size_t i = 0; i < merged->output_count; i++) {
        outputs[i] = merge_output(merged, i);
    }
    merged->outputs = outputs;
    return merged->inconclusive_reason ? merge_inconclusive_reason(ctx, merged) : NNPAR_OK;
}
