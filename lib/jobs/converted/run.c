/* Runs a converted graph, and presents its layers as a dump. */
#include "jobs/converted/run.h"

#include "core/cleanup.h"
#include "core/sequence.h"
#include "exec/plan.h"
#include "kernels/data_movement.h"
#include "kernels/metrics.h"

typedef struct {
    np_converted_run *run;
    const nnpar_value *value;
    bool has_groups;
    np_shape split;
    np_permutation order;
} layer_reader;

static nnpar_status analyze_graphs(np_converted_run *run)
{
    nnpar_context *ctx = run->ctx;
    NP_TRY(np_analyze_graph(ctx, &(np_analysis_request){run->graph}, &run->analysis));
    NP_TRY(np_analyze_graph(ctx, &(np_analysis_request){run->model, run->request.feed},
                            &run->model_analysis));
    for (size_t i = 0; i < run->model->node_count; i++) {
        const char *name = run->model->nodes[i]->name;
        NP_TRY(*name ? np_name_table_put(ctx, &run->model_nodes, name, i) : NNPAR_OK);
    }
    for (size_t i = 0; i < run->graph->node_count; i++) {
        run->has_provenance |= np_find_layer_attribute(run->graph->nodes[i], NNPAR_LAYER_SOURCES,
                                                       NNPAR_ATTRIBUTE_STRINGS) != nullptr;
    }
    return NNPAR_OK;
}

nnpar_status np_create_converted_run(const np_converted_request *request, const nnpar_graph *graph,
                                     size_t variant_index, np_converted_run **out)
{
    NP_NEW(request->ctx, *out, 1);
    np_converted_run *run = *out;
    *run = (np_converted_run){*request,
                              request->ctx,
                              .model = request->feed->graph,
                              .graph = np_graph_retain(graph),
                              .input_gain = 1,
                              .remaining_variant_digits = variant_index,
                              .variant_count = 1};
    NP_ARENA_NEW(run->ctx, &run->arena, run->values, graph->value_count);
    NP_TRY(analyze_graphs(run));
    NP_TRY(np_read_declared_scales(run));
    return np_prefix_path(run->ctx, request->source->path, np_pair_converted_inputs(run));
}

static void release_tensors(np_converted_run *run)
{
    np_tensors_free(run->tensors, run->graph->value_count);
    run->tensors = nullptr;
    if (run->request.resident_run && *run->request.resident_run == run) {
        *run->request.resident_run = nullptr;
    }
}

void np_free_converted_run(np_converted_run *run)
{
    if (!run) {
        return;
    }
    release_tensors(run);
    nnpar_dump_free(run->dump);
    nnpar_feed_free(run->converted_feed);
    nnpar_feed_free(run->feed);
    np_name_table_clear(&run->model_nodes);
    np_analysis_clear(&run->model_analysis);
    np_analysis_clear(&run->analysis);
    np_arena_clear(&run->arena);
    nnpar_graph_free(run->graph);
    np_free(run);
}

const nnpar_feed *np_get_converted_feed(const np_converted_run *run)
{
    return run->feed;
}

nnpar_dump *np_get_converted_dump(const np_converted_run *run)
{
    return run->dump;
}

/* The executor keeps 16-bit floats as float32, but a target rounds each tensor. */
static nnpar_status round_to_declared_dtype(nnpar_context *ctx, nnpar_tensor **tensor)
{
    if (!*tensor || (*tensor)->nominal == (*tensor)->dtype || np_sequence_get_items(*tensor)) {
        return NNPAR_OK;
    }
    NP_AUTO(tensor) *narrow = nullptr;
    NP_TRY(np_tensor_convert(ctx, nullptr, *tensor, (*tensor)->nominal, &narrow));
    np_tensor_replace(tensor, nullptr);
    return np_tensor_widen(ctx, nullptr, narrow, tensor);
}

static void record_overflow(np_converted_run *run, const nnpar_node *node)
{
    const nnpar_value *output = np_node_get_first_output(node);
    const nnpar_tensor *counts = output ? run->tensors[output->index] : nullptr;
    if (counts && nnpar_node_find_attribute(node, NNPAR_LAYER_OVERFLOW)) {
        np_range range = np_measure_range(counts);
        if (range.min < 0 || range.max > 0) {
            np_converted_value *layer = &run->values[np_find_layer_output_value(node)->index];
            run->overflow_count += !layer->has_overflow;
            layer->has_overflow = true;
        }
    }
}

