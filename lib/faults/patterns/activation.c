/* Fault patterns of activations: an omitted function, wrong parameters, or a different function. */
#include "faults/generators.h"
#include "kernels/elementwise.h"
#include "kernels/metrics.h"
#include "ops/operands.h"

#include <math.h>
#include <string.h>

typedef struct {
    const char *type;
    const char *names[2]; /* attribute names */
    float values[2];
    const char *description;
} activation_spec;

#define ONE_SIXTH (1.0F / 6)
#define CLIP_ATTRIBUTES {"min", "max"}
#define HARD_SIGMOID_ATTRIBUTES {"alpha", "beta"}

/* A row is activation.parameter for the operators in `parameter_op_types`, and activation.function
 * for all others. */
static const struct {
    activation_spec spec;
    const char *parameter_op_types;
    np_likelihood parameter_likelihood;
} activations[] = {
    {{"Relu", .description = "a plain Relu"}, "Clip LeakyRelu PRelu ThresholdedRelu"},
    {{"Clip", CLIP_ATTRIBUTES, {0, 6}, "Relu6 (a clip to 0..6)"}, "Clip Relu"},
    {{"Clip", CLIP_ATTRIBUTES, {0, 1}, "a clip to 0..1"}, "Clip Relu", NP_RARE},
    {{"Clip", CLIP_ATTRIBUTES, {-1, 1}, "a clip to -1..1"}, "Clip", NP_RARE},
    {{"LeakyRelu", {"alpha"}, {0.01F}, "LeakyRelu with ONNX's default slope of 0.01"},
     "LeakyRelu PRelu"},
    {{"LeakyRelu", {"alpha"}, {0.1F}, "LeakyRelu with the slope 0.1"}, "LeakyRelu PRelu"},
    {{"LeakyRelu", {"alpha"}, {0.2F}, "LeakyRelu with the slope 0.2"}, "LeakyRelu PRelu"},
    {{"LeakyRelu", {"alpha"}, {0.25F}, "LeakyRelu with the slope 0.25"},
     "LeakyRelu PRelu",
     NP_RARE},
    {{"HardSigmoid",
      HARD_SIGMOID_ATTRIBUTES,
      {0.2F, 0.5F},
      "HardSigmoid with ONNX's default slope of 0.2"},
     "HardSigmoid"},
    {{"HardSigmoid",
      HARD_SIGMOID_ATTRIBUTES,
      {ONE_SIXTH, 0.5F},
      "HardSigmoid with PyTorch's slope of 1/6"},
     "HardSigmoid"},
    {{"Elu", .description = "Elu with alpha 1"}, "Elu"},
    {{"Sigmoid", .description = "Sigmoid"}, ""},
    {{"Tanh", .description = "Tanh"}, ""},
    {{"HardSwish", .description = "HardSwish"}, ""},
    {{"Swish", .description = "SiLU (x sigmoid(x))"}, ""},
    {{"Swish", {"alpha"}, {1.702F}, "x sigmoid(1.702 x)"}, ""},
    {{"Gelu", .description = "the exact Gelu"}, ""},
    {{"FastGelu", .description = "Gelu's approximation by tanh"}, ""},
    {{"Mish", .description = "Mish"}, ""},
    {{"Selu", .description = "Selu"}, "Selu"},
    {{"Softplus", .description = "Softplus"}, ""},
    {{"Softsign", .description = "Softsign"}, ""},
};

/* Activations whose attributes are fitted. `values` holds the initial values. */
static const struct {
    activation_spec spec;
    const char *parameter_op_types;
    const char *function_op_types; /* operators for which it is tested as activation.function */
} fitted_activations[] = {
    {{"LeakyRelu", {"alpha"}, {0.1F}}, "LeakyRelu PRelu", "Relu"},
    {{"HardSigmoid", HARD_SIGMOID_ATTRIBUTES, {ONE_SIXTH, 0.5F}}, "HardSigmoid", "Sigmoid"},
    {{"Clip", CLIP_ATTRIBUTES, {0, 0}}, "Clip", ""},
    {{"Elu", {"alpha"}, {1}}, "Elu", ""},
    {{"Celu", {"alpha"}, {1}}, "Celu", ""},
    {{"Selu", {"alpha", "gamma"}, {1.67F, 1.05F}}, "Selu", ""},
    {{"Swish", {"alpha"}, {1}}, "QuickGelu Swish", ""},
};

static nnpar_status run_identity(np_patched_call *patched)
{
    patched->call.y[0] = nnpar_tensor_retain(patched->call.x[0]);
    return NNPAR_OK;
}

static activation_spec get_fitted_spec(const np_fault_hypothesis *hypothesis)
{
    activation_spec spec = *(const activation_spec *)hypothesis->settings;
    for (size_t i = 0; i < hypothesis->fit_parameters.count; i++) {
        spec.values[i] = (float)hypothesis->fit_parameters.values[i];
    }
    return spec;
}

