/* Replays a few members of each family of host faults, refines the nearest by hill climbing, and
 * combines it with a second fault. */
#include "compare/causes/host/host_search.h"

#include "core/cleanup.h"
#include "faults/host/host_faults.h"

#include <math.h>

static constexpr int MAX_REFINEMENT_STEPS = 8;
/* A tensor with this many elements tests a hypothesis as well as any larger one. */
static constexpr size_t MIN_CONCLUSIVE_COUNT = 1024;
/* A hypothesis is refined or combined if it reduces the error to this fraction. */
static constexpr double max_refined_ratio = 0.8;
/* A refinement step must reduce the error to this fraction. */
static constexpr double improvement_ratio = 0.97;
/* A scrambled input changes the result about as much as another scrambling of it does. */
static constexpr double min_scrambled_ratio = 0.25;

typedef struct {
    np_search *search;
    const nnpar_value *site;
    np_fault_hypothesis_list list;
    size_t single_count; /* of the search's candidates, before the first refinement or pair */
} host_search;

static void clear_host_search(host_search *host)
{
    np_free(host->list.items);
}

static np_site_kind get_site_kind(const host_search *host)
{
    return host->site->producer ? NP_AT_NODE : NP_AT_INPUT;
}

static bool is_at_site(const host_search *host, const np_cause_candidate *candidate)
{
    return candidate->site == host->site && candidate->site_kind == get_site_kind(host);
}

static bool has_exact_proof(const np_search *search)
{
    const np_cause_candidate *best = np_find_best_proof(search);
    return best && !np_is_fitted(best) && best->error < NP_MAX_EXACT_ERROR;
}

static bool has_unfitted_proof(const np_search *search)
{
    const np_cause_candidate *best = np_find_best_proof(search);
    return best && !np_is_fitted(best);
}

/* Tries and empties the list. A finite `max_error` keeps only the candidates under it that
 * improve on the previous one. */
static nnpar_status try_listed_hypotheses(host_search *host, double max_error)
{
    np_search *search = host->search;
    np_comparer *comparer = search->check->comparer;
    size_t count = host->list.count;
    NP_TRY(host->list.status);
    host->list.count = 0;
    for (size_t i = 0; i < count && !search->timed_out && !has_exact_proof(search); i++) {
        np_cause_candidate candidate = {get_site_kind(host), host->site, host->list.items[i],
                                        .error = INFINITY};
        if (np_is_fitted(&candidate) &&
            (!np_can_fit(search->check, &candidate) ||
             (has_unfitted_proof(search) &&
              !np_may_correct_constant(&candidate, np_find_best_proof(search))))) {
            continue;
        }
        NP_TRY(search->uses_ranking
                   ? np_report_progress(comparer->ctx, "replaying causes", i, count)
                   : NNPAR_OK);
        NP_TRY(np_try_candidate(search, &candidate));
        search->timed_out = np_is_past_deadline(comparer);
        if (candidate.error < max_error) {
            NP_TRY(np_append_tried_candidate(search, candidate));
            max_error = isinf(max_error) ? max_error : improvement_ratio * candidate.error;
        }
    }
    return NNPAR_OK;
}

/* Returns the nearest unfitted candidate at the site, from index `first` on, or NULL. */
static const np_cause_candidate *find_nearest_candidate(const host_search *host, size_t first)
{
    const np_search *search = host->search;
    const np_cause_candidate *nearest = nullptr;
    double max_error = max_refined_ratio * np_get_unexplained_error(search->check);
    for (size_t i = first; i < search->count; i++) {
        const np_cause_candidate *candidate = &search->candidates[i];
        if (is_at_site(host, candidate) && !np_is_fitted(candidate) &&
            candidate->error < max_error) {
            nearest = candidate;
            max_error = candidate->error;
        }
    }
    return nearest;
}

static nnpar_status refine_nearest_candidate(host_search *host, size_t first)
{
    static np_variant_generator *const generators[] = {
        np_generate_normalization_variants, np_generate_color_space_variants,
        np_generate_geometry_variants, np_generate_row_stride_variants, np_generate_range_variants};
    const nnpar_tensor *input = host->search->check->comparer->feed->tensors[host->site->index];
    const np_cause_candidate *nearest;
    for (int step = 0;
         step < MAX_REFINEMENT_STEPS && (nearest = find_nearest_candidate(host, first)); step++) {
        for (size_t i = 0; i < NP_COUNT(generators); i++) {
            generators[i](&nearest->hypothesis, input, &host->list);
        }
        first = host->search->count;
        NP_TRY(try_listed_hypotheses(host, improvement_ratio * nearest->error));
    }
    return NNPAR_OK;
}

