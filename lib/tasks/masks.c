/* Evaluates a mask at other thresholds than its own. */
#include "core/lower_bound.h"
#include "numerics/thresholds.h"
#include "tasks/measure.h"

#include <math.h>

bool np_is_mask_value_clear(const np_output_task *task, double value)
{
    if (!task->is_probability) {
        return fabs(value - task->threshold) >= log(NP_CLEAR_ODDS);
    }
    double odds = value * (1 - task->threshold);
    double threshold_odds = task->threshold * (1 - value);
    return odds >= NP_CLEAR_ODDS * threshold_odds || threshold_odds >= NP_CLEAR_ODDS * odds;
}

/* Other values than probabilities are taken as logits around the task's threshold. */
static double get_threshold(const np_output_task *task, size_t index)
{
    double probability = (double)(index + 1) / (NP_THRESHOLD_COUNT + 1);
    return task->is_probability ? probability
                                : task->threshold + log(probability / (1 - probability));
}

static int compare_threshold(const void *threshold, const void *value)
{
    return *(const float *)threshold < *(const float *)value ? -1 : 0;
}

static size_t count_exceeded_thresholds(const float *thresholds, float value)
{
    size_t count = value > thresholds[0] ? NP_THRESHOLD_COUNT : 0;
    return np_find_lower_bound(&value, thresholds, count, sizeof value, compare_threshold);
}

/* If the target gave only its decisions, the reference's threshold is varied instead. */
void np_count_thresholds(np_output_quality *output, const np_output_pair *pair)
{
    float thresholds[NP_THRESHOLD_COUNT];
    for (size_t i = 0; i < NP_THRESHOLD_COUNT; i++) {
        thresholds[i] = (float)get_threshold(&output->task, i);
    }
    size_t side = pair->has_decisions ? 0 : 1;
    const nnpar_tensor *values = pair->tensors[side];
    for (size_t i = 0; values->dtype == NNPAR_FLOAT32 && i < values->count; i++) {
        size_t bin = count_exceeded_thresholds(thresholds, ((const float *)values->data)[i]);
        output->histogram->counts[bin][np_get_decision(&output->task, pair, 1 - side, i)]++;
    }
}

/* Of equally good thresholds, the nearest to the task's wins. */
void np_find_best_threshold(const np_output_quality *output, double *threshold, double *iou)
{
    const np_output_task *task = &output->task;
    const np_threshold_histogram *histogram = output->histogram;
    uint64_t foreground_count = 0;
    for (size_t bin = 0; bin <= NP_THRESHOLD_COUNT; bin++) {
        foreground_count += histogram->counts[bin][1];
    }
    *threshold = task->threshold;
    *iou = output->task_agreement;
    uint64_t above[2] = {};
    for (size_t i = NP_THRESHOLD_COUNT; i-- > 0;) {
        above[0] += histogram->counts[i + 1][0];
        above[1] += histogram->counts[i + 1][1];
        double candidate = get_threshold(task, i);
        double candidate_iou = (double)above[1] / (double)NP_MAX(foreground_count + above[0], 1);
        bool is_nearer = fabs(candidate - task->threshold) < fabs(*threshold - task->threshold);
        if (candidate_iou > *iou || (candidate_iou == *iou && is_nearer)) {
            *threshold = candidate;
            *iou = candidate_iou;
        }
    }
}
