/* The tables of the sums that samples contribute to, for merging and for serialization. */
#include "tasks/quality.h"

#include <math.h>

#define COUNT(member) \
    {NP_SUM_COUNT, _Generic((RECORD){}.member, uint64_t: offsetof(RECORD, member))}
#define REAL(member) {NP_SUM_REAL, _Generic((RECORD){}.member, double: offsetof(RECORD, member))}
#define MAXIMUM(member) {NP_SUM_MAXIMUM, offsetof(RECORD, member)}

#define RECORD np_output_quality
static const np_sum_field quality_sums[] = {
    COUNT(sample_count),          COUNT(decided_count),
    REAL(total.signal),           REAL(total.noise),
    REAL(variation.signal),       REAL(variation.noise),
    MAXIMUM(max_error),           REAL(scores.signal),
    REAL(scores.noise),           COUNT(invalid_count),
    COUNT(failed_samples),        COUNT(decisions),
    COUNT(clear.count),           COUNT(clear.retained),
    COUNT(top_k_counts.count),    COUNT(top_k_counts.retained),
    COUNT(boxes.expected),        COUNT(boxes.actual),
    COUNT(boxes.matched),         COUNT(objects.expected),
    COUNT(objects.actual),        COUNT(objects.matched),
    COUNT(cosines.count),         REAL(cosines.sum),
    MAXIMUM(max_cosine_distance), COUNT(sample_agreements.count),
    REAL(sample_agreements.sum),  REAL(sample_agreements.squared_sum),
};
#undef RECORD

#define RECORD np_class_counts
static const np_sum_field class_sums[] = {
    COUNT(expected),       COUNT(actual),     COUNT(matched),    COUNT(clear.count),
    COUNT(clear.retained), COUNT(spurious),   COUNT(labeled),    COUNT(predicted[0]),
    COUNT(predicted[1]),   COUNT(correct[0]), COUNT(correct[1]),
};
#undef RECORD

const np_sum_field *np_get_quality_sum(size_t index)
{
    return index < NP_COUNT(quality_sums) ? &quality_sums[index] : nullptr;
}

const np_sum_field *np_get_class_sum(size_t index)
{
    return index < NP_COUNT(class_sums) ? &class_sums[index] : nullptr;
}

static void add_sums(const np_sum_field *fields, size_t count, void *total, const void *sample)
{
    for (const np_sum_field *field = fields; field < fields + count; field++) {
        void *sum = (char *)total + field->offset;
        const void *term = (const char *)sample + field->offset;
        if (field->kind == NP_SUM_COUNT) {
            *(uint64_t *)sum += *(const uint64_t *)term;
        } else if (field->kind == NP_SUM_REAL) {
            *(double *)sum += *(const double *)term;
        } else {
            *(double *)sum = fmax(*(double *)sum, *(const double *)term);
        }
    }
}

nnpar_status np_add_output_quality(nnpar_context *ctx, np_output_quality *total,
                                   const np_output_quality *sample)
{
    if (sample->task.class_count > total->class_count) {
        NP_RESERVE(ctx, total->classes, sample->task.class_count);
        total->task.class_count = sample->task.class_count;
    }
    for (; total->class_count < total->task.class_count; total->class_count++) {
        total->classes[total->class_count].class_index = total->class_count;
    }
    add_sums(quality_sums, NP_COUNT(quality_sums), total, sample);
    for (size_t i = 0; i < sample->class_count; i++) {
        const np_class_counts *counts = &sample->classes[i];
        add_sums(class_sums, NP_COUNT(class_sums), &total->classes[counts->class_index], counts);
    }
    for (size_t bin = 0; total->histogram && sample->histogram && bin <= NP_THRESHOLD_COUNT;
         bin++) {
        total->histogram->counts[bin][0] += sample->histogram->counts[bin][0];
        total->histogram->counts[bin][1] += sample->histogram->counts[bin][1];
    }
    return NNPAR_OK;
}