/* The catalog's wrong layouts show how much a scrambled input changes the result. */
static bool may_be_scrambled(const host_search *host)
{
    const np_search *search = host->search;
    double scrambled_error = INFINITY;
    for (size_t i = 0; i < search->count; i++) {
        const np_cause_candidate *candidate = &search->candidates[i];
        if (is_at_site(host, candidate) && candidate->hypothesis.kind == NP_CAUSE_INPUT_LAYOUT) {
            scrambled_error = fmin(scrambled_error, candidate->error);
        }
    }
    return isinf(scrambled_error) ||
           np_get_unexplained_error(search->check) > min_scrambled_ratio * scrambled_error;
}

static bool is_target_quantized(const np_comparer *comparer)
{
    return np_is_integer_format(comparer->numerics.scheme.activations);
}

static nnpar_status try_single_faults(host_search *host)
{
    const np_layer_check *check = host->search->check;
    const nnpar_tensor *input = check->comparer->feed->tensors[host->site->index];
    bool is_exhaustive = !host->search->uses_ranking;
    np_image inferred;
    const np_image *image = np_infer_image(input, &inferred) ? &inferred : nullptr;
    if (may_be_scrambled(host)) {
        np_generate_signedness_hypotheses(input, image, &host->list);
        np_generate_reinterpret_hypotheses(input, image, is_exhaustive, &host->list);
        if (image) {
            np_generate_row_stride_hypotheses(image, is_exhaustive, &host->list);
        }
    }
    if (image) {
        np_generate_pixel_swap_hypothesis(image, &host->list);
        np_generate_geometry_hypotheses(input, image, is_exhaustive, &host->list);
        np_generate_color_space_hypotheses(image, &host->list);
    }
    if (input->dtype == NNPAR_FLOAT32 && is_target_quantized(check->comparer)) {
        np_generate_range_hypotheses(input, &host->list);
    }
    return try_listed_hypotheses(host, INFINITY);
}

static bool is_common_fault(const host_search *host, const np_cause_candidate *candidate)
{
    return is_at_site(host, candidate) && candidate->hypothesis.likelihood == NP_COMMON;
}

/* Either of two faults may hide the other, so the common ones are paired without evidence. The
 * nearest single fault is paired with the common ones, or in a short region with all. */
static nnpar_status try_fault_pairs(host_search *host)
{
    const np_search *search = host->search;
    const np_cause_candidate *all = search->candidates;
    const np_cause_candidate *nearest = find_nearest_candidate(host, 0);
    for (size_t i = 0; i < host->single_count && nearest; i++) {
        if (is_at_site(host, &all[i]) &&
            (is_common_fault(host, &all[i]) || !search->uses_ranking) &&
            !(is_common_fault(host, &all[i]) && is_common_fault(host, nearest))) {
            np_add_fault_pair(&nearest->hypothesis, &all[i].hypothesis, &host->list);
        }
    }
    for (size_t i = 0; i < host->single_count && may_be_scrambled(host); i++) {
        for (size_t k = 0; k < i && is_common_fault(host, &all[i]); k++) {
            if (is_common_fault(host, &all[k])) {
                np_add_fault_pair(&all[k].hypothesis, &all[i].hypothesis, &host->list);
            }
        }
    }
    /* A second fault must explain more than the rounding noise of a near miss. */
    return try_listed_hypotheses(
        host,
        max_refined_ratio * (nearest ? nearest->error : np_get_unexplained_error(search->check)));
}

/* The fit costs a replay for each of its numbers, so a long region needs a listed conversion that
 * comes near. Without it, a fit of the first layer's weights would stand for this fault. */
static nnpar_status fit_color_matrix(host_search *host)
{
    const np_search *search = host->search;
    const nnpar_tensor *input = search->check->comparer->feed->tensors[host->site->index];
    const np_cause_candidate *nearest = find_nearest_candidate(host, 0);
    bool is_near = nearest && nearest->hypothesis.kind == NP_CAUSE_INPUT_COLOR_SPACE;
    np_image image;
    if ((is_near || !search->uses_ranking) && input->dtype == NNPAR_FLOAT32 &&
        np_infer_image(input, &image)) {
        np_add_color_matrix(&image, is_near ? &nearest->hypothesis : nullptr, &host->list);
    }
    return try_listed_hypotheses(host, max_refined_ratio * np_get_unexplained_error(search->check));
}

static nnpar_status search_input_faults(host_search *host)
{
    np_search *search = host->search;
    NP_TRY(try_single_faults(host));
    host->single_count = search->count;
    NP_TRY(refine_nearest_candidate(host, 0));
    if (!has_unfitted_proof(search)) {
        size_t first_pair = search->count;
        NP_TRY(try_fault_pairs(host));
        NP_TRY(refine_nearest_candidate(host, first_pair));
    }
    return fit_color_matrix(host);
}

