/*
 * Chooses the tensors and weights that get 16 bits.
 *
 * Ranks them by their output noise, from gradients, and bisects for the shortest prefix of that
 * list that meets the goal within the limit.
 */
#include "core/cleanup.h"
#include "quant/noise_estimate.h"
#include "quant/repair.h"

#include <math.h>
#include <stdlib.h>

constexpr size_t RANKING_SAMPLES = 8;
constexpr size_t MIN_PROJECTIONS = 4;
constexpr double margin = 0.6;            /* unseen samples may have a higher error */
constexpr double best_error_slack = 1.05; /* the last of the gain would take most of the limit */

typedef struct {
    np_quant_override *override;
    const char *name;
    bool is_weight;
    size_t index;        /* of the value or node */
    size_t tensor_count; /* that share the scale, without copies */
    double noise;
} candidate;

typedef struct {
    nnpar_repair_result *repair;
    np_simulation *simulation;
    candidate *list;
    size_t count;
    size_t computed_count;    /* the tensors that the limit is a fraction of */
    size_t host_tensor_count; /* of split outputs, which are float */
    bool is_limit_reached;    /* a higher `max_16bit` would widen more for the QDQ model */
} precision_search;

/* A copy has the levels of its source, so only computed tensors count toward the limit. */
static bool is_computed(const nnpar_value *value)
{
    const nnpar_node *node = value->producer;
    return node && !np_node_is_op(node, "Pad") &&
           (!np_preserves_scale(node) || np_node_has_flag(node, NP_RESIZE));
}

static nnpar_status list_candidates(precision_search *search)
{
    nnpar_repair_result *repair = search->repair;
    np_simulation *simulation = search->simulation;
    const nnpar_graph *graph = simulation->graph;
    size_t *tensor_counts;
    NP_ARENA_NEW(simulation->ctx, &repair->arena, tensor_counts, graph->value_count);
    NP_ARENA_NEW(simulation->ctx, &repair->arena, search->list,
                 graph->value_count + graph->node_count);
    for (size_t i = 0; i < graph->value_count; i++) {
        bool counts = simulation->boundaries[i] && is_computed(graph->values[i]);
        tensor_counts[simulation->values[i].representative] += counts;
        search->computed_count += counts;
        repair->tensor_count += simulation->values[i].group_size > 0;
    }
    for (size_t i = 0; i < graph->value_count; i++) {
        np_simulated_value *simulated = &simulation->values[i];
        search->host_tensor_count += simulated->override.exact ? tensor_counts[i] : 0;
        if (simulated->group_size > 0 && !simulated->override.exact &&
            (simulated->qparams.count > 0 || simulation->backend->ops.round_trip)) {
            search->list[search->count++] =
                (candidate){&simulated->override, graph->values[i]->name, false, i,
                            NP_MAX(tensor_counts[i], 1)};
        }
    }
    for (size_t n = 0; n < graph->node_count; n++) {
        np_parameter *weights = &simulation->nodes[n].parameters[NP_WEIGHTS];
        if (weights->original) {
            search->list[search->count++] =
                (candidate){&weights->override, np_node_get_label(graph->nodes[n]), true, n};
            repair->weight_count++;
        }
    }
    return NNPAR_OK;
}

static int compare_by_noise(const void *left, const void *right)
{
    const candidate *a = left;
    const candidate *b = right;
    if (a->noise != b->noise) {
        return a->noise > b->noise ? -1 : 1;
    }
    return a->is_weight != b->is_weight ? a->is_weight - b->is_weight
                                        : (a->index > b->index) - (a->index < b->index);
}

static nnpar_status estimate_noise(const precision_search *search, size_t sample_count)
{
    np_noise_estimate estimate;
    NP_TRY(np_simulation_update(search->simulation));
    NP_TRY(np_estimate_noise(search->repair->evaluator, sample_count, MIN_PROJECTIONS,
                             &search->repair->arena, &estimate));
    for (candidate *entry = search->list; entry < search->list + search->count; entry++) {
        entry->noise = (entry->is_weight ? estimate.weights : estimate.tensors)[entry->index];
    }
    return NNPAR_OK;
}

static size_t get_max_count(double fraction, size_t total)
{
    return (size_t)(fraction * (double)total + 1e-9);
}

