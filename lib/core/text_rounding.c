#include "core/text_rounding.h"

#include "core/hash.h"
#include "core/random.h"

#include <math.h>

double np_get_text_step(const np_text_rounding *rounding, double value)
{
    if (rounding->min_step == rounding->max_step || value == 0) {
        return rounding->min_step;
    }
    return fmax(rounding->min_step, pow(10, floor(log10(fabs(value))) + 1 - rounding->digit_count));
}

double np_estimate_text_error(const np_text_rounding *rounding, const nnpar_tensor *tensor)
{
    double energy = 0;
    double variance = 0;
    for (size_t i = 0; rounding->max_step > 0 && i < tensor->count; i++) {
        double value = np_tensor_get_double(tensor, i);
        if (isfinite(value)) {
            energy += value * value;
            variance += pow(np_get_text_step(rounding, value), 2) / 12;
        }
    }
    return energy > 0 ? sqrt(variance / energy) : variance > 0;
}

void np_round_to_text(const np_text_rounding *rounding, nnpar_tensor *tensor)
{
    float *data = tensor->data;
    for (size_t i = 0; rounding->max_step > 0 && i < tensor->count; i++) {
        if (isfinite(data[i])) {
            double step = np_get_text_step(rounding, data[i]);
            data[i] = (float)(rint(data[i] / step) * step);
        }
    }
}

/* Equal numbers may have had equal errors, as in the flat areas of an image, and later layers add
 * those up. So one term of the noise depends only on the number. */
void np_dither_text(const np_text_rounding *rounding, uint64_t *seed, nnpar_tensor *tensor)
{
    if (rounding->max_step == 0) {
        return;
    }
    uint64_t shared_seed = np_draw_random_bits(seed);
    for (size_t i = 0; i < tensor->count; i++) {
        double value = np_tensor_get_double(tensor, i);
        if (isfinite(value)) {
            uint64_t value_seed = np_hash_bytes(shared_seed, &value, sizeof value);
            double noise = np_draw_uniform(&value_seed) - np_draw_uniform(seed);
            np_tensor_set_double(tensor, i, value + noise * np_get_text_step(rounding, value));
        }
    }
}
