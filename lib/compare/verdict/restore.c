/* Resolves how the target represents a deviating tensor, from the layers that read it. */
#include "compare/numerics/least_squares.h"
#include "compare/verdict/verdict.h"
#include "core/cleanup.h"
#include "kernels/axis_loop.h"
#include "numerics/thresholds.h"

#include <math.h>

static bool is_faulty(const np_layer_record *record)
{
    return record->layer.state == NNPAR_LAYER_DIVERGES ||
           record->reason == NP_REASON_UNCERTAIN_SCALE;
}

static bool is_near_copy(const np_comparer *comparer, const nnpar_value *value)
{
    return np_is_paired_without_name(comparer, value) &&
           comparer->pairing.is_near_copy[comparer->pairing.item_of_value[value->index]];
}

typedef enum {
    INHERITED_GAINS, /* of the operand of a node that commutes with them */
    MISSING_BOUNDS,  /* a quantizer's range stands in for a Relu or Clip, and comes later */
    FITTED_GAINS,
    FITTED_OFFSETS,
    TRANSFORM_KIND_COUNT
} transform_kind;

/* Fits dumped = gain * recomputed + offset in a channel, where it is not saturated. */
static np_channel_transform fit_channel(const np_layer_check *check, size_t channel,
                                        bool has_offset)
{
    np_lines lines = np_get_axis_lines(&check->dumped->shape, 1, 2);
    size_t run = (size_t)lines.inner;
    const np_qparams *qparams = check->qparams.count > 0 && run >= NP_MIN_SLICE_SIZE
                                    ? &check->qparams.items[channel % check->qparams.count]
                                    : nullptr;
    const float *x = check->recomputed->data;
    const float *y = check->dumped->data;
    double rows[9];
    double solution[2];
    np_equations equations = {2, rows};
    np_equations_reset(&equations);
    for (size_t at = channel * run; at < check->dumped->count; at += (size_t)lines.length * run) {
        for (size_t i = at; i < at + run; i++) {
            if (!qparams || (y[i] > qparams->min && y[i] < qparams->max)) {
                np_equations_add(&equations, (double[]){x[i], has_offset, y[i]});
            }
        }
    }
    np_equations_solve(&equations, solution);
    /* A channel that the target lost is not rescaled. */
    bool is_valid = isnormal((float)solution[0]) && isfinite(solution[1]);
    return (np_channel_transform){is_valid ? (float)solution[0] : 1,
                                  is_valid ? (float)solution[1] : 0, -INFINITY, INFINITY};
}

/* `*out` is NULL if the kind doesn't apply. */
static nnpar_status find_transform(const np_layer_check *check, transform_kind kind,
                                   const np_channel_transform **out)
{
    np_comparer *comparer = check->comparer;
    const nnpar_node *node = check->value->producer;
    const nnpar_value *operand = comparer->region.restored_operand;
    size_t count = (size_t)check->dumped->shape.dims[1];
    *out = nullptr;
    if (kind == INHERITED_GAINS) {
        bool commutes = operand && node->inputs[0] == operand &&
                        np_node_has_flag(node, NP_HOMOGENEOUS | NP_JOINTLY_HOMOGENEOUS) &&
                        comparer->states[operand->index].layout.shape.dims[1] == (int64_t)count;
        *out = commutes ? comparer->states[operand->index].channel_transform : nullptr;
        return NNPAR_OK;
    }
    /* Gains fit any tensor with few values per channel, so it can only continue a restoration. */
    bool has_few_values = check->dumped->count < NP_MIN_SLICE_SIZE * count;
    if (kind == MISSING_BOUNDS ? np_find_word("Clip Relu", node->op_type) < 0
                               : has_few_values && (!operand || kind == FITTED_OFFSETS)) {
        return NNPAR_OK;
    }
    np_range range = np_measure_range(check->recomputed);
    np_channel_transform bounds =
        np_node_is_op(node, "Relu")
            ? (np_channel_transform){1, 0, 0, INFINITY}
            : (np_channel_transform){1, 0, (float)range.min, (float)range.max};
    np_channel_transform *channels;
    NP_ARENA_NEW(comparer->ctx, &comparer->arena, channels, count);
    for (size_t c = 0; c < count; c++) {
        channels[c] =
            kind == MISSING_BOUNDS ? bounds : fit_channel(check, c, kind == FITTED_OFFSETS);
    }
    *out = channels;
    return NNPAR_OK;
}

/* A layer as it was before a trial. */
typedef struct {
    size_t index;
    np_layer_record record;
    np_value_state state;
} saved_layer;

