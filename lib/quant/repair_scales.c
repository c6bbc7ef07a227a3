/* Sets the range of each tensor of a repaired model from its calibrated range. */
#include "analysis/value_ranges.h"
#include "core/cleanup.h"
#include "quant/repair.h"

#include <math.h>

constexpr double wide_headroom = 2;
constexpr double max_shared_scale_ratio = 1.41; /* then it adds the noise of a second rounding */

typedef struct {
    size_t parent;
    np_interval range;
    double min_width; /* of the members that other layers read too */
} scale_group;

/* A tensor that no weights precede has a known range. With 255 steps, an 8-bit image is exact. */
static nnpar_status add_headroom(nnpar_repair_result *repair)
{
    np_simulation *simulation = &repair->evaluator->simulation;
    const nnpar_graph *graph = simulation->graph;
    NP_CLEANUP(np_arena_clear) np_arena arena = {};
    np_value_range *bounds;
    bool *follows_weights;
    NP_TRY(np_infer_value_ranges(simulation->ctx, &arena, &simulation->analysis, &bounds));
    NP_TRY(np_find_weighted_values(simulation, &arena, &follows_weights));
    for (size_t i = 0; i < graph->value_count && simulation->statistics; i++) {
        np_simulated_value *simulated = &simulation->values[i];
        const np_tensor_stats *stats =
            np_find_tensor_stats(simulation->statistics, graph->values[i]->name);
        np_interval range = simulated->calibrated;
        double headroom = repair->evaluator != repair->reference ? NP_RANGE_HEADROOM : 1;
        if (stats && np_is_wide_tensor(simulation, i)) {
            range = (np_interval){fmin(range.lowest, stats->lowest),
                                  fmax(range.highest, stats->highest)};
            headroom = wide_headroom;
        }
        if (!follows_weights[i]) {
            const np_scheme *scheme = simulation->backend->scheme;
            bool has_256_steps = repair->evaluator != repair->reference && scheme &&
                                 scheme->activations.uses_full_range && range.lowest >= 0;
            headroom = has_256_steps ? 256.0 / 255 : 1;
        }
        simulated->override.has_range = simulated->group_size > 0;
        simulated->override.range =
            (np_interval){fmin(range.lowest, fmax(headroom * range.lowest, bounds[i].min)),
                          fmax(range.highest, fmin(headroom * range.highest, bounds[i].max))};
    }
    return NNPAR_OK;
}

static scale_group *find_scale_group(scale_group *groups, size_t index)
{
    while (groups[index].parent != index) {
        index = groups[index].parent = groups[groups[index].parent].parent;
    }
    return &groups[index];
}

/* Returns the range that the levels span. */
static double get_width(np_interval range, bool is_symmetric)
{
    return is_symmetric && range.lowest < 0 ? 2 * fmax(range.highest, -range.lowest)
                                            : fmax(range.highest, 0) - fmin(range.lowest, 0);
}

static void share_concat_scale(const np_simulation *simulation, const nnpar_node *concat,
                               scale_group *groups)
{
    bool is_symmetric = !simulation->backend->scheme->activations.asymmetric;
    const np_simulated_value *output = np_get_group_representative(simulation, concat->outputs[0]);
    for (size_t i = 0; i < concat->input_count && !output->override.exact; i++) {
        const np_simulated_value *input =
            np_get_group_representative(simulation, concat->inputs[i]);
        if (!input->override.has_range || !output->override.has_range || input->override.exact ||
            input->override.bits != output->override.bits) {
            continue;
        }
        scale_group *from = find_scale_group(groups, input->representative);
        scale_group *to = find_scale_group(groups, output->representative);
        np_interval range = {fmin(from->range.lowest, to->range.lowest),
                             fmax(from->range.highest, to->range.highest)};
        bool is_private = input->group_size == 1 && np_get_sole_consumer(concat->inputs[i]);
        double min_width = fmin(to->min_width, is_private ? INFINITY : from->min_width);
        if (get_width(range, is_symmetric) <= max_shared_scale_ratio * min_width) {
            from->parent = to->parent;
            *to = (scale_group){to->parent, range, min_width};
        }
    }
}

/* An input of a Concat is rounded twice unless it has the Concat's scale. */
static nnpar_status share_concat_scales(np_simulation *simulation)
{
    const nnpar_graph *graph = simulation->graph;
    NP_AUTO_FREE scale_group *groups = nullptr;
    NP_NEW(simulation->ctx, groups, graph->value_count);
    for (size_t i = 0; i < graph->value_count; i++) {
        np_interval range = simulation->values[i].override.range;
        groups[i] = (scale_group){
            i, range, get_width(range, !simulation->backend->scheme->activations.asymmetric)};
    }
    for (size_t n = graph->node_count; n-- > 0;) {
        if (np_node_is_op(graph->nodes[n], "Concat")) {
            share_concat_scale(simulation, graph->nodes[n], groups);
        }
    }
    for (size_t i = 0; i < graph->value_count; i++) {
        simulation->values[i].override.range = find_scale_group(groups, i)->range;
    }
    return NNPAR_OK;
}

nnpar_status np_set_repaired_ranges(nnpar_repair_result *repair)
{
    np_simulation *simulation = &repair->evaluator->simulation;
    NP_TRY(add_headroom(repair));
    return simulation->backend->scheme && repair->evaluator != repair->reference
               ? share_concat_scales(simulation)
               : NNPAR_OK;
}
