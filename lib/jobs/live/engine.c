/* Runs models through the caller's runner and collects their outputs. */
#include "jobs/live/engine.h"

#include "core/cleanup.h"
#include "dumps/pairing.h"
#include "jobs/converted/converted.h"
#include "kernels/metrics.h"

#include <math.h>

static nnpar_status store_output(nnpar_context *ctx, nnpar_dump *dump, size_t item_index,
                                 const nnpar_value *output, np_engine_outputs *engine_outputs)
{
    const nnpar_value *value = nnpar_graph_find_value(engine_outputs->graph, output->name);
    nnpar_tensor *tensor;
    NP_TRY(nnpar_dump_read(ctx, dump, item_index, &tensor));
    np_tensor_replace(&engine_outputs->tensors[value->index], tensor);
    return NNPAR_OK;
}

/* An engine that ignores the added outputs still returns the original ones, which come first. */
static nnpar_status store_outputs_by_index(nnpar_context *ctx, const nnpar_graph *model,
                                           nnpar_dump *dump, np_engine_outputs *engine_outputs)
{
    bool ignores_added =
        dump->count == engine_outputs->graph->output_count && dump->count < model->output_count;
    if (dump->count != model->output_count && !ignores_added) {
        return NP_FAIL(
            ctx, NNPAR_CALLBACK_FAILED,
            "the runner returned %zu tensor%s for %zu output%s, and none has an output's name, "
            "such as '%s'; use the output names, or return one tensor per output, in order",
            dump->count, np_get_plural_suffix(dump->count), model->output_count,
            np_get_plural_suffix(model->output_count), model->outputs[0].value->name);
    }
    for (size_t i = 0; i < dump->count; i++) {
        NP_TRY(store_output(ctx, dump, i, model->outputs[i].value, engine_outputs));
    }
    return NNPAR_OK;
}

static nnpar_status store_outputs(nnpar_context *ctx, const nnpar_graph *model, nnpar_dump *dump,
                                  np_pairing *pairing, np_engine_outputs *engine_outputs)
{
    NP_TRY(np_pair_by_name(ctx, model, dump, pairing));
    size_t matched_count = 0;
    for (size_t i = 0; i < model->output_count; i++) {
        size_t item = pairing->item_of_value[model->outputs[i].value->index];
        if (item != NP_NONE) {
            NP_TRY(store_output(ctx, dump, item, model->outputs[i].value, engine_outputs));
            matched_count++;
        }
    }
    return matched_count > 0 ? NNPAR_OK : store_outputs_by_index(ctx, model, dump, engine_outputs);
}

/* The file's last stage is run in place of the engine. Its outputs count as unnamed tensors, unless
 * its layers name the model's. */
static nnpar_status store_converted_outputs(nnpar_context *ctx, const nnpar_feed *feed,
                                            const nnpar_dump *dump, np_pairing *pairing,
                                            np_engine_outputs *engine_outputs)
{
    np_converted_request request = {ctx, feed, dump, dump->converted->stage_count - 1};
    np_converted_run *run = nullptr;
    nnpar_status status = np_open_converted_run(&request, &run);
    if (status == NNPAR_OK) {
        status =
            store_outputs(ctx, feed->graph, np_get_converted_dump(run), pairing, engine_outputs);
    }
    np_free_converted_run(run);
    return status;
}

static nnpar_status store_result(nnpar_context *ctx, const nnpar_feed *feed, nnpar_dump *dump,
                                 np_engine_outputs *engine_outputs)
{
    np_pairing pairing = {0};
    nnpar_status status = dump->converted
                              ? store_converted_outputs(ctx, feed, dump, &pairing, engine_outputs)
                              : store_outputs(ctx, feed->graph, dump, &pairing, engine_outputs);
    np_arena_clear(&pairing.arena);
    return status;
}

static nnpar_status call_runner(np_engine *engine, const nnpar_feed *feed,
                                np_engine_outputs *engine_outputs)
{
    nnpar_context *ctx = engine->ctx;
    NP_AUTO(dump) *dump = nullptr;
    char task[64];
    np_format(task, sizeof task, "engine run %zu", engine->run_count + 1);
    NP_TRY(np_report_progress(ctx, task, 0, 1));
    engine->run_count++;
    np_set_message(ctx,
                   "the runner's `run` failed without a message; expected the status NNPAR_OK");
    NP_TRY(engine->runner.run(engine->runner.user, ctx, feed->graph, feed, &dump));
    if (!dump) {
        return NP_FAIL(ctx, NNPAR_CALLBACK_FAILED,
                       "the runner returned no outputs; expected `run` to store a dump, got NULL");
    }
    NP_TRY(store_result(ctx, feed, dump, engine_outputs));
    return np_report_progress(ctx, task, 1, 1);
}

static nnpar_status call_runner_unless_cached(np_engine *engine, const nnpar_feed *feed,
                                              np_engine_outputs *engine_outputs)
{
    nnpar_context *ctx = engine->ctx;
    NP_AUTO(dump) *dump = nullptr;
    uint64_t key;
    NP_TRY(np_compute_run_key(ctx, engine->cache, feed, &key));
    NP_TRY(np_load_cached_run(ctx, engine->cache, key, &dump));
    if (dump) {
        return store_result(ctx, feed, dump, engine_outputs);
    }
    nnpar_status status = call_runner(engine, feed, engine_outputs);
    if (status != NNPAR_CALLBACK_FAILED) {
        NP_TRY(status);
        NP_TRY(np_engine_outputs_create_dump(ctx, engine_outputs, false, &dump));
    }
    NP_TRY(np_store_cached_run(ctx, engine->cache, key, dump));
    return status;
}