static nnpar_status run_activation(np_patched_call *patched)
{
    activation_spec alternative = get_fitted_spec(patched->hypothesis);
    nnpar_attribute attributes[2];
    size_t count = 0;
    for (; count < 2 && alternative.names[count]; count++) {
        attributes[count] = (nnpar_attribute){alternative.names[count], NNPAR_ATTRIBUTE_FLOAT, 1,
                                              .floats = &alternative.values[count]};
    }
    nnpar_tensor *y;
    NP_TRY(np_patched_call_apply_op(patched, alternative.type, attributes, count,
                                    patched->call.x[0], &y));
    patched->call.y[0] = nnpar_tensor_retain(y);
    return NNPAR_OK;
}

static const char *emit_identity(np_graph_edit *edit)
{
    return edit->inputs[0];
}

static const char *emit_scaled(np_graph_edit *edit, const char *x, double factor)
{
    return factor == 1 ? x : NP_EDIT_APPLY(edit, "Mul", x, np_emit_scalar(edit, factor));
}

/* Returns the factor of x in an activation that is x times a gate, or NULL. Such operators require
 * a recent opset. */
static const char *emit_gate(np_graph_edit *edit, const char *type, double alpha)
{
    const char *x = edit->inputs[0];
    if (strcmp(type, "Swish") == 0) {
        return NP_EDIT_APPLY(edit, "Sigmoid", emit_scaled(edit, x, alpha));
    }
    if (strcmp(type, "Mish") == 0) {
        return NP_EDIT_APPLY(edit, "Tanh", NP_EDIT_APPLY(edit, "Softplus", x));
    }
    if (strcmp(type, "HardSwish") == 0) {
        np_edit_node *node = NP_EDIT_ADD_NODE(edit, "HardSigmoid", x);
        np_edit_set_float(edit, node, "alpha", ONE_SIXTH);
        return node->outputs[0];
    }
    const char *odd;
    if (strcmp(type, "Gelu") == 0) {
        odd = NP_EDIT_APPLY(edit, "Erf", emit_scaled(edit, x, M_SQRT1_2));
    } else if (strcmp(type, "FastGelu") == 0) {
        const char *cube = NP_EDIT_APPLY(edit, "Pow", x, np_emit_scalar(edit, 3));
        const char *sum = NP_EDIT_APPLY(edit, "Add", x, emit_scaled(edit, cube, 0.044715));
        odd = NP_EDIT_APPLY(edit, "Tanh", emit_scaled(edit, sum, sqrt(M_2_PI)));
    } else {
        return nullptr;
    }
    return emit_scaled(edit, NP_EDIT_APPLY(edit, "Add", odd, np_emit_scalar(edit, 1)), 0.5);
}

static const char *emit_activation(np_graph_edit *edit)
{
    activation_spec spec = get_fitted_spec(edit->hypothesis);
    const char *gate = emit_gate(edit, spec.type, spec.names[0] ? spec.values[0] : 1);
    if (gate) {
        return NP_EDIT_APPLY(edit, "Mul", edit->inputs[0], gate);
    }
    np_edit_node *node = NP_EDIT_ADD_NODE(edit, spec.type, edit->inputs[0]);
    for (size_t i = 0; i < 2 && spec.names[i]; i++) {
        if (strcmp(spec.type, "Clip") == 0) {
            np_edit_set_input(edit, node, strcmp(spec.names[i], "min") == 0 ? 1 : 2,
                              np_emit_scalar(edit, spec.values[i]));
        } else {
            np_edit_set_float(edit, node, spec.names[i], spec.values[i]);
        }
    }
    return node->outputs[0];
}

static void describe_fitted_activation(np_text *text, const np_fault_hypothesis *hypothesis)
{
    const activation_spec *alternative = hypothesis->settings;
    np_text_printf(text, "the target computes %s with", alternative->type);
    for (size_t i = 0; i < hypothesis->fit_parameters.count; i++) {
        np_text_printf(text,
                       "%s %s " NP_PARAMETER("%.5g"),
                       i > 0 ? " and" : "", alternative->names[i],
                       hypothesis->fit_parameters.values[i]);
    }
    np_text_printf(text, " (fitted)");
}

/* The derivative with respect to a bound is 0 unless it clips elements, so initialize the bounds
 * well inside the range of `x`. */
static void initialize_clip_bounds(const nnpar_tensor *x, double *initial_values, double *units)
{
    np_range range = np_measure_range(x);
    initial_values[0] = (range.min + range.mean) / 2;
    initial_values[1] = (range.max + 3 * fmax(range.mean, 0)) / 4;
    units[0] = units[1] = (range.max - range.min) / 50;
}

/* The model's bounds are better initial values if they clip some elements. */
static void use_model_clip_bounds(np_call call, double *initial_values)
{
    np_range range = np_measure_range(call.x[0]);
    for (int i = 0; i < 2; i++) {
        double model_bound = NAN;
        if (np_read_float_operand(&call, i == 0 ? "min" : "max", 1 + i, &model_bound) == NNPAR_OK &&
            model_bound > range.min && model_bound < range.max) {
            initial_values[i] = model_bound;
        }
    }
}

