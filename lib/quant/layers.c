/* Measures every layer in three runs: float, quantized, and isolated (quantized, from exact
 * inputs). */
#include "core/cancel.h"
#include "core/sequence.h"
#include "kernels/metrics.h"
#include "kernels/vector.h"
#include "quant/quantization.h"

#include <math.h>
#include <string.h>

constexpr int MAX_LEVELS = 1 << 16;
constexpr size_t BLOCKS_PER_POLL = 64;

enum {
    FLOAT_RUN,
    QUANTIZED_RUN,
    ISOLATED_RUN,
    RUN_COUNT
};

static const unsigned run_flags[RUN_COUNT] = {NP_ROUND_NOTHING, NP_SIMULATE_DEVICE,
                                              NP_SIMULATE_DEVICE};

typedef struct {
    np_simulation *simulation;
    nnpar_quantization *result;
    np_layer_visitor *visitor;
    nnpar_tensor **runs[RUN_COUNT];
} traversal;

/* Maps a node of the prepared graph to its source in the caller's graph. */
static const nnpar_node *find_original_node(const nnpar_quantization *result,
                                            const nnpar_node *node)
{
    for (const nnpar_graph *graph = result->graph;
         graph && graph != result->original && node && node->source; graph = graph->source) {
        node = node->source;
    }
    return node;
}

static nnpar_status add_layer(const np_simulation *simulation, nnpar_quantization *result,
                              const nnpar_value *value)
{
    if (!value || !simulation->boundaries[value->index]) {
        return NNPAR_OK;
    }
    const nnpar_grid *qparams = &np_get_group_representative(simulation, value)->qparams;
    int64_t levels = qparams->count > 0 ? (int64_t)qparams->highest - qparams->lowest + 1 : 0;
    np_quantized_layer *layer = &result->layers[result->layer_count];
    result->layer_indices[value->index] = result->layer_count++;
    *layer = (np_quantized_layer){{sizeof layer->metrics, .tensor = value->name,
                                   .levels = levels <= MAX_LEVELS ? (size_t)levels : 0},
                                  value,
                                  value->producer,
                                  .observed_range = {INFINITY, -INFINITY},
                                  .scale = qparams->count == 1 ? qparams->scales[0] : 0};
    NP_ARENA_NEW(simulation->ctx, &result->arena, layer->levels_hit, layer->metrics.levels);
    return NNPAR_OK;
}

static void attach_node(const np_simulation *simulation, nnpar_quantization *result,
                        const nnpar_node *node)
{
    const np_simulated_node *simulated = &simulation->nodes[node->index];
    size_t index =
        simulated->accepted
            ? result->layer_indices[np_find_layer_end(simulation, np_node_get_first_output(node))
                                        ->index]
            : NP_NONE;
    if (index != NP_NONE) {
        np_quantized_layer *layer = &result->layers[index];
        layer->first_node = node->index < layer->first_node->index ? node : layer->first_node;
        layer->weighted_node =
            simulated->parameters[NP_WEIGHTS].original ? node : layer->weighted_node;
    }
}

static nnpar_status list_layers(const np_simulation *simulation, nnpar_quantization *result)
{
    const nnpar_graph *graph = simulation->graph;
    NP_ARENA_NEW(simulation->ctx, &result->arena, result->layers, graph->value_count);
    NP_ARENA_NEW(simulation->ctx, &result->arena, result->layer_indices, graph->value_count);
    for (size_t i = 0; i < graph->value_count; i++) {
        result->layer_indices[i] = NP_NONE;
    }
    for (size_t i = 0; i < graph->input_count; i++) {
        NP_TRY(add_layer(simulation, result, graph->inputs[i]));
    }
    for (size_t n = 0; n < graph->node_count; n++) {
        for (size_t i = 0; i < graph->nodes[n]->output_count && simulation->nodes[n].live; i++) {
            NP_TRY(add_layer(simulation, result, graph->nodes[n]->outputs[i]));
        }
    }
    for (size_t n = 0; n < graph->node_count; n++) {
        attach_node(simulation, result, graph->nodes[n]);
    }
    return NNPAR_OK;
}

/* Maps a value to its level: x * inverse + offset, truncated. */
typedef struct {
    float scale;
    float inverse;
    float offset;
    float level_count;
} level_map;

static level_map create_level_map(const nnpar_grid *qparams, size_t channel)
{
    return (level_map){qparams->scales[channel], 1 / qparams->scales[channel],
                       (float)((double)qparams->zero_points[channel] - qparams->lowest + 0.5),
                       (float)((double)qparams->highest - qparams->lowest + 1)};
}

