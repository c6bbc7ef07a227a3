/* Formats the result of a quantization repair. */
#include "quant/repair.h"
#include "report/junit.h"
#include "report/page.h"
#include "report/quantization.h"
#include "report/tasks.h"

#include <math.h>

constexpr int MAX_LISTED_NAMES = 6;

static const struct {
    const char *key;
    const char *label;
} steps[NP_STEP_COUNT] = {
    [NP_STEP_NONE] = {"none", "baseline"},
    [NP_STEP_CLIP] = {"clip", "choose clipping"},
    [NP_STEP_EQUALIZE] = {"equalize", "equalize ranges"},
    [NP_STEP_SATURATE] = {"saturate", "use saturation"},
    [NP_STEP_SPLIT] = {"split", "split outputs"},
    [NP_STEP_BIAS] = {"bias", "correct biases"},
    [NP_STEP_ROUND] = {"round", "round weights"},
    [NP_STEP_WIDEN] = {"widen", "use 16 bits"},
};

static const char *const outcomes[] = {"not needed", "no help", "kept", "not allowed"};
static const char *const calibrations[] = {"default", "minmax", "percentile", "mse"};
static const char *const equivalences[] = {"equivalent", "unchecked", "not equivalent"};

/* Returns the name of the tensor or weighted node at `index` if it has 16 bits, or else NULL. */
typedef const char *wide_name_getter(const np_simulation *simulation, size_t index);

static const char *get_wide_tensor_name(const np_simulation *simulation, size_t index)
{
    const nnpar_graph *graph = simulation->graph;
    bool wide = index < graph->value_count && np_is_wide_tensor(simulation, index);
    return wide ? graph->values[index]->name : nullptr;
}

static const char *get_wide_weights_name(const np_simulation *simulation, size_t index)
{
    const nnpar_graph *graph = simulation->graph;
    bool wide = index < graph->node_count && np_has_wide_weights(simulation, index);
    return wide ? np_node_get_label(graph->nodes[index]) : nullptr;
}

static size_t get_index_limit(const np_simulation *simulation)
{
    return NP_MAX(simulation->graph->value_count, simulation->graph->node_count);
}

static void append_wide_names(np_text *text, const np_simulation *simulation,
                              wide_name_getter *get_name, const char *noun, size_t wide_count,
                              size_t total, unsigned flags)
{
    size_t count = 0;
    for (size_t i = 0; i < get_index_limit(simulation); i++) {
        count += get_name(simulation, i) != nullptr;
    }
    np_text_printf(text, "16 bits for %zu of %zu %s", wide_count, total, noun);
    size_t shown = 0;
    size_t max_count = flags & NNPAR_REPORT_FULL ? count : MAX_LISTED_NAMES;
    for (size_t i = 0; i < get_index_limit(simulation) && shown < max_count; i++) {
        if (get_name(simulation, i)) {
            np_text_printf(text, "%s", shown++ > 0 ? ", " : ": ");
            np_text_append_name(text, get_name(simulation, i), 0);
        }
    }
    np_text_printf(text, "%s\n", shown < count ? ", ... (--all lists them)" : "");
}

static void append_metric(np_text *text, double metric, const char *unit)
{
    if (isnan(metric)) {
        np_text_printf(text, " %10s", "-");
    } else {
        np_text_printf(text, " %*.*f%s", unit[0] == '%' ? 9 : 7, unit[0] == '%' ? 2 : 1, metric,
                       unit);
    }
}

static void append_steps(np_text *text, const nnpar_repair_result *repair, unsigned flags)
{
    np_text_printf(text, "  %-16s %10s %10s\n", "step", "agreement", "SQNR");
    for (size_t i = 0; i < NP_STEP_COUNT; i++) {
        const np_step_record *step = &repair->steps[i];
        if (step->outcome != NP_STEP_KEPT && !np_has_details(flags)) {
            continue;
        }
        np_text_printf(text, "  %-16s", steps[i].label);
        if (step->outcome == NP_STEP_KEPT) {
            append_metric(text, 100 * step->held_out.agreement, "%");
            append_metric(text, step->held_out.sqnr, " dB");
        } else {
            np_text_printf(text, " %10s", outcomes[step->outcome]);
        }
        np_text_printf(text, "\n");
    }
}

