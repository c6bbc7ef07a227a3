/* Selects, among the ways to read a converted file, the one that agrees with the model. */
#include "jobs/converted/run.h"

#include "core/cleanup.h"
#include "numerics/thresholds.h"

#include <math.h>

constexpr size_t MAX_VARIANT_COUNT = 24;
constexpr size_t MAX_READING_ROUNDS = 16;
constexpr int MAX_ATTENUATION_BITS = 5; /* leaves 8 levels of an 8-bit input */

typedef struct {
    const np_converted_request *request;
    np_arena arena;
    size_t variant_index;
    double input_gain;
    /* The best run so far, and its comparison, which is NULL if it was not needed or possible. */
    np_converted_run *run;
    nnpar_comparison *comparison;
    /* The arguments of `open_reading`. A layer's last entry applies. */
    const char **layer_names;
    size_t *reading_indices;
    size_t reading_count;
} reading_search;

static void clear_search(reading_search *search)
{
    nnpar_comparison_free(search->comparison);
    np_free_converted_run(search->run);
    np_free(search->layer_names);
    np_free(search->reading_indices);
    np_arena_clear(&search->arena);
}

/* Pairing by value is slow, so the other readings keep the pairs that the first one gave. */
static void copy_pairs(const reading_search *search, np_converted_run *run)
{
    for (size_t i = 0; i < run->graph->value_count; i++) {
        run->values[i].dump_name = nullptr;
    }
    for (size_t i = 0; i < search->comparison->layer_count; i++) {
        const nnpar_layer *layer = &search->comparison->layers[i].layer;
        const nnpar_value *value = nnpar_graph_find_value(run->graph, layer->dump_name);
        if (value) {
            run->values[value->index].dump_name = value->name;
            run->values[value->index].counterpart = layer->value;
        }
    }
}

static const nnpar_attribute *get_assumptions(const nnpar_node *node)
{
    return np_find_layer_attribute(node, NNPAR_LAYER_ASSUMPTIONS, NNPAR_ATTRIBUTE_STRINGS);
}

/* Limits the run's comparison to the layers that another reading could change. */
static nnpar_status restrict_to_unconfirmed(np_converted_run *run)
{
    for (size_t n = 0; n < run->graph->node_count; n++) {
        const nnpar_node *node = run->graph->nodes[n];
        bool is_unconfirmed = get_assumptions(node) != nullptr;
        for (size_t i = 0; i < node->read_count; i++) {
            const np_converted_value *read =
                node->inputs[i] ? &run->values[node->inputs[i]->index] : nullptr;
            is_unconfirmed |=
                read && read->is_unconfirmed && !(read->dump_name && read->counterpart);
        }
        for (size_t i = 0; i < node->output_count; i++) {
            if (node->outputs[i]) {
                np_converted_value *state = &run->values[node->outputs[i]->index];
                state->is_unconfirmed = is_unconfirmed || state->has_overflow;
            }
        }
    }
    run->tests_only_unconfirmed = true;
    return np_create_layer_dump(run);
}

/* Free `*out` even on failure. */
static nnpar_status start_run(const reading_search *search, const nnpar_graph *graph,
                              size_t variant_index, bool keeps_pairs, np_converted_run **out)
{
    NP_TRY(np_create_converted_run(search->request, graph, variant_index, out));
    (*out)->input_gain = search->input_gain;
    (*out)->keeps_outputs = true;
    NP_TRY(np_list_converted_layers(*out));
    if (keeps_pairs) {
        copy_pairs(search, *out);
    }
    NP_TRY(np_create_converted_feeds(*out));
    return np_create_layer_dump(*out);
}

/* Lower is better. */
static double get_cost(const nnpar_comparison *comparison)
{
    if (!comparison) {
        return INFINITY;
    }
    size_t count = comparison->layer_count;
    size_t faulty_count =
        comparison->has_faulty_layer ? np_count_layers(comparison, count, NNPAR_LAYER_DIVERGES) : 0;
    return (double)faulty_count - (double)(count - faulty_count) / (double)(count + 1) +
           (double)np_count_outputs(comparison, NP_OUTPUT_MISSING);
}

/* Runs and compares `graph`, and keeps the result if it is better. */
static nnpar_status try_graph(reading_search *search, const nnpar_graph *graph,
                              size_t variant_index, bool keeps_pairs)
{
    NP_CLEANUP(np_cleanup_converted_run) np_converted_run *run = nullptr;
    NP_AUTO(comparison) *comparison = nullptr;
    nnpar_status status = start_run(search, graph, variant_index, keeps_pairs, &run);
    status = status == NNPAR_OK && keeps_pairs && search->run->tests_only_unconfirmed
                 ? restrict_to_unconfirmed(run)
                 : status;
    status = status == NNPAR_OK ? np_compare_quietly(run, false, &comparison) : status;
    if (status == NNPAR_OK && get_cost(comparison) < get_cost(search->comparison)) {
        nnpar_comparison_free(search->comparison);
        np_free_converted_run(search->run);
        search->comparison = NP_STEAL(comparison);
        search->run = NP_STEAL(run);
        search->variant_index = variant_index;
    }
    return np_is_local_failure(status) || status == NNPAR_NOTHING_COMPARED ? NNPAR_OK : status;
}

