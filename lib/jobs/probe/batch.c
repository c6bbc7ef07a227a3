/* Packs cases into one model, runs it, and compares each case with its reference. */
#include "core/cleanup.h"
#include "graph/edit.h"
#include "jobs/probe/prober.h"

#include <stdlib.h>

constexpr double proof_timeout_seconds = 10;
/* After this many failed runs in a row, the engine must show that it still works. */
constexpr size_t max_consecutive_failures = 12;
/* A tensor with its axes in another order differs at least this much, element by element. */
constexpr double min_permutation_error = 0.1;
/* Fast algorithms, such as Winograd's, leave errors up to this size. They need a proven cause. */
constexpr double max_algorithm_error = 2e-3;
/* Names in error messages are ignored once this many more were wrong than right. */
constexpr int min_hint_score = -2;
/* A rejection must recur this often in a row; more often once a failure has not recurred. */
constexpr size_t rejection_repeat_count = 2;
constexpr size_t flaky_repeat_count = 6;
#define CASE_PREFIX "case"

typedef struct {
    nnpar_context *ctx;
    np_arena arena;
    nnpar_graph *graph;
    nnpar_feed *feed;
    np_engine_outputs outputs;
} batch_model;

static void clear_batch_model(batch_model *model)
{
    np_engine_outputs_clear(&model->outputs);
    nnpar_feed_free(model->feed);
    nnpar_graph_free(model->graph);
    np_arena_clear(&model->arena);
}

static nnpar_status prefix_name(batch_model *model, const np_probe_case *probe_case,
                                const char *name, const char **out)
{
    NP_ALLOCATED(
        model->ctx, *out,
        np_arena_format(model->ctx, &model->arena, CASE_PREFIX "%zu_%s", probe_case->index, name));
    return NNPAR_OK;
}

static nnpar_status copy_node(batch_model *model, const np_probe_case *probe_case,
                              const nnpar_node *node)
{
    np_node_spec spec = {node->op_type, .domain = node->domain, .input_count = node->input_count,
                         .output_count = node->output_count};
    const char **names;
    NP_ARENA_NEW(model->ctx, &model->arena, names, node->input_count + node->output_count);
    for (size_t i = 0; i < node->input_count + node->output_count; i++) {
        const nnpar_value *value =
            i < node->input_count ? node->inputs[i] : node->outputs[i - node->input_count];
        NP_TRY(value ? prefix_name(model, probe_case, value->name, &names[i]) : NNPAR_OK);
    }
    NP_TRY(prefix_name(model, probe_case, node->name, &spec.name));
    spec.inputs = names;
    spec.outputs = names + node->input_count;
    nnpar_node *copy;
    NP_TRY(np_graph_add_node(model->ctx, model->graph, &spec, &copy));
    for (size_t i = 0; i < node->attribute_count; i++) {
        NP_TRY(np_node_copy_attribute(model->ctx, model->graph, copy, node->attributes[i].name,
                                      &node->attributes[i]));
    }
    return NNPAR_OK;
}

static nnpar_status copy_case(batch_model *model, const np_probe_case *probe_case)
{
    nnpar_context *ctx = model->ctx;
    const nnpar_graph *source = probe_case->model.graph;
    nnpar_graph *graph = model->graph;
    const char *name;
    graph->model.ir_version = source->model.ir_version;
    for (size_t i = 0; i < source->opset_count; i++) {
        const np_opset *opset = &source->opsets[i];
        if (nnpar_graph_opset(graph, opset->domain) == 0) {
            NP_TRY(np_graph_add_opset(ctx, graph, opset->domain, opset->version));
        }
    }
    for (size_t i = 0; i < source->value_count; i++) {
        const nnpar_value *value = source->values[i];
        nnpar_value *added;
        NP_TRY(prefix_name(model, probe_case, value->name, &name));
        if (value->role == NP_INPUT) {
            NP_TRY(np_graph_add_input(ctx, graph, name, value->declared));
        } else if (value->role == NP_INITIALIZER) {
            NP_TRY(np_graph_add_initializer(ctx, graph, name, value->initializer,
                                            value->initializer->dtype, &added));
        }
    }
    for (size_t n = 0; n < source->node_count; n++) {
        NP_TRY(copy_node(model, probe_case, source->nodes[n]));
    }
    for (size_t i = 0; i < source->output_count; i++) {
        NP_TRY(prefix_name(model, probe_case, source->outputs[i].value->name, &name));
        NP_TRY(np_graph_add_output(ctx, graph, name, source->outputs[i].declared));
    }
    return NNPAR_OK;
}