static const char *get_model_label(nnpar_repair_model model)
{
    return model == NNPAR_REPAIR_MODEL_QDQ        ? "QDQ model"
           : model == NNPAR_REPAIR_MODEL_ADJUSTED ? "adjusted model"
                                                  : "equivalent model";
}

static void append_goal(np_text *text, const nnpar_repair_result *repair, unsigned flags)
{
    np_repair_goal goal = np_get_applied_goal(repair);
    bool met = nnpar_repair_meets_goal(repair);
    np_text_printf(text, "Repair: the goal of ");
    if (repair->min_agreement > 0) {
        np_text_printf(text, "%g%% task agreement%s", 100 * repair->min_agreement,
                       goal.agreement > 0 || goal.sqnr_db > 0 ? " and " : "");
    }
    if (goal.agreement > 0) {
        np_text_printf(text, "%g%% agreement%s", 100 * goal.agreement,
                       goal.sqnr_db > 0 ? " and " : "");
    }
    if (goal.sqnr_db > 0) {
        np_text_printf(text, "%g dB", goal.sqnr_db);
    } else if (goal.agreement == 0 && repair->min_agreement == 0) {
        np_text_printf(text, "passing outputs");
    }
    np_text_printf(text, " is ");
    np_text_append_highlighted(text, flags, met ? NP_GREEN : NP_RED, met ? "met" : "missed", 0);
    np_text_printf(text, " on %zu held-out sample%s", repair->held_out_samples.count,
                   np_get_plural_suffix(repair->held_out_samples.count));
    if (repair->rare_class_samples.count > 0) {
        np_text_printf(text, "%s %zu calibration sample%s with classes that those lack",
                       repair->test_samples.count > 0 ? "," : " and",
                       repair->rare_class_samples.count,
                       np_get_plural_suffix(repair->rare_class_samples.count));
    }
    if (repair->test_samples.count > 0) {
        np_text_printf(text, " and %zu test sample%s", repair->test_samples.count,
                       np_get_plural_suffix(repair->test_samples.count));
    }
    np_text_printf(text, ", in simulation of the %s.\n",
                   get_model_label(nnpar_repair_get_evaluated_model(repair)));
}

static bool is_qdq_evaluated(const nnpar_repair_result *repair)
{
    return nnpar_repair_get_evaluated_model(repair) == NNPAR_REPAIR_MODEL_QDQ;
}

static void append_shortfall(np_text *text, const nnpar_repair_result *repair)
{
    const np_repair_metrics *evaluated = np_get_evaluated_metrics(repair);
    bool misses_adjusted_model =
        !(repair->options.deployable_models & NNPAR_REPAIR_MODEL_ADJUSTED) &&
        np_get_max_error_ratio(&repair->float_models.adjusted) <= 1;
    if (!is_qdq_evaluated(repair) && misses_adjusted_model) {
        np_text_printf(text, "The adjusted model meets it: pass --save-adjusted-model.\n");
    } else if (repair->required_16bit > 0) {
        np_text_printf(text,
                       "It needs 16 bits for about %g%% of the tensors and weights, and the limit "
                       "is %g%%: pass --max-16bit %g%%.\n",
                       100 * repair->required_16bit, 100 * repair->options.max_16bit,
                       100 * repair->required_16bit);
    } else if (evaluated->error_ratio <= 1 && evaluated->class_error_ratio > 1) {
        np_text_printf(text, "The held-out samples alone meet it, so a rare class is at fault. "
                             "Calibrate on more samples with such classes, or lower --goal.\n");
    } else if (evaluated->error_ratio <= 1) {
        np_text_printf(text, "Only the test samples miss it; calibrate on more samples like them, "
                             "or set a higher goal than you need.\n");
    } else if (!is_qdq_evaluated(repair) && np_get_max_error_ratio(&repair->held_out) <= 1) {
        np_text_printf(text,
                       "The QDQ model meets it: pass --qdq if the toolchain accepts quantized "
                       "models. Otherwise calibrate on more samples, or lower --goal.\n");
    } else if (repair->search_metrics.error_ratio <= 1) {
        np_text_printf(text, "It was met on the calibration samples; pass more samples, or set "
                             "a higher goal than you need.\n");
    } else if (repair->curve_point_count > 0 &&
               repair->curve[repair->curve_point_count - 1].held_out.error_ratio > 1) {
        np_text_printf(text, "16 bits everywhere miss it too. Lower --goal, or keep the most "
                             "sensitive layers in float.\n");
    } else {
        np_text_printf(text, "Calibrate on more samples, or lower --goal.\n");
    }
}