typedef struct {
    np_undecidable_reason reason; /* NP_REASON_RESCALED or NP_REASON_CONTRADICTED */
    size_t withdrawn_count;
    size_t support_count;    /* of faulty layers that the restored inputs improve */
    size_t chain_length;     /* weighted layers that need their own gains too, which is support in
                                number */
    bool has_fault;          /* in a restored layer */
    size_t refutation_count; /* of sound layers that fail with them */
    size_t worsened_count;   /* of layers whose error grows with them */
    saved_layer *saved_layers;
    size_t saved_count;
} restoration;

/* Reopens and tests a layer. Equalized weights show no rule, and have other scales, so assume the
 * coarsest 8 bits.
 */
static nnpar_status retest_layer(np_comparer *comparer, np_layer_record *record,
                                 np_layer_check *check, np_layer_result *result)
{
    np_numerics numerics = np_get_layer_numerics(comparer, record->layer.value);
    if (np_is_integer_format(numerics.scheme.weights) && !numerics.has_rule) {
        numerics.scheme.weights = (np_number_format){
            NP_FORMAT_INTEGER, NP_MIN(numerics.scheme.weights.bits, 8), .power_of_two = true};
    }
    np_layer_check_clear(check);
    NP_TRY(np_open_layer(comparer, record, check));
    NP_TRY(np_test_layer(check, &numerics, result));
    /* The noise of one equalized channel is unknown, since its operands' gains are only fitted. */
    if (comparer->states[record->layer.value->index].channel_transform &&
        comparer->region.restored_operand && np_is_integer_format(numerics.scheme.weights) &&
        result->deviation.axis == 1 && result->error < NP_LARGE_ERROR / 2) {
        result->deviation.severity = NP_MINOR_DEVIATION;
    }
    return NNPAR_OK;
}

/* Selects the first transform under which the layer passes, or else one that reduces its
 * error: a faulty layer may be rescaled too. Leaves `check` and `result` as under that transform.
 */
static nnpar_status select_transform(np_layer_check *check, np_layer_result *result)
{
    np_comparer *comparer = check->comparer;
    np_layer_record *record = check->record;
    np_value_state *state = &comparer->states[check->value->index];
    const np_channel_transform *transforms[TRANSFORM_KIND_COUNT];
    const np_channel_transform *best = nullptr;
    double max_error = comparer->region.restored_operand ? result->error : 0;
    for (transform_kind kind = 0; kind < TRANSFORM_KIND_COUNT; kind++) {
        NP_TRY(find_transform(check, kind, &transforms[kind]));
    }
    for (transform_kind kind = 0; kind < TRANSFORM_KIND_COUNT; kind++) {
        state->channel_transform = transforms[kind];
        NP_TRY(transforms[kind] ? retest_layer(comparer, record, check, result) : NNPAR_OK);
        if (transforms[kind] && (result->deviation.severity != NP_MAJOR_DEVIATION ||
                                 (kind == INHERITED_GAINS && is_faulty(record)))) {
            return NNPAR_OK;
        }
        best = transforms[kind] && kind != MISSING_BOUNDS && !best && result->error < max_error
                   ? transforms[kind]
                   : best;
    }
    state->channel_transform = best;
    return retest_layer(comparer, record, check, result);
}

