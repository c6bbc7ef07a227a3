/* Replays the current region incrementally, starting at the node that a hypothesis changes. */
#include "compare/replay/replay_cache.h"

#include "core/cleanup.h"
#include "faults/backward.h"
#include "kernels/elementwise.h"

#include <math.h>

static const np_plan_step *get_region_step(const np_comparer *comparer, size_t index)
{
    return &comparer->plan.steps[comparer->region.steps[index]];
}

static nnpar_status cache_step_inputs(np_comparer *comparer, const np_plan_step *step)
{
    for (size_t i = 0; i < step->read_count; i++) {
        const nnpar_value *read = step->reads[i];
        if (read && !comparer->replay_cache[read->index]) {
            NP_TRY(np_region_get_input(comparer, read, &comparer->replay_cache[read->index]));
        }
    }
    return NNPAR_OK;
}

/* While the scope lasts, the executor allocates from a bulk pool. */
typedef struct {
    np_executor *executor;
    np_buffer_pool *previous;
} bulk_scope;

static nnpar_status begin_bulk_scope(np_executor *executor, bulk_scope *scope)
{
    np_buffer_pool *pool;
    NP_ALLOCATED(executor->ctx, pool,
                 np_buffer_pool_new_bulk(executor->ctx, executor->buffer_pool));
    *scope = (bulk_scope){executor, executor->buffer_pool};
    executor->buffer_pool = pool;
    return NNPAR_OK;
}

static void end_bulk_scope(const bulk_scope *scope)
{
    if (scope->executor) {
        np_buffer_pool_close(scope->executor->buffer_pool);
        scope->executor->buffer_pool = scope->previous;
    }
}

nnpar_status np_replay_cache_fill(np_comparer *comparer)
{
    NP_CLEANUP(end_bulk_scope) bulk_scope scope = {};
    NP_TRY(begin_bulk_scope(&comparer->executor, &scope));
    for (size_t i = 0; i < comparer->region.step_count; i++) {
        NP_TRY(cache_step_inputs(comparer, get_region_step(comparer, i)));
        nnpar_status status = np_region_run_step(comparer, comparer->region.steps[i], nullptr,
                                                 comparer->replay_cache);
        NP_TRY(np_is_local_failure(status) ? NNPAR_OK : status);
    }
    return NNPAR_OK;
}

void np_replay_cache_clear(np_comparer *comparer)
{
    np_region_release_tensors(comparer, comparer->replay_cache);
    np_region_release_tensors(comparer, comparer->gradients);
}

/* Loads `value` into `tensors` if it is cached, dumped or provided, and else marks its step. */
static nnpar_status load_or_mark(np_comparer *comparer, const nnpar_value *value,
                                 nnpar_tensor **tensors, bool *is_needed)
{
    if (!value || tensors[value->index]) {
        return NNPAR_OK;
    }
    tensors[value->index] = nnpar_tensor_retain(comparer->replay_cache[value->index]);
    NP_TRY(tensors[value->index] ? NNPAR_OK
                                 : np_region_get_input(comparer, value, &tensors[value->index]));
    if (!tensors[value->index] && value->producer &&
        comparer->plan.needed[value->producer->index]) {
        is_needed[comparer->step_of_node[value->producer->index]] = true;
    }
    return NNPAR_OK;
}

static nnpar_status compute_from_dump(np_comparer *comparer, const nnpar_value *value,
                                      nnpar_tensor **tensors)
{
    const np_plan *plan = &comparer->plan;
    NP_AUTO_FREE bool *is_needed = nullptr;
    NP_NEW(comparer->ctx, is_needed, plan->step_count);
    NP_TRY(load_or_mark(comparer, value, tensors, is_needed));
    for (size_t i = plan->step_count; i-- > 0;) {
        if (is_needed[i] && !plan->steps[i].op) {
            return NNPAR_OK;
        }
        for (size_t k = 0; is_needed[i] && k < plan->steps[i].read_count; k++) {
            NP_TRY(load_or_mark(comparer, plan->steps[i].reads[k], tensors, is_needed));
        }
    }
    for (size_t i = 0; i < plan->step_count; i++) {
        NP_TRY(is_needed[i] ? np_region_run_step(comparer, i, nullptr, tensors) : NNPAR_OK);
    }
    return NNPAR_OK;
}

nnpar_status np_get_target_tensor(np_comparer *comparer, const nnpar_value *value,
                                  nnpar_tensor *const *values, nnpar_tensor **out)
{
    *out =
        nnpar_tensor_retain(values && values[value->index] ? values[value->index]
                                                           : comparer->replay_cache[value->index]);
    if (*out) {
        return NNPAR_OK;
    }
    size_t value_count = comparer->feed->graph->value_count;
    nnpar_tensor **tensors;
    NP_NEW(comparer->ctx, tensors, value_count);
    nnpar_status status = compute_from_dump(comparer, value, tensors);
    *out = status == NNPAR_OK ? nnpar_tensor_retain(tensors[value->index]) : nullptr;
    np_tensors_free(tensors, value_count);
    return np_is_local_failure(status) ? NNPAR_OK : status;
}