/* Widens the first `prefix_length` candidates, but at most `fraction` of each kind. */
static nnpar_status widen_prefix(const precision_search *search, size_t prefix_length,
                                 double fraction)
{
    nnpar_repair_result *repair = search->repair;
    size_t max_tensors = fraction < 1 ? get_max_count(fraction, search->computed_count) : SIZE_MAX;
    size_t max_weights = get_max_count(fraction, repair->weight_count);
    size_t wide_count = search->host_tensor_count;
    repair->wide_tensor_count = repair->wide_weight_count = 0;
    for (size_t i = 0; i < search->count; i++) {
        const candidate *entry = &search->list[i];
        bool fits = entry->is_weight ? repair->wide_weight_count < max_weights
                                     : wide_count + entry->tensor_count <= max_tensors;
        bool is_wide = i < prefix_length && fits;
        entry->override->bits = is_wide ? NP_WIDE_BITS : 0;
        repair->wide_weight_count += is_wide && entry->is_weight;
        repair->wide_tensor_count += is_wide && !entry->is_weight;
        wide_count += is_wide ? entry->tensor_count : 0;
    }
    NP_TRY(np_set_repaired_ranges(repair));
    return np_select_parameters(repair);
}

/* The fitted samples look better than unseen ones, so the validation samples' error counts if it is
 * higher. So does that of the samples with rare classes, which the cached ones may lack. */
static nnpar_status measure_search_samples(const nnpar_repair_result *repair,
                                           np_repair_metrics *out)
{
    np_repair_metrics validation = {};
    NP_TRY(np_repair_measure(repair, repair->evaluator, nullptr, out));
    NP_TRY(repair->fitted ? np_repair_measure(repair, repair->evaluator,
                                              &repair->validation_samples, &validation)
                          : NNPAR_OK);
    np_repair_metrics rare_classes = {};
    NP_TRY(repair->rare_class_samples.count > 0 && out->error_ratio <= 1
               ? np_repair_measure(repair, repair->evaluator, &repair->rare_class_samples,
                                   &rare_classes)
               : NNPAR_OK);
    out->error_ratio =
        fmax(out->error_ratio, fmax(validation.error_ratio, rare_classes.error_ratio));
    return NNPAR_OK;
}

static nnpar_status measure_prefix(const precision_search *search, size_t prefix_length,
                                   np_repair_metrics *out)
{
    NP_TRY(np_report_progress(search->simulation->ctx, "choosing 16-bit tensors", 0, 0));
    NP_TRY(widen_prefix(search, prefix_length, search->repair->options.max_16bit));
    return measure_search_samples(search->repair, out);
}

/* Returns the length of the list without the widened tail that adds little to `noise`. The more is
 * widened, the more of the gain is given up for a smaller set. */
static size_t count_significant_candidates(const precision_search *search, double noise)
{
    constexpr double max_noise_growth = 0.25;
    double slack = max_noise_growth * search->repair->options.max_16bit * noise;
    size_t length = search->count;
    for (; length > 1; length--) {
        const candidate *last = &search->list[length - 1];
        slack -= last->override->bits ? last->noise : 0;
        if (slack < 0) {
            break;
        }
    }
    return length;
}

/* Whether the estimates give the widened candidates a large part of the noise. */
static bool is_expected_to_help(const precision_search *search)
{
    constexpr double min_noise_fraction = 0.25;
    double total = 0;
    double widened = 0;
    for (const candidate *entry = search->list; entry < search->list + search->count; entry++) {
        total += entry->noise;
        widened += entry->override->bits ? entry->noise : 0;
    }
    return widened > min_noise_fraction * total;
}

/* Sets `*prefix_length` to 0 unless 16 bits help, and else updates the search metrics. */
static nnpar_status find_shortest_prefix(const precision_search *search, size_t *prefix_length)
{
    np_repair_metrics *current = &search->repair->search_metrics;
    np_repair_metrics best;
    *prefix_length = 0;
    NP_TRY(measure_prefix(search, search->count, &best));
    bool meets_goal = best.error_ratio <= 1;
    /* Fitted weights favor the widths that they were fitted to, and a few outputs say little. */
    bool helps = np_is_improvement(current, &best, true) ||
                 (search->repair->fitted && current->error_ratio > 1 &&
                  is_expected_to_help(search) && np_is_no_worse(current, &best));
    if (!(meets_goal && current->error_ratio > 1) && !helps) {
        return NNPAR_OK;
    }
    *current = best;
    *prefix_length = meets_goal ? search->count : count_significant_candidates(search, best.noise);
    double target = fmax(margin, fmin(best_error_slack * best.error_ratio, 1));
    for (size_t failing_length = 0; meets_goal && *prefix_length - failing_length > 1;) {
        size_t middle = failing_length + (*prefix_length - failing_length) / 2;
        np_repair_metrics metrics;
        NP_TRY(measure_prefix(search, middle, &metrics));
        *(metrics.error_ratio <= target ? prefix_length : &failing_length) = middle;
    }
    return NNPAR_OK;
}

