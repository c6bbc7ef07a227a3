/* Collects and merges per-tensor calibration statistics. */
#include "backends/statistics.h"

#include "core/cleanup.h"
#include "core/sequence.h"
#include "exec/session.h"
#include "graph/feed.h"
#include "kernels/axis_loop.h"
#include "kernels/vector.h"
#include "numerics/float_vector.h"

#include <math.h>

constexpr int mantissa_bits = 23;
constexpr int min_exponent = 127 - NP_OCTAVES / 2;
constexpr np_bin_layout bin_layout = {mantissa_bits - NP_BIN_BITS, min_exponent << NP_BIN_BITS,
                                      NP_BINS_PER_SIGN};

/* An increment waits for the previous one of its bin, and adjacent values often share a bin. So a
 * large tensor is counted in several histograms in turn. */
constexpr size_t HISTOGRAM_COUNT = 4;
constexpr size_t MIN_INTERLEAVED_COUNT = 1 << 16;
constexpr size_t HISTOGRAM_SIZE = NP_BIN_COUNT + 1;      /* the last bin counts NaN and Inf */
constexpr size_t HISTOGRAM_PITCH = HISTOGRAM_SIZE + 127; /* avoids aliasing at 4 KB */
constexpr size_t MIN_VECTORIZED_RUN = 16;

typedef struct {
    const np_vector_table *vectors;
    np_tensor_stats *tensor_stats;
    uint64_t *histograms[HISTOGRAM_COUNT];
    size_t run_length; /* consecutive elements of one channel */
} tensor_scan;

double np_get_bin_edge(size_t bin)
{
    int signed_bin = (int)bin - NP_BINS_PER_SIGN;
    int magnitude = signed_bin < 0 ? -signed_bin : signed_bin;
    double fraction = 1 + (double)(magnitude % (1 << NP_BIN_BITS)) / (1 << NP_BIN_BITS);
    return signed_bin == 0
               ? 0
               : copysign(ldexp(fraction, (magnitude >> NP_BIN_BITS) - NP_OCTAVES / 2), signed_bin);
}

nnpar_status nnpar_statistics_new(nnpar_context *ctx, nnpar_statistics **out)
{
    NP_BEGIN(ctx, out, true);
    NP_NEW(ctx, *out, 1);
    (*out)->axis = 1;
    return NNPAR_OK;
}

void nnpar_statistics_set_axis(nnpar_statistics *statistics, int axis)
{
    statistics->axis = axis;
}

const char *nnpar_statistics_name(const nnpar_statistics *statistics, size_t index)
{
    return index < statistics->count ? statistics->entries[index].name : nullptr;
}

void nnpar_statistics_free(nnpar_statistics *statistics)
{
    if (statistics) {
        np_free(statistics->entries);
        np_name_table_clear(&statistics->names);
        np_arena_clear(&statistics->arena);
    }
    np_free(statistics);
}

const np_tensor_stats *np_find_tensor_stats(const nnpar_statistics *statistics, const char *name)
{
    size_t index = np_name_table_find(&statistics->names, name);
    return index == NP_NONE ? nullptr : &statistics->entries[index];
}

static nnpar_status add_tensor_stats(nnpar_context *ctx, nnpar_statistics *statistics,
                                     np_tensor_stats tensor_stats)
{
    NP_RESERVE(ctx, statistics->entries, statistics->count + 1);
    NP_ALLOCATED(ctx, tensor_stats.name,
                 np_arena_copy_string(ctx, &statistics->arena, tensor_stats.name));
    NP_ARENA_NEW(ctx, &statistics->arena, tensor_stats.bins, HISTOGRAM_SIZE);
    NP_ARENA_NEW(ctx, &statistics->arena, tensor_stats.channel_lowest, tensor_stats.channel_count);
    NP_ARENA_NEW(ctx, &statistics->arena, tensor_stats.channel_highest, tensor_stats.channel_count);
    for (size_t c = 0; c < tensor_stats.channel_count; c++) {
        tensor_stats.channel_lowest[c] = INFINITY;
        tensor_stats.channel_highest[c] = -INFINITY;
    }
    NP_TRY(np_name_table_put(ctx, &statistics->names, tensor_stats.name, statistics->count));
    statistics->entries[statistics->count++] = tensor_stats;
    return NNPAR_OK;
}

