/* Fault patterns of float16 overflow in intermediate squares, sums and exponentials. */
#include "faults/generators.h"
#include "kernels/axis_loop.h"
#include "kernels/matmul.h"
#include "kernels/metrics.h"
#include "ops/operands.h"
#include "ops/params.h"

#include <math.h>

typedef struct {
    np_float16_behavior range; /* with `rounds`, the sum is converted to float16 after each term */
    bool has_float32_sum;      /* only the terms are float16 */
    bool uses_uncentered_squares; /* computes the variance as E[x^2] - E[x]^2 */
} accumulator;

static const accumulator *get_accumulator(const np_patched_call *patched)
{
    return patched->hypothesis->settings;
}

static double add_term(const accumulator *settings, double sum, double term)
{
    sum += np_simulate_float16(settings->range, term);
    return settings->range.rounds ? np_simulate_float16(settings->range, sum) : sum;
}

static double finalize_sum(const accumulator *settings, double sum)
{
    return settings->has_float32_sum ? sum : np_simulate_float16(settings->range, sum);
}

static const char *emit_reduce_sum(np_graph_edit *edit, const char *x, uint32_t axis_mask)
{
    return np_emit_reduction(edit, "ReduceSum", x, axis_mask, true);
}

static const char *emit_finalized_sum(np_graph_edit *edit, const char *sum)
{
    const accumulator *settings = edit->hypothesis->settings;
    return settings->has_float32_sum ? sum : np_emit_float16(edit, settings->range, sum);
}

/* Sums like add_term() and finalize_sum(), and keeps the reduced axes. */
static const char *emit_accumulated_sum(np_graph_edit *edit, const char *terms, uint32_t axis_mask)
{
    const accumulator *settings = edit->hypothesis->settings;
    if (settings->range.rounds) {
        np_edit_check(
            edit,
            NP_UNSUPPORTED(edit->call, "no standard ONNX operator rounds a sum after each term"));
    }
    const char *stored = np_emit_float16(edit, settings->range, terms);
    return emit_finalized_sum(edit, emit_reduce_sum(edit, stored, axis_mask));
}

static const char *emit_with_scalar(np_graph_edit *edit, const char *op_type, const char *x,
                                    double operand)
{
    return NP_EDIT_APPLY(edit, op_type, x, np_emit_scalar(edit, operand));
}

static float *get_float_data(const nnpar_tensor *tensor)
{
    return tensor->data;
}

static size_t get_element_index(np_lines lines, int64_t line, int64_t i)
{
    return (size_t)((line / lines.inner * lines.length + i) * lines.inner + line % lines.inner);
}

static void add_accumulator_hypotheses(np_fault_hypothesis_list *list, np_hypothesis_callback *run,
                                       np_emit_callback *emit, accumulator settings,
                                       const char *quantity)
{
    static const char *const effects[] = {
        "which overflows to Inf or underflows", "which saturates at 65504",
        "which flushes subnormal values to zero",
        "after each term, so that it loses precision or overflows"};
    for (size_t i = 0; i < NP_COUNT(effects) - settings.has_float32_sum; i++) {
        settings.range =
            (np_float16_behavior){.saturates = i == 1, .flushes = i == 2, .rounds = i == 3};
        NP_ADD_HYPOTHESIS(list, NP_CAUSE_PRECISION_OVERFLOW, NP_RARE, run, &settings,
                          "the target stores %s in float16, %s", quantity, effects[i]);
        np_set_emit_callback(list, emit);
    }
}

/* The groups of elements that are normalized together. */
typedef struct {
    np_lines lines;
    bool subtracts_mean;
    double count; /* divisor of the sum of squares */
    double epsilon;
} normalization_layout;

static normalization_layout get_normalization_layout(const np_call *call)
{
    const np_shape *shape = &call->x[0]->shape;
    int axis = (int)np_get_int_attribute(call, "axis", -1);
    axis += axis < 0 ? shape->rank : 0;
    if (np_call_has_op_type(call, "LpNormalization")) {
        return (normalization_layout){np_get_axis_lines(shape, axis, axis + 1), false, 1, 0};
    }
    np_lines lines = np_get_axis_lines(shape, axis, shape->rank);
    if (np_find_word("GroupNormalization InstanceNormalization", call->op->type) >= 0) {
        int64_t groups = shape->dims[0] * np_get_int_attribute(call, "num_groups", shape->dims[1]);
        lines = np_is_channels_last(call->node)
                    ? np_get_axis_lines(shape, 1, shape->rank - 1)
                    : (np_lines){groups, (int64_t)call->x[0]->count / groups, 1};
    }
    bool subtracts_mean =
        np_find_word("RMSNormalization SimplifiedLayerNormalization", call->op->type) < 0;
    return (normalization_layout){lines, subtracts_mean, (double)lines.length,
                                  np_get_float_attribute(call, "epsilon", 1e-5F)};
}