static void add_fitted_hypotheses(const np_call *call, np_fault_hypothesis_list *list)
{
    for (size_t i = 0; i < NP_COUNT(fitted_activations); i++) {
        const activation_spec *alternative = &fitted_activations[i].spec;
        bool is_same_function =
            np_find_word(fitted_activations[i].parameter_op_types, call->op->type) >= 0;
        if (!is_same_function &&
            np_find_word(fitted_activations[i].function_op_types, call->op->type) < 0) {
            continue;
        }
        double initial_values[] = {alternative->values[0], alternative->values[1]};
        np_fit_parameters fit_parameters = {alternative->names[1] ? 2 : 1,
                                            .typical_scales = {0.05, 0.05},
                                            describe_fitted_activation};
        if (strcmp(alternative->type, "Clip") == 0) {
            initialize_clip_bounds(call->x[0], initial_values, fit_parameters.typical_scales);
            use_model_clip_bounds(*call, initial_values);
        }
        NP_ADD_HYPOTHESIS(
            list, is_same_function ? NP_CAUSE_ACTIVATION_PARAMETER : NP_CAUSE_ACTIVATION_FUNCTION,
            NP_FITTED, run_activation, alternative,
            "the target computes %s with different attributes", alternative->type);
        np_set_emit_callback(list, emit_activation);
        np_add_fit_parameters(list, &fit_parameters, initial_values);
    }
    if (np_call_has_op_type(call, "Relu")) {
        static const activation_spec upper_clip = {"Clip", {"max", "min"}, {0, 0}};
        double initial_values[2];
        np_fit_parameters fit_parameters = {1, .describe = describe_fitted_activation};
        initialize_clip_bounds(call->x[0], initial_values, fit_parameters.typical_scales);
        NP_ADD_HYPOTHESIS(list, NP_CAUSE_ACTIVATION_PARAMETER, NP_FITTED, run_activation,
                          &upper_clip, "the target's Relu has an upper bound");
        np_set_emit_callback(list, emit_activation);
        np_add_fit_parameters(list, &fit_parameters, &initial_values[1]);
    }
}

static nnpar_status run_swapped_softmax(np_patched_call *patched)
{
    patched->call.op =
        np_find_op("", np_call_has_op_type(&patched->call, "Softmax") ? "LogSoftmax" : "Softmax");
    return np_patched_call_run(patched);
}

void np_generate_activation_hypotheses(const np_call *call, np_fault_hypothesis_list *list)
{
    const char *op_type = call->op->type;
    np_add_hypothesis(list, NP_CAUSE_ACTIVATION_MISSING, NP_COMMON, run_identity, nullptr, 0,
                      "the target skips the %s", op_type);
    np_set_emit_callback(list, emit_identity);
    if (np_ends_with(op_type, "Softmax")) {
        np_add_hypothesis(list, NP_CAUSE_ACTIVATION_FUNCTION, NP_RARE, run_swapped_softmax, nullptr,
                          0, "the target swaps Softmax and LogSoftmax");
    }
    char attribute_text[64] = "";
    const np_unary *function = call->params;
    if (strcmp(op_type, "Clip") == 0) {
        np_format(attribute_text, sizeof attribute_text,
                  " to " NP_PARAMETER("%.4g")
                  ".." NP_PARAMETER("%.4g"),
                  function->activation.alpha, function->activation.beta);
    } else if (np_find_word("Celu Elu HardSigmoid LeakyRelu", op_type) >= 0) {
        np_format(attribute_text, sizeof attribute_text,
                  " with alpha " NP_PARAMETER("%.4g"),
                  function->parameters[0]);
    }
    for (size_t i = 0; i < NP_COUNT(activations) && call->x[0]->dtype == NNPAR_FLOAT32; i++) {
        bool is_same_function = np_find_word(activations[i].parameter_op_types, op_type) >= 0;
        bool has_similar_name =
            strstr(activations[i].spec.type, op_type) || strstr(op_type, activations[i].spec.type);
        np_likelihood function_likelihood =
            has_similar_name && strcmp(op_type, "Relu") != 0 ? NP_COMMON : NP_RARE;
        NP_ADD_HYPOTHESIS(
            list, is_same_function ? NP_CAUSE_ACTIVATION_PARAMETER : NP_CAUSE_ACTIVATION_FUNCTION,
            is_same_function ? activations[i].parameter_likelihood : function_likelihood,
            run_activation, &activations[i].spec,
            "the target computes %s instead of the model's %s%s", activations[i].spec.description,
            op_type, attribute_text);
        np_set_emit_callback(list, emit_activation);
    }
    if (!list->needs_only_exact) {
        add_fitted_hypotheses(call, list);
    }
}
