/* Makes a model with random operators comparable: a dumped draw is tested and then fed to the
 * model. A draw that is multiplied by zero needs no dump. */
#include "core/cleanup.h"
#include "jobs/samples/withheld_items.h"
#include "kernels/metrics.h"
#include "numerics/residual.h"
#include "numerics/thresholds.h"
#include "ops/tensor/random.h"

#include <math.h>

/* The statistics of all draws of a data set share the false-alarm rate. */
constexpr double DRAW_TEST_COUNT = 1e4;

typedef struct {
    np_withheld_items *items;
    nnpar_tier tier;
    /* By value. */
    const nnpar_node **sources; /* a random node whose undumped draw reaches it, or NULL */
    bool *is_zero;              /* known only for the operands of a product */
    bool has_unusable_tensor;   /* the dump has the target's own layout or scale */
} draw_tracer;

bool np_has_random_node(const nnpar_graph *graph)
{
    for (size_t i = 0; i < graph->node_count; i++) {
        if (np_is_random_node(graph->nodes[i])) {
            return true;
        }
    }
    return false;
}

/* `*out` is the first result, or NULL if the run fails. It may itself be NULL. */
static nnpar_status run_model(const draw_tracer *tracer, const nnpar_session_options *options,
                              nnpar_tensor **out)
{
    np_withheld_items *items = tracer->items;
    NP_AUTO(session) *session = nullptr;
    NP_TRY(nnpar_session_new(items->ctx, items->feed.graph, options, &session));
    nnpar_status status = nnpar_session_run(items->ctx, session, &items->feed);
    if (out && status == NNPAR_OK) {
        *out = nnpar_tensor_retain(nnpar_session_result(session, options->results[0]));
    }
    return np_is_local_failure(status) ? NNPAR_OK : status;
}

/* Feeds the dumped tensor of `value`, unless it has another shape or kind of dtype. */
static nnpar_status feed_dumped_value(draw_tracer *tracer, const nnpar_value *value)
{
    np_withheld_items *items = tracer->items;
    size_t item = items->pairing.item_of_value[value->index];
    NP_AUTO(tensor) *reference = nullptr;
    NP_AUTO(tensor) *stored = nullptr;
    NP_AUTO(tensor) *converted = nullptr;
    nnpar_session_options options = {sizeof options, tracer->tier, &value->name, 1};
    NP_TRY(run_model(tracer, &options, &reference));
    NP_TRY(nnpar_dump_read(items->ctx, items->dump, item, &stored));
    np_shape stored_shape = np_shape_squeeze(&stored->shape);
    np_shape shape = reference ? np_shape_squeeze(&reference->shape) : (np_shape){};
    if (!reference ||
        np_dtype_is(stored->dtype, NP_FLOATING) != np_dtype_is(reference->dtype, NP_FLOATING) ||
        !(np_are_shapes_equal(&stored_shape, &shape) ||
          (stored->shape.rank == 1 && stored->count == reference->count))) {
        tracer->has_unusable_tensor = true;
        return NNPAR_OK;
    }
    NP_TRY(np_tensor_convert(items->ctx, nullptr, stored, np_get_compute_dtype(reference->dtype),
                             &converted));
    return np_tensor_view(items->ctx, nullptr, converted, &reference->shape,
                          &items->feed.tensors[value->index]);
}

/* Tests the range, the mean, and the variance by Wilson and Hilferty's cube root. A deviation
 * under NP_LARGE_ERROR may be the target's rounding. */
static bool is_plausible_draw(const np_distribution *distribution, const nnpar_tensor *draw)
{
    np_range range = np_measure_range(draw);
    double count = (double)draw->count;
    double margin = NP_LARGE_ERROR * fmax(distribution->deviation, 0) + NP_ABSOLUTE_TOLERANCE;
    double energy = 0;
    for (size_t i = 0; i < draw->count; i++) {
        energy += pow(np_tensor_get_double(draw, i) - distribution->mean, 2);
    }
    if (range.nan_count + range.inf_count > 0 || range.min < distribution->min - margin ||
        range.max > distribution->max + margin) {
        return false;
    }
    double z = np_get_critical_z(DRAW_TEST_COUNT, 0);
    double deviation = sqrt(energy / count);
    double root = cbrt(pow(deviation / distribution->deviation, 2));
    return !(fabs(range.mean - distribution->mean) >
             fmax(margin, z * distribution->deviation / sqrt(count))) &&
           !(fabs(deviation - distribution->deviation) > margin &&
             fabs(root - 1 + 2 / (9 * count)) > z * sqrt(2 / (9 * count)));
}

static nnpar_status feed_draws(draw_tracer *tracer)
{
    np_withheld_items *items = tracer->items;
    const nnpar_graph *graph = items->feed.graph;
    for (size_t n = 0; n < graph->node_count; n++) {
        const nnpar_value *value = np_node_get_first_output(graph->nodes[n]);
        if (!np_is_random_node(graph->nodes[n]) || !value || items->feed.tensors[value->index] ||
            items->pairing.item_of_value[value->index] == NP_NONE) {
            continue;
        }
        NP_TRY(feed_dumped_value(tracer, value));
        const nnpar_tensor *draw = items->feed.tensors[value->index];
        np_distribution distribution = np_get_distribution(graph->nodes[n]);
        if (draw && !items->faulty_draw && !is_plausible_draw(&distribution, draw)) {
            items->faulty_draw = value;
        }
        items->is_withheld[items->pairing.item_of_value[value->index]] = true;
    }
    return NNPAR_OK;
}

