/* Sets up a comparison, and traverses the graph with the reference and isolated runs. */
#include "compare/causes/explain.h"
#include "dumps/sample_entries.h"

#include "backends/scheme_names.h"
#include "compare/coarse_input.h"
#include "compare/pairing/match.h"
#include "compare/snapshots.h"
#include "compare/verdict/inference.h"
#include "core/cancel.h"
#include "core/cleanup.h"
#include "core/sequence.h"
#include "faults/input_transform_record.h"

#include <nnparity/session.h>

#include <math.h>
#include <string.h>

static nnpar_status build_plan(np_comparer *comparer)
{
    nnpar_context *ctx = comparer->ctx;
    const nnpar_graph *graph = comparer->feed->graph;
    uint8_t *usage_flags;
    NP_ARENA_NEW(ctx, &comparer->arena, usage_flags, graph->value_count);
    bool any_layer = false;
    for (size_t i = 0; i < graph->value_count; i++) {
        /* Nothing is fused, and shape arithmetic is redone: the target's shapes may differ. */
        bool dumped = np_is_dumped(comparer, graph->values[i]);
        usage_flags[i] = NP_MATERIALIZE | (dumped && graph->values[i]->producer ? NP_COMPUTE : 0);
        /* A fused layer may be dumped under the name of its first tensor. */
        const nnpar_node *node = graph->values[i]->producer;
        bool is_fused = np_node_type_has_flag(node, NP_FUSIBLE) && node->input_count > 0 &&
                        np_is_dumped(comparer, node->inputs[0]);
        usage_flags[i] |= is_fused ? NP_COMPUTE : 0;
        usage_flags[i] |= (dumped || is_fused) && graph->values[i]->is_output ? NP_KEEP : 0;
        any_layer |= dumped && graph->values[i]->producer;
    }
    if (!any_layer) {
        return np_fail_pairing(comparer);
    }
    comparer->plan.allows_unsupported = true;
    return np_prefix_path(
        ctx, graph->model.path,
        np_plan_build(&comparer->executor, comparer->feed, usage_flags, &comparer->plan));
}

static nnpar_status allocate_state(np_comparer *comparer)
{
    nnpar_context *ctx = comparer->ctx;
    const nnpar_graph *graph = comparer->feed->graph;
    nnpar_comparison *result = comparer->result;
    NP_ALLOCATED(ctx, comparer->executor.buffer_pool, np_buffer_pool_new(ctx));
    NP_NEW(ctx, comparer->reference, graph->value_count);
    NP_NEW(ctx, comparer->isolated, graph->value_count);
    NP_NEW(ctx, comparer->replay, graph->value_count);
    NP_NEW(ctx, comparer->replay_cache, graph->value_count);
    NP_NEW(ctx, comparer->gradients, graph->value_count);
    NP_ARENA_NEW(ctx, &comparer->arena, comparer->states, graph->value_count);
    NP_ARENA_NEW(ctx, &comparer->arena, comparer->step_of_node, graph->node_count);
    NP_ARENA_NEW(ctx, &comparer->arena, comparer->region.steps, graph->node_count);
    NP_ARENA_NEW(ctx, &comparer->arena, comparer->region.visited, graph->node_count);
    NP_ARENA_NEW(ctx, &result->arena, result->layers, comparer->dump->count);
    NP_ARENA_NEW(ctx, &result->arena, result->findings, comparer->dump->count);
    NP_ARENA_NEW(ctx, &result->arena, result->minor_findings, comparer->dump->count);
    if (comparer->dump->path) {
        NP_ALLOCATED(ctx, result->dump_path,
                     np_arena_copy_string(ctx, &result->arena, comparer->dump->path));
    }
    NP_TRY(np_warnings_copy(ctx, &result->warnings, &comparer->feed->warnings));
    return np_warnings_copy(ctx, &result->warnings, &comparer->dump->warnings);
}

static bool is_index_dtype(nnpar_dtype dtype)
{
    return dtype == NNPAR_INT64 || dtype == NNPAR_INT32;
}

