/* Implements RNN, GRU and LSTM. */
#include "kernels/recurrent.h"
#include "ops/token_operands.h"

#include <math.h>

enum {
    INPUT_X,
    INPUT_W,
    INPUT_R,
    INPUT_BIAS,
    INPUT_LENGTHS,
    INPUT_HIDDEN,
    INPUT_CELL,
    INPUT_PEEPHOLES
};

enum {
    FORWARD,
    REVERSE,
    BIDIRECTIONAL
};

typedef struct {
    np_cell_kind kind;
    int64_t gates;
    size_t function_count;
    const char *functions[NP_MAX_GATE_FUNCTIONS];
} cell_type;

typedef struct {
    np_recurrence layer; /* parameters shared by both directions */
    int direction;
    int64_t directions;
    bool batch_first;
    bool uses_default_alpha;
    np_gate_function functions[2][NP_MAX_GATE_FUNCTIONS];
} recurrent_params;

#define GATE_FUNCTION(name, formula)                                                          \
    static double name(double x, [[maybe_unused]] double alpha, [[maybe_unused]] double beta) \
    {                                                                                         \
        return formula;                                                                       \
    }

GATE_FUNCTION(apply_relu, x < 0 ? 0 : x)
GATE_FUNCTION(apply_tanh, tanh(x))
GATE_FUNCTION(apply_sigmoid, 1 / (1 + exp(-x)))
GATE_FUNCTION(apply_affine, beta + (alpha * x))
GATE_FUNCTION(apply_leaky_relu, x < 0 ? alpha * x : x)
GATE_FUNCTION(apply_thresholded_relu, x < alpha ? 0 : x)
GATE_FUNCTION(apply_scaled_tanh, tanh(beta *x) * alpha)
GATE_FUNCTION(apply_hard_sigmoid, isnan(x) ? x : fmin(fmax(alpha *x + beta, 0), 1))
GATE_FUNCTION(apply_elu, x < 0 ? alpha * expm1(x) : x)
GATE_FUNCTION(apply_softsign, x / (1 + fabs(x)))
GATE_FUNCTION(apply_softplus, fmax(x, 0) + log1p(exp(-fabs(x))))

typedef struct {
    const char *name;
    int parameter_count;
    np_gate_function function; /* default alpha and beta; NaN if there is no default */
} named_function;

static const named_function named_functions[] = {
    {"Relu", 0, {apply_relu, 0, 0}},
    {"Tanh", 0, {apply_tanh, 0, 0}},
    {"Sigmoid", 0, {apply_sigmoid, 0, 0}},
    {"Affine", 2, {apply_affine, 1, 0}},
    {"LeakyRelu", 1, {apply_leaky_relu, 0.01F, 0}},
    {"ThresholdedRelu", 1, {apply_thresholded_relu, 1, 0}},
    {"ScaledTanh", 2, {apply_scaled_tanh, NAN, NAN}},
    {"HardSigmoid", 2, {apply_hard_sigmoid, 0.2F, 0.5}},
    {"Elu", 1, {apply_elu, 1, 0}},
    {"Softsign", 0, {apply_softsign, 0, 0}},
    {"Softplus", 0, {apply_softplus, 0, 0}},
};

/* The activation_alpha or activation_beta list, consumed in order by the activations that use it.
 */
typedef struct {
    const nnpar_attribute *list;
    size_t next;
} parameter_queue;

static void pop_parameter(parameter_queue *queue, bool is_needed, double *value)
{
    if (is_needed && queue->list && queue->next < queue->list->count) {
        *value = queue->list->floats[queue->next++];
    }
}

