/* Drives a probe. Given the same results of the engine it makes the same runs, so an interrupted
 * probe resumes by repeating its work on the cached results. */
#include "core/cleanup.h"
#include "core/hash.h"
#include "jobs/converted/run.h"
#include "jobs/probe/prober.h"

constexpr size_t default_max_run_count = 1000;
constexpr size_t initial_max_batch_size = 256;
/* A probe that ends with this many failed runs checks that the engine still works. */
constexpr size_t max_final_consecutive_failures = 3;

/* The first that the engine accepts shows that the runner works, and how the engine rounds. */
static const np_case_template baseline_templates[] = {
    {"Conv x:1,8,12,16 w:16,8,3,3 w:16 kernel_shape=3,3 pads=1,1,1,1", 0, 13},
    {"Conv x:1,8,12,16 w:16,8,3,3 w:16 kernel_shape=3,3 pads=1,1,1,1", 0, 11},
    {"Relu x:1,8,12,16", 0, 13}};

static void clear_prober(np_prober *prober)
{
    np_name_table_clear(&prober->case_keys);
    np_name_table_clear(&prober->generated_operators);
    np_free(prober->rejection_rules.items);
}

/* One case has too few values to tell rounding from a fault, so all share one scheme. */
static nnpar_status infer_precision(np_prober *prober)
{
    np_probe_case *baseline = prober->baseline;
    NP_TRY(np_evaluate_case(prober, baseline, true));
    if (prober->result->precision) {
        return NNPAR_OK;
    }
    if (baseline->state != NP_CASE_MATCHES) {
        return NP_FAIL(prober->ctx, NNPAR_INVALID_ARGUMENT,
                       "the engine's output for a plain %s matches no known precision; check the "
                       "runner, or give the precision, such as fp16 or int8 (fp32 reports the "
                       "difference as a finding)",
                       baseline->model.graph->nodes[0]->op_type);
    }
    NP_ALLOCATED(prober->ctx, prober->result->precision,
                 np_arena_copy_string(prober->ctx, &prober->result->arena,
                                      baseline->model.comparison->numerics.scheme));
    return NNPAR_OK;
}

static nnpar_status run_baseline(np_prober *prober)
{
    const np_case_list *cases = &prober->result->cases;
    for (size_t i = 0; i < NP_COUNT(baseline_templates); i++) {
        np_probe_case *added;
        NP_TRY(np_add_template_case(prober, &baseline_templates[i], &(np_choices){}, &added));
        NP_TRY(added ? np_run_case_alone(prober, added) : NNPAR_OVER_LIMIT);
        if (added->state != NP_CASE_REJECTED) {
            prober->baseline = added;
            return infer_precision(prober);
        }
    }
    np_discard_unverified_failures(prober->engine.cache);
    np_set_message_lines(prober->ctx, cases->items[0]->error_message);
    np_prefix_message(prober->ctx, "the engine cannot run a plain Conv or Relu");
    return NNPAR_CALLBACK_FAILED;
}

static nnpar_status add_cases(np_prober *prober, const nnpar_feed *source)
{
    nnpar_context *ctx = prober->ctx;
    size_t baseline_count = prober->result->cases.count;
    if (!source) {
        NP_TRY(np_generate_cases(prober, nullptr));
    } else {
        NP_AUTO(feed) *feed = nullptr;
        prober->result->model = np_graph_retain(source->graph);
        prober->model_opset = nnpar_graph_opset(source->graph, "");
        NP_TRY(np_copy_feed(ctx, source, &feed));
        NP_TRY(nnpar_feed_synthesize(ctx, feed, 0));
        NP_TRY(np_add_model_cases(prober, feed));
        NP_TRY(prober->options.operator_count == 0 ? np_run_whole_model(prober, feed) : NNPAR_OK);
    }
    if (prober->result->cases.count == baseline_count &&
        (!source || prober->options.operator_count > 0)) {
        return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT, "there is nothing to probe: %s",
                       source ? "no selected node of the model can run alone"
                              : "no generated case has only the selected operators; probe a model "
                                "that has them");
    }
    return NNPAR_OK;
}

