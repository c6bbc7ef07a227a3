/* Fault patterns of a narrow accumulator in a sum of products: float16 in a Conv, and int16 in a
 * MatMulInteger. */
#include "faults/edit_interpreter.h"
#include "faults/generators.h"
#include "faults/patterns/value_patterns.h"
#include "kernels/metrics.h"
#include "ops/params.h"

#include <math.h>

/* The replays are scalar loops. */
static constexpr double max_product_count = 1e7;

typedef struct {
    bool saturates;
    bool rounds_products;
    bool has_inner_channels; /* sums all channels of a tap before the next tap */
} conv_accumulator;

/* Returns the index within an input channel that a tap reads, or -1 for padding. */
static int64_t get_tap_source(const np_window *window, int64_t pixel, int64_t tap)
{
    int64_t source = 0;
    int64_t stride = 1;
    for (int k = NNPAR_MAX_SPATIAL - 1; k >= 0; k--) {
        const np_window_axis *axis = &window->axes[k];
        int64_t position = pixel % axis->out * axis->stride + tap % axis->kernel * axis->dilation -
                           axis->pad_begin;
        if (position < 0 || position >= axis->in) {
            return -1;
        }
        source += position * stride;
        stride *= axis->in;
        pixel /= axis->out;
        tap /= axis->kernel;
    }
    return source;
}

/* `sources` has the result of get_tap_source() for each tap. */
static float sum_window(const np_call *call, const conv_accumulator *settings, const float *x,
                        const float *weights, const int64_t *sources)
{
    const np_shape *shape = &call->x[1]->shape;
    int64_t depth = shape->dims[1];
    int64_t tap_count = np_shape_multiply_dims(shape, 2, shape->rank);
    int64_t plane = np_shape_multiply_dims(&call->x[0]->shape, 2, shape->rank);
    np_float16_behavior behavior = {.saturates = settings->saturates, .rounds = true};
    float sum = 0;
    for (int64_t i = 0; i < depth * tap_count; i++) {
        int64_t channel = settings->has_inner_channels ? i % depth : i / tap_count;
        int64_t tap = settings->has_inner_channels ? i / depth : i % tap_count;
        if (sources[tap] >= 0) {
            float term = x[channel * plane + sources[tap]] * weights[channel * tap_count + tap];
            term = settings->rounds_products ? np_simulate_float16(behavior, term) : term;
            sum = np_simulate_float16(behavior, sum + term);
        }
    }
    return sum;
}

static nnpar_status run_conv(np_patched_call *patched)
{
    np_call *call = &patched->call;
    const np_shape *shape = &call->x[1]->shape;
    int64_t tap_count = np_shape_multiply_dims(shape, 2, shape->rank);
    int64_t plane = np_shape_multiply_dims(&call->x[0]->shape, 2, shape->rank);
    int64_t pixel_count = np_shape_multiply_dims(&call->out[0].shape, 2, shape->rank);
    np_conv conv;
    int64_t *sources;
    NP_TRY(np_plan_conv_call(call, &conv));
    NP_CALL_NEW(call, sources, (size_t)tap_count);
    NP_TRY(np_call_new_tensor(call, call->x[0]->nominal, &call->out[0].shape, &call->y[0]));
    for (int64_t pixel = 0; pixel < pixel_count; pixel++) {
        for (int64_t tap = 0; tap < tap_count; tap++) {
            sources[tap] = get_tap_source(&conv.window, pixel, tap);
        }
        for (int64_t i = 0; i < conv.window.batch * shape->dims[0]; i++) {
            int64_t channel = i % shape->dims[0];
            int64_t group = i / (shape->dims[0] / conv.group); /* counted over the batch */
            const float *x = (const float *)call->x[0]->data + group * shape->dims[1] * plane;
            const float *weights =
                (const float *)call->x[1]->data + channel * shape->dims[1] * tap_count;
            float bias = call->x[2] ? ((const float *)call->x[2]->data)[channel] : 0;
            ((float *)call->y[0]->data)[i * pixel_count + pixel] =
                sum_window(call, patched->hypothesis->settings, x, weights, sources) + bias;
        }
    }
    return NNPAR_OK;
}