/* The model's inputs and outputs are those of the cases, in order. */
static nnpar_status pack_cases(batch_model *model, const np_case_list *batch)
{
    NP_TRY(np_graph_new(model->ctx, "g", &model->graph));
    for (size_t i = 0; i < batch->count; i++) {
        NP_TRY(copy_case(model, batch->items[i]));
    }
    NP_TRY(np_graph_finish(model->ctx, model->graph, false));
    NP_TRY(nnpar_feed_new(model->ctx, model->graph, &model->feed));
    model->outputs.graph = model->graph;
    const nnpar_value **input = model->graph->inputs;
    for (size_t i = 0; i < batch->count; i++) {
        const nnpar_feed *source = batch->items[i]->model.reference.feed;
        for (size_t k = 0; k < source->graph->value_count; k++) {
            if (source->graph->values[k]->role == NP_INPUT) {
                model->feed->tensors[(*input++)->index] = nnpar_tensor_retain(source->tensors[k]);
            }
        }
    }
    return NNPAR_OK;
}

/* A comparison accepts any axis order as a layout. For a case, it may be the fault. */
static nnpar_status detect_permuted_output(nnpar_context *ctx, const np_probe_case *probe_case,
                                           bool *is_permuted)
{
    const np_reproducer_candidate *model = &probe_case->model;
    *is_permuted = false;
    for (size_t i = 0; i < model->comparison->layer_count; i++) {
        const np_layer_record *record = &model->comparison->layers[i];
        size_t index = record->layer.value->index;
        const nnpar_tensor *expected = model->reference.values[index];
        NP_AUTO(tensor) *observed = nullptr;
        double difference;
        if ((record->layer.channels_last || record->has_axis_order) &&
            model->observed.tensors[index]->count == expected->count) {
            NP_TRY(np_tensor_view(ctx, nullptr, model->observed.tensors[index], &expected->shape,
                                  &observed));
            NP_TRY(np_measure_relative_difference(ctx, expected, observed, &difference));
            *is_permuted |= difference > min_permutation_error;
        }
    }
    return NNPAR_OK;
}

nnpar_status np_compare_engine_outputs(np_prober *prober, const nnpar_feed *feed,
                                       const np_engine_outputs *outputs, bool searches_causes,
                                       nnpar_comparison **out)
{
    nnpar_context *ctx = prober->ctx;
    nnpar_compare_options options = {sizeof options,
                                     .seconds = searches_causes ? proof_timeout_seconds : -1,
                                     .precision = prober->result->precision};
    NP_AUTO(dump) *dump = nullptr;
    NP_TRY(np_engine_outputs_create_dump(ctx, outputs, true, &dump));
    ctx->callbacks.log = nullptr;
    nnpar_status status = nnpar_compare(ctx, feed, dump, &options, out);
    ctx->callbacks.log = prober->callbacks.log;
    return status == NNPAR_NOTHING_COMPARED ? NNPAR_OK : status;
}

static bool is_small_and_unexplained(const nnpar_comparison *comparison)
{
    bool is_small = comparison->has_faulty_layer;
    for (size_t i = 0; i < comparison->finding_count; i++) {
        const nnpar_finding *finding = &comparison->findings[i].finding;
        is_small &= !finding->proven && finding->error < max_algorithm_error;
    }
    return is_small;
}

nnpar_status np_evaluate_case(np_prober *prober, np_probe_case *probe_case, bool searches_causes)
{
    np_reproducer_candidate *model = &probe_case->model;
    nnpar_comparison_free(NP_STEAL(model->comparison));
    NP_TRY(np_compare_engine_outputs(prober, model->reference.feed, &model->observed,
                                     searches_causes, &model->comparison));
    probe_case->state = NP_CASE_UNDECIDED;
    if (!model->comparison) {
        return NNPAR_OK;
    }
    if (is_small_and_unexplained(model->comparison)) {
        return searches_causes ? NNPAR_OK : np_evaluate_case(prober, probe_case, true);
    }
    bool is_permuted;
    NP_TRY(detect_permuted_output(prober->ctx, probe_case, &is_permuted));
    if (probe_case == prober->baseline) {
        prober->keeps_layout = !is_permuted;
    }
    if (model->comparison->has_faulty_layer || (is_permuted && prober->keeps_layout)) {
        probe_case->state = NP_CASE_MISMATCHES;
    } else if (np_is_target_verified(model->comparison)) {
        probe_case->state = NP_CASE_MATCHES;
    }
    if (!searches_causes) {
        nnpar_comparison_free(NP_STEAL(model->comparison));
    }
    return NNPAR_OK;
}

/* A case whose outputs are missing stays untested. */
static nnpar_status unpack_outputs(np_prober *prober, const batch_model *model,
                                   const np_case_list *batch, bool *is_rejected)
{
    const np_graph_io *output = model->graph->outputs;
    for (size_t i = 0; i < batch->count; i++) {
        np_probe_case *probe_case = batch->items[i];
        np_engine_outputs *observed = &probe_case->model.observed;
        bool is_complete = true;
        np_engine_outputs_clear(observed);
        NP_NEW(prober->ctx, observed->tensors, observed->graph->value_count);
        for (size_t k = 0; k < observed->graph->output_count; k++) {
            const nnpar_tensor *tensor = model->outputs.tensors[(output++)->value->index];
            observed->tensors[observed->graph->outputs[k].value->index] =
                nnpar_tensor_retain(tensor);
            is_complete &= tensor != nullptr;
        }
        NP_TRY(is_complete ? np_evaluate_case(prober, probe_case, false) : NNPAR_OK);
        *is_rejected |= !is_complete;
    }
    np_set_message(prober->ctx, "the runner did not return every output of the model");
    return NNPAR_OK;
}