/* A node that cannot run leaves its outputs, and everything after them, without a tensor. */
static nnpar_status run_step(np_converted_run *run, np_executor *executor, const np_plan *plan,
                             size_t index)
{
    const np_plan_step *step = &plan->steps[index];
    for (size_t i = 0; i < step->read_count; i++) {
        if (step->reads[i] && !run->tensors[step->reads[i]->index]) {
            return NNPAR_OK;
        }
    }
    nnpar_status status =
        step->op ? np_plan_run_step(executor, plan, index, run->tensors) : NNPAR_UNSUPPORTED;
    NP_TRY(np_is_local_failure(status) ? NNPAR_OK : status);
    const char *problem =
        step->op ? run->ctx->message : plan->analysis.nodes[step->node->index].problem;
    for (size_t i = 0; i < step->write_count; i++) {
        const nnpar_value *write = step->writes[i];
        if (write && status != NNPAR_OK && !plan->provided[write->index]) {
            np_tensor_replace(&run->tensors[write->index], nullptr);
            NP_ALLOCATED(run->ctx, run->values[write->index].problem,
                         np_arena_copy_string(run->ctx, &run->arena, problem));
        }
        NP_TRY(write ? round_to_declared_dtype(run->ctx, &run->tensors[write->index]) : NNPAR_OK);
    }
    return NNPAR_OK;
}

static nnpar_status run_plan(np_converted_run *run, np_executor *executor, np_plan *plan,
                             const uint8_t *usage_flags)
{
    NP_TRY(np_plan_build(executor, run->converted_feed, usage_flags, plan));
    NP_NEW(run->ctx, run->tensors, run->graph->value_count);
    np_plan_start(plan, run->converted_feed, run->tensors);
    for (size_t i = 0; i < plan->step_count; i++) {
        NP_TRY(np_report_progress(run->ctx, "running the converted model", i, plan->step_count));
        NP_TRY(run_step(run, executor, plan, i));
        record_overflow(run, plan->steps[i].node);
        np_plan_release(plan, i, run->tensors);
    }
    return NNPAR_OK;
}

nnpar_status np_compute_converted_tensors(np_converted_run *run)
{
    if (run->tensors) {
        return NNPAR_OK;
    }
    np_converted_run **resident_run = run->request.resident_run;
    if (resident_run && *resident_run) {
        release_tensors(*resident_run);
    }
    NP_AUTO_FREE uint8_t *usage_flags = nullptr;
    NP_NEW(run->ctx, usage_flags, run->graph->value_count);
    for (size_t i = 0; i < run->graph->value_count; i++) {
        usage_flags[i] = NP_MATERIALIZE | (run->values[i].dump_name ? NP_COMPUTE | NP_KEEP : 0);
    }
    for (size_t i = 0; run->keeps_outputs && i < run->graph->output_count; i++) {
        usage_flags[np_find_quantized_form(run, run->graph->outputs[i].value)->index] |=
            NP_COMPUTE | NP_KEEP;
    }
    np_executor executor = {run->ctx, run->request.options.tier};
    np_plan plan = {.allows_unsupported = true};
    nnpar_status status = run_plan(run, &executor, &plan, usage_flags);
    np_plan_clear(&plan);
    np_arena_clear(&executor.arena);
    if (status != NNPAR_OK) {
        release_tensors(run);
    } else if (resident_run) {
        *resident_run = run;
    }
    return np_prefix_path(run->ctx, run->request.source->path, status);
}

nnpar_status np_read_real_values(np_converted_run *run, const nnpar_value *value,
                                 nnpar_tensor **out)
{
    const nnpar_tensor *computed = run->tensors[value->index];
    const np_dump_scales *scales = run->values[value->index].scales;
    NP_TRY(np_tensor_convert(run->ctx, nullptr, computed,
                             scales ? computed->nominal : computed->dtype, out));
    return scales ? np_apply_dump_scales(run->ctx, scales, out) : NNPAR_OK;
}

static nnpar_status read_layer(nnpar_context *ctx, const nnpar_dump *, const np_dump_item *item,
                               nnpar_tensor **out)
{
    const layer_reader *reader = item->reader_data;
    np_converted_run *run = reader->run;
    NP_TRY(np_compute_converted_tensors(run));
    const nnpar_tensor *computed = run->tensors[reader->value->index];
    const np_dump_scales *scales = run->values[reader->value->index].scales;
    NP_AUTO(tensor) *tensor = nullptr;
    NP_TRY(np_tensor_convert(ctx, nullptr, computed, computed->nominal, &tensor));
    NP_TRY(scales && !item->scales ? np_apply_dump_scales(ctx, scales, &tensor) : NNPAR_OK);
    if (!reader->has_groups) {
        *out = NP_STEAL(tensor);
        return NNPAR_OK;
    }
    np_shape shape = np_dump_get_entry_shape(&item->entry);
    NP_TRY(np_tensor_new(ctx, nullptr, tensor->dtype, &shape, out));
    np_transpose_tensor(ctx, tensor, &reader->split, reader->order.axes, *out);
    return NNPAR_OK;
}