static bool can_overflow_float16(const nnpar_tensor *x, const nnpar_tensor *weights)
{
    np_range range = np_measure_range(x);
    size_t length = weights->count / (size_t)weights->shape.dims[0];
    double max_sum = 0;
    for (size_t begin = 0; begin < weights->count; begin += length) {
        double sum = 0;
        for (size_t i = begin; i < begin + length; i++) {
            sum += fabsf(((const float *)weights->data)[i]);
        }
        max_sum = fmax(max_sum, sum);
    }
    return max_sum * fmax(range.max, -range.min) > NP_FLOAT16_MAX;
}

static void add_conv_hypotheses(const np_call *call, np_fault_hypothesis_list *list)
{
    const nnpar_tensor *weights = call->x[1];
    if (list->needs_only_exact || call->x[0]->dtype != NNPAR_FLOAT32 || weights->count == 0 ||
        (double)np_shape_count_elements(&call->out[0].shape) * (double)weights->count >
            max_product_count * (double)weights->shape.dims[0] ||
        !can_overflow_float16(call->x[0], weights)) {
        return;
    }
    bool has_taps = np_shape_multiply_dims(&weights->shape, 2, weights->shape.rank) > 1;
    for (unsigned variant = 0; variant < (has_taps ? 8U : 4U); variant++) {
        conv_accumulator settings = {variant & 1, variant & 2, variant & 4};
        NP_ADD_HYPOTHESIS(list, NP_CAUSE_PRECISION_ACCUMULATOR, NP_RARE, run_conv, &settings,
                          "the target keeps the running sum%s in float16, where it %s%s",
                          settings.rounds_products ? " and each product" : "",
                          settings.saturates ? "saturates at 65504" : "overflows to Inf",
                          settings.has_inner_channels ? "; it sums tap by tap" : "");
        np_set_emit_callback(list, np_decline_emit);
    }
}

typedef enum {
    SATURATED_PAIRS,
    SATURATED_SUM,
    WRAPPED_SUM
} integer_accumulator;

static int64_t saturate_to_int16(int64_t value)
{
    return NP_MIN(NP_MAX(value, INT16_MIN), INT16_MAX);
}

/* Kernels multiply the raw codes, and correct for the zero points separately. */
static int64_t get_accumulation_error(const np_call *call, integer_accumulator mode, size_t row,
                                      size_t column)
{
    size_t depth = (size_t)call->x[1]->shape.dims[0];
    size_t width = (size_t)call->x[1]->shape.dims[1];
    int64_t sum = 0;
    int64_t error = 0;
    for (size_t k = 0; k < depth; k++) {
        sum = mode == SATURATED_PAIRS && k % 2 == 0 ? 0 : sum;
        sum += np_tensor_get_int(call->x[0], row * depth + k) *
               np_tensor_get_int(call->x[1], k * width + column);
        int64_t stored = mode == WRAPPED_SUM ? (int16_t)sum : saturate_to_int16(sum);
        if (mode != SATURATED_PAIRS || k % 2 == 1) {
            error += stored - sum;
            sum = stored;
        }
    }
    return error;
}

static nnpar_status run_integer_product(np_patched_call *patched)
{
    np_call *call = &patched->call;
    integer_accumulator mode = *(const integer_accumulator *)patched->hypothesis->settings;
    size_t width = (size_t)call->x[1]->shape.dims[1];
    nnpar_tensor *exact;
    NP_TRY(np_patched_call_run_to_temporary(patched, &exact));
    NP_TRY(np_call_new_tensor(call, exact->dtype, &exact->shape, &call->y[0]));
    for (size_t i = 0; i < exact->count; i++) {
        np_tensor_set_int(call->y[0], i,
                          np_tensor_get_int(exact, i) +
                              get_accumulation_error(call, mode, i / width, i % width));
    }
    return NNPAR_OK;
}