static void mark_index_op_inputs(np_comparer *comparer)
{
    const np_plan *plan = &comparer->plan;
    for (size_t index = plan->step_count; index-- > 0;) {
        const np_plan_step *step = &plan->steps[index];
        bool feeds_index_op = false;
        for (size_t i = 0; i < step->write_count; i++) {
            const nnpar_value *write = step->writes[i];
            const np_value_info *info = write ? &plan->analysis.values[write->index] : nullptr;
            feeds_index_op |=
                info && info->origin == NP_FROM_DATA && !np_is_dumped(comparer, write) &&
                (is_index_dtype(info->dtype) || comparer->states[write->index].feeds_index_op);
        }
        for (size_t i = 0; feeds_index_op && i < step->read_count; i++) {
            if (step->reads[i]) {
                comparer->states[step->reads[i]->index].feeds_index_op = true;
            }
        }
    }
}

static void index_steps_and_layouts(np_comparer *comparer)
{
    const np_plan *plan = &comparer->plan;
    for (size_t i = 0; i < plan->step_count; i++) {
        const np_plan_step *step = &plan->steps[i];
        comparer->step_of_node[step->node->index] = i;
        comparer->has_quantize_nodes |=
            step->op && (step->op->flags & NP_QUANTIZES ||
                         np_node_is_op_in_any_layout(step->node, "DynamicQuantizeMatMul"));
    }
    for (size_t item = 0; item < comparer->dump->count; item++) {
        size_t value = comparer->pairing.value_of_item[item];
        np_shape dumped = np_dump_get_entry_shape(&comparer->dump->items[item].entry);
        if (value != NP_NONE && plan->analysis.values[value].origin == NP_FROM_CONSTANTS) {
            comparer->result->constant_count++;
        } else if (value != NP_NONE) {
            np_add_layout_vote(&comparer->votes, &dumped, &plan->analysis.values[value].shape);
        }
    }
}

static bool are_tensors_different(const nnpar_tensor *a, const nnpar_tensor *b)
{
    return a != b && (!np_are_shapes_equal(&a->shape, &b->shape) || a->dtype != b->dtype ||
                      memcmp(a->data, b->data, np_tensor_get_byte_size(a)) != 0);
}

static bool is_reordered(const np_comparer *comparer, const nnpar_value *read)
{
    const nnpar_tensor *reference = comparer->reference[read->index];
    const nnpar_tensor *isolated = comparer->isolated[read->index];
    return comparer->states[read->index].reordered ||
           (is_index_dtype(reference->dtype) && isolated &&
            are_tensors_different(reference, isolated));
}

static nnpar_status run_isolated_step(np_comparer *comparer, size_t index)
{
    const np_plan_step *step = &comparer->plan.steps[index];
    bool same = true;
    bool reordered = false;
    for (size_t i = 0; i < step->read_count; i++) {
        const nnpar_value *read = step->reads[i];
        same &= !read || comparer->isolated[read->index] == comparer->reference[read->index];
        reordered |= read && is_reordered(comparer, read);
    }
    for (size_t i = 0; i < step->write_count; i++) {
        const nnpar_value *write = step->writes[i];
        if (write && !comparer->plan.provided[write->index]) {
            comparer->states[write->index].reordered = reordered;
            comparer->isolated[write->index] =
                same ? nnpar_tensor_retain(comparer->reference[write->index]) : nullptr;
        }
    }
    /* The target's tensors are arbitrary, so a node may reject them. */
    nnpar_status status =
        same ? NNPAR_OK
             : np_plan_run_step(&comparer->executor, &comparer->plan, index, comparer->isolated);
    return np_is_local_failure(status) ? NNPAR_OK : status;
}