/* Tests a layer with its inputs restored, and if it fails, tries to restore it too. */
static nnpar_status restore_layer(np_comparer *comparer, np_layer_record *record,
                                  restoration *trial)
{
    NP_CLEANUP(np_layer_check_clear) np_layer_check check = {};
    const nnpar_value *value = record->layer.value;
    np_value_state *state = &comparer->states[value->index];
    np_layer_result result;
    bool was_faulty = is_faulty(record);
    double previous_error = state->result.error;
    NP_RESERVE(comparer->ctx, trial->saved_layers, trial->saved_count + 1);
    trial->saved_layers[trial->saved_count++] =
        (saved_layer){(size_t)(record - comparer->result->layers), *record, *state};
    NP_TRY(retest_layer(comparer, record, &check, &result));
    bool can_restore = result.deviation.severity == NP_MAJOR_DEVIATION && !value->is_output &&
                       value->producer && comparer->region.span <= NP_MAX_SEARCHED_SPAN;
    if (can_restore && trial->reason == NP_REASON_CONTRADICTED) {
        state->is_restored = was_faulty && trial->withdrawn_count++ < NP_MAX_SEARCH_DEPTH;
        check.is_open &= !state->is_restored;
    } else if (can_restore && !state->channel_transform && check.shape_matches &&
               check.dumped->shape.rank > 1 && check.dumped->count > 0 &&
               check.dumped->dtype == NNPAR_FLOAT32 && check.recomputed->dtype == NNPAR_FLOAT32) {
        NP_TRY(select_transform(&check, &result));
        state->is_restored = state->channel_transform;
    }
    bool fails = result.deviation.severity == NP_MAJOR_DEVIATION && check.is_open;
    trial->support_count += !trial->has_fault && comparer->region.restored_operand &&
                            !state->is_restored &&
                            (was_faulty && !fails ? result.reason == NP_REASON_NONE
                                                  : M_SQRT2 * result.error < previous_error);
    trial->worsened_count += !state->is_restored && result.error > M_SQRT2 * previous_error;
    trial->chain_length += !trial->has_fault && was_faulty && !fails && state->is_weighted &&
                           state->channel_transform && comparer->region.restored_operand;
    /* The gains of a faulty layer are unreliable, so they refute nothing. */
    bool is_uncertain = fails && trial->has_fault;
    trial->has_fault |= fails && state->is_restored;
    trial->refutation_count += !was_faulty && fails && !is_uncertain;
    result.reason = is_uncertain ? NP_REASON_UNCERTAIN_SCALE : result.reason;
    result.reason = state->is_restored && !fails ? trial->reason : result.reason;
    /* The fitted scale of a faulty tensor may be why its readers don't follow from it. */
    if (result.reason == NP_REASON_CONTRADICTED && np_is_paired_without_name(comparer, value) &&
        (state->scaling.scale == 0 || is_near_copy(comparer, value))) {
        result.reason = NP_REASON_UNRELATED;
    }
    state->is_scale_uncertain = fails && (state->is_scale_uncertain || state->is_restored);
    record->layer.span = comparer->region.span;
    return np_record_layer_result(&check, &result);
}

/* Sets, for each layer, the index of the last layer whose region reads it. */
static void find_last_readers(np_comparer *comparer, size_t *last_readers)
{
    const nnpar_comparison *result = comparer->result;
    for (size_t i = 0; i < result->layer_count; i++) {
        np_find_layer_region(comparer, result->layers[i].layer.value);
        for (size_t s = 0; s < comparer->region.step_count; s++) {
            const np_plan_step *step = &comparer->plan.steps[comparer->region.steps[s]];
            for (size_t k = 0; k < step->read_count; k++) {
                const np_layer_record *read =
                    step->reads[k] ? comparer->states[step->reads[k]->index].substituted_layer
                                   : nullptr;
                if (read) {
                    last_readers[read - result->layers] = i;
                }
            }
        }
    }
}

static nnpar_status run_trial(np_comparer *comparer, const size_t *last_readers, size_t first,
                              restoration *trial)
{
    nnpar_comparison *result = comparer->result;
    NP_TRY(restore_layer(comparer, &result->layers[first], trial));
    trial->refutation_count +=
        !comparer->states[result->layers[first].layer.value->index].is_restored;
    size_t last = last_readers[first];
    for (size_t i = first + 1; i <= last && trial->refutation_count == 0; i++) {
        np_layer_record *record = &result->layers[i];
        const np_value_state *state = &comparer->states[record->layer.value->index];
        if (state->substituted_layer &&
            (record->layer.state == NNPAR_LAYER_AGREES || is_faulty(record))) {
            np_find_layer_region(comparer, record->layer.value);
            NP_TRY(comparer->region.restored_operand ? restore_layer(comparer, record, trial)
                                                     : NNPAR_OK);
        }
        /* The readers of a withdrawn tensor read its operands instead. */
        last =
            state->is_restored || !state->substituted_layer ? NP_MAX(last, last_readers[i]) : last;
    }
    return NNPAR_OK;
}

/* Restores the tensor of layer `first`, and those downstream that need it, unless the layers that
 * read them contradict that. */
static nnpar_status try_restoration(np_comparer *comparer, const size_t *last_readers, size_t first,
                                    np_undecidable_reason reason)
{
    restoration trial = {reason};
    nnpar_status status = run_trial(comparer, last_readers, first, &trial);
    /* A copy of another layer is a skipped layer only if some reader follows from it. */
    trial.support_count += reason == NP_REASON_CONTRADICTED && trial.saved_count > 1 &&
                           trial.worsened_count == 0 &&
                           is_near_copy(comparer, comparer->result->layers[first].layer.value);
    bool is_rejected = (trial.support_count == 0 && trial.chain_length < NP_MIN_VOTES) ||
                       trial.refutation_count > 0;
    for (size_t i = 0; i < trial.saved_count; i++) {
        const saved_layer *saved = &trial.saved_layers[i];
        np_value_state *state = &comparer->states[saved->record.layer.value->index];
        if (is_rejected) {
            comparer->result->layers[saved->index] = saved->record;
            *state = saved->state;
        }
        state->is_restored = false;
    }
    np_free(trial.saved_layers);
    return status;
}