static bool is_changed(const np_comparer *comparer, const nnpar_value *value)
{
    const nnpar_tensor *replayed = value ? comparer->replay[value->index] : nullptr;
    return replayed && replayed != comparer->replay_cache[value->index];
}

static nnpar_status rerun_step(np_comparer *comparer, size_t index,
                               const np_fault_hypothesis *hypothesis)
{
    const np_plan_step *step = &comparer->plan.steps[index];
    for (size_t i = 0; i < step->read_count; i++) {
        const nnpar_value *read = step->reads[i];
        if (read && !comparer->replay[read->index]) {
            comparer->replay[read->index] =
                nnpar_tensor_retain(comparer->replay_cache[read->index]);
        }
    }
    NP_TRY(np_report_progress(comparer->ctx, nullptr, 0, 0));
    return np_region_run_step(comparer, index, hypothesis, comparer->replay);
}

static nnpar_status run_site(np_comparer *comparer, const np_cause_candidate *candidate)
{
    const nnpar_value *site = candidate->site;
    if (candidate->site_kind == NP_AT_NODE) {
        return rerun_step(comparer, comparer->step_of_node[site->producer->index],
                          &candidate->hypothesis);
    }
    bool is_fed =
        candidate->site_kind == NP_AT_INPUT && !comparer->states[site->index].substituted_layer;
    const nnpar_tensor *x =
        is_fed ? comparer->feed->tensors[site->index] : comparer->replay_cache[site->index];
    return x ? np_apply_hypothesis_to_tensor(&comparer->executor, &candidate->hypothesis, x,
                                             &comparer->replay[site->index])
             : NNPAR_OK;
}

static nnpar_status run_downstream(np_comparer *comparer, const np_cause_candidate *candidate)
{
    const np_region *region = &comparer->region;
    size_t next_site = 1;
    for (size_t i = 0; i < region->step_count && candidate->site_kind != NP_AT_OUTPUT_DECODING;
         i++) {
        const np_plan_step *step = get_region_step(comparer, i);
        const np_fault_hypothesis *hypothesis = nullptr;
        if (next_site < np_count_candidate_sites(candidate) &&
            candidate->repetition->nodes[next_site] == step->node) {
            hypothesis = &candidate->repetition->hypotheses[next_site++];
        }
        bool reached = hypothesis != nullptr;
        for (size_t r = 0; r < step->read_count; r++) {
            reached |= is_changed(comparer, step->reads[r]);
        }
        NP_TRY(reached ? rerun_step(comparer, region->steps[i], hypothesis) : NNPAR_OK);
        if (reached && i + 1 < region->step_count) {
            np_plan_release(&comparer->plan, region->steps[i], comparer->replay);
        }
    }
    return NNPAR_OK;
}

static nnpar_status take_result(np_comparer *comparer, const nnpar_value *value,
                                nnpar_status status, nnpar_tensor **out)
{
    *out = status == NNPAR_OK ? nnpar_tensor_retain(comparer->replay[value->index]) : nullptr;
    np_tensor_replace(&comparer->replay[value->index], nullptr);
    np_region_release_tensors(comparer, comparer->replay);
    return np_is_local_failure(status) ? NNPAR_OK : status;
}

nnpar_status np_replay_site(np_comparer *comparer, const np_cause_candidate *candidate,
                            nnpar_tensor **out)
{
    const nnpar_value *site = candidate->site;
    nnpar_status status = run_site(comparer, candidate);
    *out = status == NNPAR_OK ? nnpar_tensor_retain(comparer->replay[site->index]) : nullptr;
    np_tensor_replace(&comparer->replay[site->index], nullptr);
    /* Releasing the whole region here would make the ranking quadratic in its length. */
    if (candidate->site_kind == NP_AT_NODE) {
        const np_plan_step *step =
            &comparer->plan.steps[comparer->step_of_node[site->producer->index]];
        for (size_t i = 0; i < step->read_count + step->write_count; i++) {
            const nnpar_value *value =
                i < step->read_count ? step->reads[i] : step->writes[i - step->read_count];
            np_tensor_replace(&comparer->replay[(value ? value : site)->index], nullptr);
        }
    }
    return np_is_local_failure(status) ? NNPAR_OK : status;
}

nnpar_status np_replay_hypothesis(np_comparer *comparer, const np_cause_candidate *candidate,
                                  const nnpar_value *value, nnpar_tensor **out)
{
    nnpar_status status = run_site(comparer, candidate);
    return take_result(comparer, value,
                       status == NNPAR_OK ? run_downstream(comparer, candidate) : status, out);
}