static nnpar_status report_progress(const np_prober *prober)
{
    const np_case_list *cases = &prober->result->cases;
    size_t done_count = 0;
    char task[64];
    for (size_t i = 0; i < cases->count; i++) {
        done_count += cases->items[i]->state != NP_CASE_UNTESTED;
    }
    np_format(task, sizeof task, "engine run %zu%s", np_count_probe_runs(prober) + 1,
              cases->count > 1 ? ", tested/planned cases" : "");
    return np_report_probe_progress(prober, task, NP_MIN(done_count, cases->count - 1),
                                    cases->count);
}

nnpar_status np_require_working_engine(np_prober *prober)
{
    nnpar_context *ctx = prober->ctx;
    NP_CLEANUP(clear_batch_model) batch_model model = {ctx};
    NP_CLEANUP(np_arena_clear) np_arena arena = {};
    const char *last_error;
    NP_ALLOCATED(ctx, last_error, np_arena_copy_string(ctx, &arena, ctx->message));
    NP_TRY(pack_cases(&model, &(np_case_list){&prober->baseline, 1}));
    np_run_cache *cache = NP_STEAL(prober->engine.cache);
    nnpar_status status = np_engine_run(&prober->engine, model.feed, &model.outputs);
    prober->engine.cache = cache;
    if (status == NNPAR_CALLBACK_FAILED) {
        np_discard_unverified_failures(cache);
        np_prefix_message(ctx, "the runner now fails on a model that it ran before");
    }
    NP_TRY(status);
    prober->consecutive_failures = 0;
    np_set_message_lines(ctx, last_error);
    return NNPAR_OK;
}

nnpar_status np_run_batch(np_prober *prober, const np_case_list *batch, bool *is_rejected)
{
    nnpar_context *ctx = prober->ctx;
    NP_CLEANUP(clear_batch_model) batch_model model = {ctx};
    NP_TRY(report_progress(prober));
    NP_TRY(pack_cases(&model, batch));
    for (size_t i = 0; i < batch->count; i++) {
        batch->items[i]->state = NP_CASE_UNTESTED;
        batch->items[i]->ran_alone = batch->count == 1;
    }
    nnpar_status status = np_engine_run(&prober->engine, model.feed, &model.outputs);
    *is_rejected = status == NNPAR_CALLBACK_FAILED;
    prober->consecutive_failures = *is_rejected ? prober->consecutive_failures + 1 : 0;
    if (!*is_rejected) {
        NP_TRY(status);
        NP_TRY(unpack_outputs(prober, &model, batch, is_rejected));
    } else if (prober->consecutive_failures >= max_consecutive_failures) {
        NP_TRY(np_require_working_engine(prober));
    }
    if (*is_rejected && batch->count == 1) {
        batch->items[0]->state = NP_CASE_REJECTED;
        np_engine_outputs_clear(&batch->items[0]->model.observed);
        NP_ALLOCATED(ctx, batch->items[0]->error_message,
                     np_arena_copy_string(ctx, &prober->result->arena, ctx->message));
    }
    return NNPAR_OK;
}

nnpar_status np_run_case_alone(np_prober *prober, np_probe_case *probe_case)
{
    bool is_rejected;
    return np_run_batch(prober, &(np_case_list){&probe_case, 1}, &is_rejected);
}

nnpar_status np_repeat_case(np_prober *prober, np_probe_case *probe_case)
{
    bool was_rejected = probe_case->state == NP_CASE_REJECTED;
    bool is_flaky = prober->result->has_transient_failure || prober->size_reduction_count > 0;
    size_t count = !was_rejected ? 1 : is_flaky ? flaky_repeat_count : rejection_repeat_count;
    uint64_t seed = prober->cache.seed;
    nnpar_status status;
    do {
        /* Another seed gives each run a cache entry of its own. */
        prober->cache.seed++;
        status = np_run_case_alone(prober, probe_case);
    } while (status == NNPAR_OK && probe_case->state == NP_CASE_REJECTED && --count > 0);
    prober->cache.seed = seed;
    prober->result->has_transient_failure |= was_rejected && np_is_case_accepted(probe_case);
    return status;
}

np_probe_case *np_find_named_case(const np_prober *prober, const np_case_list *batch)
{
    np_probe_case *named = nullptr;
    for (const char *next = prober->ctx->message;
         prober->hint_score > min_hint_score && (next = strstr(next, CASE_PREFIX)) != nullptr;) {
        char *end;
        next += strlen(CASE_PREFIX);
        size_t index = strtoul(next, &end, 10);
        for (size_t i = 0; end > next && *end == '_' && i < batch->count; i++) {
            named = batch->items[i]->index == index ? batch->items[i] : named;
        }
    }
    return named;
}