static nnpar_status run_step_in_both(np_comparer *comparer, size_t index)
{
    const np_plan_step *step = &comparer->plan.steps[index];
    for (size_t i = 0; i < step->read_count; i++) {
        const nnpar_value *read = step->reads[i];
        if (read && !comparer->reference[read->index]) {
            return np_skip_step(comparer, step, comparer->states[read->index].skip_reason);
        }
    }
    nnpar_status status = step->op ? np_plan_run_step(&comparer->executor, &comparer->plan, index,
                                                      comparer->reference)
                                   : NNPAR_UNSUPPORTED;
    /* After an unsupported node, the reference run also uses the target's tensors. */
    if (status == NNPAR_UNSUPPORTED ||
        (comparer->has_skipped_node && np_is_local_failure(status))) {
        return np_skip_step(comparer, step, nullptr);
    }
    NP_TRY(np_prefix_path(comparer->ctx, comparer->feed->graph->model.path, status));
    return run_isolated_step(comparer, index);
}

static bool has_only_nonfinite_elements(const nnpar_tensor *tensor)
{
    if (!tensor || np_sequence_get_items(tensor) || !np_dtype_is(tensor->dtype, NP_FLOATING)) {
        return false;
    }
    for (size_t i = 0; i < tensor->count; i++) {
        if (isfinite(np_tensor_get_double(tensor, i))) {
            return false;
        }
    }
    return tensor->count > 0;
}

/* A value computed only from NaN may be finite, as after a Relu, but verifies nothing either. */
static void mark_undefined_outputs(np_comparer *comparer, const np_plan_step *step)
{
    const np_value_info *infos = comparer->plan.analysis.values;
    size_t data_count = 0;
    size_t undefined_count = 0;
    for (size_t i = 0; i < step->read_count; i++) {
        const nnpar_value *read = step->reads[i];
        if (read && infos[read->index].origin == NP_FROM_DATA) {
            data_count++;
            undefined_count += comparer->states[read->index].is_undefined;
        }
    }
    for (size_t i = 0; data_count > 0 && i < step->write_count; i++) {
        const nnpar_value *write = step->writes[i];
        if (write && infos[write->index].origin == NP_FROM_DATA &&
            !comparer->plan.provided[write->index]) {
            comparer->states[write->index].is_undefined =
                undefined_count == data_count ||
                has_only_nonfinite_elements(comparer->reference[write->index]);
        }
    }
}

static nnpar_status process_step(np_comparer *comparer, size_t index)
{
    const np_plan *plan = &comparer->plan;
    const np_plan_step *step = &plan->steps[index];
    NP_TRY(run_step_in_both(comparer, index));
    mark_undefined_outputs(comparer, step);
    for (size_t i = 0; i < step->write_count; i++) {
        const nnpar_value *write = step->writes[i];
        NP_TRY(np_poll_cancel(comparer->ctx));
        if (np_is_dumped(comparer, write) && !plan->provided[write->index] &&
            !np_sequence_get_items(comparer->reference[write->index]) &&
            plan->analysis.values[write->index].origin != NP_FROM_CONSTANTS) {
            NP_TRY(np_check_layer(comparer, write));
        }
    }
    np_plan_release(plan, index, comparer->reference);
    np_plan_release(plan, index, comparer->isolated);
    return NNPAR_OK;
}

static nnpar_status traverse_graph(np_comparer *comparer, bool skips_fixed_inputs)
{
    const nnpar_feed *feed = comparer->feed;
    const np_plan *plan = &comparer->plan;
    np_plan_start(plan, feed, comparer->reference);
    np_plan_start(plan, feed, comparer->isolated);
    for (size_t i = 0; i < feed->graph->value_count; i++) {
        comparer->states[i].is_undefined = has_only_nonfinite_elements(feed->tensors[i]);
        if (feed->tensors[i] && np_is_dumped(comparer, feed->graph->values[i]) &&
            !(skips_fixed_inputs && np_find_input_fix(feed->graph, feed->graph->values[i]))) {
            NP_TRY(np_check_layer(comparer, feed->graph->values[i]));
        }
    }
    for (size_t i = 0; i < plan->step_count; i++) {
        NP_TRY(np_report_progress(comparer->ctx, "comparing", i, plan->step_count));
        NP_TRY(process_step(comparer, i));
    }
    return np_report_progress(comparer->ctx, "comparing", plan->step_count, plan->step_count);
}