/* Whether values from `min` to `max` are neither clipped nor in an unused level. */
static bool is_range_recorded(const np_quantized_layer *layer, level_map map, float min, float max)
{
    float first = min * map.inverse + map.offset;
    float last = max * map.inverse + map.offset;
    return first >= 0 && first <= last && last < map.level_count &&
           (layer->metrics.levels == 0 ||
            !memchr(layer->levels_hit + (size_t)first, false, (size_t)last - (size_t)first + 1));
}

static void record_levels(np_quantized_layer *layer, level_map map, const float *x, size_t count)
{
    float levels = map.level_count;
    bool *hit = layer->metrics.levels > 0 ? layer->levels_hit : nullptr;
    for (size_t i = 0; i < count; i++) {
        float level = x[i] * map.inverse + map.offset;
        if (level < 0 || level >= levels) {
            double clipping_error = ((level < 0 ? -level : level - levels) + 0.5) * map.scale;
            layer->clipped_count++;
            layer->clipping_noise += isfinite(clipping_error) ? clipping_error * clipping_error : 0;
            level = level < 0 ? 0 : levels - 1;
        }
        if (hit && !isnan(level)) {
            hit[(int32_t)level] = true;
        }
    }
}

/* The elements are all in `channel`. */
static void scan_block(const nnpar_context *ctx, np_quantized_layer *layer,
                       const nnpar_grid *qparams, size_t channel, const float *x, size_t count)
{
    float min = INFINITY;
    float max = -INFINITY;
    bool is_finite = np_get_vector_table(ctx)->extend_finite_range(x, count, &min, &max);
    for (size_t i = 0; i < count && !is_finite; i++) {
        min = x[i] < min ? x[i] : min;
        max = x[i] > max ? x[i] : max;
    }
    layer->observed_range.lowest = NP_MIN(layer->observed_range.lowest, min);
    layer->observed_range.highest = NP_MAX(layer->observed_range.highest, max);
    if (qparams->count > 0) {
        level_map map = create_level_map(qparams, channel);
        if (!is_range_recorded(layer, map, min, max)) {
            record_levels(layer, map, x, count);
        }
    }
}

static nnpar_status scan_tensor(nnpar_context *ctx, np_quantized_layer *layer,
                                const nnpar_grid *qparams, const nnpar_tensor *x)
{
    layer->count += x->count;
    size_t run_length =
        qparams->count > 1
            ? (size_t)np_shape_multiply_dims(&x->shape, qparams->axis + 1, x->shape.rank)
            : x->count;
    for (size_t offset = 0, count, block = 0; offset < x->count; offset += count) {
        NP_TRY(++block % BLOCKS_PER_POLL == 0 ? np_poll_cancel(ctx) : NNPAR_OK);
        count = NP_MIN(run_length - offset % run_length, NP_CACHED_RUN);
        scan_block(ctx, layer, qparams, offset / run_length % NP_MAX(qparams->count, 1),
                   (const float *)x->data + offset, count);
    }
    return NNPAR_OK;
}

static nnpar_status add_error(const np_layer_tensors *tensors, const nnpar_tensor *actual,
                              np_energy *energy, uint64_t *nonfinite_count)
{
    /* Shapes can differ after a data-dependent operator. */
    if (!actual || !np_are_shapes_equal(&tensors->exact->shape, &actual->shape)) {
        return NNPAR_OK;
    }
    np_difference difference = {0};
    nnpar_status status =
        np_measure_difference(tensors->simulation->ctx, tensors->exact, actual, &difference);
    energy->signal += difference.total.reference;
    energy->noise += difference.total.error;
    *nonfinite_count += difference.nonfinite_mismatches;
    np_difference_clear(&difference);
    return status;
}

static nnpar_status measure_layer(const np_layer_tensors *tensors)
{
    size_t index = tensors->result->layer_indices[tensors->value->index];
    if (index == NP_NONE || tensors->exact->dtype != NNPAR_FLOAT32 ||
        np_sequence_get_items(tensors->exact)) {
        return NNPAR_OK;
    }
    np_quantized_layer *layer = &tensors->result->layers[index];
    uint64_t upstream_nonfinite_count = 0;
    NP_TRY(add_error(tensors, tensors->quantized, &layer->accumulated, &upstream_nonfinite_count));
    NP_TRY(add_error(tensors, tensors->isolated, &layer->isolated, &layer->nonfinite_count));
    return scan_tensor(tensors->simulation->ctx, layer,
                       &np_get_group_representative(tensors->simulation, tensors->value)->qparams,
                       tensors->exact);
}