static bool has_agreeing_run(const reading_search *search)
{
    return search->comparison && !search->comparison->has_faulty_layer;
}

static size_t count_readings(const nnpar_node *node)
{
    const nnpar_attribute *count =
        np_find_layer_attribute(node, NNPAR_LAYER_READING_COUNT, NNPAR_ATTRIBUTE_INT);
    return count && count->ints[0] > 1 ? (size_t)count->ints[0] : 1;
}

static nnpar_status add_reading(reading_search *search, const char *layer_name, size_t index)
{
    nnpar_context *ctx = search->request->ctx;
    NP_RESERVE(ctx, search->layer_names, search->reading_count + 1);
    NP_RESERVE(ctx, search->reading_indices, search->reading_count + 1);
    NP_ALLOCATED(ctx, search->layer_names[search->reading_count],
                 np_arena_copy_string(ctx, &search->arena, layer_name));
    search->reading_indices[search->reading_count++] = index;
    return NNPAR_OK;
}

/* Gives each diverging layer the combination `round` of its readings, if it has that many. Layers
 * are tested in isolation, so one round tries all of them, and those that agree keep theirs. */
static nnpar_status add_round(reading_search *search, size_t round, bool *has_new_reading)
{
    NP_CLEANUP(np_clear_pair_index) np_pair_index index = {};
    NP_TRY(np_index_pairs(search->run, search->comparison, &index));
    for (size_t i = 0; i < search->comparison->layer_count; i++) {
        const np_layer_record *record = &search->comparison->layers[i];
        if (record->layer.state != NNPAR_LAYER_DIVERGES) {
            continue;
        }
        np_layer_region region = np_find_converted_region(&index, record);
        size_t digits = round;
        for (size_t k = 0; k < region.computed_count; k++) {
            const nnpar_node *node = region.values[k]->producer;
            size_t count = count_readings(node);
            NP_TRY(count > 1 ? add_reading(search, np_get_layer_name(node), digits % count)
                             : NNPAR_OK);
            digits /= count;
        }
        *has_new_reading |= digits == 0;
    }
    return NNPAR_OK;
}

static nnpar_status try_readings(reading_search *search)
{
    const np_converted_request *request = search->request;
    const nnpar_converted_model *model = request->source->converted;
    nnpar_context *ctx = request->ctx;
    bool has_new_reading = model->open_reading && search->comparison;
    for (size_t round = 1;
         round < MAX_READING_ROUNDS && has_new_reading && !has_agreeing_run(search); round++) {
        has_new_reading = false;
        NP_TRY(add_round(search, round, &has_new_reading));
        if (!has_new_reading) {
            break;
        }
        NP_AUTO(graph) *graph = nullptr;
        nnpar_callbacks callbacks = ctx->callbacks;
        ctx->callbacks.log = nullptr;
        nnpar_status status =
            model->open_reading(ctx, model->path, (int)request->stage_index, search->reading_count,
                                search->layer_names, search->reading_indices, &graph);
        ctx->callbacks = callbacks;
        NP_TRY(np_is_local_failure(status) ? NNPAR_OK : status);
        NP_TRY(graph ? try_graph(search, graph, search->variant_index, true) : NNPAR_OK);
    }
    return NNPAR_OK;
}

/* A shape or a stored weight does not depend on how the layer is read. */
static nnpar_status mark_if_unconfirmed(np_pair_index *index, const np_layer_record *record)
{
    np_converted_run *run = index->run;
    const nnpar_value *value = index->converted_values[record->layer.value->index];
    if (value && run->is_input_generated && run->values[value->index].has_overflow) {
        run->values[value->index].unconfirmed_note =
            "its accumulator overflows on the generated input, which real data may not cause";
        run->values[value->index].needs_real_input = true;
        return NNPAR_OK;
    }
    const nnpar_node *layer = np_find_marked_node(index, record, NNPAR_LAYER_ASSUMPTIONS);
    if (!value || !layer || !record->layer.isolated) {
        return NNPAR_OK;
    }
    np_parameter_difference difference;
    NP_TRY(np_compare_parameters(index, record, &difference));
    if (difference.is_certain) {
        return NNPAR_OK;
    }
    NP_ALLOCATED(run->ctx, run->values[value->index].unconfirmed_note,
                 np_arena_format(run->ctx, &run->arena,
                                 "it differs from the file's '%s', but no real file has confirmed "
                                 "how that layer is read (%s)",
                                 np_get_layer_name(layer),
                                 (const char *)get_assumptions(layer)->strings[0].data));
    return NNPAR_OK;
}