static nnpar_status decode_activation(const np_call *call, const char *name,
                                      parameter_queue *queues, np_gate_function *function)
{
    for (size_t i = 0; i < NP_COUNT(named_functions); i++) {
        const named_function *candidate = &named_functions[i];
        if (np_is_equal_ignore_case(candidate->name, name)) {
            bool has_alpha = queues[0].list && queues[0].next < queues[0].list->count;
            *function = candidate->function;
            ((recurrent_params *)call->params)->uses_default_alpha |=
                !has_alpha &&
                (function->apply == apply_affine || function->apply == apply_thresholded_relu);
            pop_parameter(&queues[0], candidate->parameter_count > 0, &function->alpha);
            pop_parameter(&queues[1], candidate->parameter_count > 1, &function->beta);
            return isnan(function->alpha) || isnan(function->beta)
                       ? NP_MALFORMED(
                             call,
                             "%s requires activation_alpha and activation_beta, but the entry of "
                             "'%s' is missing or NaN",
                             name, isnan(function->alpha) ? "activation_alpha" : "activation_beta")
                       : NNPAR_OK;
        }
    }
    return NP_UNSUPPORTED(call,
                          "the activation '%s' is not supported; expected an ONNX RNN activation "
                          "such as Relu, Sigmoid or Tanh",
                          name);
}

static nnpar_status decode_activations(const np_call *call, recurrent_params *params)
{
    const cell_type *cell = call->op->detail;
    const nnpar_attribute *names = np_find_attribute(call, "activations");
    size_t per_direction_count = cell->function_count;
    size_t expected_count = per_direction_count * (size_t)params->directions;
    size_t actual_count = names ? names->count : 0;
    bool has_default_count =
        cell->kind == NP_RNN_CELL &&
        actual_count == 2; /* RNN's default has two entries, even for one direction */
    if (actual_count != 0 && actual_count != expected_count && !has_default_count) {
        return NP_MALFORMED(call, "attribute 'activations' has %zu entries; expected %zu",
                            actual_count, expected_count);
    }
    parameter_queue queues[] = {{np_find_attribute(call, "activation_alpha")},
                                {np_find_attribute(call, "activation_beta")}};
    for (size_t i = 0; i < expected_count; i++) {
        const char *name = actual_count ? (const char *)names->strings[i].data
                                        : cell->functions[i % per_direction_count];
        NP_TRY(decode_activation(
            call, name, queues,
            &params->functions[i / per_direction_count][i % per_direction_count]));
    }
    return NNPAR_OK;
}

static np_shape get_state_shape(const recurrent_params *params)
{
    const np_recurrence *layer = &params->layer;
    return params->batch_first ? (np_shape){3, {layer->batch, params->directions, layer->hidden}}
                               : (np_shape){3, {params->directions, layer->batch, layer->hidden}};
}

static nnpar_status decode_sizes(const np_call *call, recurrent_params *params)
{
    np_recurrence *layer = &params->layer;
    NP_TRY(np_require_rank(call, INPUT_X, 3, 3));
    NP_TRY(np_require_rank(call, INPUT_R, 3, 3));
    const int64_t *x = call->in[INPUT_X]->shape.dims;
    layer->steps = x[params->batch_first ? 1 : 0];
    layer->batch = x[params->batch_first ? 0 : 1];
    layer->inputs = x[2];
    layer->hidden = call->in[INPUT_R]->shape.dims[2];
    if (np_find_attribute(call, "hidden_size")) {
        NP_TRY(np_read_count_attribute(call, "hidden_size", &layer->hidden));
    }
    int64_t direction_count = params->directions;
    int64_t width = np_dim_multiply(layer->gates, layer->hidden);
    NP_TRY(np_require_shape(call, INPUT_W, (np_shape){3, {direction_count, width, layer->inputs}}));
    NP_TRY(np_require_shape(call, INPUT_R, (np_shape){3, {direction_count, width, layer->hidden}}));
    NP_TRY(np_require_shape(call, INPUT_BIAS,
                            (np_shape){2, {direction_count, np_dim_multiply(2, width)}}));
    NP_TRY(np_require_type(call, INPUT_LENGTHS, NP_INTEGER));
    NP_TRY(np_require_shape(call, INPUT_LENGTHS, (np_shape){1, {layer->batch}}));
    NP_TRY(np_require_shape(call, INPUT_HIDDEN, get_state_shape(params)));
    NP_TRY(np_require_shape(call, INPUT_CELL, get_state_shape(params)));
    return np_require_shape(call, INPUT_PEEPHOLES,
                            (np_shape){2, {direction_count, np_dim_multiply(3, layer->hidden)}});
}

