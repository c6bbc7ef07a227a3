/* Computes count sketches of tensors, and distances between them. */
#include "compare/numerics/sketch.h"

#include "numerics/float_vector.h"

#include <float.h>
#include <math.h>

static constexpr int LANES = 8;
static constexpr int BLOCK_SIZE = 32;

static uint32_t hash_index(size_t position)
{
    uint64_t bits = (position + 1) * 0x9E3779B97F4A7C15U;
    return (uint32_t)((bits ^ bits >> 29) * 0xBF58476D1CE4E5B9U >> 32);
}

/* Loads up to NP_CHUNK elements from index `start`, with zero for NaN and Inf, minus `offset`. Adds
 * them and their squares to `*sum` and `*squares`, and returns their count. */
static size_t load_chunk(const nnpar_tensor *tensor, size_t start, double offset, double *values,
                         double *sum, double *squares)
{
    size_t count = NP_MIN(tensor->count - start, NP_CHUNK);
    np_load_doubles(tensor->dtype, tensor->data, (int64_t)start, 1, count, values);
    values[count] = offset; /* completes the last pair with a zero */
    np_double_vector sums = {};
    np_double_vector square_sums = {};
    for (size_t i = 0; i < count; i += 2) {
        np_double_vector pair;
        memcpy(&pair, values + i, sizeof pair);
        pair = np_mask_doubles(np_get_double_magnitudes(pair) <= DBL_MAX, pair) - offset;
        memcpy(values + i, &pair, sizeof pair);
        sums += pair;
        square_sums += pair * pair;
    }
    *sum += sums[0] + sums[1];
    *squares += square_sums[0] + square_sums[1];
    return count;
}

/* The bucket sums of one layout, which visits the elements in their stored order. */
typedef struct {
    size_t channel_count; /* that are moved last; 1 for the stored layout */
    size_t plane_size;
    double sums[2 * NP_SKETCH_SIZE]; /* the second half has a negative sign */
} bucket_sums;

static void add_to_buckets(bucket_sums *buckets, size_t element_count, size_t start,
                           const double *values, size_t count)
{
    size_t stride = buckets->channel_count;
    size_t plane_size = buckets->plane_size;
    for (size_t i = 0; i < count;) {
        size_t row = (start + i) / plane_size;
        size_t column = (start + i) % plane_size;
        size_t position = (row / stride * plane_size + column) * stride + row % stride;
        for (size_t end = NP_MIN(count, i + plane_size - column); i < end;
             i++, position += stride) {
            /* A small tensor has a bucket for each element. */
            size_t bits = element_count <= NP_SKETCH_SIZE ? position : hash_index(position);
            buckets->sums[bits % NP_COUNT(buckets->sums)] += values[i];
        }
    }
}

static void normalize_buckets(double *sums, np_sketch *sketch)
{
    double squares = 0;
    for (size_t i = 0; i < NP_SKETCH_SIZE; i++) {
        sums[i] -= sums[NP_SKETCH_SIZE + i];
        squares += sums[i] * sums[i];
    }
    double scale = squares > 0 ? 1 / sqrt(squares) : 0;
    for (size_t i = 0; i < NP_SKETCH_SIZE; i++) {
        sketch->buckets[i] = (float)(sums[i] * scale);
    }
}

void np_sketch_tensor(const nnpar_tensor *tensor, np_sketch *sketch, np_sketch *channels_last)
{
    size_t count = tensor->count;
    double values[NP_CHUNK + 1];
    double sum = 0;
    double squares = 0;
    for (size_t at = 0; at < count; at += NP_CHUNK) {
        load_chunk(tensor, at, 0, values, &sum, &squares);
    }
    double mean = sum / (double)NP_MAX(count, 1);
    bucket_sums layouts[2] = {{1, count}};
    if (channels_last && count > 0) {
        layouts[1].channel_count = (size_t)tensor->shape.dims[1];
        layouts[1].plane_size = count / layouts[1].channel_count / (size_t)tensor->shape.dims[0];
    }
    squares = 0;
    for (size_t at = 0; at < count; at += NP_CHUNK) {
        size_t chunk_size = load_chunk(tensor, at, mean, values, &sum, &squares);
        for (size_t i = 0; i < (channels_last ? 2 : 1); i++) {
            add_to_buckets(&layouts[i], count, at, values, chunk_size);
        }
    }
    double stddev = sqrt(squares / (double)NP_MAX(count, 1));
    *sketch = (np_sketch){count, mean, stddev, isfinite(mean) ? hypot(mean, stddev) : INFINITY};
    normalize_buckets(layouts[0].sums, sketch);
    if (channels_last) {
        *channels_last = *sketch;
        normalize_buckets(layouts[1].sums, channels_last);
    }
}

np_sketch_distance np_measure_sketch_distance(const np_sketch *a, const np_sketch *b, double limit)
{
    double squared_distance = 0;
    for (size_t start = 0; start < NP_MIN(a->count, NP_SKETCH_SIZE); start += BLOCK_SIZE) {
        float lanes[LANES] = {0};
        for (size_t i = start; i < start + BLOCK_SIZE; i += LANES) {
            for (size_t lane = 0; lane < LANES; lane++) {
                float difference = a->buckets[i + lane] - b->buckets[i + lane];
                lanes[lane] += difference * difference;
            }
        }
        for (size_t lane = 0; lane < LANES; lane++) {
            squared_distance += lanes[lane];
        }
        if (squared_distance > limit * limit) {
            return (np_sketch_distance){INFINITY, INFINITY};
        }
    }
    double offset = a->mean - b->mean;
    double stddev_difference = a->stddev - b->stddev;
    double error = offset * offset + stddev_difference * stddev_difference +
                   a->stddev * b->stddev * squared_distance;
    double size = fmax(a->rms, b->rms);
    bool has_pattern = a->stddev > 0 && b->stddev > 0;
    return (np_sketch_distance){size > 0 ? sqrt(error) / size : 0,
                                has_pattern ? sqrt(squared_distance) : M_SQRT2};
}