/* Returns the model's standard deviation of one line divided by the target's. */
static double compute_stddev_ratio(const accumulator *settings, const normalization_layout *layout,
                                   const float *x, int64_t line)
{
    double mean = 0;
    for (int64_t i = 0; i < layout->lines.length && layout->subtracts_mean; i++) {
        mean += x[get_element_index(layout->lines, line, i)] / layout->count;
    }
    double exact_sum = 0;
    double target_sum = 0;
    for (int64_t i = 0; i < layout->lines.length; i++) {
        double value = x[get_element_index(layout->lines, line, i)];
        double square = (value - mean) * (value - mean);
        exact_sum += square;
        target_sum = add_term(settings, target_sum,
                              settings->uses_uncentered_squares ? value * value : square);
    }
    target_sum = finalize_sum(settings, target_sum) / layout->count;
    target_sum -=
        settings->uses_uncentered_squares ? np_simulate_float16(settings->range, mean * mean) : 0;
    return sqrt((exact_sum / layout->count + layout->epsilon) /
                (target_sum + np_simulate_float16(settings->range, layout->epsilon)));
}

/* On a zero input the operator returns its bias. The rest of the output is inversely proportional
 * to the standard deviation. */
static nnpar_status run_normalization(np_patched_call *patched)
{
    np_call *call = &patched->call;
    const nnpar_tensor *x = call->x[0];
    normalization_layout layout = get_normalization_layout(call);
    nnpar_tensor *zeros;
    nnpar_tensor *offsets;
    NP_TRY(np_patched_call_allocate_zeros(patched, x->nominal, &x->shape, &zeros));
    NP_TRY(np_patched_call_set_input(patched, 0, zeros));
    NP_TRY(np_patched_call_run_to_temporary(patched, &offsets));
    NP_TRY(np_patched_call_set_input(patched, 0, x));
    NP_TRY(np_patched_call_run(patched));
    float *y = get_float_data(call->y[0]);
    for (int64_t line = 0; line < layout.lines.outer * layout.lines.inner; line++) {
        double ratio = compute_stddev_ratio(get_accumulator(patched), &layout, x->data, line);
        for (int64_t i = 0; i < layout.lines.length; i++) {
            size_t index = get_element_index(layout.lines, line, i);
            y[index] = (float)(get_float_data(offsets)[index] +
                               (y[index] - get_float_data(offsets)[index]) * ratio);
        }
    }
    return NNPAR_OK;
}

/* Like compute_stddev_ratio(), for `x` with each line on axis 1. */
static const char *emit_stddev_ratio(np_graph_edit *edit, const normalization_layout *layout,
                                     const char *x)
{
    const accumulator *settings = edit->hypothesis->settings;
    constexpr uint32_t line_axis = 1U << 1;
    const char *mean =
        emit_with_scalar(edit, "Div", emit_reduce_sum(edit, x, line_axis), layout->count);
    const char *centered = layout->subtracts_mean ? NP_EDIT_APPLY(edit, "Sub", x, mean) : x;
    const char *squares = NP_EDIT_APPLY(edit, "Mul", centered, centered);
    const char *exact =
        emit_with_scalar(edit, "Div", emit_reduce_sum(edit, squares, line_axis), layout->count);
    const char *terms =
        settings->uses_uncentered_squares ? NP_EDIT_APPLY(edit, "Mul", x, x) : squares;
    const char *target =
        emit_with_scalar(edit, "Div", emit_accumulated_sum(edit, terms, line_axis), layout->count);
    if (settings->uses_uncentered_squares) {
        const char *squared_mean = NP_EDIT_APPLY(edit, "Mul", mean, mean);
        target = NP_EDIT_APPLY(edit, "Sub", target,
                               np_emit_float16(edit, settings->range, squared_mean));
    }
    exact = emit_with_scalar(edit, "Add", exact, layout->epsilon);
    target = emit_with_scalar(edit, "Add", target,
                              np_simulate_float16(settings->range, layout->epsilon));
    return NP_EDIT_APPLY(edit, "Sqrt", NP_EDIT_APPLY(edit, "Div", exact, target));
}

