/* Tells saturation from a fault, and harmless saturation from lossy. Toolchains exclude ranges
 * where the next activation is constant: before a HardSwish, RKNN's range starts at -3. */
#include "compare/verdict/verdict.h"
#include "core/cleanup.h"

#include <math.h>

typedef struct {
    np_comparer *comparer;
    const nnpar_value *values[NP_MAX_SEARCH_DEPTH + 1]; /* the layer's output, then each node's */
    size_t count;
} activation;

static bool contains_value(const activation *found, const nnpar_value *value)
{
    for (size_t i = 0; i < found->count; i++) {
        if (found->values[i] == value) {
            return true;
        }
    }
    return false;
}

/* Returns the earliest node outside the activation that reads one of its first `count` values, or
 * NULL. */
static const nnpar_node *find_next_consumer(const activation *found, size_t count)
{
    const nnpar_node *first = nullptr;
    for (size_t i = 0; i < count; i++) {
        const nnpar_value *value = found->values[i];
        for (size_t c = 0; c < value->consumer_count; c++) {
            const nnpar_node *consumer = value->consumers[c];
            if (!contains_value(found, np_node_get_first_output(consumer)) &&
                (!first || consumer->index < first->index)) {
                first = consumer;
            }
        }
    }
    return first;
}

static bool can_append_node(const activation *found, const nnpar_node *node)
{
    const np_plan *plan = &found->comparer->plan;
    const np_op *op = plan->needed[node->index] ? plan->analysis.nodes[node->index].op : nullptr;
    bool can_append = op && op->flags & (NP_ELEMENTWISE | NP_UNARY) &&
                      np_node_get_first_output(node) && !found->values[found->count - 1]->is_output;
    for (size_t i = 0; i < node->input_count && can_append; i++) {
        const nnpar_value *input = node->inputs[i];
        can_append = !input || contains_value(found, input) || plan->provided[input->index];
    }
    return can_append;
}

/* Adds nodes until only the last one's output has external consumers. */
static bool find_activation(activation *found)
{
    while (found->count == 1 || find_next_consumer(found, found->count - 1)) {
        const nnpar_node *node = find_next_consumer(found, found->count);
        if (!node || found->count > NP_MAX_SEARCH_DEPTH || !can_append_node(found, node)) {
            return false;
        }
        found->values[found->count++] = np_node_get_first_output(node);
    }
    return true;
}

static nnpar_status run_node(np_comparer *comparer, const nnpar_node *node)
{
    for (size_t i = 0; i < node->input_count; i++) {
        const nnpar_value *input = node->inputs[i];
        if (input && !comparer->replay[input->index]) {
            comparer->replay[input->index] = nnpar_tensor_retain(
                np_plan_get_provided_tensor(&comparer->plan, comparer->feed, input));
        }
    }
    return np_plan_run_step(&comparer->executor, &comparer->plan,
                            comparer->step_of_node[node->index], comparer->replay);
}

static nnpar_status run_activation(const activation *found, const nnpar_tensor *tensor,
                                   nnpar_tensor **out)
{
    np_comparer *comparer = found->comparer;
    nnpar_status status = NNPAR_OK;
    comparer->replay[found->values[0]->index] = nnpar_tensor_retain(tensor);
    for (size_t i = 1; i < found->count && status == NNPAR_OK; i++) {
        status = run_node(comparer, found->values[i]->producer);
    }
    *out = nnpar_tensor_retain(comparer->replay[found->values[found->count - 1]->index]);
    for (size_t i = 0; i < found->count; i++) {
        const nnpar_node *node = found->values[i]->producer;
        for (size_t k = 0; i > 0 && k < node->input_count; k++) {
            if (node->inputs[k]) {
                np_tensor_replace(&comparer->replay[node->inputs[k]->index], nullptr);
            }
        }
        np_tensor_replace(&comparer->replay[found->values[i]->index], nullptr);
    }
    return status;
}

static nnpar_status is_flat_between(const activation *found, const nnpar_tensor *tensor,
                                    const nnpar_tensor *saturated, bool *is_flat)
{
    nnpar_tensor *original_output = nullptr;
    nnpar_tensor *saturated_output = nullptr;
    np_difference difference = {0};
    nnpar_status status = run_activation(found, tensor, &original_output);
    status = status == NNPAR_OK ? run_activation(found, saturated, &saturated_output) : status;
    status = status == NNPAR_OK ? np_measure_difference(found->comparer->ctx, original_output,
                                                        saturated_output, &difference)
                                : status;
    *is_flat = status == NNPAR_OK &&
               difference.total.max_error <= difference.total.max_reference / UINT8_MAX;
    np_difference_clear(&difference);
    nnpar_tensor_free(original_output);
    nnpar_tensor_free(saturated_output);
    return np_is_local_failure(status) ? NNPAR_OK : status;
}