/* Calls the visitor on a layer's output, then resets it to the float tensor in the isolated run. */
static nnpar_status visit_value(traversal *state, const nnpar_value *value)
{
    const nnpar_tensor *exact = value ? state->runs[FLOAT_RUN][value->index] : nullptr;
    if (!exact || np_find_layer_end(state->simulation, value) != value) {
        return NNPAR_OK;
    }
    np_layer_tensors tensors = {state->simulation,
                                state->result,
                                value,
                                exact,
                                state->runs[QUANTIZED_RUN][value->index],
                                state->runs[ISOLATED_RUN][value->index]};
    NP_TRY(state->visitor(&tensors));
    nnpar_tensor **slot = &state->runs[ISOLATED_RUN][value->index];
    np_tensor_replace(slot, nnpar_tensor_retain(exact));
    /* Custom backend kernels require quantized inputs. */
    return state->simulation->backend->ops.run ? np_simulation_round(state->simulation, value, slot)
                                               : NNPAR_OK;
}

static nnpar_status run_step(traversal *state, size_t index)
{
    const np_plan *plan = &state->simulation->plan;
    for (size_t run = 0; run < RUN_COUNT; run++) {
        NP_TRY(np_simulation_run_step(state->simulation, index, run_flags[run], state->runs[run]));
    }
    for (size_t i = 0; i < plan->steps[index].write_count; i++) {
        NP_TRY(visit_value(state, plan->steps[index].writes[i]));
    }
    for (size_t run = 0; run < RUN_COUNT; run++) {
        np_plan_release(plan, index, state->runs[run]);
    }
    return NNPAR_OK;
}

static nnpar_status run_samples(traversal *state, const np_evaluator *evaluator,
                                size_t sample_count)
{
    const nnpar_graph *graph = state->simulation->graph;
    for (size_t run = 0; run < RUN_COUNT; run++) {
        NP_NEW(evaluator->ctx, state->runs[run], graph->value_count);
    }
    for (size_t s = 0; s < sample_count; s++) {
        NP_TRY(np_report_progress(evaluator->ctx, "measuring layers", s, sample_count));
        for (size_t run = 0; run < RUN_COUNT; run++) {
            NP_TRY(np_simulation_start(state->simulation, evaluator->samples[s].feed,
                                       run_flags[run], state->runs[run]));
        }
        for (size_t i = 0; i < graph->input_count; i++) {
            NP_TRY(visit_value(state, graph->inputs[i]));
        }
        for (size_t i = 0; i < state->simulation->plan.step_count; i++) {
            NP_TRY(run_step(state, i));
        }
    }
    return NNPAR_OK;
}

nnpar_status np_visit_layers(np_evaluator *evaluator, nnpar_quantization *result,
                             size_t sample_count, np_layer_visitor *visitor)
{
    traversal state = {&evaluator->simulation, result, visitor};
    nnpar_status status = run_samples(&state, evaluator, sample_count);
    for (size_t run = 0; run < RUN_COUNT; run++) {
        np_tensors_free(state.runs[run], result->graph->value_count);
    }
    return status;
}

static void finalize_metrics(const nnpar_quantization *result, np_quantized_layer *layer)
{
    nnpar_quantized_layer *metrics = &layer->metrics;
    metrics->node = find_original_node(result, layer->first_node);
    metrics->isolated_db =
        layer->nonfinite_count > 0 ? -NP_EXACT_DB : np_compute_sqnr_db(layer->isolated);
    metrics->accumulated_db =
        layer->nonfinite_count > 0 ? -NP_EXACT_DB : np_compute_sqnr_db(layer->accumulated);
    metrics->clipped = (double)layer->clipped_count / (double)NP_MAX(layer->count, 1);
    for (size_t level = 0; level < metrics->levels; level++) {
        metrics->levels_used += layer->levels_hit[level];
    }
}

nnpar_status np_measure_layers(np_evaluator *evaluator, nnpar_quantization *result)
{
    NP_TRY(list_layers(&evaluator->simulation, result));
    NP_TRY(np_visit_layers(evaluator, result, result->layer_samples, measure_layer));
    for (size_t i = 0; i < result->layer_count; i++) {
        finalize_metrics(result, &result->layers[i]);
        NP_TRY(np_measure_branches_and_weights(evaluator, &result->arena, &result->layers[i]));
    }
    return NNPAR_OK;
}