/* A tensor with only a few levels shows no scale to stage 2, so its layer diverges. */
static nnpar_status try_dumped_range(host_search *host)
{
    const np_layer_check *check = host->search->check;
    const nnpar_node *node = check->value->producer;
    if (!check->shape_matches || check->raw || check->dumped->dtype != NNPAR_FLOAT32 ||
        check->recomputed->dtype != NNPAR_FLOAT32 ||
        (node && (node->output_count > 1 || !is_target_quantized(check->comparer)))) {
        return NNPAR_OK;
    }
    double step = INFINITY;
    for (size_t i = 0; i < check->dumped->count; i++) {
        double magnitude = fabsf(((const float *)check->dumped->data)[i]);
        step = magnitude > 0 ? fmin(step, magnitude) : step;
    }
    np_range range = np_measure_range(check->dumped);
    if (isfinite(step) && range.min < range.max) {
        np_add_range_hypothesis(check->recomputed, (np_calibrated_range){-INFINITY, INFINITY, step},
                                8, &host->list);
    }
    /* At a node, a clamp that stage 4 rejects is an activation. */
    if (!node && range.min < range.max) {
        np_add_range_hypothesis(check->recomputed, (np_calibrated_range){range.min, range.max}, 8,
                                &host->list);
    }
    return try_listed_hypotheses(host, INFINITY);
}

bool np_is_input_suspect(const np_search *search, const nnpar_value *input)
{
    const np_comparer *comparer = search->check->comparer;
    const np_value_state *state = &comparer->states[input->index];
    if (!(comparer->replay_cache[input->index] || input == search->check->value) ||
        state->hypothesis || (state->substituted_layer && !state->is_rounded_input) ||
        !np_is_data_dependent(comparer, input)) {
        return false;
    }
    for (size_t i = 0; i < input->consumer_count; i++) {
        const nnpar_value *output = np_node_get_first_output(input->consumers[i]);
        const np_layer_record *record = comparer->states[output->index].substituted_layer;
        if (record && record->layer.state == NNPAR_LAYER_AGREES &&
            np_is_data_dependent(comparer, output)) {
            return false;
        }
    }
    return true;
}

/* In a long region each hypothesis costs a forward pass, so any sign of a fault at a node ends the
 * search. In a short one, a fit of the first layer's weights may stand for a fault of the input. */
static bool is_fault_at_node(const np_search *search)
{
    constexpr double max_error_ratio = 0.25;
    const np_cause_candidate *best = np_find_best_proof(search);
    bool is_at_node = best && best->site_kind != NP_AT_INPUT;
    for (size_t i = 0; i < search->count; i++) {
        const np_cause_candidate *candidate = &search->candidates[i];
        is_at_node |=
            candidate->site_kind == NP_AT_NODE && !np_is_fitted(candidate) &&
            candidate->error < max_error_ratio * np_get_unexplained_error(search->check) &&
            search->check->shape_matches;
    }
    return is_at_node && search->uses_ranking;
}

/* A fault of `input` also shows in an earlier finding whose region reads it. If that one is
 * unexplained and no smaller, replaying the same hypotheses again is futile. */
static bool is_input_searched(const np_search *search, const nnpar_value *input)
{
    const nnpar_comparison *result = search->check->comparer->result;
    for (size_t f = 0; f < result->finding_count && search->uses_ranking; f++) {
        const nnpar_finding *earlier = &result->findings[f].finding;
        const np_shape *shape = &result->layers[np_get_layer_index(result, earlier)].dumped_shape;
        bool is_conclusive = !earlier->proven && earlier->replay_count > 0 &&
                             (size_t)np_shape_multiply_dims(shape, 0, shape->rank) >=
                                 NP_MIN(search->check->dumped->count, MIN_CONCLUSIVE_COUNT);
        for (size_t i = 0; is_conclusive && i < earlier->suspect_count; i++) {
            if (nnpar_node_input(earlier->suspects[i], 0) == input) {
                return true;
            }
        }
    }
    return false;
}

nnpar_status np_search_host_faults(np_search *search)
{
    const np_layer_check *check = search->check;
    const nnpar_graph *graph = check->comparer->feed->graph;
    NP_CLEANUP(clear_host_search)
    host_search host = {search, check->value, {check->comparer->ctx, &search->arena}};
    if (has_unfitted_proof(search) || is_fault_at_node(search)) {
        return NNPAR_OK;
    }
    NP_TRY(try_dumped_range(&host));
    for (size_t i = 0; i < graph->input_count && !has_unfitted_proof(search); i++) {
        host.site = graph->inputs[i];
        if (np_is_input_suspect(search, host.site) && !is_input_searched(search, host.site)) {
            NP_TRY(check->shape_matches ? search_input_faults(&host) : NNPAR_OK);
            NP_TRY(np_find_best_proof(search) ? NNPAR_OK
                                              : np_search_sequence_padding(search, host.site));
        }
    }
    return NNPAR_OK;
}
