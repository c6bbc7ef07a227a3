/* Tests index maps on a few elements, so that a wrong map is rejected after about five reads. */
#include "compare/causes/inference/inferrer.h"
#include "core/random.h"

size_t np_find_worst_element(const np_inferrer *inferrer)
{
    size_t worst = 0;
    for (size_t i = 0; i < inferrer->count; i++) {
        if (fabsf(inferrer->actual[i] - inferrer->expected[i]) >
            fabsf(inferrer->actual[worst] - inferrer->expected[worst])) {
            worst = i;
        }
    }
    return worst;
}

static void add_probe(const np_inferrer *inferrer, size_t index, np_probes *probes)
{
    constexpr double max_error_fraction = 0.05;
    probes->values[probes->count] = inferrer->actual[index];
    probes->max_error +=
        max_error_fraction * np_square(inferrer->actual[index] - inferrer->expected[index]);
    for (int axis = inferrer->shape->rank - 1; axis >= 0; axis--) {
        probes->coordinates[probes->count][axis] = (int64_t)index % inferrer->shape->dims[axis];
        index /= (size_t)inferrer->shape->dims[axis];
    }
    probes->count++;
}

void np_select_probes(const np_inferrer *inferrer, np_probes *probes)
{
    constexpr size_t wrong_count = NP_MAX_PROBES * 3 / 4;
    constexpr size_t max_draws = 1 << 16;
    constexpr double max_energy_change = 0.1;
    const np_moments *total = &inferrer->check->isolated.total;
    double threshold = sqrt(inferrer->energy / (double)inferrer->count) / 2;
    uint64_t seed = 0;
    probes->count = 0;
    probes->max_error = 0;
    probes->has_equal_moments = fabs(total->target - total->reference) <
                                max_energy_change * fmin(total->reference, total->error);
    for (size_t draw = 0; draw < 2 * max_draws && probes->count < NP_MAX_PROBES; draw++) {
        size_t index = np_draw_random_bits(&seed) % inferrer->count;
        bool is_wrong = fabsf(inferrer->actual[index] - inferrer->expected[index]) > threshold;
        if (np_is_training_element(index) &&
            (is_wrong || probes->count >= wrong_count || draw >= max_draws)) {
            add_probe(inferrer, index, probes);
        }
    }
}

bool np_match_probes(np_probes *probes, const float *source, np_index_function *get_index,
                     const void *map)
{
    double error = 0;
    for (size_t i = 0; i < probes->count && error < probes->max_error; i++) {
        int64_t index = get_index(map, probes->coordinates[i]);
        error += np_square(probes->values[i] - (index < 0 ? 0 : source[index]));
    }
    bool is_match = error < probes->max_error;
    probes->max_error = is_match ? error / 2 : probes->max_error;
    return is_match;
}