nnpar_status np_get_or_add_tensor_stats(nnpar_context *ctx, nnpar_statistics *statistics,
                                        const char *name, int axis, size_t channel_count,
                                        np_tensor_stats **out)
{
    if (!np_find_tensor_stats(statistics, name)) {
        NP_TRY(add_tensor_stats(ctx, statistics,
                                (np_tensor_stats){name, .lowest = INFINITY, .highest = -INFINITY,
                                                  .axis = axis, .channel_count = channel_count}));
    }
    *out = &statistics->entries[np_name_table_find(&statistics->names, name)];
    if ((*out)->axis != axis || (*out)->channel_count != channel_count) {
        (*out)->channel_count = 0;
    }
    return NNPAR_OK;
}

static void extend_range(float *lowest, float *highest, float low, float high)
{
    *lowest = low < *lowest ? low : *lowest;
    *highest = high > *highest ? high : *highest;
}

static void count_values(const tensor_scan *scan, const float *x, size_t count)
{
    int32_t indices[NP_CACHED_RUN];
    scan->vectors->compute_bin_indices(&bin_layout, x, indices, count);
    size_t i = 0;
    for (; i + HISTOGRAM_COUNT <= count; i += HISTOGRAM_COUNT) {
#pragma GCC unroll 4
        for (size_t h = 0; h < HISTOGRAM_COUNT; h++) {
            scan->histograms[h][indices[i + h]]++;
        }
    }
    for (; i < count; i++) {
        scan->histograms[0][indices[i]]++;
    }
}

static void extend_run_range(const tensor_scan *scan, const float *x, size_t count, float *lowest,
                             float *highest)
{
    if (count >= MIN_VECTORIZED_RUN) {
        scan->vectors->extend_finite_range(x, count, lowest, highest);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        if (isfinite(x[i])) {
            extend_range(lowest, highest, x[i], x[i]);
        }
    }
}

/* `x` holds the tensor's elements from index `offset` on. */
static void extend_channel_ranges(const tensor_scan *scan, const float *x, size_t offset,
                                  size_t count)
{
    np_tensor_stats *stats = scan->tensor_stats;
    if (stats->channel_count == 0) {
        extend_run_range(scan, x, count, &stats->lowest, &stats->highest);
        return;
    }
    size_t channel = offset / scan->run_length % stats->channel_count;
    size_t length = scan->run_length - offset % scan->run_length;
    for (size_t i = 0; i < count; i += length, length = scan->run_length) {
        extend_run_range(scan, x + i, NP_MIN(length, count - i), &stats->channel_lowest[channel],
                         &stats->channel_highest[channel]);
        channel = channel + 1 < stats->channel_count ? channel + 1 : 0;
    }
}

/* Other dtypes are converted in chunks, which avoids copying the whole tensor. */
static void scan_elements(const tensor_scan *scan, const nnpar_tensor *tensor)
{
    float converted[NP_CACHED_RUN];
    for (size_t offset = 0; offset < tensor->count; offset += NP_CACHED_RUN) {
        size_t count = NP_MIN(tensor->count - offset, NP_CACHED_RUN);
        const float *x = np_get_floats(tensor, offset, count, converted);
        count_values(scan, x, count);
        extend_channel_ranges(scan, x, offset, count);
    }
}