static void append_curve(np_text *text, const nnpar_repair_result *repair)
{
    np_text_printf(text, "  %-16s %10s %10s %8s %8s\n", "--max-16bit", "agreement", "SQNR",
                   "tensors", "weights");
    for (size_t i = 0; i < repair->curve_point_count; i++) {
        const np_curve_point *point = &repair->curve[i];
        np_text_printf(text, "  %10.4g%%     ", 100 * point->fraction);
        append_metric(text, 100 * point->held_out.agreement, "%");
        append_metric(text, point->held_out.sqnr, " dB");
        np_text_printf(text, " %8zu %8zu\n", point->tensor_count, point->weight_count);
    }
}

/* The graph that the adjusted and the quantized model derive from. */
static const np_equalized_graph *get_final_equalization(const nnpar_repair_result *repair)
{
    const np_equalization *equalization = &repair->equalization;
    return equalization->approximate.graph ? &equalization->approximate : &equalization->exact;
}

static void append_added_layers(np_text *text, const nnpar_repair_result *repair,
                                const np_equalized_graph *equalized, const char *subject,
                                unsigned flags)
{
    size_t count = equalized->added_layer_count;
    double multiplication_count = 0;
    for (size_t i = 0; i < count; i++) {
        multiplication_count += equalized->added_layers[i].multiplication_count;
    }
    if (count > 0) {
        np_text_printf(
            text, "Equalization added %zu layer%s%s, for %.2g%% more multiplications%s\n", count,
            np_get_plural_suffix(count), subject,
            100 * multiplication_count / fmax(repair->equalization.multiplication_count, 1),
            flags & NNPAR_REPORT_FULL ? ":" : " (--all lists them).");
    }
    for (size_t i = 0; i < count && flags & NNPAR_REPORT_FULL; i++) {
        const np_added_layer *layer = &equalized->added_layers[i];
        np_text_printf(text, "  a %s after ", layer->op_type);
        np_text_append_name(text, layer->tensor, 0);
        np_text_printf(text, " %s\n", layer->reason);
    }
}

static void append_changes(np_text *text, const nnpar_repair_result *repair, unsigned flags)
{
    const np_simulation *simulation = &repair->evaluator->simulation;
    const np_equalized_graph *final = get_final_equalization(repair);
    const np_equalized_graph *exact = &repair->equalization.exact;
    bool differ = exact->added_layer_count != final->added_layer_count;
    append_added_layers(text, repair, final, differ ? " to the adjusted model" : "", flags);
    if (differ) {
        append_added_layers(text, repair, exact, " to the equivalent model", flags);
    }
    if (repair->calibration != repair->options.calibration) {
        np_text_printf(
            text, "Calibrate with %s instead of %s%s.\n", calibrations[repair->calibration],
            calibrations[repair->options.calibration],
            np_is_step_kept(repair, NP_STEP_CLIP) ? "" : ", which suits the equalized ranges");
    }
    if (repair->remainder) {
        np_text_printf(text,
                       "The repaired model has %zu outputs. The host must dequantize each with its "
                       "own scale, and join them as the model from --remainder does.\n",
                       repair->graph->output_count);
    }
    if (np_is_step_kept(repair, NP_STEP_WIDEN)) {
        append_wide_names(text, simulation, get_wide_tensor_name, "tensors",
                          repair->wide_tensor_count, repair->tensor_count, flags);
        append_wide_names(text, simulation, get_wide_weights_name, "layers' weights",
                          repair->wide_weight_count, repair->weight_count, flags);
    }
    if (repair->softmax_clip_count > 0) {
        np_text_printf(text,
                       "The adjusted model has a Clip after %zu Softmax node%s with small results, "
                       "for quantizers that assume a range of 1.\n",
                       repair->softmax_clip_count,
                       np_get_plural_suffix(repair->softmax_clip_count));
    }
    if (repair->bound_clip_count > 0 && np_has_details(flags)) {
        np_text_printf(text, "The adjusted model limits outliers with %zu Clip%s.\n",
                       repair->bound_clip_count, np_get_plural_suffix(repair->bound_clip_count));
    }
    if (repair->unfused_activation_count > 0) {
        np_text_printf(
            text,
            "In the adjusted model, a Clip makes %zu PRelu or LeakyRelu node%s a separate layer.\n",
            repair->unfused_activation_count,
            np_get_plural_suffix(repair->unfused_activation_count));
    }
    if (final->clip_count > 0) {
        np_text_printf(text, "%zu fused Clip%s the input of a sigmoid to the range that matters.\n",
                       final->clip_count, final->clip_count == 1 ? " limits" : "s limit");
    }
}