/* `clamp` is fmaxf() for the lower end of the range, and fminf() for the upper. */
static nnpar_status saturate_end(const nnpar_tensor *clamped, const activation *found,
                                 float (*clamp)(float, float), nnpar_tensor **tensor)
{
    np_comparer *comparer = found->comparer;
    nnpar_tensor *saturated;
    NP_TRY(np_tensor_new(comparer->ctx, comparer->executor.buffer_pool, NNPAR_FLOAT32,
                         &(*tensor)->shape, &saturated));
    const float *from = (*tensor)->data;
    const float *bounded = clamped->data;
    float *to = saturated->data;
    for (size_t i = 0; i < saturated->count; i++) {
        to[i] = clamp(from[i], bounded[i]);
    }
    bool is_flat;
    nnpar_status status = is_flat_between(found, *tensor, saturated, &is_flat);
    if (is_flat) {
        np_tensor_replace(tensor, nnpar_tensor_retain(saturated));
    }
    nnpar_tensor_free(saturated);
    return status;
}

nnpar_status np_saturate_where_flat(const np_layer_check *check, nnpar_tensor **out)
{
    activation found = {check->comparer, {check->value}, 1};
    *out = nnpar_tensor_retain(check->recomputed);
    if (check->recomputed->dtype != NNPAR_FLOAT32 || !find_activation(&found)) {
        return NNPAR_OK;
    }
    NP_AUTO(tensor) *clamped = nullptr;
    NP_TRY(np_saturate(check, check->recomputed, &clamped));
    NP_TRY(saturate_end(clamped, &found, fmaxf, out));
    return saturate_end(clamped, &found, fminf, out);
}

/* A Relu's or Relu6's bound differs from the end of a calibrated range only by its exact value. A
 * range that was calibrated with the bound ends on it, and a wider one has the nearest level. */
static bool has_activation_bound(const np_layer_check *check, bool clips_min, bool clips_max)
{
    const np_qparams *qparams = check->qparams.items;
    const nnpar_node *node = check->value->producer;
    /* Cubic interpolation overshoots the range of its operand, whose quantizer it shares. */
    const np_value_state *operand = np_node_type_has_flag(node, NP_RESIZE)
                                        ? &check->comparer->states[node->inputs[0]->index]
                                        : nullptr;
    bool inherits_range = operand && check->comparer->region.span == 1 &&
                          (operand->qparams.count == 0 || operand->qparams.items[0].min >= 0);
    double level_count = rint(qparams->max / qparams->scale) + 1;
    bool ends_range =
        level_count >= ldexp(1, qparams->bits) - 1 || level_count == ldexp(1, qparams->bits - 1);
    double tolerance = !ends_range ? qparams->scale : check->raw ? 0 : NP_FLOAT32_TOLERANCE;
    return qparams->min >= 0 && ((qparams->min == 0 && clips_min && !inherits_range) ||
                                 (fabs(qparams->max - 6) < tolerance && clips_max));
}

/* A range may omit a level at each end, and a toolchain may leave high bits unused. */
static bool is_near_power_of_two(double level_count)
{
    double power = exp2(rint(log2(level_count)));
    return fabs(level_count - power) <= 2 + NP_FLOAT32_TOLERANCE * power;
}

static bool is_last_level(const np_dump_scales *scales, double value)
{
    double level = fabs(rint(value / scales->scales[0] + scales->zero_points[0]));
    return (level <= 1 && !np_dtype_is(scales->stored, NP_SIGNED)) ||
           (level >= INT8_MAX && is_near_power_of_two(level));
}

/* Saturation puts every value beyond the range on its last level. */
static bool has_values_off_bound(const np_layer_check *check, const nnpar_tensor *expected,
                                 double margin)
{
    const np_qparams *qparams = check->qparams.items;
    size_t beyond_count = 0;
    size_t on_bound_count = 0;
    for (size_t at = 0; at < expected->count; at += NP_CHUNK) {
        double values[NP_CHUNK];
        size_t count = NP_MIN(expected->count - at, NP_CHUNK);
        np_load_doubles(expected->dtype, expected->data, (int64_t)at, 1, count, values);
        for (size_t i = 0; i < count; i++) {
            if (qparams->min - values[i] > margin || values[i] - qparams->max > margin) {
                double bound = values[i] < qparams->min ? qparams->min : qparams->max;
                beyond_count++;
                on_bound_count +=
                    2 * fabs(np_tensor_get_double(check->dumped, at + i) - bound) < qparams->scale;
            }
        }
    }
    return beyond_count >= NP_MIN_SLICE_SIZE && 2 * on_bound_count < beyond_count;
}

bool np_is_saturation_refuted(const np_layer_check *check, const nnpar_tensor *expected,
                              double margin)
{
    const np_comparer *comparer = check->comparer;
    const np_qparams *qparams = check->qparams.items;
    const np_dump_scales *scales =
        comparer->dump->items[comparer->pairing.item_of_value[check->value->index]].scales;
    if (check->qparams.count > 1) {
        return false;
    }
    np_range range = np_measure_range(expected);
    bool clips_min = range.min < qparams->min - margin;
    bool clips_max = range.max > qparams->max + margin;
    bool has_unused_levels =
        scales && scales->count == 1 && !comparer->states[check->value->index].channel_transform
            ? (clips_min && !is_last_level(scales, qparams->min)) ||
                  (clips_max && !is_last_level(scales, qparams->max))
            : clips_min && clips_max && np_is_significant(check->qparams.evidence) &&
                  !is_near_power_of_two((qparams->max - qparams->min) / qparams->scale + 1);
    return has_unused_levels || has_activation_bound(check, clips_min, clips_max) ||
           has_values_off_bound(check, expected, margin);
}