/* Emits the products at every second index from `parity` on, with the shape [..., pairs, width]. */
static const char *emit_products(np_graph_edit *edit, int64_t parity)
{
    size_t count = (size_t)edit->call->x[1]->shape.dims[0] / 2;
    int rank = edit->call->x[0]->shape.rank;
    int64_t *indices = np_edit_allocate(edit, count, sizeof *indices);
    if (!indices) {
        return edit->inputs[0];
    }
    for (size_t i = 0; i < count; i++) {
        indices[i] = 2 * (int64_t)i + parity;
    }
    const char *a = np_edit_add_cast(edit, edit->inputs[0], NNPAR_FLOAT32);
    const char *b = np_edit_add_cast(edit, edit->inputs[1], NNPAR_FLOAT32);
    a = np_edit_add_gather(edit, a, rank - 1, indices, count);
    a = NP_EDIT_APPLY(edit, "Unsqueeze", a, np_edit_add_ints(edit, &(int64_t){rank}, 1));
    return NP_EDIT_APPLY(edit, "Mul", a, np_edit_add_gather(edit, b, 0, indices, count));
}

static const char *emit_saturated_pairs(np_graph_edit *edit)
{
    const char *even = emit_products(edit, 0);
    const char *pairs = NP_EDIT_APPLY(edit, "Add", even, emit_products(edit, 1));
    const char *min = np_edit_add_scalar(edit, NNPAR_FLOAT32, INT16_MIN);
    const char *max = np_edit_add_scalar(edit, NNPAR_FLOAT32, INT16_MAX);
    const char *errors =
        NP_EDIT_APPLY(edit, "Sub", NP_EDIT_APPLY(edit, "Clip", pairs, min, max), pairs);
    const char *axes = np_edit_add_ints(edit, &(int64_t){edit->call->x[0]->shape.rank - 1}, 1);
    np_edit_node *sum = NP_EDIT_ADD_NODE(edit, "ReduceSum", errors, axes);
    np_edit_set_int(edit, sum, "keepdims", 0);
    const char *error = np_edit_add_cast(edit, sum->outputs[0], NNPAR_INT32);
    return NP_EDIT_APPLY(edit, "Add", np_edit_copy_node(edit)->outputs[0], error);
}

static void add_integer_hypotheses(const np_call *call, np_fault_hypothesis_list *list)
{
    static const char *const details[] = {
        [SATURATED_PAIRS] = ("adds each pair of products in int16, where it saturates, as x86 does "
                             "without VNNI"),
        [SATURATED_SUM] = "keeps the running sum in int16, where it saturates",
        [WRAPPED_SUM] = "keeps the running sum in int16, where it overflows and wraps around"};
    const np_shape *weights = &call->x[1]->shape;
    if (weights->rank != 2 ||
        (double)call->x[0]->count * (double)weights->dims[1] > max_product_count) {
        return;
    }
    for (integer_accumulator mode = SATURATED_PAIRS; mode <= WRAPPED_SUM; mode++) {
        bool is_common = mode == SATURATED_PAIRS && call->x[0]->dtype != call->x[1]->dtype;
        NP_ADD_HYPOTHESIS(list, NP_CAUSE_PRECISION_ACCUMULATOR, is_common ? NP_COMMON : NP_RARE,
                          run_integer_product, &mode, "the target %s", details[mode]);
        np_set_emit_callback(list,
                             mode == SATURATED_PAIRS ? emit_saturated_pairs : np_decline_emit);
    }
}

void np_generate_running_sum_hypotheses(const np_call *call, np_fault_hypothesis_list *list)
{
    (np_call_has_op_type(call, "Conv") ? add_conv_hypotheses : add_integer_hypotheses)(call, list);
}