static void finish_scan(const tensor_scan *scan, size_t element_count)
{
    np_tensor_stats *stats = scan->tensor_stats;
    for (size_t h = 1; h < HISTOGRAM_COUNT && scan->histograms[h] != stats->bins; h++) {
        for (size_t bin = 0; bin < HISTOGRAM_SIZE; bin++) {
            stats->bins[bin] += scan->histograms[h][bin];
        }
    }
    stats->sample_count++;
    stats->count += element_count - stats->bins[NP_BIN_COUNT];
    stats->nonfinite_count += stats->bins[NP_BIN_COUNT];
    stats->bins[NP_BIN_COUNT] = 0;
    for (size_t c = 0; c < stats->channel_count; c++) {
        extend_range(&stats->lowest, &stats->highest, stats->channel_lowest[c],
                     stats->channel_highest[c]);
    }
}

static nnpar_status accumulate_tensor(nnpar_context *ctx, nnpar_statistics *statistics,
                                      const char *name, const nnpar_tensor *tensor, int axis)
{
    int rank = tensor->shape.rank;
    bool has_channels = rank > 1 && axis >= -rank && axis < rank;
    axis = has_channels ? (axis + rank) % rank : 0;
    np_lines lines = has_channels ? np_get_axis_lines(&tensor->shape, axis, axis + 1)
                                  : (np_lines){1, 0, (int64_t)tensor->count};
    NP_AUTO_FREE uint64_t *histograms = nullptr;
    if (tensor->count >= MIN_INTERLEAVED_COUNT) {
        NP_NEW(ctx, histograms, (HISTOGRAM_COUNT - 1) * HISTOGRAM_PITCH);
    }
    tensor_scan scan = {np_get_vector_table(ctx), .run_length = (size_t)lines.inner};
    NP_TRY(np_get_or_add_tensor_stats(ctx, statistics, name, axis, (size_t)lines.length,
                                      &scan.tensor_stats));
    for (size_t h = 0; h < HISTOGRAM_COUNT; h++) {
        scan.histograms[h] =
            histograms && h > 0 ? histograms + (h - 1) * HISTOGRAM_PITCH : scan.tensor_stats->bins;
    }
    scan_elements(&scan, tensor);
    finish_scan(&scan, tensor->count);
    return NNPAR_OK;
}

nnpar_status nnpar_statistics_add_tensor(nnpar_context *ctx, nnpar_statistics *statistics,
                                         const char *name, const nnpar_tensor *tensor, int axis)
{
    NP_REQUIRE(ctx, statistics && name && tensor && np_dtype_is(tensor->dtype, NP_FLOATING));
    NP_TRY(tensor->shape.rank > 1 ? np_resolve_axis(ctx, axis, tensor->shape.rank, &axis)
                                  : NNPAR_OK);
    return accumulate_tensor(ctx, statistics, name, tensor, axis);
}

nnpar_status nnpar_statistics_merge(nnpar_context *ctx, nnpar_statistics *statistics,
                                    const nnpar_statistics *other)
{
    NP_REQUIRE(ctx, statistics && other && statistics != other);
    /* The first pass does all allocation, so that a failure leaves no entry partially merged. */
    for (size_t pass = 0; pass < 2 * other->count; pass++) {
        const np_tensor_stats *from = &other->entries[pass % other->count];
        np_tensor_stats *to;
        NP_TRY(np_get_or_add_tensor_stats(ctx, statistics, from->name, from->axis,
                                          from->channel_count, &to));
        if (pass < other->count) {
            continue;
        }
        to->sample_count += from->sample_count;
        to->count += from->count;
        np_merge_input_metrics(&to->input_metrics, &from->input_metrics);
        to->nonfinite_count += from->nonfinite_count;
        extend_range(&to->lowest, &to->highest, from->lowest, from->highest);
        for (size_t bin = 0; bin < NP_BIN_COUNT; bin++) {
            to->bins[bin] += from->bins[bin];
        }
        for (size_t c = 0; c < to->channel_count; c++) {
            extend_range(&to->channel_lowest[c], &to->channel_highest[c], from->channel_lowest[c],
                         from->channel_highest[c]);
        }
    }
    return NNPAR_OK;
}

