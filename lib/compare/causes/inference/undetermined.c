/* Finds the parts of a proof that one input doesn't determine. Hypotheses that differ only in those
 * parts reproduce the dump equally, and disagree on another input. */
#include "compare/causes/inference/inference.h"

#include "compare/causes/inference/inferrer.h"
#include "core/cleanup.h"
#include "core/limits.h"
#include "kernels/axis_loop.h"

#include <string.h>

#define UNPROVEN_PREFIX "The closest hypothesis reproduces the target, but "

/* The channels of the tensor that a fault acts on. */
typedef struct {
    np_arena arena;
    const nnpar_value *value; /* after the rectifier, if one follows */
    size_t count;
    size_t stride;
    bool *is_affected;
    bool *is_zero; /* all zeros, with and without the fault */
    bool *is_unknown;
    size_t affected_count;
    size_t zero_count;
    size_t unknown_count;
    bool moves_zero_channel;
} channel_set;

static void clear_channel_set(channel_set *channels)
{
    np_arena_clear(&channels->arena);
}

/* Returns the moments of each channel, or NULL if they can't be allocated. */
static np_moments *measure_channels(np_comparer *comparer, channel_set *channels,
                                    const nnpar_tensor *reference, const nnpar_tensor *target)
{
    np_moments *sums =
        np_arena_alloc(comparer->ctx, &channels->arena, channels->count, sizeof *sums);
    for (size_t begin = 0; sums && begin < reference->count; begin += channels->stride) {
        np_moments *sum = &sums[begin / channels->stride % channels->count];
        for (size_t i = begin; i < begin + channels->stride; i++) {
            double x = ((const float *)reference->data)[i];
            double y = ((const float *)target->data)[i];
            sum->reference += x * x;
            sum->target += y * y;
            sum->error += np_square(y - x);
        }
    }
    return sums;
}

/* A rectifier hides whatever happens to a channel that stays negative. */
static const nnpar_value *skip_rectifier(const np_comparer *comparer, const nnpar_value *site)
{
    const nnpar_value *value = site;
    for (size_t i = 0; i < NP_MAX_FUSED_SPAN; i++) {
        const nnpar_node *next = np_get_sole_consumer(value);
        value = np_node_type_has_flag(next, NP_FUSIBLE) ? np_node_get_first_output(next) : nullptr;
        if (!value || !np_is_inference_site(comparer, value)) {
            break;
        }
        if (np_node_type_has_flag(next, NP_RECTIFIER)) {
            return value;
        }
    }
    return site;
}

/* Returns whether `region` consists of whole channels. */
static bool is_channel_region(const np_fill_region *region)
{
    bool is_whole = region->shape.rank > 1 && region->tail_start == 0;
    for (int axis = 0; axis < region->shape.rank; axis++) {
        is_whole &= axis == 1 || (!region->slices[axis] && region->begin[axis] == 0 &&
                                  region->end[axis] == region->shape.dims[axis]);
    }
    return is_whole;
}

/* Leaves `channels->count` at 0 unless the fault was inferred channel by channel. */
static void locate_channels(const np_comparer *comparer, const np_cause_candidate *proof,
                            channel_set *channels)
{
    const np_fault_hypothesis *hypothesis = &proof->hypothesis;
    const np_sum_terms *terms =
        hypothesis->kind == NP_CAUSE_CONV_PARTIAL_SUM ? hypothesis->settings : nullptr;
    channels->value =
        terms ? proof->site->producer->inputs[0] : skip_rectifier(comparer, proof->site);
    const nnpar_tensor *tensor = comparer->replay_cache[channels->value->index];
    if (!tensor || tensor->dtype != NNPAR_FLOAT32 || tensor->count == 0 || tensor->shape.rank < 2) {
        return;
    }
    if (hypothesis->fit_parameters.channel_count > 1) {
        channels->count = hypothesis->fit_parameters.channel_count;
        channels->stride = hypothesis->fit_parameters.channel_stride;
    } else if (terms ? terms->input == 0
               : hypothesis->kind == NP_CAUSE_TENSOR_CONSTANT_FILL
                   ? is_channel_region(hypothesis->settings)
                   : hypothesis->kind == NP_CAUSE_TENSOR_PERMUTATION) {
        int axis = terms ? terms->begin : 1;
        np_lines lines = np_get_axis_lines(&tensor->shape, axis, axis + 1);
        channels->count = (size_t)lines.length;
        channels->stride = (size_t)lines.inner;
    }
}