static nnpar_status test_goal(const nnpar_repair_result *repair, np_curve_point *point)
{
    NP_TRY(point->held_out.error_ratio <= 1
               ? np_measure_test_samples(repair, repair->evaluator, &point->held_out)
               : NNPAR_OK);
    point->meets_goal = np_get_max_error_ratio(&point->held_out) <= 1;
    return NNPAR_OK;
}

static nnpar_status add_curve_point(const precision_search *search, double fraction)
{
    nnpar_repair_result *repair = search->repair;
    NP_TRY(widen_prefix(search, search->count, fraction));
    np_curve_point point = {fraction, repair->wide_tensor_count, repair->wide_weight_count,
                            repair->held_out};
    size_t count = repair->curve_point_count;
    if (count > 0 && fraction < 1 && repair->curve[count - 1].tensor_count == point.tensor_count &&
        repair->curve[count - 1].weight_count == point.weight_count) {
        return NNPAR_OK;
    }
    NP_TRY(count > 0 ? np_repair_measure(repair, repair->evaluator, &repair->held_out_samples,
                                         &point.held_out)
                     : NNPAR_OK);
    NP_TRY(test_goal(repair, &point));
    repair->curve[repair->curve_point_count++] = point;
    return NNPAR_OK;
}

/* Leaves every candidate with 16 bits. */
static nnpar_status measure_curve(const precision_search *search)
{
    static const double fractions[NP_MAX_CURVE_POINTS - 1] = {0,    0.05, 0.1,  0.2,
                                                              0.35, 0.5,  0.75, 1};
    double limit = search->repair->options.max_16bit;
    for (size_t i = 0; i < NP_COUNT(fractions); i++) {
        NP_TRY(np_report_progress(search->simulation->ctx, "measuring 16-bit fractions", i,
                                  NP_COUNT(fractions)));
        if (i > 0 && fractions[i - 1] < limit && limit < fractions[i]) {
            NP_TRY(add_curve_point(search, limit));
        }
        NP_TRY(add_curve_point(search, fractions[i]));
    }
    return NNPAR_OK;
}

/* With 16 bits everywhere, tests whether the noisiest candidate alone misses the goal. */
static nnpar_status log_limiting_candidate(const precision_search *search)
{
    NP_TRY(estimate_noise(search, 1));
    const candidate *noisiest = search->list;
    for (size_t i = 0; i < search->count; i++) {
        noisiest = search->list[i].noise > noisiest->noise ? &search->list[i] : noisiest;
    }
    for (size_t i = 0; i < search->count; i++) {
        search->list[i].override->exact = &search->list[i] != noisiest;
    }
    np_repair_metrics alone;
    NP_TRY(np_repair_measure(search->repair, search->repair->evaluator,
                             &search->repair->held_out_samples, &alone));
    noisiest->override->exact = true;
    np_repair_metrics none;
    NP_TRY(np_repair_measure(search->repair, search->repair->evaluator,
                             &search->repair->held_out_samples, &none));
    for (size_t i = 0; i < search->count; i++) {
        search->list[i].override->exact = false;
    }
    if (alone.error_ratio > 1 && none.error_ratio <= 1) {
        np_log(search->simulation->ctx,
               "16 bits are too few for the %s '%s': quantizing it alone misses the goal. Keep "
               "that layer in float, or lower the goal",
               noisiest->is_weight ? "weights of" : "tensor", noisiest->name);
    }
    return NNPAR_OK;
}

/* The refit counts toward the last step, and toward the curve's point with the same widths. */
static nnpar_status apply_prefix(const precision_search *search, size_t prefix_length)
{
    nnpar_repair_result *repair = search->repair;
    bool is_refitted;
    NP_TRY(widen_prefix(search, prefix_length, repair->options.max_16bit));
    NP_TRY(np_refit_weights(repair, &is_refitted));
    NP_TRY(prefix_length > 0 || is_refitted
               ? np_keep_step(repair, prefix_length > 0 ? NP_STEP_WIDEN : NP_STEP_ROUND)
               : NNPAR_OK);
    for (size_t i = 0; i < repair->curve_point_count && is_refitted; i++) {
        np_curve_point *point = &repair->curve[i];
        if (point->tensor_count == repair->wide_tensor_count &&
            point->weight_count == repair->wide_weight_count) {
            point->held_out = repair->held_out;
            NP_TRY(test_goal(repair, point));
        }
    }
    return NNPAR_OK;
}

static nnpar_status measure_final_models(nnpar_repair_result *repair)
{
    NP_TRY(np_measure_test_samples(repair, repair->evaluator, &repair->held_out));
    return np_measure_float_models(repair, &repair->float_models);
}

