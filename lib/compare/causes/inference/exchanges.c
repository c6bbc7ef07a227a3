/* Proposes exchanged channels upstream of a dumped tensor. The gradient ranks the pairs of
 * channels, and a local search over the best pairs builds longer cycles. */
#include "compare/causes/inference/inferrer.h"
#include "core/cleanup.h"
#include "kernels/axis_loop.h"

#include <stdlib.h>

static constexpr int64_t MAX_CHANNELS = 128;
static constexpr size_t MAX_PAIRS = 32;

/* Channel `index` holds channel `source`. */
typedef struct {
    int64_t index;
    int64_t source;
    double score;
} channel_pair;

static int compare_pairs(const void *left, const void *right)
{
    const channel_pair *a = left;
    const channel_pair *b = right;
    return (a->score < b->score) - (a->score > b->score);
}

static np_moments compare_channels(const np_inferrer *inferrer, np_lines lines,
                                   const nnpar_tensor *a, int64_t i, const nnpar_tensor *b,
                                   int64_t j)
{
    return np_get_vector_table(inferrer->comparer->ctx)
        ->moments((const float *)a->data + i * lines.inner,
                  (const float *)b->data + j * lines.inner, (size_t)lines.inner);
}

/* Scores each pair on the first batch item. */
static void score_pairs(const np_inferrer *inferrer, const np_site *site, np_lines lines,
                        channel_pair *pairs)
{
    for (int64_t i = 0; i < lines.length; i++) {
        double own = compare_channels(inferrer, lines, site->gradient, i, site->tensor, i).product;
        for (int64_t j = 0; j < lines.length; j++) {
            double projection =
                compare_channels(inferrer, lines, site->gradient, i, site->tensor, j).product - own;
            double change =
                projection > 0
                    ? compare_channels(inferrer, lines, site->tensor, i, site->tensor, j).error
                    : 0;
            pairs[i * lines.length + j] =
                (channel_pair){i, j, change > 0 ? projection / sqrt(change) : 0};
        }
    }
}

/* Adds `map` with `pair` in it. The channel that held `pair.source` gets the displaced one. */
static nnpar_status add_exchange(np_inferrer *inferrer, np_axis_map map, channel_pair pair)
{
    const int64_t *before = map.sources[1];
    int64_t displaced = before ? before[pair.index] : pair.index;
    int64_t *sources;
    if (displaced == pair.source) {
        return NNPAR_OK;
    }
    NP_ARENA_NEW(inferrer->list.ctx, inferrer->list.arena, sources, (size_t)map.shape.dims[1]);
    for (int64_t i = 0; i < map.shape.dims[1]; i++) {
        int64_t source = before ? before[i] : i;
        sources[i] = i == pair.index ? pair.source : source == pair.source ? displaced : source;
    }
    map.sources[1] = sources;
    np_add_axis_map(&inferrer->list, &map);
    return NNPAR_OK;
}

/* After the ranked pairs come all pairs of the channels that are already moved. */
static nnpar_status add_neighboring_exchange(np_inferrer *inferrer, const np_proposal *proposal,
                                             size_t index)
{
    const np_axis_map *map = proposal->candidate.hypothesis.settings;
    if (index < MAX_PAIRS) {
        return add_exchange(inferrer, *map, ((const channel_pair *)proposal->neighbor_data)[index]);
    }
    for (int64_t i = 0; i < map->shape.dims[1]; i++) {
        for (int64_t j = 0; j < i && map->sources[1][i] != i; j++) {
            if (map->sources[1][j] != j && index-- == MAX_PAIRS) {
                return add_exchange(inferrer, *map, (channel_pair){i, map->sources[1][j]});
            }
        }
    }
    return NNPAR_OK;
}

nnpar_status np_propose_exchange(np_inferrer *inferrer, const np_site *site)
{
    nnpar_context *ctx = inferrer->list.ctx;
    const np_shape *shape = &site->tensor->shape;
    if (site->value == inferrer->check->value || site->step->op->flags & NP_UNARY ||
        shape->rank < 3 || shape->dims[1] < 2 || shape->dims[1] > MAX_CHANNELS) {
        return NNPAR_OK;
    }
    np_lines lines = np_get_axis_lines(shape, 1, 2);
    size_t count = (size_t)(lines.length * lines.length);
    NP_AUTO_FREE channel_pair *pairs = nullptr;
    NP_NEW(ctx, pairs, NP_MAX(count, MAX_PAIRS));
    score_pairs(inferrer, site, lines, pairs);
    channel_pair swap = {};
    for (size_t k = 0; k < count; k++) {
        double score =
            pairs[k].score + pairs[pairs[k].source * lines.length + pairs[k].index].score;
        swap = score > swap.score ? (channel_pair){pairs[k].index, pairs[k].source, score} : swap;
    }
    if (swap.score <= 0 || lines.inner < NP_MIN_VALUES_PER_FIT_PARAMETER) {
        return NNPAR_OK;
    }
    qsort(pairs, count, sizeof *pairs, compare_pairs);
    np_proposal proposal = {NP_FAMILY_EXCHANGE, swap.score / sqrt(2), false,
                            add_neighboring_exchange, 2 * MAX_PAIRS};
    NP_ALLOCATED(ctx, proposal.neighbor_data,
                 np_arena_copy(ctx, inferrer->list.arena, pairs, MAX_PAIRS * sizeof *pairs));
    NP_TRY(add_exchange(inferrer, (np_axis_map){*shape}, swap));
    return np_propose(inferrer, site, proposal);
}