static const np_repair_metrics *get_model_metrics(const nnpar_repair_result *repair,
                                                  nnpar_repair_model model)
{
    return model == NNPAR_REPAIR_MODEL_QDQ        ? &repair->held_out
           : model == NNPAR_REPAIR_MODEL_ADJUSTED ? &repair->float_models.adjusted
                                                  : &repair->float_models.equivalent;
}

static void append_model_metrics(np_text *text, const nnpar_repair_result *repair,
                                 nnpar_repair_model model, const char *option)
{
    const np_repair_metrics *metrics = get_model_metrics(repair, model);
    np_text_printf(text, "  %-16s", get_model_label(model));
    append_metric(text, 100 * metrics->agreement, "%");
    append_metric(text, metrics->sqnr, " dB");
    np_text_printf(text, "  goal %-6s  %s\n",
                   np_get_max_error_ratio(metrics) <= 1 ? "met" : "missed", option);
}

static void append_models(np_text *text, const nnpar_repair_result *repair, unsigned flags)
{
    np_text_printf(text, "  %-16s %10s %10s\n", "model", "agreement", "SQNR");
    append_model_metrics(text, repair, NNPAR_REPAIR_MODEL_ADJUSTED, "--save-adjusted-model");
    append_model_metrics(text, repair, NNPAR_REPAIR_MODEL_EQUIVALENT, "-o");
    append_model_metrics(text, repair, NNPAR_REPAIR_MODEL_QDQ, "--qdq");
    np_text_printf(text,
                   "A toolchain calibrates the first two itself%s. The QDQ model "
                   "has every step:\n",
                   np_is_step_kept(repair, NP_STEP_WIDEN) ? ", with the 16-bit layers listed below"
                                                          : "");
    append_steps(text, repair, flags);
    bool is_curve_relevant = is_qdq_evaluated(repair) && !nnpar_repair_meets_goal(repair);
    if (repair->curve_point_count > 1 && (np_has_details(flags) || is_curve_relevant)) {
        append_curve(text, repair);
    }
    if (repair->float_models.adjusted_in_float.sqnr < NP_EXACT_DB && np_has_details(flags)) {
        np_text_printf(text,
                       "The model from --save-adjusted-model is meant to be quantized: in float, "
                       "its SQNR is %.1f dB.\n",
                       repair->float_models.adjusted_in_float.sqnr);
    }
}

static void append_outputs(np_text *text, const nnpar_quantization *quantization,
                           const nnpar_repair_result *repair)
{
    const np_evaluation *evaluation = &repair->evaluation;
    np_task_report report = np_create_quantization_task_report(quantization, evaluation);
    np_text_printf(text, "Outputs of the %s, on the %s samples:\n",
                   get_model_label(nnpar_repair_get_evaluated_model(repair)),
                   repair->test_samples.count > 0         ? "test"
                   : repair->rare_class_samples.count > 0 ? "held-out and rare-class"
                                                          : "held-out");
    for (size_t i = 0; i < evaluation->quality.output_count; i++) {
        np_text_append_output_quality(text, evaluation, i);
        np_text_append_task_details(text, &report, i);
    }
    np_text_append_custom_metrics(text, evaluation);
}

