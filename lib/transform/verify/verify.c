/* Selects the verification samples and aggregates their trial results. */
#include "transform/verify/verify.h"

#include "transform/edit/tensor_mapping.h"
#include "transform/verify/equivalence_run.h"

#include <math.h>

static constexpr size_t default_trial_count = 4;
/* Applies until `min_data_shape_count` distinct data-dependent shapes have occurred. */
static constexpr size_t max_trial_count = 12;
static constexpr size_t min_data_shape_count = 3;
/* Further sizes are tried only if the model rejects these. */
static constexpr size_t default_size_count = 5;

typedef struct {
    nnpar_context *ctx;
    const np_verify_request *request;
    np_verification *result;
    np_trial trial;
    size_t *zero_trial_counts; /* indexed by output */
    size_t accepted_sizes[NP_SIZE_COUNT];
    uint64_t seen_shape_hashes[max_trial_count + default_size_count];
    uint64_t attempt_count;
    const char *skip_reason;
    const char *rejection_reason;
} verifier;

static void accumulate_output_result(verifier *v, size_t index)
{
    const np_output_trial *output_trial = &v->trial.outputs[index];
    nnpar_output_difference *total = &v->result->outputs[index];
    if (output_trial->outcome < NP_MATCHES) {
        return;
    }
    total->trials++;
    total->tipped += output_trial->outcome == NP_FLIPPED;
    v->zero_trial_counts[index] += output_trial->difference.is_zero;
    if (output_trial->outcome == NP_FLIPPED) {
        total->tipped_relative = fmax(total->tipped_relative, output_trial->difference.relative);
    } else {
        total->max_abs = fmax(total->max_abs, output_trial->difference.max_abs);
        total->relative = fmax(total->relative, output_trial->difference.relative);
    }
    total->equivalence =
        output_trial->outcome == NP_DIFFERS ? NNPAR_NOT_EQUIVALENT : NNPAR_EQUIVALENT;
}

static void count_data_shapes(verifier *v)
{
    size_t *count = &v->result->data_shape_count;
    bool is_new = v->trial.data_shape_hash != 0 && *count < NP_COUNT(v->seen_shape_hashes);
    for (size_t i = 0; i < *count; i++) {
        is_new = is_new && v->seen_shape_hashes[i] != v->trial.data_shape_hash;
    }
    if (is_new) {
        v->seen_shape_hashes[(*count)++] = v->trial.data_shape_hash;
    }
}

static nnpar_status save_first_reason(verifier *v, const char **destination)
{
    if (!*destination && v->trial.reason[0]) {
        NP_ALLOCATED(v->ctx, *destination,
                     np_arena_copy_string(v->ctx, &v->result->arena, v->trial.reason));
    }
    return NNPAR_OK;
}

static nnpar_status try_sample(verifier *v, np_sample sample)
{
    np_verification *result = v->result;
    sample.seed = v->attempt_count++;
    NP_TRY(np_run_trial(v->ctx, v->request, &sample, &v->trial));
    if (v->trial.is_rejected) {
        return save_first_reason(v, &v->rejection_reason);
    }
    result->trial_count++;
    result->inner_count = NP_MAX(result->inner_count, v->trial.inner_count);
    for (size_t i = 0; i < result->output_count; i++) {
        accumulate_output_result(v, i);
    }
    count_data_shapes(v);
    result->equivalence = v->trial.differs ? NNPAR_NOT_EQUIVALENT : NNPAR_EQUIVALENT;
    return save_first_reason(v, v->trial.differs ? &result->reason : &v->skip_reason);
}

/* A rejection may be caused by the value range or the sizes, so retry with range 0. */
static nnpar_status try_sizes(verifier *v, size_t sizes)
{
    size_t range = v->result->trial_count % NP_RANGE_COUNT;
    NP_TRY(try_sample(v, (np_sample){.sizes = sizes, .range = range}));
    return v->trial.is_rejected && range != 0 ? try_sample(v, (np_sample){.sizes = sizes})
                                              : NNPAR_OK;
}

static bool has_tensors(const nnpar_feed *feed)
{
    bool any = false;
    for (size_t i = 0; feed && i < feed->graph->input_count; i++) {
        any = any || feed->tensors[feed->graph->inputs[i]->index];
    }
    return any;
}

static bool has_dynamic_inputs(const nnpar_graph *graph)
{
    bool any = false;
    for (size_t i = 0; i < graph->input_count; i++) {
        any = any || !np_shape_is_known(&graph->inputs[i]->declared->shape);
    }
    return any;
}

static bool has_mismatch(const verifier *v)
{
    return v->result->equivalence == NNPAR_NOT_EQUIVALENT;
}