static nnpar_status decode_recurrent(np_call *call)
{
    recurrent_params *params = call->params;
    const cell_type *cell = call->op->detail;
    params->layer = (np_recurrence){
        .kind = cell->kind,
        .gates = cell->gates,
        .linear_before_reset = np_get_int_attribute(call, "linear_before_reset", 0) != 0,
        .input_forget = np_get_int_attribute(call, "input_forget", 0) != 0,
        .clip = np_get_float_attribute(call, "clip", INFINITY),
    };
    if (!(params->layer.clip > 0)) {
        return NP_MALFORMED(call, "clip must be positive, got %g", (double)params->layer.clip);
    }
    int64_t layout = np_get_int_attribute(call, "layout", 0);
    if (layout != 0 && layout != 1) {
        return NP_UNSUPPORTED(call, "layout=%lld is not supported; expected 0 or 1",
                              (long long)layout);
    }
    params->batch_first = layout == 1;
    NP_TRY(np_read_enum_attribute(call, "direction", "forward reverse bidirectional",
                                  &params->direction));
    params->directions = params->direction == BIDIRECTIONAL ? 2 : 1;
    NP_TRY(decode_activations(call, params));
    return decode_sizes(call, params);
}

static nnpar_status infer_recurrent(np_call *call)
{
    const recurrent_params *params = call->params;
    const np_recurrence *layer = &params->layer;
    int64_t direction_count = params->directions;
    call->out[0].shape =
        params->batch_first
            ? (np_shape){4, {layer->batch, layer->steps, direction_count, layer->hidden}}
            : (np_shape){4, {layer->steps, direction_count, layer->batch, layer->hidden}};
    call->out[1].shape = get_state_shape(params);
    call->out[2].shape = get_state_shape(params);
    return NNPAR_OK;
}

static nnpar_status read_lengths(np_call *call, np_recurrence *layer)
{
    const nnpar_tensor *lengths_input = call->x[INPUT_LENGTHS];
    int64_t *lengths;
    NP_CALL_NEW(call, lengths, (size_t)layer->batch);
    for (int64_t i = 0; i < layer->batch; i++) {
        lengths[i] = lengths_input ? np_tensor_get_int(lengths_input, (size_t)i) : layer->steps;
        if (lengths[i] < 0 || lengths[i] > layer->steps) {
            return NP_MALFORMED(call, "sequence_lens contains %lld; expected 0 to %lld",
                                (long long)lengths[i], (long long)layer->steps);
        }
    }
    layer->lengths = lengths;
    return NNPAR_OK;
}

/* Returns the slice of `input` for one direction, which indexes axis 0. */
static np_array get_direction_weights(const np_call *call, int input, int64_t direction_index)
{
    const nnpar_tensor *weights = call->x[input];
    return np_array_advance(
        np_array_wrap_tensor(weights),
        weights ? direction_index * (int64_t)weights->count / weights->shape.dims[0] : 0);
}