static void inject_known_faults(np_comparer *comparer, const nnpar_comparison *known)
{
    for (size_t i = 0; known && i < known->finding_count; i++) {
        const np_finding_record *record = &known->findings[i];
        for (size_t k = 0; k < np_count_fault_sites(record); k++) {
            np_fault_site site = np_get_fault_site(record, k);
            np_value_state *state = &comparer->states[site.value->index];
            *(record->at_output_decoding ? &state->output_decoding : &state->hypothesis) =
                site.hypothesis;
            state->is_rounded_input = !record->finding.output->producer &&
                                      record->finding.layer->value != record->finding.output;
            comparer->has_known_causes = true;
        }
    }
}

static bool has_map_file(const nnpar_dump *dump)
{
    for (size_t i = 0; i < dump->names.count; i++) {
        if (dump->names.rows[i].path) {
            return true;
        }
    }
    return false;
}

/* A name map overrides the values, so an error in it is indistinguishable from a fault. */
static nnpar_status warn_mapped_finding(np_comparer *comparer)
{
    nnpar_comparison *result = comparer->result;
    size_t layer_count = has_map_file(comparer->dump) ? result->layer_count : 0;
    for (size_t i = 0; i < layer_count; i++) {
        const nnpar_layer *layer = &result->layers[i].layer;
        size_t item = comparer->pairing.item_of_value[layer->value->index];
        bool is_unexplained = result->layers[i].reason == NP_REASON_CONTRADICTED;
        for (size_t f = 0; f < result->finding_count && layer->state == NNPAR_LAYER_DIVERGES; f++) {
            is_unexplained |=
                result->findings[f].finding.layer == layer && !result->findings[f].finding.proven;
        }
        if (is_unexplained && item != NP_NONE && comparer->pairing.method[item] == NP_BY_MAP) {
            return np_warn(comparer->ctx, &result->warnings,
                           "'%s' was mapped to '%s', and differs for no known cause. An error in "
                           "the name map has the same effect, so compare without it too",
                           layer->dump_name, layer->value->name);
        }
    }
    return NNPAR_OK;
}

/* Without an exact layer, float32 is only an assumption. */
static nnpar_status warn_assumed_precision(np_comparer *comparer)
{
    nnpar_comparison *result = comparer->result;
    const nnpar_finding *first = result->finding_count > 0 ? &result->findings[0].finding : nullptr;
    bool is_assumed = first && !first->proven && result->precision == NNPAR_FLOAT32 &&
                      result->numerics.source == NP_SCHEME_INFERRED && first->layer->isolated &&
                      first->layer->isolated->relative < NP_LARGE_ERROR;
    for (size_t i = 0; i < result->layer_count && is_assumed; i++) {
        const nnpar_layer *layer = &result->layers[i].layer;
        is_assumed = layer->state == NNPAR_LAYER_DIVERGES
                         ? layer->value->is_output
                         : !comparer->states[layer->value->index].is_weighted;
    }
    return is_assumed && comparer->states[first->layer->value->index].is_weighted
               ? np_warn(comparer->ctx, &result->warnings,
                         "the outputs show no number format, so they were tested as float32; if "
                         "the target computes in a lower precision, give --precision")
               : NNPAR_OK;
}

static nnpar_status explain_layer(np_comparer *comparer, np_layer_record *record)
{
    NP_CLEANUP(np_layer_check_clear) np_layer_check check = {};
    NP_TRY(np_open_layer(comparer, record, &check));
    if (record->layer.state != NNPAR_LAYER_DIVERGES) {
        return comparer->region.has_injected_fault && !comparer->has_known_causes
                   ? NNPAR_OK
                   : np_add_minor_finding(comparer, &record->layer);
    }

    return np_explain_layer(&check);
}