static nnpar_status try_user_input(verifier *v)
{
    NP_TRY(try_sample(v, (np_sample){.is_user_input = true}));
    if (v->trial.is_rejected) {
        return NP_FAIL(v->ctx, NNPAR_INVALID_ARGUMENT,
                       "the original model can't be run on the given input: %s", v->trial.reason);
    }
    v->result->used_feed = true;
    v->accepted_sizes[v->result->size_count++] = NP_USER_SIZES;
    return NNPAR_OK;
}

static nnpar_status find_accepted_sizes(verifier *v)
{
    size_t *count = &v->result->size_count;
    for (size_t sizes = NP_USER_SIZES + 1; sizes < NP_SIZE_COUNT && !has_mismatch(v); sizes++) {
        if (*count > 0 &&
            (sizes >= default_size_count || !has_dynamic_inputs(v->request->derived))) {
            break;
        }
        NP_TRY(try_sizes(v, sizes));
        if (!v->trial.is_rejected) {
            v->accepted_sizes[(*count)++] = sizes;
        }
    }
    return NNPAR_OK;
}

static bool needs_more_trials(const verifier *v)
{
    const np_verification *result = v->result;
    bool lacks_shape_variety =
        result->data_shape_count > 0 && result->data_shape_count < min_data_shape_count;
    return !has_mismatch(v) && result->size_count > 0 &&
           result->trial_count < (lacks_shape_variety ? max_trial_count : default_trial_count);
}

static nnpar_status warn_about_coverage(verifier *v)
{
    np_verification *result = v->result;
    for (size_t i = 0; i < result->output_count; i++) {
        const nnpar_output_difference *output = &result->outputs[i];
        if (output->trials > 0 && v->zero_trial_counts[i] == output->trials) {
            return np_warn(v->ctx, &result->warnings,
                           "the output '%s' was empty, 0 or not finite on every input, so the "
                           "layers before it were compared too; a real sample would check more",
                           output->name);
        }
    }
    return result->data_shape_count != 1
               ? NNPAR_OK
               : np_warn(v->ctx, &result->warnings,
                         "the data-dependent shapes were the same on every input; a real "
                         "sample might check more");
}

static nnpar_status finalize_verification(verifier *v)
{
    np_verification *result = v->result;
    if (has_mismatch(v)) {
        return NNPAR_OK;
    }
    for (size_t i = 0; i < result->output_count; i++) {
        result->equivalence = NP_MAX(result->equivalence, result->outputs[i].equivalence);
    }
    if (result->trial_count == 0) {
        NP_ALLOCATED(v->ctx, result->reason,
                     np_arena_format(v->ctx, &result->arena,
                                     "the original rejects every generated input, so a real one is "
                                     "needed: %s",
                                     v->rejection_reason));
    } else if (result->equivalence == NNPAR_EQUIVALENCE_UNCHECKED) {
        result->reason = v->skip_reason ? v->skip_reason
                                        : "an output has no corresponding tensor in the original, "
                                          "or amplified rounding error exceeds the tolerance";
    }
    return warn_about_coverage(v);
}

nnpar_status np_verify_equivalence(nnpar_context *ctx, const np_verify_request *request,
                                   np_verification *out)
{
    const nnpar_graph *graph = request->substitute ? request->substitute : request->derived;
    NP_REQUIRE(ctx, np_is_derived_from(request->derived, request->original));
    NP_REQUIRE(ctx, graph->output_count == request->derived->output_count);
    verifier v = {ctx, request, out};
    NP_ARENA_NEW(ctx, &out->arena, out->outputs, graph->output_count);
    NP_ARENA_NEW(ctx, &out->arena, v.trial.outputs, graph->output_count);
    NP_ARENA_NEW(ctx, &out->arena, v.zero_trial_counts, graph->output_count);
    out->output_count = graph->output_count;
    for (size_t i = 0; i < out->output_count; i++) {
        out->outputs[i] = (nnpar_output_difference){sizeof *out->outputs,
                                                    request->derived->outputs[i].value->name,
                                                    NNPAR_EQUIVALENCE_UNCHECKED};
    }
    if (has_tensors(request->feed)) {
        NP_TRY(try_user_input(&v));
    }
    NP_TRY(find_accepted_sizes(&v));
    for (size_t i = 0; i < max_trial_count && needs_more_trials(&v); i++) {
        NP_TRY(try_sizes(&v, v.accepted_sizes[i % out->size_count]));
    }
    return finalize_verification(&v);
}

void np_verification_clear(np_verification *verification)
{
    np_warnings_clear(&verification->warnings);
    np_arena_clear(&verification->arena);
}