static np_recurrence bind_direction(const np_call *call, int64_t direction_index)
{
    const recurrent_params *params = call->params;
    np_recurrence layer = params->layer;
    int64_t direction_count = params->directions;
    bool batch_first = params->batch_first;
    int64_t start = direction_index * layer.hidden * (batch_first ? 1 : layer.batch);
    layer.reverse = params->direction == REVERSE || direction_index == 1;
    for (size_t i = 0; i < NP_MAX_GATE_FUNCTIONS; i++) {
        layer.functions[i] = params->functions[direction_index][i];
    }
    layer.x = np_array_wrap_tensor(call->x[INPUT_X]);
    layer.w = get_direction_weights(call, INPUT_W, direction_index);
    layer.r = get_direction_weights(call, INPUT_R, direction_index);
    layer.bias = get_direction_weights(call, INPUT_BIAS, direction_index);
    layer.peepholes = get_direction_weights(call, INPUT_PEEPHOLES, direction_index);
    layer.initial_hidden = np_array_advance(np_array_wrap_tensor(call->x[INPUT_HIDDEN]), start);
    layer.initial_cell = np_array_advance(np_array_wrap_tensor(call->x[INPUT_CELL]), start);
    layer.y = np_array_advance(np_array_wrap_tensor(call->y[0]), layer.steps > 0 ? start : 0);
    layer.final_hidden = np_array_advance(np_array_wrap_tensor(call->y[1]), start);
    layer.final_cell = np_array_advance(np_array_wrap_tensor(call->y[2]), start);
    layer.x_layout =
        batch_first ? (np_sequence_layout){1, layer.steps} : (np_sequence_layout){layer.batch, 1};
    layer.y_layout = batch_first
                         ? (np_sequence_layout){direction_count, direction_count * layer.steps}
                         : (np_sequence_layout){direction_count * layer.batch, 1};
    layer.state_stride = batch_first ? direction_count : 1;
    return layer;
}

static nnpar_status run_recurrent(np_call *call)
{
    recurrent_params *params = call->params;
    if (np_has_only_empty_outputs(call)) {
        return NNPAR_OK;
    }
    NP_TRY(read_lengths(call, &params->layer));
    np_workspace workspace = np_call_get_workspace(call);
    for (int64_t direction_index = 0; direction_index < params->directions; direction_index++) {
        np_recurrence layer = bind_direction(call, direction_index);
        NP_TRY(np_run_recurrent_layer(&workspace, &layer));
    }
    return NNPAR_OK;
}

static const cell_type rnn = {NP_RNN_CELL, 1, 1, {"Tanh"}};
static const cell_type gru = {NP_GRU_CELL, 3, 2, {"Sigmoid", "Tanh"}};
static const cell_type lstm = {NP_LSTM_CELL, 4, 3, {"Sigmoid", "Tanh", "Tanh"}};

/* The opset 6 attribute output_sequence only marks output 0 as optional, and is ignored. */
static const char *describe_recurrent_deviation(const np_call *call)
{
    return ((const recurrent_params *)call->params)->uses_default_alpha
               ? "an Affine or ThresholdedRelu activation has no alpha; ONNX Runtime uses 0, and "
                 "nnparity follows the specification, which uses that operator's default of 1"
               : nullptr;
}

#define RECURRENT(type, inputs, states, extra_attributes, cell)                                  \
    type, 3, inputs, NP_FLOATING,                                                                \
        "activation_alpha:F activation_beta:F activations:S clip:f direction:s hidden_size:i "   \
        "layout:i output_sequence:i" extra_attributes,                                           \
        decode_recurrent, infer_recurrent, run_recurrent, sizeof(recurrent_params),              \
        .same_type = 0xFF & ~(1 << INPUT_LENGTHS), .extra_outputs = (states), .detail = &(cell), \
        .describe_deviation = describe_recurrent_deviation,                                      \
        .flags = NP_TRANSCENDENTAL | NP_WEIGHTED_LAYER

static const np_op ops[] = {
    {RECURRENT("RNN", 6, 1, "", rnn), .range_rule = NP_RANGE_MIXING},
    {RECURRENT("GRU", 6, 1, " linear_before_reset:i", gru), .range_rule = NP_RANGE_MIXING},
    {RECURRENT("LSTM", 8, 2, " input_forget:i", lstm), .range_rule = NP_RANGE_MIXING},
};

NP_DEFINE_FAMILY(recurrent, ops);