static bool is_float_goal_missed(const nnpar_repair_result *repair, const np_float_models *models)
{
    return repair->options.deployable_models & NP_FLOAT_MODELS &&
           np_get_max_error_ratio(np_get_best_float_metrics(models)) > 1;
}

/* The prefix was chosen for the QDQ model. If a deployable float model then misses the goal, it
 * gets the whole limit, provided that this helps. */
static nnpar_status widen_for_float_models(const precision_search *search, size_t *prefix_length)
{
    nnpar_repair_result *repair = search->repair;
    size_t wide_count = repair->wide_tensor_count + repair->wide_weight_count;
    if (!is_float_goal_missed(repair, &repair->float_models)) {
        return NNPAR_OK;
    }
    NP_TRY(widen_prefix(search, search->count, repair->options.max_16bit));
    if (repair->wide_tensor_count + repair->wide_weight_count == wide_count) {
        return NNPAR_OK;
    }
    NP_CLEANUP(np_clear_float_models) np_float_models models = {};
    NP_TRY(np_measure_float_models(repair, &models));
    /* If the QDQ model misses the goal too, the prefix already has every significant candidate. */
    bool helps = repair->search_metrics.error_ratio <= 1 &&
                 np_is_improvement(np_get_best_float_metrics(&repair->float_models),
                                   np_get_best_float_metrics(&models), true);
    if (is_float_goal_missed(repair, &models) && !helps) {
        return widen_prefix(search, *prefix_length, repair->options.max_16bit);
    }
    np_clear_float_models(&repair->float_models);
    repair->float_models = models;
    models.evaluator = nullptr;
    *prefix_length = search->count;
    NP_TRY(np_keep_step(repair, NP_STEP_WIDEN));
    return np_measure_test_samples(repair, repair->evaluator, &repair->held_out);
}

/* Finds the first point of the curve above the limit at which the deployable models meet the goal.
 * The float models are measured only where the QDQ model meets it. */
static nnpar_status find_required_fraction(const precision_search *search, size_t prefix_length)
{
    nnpar_repair_result *repair = search->repair;
    bool has_float_model = repair->options.deployable_models & NP_FLOAT_MODELS;
    /* Otherwise the search would stop before a higher limit. */
    bool would_use_limit =
        is_float_goal_missed(repair, &repair->float_models) || search->is_limit_reached;
    for (size_t i = 0;
         i < repair->curve_point_count && would_use_limit && repair->required_16bit == 0; i++) {
        const np_curve_point *point = &repair->curve[i];
        if (!point->meets_goal || point->fraction <= repair->options.max_16bit) {
            continue;
        }
        NP_CLEANUP(np_clear_float_models) np_float_models models = {};
        NP_TRY(widen_prefix(search, search->count, point->fraction));
        NP_TRY(has_float_model ? np_measure_float_models(repair, &models) : NNPAR_OK);
        repair->required_16bit = is_float_goal_missed(repair, &models) ? 0 : point->fraction;
    }
    return widen_prefix(search, prefix_length, repair->options.max_16bit);
}

nnpar_status np_assign_mixed_precision(nnpar_repair_result *repair)
{
    precision_search search = {repair, &repair->evaluator->simulation};
    size_t prefix_length = 0;
    NP_TRY(measure_search_samples(repair, &repair->search_metrics));
    NP_TRY(list_candidates(&search));
    if (search.count == 0) {
        return measure_final_models(repair);
    }
    NP_TRY(estimate_noise(&search, RANKING_SAMPLES));
    qsort(search.list, search.count, sizeof *search.list, compare_by_noise);
    if (repair->search_metrics.error_ratio > margin) {
        NP_TRY(widen_prefix(&search, search.count, repair->options.max_16bit));
        bool is_allowed = repair->wide_tensor_count + repair->wide_weight_count > 0;
        repair->steps[NP_STEP_WIDEN].outcome =
            is_allowed ? NP_STEP_NO_IMPROVEMENT : NP_STEP_NOT_ALLOWED;
        NP_TRY(is_allowed ? find_shortest_prefix(&search, &prefix_length) : NNPAR_OK);
    }
    search.is_limit_reached = repair->search_metrics.error_ratio > margin;
    NP_TRY(measure_curve(&search));
    NP_TRY(repair->curve[repair->curve_point_count - 1].held_out.error_ratio > 1
               ? log_limiting_candidate(&search)
               : NNPAR_OK);
    NP_TRY(apply_prefix(&search, prefix_length));
    NP_TRY(measure_final_models(repair));
    NP_TRY(widen_for_float_models(&search, &prefix_length));
    return nnpar_repair_meets_goal(repair) ? NNPAR_OK
                                           : find_required_fraction(&search, prefix_length);
}