/* Computes the tensor of `channels` under the fault. `*out` is NULL if that fails. */
static nnpar_status replay_channels(np_comparer *comparer, const np_cause_candidate *proof,
                                    const channel_set *channels, nnpar_tensor **out)
{
    if (proof->hypothesis.kind == NP_CAUSE_CONV_PARTIAL_SUM) {
        *out = nnpar_tensor_retain(comparer->replay_cache[channels->value->index]);
        return NNPAR_OK;
    }
    const nnpar_value *end = comparer->region.end;
    np_find_region(comparer, channels->value);
    nnpar_status status = np_replay_hypothesis(comparer, proof, channels->value, out);
    np_find_region(comparer, end);
    return status;
}

static bool is_channel_affected(const np_fault_hypothesis *hypothesis, const np_moments *moments,
                                size_t channel)
{
    if (hypothesis->kind == NP_CAUSE_CONV_PARTIAL_SUM) {
        return ((const np_sum_terms *)hypothesis->settings)->is_omitted[channel];
    }
    if (hypothesis->kind == NP_CAUSE_TENSOR_CONSTANT_FILL) {
        const np_fill_region *region = hypothesis->settings;
        return (int64_t)channel >= region->begin[1] && (int64_t)channel < region->end[1] &&
               (!region->slices[1] || region->slices[1][channel]);
    }
    return moments->error > np_square(10 * NP_FLOAT32_TOLERANCE) * moments->reference;
}

static nnpar_status classify_channels(np_comparer *comparer, const np_cause_candidate *proof,
                                      channel_set *channels)
{
    const nnpar_tensor *reference = comparer->replay_cache[channels->value->index];
    NP_AUTO(tensor) *faulty = nullptr;
    np_moments *moments;
    NP_ARENA_NEW(comparer->ctx, &channels->arena, channels->is_affected, channels->count);
    NP_ARENA_NEW(comparer->ctx, &channels->arena, channels->is_zero, channels->count);
    NP_ARENA_NEW(comparer->ctx, &channels->arena, channels->is_unknown, channels->count);
    NP_TRY(replay_channels(comparer, proof, channels, &faulty));
    if (!faulty || faulty->dtype != NNPAR_FLOAT32 || faulty->count != reference->count) {
        return NNPAR_OK;
    }
    NP_ALLOCATED(comparer->ctx, moments, measure_channels(comparer, channels, reference, faulty));
    for (size_t c = 0; c < channels->count; c++) {
        channels->is_affected[c] = is_channel_affected(&proof->hypothesis, &moments[c], c);
        channels->is_zero[c] = moments[c].reference == 0 && moments[c].target == 0;
        channels->affected_count += channels->is_affected[c];
        channels->zero_count += channels->is_zero[c];
        channels->moves_zero_channel |= moments[c].reference > 0 && moments[c].target == 0;
    }
    return NNPAR_OK;
}

/* A fit that changes most channels may change any all-zero one. A fault in a few channels may
 * extend to their all-zero neighbors. An index map follows one rule, unless it exchanges a few
 * channels. */
static void mark_unknown_channels(const np_cause_candidate *proof, channel_set *channels)
{
    bool is_widespread = 2 * channels->affected_count >= channels->count - channels->zero_count;
    bool is_map = proof->hypothesis.kind == NP_CAUSE_TENSOR_PERMUTATION;
    bool marks_all = is_map ? !is_widespread && channels->moves_zero_channel
                            : is_widespread && proof->hypothesis.fit_parameters.channel_count > 1;
    for (int is_descending = 0; is_descending < 2; is_descending++) {
        bool is_adjacent = false;
        for (size_t i = 0; i < channels->count; i++) {
            size_t c = is_descending ? channels->count - 1 - i : i;
            is_adjacent = channels->is_affected[c] || (is_adjacent && channels->is_zero[c]);
            if (channels->is_zero[c] && !channels->is_affected[c] && !channels->is_unknown[c] &&
                (marks_all || (is_adjacent && !is_map))) {
                channels->is_unknown[c] = true;
                channels->unknown_count++;
            }
        }
    }
}