static nnpar_status warn_of_undecided_operators(np_prober *prober)
{
    const np_case_list *cases = &prober->result->cases;
    NP_CLEANUP(np_name_table_clear) np_name_table seen_operators = {};
    for (size_t i = 0; i < 2 * cases->count; i++) {
        const np_probe_case *probe_case = cases->items[i % cases->count];
        const char *op_type = probe_case->model.graph->nodes[0]->op_type;
        bool is_undecided = probe_case->state == NP_CASE_UNDECIDED;
        if (probe_case->is_trial || !np_is_single_node_case(probe_case) ||
            is_undecided != (i >= cases->count) ||
            np_name_table_find(&seen_operators, op_type) != NP_NONE) {
            continue;
        }
        NP_TRY(np_name_table_put(prober->ctx, &seen_operators, op_type, 0));
        NP_TRY(is_undecided
                   ? np_warn(prober->ctx, &prober->result->warnings,
                             "no output of %s could be evaluated at this precision", op_type)
                   : NNPAR_OK);
    }
    return NNPAR_OK;
}

static nnpar_status add_warnings(np_prober *prober)
{
    nnpar_probe_result *result = prober->result;
    if (result->summary.untested_case_count > 0) {
        NP_TRY(np_warn(prober->ctx, &result->warnings,
                       "the run limit (%zu) was reached; untested cases: %zu",
                       prober->options.max_run_count, result->summary.untested_case_count));
    }
    if (result->model && prober->options.operator_count > 0) {
        NP_TRY(np_warn(prober->ctx, &result->warnings,
                       "the whole model was not run, since only some operators are probed"));
    }
    if (result->has_batch_mismatch) {
        NP_TRY(np_warn(prober->ctx, &result->warnings,
                       "some cases were wrong in a model with other cases, and correct alone: the "
                       "engine may be nondeterministic or reuse buffers wrongly, or the runner may "
                       "mix up the inputs or outputs"));
    }
    if (result->has_transient_failure) {
        NP_TRY(np_warn(prober->ctx, &result->warnings,
                       "the runner failed on a model, and then ran it; if that was a timeout, "
                       "increase it"));
    }
    return warn_of_undecided_operators(prober);
}

static void summarize_cases(nnpar_probe_result *result, bool ran_whole_model)
{
    nnpar_probe_summary *summary = &result->summary;
    const nnpar_comparison *comparison = result->model_comparison;
    for (size_t i = 0; i < result->cases.count; i++) {
        const np_probe_case *probe_case = result->cases.items[i];
        if (!probe_case->is_trial) {
            summary->case_count++;
            summary->untested_case_count += probe_case->state == NP_CASE_UNTESTED;
            result->undecided_case_count += probe_case->state == NP_CASE_UNDECIDED;
        }
    }
    summary->is_model_miscomputed = comparison && comparison->verdict == NNPAR_VERDICT_DIVERGED;
    bool is_model_evaluated = ran_whole_model
                                  ? comparison && comparison->verdict != NNPAR_VERDICT_INCONCLUSIVE
                                  : result->skipped_node_count == 0;
    summary->is_conclusive = summary->untested_case_count == 0 && !result->has_batch_mismatch &&
                             2 * result->undecided_case_count < summary->case_count &&
                             is_model_evaluated;
}

static nnpar_status publish_result(np_prober *prober)
{
    nnpar_probe_result *result = prober->result;
    const nnpar_probe_finding **findings;
    summarize_cases(result, result->model && prober->options.operator_count == 0);
    NP_TRY(add_warnings(prober));
    NP_ARENA_NEW(prober->ctx, &result->arena, findings, result->record_count);
    for (size_t i = 0; i < result->record_count; i++) {
        findings[i] = &result->records[i].finding;
    }
    result->summary.size = sizeof result->summary;
    result->summary.findings = findings;
    result->summary.finding_count = result->record_count;
    result->summary.run_count = prober->engine.run_count;
    result->summary.is_model_rejected = result->rejection.error_message != nullptr;
    result->summary.accepted_model = result->rejection.accepted_graph;
    result->resumed_run_count = prober->cache.hit_count;
    NP_TRY(np_format_learned_profile(prober->ctx, result));
    return np_report_probe_progress(prober, "probing", 1, 1);
}