static void append_repair(np_text *text, const nnpar_quantization *quantization,
                          const nnpar_repair_result *repair, unsigned flags)
{
    const np_verification *verification = &repair->verification;
    append_goal(text, repair, flags);
    if (!nnpar_repair_meets_goal(repair)) {
        append_shortfall(text, repair);
    }
    append_models(text, repair, flags);
    append_outputs(text, quantization, repair);
    append_changes(text, repair, flags);
    if (verification->equivalence == NNPAR_EQUIVALENT) {
        np_text_printf(text, "The repaired float model agrees with the original in %zu trials.\n",
                       verification->trial_count);
    } else {
        np_text_printf(text,
                       "The repaired float model is %s: ", equivalences[verification->equivalence]);
        np_text_append_name(text,
                            text->redaction >= NP_REDACT_PARAMETERS ? NP_PARAMETER("")
                            : verification->reason                  ? verification->reason
                                                                    : "",
                            0);
        np_text_printf(text, "\n");
    }
}

static void write_metrics(np_json *json, const char *key, const np_repair_metrics *metrics)
{
    np_json_open(json, key, '{');
    np_json_write_double(json, "agreement", metrics->agreement);
    np_json_write_double(json, "sqnr_db", metrics->sqnr);
    np_json_close(json, '}');
}

static void write_wide_names(np_json *json, const char *key, const np_simulation *simulation,
                             wide_name_getter *get_name)
{
    np_json_open(json, key, '[');
    for (size_t i = 0; i < get_index_limit(simulation); i++) {
        if (get_name(simulation, i)) {
            np_json_write_string(json, nullptr, get_name(simulation, i));
        }
    }
    np_json_close(json, ']');
}

static void write_steps(np_json *json, const nnpar_repair_result *repair)
{
    const np_repair_metrics *metrics = &repair->steps[NP_STEP_NONE].held_out;
    np_json_open(json, "steps", '[');
    for (size_t i = NP_STEP_NONE + 1; i < NP_STEP_COUNT; i++) {
        np_json_open(json, nullptr, '{');
        np_json_write_string(json, "step", steps[i].key);
        np_json_write_string(json, "label", steps[i].label);
        np_json_write_string(json, "outcome", outcomes[repair->steps[i].outcome]);
        write_metrics(json, "before", metrics);
        metrics = repair->steps[i].outcome == NP_STEP_KEPT ? &repair->steps[i].held_out : metrics;
        write_metrics(json, "after", metrics);
        np_json_close(json, '}');
    }
    np_json_close(json, ']');
}

static const char *get_model_key(nnpar_repair_model model)
{
    return model == NNPAR_REPAIR_MODEL_QDQ        ? "qdq_model"
           : model == NNPAR_REPAIR_MODEL_ADJUSTED ? "adjusted_model"
                                                  : "equivalent_model";
}

/* Leaves the model's object open. */
static void open_model(np_json *json, const nnpar_repair_result *repair, nnpar_repair_model model)
{
    const np_repair_metrics *metrics = get_model_metrics(repair, model);
    np_json_open(json, get_model_key(model), '{');
    np_json_write_double(json, "agreement", metrics->agreement);
    np_json_write_double(json, "sqnr_db", metrics->sqnr);
    np_json_write_bool(json, "met", np_get_max_error_ratio(metrics) <= 1);
}

static void write_models(np_json *json, const nnpar_repair_result *repair)
{
    const nnpar_repair_model models[] = {NNPAR_REPAIR_MODEL_EQUIVALENT,
                                         NNPAR_REPAIR_MODEL_ADJUSTED};
    const np_equalized_graph *graphs[] = {&repair->equalization.exact,
                                          get_final_equalization(repair)};
    np_json_write_string(json, "evaluated_model",
                         get_model_key(nnpar_repair_get_evaluated_model(repair)));
    open_model(json, repair, NNPAR_REPAIR_MODEL_QDQ);
    np_json_close(json, '}');
    for (size_t i = 0; i < NP_COUNT(models); i++) {
        open_model(json, repair, models[i]);
        np_json_write_int(json, "added_clips",
                          (int64_t)(graphs[i]->clip_count +
                                    i * (repair->softmax_clip_count + repair->bound_clip_count)));
        if (i > 0) {
            np_json_write_double(json, "float_sqnr_db",
                                 repair->float_models.adjusted_in_float.sqnr);
            np_json_write_int(json, "unfused_activations",
                              (int64_t)repair->unfused_activation_count);
            np_json_write_int(json, "fitted_samples", (int64_t)repair->fitted_sample_count);
        }
        np_json_close(json, '}');
    }
}