static bool is_mapped_by_caller(const np_converted_run *run, const char *dump_name)
{
    const np_name_map *names = &run->request.source->names;
    for (size_t i = 0; i < names->count; i++) {
        if (!names->rows[i].path && strcmp(names->rows[i].cells[0], dump_name) == 0) {
            return true;
        }
    }
    return false;
}

static nnpar_status add_layer_item(np_converted_run *run, const nnpar_value *value)
{
    const np_converted_value *state = &run->values[value->index];
    const nnpar_tensor *tensor = run->tensors[value->index];
    layer_reader *reader;
    NP_ARENA_NEW(run->ctx, &run->arena, reader, 1);
    *reader = (layer_reader){run, value};
    np_dump_item item = {.reader_data = reader,
                         .scales = state->scales,
                         .unconfirmed_note = state->unconfirmed_note,
                         .read = read_layer};
    if (run->tests_only_unconfirmed && !state->is_unconfirmed) {
        item.unconfirmed_note = "it is not tested while readings are selected";
    }
    np_shape shape = tensor->shape;
    reader->has_groups = np_find_group_split(run, value, &shape, &reader->split, &reader->order);
    if (reader->has_groups) {
        shape = run->model_analysis.values[state->counterpart->index].shape;
        shape.dims[0] = tensor->shape.dims[0];
        item.scales = item.scales && item.scales->count == 1 ? item.scales : nullptr;
    }
    NP_TRY(np_dump_add(run->ctx, run->dump, item, state->dump_name,
                       state->scales ? NNPAR_FLOAT32 : tensor->nominal, &shape));
    return state->counterpart && !is_mapped_by_caller(run, state->dump_name)
               ? nnpar_dump_map_name(run->ctx, run->dump, state->dump_name,
                                     state->counterpart->name)
               : NNPAR_OK;
}

static nnpar_status add_if_computed(np_converted_run *run, const nnpar_value *value)
{
    const nnpar_tensor *tensor = value ? run->tensors[value->index] : nullptr;
    return tensor && run->values[value->index].dump_name && !np_sequence_get_items(tensor)
               ? add_layer_item(run, value)
               : NNPAR_OK;
}

nnpar_status np_create_layer_dump(np_converted_run *run)
{
    const nnpar_dump *source = run->request.source;
    const nnpar_graph *graph = run->graph;
    NP_TRY(np_compute_converted_tensors(run));
    nnpar_dump_free(run->dump);
    NP_TRY(nnpar_dump_new(run->ctx, source->path, &run->dump));
    for (size_t i = 0; i < graph->input_count; i++) {
        NP_TRY(add_if_computed(run, graph->inputs[i]));
    }
    for (size_t n = 0; n < graph->node_count; n++) {
        for (size_t i = 0; i < graph->nodes[n]->output_count; i++) {
            NP_TRY(add_if_computed(run, graph->nodes[n]->outputs[i]));
        }
    }
    np_name_map *names = &run->dump->names;
    for (size_t i = 0; i < source->names.count; i++) {
        NP_RESERVE(run->ctx, names->rows, names->count + 1);
        names->rows[names->count++] = source->names.rows[i];
    }
    run->dump->allows_missing_outputs = run->is_partial; /* but see np_mark_lost_outputs() */
    run->dump->holds_converted_layers = true;
    run->dump->is_input_generated = run->is_input_generated;
    NP_TRY(np_warnings_copy(run->ctx, &run->dump->warnings, &source->warnings));
    return np_read_file_precision(run, &run->dump->precision);
}

nnpar_status np_compare_quietly(np_converted_run *run, bool searches_causes, nnpar_comparison **out)
{
    nnpar_context *ctx = run->ctx;
    nnpar_compare_options options = run->request.options;
    options.size = sizeof options;
    options.seconds = searches_causes ? options.seconds : -1;
    options.keep_pictures = 0;
    nnpar_callbacks callbacks = ctx->callbacks;
    ctx->callbacks.log = nullptr;
    *out = nullptr;
    nnpar_status status =
        np_compare_with_known_causes(ctx, run->feed, run->dump, &options, nullptr, out);
    ctx->callbacks = callbacks;
    return status == NNPAR_NOTHING_COMPARED ? NNPAR_OK : status;
}

const nnpar_value *np_find_listed_value(const np_converted_run *run, const char *dump_name)
{
    /* A quantized value may have the name of the float value before or after it. */
    const nnpar_value *value = nnpar_graph_find_value(run->graph, dump_name);
    if (value && !run->values[value->index].dump_name) {
        const nnpar_value *quantized = np_find_quantized_form(run, value);
        value = run->values[quantized->index].dump_name ? quantized : nullptr;
    }
    return value;
}