static const char *emit_normalization(np_graph_edit *edit)
{
    normalization_layout layout = get_normalization_layout(edit->call);
    np_shape lines = {3, {layout.lines.outer, layout.lines.length, layout.lines.inner}};
    const char *zeros = emit_with_scalar(edit, "Mul", edit->inputs[0], 0);
    np_edit_node *bias_node = np_edit_copy_node(edit);
    np_edit_set_input(edit, bias_node, 0, zeros);
    const char *offsets = np_edit_add_reshape(edit, bias_node->outputs[0], &lines);
    const char *y = np_edit_add_reshape(edit, np_edit_copy_node(edit)->outputs[0], &lines);
    const char *ratio =
        emit_stddev_ratio(edit, &layout, np_edit_add_reshape(edit, edit->inputs[0], &lines));
    y = NP_EDIT_APPLY(edit, "Mul", NP_EDIT_APPLY(edit, "Sub", y, offsets), ratio);
    return np_edit_add_reshape(edit, NP_EDIT_APPLY(edit, "Add", y, offsets),
                               &edit->replayed->shape);
}

static void add_normalization_hypotheses(const np_call *call, np_fault_hypothesis_list *list)
{
    if (np_get_int_attribute(call, "p", 2) != 2) {
        return;
    }
    add_accumulator_hypotheses(list, run_normalization, emit_normalization,
                               (accumulator){.has_float32_sum = true}, "each square");
    add_accumulator_hypotheses(list, run_normalization, emit_normalization, (accumulator){0},
                               "the sum of the squares");
    if (get_normalization_layout(call).subtracts_mean) {
        add_accumulator_hypotheses(
            list, run_normalization, emit_normalization,
            (accumulator){.has_float32_sum = true, .uses_uncentered_squares = true},
            "each square, taken before the mean is subtracted,");
    }
}

static double compute_identity(double x)
{
    return x;
}

static double compute_square(double x)
{
    return x * x;
}

typedef struct {
    const char *types;
    double (*term)(double);
    double (*finish)(double); /* NULL for the mean */
    const char *term_op_type;
    const char *finish_op_type;
} summation;

static const summation *find_summation(const np_call *call)
{
    static const summation summations[] = {
        {"GlobalAveragePool ReduceMean", compute_identity, nullptr, "Identity"},
        {"ReduceSum", compute_identity, compute_identity, "Identity", "Identity"},
        {"ReduceL1", fabs, compute_identity, "Abs", "Identity"},
        {"ReduceL2", compute_square, sqrt, "Mul", "Sqrt"},
        {"ReduceSumSquare", compute_square, compute_identity, "Mul", "Identity"},
        {"ReduceLogSum", compute_identity, log, "Identity", "Log"},
        {"ReduceLogSumExp", exp, log, "Exp", "Log"},
    };
    for (size_t i = 0; i < NP_COUNT(summations); i++) {
        if (np_find_word(summations[i].types, call->op->type) >= 0) {
            return &summations[i];
        }
    }
    return nullptr;
}

static size_t get_reduced_index(const np_shape *shape, uint32_t axes, size_t element)
{
    size_t reduced_index = 0;
    size_t stride = 1;
    for (int axis = shape->rank; axis-- > 0;) {
        size_t length = (size_t)shape->dims[axis];
        if (!np_has_axis(axes, axis)) {
            reduced_index += element % length * stride;
            stride *= length;
        }
        element /= length;
    }
    return reduced_index;
}

static nnpar_status run_reduction(np_patched_call *patched)
{
    np_call *call = &patched->call;
    const accumulator *settings = get_accumulator(patched);
    const summation *summation_rule = find_summation(call);
    const nnpar_tensor *x = call->x[0];
    double *sums;
    NP_TRY(np_call_new_tensor(call, x->nominal, &call->out[0].shape, &call->y[0]));
    size_t count = call->y[0]->count;
    NP_CALL_NEW(call, sums, count);
    for (size_t i = 0; i < x->count; i++) {
        size_t index =
            get_reduced_index(&x->shape, ((const np_reduce_params *)call->params)->axes, i);
        sums[index] = add_term(settings, sums[index], summation_rule->term(get_float_data(x)[i]));
    }
    for (size_t index = 0; index < count; index++) {
        double sum = finalize_sum(settings, sums[index]);
        get_float_data(call->y[0])[index] =
            (float)(summation_rule->finish ? summation_rule->finish(sum)
                                           : sum * (double)count / (double)x->count);
    }
    return NNPAR_OK;
}

