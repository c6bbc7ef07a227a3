/* Runs a graph on a feed, reusing the plan while the input shapes and dtypes are unchanged. */
#include "exec/session.h"

#include "core/cleanup.h"
#include "core/sequence.h"

static nnpar_status select_results(nnpar_context *ctx, nnpar_session *session)
{
    const nnpar_graph *graph = session->graph;
    const nnpar_session_options *options = &session->options;
    size_t count = options->result_count > 0 ? options->result_count : graph->output_count;
    NP_REQUIRE(ctx, options->results || options->result_count == 0);
    NP_ARENA_NEW(ctx, &session->arena, session->results, count);
    for (size_t i = 0; i < count; i++) {
        const nnpar_value *value = options->result_count > 0
                                       ? nnpar_graph_find_value(graph, options->results[i])
                                       : graph->outputs[i].value;
        if (!value) {
            return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                           "the model has no tensor named '%s'; `results` must contain tensor "
                           "names of the graph",
                           options->results[i] ? options->results[i] : "");
        }
        if (session->usage_flags[value->index] == 0) {
            session->results[session->result_count++] = value;
        }
        session->usage_flags[value->index] = NP_COMPUTE | NP_KEEP;
    }
    session->options.results = nullptr;
    return count > 0 ? NNPAR_OK
                     : NP_FAIL(ctx, NNPAR_MALFORMED,
                               "the model has no outputs; expected at least 1 graph output or a "
                               "name in `results`");
}

static nnpar_status init_session(nnpar_context *ctx, nnpar_session *session,
                                 const nnpar_session_options *options)
{
    size_t value_count = session->graph->value_count;
    NP_TRY(np_import_struct(ctx, &session->options, sizeof session->options, options));
    NP_REQUIRE(ctx, (unsigned)session->options.tier <= NNPAR_TIER_EXACT);
    session->executor.tier = session->options.tier;
    NP_ALLOCATED(ctx, session->executor.buffer_pool, np_buffer_pool_new(ctx));
    NP_NEW(ctx, session->values, value_count);
    NP_ARENA_NEW(ctx, &session->arena, session->usage_flags, value_count);
    NP_ARENA_NEW(ctx, &session->arena, session->observed, value_count);
    NP_ARENA_NEW(ctx, &session->arena, session->fed, value_count);
    return select_results(ctx, session);
}

nnpar_status nnpar_session_new(nnpar_context *ctx, const nnpar_graph *graph,
                               const nnpar_session_options *options, nnpar_session **out)
{
    NP_BEGIN(ctx, out, graph);
    NP_AUTO(session) *session = nullptr;
    NP_NEW(ctx, session, 1);
    session->graph = np_graph_retain(graph);
    NP_TRY(np_prefix_path(ctx, graph->model.path, init_session(ctx, session, options)));
    *out = NP_STEAL(session);
    return NNPAR_OK;
}

void nnpar_session_free(nnpar_session *session)
{
    if (!session) {
        return;
    }
    np_tensors_free(session->values, session->graph->value_count);
    np_plan_clear(&session->plan);
    np_buffer_pool_close(session->executor.buffer_pool);
    np_arena_clear(&session->executor.arena);
    np_arena_clear(&session->arena);
    np_warnings_clear(&session->warnings);
    nnpar_graph_free(session->graph);
    np_free(session);
}

static bool can_reuse_plan(const nnpar_session *session, const nnpar_feed *feed)
{
    bool matches = session->planned;
    for (size_t i = 0; matches && i < session->graph->value_count; i++) {
        const nnpar_tensor *tensor = feed->tensors[i];
        const np_value_info *planned = &session->plan.analysis.values[i];
        matches = tensor ? session->fed[i] && tensor->nominal == planned->dtype &&
                               np_are_shapes_equal(&tensor->shape, &planned->shape)
                         : !session->fed[i];
    }
    return matches;
}