static nnpar_status return_override(np_patched_call *attempt)
{
    attempt->call.y[0] = nnpar_tensor_retain(attempt->hypothesis->settings);
    return NNPAR_OK;
}

nnpar_status np_replay_candidate_with_tensor(np_comparer *comparer,
                                             const np_cause_candidate *candidate,
                                             const nnpar_tensor *replacement,
                                             const nnpar_value *value, nnpar_tensor **out)
{
    np_cause_candidate override = {candidate->site->producer ? NP_AT_NODE : NP_AT_INPUT,
                                   candidate->site,
                                   {.run = return_override, .settings = replacement},
                                   .repetition = candidate->repetition};
    return np_replay_hypothesis(comparer, &override, value, out);
}

nnpar_status np_replay_with_tensor(np_comparer *comparer, const nnpar_value *site,
                                   const nnpar_tensor *replacement, const nnpar_value *value,
                                   nnpar_tensor **out)
{
    return np_replay_candidate_with_tensor(comparer, &(np_cause_candidate){.site = site},
                                           replacement, value, out);
}

/* Takes ownership of `addend`. */
static nnpar_status add_gradient(np_comparer *comparer, const nnpar_value *value,
                                 nnpar_tensor *addend)
{
    nnpar_tensor **slot = &comparer->gradients[value->index];
    if (!*slot || !addend) {
        *slot = *slot ? *slot : addend;
        return NNPAR_OK;
    }
    nnpar_tensor *sum;
    nnpar_status status = np_tensor_new(comparer->ctx, comparer->executor.buffer_pool,
                                        NNPAR_FLOAT32, &addend->shape, &sum);
    if (status == NNPAR_OK) {
        np_map_binary(comparer->ctx, NNPAR_TIER_FAST, &np_addition, *slot, addend, sum);
        np_tensor_replace(slot, sum);
    }
    nnpar_tensor_free(addend);
    return status;
}

static nnpar_status backpropagate_step(np_comparer *comparer, const np_plan_step *step,
                                       size_t output)
{
    const nnpar_value *write = step->writes[output];
    for (size_t i = 0; write && comparer->gradients[write->index] && i < step->node->input_count;
         i++) {
        const nnpar_value *read = step->reads[i];
        const nnpar_tensor *x = read ? comparer->replay_cache[read->index] : nullptr;
        if (!x || x->dtype != NNPAR_FLOAT32 || comparer->states[read->index].substituted_layer ||
            comparer->plan.analysis.values[read->index].origin != NP_FROM_DATA) {
            continue;
        }
        np_call call;
        nnpar_tensor *dx;
        NP_TRY(np_call_begin_with_tensors(&comparer->executor, step->node, step->op,
                                          comparer->replay_cache, &call));
        NP_TRY(np_call_prepare(&call));
        NP_TRY(np_backpropagate_gradient(&call, output, comparer->replay_cache[write->index],
                                         comparer->gradients[write->index], i, &dx));
        NP_TRY(add_gradient(comparer, read, dx));
    }
    return NNPAR_OK;
}

static double get_finite_residual(double dumped, double recomputed)
{
    return isfinite(dumped - recomputed) ? dumped - recomputed : 0;
}

nnpar_status np_backpropagate_residual(np_layer_check *check, const bool *is_kept)
{
    np_comparer *comparer = check->comparer;
    nnpar_tensor **residual = &comparer->gradients[check->value->index];
    if (!check->shape_matches || check->recomputed->dtype != NNPAR_FLOAT32 ||
        !comparer->replay_cache[check->value->index]) {
        return NNPAR_OK;
    }
    NP_TRY(np_tensor_new(comparer->ctx, comparer->executor.buffer_pool, NNPAR_FLOAT32,
                         &check->dumped->shape, residual));
    np_map_binary(comparer->ctx, NNPAR_TIER_EXACT, &(np_binary){get_finite_residual}, check->dumped,
                  check->recomputed, *residual);
    NP_CLEANUP(end_bulk_scope) bulk_scope scope = {};
    NP_TRY(begin_bulk_scope(&comparer->executor, &scope));
    for (size_t i = comparer->region.step_count; i-- > 0;) {
        const np_plan_step *step = get_region_step(comparer, i);
        for (size_t output = 0; output < step->write_count; output++) {
            nnpar_status status = backpropagate_step(comparer, step, output);
            NP_TRY(np_is_local_failure(status) ? NNPAR_OK : status);
            const nnpar_value *write = step->writes[output];
            if (is_kept && write && !is_kept[write->index]) {
                np_tensor_replace(&comparer->gradients[write->index], nullptr);
            }
        }
    }
    return NNPAR_OK;
}