nnpar_status np_restore_tensors(np_comparer *comparer)
{
    nnpar_comparison *result = comparer->result;
    size_t end = result->layer_count;
    while (end > 0 && !is_faulty(&result->layers[end - 1])) {
        end--;
    }
    /* Only a later fault suggests a rescaled tensor, or puts a named one in doubt. */
    size_t rescalable_end = end - (end > 0);
    if (end > 0 && !np_is_paired_without_name(comparer, result->layers[end - 1].layer.value)) {
        end--;
    }
    if (end == 0) {
        return NNPAR_OK;
    }
    NP_AUTO_FREE size_t *last_readers = nullptr;
    NP_NEW(comparer->ctx, last_readers, result->layer_count);
    find_last_readers(comparer, last_readers);
    for (size_t i = 0, failed_count = 0; i < end && failed_count < NP_MAX_SEARCH_DEPTH; i++) {
        const np_layer_record *record = &result->layers[i];
        const np_value_state *state = &comparer->states[record->layer.value->index];
        bool can_restore = state->is_pending && !state->channel_transform &&
                           record->layer.span <= NP_MAX_SEARCHED_SPAN;
        for (np_undecidable_reason reason = i < rescalable_end ? NP_REASON_RESCALED
                                                               : NP_REASON_CONTRADICTED;
             reason <= NP_REASON_CONTRADICTED && can_restore && is_faulty(record); reason++) {
            NP_TRY(try_restoration(comparer, last_readers, i, reason));
        }
        failed_count += is_faulty(record);
    }
    return NNPAR_OK;
}

/* One Gauss-Newton step on the operand's log scale and zero point. The layer's own scale and zero
 * point are the first two coefficients. */
static nnpar_status update_operand_scale(np_layer_check *check, np_scaling *scaling, bool *is_done)
{
    NP_AUTO(tensor) *scaled = nullptr;
    NP_AUTO(tensor) *shifted = nullptr;
    np_scaling start = *scaling;
    scaling->scale *= 1 + NP_FITTED_SCALE_ERROR;
    NP_TRY(np_replay_rounded(check->comparer, check->value, (np_rounding){}, &scaled));
    *scaling = start;
    scaling->zero_point++;
    NP_TRY(np_replay_rounded(check->comparer, check->value, (np_rounding){}, &shifted));
    *scaling = start;
    *is_done = !scaled || !shifted || scaled->count != check->dumped->count ||
               shifted->count != check->dumped->count;
    double rows[25];
    double solution[4] = {};
    np_equations equations = {4, rows};
    np_equations_reset(&equations);
    for (size_t i = 0; !*is_done && i < check->dumped->count; i++) {
        double x = np_tensor_get_double(check->recomputed, i);
        np_equations_add(&equations, (double[]){x, 1, np_tensor_get_double(scaled, i) - x,
                                                np_tensor_get_double(shifted, i) - x,
                                                np_tensor_get_double(check->dumped, i)});
    }
    np_equations_solve(&equations, solution);
    double log_step = NP_FITTED_SCALE_ERROR * solution[2] / solution[0];
    double shift = rint(solution[3] / solution[0]);
    *is_done |= !isfinite(log_step + shift);
    if (!*is_done) {
        scaling->scale *= exp(fmax(fmin(log_step, 1), -1));
        scaling->zero_point += shift;
        *is_done = fabs(log_step) < NP_FITTED_SCALE_ERROR && shift == 0;
    }
    return np_recompute_layer(check);
}

nnpar_status np_fit_operand_scale(np_layer_check *check)
{
    np_comparer *comparer = check->comparer;
    np_value_state *operand = &comparer->states[comparer->region.uncertain_operand->index];
    bool is_done = !check->shape_matches || operand->is_scale_refitted;
    np_scaling start = operand->scaling;
    double start_error = np_get_relative_error(&check->isolated.total);
    for (size_t i = 0; i < NP_MAX_SEARCH_DEPTH && !is_done && check->shape_matches; i++) {
        NP_TRY(update_operand_scale(check, &operand->scaling, &is_done));
    }
    operand->is_scale_refitted |=
        NP_CONSISTENT_RATIO * np_get_relative_error(&check->isolated.total) < start_error;
    operand->scaling = operand->is_scale_refitted ? operand->scaling : start;
    return np_recompute_layer(check);
}