static nnpar_status rebuild_plan(nnpar_session *session, const nnpar_feed *feed)
{
    const nnpar_session_options *options = &session->options;
    session->planned = false;
    np_plan_clear(&session->plan);
    for (size_t i = 0; i < session->graph->value_count; i++) {
        const nnpar_value *value = session->graph->values[i];
        session->fed[i] = feed->tensors[i];
        session->observed[i] = options->observe && value->producer && !session->fed[i] &&
                               (!options->wants || options->wants(options->user, value));
        session->usage_flags[i] = (uint8_t)((session->usage_flags[i] & ~NP_MATERIALIZE) |
                                            (session->observed[i] ? NP_MATERIALIZE : 0));
    }
    NP_TRY(np_plan_build(&session->executor, feed, session->usage_flags, &session->plan));
    session->planned = true;
    return NNPAR_OK;
}

/* The caller receives tensors in the declared dtype, not the compute dtype. */
static nnpar_status convert_to_declared_dtype(nnpar_session *session, const nnpar_value *value,
                                              nnpar_tensor **out)
{
    const nnpar_tensor *tensor = session->values[value->index];
    if (np_sequence_get_items(tensor)) {
        return NP_FAIL(
            session->executor.ctx, NNPAR_UNSUPPORTED,
            "'%s' is a sequence, expected a tensor; export the model with tensors as its outputs",
            value->name);
    }
    return np_tensor_convert(session->executor.ctx, session->executor.buffer_pool, tensor,
                             tensor->nominal, out);
}

static nnpar_status notify_observer(nnpar_session *session, const nnpar_value *value)
{
    if (!value || !session->observed[value->index] ||
        np_sequence_get_items(session->values[value->index]) ||
        session->plan.analysis.values[value->index].origin == NP_FROM_CONSTANTS) {
        return NNPAR_OK;
    }
    nnpar_context *ctx = session->executor.ctx;
    NP_AUTO(tensor) *tensor = nullptr;
    NP_TRY(convert_to_declared_dtype(session, value, &tensor));
    /* A failing nested call overwrites this message. */
    np_set_message(ctx, "session callback `observe` failed: returned nonzero, expected 0");
    int return_code = session->options.observe(session->options.user, value, tensor);
    return return_code == 0 ? NNPAR_OK : NNPAR_CALLBACK_FAILED;
}

static nnpar_status run_steps(nnpar_session *session, const nnpar_feed *feed)
{
    const np_plan *plan = &session->plan;
    np_plan_start(plan, feed, session->values);
    for (size_t i = 0; i < plan->step_count; i++) {
        NP_TRY(np_report_progress(session->executor.ctx, "running", i, plan->step_count));
        NP_TRY(np_plan_run_step(&session->executor, plan, i, session->values));
        for (size_t w = 0; w < plan->steps[i].write_count; w++) {
            NP_TRY(notify_observer(session, plan->steps[i].writes[w]));
        }
        np_plan_release(plan, i, session->values);
    }
    for (size_t i = 0; i < session->result_count; i++) {
        nnpar_tensor *result;
        NP_TRY(convert_to_declared_dtype(session, session->results[i], &result));
        np_tensor_replace(&session->values[session->results[i]->index], result);
    }
    return np_report_progress(session->executor.ctx, "running", plan->step_count, plan->step_count);
}

nnpar_status nnpar_session_run(nnpar_context *ctx, nnpar_session *session, const nnpar_feed *feed)
{
    NP_REQUIRE(ctx, session && feed);
    if (feed->graph != session->graph) {
        return NP_FAIL(
            ctx, NNPAR_INVALID_ARGUMENT,
            "feed was created for a different graph than session, expected the same graph; create "
            "a new feed, or map the feed across a pass with nnpar_feed_carry()");
    }
    session->executor.ctx = ctx;
    session->succeeded = false;
    np_warnings_clear(&session->warnings);
    NP_TRY(np_warnings_copy(ctx, &session->warnings, &feed->warnings));
    nnpar_status status = can_reuse_plan(session, feed) ? NNPAR_OK : rebuild_plan(session, feed);
    if (status == NNPAR_OK) {
        status = run_steps(session, feed);
    }
    session->succeeded = status == NNPAR_OK;
    return status == NNPAR_CALLBACK_FAILED
               ? status
               : np_prefix_path(ctx, session->graph->model.path, status);
}

const nnpar_tensor *nnpar_session_result(const nnpar_session *session, const char *name)
{
    const nnpar_value *value = nnpar_graph_find_value(session->graph, name);
    return session->succeeded && value && session->usage_flags[value->index] & NP_KEEP
               ? session->values[value->index]
               : nullptr;
}