/* Reverses the elements, and multiplies a float's distance from the mean by `contrast`. */
static nnpar_status derive_probe_input(np_comparer *comparer, double contrast, nnpar_tensor **input)
{
    NP_AUTO(tensor) *x = NP_STEAL(*input);
    NP_TRY(
        np_tensor_new(comparer->ctx, comparer->executor.buffer_pool, x->nominal, &x->shape, input));
    size_t size = np_tensor_get_byte_size(x) / x->count;
    double mean = 0;
    for (size_t i = 0; i < x->count; i++) {
        memcpy((char *)(*input)->data + i * size, (const char *)x->data + (x->count - 1 - i) * size,
               size);
        mean += np_tensor_get_double(x, i) / (double)x->count;
    }
    np_range range = np_measure_range(x);
    float *values = (*input)->data;
    for (size_t i = 0; i < x->count && x->dtype == NNPAR_FLOAT32; i++) {
        values[i] = (float)fmin(fmax(mean + contrast * (values[i] - mean), range.min), range.max);
    }
    return NNPAR_OK;
}

/* Runs the model on the derived inputs, until `tensors` holds `value` or a step fails. */
static nnpar_status run_probe(np_comparer *comparer, double contrast, const nnpar_value *value,
                              nnpar_tensor **tensors)
{
    const np_plan *plan = &comparer->plan;
    const nnpar_graph *graph = comparer->feed->graph;
    np_plan_start(plan, comparer->feed, tensors);
    for (size_t i = 0; i < graph->input_count; i++) {
        nnpar_tensor **input = &tensors[graph->inputs[i]->index];
        NP_TRY(*input && (*input)->count > 0 && np_is_data_dependent(comparer, graph->inputs[i])
                   ? derive_probe_input(comparer, contrast, input)
                   : NNPAR_OK);
    }
    for (size_t i = 0; i < plan->step_count && plan->steps[i].op && !tensors[value->index]; i++) {
        NP_TRY(np_plan_run_step(&comparer->executor, plan, i, tensors));
        if (!tensors[value->index]) {
            np_plan_release(plan, i, tensors);
        }
    }
    return NNPAR_OK;
}

/* Tests whether a derived input gives the unknown channels over a tenth of the amplitude of the
 * affected ones. That is assumed if it can't be run. */
static nnpar_status probe_unknown_channels(np_comparer *comparer, channel_set *channels,
                                           double contrast, bool *are_active)
{
    size_t value_count = comparer->feed->graph->value_count;
    nnpar_tensor **tensors;
    NP_NEW(comparer->ctx, tensors, value_count);
    nnpar_status status = run_probe(comparer, contrast, channels->value, tensors);
    NP_AUTO(tensor) *tensor = NP_STEAL(tensors[channels->value->index]);
    np_tensors_free(tensors, value_count);
    NP_TRY(np_is_local_failure(status) || np_is_too_large(comparer->ctx, status) ? NNPAR_OK
                                                                                 : status);
    *are_active =
        !tensor || !np_are_shapes_equal(&tensor->shape,
                                        &comparer->replay_cache[channels->value->index]->shape);
    if (*are_active) {
        return NNPAR_OK;
    }
    np_moments *moments;
    NP_ALLOCATED(comparer->ctx, moments, measure_channels(comparer, channels, tensor, tensor));
    double affected_energy = 0;
    double unknown_energy = 0;
    for (size_t c = 0; c < channels->count; c++) {
        affected_energy += channels->is_affected[c] ? moments[c].reference : 0;
        unknown_energy += channels->is_unknown[c] ? moments[c].reference : 0;
    }
    *are_active = unknown_energy > np_square(NP_LARGE_ERROR) * affected_energy;
    return NNPAR_OK;
}