/* The layers that stages 3 and 4 tested have their state only now. */
static nnpar_status add_tested_snapshots(np_comparer *comparer)
{
    nnpar_comparison *result = comparer->result;
    for (size_t i = 0; i < result->layer_count && result->snapshots; i++) {
        size_t value = result->layers[i].layer.value->index;
        if (comparer->states[value].is_pending ||
            result->layers[i].layer.state == NNPAR_LAYER_DIVERGES) {
            NP_CLEANUP(np_layer_check_clear) np_layer_check check = {};
            NP_TRY(np_open_layer(comparer, &result->layers[i], &check));
            NP_TRY(np_add_snapshots(&check, comparer->reference[value]));
        }
    }
    return NNPAR_OK;
}

/* Stage 5 turns deviating layers into findings, and changes no layer's state. */
static nnpar_status explain_layers(np_comparer *comparer, const np_layer_record *explained)
{
    nnpar_comparison *result = comparer->result;
    for (size_t i = 0; i < result->layer_count; i++) {
        np_layer_record *record = &result->layers[i];
        np_value_state *state = &comparer->states[record->layer.value->index];
        state->is_rounded_input |= !record->layer.value->producer && state->substituted_layer &&
                                   !state->hypothesis && record->layer.state == NNPAR_LAYER_AGREES;
        if (state->result.deviation.severity != NP_CONSISTENT &&
            record->layer.state != NNPAR_LAYER_UNCHECKED) {
            NP_TRY(record == explained ? NNPAR_OK : explain_layer(comparer, record));
        } else if (state->is_scale_uncertain) { /* a proof may have corrected its operand's scale */
            NP_CLEANUP(np_layer_check_clear) np_layer_check check = {};
            NP_TRY(np_open_layer(comparer, record, &check));
            NP_TRY(np_store_layer_qparams(&check));
        }
        NP_TRY(np_describe_scale(comparer, record));
    }
    np_remove_superseded_findings(result);
    return NNPAR_OK;
}

static nnpar_status run_comparison(np_comparer *comparer, bool keeps_heatmaps,
                                   bool skips_fixed_inputs, const nnpar_comparison *known)
{
    if (keeps_heatmaps) {
        NP_ARENA_NEW(comparer->ctx, &comparer->result->arena, comparer->result->snapshots, 1);
    }
    NP_TRY(allocate_state(comparer));
    inject_known_faults(comparer, known);
    NP_TRY(
        np_pair_by_name(comparer->ctx, comparer->feed->graph, comparer->dump, &comparer->pairing));
    NP_TRY(np_pair_by_value(comparer));
    NP_TRY(build_plan(comparer));
    index_steps_and_layouts(comparer);
    mark_index_op_inputs(comparer);
    NP_TRY(np_infer_layout_after_unsupported(comparer));
    NP_TRY(traverse_graph(comparer, skips_fixed_inputs));
    np_choose_visible_scheme(comparer);
    NP_CLEANUP(np_exact_search_clear) np_exact_search exact = {};
    NP_TRY(np_search_exact_cause(comparer, &exact));
    NP_TRY(np_test_layers(comparer, exact.record != nullptr));
    NP_TRY(np_mark_coarse_input_layers(comparer));
    NP_TRY(add_tested_snapshots(comparer));
    NP_TRY(np_record_exact_cause(comparer, &exact));
    NP_TRY(explain_layers(comparer, exact.record));
    NP_TRY(np_withdraw_unproven_findings(comparer));
    comparer->result->has_faulty_layer = comparer->result->finding_count > 0;
    NP_TRY(np_finalize_verdict(comparer));
    NP_TRY(warn_mapped_finding(comparer));
    NP_TRY(warn_assumed_precision(comparer));
    return np_report_pairing(comparer);
}