static void write_curve(np_json *json, const nnpar_repair_result *repair)
{
    np_json_write_double(json, "max_16bit", repair->options.max_16bit);
    np_json_write_double(json, "required_16bit",
                         repair->required_16bit > 0 ? repair->required_16bit : NAN);
    np_json_write_int(json, "tensor_count", (int64_t)repair->tensor_count);
    np_json_write_int(json, "weight_count", (int64_t)repair->weight_count);
    np_json_open(json, "curve", '[');
    for (size_t i = 0; i < repair->curve_point_count; i++) {
        const np_curve_point *point = &repair->curve[i];
        np_json_open(json, nullptr, '{');
        np_json_write_double(json, "max_16bit", point->fraction);
        np_json_write_int(json, "wide_tensor_count", (int64_t)point->tensor_count);
        np_json_write_int(json, "wide_weight_count", (int64_t)point->weight_count);
        np_json_write_double(json, "agreement", point->held_out.agreement);
        np_json_write_double(json, "sqnr_db", point->held_out.sqnr);
        np_json_write_bool(json, "met", point->meets_goal);
        np_json_close(json, '}');
    }
    np_json_close(json, ']');
}

static void write_added_layers(np_json *json, const char *key, const nnpar_repair_result *repair,
                               const np_equalized_graph *equalized)
{
    np_json_open(json, key, '[');
    for (size_t i = 0; i < equalized->added_layer_count; i++) {
        const np_added_layer *layer = &equalized->added_layers[i];
        np_json_open(json, nullptr, '{');
        np_json_write_string(json, "op", layer->op_type);
        np_json_write_string(json, "input", layer->tensor);
        np_json_write_string(json, "reason", layer->reason);
        np_json_write_double(json, "cost",
                             layer->multiplication_count /
                                 fmax(repair->equalization.multiplication_count, 1));
        np_json_close(json, '}');
    }
    np_json_close(json, ']');
}

static void write_task_metrics(np_json *json, const nnpar_quantization *quantization,
                               const np_evaluation *evaluation)
{
    np_task_report report = np_create_quantization_task_report(quantization, evaluation);
    np_json_open(json, "metrics", '[');
    for (size_t i = 0; i < evaluation->quality.output_count; i++) {
        np_json_open(json, nullptr, '{');
        np_json_write_string(json, "name", evaluation->quality.outputs[i].value->name);
        np_json_write_task_metrics(json, &report, i);
        np_json_close(json, '}');
    }
    np_json_close(json, ']');
    np_json_write_custom_metrics(json, evaluation);
}

static void write_repaired_model(np_json *json, const nnpar_repair_result *repair)
{
    np_json_write_string(json, "equivalence", equivalences[repair->verification.equivalence]);
    np_json_write_unmarked_message(json, "reason", repair->verification.reason);
    np_json_open(json, "outputs", '[');
    for (size_t i = 0; i < repair->graph->output_count; i++) {
        np_json_write_string(json, nullptr, repair->graph->outputs[i].value->name);
    }
    np_json_close(json, ']');
    np_json_open(json, "notes", '[');
    const nnpar_graph *equalized = repair->equalization.exact.graph;
    for (size_t i = 0; equalized && i < equalized->note_count; i++) {
        np_json_write_unmarked_message(json, nullptr, equalized->notes[i].text);
    }
    np_json_close(json, ']');
    write_added_layers(json, "added_layers", repair, &repair->equalization.exact);
    write_added_layers(json, "adjusted_added_layers", repair, get_final_equalization(repair));
}