static const char *emit_reduction(np_graph_edit *edit)
{
    const summation *rule = find_summation(edit->call);
    const char *operands[] = {edit->inputs[0], edit->inputs[0]};
    size_t operand_count = rule->term == compute_square ? 2 : 1;
    const char *terms =
        np_edit_add_node(edit, rule->term_op_type, operands, operand_count)->outputs[0];
    const char *sum =
        emit_accumulated_sum(edit, terms, ((const np_reduce_params *)edit->call->params)->axes);
    double term_count = (double)edit->call->x[0]->count / (double)edit->replayed->count;
    const char *y = rule->finish ? NP_EDIT_APPLY(edit, rule->finish_op_type, sum)
                                 : emit_with_scalar(edit, "Div", sum, term_count);
    return np_edit_add_reshape(edit, y, &edit->replayed->shape);
}

static nnpar_status run_average_pool(np_patched_call *patched)
{
    np_pool *pool = &((np_pool_params *)patched->call.params)->pool;
    bool counts_padding = pool->count_padding;
    nnpar_tensor *means;
    pool->count_padding = true;
    NP_TRY(np_patched_call_run_to_temporary(patched, &means));
    pool->count_padding = counts_padding;
    NP_TRY(np_patched_call_run(patched));
    for (size_t i = 0; i < means->count; i++) {
        double sum = get_float_data(means)[i] * (double)np_window_count_taps(&pool->window);
        get_float_data(patched->call.y[0])[i] *=
            sum == 0 ? 1 : (float)(finalize_sum(get_accumulator(patched), sum) / sum);
    }
    return NNPAR_OK;
}

static const char *emit_average_pool(np_graph_edit *edit)
{
    np_pool_params params = *(const np_pool_params *)edit->call->params;
    params.pool.count_padding = true;
    const char *sum =
        emit_with_scalar(edit, "Mul", np_emit_with_params(edit, edit->inputs[0], &params),
                         (double)np_window_count_taps(&params.pool.window));
    const char *y = np_edit_copy_node(edit)->outputs[0];
    const char *ratio = NP_EDIT_APPLY(edit, "Div", emit_finalized_sum(edit, sum), sum);
    const char *is_nonzero = np_edit_add_cast(edit, sum, NNPAR_BOOL);
    return NP_EDIT_APPLY(edit, "Where", is_nonzero, NP_EDIT_APPLY(edit, "Mul", y, ratio), y);
}

static nnpar_status run_softmax(np_patched_call *patched)
{
    np_call *call = &patched->call;
    const accumulator *settings = get_accumulator(patched);
    const np_softmax_params *params = call->params;
    const float *x = get_float_data(call->x[0]);
    np_lines lines = np_get_axis_lines(&call->x[0]->shape, params->begin, params->end);
    bool is_log_softmax = np_call_has_op_type(call, "LogSoftmax");
    NP_TRY(np_call_new_tensor(call, call->x[0]->nominal, &call->x[0]->shape, &call->y[0]));
    for (int64_t line = 0; line < lines.outer * lines.inner; line++) {
        double sum = 0;
        for (int64_t i = 0; i < lines.length; i++) {
            sum = add_term(settings, sum, exp((double)x[get_element_index(lines, line, i)]));
        }
        sum = finalize_sum(settings, sum);
        for (int64_t i = 0; i < lines.length; i++) {
            size_t index = get_element_index(lines, line, i);
            double exponential = np_simulate_float16(settings->range, exp((double)x[index]));
            get_float_data(call->y[0])[index] =
                (float)(is_log_softmax ? x[index] - log(sum) : exponential / sum);
        }
    }
    return NNPAR_OK;
}

static const char *emit_softmax(np_graph_edit *edit)
{
    const accumulator *settings = edit->hypothesis->settings;
    const np_softmax_params *params = edit->call->params;
    const char *exponentials = NP_EDIT_APPLY(edit, "Exp", edit->inputs[0]);
    const char *sum =
        emit_accumulated_sum(edit, exponentials, (1U << params->end) - (1U << params->begin));
    if (np_call_has_op_type(edit->call, "LogSoftmax")) {
        return NP_EDIT_APPLY(edit, "Sub", edit->inputs[0], NP_EDIT_APPLY(edit, "Log", sum));
    }
    return NP_EDIT_APPLY(edit, "Div", np_emit_float16(edit, settings->range, exponentials), sum);
}