static nnpar_status check_operators(const np_prober *prober)
{
    NP_REQUIRE(prober->ctx, prober->options.operators || prober->options.operator_count == 0);
    for (size_t i = 0; i < prober->options.operator_count; i++) {
        NP_REQUIRE(prober->ctx, prober->options.operators[i]);
        NP_TRY(np_check_operator(prober->ctx, prober->options.operators[i]));
    }
    return NNPAR_OK;
}

static nnpar_status run_stages(np_prober *prober, const nnpar_feed *feed)
{
    const np_case_list *cases = &prober->result->cases;
    NP_TRY(check_operators(prober));
    NP_TRY(run_baseline(prober));
    size_t baseline_count = cases->count;
    NP_TRY(add_cases(prober, feed));
    NP_TRY(baseline_count > 1 ? np_learn_rejection(prober, cases->items[0]) : NNPAR_OK);
    NP_TRY(np_explore_cases(prober));
    NP_TRY(np_learn_mismatches(prober));
    NP_TRY(prober->consecutive_failures >= max_final_consecutive_failures
               ? np_require_working_engine(prober)
               : NNPAR_OK);
    NP_TRY(np_record_rejections(prober));
    NP_TRY(np_describe_findings(prober));
    NP_TRY(np_test_workarounds(prober));
    return publish_result(prober);
}

nnpar_status np_run_probe(nnpar_context *ctx, const nnpar_feed *feed, const nnpar_runner *runner,
                          const nnpar_probe_options *options, const char *cache_directory,
                          nnpar_probe_result **out)
{
    NP_CLEANUP(clear_prober)
    np_prober prober = {ctx,
                        *options,
                        {ctx, *runner},
                        .callbacks = ctx->callbacks,
                        .max_batch_size = initial_max_batch_size,
                        .batch_size_ceiling = initial_max_batch_size};
    const char *name = runner->name ? runner->name : "";
    NP_NEW(ctx, *out, 1);
    prober.result = *out;
    prober.options.max_run_count =
        options->max_run_count > 0 ? options->max_run_count : default_max_run_count;
    prober.cache = (np_run_cache){cache_directory, np_hash_bytes(NP_HASH_SEED, name, strlen(name))};
    prober.engine.cache = cache_directory ? &prober.cache : nullptr;
    NP_ALLOCATED(ctx, (*out)->runner_name, np_arena_copy_string(ctx, &(*out)->arena, name));
    if (runner->engine) {
        NP_ALLOCATED(ctx, (*out)->engine,
                     np_arena_copy_string(ctx, &(*out)->arena, runner->engine));
    }
    if (options->precision) {
        NP_ALLOCATED(ctx, (*out)->precision,
                     np_arena_copy_string(ctx, &(*out)->arena, options->precision));
    }
    ctx->callbacks.progress = nullptr;
    nnpar_status status = run_stages(&prober, feed);
    ctx->callbacks = prober.callbacks;
    return status;
}

void nnpar_probe_result_free(nnpar_probe_result *result)
{
    if (!result) {
        return;
    }
    for (size_t i = 0; i < result->cases.count; i++) {
        np_free_case(result->cases.items[i]);
    }
    for (size_t i = 0; i < result->record_count; i++) {
        np_free(result->records[i].rules.items);
    }
    np_clear_case_list(&result->cases);
    np_free(result->records);
    np_clear_rejection(&result->rejection);
    nnpar_comparison_free(result->model_comparison);
    nnpar_graph_free(result->model);
    np_warnings_clear(&result->warnings);
    np_arena_clear(&result->arena);
    np_free(result);
}

const nnpar_probe_summary *nnpar_probe_result_get_summary(const nnpar_probe_result *result)
{
    return &result->summary;
}