static void write_repair(np_json *json, const nnpar_quantization *quantization,
                         const nnpar_repair_result *repair)
{
    const nnpar_repair_options *options = &repair->options;
    np_json_open(json, "repair", '{');
    write_metrics(json, "goal",
                  &(np_repair_metrics){options->goal_agreement > 0 ? options->goal_agreement : NAN,
                                       options->goal_db > 0 ? options->goal_db : NAN});
    np_json_write_double(json, "min_agreement",
                         repair->min_agreement > 0 ? repair->min_agreement : NAN);
    np_json_write_bool(json, "met", nnpar_repair_meets_goal(repair));
    np_json_write_int(json, "calibration_samples", (int64_t)repair->calibration_samples.count);
    np_json_write_int(json, "held_out_samples", (int64_t)repair->held_out_samples.count);
    np_json_write_int(json, "rare_class_samples", (int64_t)repair->rare_class_samples.count);
    np_json_write_int(json, "test_samples", (int64_t)repair->test_samples.count);
    write_metrics(json, "before", &repair->steps[NP_STEP_NONE].held_out);
    write_metrics(json, "after", &repair->held_out);
    write_steps(json, repair);
    np_json_write_string(json, "calibration", calibrations[repair->calibration]);
    write_wide_names(json, "wide_tensors", &repair->evaluator->simulation, get_wide_tensor_name);
    write_wide_names(json, "wide_weights", &repair->evaluator->simulation, get_wide_weights_name);
    write_curve(json, repair);
    write_models(json, repair);
    write_task_metrics(json, quantization, &repair->evaluation);
    write_repaired_model(json, repair);
    np_json_close(json, '}');
}

static void append_full_report(np_text *text, const nnpar_quantization *quantization,
                               const nnpar_repair_result *repair, unsigned flags)
{
    append_repair(text, quantization, repair, flags);
    if (quantization && np_has_details(flags)) {
        np_text_printf(text, "\nBefore the repair:\n");
        np_text_append_quantization(text, quantization, flags);
    } else if (quantization) {
        np_text_append_quantization_causes(text, quantization, flags);
        np_text_append_backend(text, quantization);
        np_text_printf(text, "Calibrated on %zu sample%s, without the held-out ones.\n",
                       repair->calibration_samples.count,
                       np_get_plural_suffix(repair->calibration_samples.count));
    }
    np_text_redact(text, 0);
}

static void write_full_report(np_json *json, const nnpar_quantization *quantization,
                              const nnpar_repair_result *repair)
{
    if (quantization) {
        np_json_write_quantization(json, quantization);
    }
    write_repair(json, quantization, repair);
}

nnpar_status nnpar_report_repair(nnpar_context *ctx, const nnpar_quantization *quantization,
                                 const nnpar_repair_result *repair, unsigned flags, char **out)
{
    NP_BEGIN(ctx, out, repair);
    NP_TRY(np_check_report_flags(ctx, flags, NNPAR_REPORT_HTML | NNPAR_REPORT_JUNIT, "a repair"));
    const nnpar_graph *graph = quantization ? quantization->original : repair->graph;
    if (flags & NNPAR_REPORT_HTML) {
        np_page page;
        np_page_begin(ctx, "quantize", graph, flags, &page);
        if (quantization) {
            np_page_register_quantization_tensors(&page, quantization);
        }
        append_full_report(&page.summary, quantization, repair, NP_REPORT_DETAILS);
        write_full_report(&page.json, quantization, repair);
        if (quantization) {
            np_json_write_previews(&page.json, &quantization->evaluation);
        }
        return np_page_finish(&page, quantization ? quantization->snapshots : nullptr, out);
    }
    if (flags & NNPAR_REPORT_JUNIT) {
        np_junit junit = np_junit_begin(ctx, "quantize", graph);
        append_full_report(&junit.summary, quantization, repair, NP_REPORT_DETAILS);
        np_junit_add_repair(&junit, repair);
        return np_junit_finish(&junit, quantization ? &quantization->warnings : nullptr, out);
    }
    np_text text = {.ctx = ctx};
    if (flags & NNPAR_REPORT_JSON) {
        np_json json = np_json_begin(&text, "quantize");
        write_full_report(&json, quantization, repair);
        np_json_end(&json);
    } else {
        append_full_report(&text, quantization, repair, flags);
    }
    return np_text_finish(&text, out);
}