/* Adds only the accumulation error to the output element, which leaves the bias intact. */
static void add_accumulation_error(const np_call *call, const accumulator *settings, int64_t index)
{
    const np_matmul *matmul = call->params;
    int64_t m = matmul->m;
    int64_t n = matmul->n;
    int64_t k = matmul->k;
    const float *a =
        get_float_data(call->x[0]) + index / (m * n) * m * k % (int64_t)call->x[0]->count;
    const float *b =
        get_float_data(call->x[1]) + index / (m * n) * k * n % (int64_t)call->x[1]->count;
    int64_t row = index / n % m;
    int64_t column = index % n;
    double exact_sum = 0;
    double target_sum = 0;
    for (int64_t i = 0; i < k; i++) {
        double term = (double)a[matmul->a_transposed ? i * m + row : row * k + i] *
                      b[matmul->b_transposed ? column * k + i : i * n + column];
        exact_sum += term;
        target_sum = settings->range.rounds || settings->has_float32_sum
                         ? add_term(settings, target_sum, term)
                         : exact_sum;
    }
    get_float_data(call->y[0])[index] +=
        (float)(matmul->alpha * (finalize_sum(settings, target_sum) - exact_sum));
}

static nnpar_status run_matmul(np_patched_call *patched)
{
    NP_TRY(np_patched_call_run(patched));
    for (size_t index = 0; index < patched->call.y[0]->count; index++) {
        add_accumulation_error(&patched->call, get_accumulator(patched), (int64_t)index);
    }
    return NNPAR_OK;
}

/* No standard operator exposes the products or the partial sums. */
static const char *emit_matmul(np_graph_edit *edit)
{
    const accumulator *settings = edit->hypothesis->settings;
    const np_matmul *matmul = edit->call->params;
    if (settings->has_float32_sum || settings->range.rounds) {
        return nullptr;
    }
    const np_permutation swap = {2, {1, 0}};
    const char *a = edit->inputs[0];
    const char *b = edit->inputs[1];
    a = matmul->a_transposed ? np_edit_add_transpose(edit, a, &swap) : a;
    b = matmul->b_transposed ? np_edit_add_transpose(edit, b, &swap) : b;
    const char *sum = NP_EDIT_APPLY(edit, "MatMul", a, b);
    const char *error = NP_EDIT_APPLY(edit, "Sub", emit_finalized_sum(edit, sum), sum);
    error = emit_with_scalar(edit, "Mul", error, matmul->alpha);
    return NP_EDIT_APPLY(edit, "Add", np_edit_copy_node(edit)->outputs[0], error);
}

static double get_max_abs(const nnpar_tensor *tensor)
{
    np_range range = np_measure_range(tensor);
    return fmax(range.max, -range.min);
}

/* The replay is a scalar loop, so it is limited to small products whose sums can overflow. */
static void add_matmul_hypotheses(const np_call *call, np_fault_hypothesis_list *list)
{
    constexpr double max_term_count = 3e7;
    const np_matmul *matmul = call->params;
    double term_count = (double)np_shape_count_elements(&call->out[0].shape) * (double)matmul->k;
    if (term_count <= max_term_count &&
        get_max_abs(call->x[0]) * get_max_abs(call->x[1]) * (double)matmul->k > NP_FLOAT16_MAX) {
        add_accumulator_hypotheses(list, run_matmul, emit_matmul, (accumulator){0},
                                   "the sum of the products");
        add_accumulator_hypotheses(list, run_matmul, emit_matmul,
                                   (accumulator){.has_float32_sum = true}, "each product");
    }
}

void np_generate_accumulator_hypotheses(const np_call *call, np_fault_hypothesis_list *list)
{
    const char *type = call->op->type;
    if (call->x[0]->dtype != NNPAR_FLOAT32 ||
        np_get_compute_dtype(call->out[0].dtype) != NNPAR_FLOAT32) {
        return;
    }
    if (np_ends_with(type, "Normalization")) {
        add_normalization_hypotheses(call, list);
    } else if (np_ends_with(type, "Softmax")) {
        add_accumulator_hypotheses(list, run_softmax, emit_softmax, (accumulator){0},
                                   "the sum of exp(x), without first subtracting max(x),");
    } else if (np_call_has_op_type(call, "AveragePool")) {
        add_accumulator_hypotheses(list, run_average_pool, emit_average_pool, (accumulator){0},
                                   "each window's sum");
    } else if (find_summation(call)) {
        add_accumulator_hypotheses(list, run_reduction, emit_reduction, (accumulator){0},
                                   "the sum");
        add_accumulator_hypotheses(list, run_reduction, emit_reduction,
                                   (accumulator){.has_float32_sum = true}, "each term");
    } else if (np_call_has_op_type(call, "Gemm MatMul")) {
        add_matmul_hypotheses(call, list);
    }
}