static nnpar_status find_unknown_channels(np_comparer *comparer, const np_cause_candidate *proof,
                                          np_text *caveat, bool *is_refuted)
{
    /* Derived inputs activate only about half of the channels that other real inputs do. */
    constexpr double max_unknown_gain_fraction = 0.1;
    static const double contrasts[] = {2, -2};
    NP_CLEANUP(clear_channel_set) channel_set channels = {};
    locate_channels(comparer, proof, &channels);
    if (channels.count < 2) {
        return NNPAR_OK;
    }
    NP_TRY(classify_channels(comparer, proof, &channels));
    mark_unknown_channels(proof, &channels);
    if (channels.unknown_count == 0) {
        return NNPAR_OK;
    }
    *is_refuted =
        proof->hypothesis.kind == NP_CAUSE_TENSOR_AFFINE &&
        (double)channels.unknown_count > max_unknown_gain_fraction * (double)channels.count;
    for (size_t i = 0; i < NP_COUNT(contrasts) && !*is_refuted; i++) {
        NP_TRY(probe_unknown_channels(comparer, &channels, contrasts[i], is_refuted));
    }
    np_text_printf(caveat, "%s leaves only zeros in ",
                   *is_refuted ? UNPROVEN_PREFIX "this input" : "This input");
    np_append_index_ranges(caveat, "channel", channels.is_unknown, (int64_t)channels.count);
    np_text_printf(caveat, " of '%s', so the fault is unknown there.%s", channels.value->name,
                   *is_refuted ? " Compare on another input." : "");
    return NNPAR_OK;
}

/* With a parameter for each element of its site, a fit reproduces any fault upstream. It is
 * specific only if it leaves most channels unchanged. */
static nnpar_status detect_interpolating_fit(np_comparer *comparer, const np_cause_candidate *proof,
                                             bool *interpolates)
{
    const np_fit_parameters *parameters = &proof->hypothesis.fit_parameters;
    const nnpar_tensor *site = comparer->replay_cache[proof->site->index];
    *interpolates =
        site && parameters->channel_count > 0 &&
        site->count < NP_MIN_VALUES_PER_EXACT_FIT_PARAMETER * np_count_fit_parameters(parameters);
    NP_CLEANUP(clear_channel_set) channel_set channels = {};
    if (*interpolates) {
        locate_channels(comparer, proof, &channels);
    }
    if (channels.count > 1) {
        NP_TRY(classify_channels(comparer, proof, &channels));
        *interpolates = channels.affected_count == 0 ||
                        NP_MIN_VALUES_PER_EXACT_FIT_PARAMETER * channels.affected_count >
                            channels.count - channels.zero_count;
    }
    return NNPAR_OK;
}

static bool may_be_empty_range(const np_layer_check *check, const np_cause_candidate *proof)
{
    return check->qparams.count > 1 && proof->hypothesis.kind == NP_CAUSE_TENSOR_CONSTANT_FILL &&
           !np_is_fitted(proof) && is_channel_region(proof->hypothesis.settings);
}

nnpar_status np_find_undetermined_parts(np_search *search, const np_cause_candidate *proof,
                                        bool *is_refuted)
{
    np_comparer *comparer = search->check->comparer;
    *is_refuted = false;
    if (proof->site_kind != NP_AT_NODE || proof->repetition || !search->check->shape_matches) {
        return NNPAR_OK;
    }
    np_text text = {.ctx = comparer->ctx};
    const nnpar_node *statistics = np_find_imitated_statistics(comparer, proof);
    NP_TRY(detect_interpolating_fit(comparer, proof, is_refuted));
    if (*is_refuted) {
        np_text_printf(&text,
                       UNPROVEN_PREFIX "it has a parameter for each element of '%s', so it would "
                                       "reproduce any fault in the statistics before that. Dump "
                                       "that tensor and those before it.",
                       proof->site->name);
    } else if (statistics) {
        *is_refuted = true;
        np_text_printf(&text,
                       UNPROVEN_PREFIX "on one input so does a fault in the statistics that '%s' "
                                       "applies. Dump that node's operands and result.",
                       np_node_get_label(statistics));
    } else if (may_be_empty_range(search->check, proof)) {
        *is_refuted = true;
        np_text_printf(&text, UNPROVEN_PREFIX "each channel has its own scale, so a channel that "
                                              "calibration never activated saturates at zero too. "
                                              "Calibrate on typical samples.");
    } else {
        NP_TRY(find_unknown_channels(comparer, proof, &text, is_refuted));
    }
    return text.length > 0 ? np_store_text(comparer, &text, &search->caveat) : text.status;
}