nnpar_status np_engine_run(np_engine *engine, const nnpar_feed *feed,
                           np_engine_outputs *engine_outputs)
{
    NP_REQUIRE(engine->ctx, feed->graph->output_count > 0);
    if (!engine_outputs->tensors) {
        NP_NEW(engine->ctx, engine_outputs->tensors, engine_outputs->graph->value_count);
    }
    return engine->cache ? call_runner_unless_cached(engine, feed, engine_outputs)
                         : call_runner(engine, feed, engine_outputs);
}

static nnpar_status fill_derived_feed(nnpar_context *ctx, const nnpar_feed *from,
                                      const np_engine_outputs *engine_outputs, nnpar_feed *to)
{
    for (size_t i = 0; i < to->graph->input_count; i++) {
        const nnpar_value *input = to->graph->inputs[i];
        size_t source = nnpar_graph_find_value(from->graph, input->name)->index;
        const nnpar_tensor *tensor = from->tensors[source];
        if (!tensor && engine_outputs->tensors) {
            tensor = engine_outputs->tensors[source];
        }
        if (!tensor && input->consumer_count > 0) {
            return NP_FAIL(ctx, NNPAR_CALLBACK_FAILED,
                           "the engine has not returned tensor '%s'; expected the runner to return "
                           "every output of the model that it receives",
                           input->name);
        }
        to->tensors[input->index] = nnpar_tensor_retain(tensor);
    }
    return NNPAR_OK;
}

nnpar_status np_engine_run_derived(np_engine *engine, const nnpar_feed *feed,
                                   const nnpar_graph *model, np_engine_outputs *engine_outputs)
{
    NP_AUTO(feed) *derived = nullptr;
    NP_TRY(nnpar_feed_new(engine->ctx, model, &derived));
    NP_TRY(fill_derived_feed(engine->ctx, feed, engine_outputs, derived));
    return np_engine_run(engine, derived, engine_outputs);
}

void np_engine_outputs_clear(np_engine_outputs *engine_outputs)
{
    if (engine_outputs->tensors) {
        np_tensors_free(engine_outputs->tensors, engine_outputs->graph->value_count);
    }
    engine_outputs->tensors = nullptr;
}

static nnpar_status read_shared_tensor(nnpar_context *, const nnpar_dump *dump,
                                       const np_dump_item *item, nnpar_tensor **out)
{
    nnpar_tensor *const *tensors = dump->source.user;
    *out = nnpar_tensor_retain(tensors[item - dump->items]);
    return NNPAR_OK;
}

static void release_shared_tensors(void *user)
{
    for (nnpar_tensor **tensor = user; *tensor; tensor++) {
        nnpar_tensor_free(*tensor);
    }
    np_free(user);
}

static nnpar_status fill_dump(nnpar_context *ctx, const np_engine_outputs *engine_outputs,
                              bool outputs_only, nnpar_dump *dump)
{
    const nnpar_graph *graph = engine_outputs->graph;
    nnpar_tensor **shared;
    NP_NEW(ctx, shared, graph->value_count + 1);
    dump->source = (nnpar_dump_source){.user = shared, .destroy = release_shared_tensors};
    dump->is_from_engine = true;
    for (size_t i = 0; i < graph->value_count; i++) {
        const nnpar_tensor *tensor = engine_outputs->tensors[i];
        if (tensor && (!outputs_only || graph->values[i]->is_output)) {
            shared[dump->count] = nnpar_tensor_retain(tensor);
            NP_TRY(np_dump_add(ctx, dump, (np_dump_item){.read = read_shared_tensor},
                               graph->values[i]->name, tensor->dtype, &tensor->shape));
        }
    }
    return NNPAR_OK;
}

nnpar_status np_engine_outputs_create_dump(nnpar_context *ctx,
                                           const np_engine_outputs *engine_outputs,
                                           bool outputs_only, nnpar_dump **out)
{
    NP_NEW(ctx, *out, 1);
    nnpar_status status = fill_dump(ctx, engine_outputs, outputs_only, *out);
    if (status != NNPAR_OK) {
        nnpar_dump_free(*out);
        *out = nullptr;
    }
    return status;
}

nnpar_status np_measure_relative_difference(nnpar_context *ctx, const nnpar_tensor *first,
                                            const nnpar_tensor *second, double *relative_difference)
{
    *relative_difference = first && second ? INFINITY : 0;
    if (!first || !second || !np_are_shapes_equal(&first->shape, &second->shape)) {
        return NNPAR_OK;
    }
    np_difference difference = {0};
    nnpar_status status = np_measure_difference(ctx, first, second, &difference);
    if (difference.nonfinite_mismatches == 0) {
        *relative_difference = np_get_relative_error(&difference.total);
    }
    np_difference_clear(&difference);
    return status;
}

nnpar_status np_measure_output_difference(nnpar_context *ctx, const np_engine_outputs *a,
                                          const np_engine_outputs *b, const nnpar_value *value,
                                          double *relative_difference)
{
    return np_measure_relative_difference(ctx, a->tensors ? a->tensors[value->index] : nullptr,
                                          b->tensors ? b->tensors[value->index] : nullptr,
                                          relative_difference);
}