static bool is_all_zeros(const nnpar_tensor *tensor)
{
    np_range range = tensor ? np_measure_range(tensor) : (np_range){NAN};
    return range.min == 0 && range.max == 0 && range.nan_count + range.inf_count == 0;
}

static int is_factor(void *, const nnpar_value *value)
{
    for (size_t i = 0; i < value->consumer_count; i++) {
        if (np_node_is_op(nnpar_value_consumer(value, i), "Mul")) {
            return true;
        }
    }
    return false;
}

static int record_factor(void *user, const nnpar_value *value, const nnpar_tensor *tensor)
{
    ((draw_tracer *)user)->is_zero[value->index] = is_all_zeros(tensor);
    return 0;
}

/* A run observes neither inputs nor constants. */
static bool is_zero_factor(const draw_tracer *tracer, const nnpar_value *value)
{
    const nnpar_attribute *constant = np_node_is_op(value->producer, "Constant")
                                          ? nnpar_node_find_attribute(value->producer, "value")
                                          : nullptr;
    const nnpar_tensor *fed = tracer->items->feed.tensors[value->index];
    return !tracer->sources[value->index] &&
           (tracer->is_zero[value->index] ||
            is_all_zeros(fed        ? fed
                         : constant ? constant->tensor
                                    : nnpar_value_initializer(value)));
}

static const nnpar_node *find_source(const draw_tracer *tracer, const nnpar_node *node)
{
    size_t read_count = node->read_count;
    bool draws = np_is_random_node(node) && np_get_distribution(node).deviation != 0;
    const nnpar_node *source = draws ? node : nullptr;
    for (size_t i = 0; !source && i < read_count; i++) {
        source = node->inputs[i] ? tracer->sources[node->inputs[i]->index] : nullptr;
    }
    for (size_t i = 0; source && np_node_is_op(node, "Mul") && i < node->input_count; i++) {
        source = node->inputs[i] && is_zero_factor(tracer, node->inputs[i]) ? nullptr : source;
    }
    return source;
}

/* Without a name, any unpaired item may be the output. */
static size_t withhold_unpaired_items(np_withheld_items *items)
{
    size_t last = NP_NONE;
    for (size_t item = 0; item < items->dump->count; item++) {
        if (items->pairing.value_of_item[item] == NP_NONE) {
            items->is_withheld[item] = true;
            last = item;
        }
    }
    return last;
}

/* A dumped tensor that depends on an undumped draw cannot be tested, but the layers after it can.
 */
static nnpar_status withhold_value(draw_tracer *tracer, const nnpar_value *value)
{
    np_withheld_items *items = tracer->items;
    const nnpar_node *source = tracer->sources[value->index];
    size_t item = items->pairing.item_of_value[value->index];
    for (size_t i = 0; value->is_output && i < items->feed.graph->output_count; i++) {
        if (items->feed.graph->outputs[i].value == value) {
            item = item == NP_NONE ? withhold_unpaired_items(items) : item;
            items->outputs[i] = (np_withheld_output){item, source};
        }
    }
    if (item == NP_NONE) {
        return NNPAR_OK;
    }
    items->is_withheld[item] = true;
    NP_TRY(value->is_output || tracer->has_unusable_tensor ? NNPAR_OK
                                                           : feed_dumped_value(tracer, value));
    if (items->feed.tensors[value->index]) {
        tracer->sources[value->index] = nullptr;
        items->untested_value = items->untested_value ? items->untested_value : value;
        items->untested_source = items->untested_source ? items->untested_source : source;
    }
    return NNPAR_OK;
}

static nnpar_status trace_sources(draw_tracer *tracer, bool withholds_values)
{
    const nnpar_feed *feed = &tracer->items->feed;
    for (size_t n = 0; n < feed->graph->node_count; n++) {
        const nnpar_node *node = feed->graph->nodes[n];
        const nnpar_node *source = find_source(tracer, node);
        for (size_t i = 0; i < node->output_count; i++) {
            if (node->outputs[i] && !feed->tensors[node->outputs[i]->index]) {
                tracer->sources[node->outputs[i]->index] = source;
                NP_TRY(source && withholds_values ? withhold_value(tracer, node->outputs[i])
                                                  : NNPAR_OK);
            }
        }
    }
    return NNPAR_OK;
}

nnpar_status np_withhold_random_values(np_withheld_items *items, nnpar_tier tier)
{
    const nnpar_graph *graph = items->feed.graph;
    draw_tracer tracer = {items, tier};
    NP_ARENA_NEW(items->ctx, &items->arena, tracer.sources, graph->value_count);
    NP_ARENA_NEW(items->ctx, &items->arena, tracer.is_zero, graph->value_count);
    NP_TRY(feed_draws(&tracer));
    nnpar_session_options options = {sizeof options, tier, .observe = record_factor,
                                     .wants = is_factor, .user = &tracer};
    NP_TRY(run_model(&tracer, &options, nullptr));
    NP_TRY(trace_sources(&tracer, false));
    bool reaches_output = false;
    for (size_t i = 0; i < graph->output_count; i++) {
        reaches_output |= tracer.sources[graph->outputs[i].value->index] != nullptr;
    }
    NP_TRY(trace_sources(&tracer, true));
    items->untested_value = reaches_output ? items->untested_value : nullptr;
    return NNPAR_OK;
}