static void clear_comparer(np_comparer *comparer)
{
    size_t value_count = comparer->feed->graph->value_count;
    np_tensors_free(comparer->reference, value_count);
    np_tensors_free(comparer->isolated, value_count);
    np_tensors_free(comparer->replay, value_count);
    np_tensors_free(comparer->replay_cache, value_count);
    np_tensors_free(comparer->gradients, value_count);
    np_clear_recent_items(comparer);
    np_replay_memo_free(comparer->memo);
    nnpar_session_free(comparer->reference_session);
    np_plan_clear(&comparer->plan);
    np_buffer_pool_close(comparer->executor.buffer_pool);
    np_arena_clear(&comparer->executor.arena);
    np_arena_clear(&comparer->pairing.arena);
    np_arena_clear(&comparer->arena);
}

static nnpar_status compare_feed(nnpar_context *ctx, const nnpar_feed *feed, nnpar_dump *dump,
                                 const nnpar_compare_options *options,
                                 const nnpar_comparison *known, bool skips_fixed_inputs,
                                 nnpar_comparison **out)
{
    nnpar_compare_options resolved_options;
    NP_TRY(np_import_struct(ctx, &resolved_options, sizeof resolved_options, options));
    NP_REQUIRE(ctx, (unsigned)resolved_options.tier <= NNPAR_TIER_EXACT);
    if (dump->converted) {
        return np_prefix_path(ctx, dump->path,
                              NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                                      "expected a dump, got a converted model; compare it without "
                                      "workers or a runner"));
    }
    NP_TRY(np_require_single_dump(ctx, feed->graph, dump));
    if (!resolved_options.precision) {
        resolved_options.precision = dump->precision;
    }
    resolved_options.allow_missing_outputs |= dump->allows_missing_outputs;
    np_comparer comparer = {ctx, feed, dump, resolved_options,
                            .executor = {ctx, resolved_options.tier}};
    if (resolved_options.precision) {
        NP_TRY(
            np_parse_scheme(ctx, resolved_options.precision, &comparer.declared_scheme, nullptr));
        comparer.numerics.scheme = comparer.declared_scheme;
    }
    comparer.seconds_left = resolved_options.seconds == 0 ? (double)NP_DEFAULT_TIMEOUT_SECONDS
                                                          : resolved_options.seconds;
    comparer.deadline = comparer.seconds_left > 0 ? INFINITY : 0;
    NP_NEW(ctx, comparer.result, 1);
    comparer.result->graph = np_graph_retain(feed->graph);
    comparer.result->tier = resolved_options.tier;
    nnpar_status status =
        run_comparison(&comparer, resolved_options.keep_pictures, skips_fixed_inputs, known);
    clear_comparer(&comparer);
    if (status == NNPAR_OK) {
        *out = comparer.result;
    } else {
        nnpar_comparison_free(comparer.result);
    }
    return status;
}

/* The target may have read an input's text, or the values from before they were rounded to it. */
nnpar_status np_compare_raw_feed(nnpar_context *ctx, const nnpar_feed *feed, nnpar_dump *dump,
                                 const nnpar_compare_options *options,
                                 const nnpar_comparison *known, bool skips_fixed_inputs,
                                 nnpar_comparison **out)
{
    nnpar_feed exact_feed = *feed;
    exact_feed.text_roundings = nullptr;
    NP_AUTO(comparison) *rounded = nullptr;
    NP_AUTO(comparison) *exact = nullptr;
    NP_TRY(compare_feed(ctx, dump->is_from_engine ? &exact_feed : feed, dump, options, known,
                        skips_fixed_inputs, &rounded));
    if (!dump->is_from_engine && np_has_coarse_input(feed) &&
        (rounded->verdict == NNPAR_VERDICT_INCONCLUSIVE || rounded->finding_count > 0)) {
        nnpar_callbacks callbacks = ctx->callbacks;
        ctx->callbacks.log = nullptr;
        nnpar_status status =
            compare_feed(ctx, &exact_feed, dump, options, known, skips_fixed_inputs, &exact);
        ctx->callbacks = callbacks;
        NP_TRY(status == NNPAR_NOTHING_COMPARED ? NNPAR_OK : status);
    }
    *out =
        exact && np_is_exact_input_confirmed(exact, rounded) ? NP_STEAL(exact) : NP_STEAL(rounded);
    return NNPAR_OK;
}