nnpar_status np_statistics_add_value(nnpar_context *ctx, nnpar_statistics *statistics,
                                     const nnpar_value *value, const nnpar_tensor *tensor)
{
    return np_dtype_is(tensor->dtype, NP_FLOATING) && !np_sequence_get_items(tensor)
               ? accumulate_tensor(ctx, statistics, value->name, tensor, statistics->axis)
               : NNPAR_OK;
}

nnpar_status np_statistics_add_inputs(nnpar_context *ctx, nnpar_statistics *statistics,
                                      const nnpar_feed *feed)
{
    for (size_t i = 0; i < feed->graph->value_count; i++) {
        const nnpar_value *value = feed->graph->values[i];
        if (!feed->tensors[i]) {
            continue;
        }
        NP_TRY(np_statistics_add_value(ctx, statistics, value, feed->tensors[i]));
        size_t index = np_name_table_find(&statistics->names, value->name);
        if (index != NP_NONE) {
            np_input_metrics texture = np_compute_input_metrics(feed->tensors[i]);
            np_merge_input_metrics(&statistics->entries[index].input_metrics, &texture);
        }
    }
    return NNPAR_OK;
}

typedef struct {
    nnpar_context *ctx;
    nnpar_statistics *statistics;
    nnpar_status status;
} collector;

static int observe_tensor(void *user, const nnpar_value *value, const nnpar_tensor *tensor)
{
    collector *state = user;
    if (state->status == NNPAR_OK) {
        state->status = np_statistics_add_value(state->ctx, state->statistics, value, tensor);
    }
    return state->status != NNPAR_OK;
}

nnpar_status nnpar_statistics_add(nnpar_context *ctx, nnpar_statistics *statistics,
                                  const nnpar_feed *feed)
{
    NP_REQUIRE(ctx, statistics && feed);
    collector state = {ctx, statistics};
    nnpar_session_options options = {sizeof options, .observe = observe_tensor, .user = &state};
    nnpar_session *session;
    NP_TRY(nnpar_session_new(ctx, feed->graph, &options, &session));
    nnpar_status status = nnpar_session_run(ctx, session, feed);
    nnpar_session_free(session);
    NP_TRY(state.status != NNPAR_OK ? state.status : status);
    return np_statistics_add_inputs(ctx, statistics, feed);
}

nnpar_status np_load_sample(nnpar_context *ctx, const nnpar_sample_source *samples, size_t index,
                            const nnpar_graph *graph, nnpar_feed **out)
{
    NP_TRY(nnpar_feed_new(ctx, graph, out));
    /* A failing nested call overwrites this message. */
    np_set_message(ctx, "sample source callback `load` failed: returned nonzero, expected 0");
    if (samples->load(samples->user, ctx, index, *out) == 0) {
        return NNPAR_OK;
    }
    nnpar_feed_free(*out);
    *out = nullptr;
    np_prefix_message(ctx, "sample %zu", index);
    return NNPAR_CALLBACK_FAILED;
}

nnpar_status nnpar_statistics_add_samples(nnpar_context *ctx, nnpar_statistics *statistics,
                                          const nnpar_graph *graph,
                                          const nnpar_sample_source *samples)
{
    nnpar_sample_source source;
    NP_REQUIRE(ctx, statistics && graph && samples);
    NP_TRY(np_import_struct(ctx, &source, sizeof source, samples));
    NP_REQUIRE(ctx, source.load || source.count == 0);
    for (size_t i = 0; i < source.count; i++) {
        NP_AUTO(feed) *feed = nullptr;
        NP_TRY(np_report_progress(ctx, "calibrating", i, source.count));
        NP_TRY(np_load_sample(ctx, &source, i, graph, &feed));
        NP_TRY(nnpar_statistics_add(ctx, statistics, feed));
    }
    return NNPAR_OK;
}