static nnpar_status mark_unconfirmed_layers(reading_search *search)
{
    NP_CLEANUP(np_clear_pair_index) np_pair_index index = {};
    NP_TRY(np_index_pairs(search->run, search->comparison, &index));
    for (size_t i = 0; i < search->comparison->layer_count; i++) {
        const np_layer_record *record = &search->comparison->layers[i];
        NP_TRY(record->layer.state == NNPAR_LAYER_DIVERGES ? mark_if_unconfirmed(&index, record)
                                                           : NNPAR_OK);
    }
    return NNPAR_OK;
}

/* Real data is sparser than its range, so a generated input may overflow accumulators. Selects the
 * largest gain with the fewest such layers. */
static nnpar_status attenuate_input(reading_search *search, const nnpar_graph *graph)
{
    for (int i = 1; i <= MAX_ATTENUATION_BITS && search->run->overflow_count > 0; i++) {
        NP_CLEANUP(np_cleanup_converted_run) np_converted_run *run = nullptr;
        search->input_gain = ldexp(1, -i);
        NP_TRY(start_run(search, graph, 0, false, &run));
        if (run->overflow_count < search->run->overflow_count) {
            np_free_converted_run(search->run);
            search->run = NP_STEAL(run);
        }
    }
    search->input_gain = search->run->input_gain;
    return NNPAR_OK;
}

/* Another export may compute something else, so only a wrong shape is a finding. The layers are
 * measured, and not tested. */
static nnpar_status mark_differences_of_other_export(reading_search *search)
{
    np_converted_run *run = search->run;
    run->tests_only_unconfirmed = true;
    NP_TRY(np_create_layer_dump(run));
    NP_TRY(np_compare_quietly(run, false, &search->comparison));
    for (size_t i = 0; search->comparison && i < search->comparison->layer_count; i++) {
        const nnpar_layer *layer = &search->comparison->layers[i].layer;
        const nnpar_value *value = np_find_listed_value(run, layer->dump_name);
        if (value && layer->isolated && layer->isolated->relative > NP_FLOAT32_TOLERANCE) {
            run->values[value->index].unconfirmed_note =
                "it differs, but the file was converted from another export of the model";
        }
    }
    return NNPAR_OK;
}

static nnpar_status select_reading(reading_search *search, const nnpar_graph *graph)
{
    size_t variant_count = NP_MIN(search->run->variant_count, MAX_VARIANT_COUNT);
    if (variant_count > 1 || np_count_unconfirmed_layers(graph) > 0 ||
        (search->run->is_input_generated && search->run->overflow_count > 0)) {
        NP_TRY(variant_count > 1 ? NNPAR_OK : restrict_to_unconfirmed(search->run));
        NP_TRY(np_compare_quietly(search->run, false, &search->comparison));
    }
    for (size_t i = 1; i < variant_count && !has_agreeing_run(search); i++) {
        NP_TRY(try_graph(search, graph, i, false));
    }
    NP_TRY(try_readings(search));
    return search->comparison && !has_agreeing_run(search) ? mark_unconfirmed_layers(search)
                                                           : NNPAR_OK;
}

nnpar_status np_open_converted_run(const np_converted_request *request, np_converted_run **out)
{
    NP_CLEANUP(clear_search) reading_search search = {request, .input_gain = 1};
    const nnpar_graph *graph = request->source->converted->graphs[request->stage_index];
    NP_TRY(start_run(&search, graph, 0, false, &search.run));
    NP_TRY(search.run->is_input_generated ? attenuate_input(&search, graph) : NNPAR_OK);
    NP_TRY(np_is_from_other_export(search.run) ? mark_differences_of_other_export(&search)
                                               : select_reading(&search, graph));
    search.run->tests_only_unconfirmed = false;
    NP_TRY(np_create_layer_dump(search.run));
    *out = NP_STEAL(search.run);
    return NNPAR_OK;
}

size_t np_count_unconfirmed_layers(const nnpar_graph *graph)
{
    size_t count = 0;
    for (size_t i = 0; i < graph->node_count; i++) {
        count += get_assumptions(graph->nodes[i]) != nullptr;
    }
    return count;
}

const char *np_find_unconfirmed_layer(const nnpar_graph *graph)
{
    for (size_t i = 0; i < graph->node_count; i++) {
        if (get_assumptions(graph->nodes[i])) {
            return np_get_layer_name(graph->nodes[i]);
        }
    }
    return nullptr;
}
