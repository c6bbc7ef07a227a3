/* Implements cumulative sums and products. Floats accumulate in double, and integer overflow wraps.
 */
#include "kernels/axis_loop.h"
#include "kernels/elementwise.h"
#include "ops/operands.h"

#include <math.h>

typedef struct {
    const np_binary *function;
    double identity;
} accumulation;

typedef struct {
    const accumulation *kind;
    const nnpar_tensor *x;
    nnpar_tensor *y;
    bool exclusive;
    bool reverse;
} cumulative_job;

static void accumulate_floats(const void *argument, const np_line *line)
{
    const cumulative_job *job = argument;
    double *values = np_line_load_floats(job->x, line);
    double total = job->kind->identity;
    for (size_t i = 0; i < line->length; i++) {
        double *value = &values[job->reverse ? line->length - 1 - i : i];
        double previous_total = total;
        total = job->kind->function->apply_float(total, *value);
        *value = job->exclusive ? previous_total : total;
    }
    np_line_store_floats(job->y, line);
}

static void accumulate_ints(const void *argument, const np_line *line)
{
    const cumulative_job *job = argument;
    int64_t *values = np_line_load_ints(job->x, line);
    int64_t total = (int64_t)job->kind->identity;
    for (size_t i = 0; i < line->length; i++) {
        int64_t *value = &values[job->reverse ? line->length - 1 - i : i];
        int64_t previous_total = total;
        total = job->kind->function->apply_int(total, *value);
        *value = job->exclusive ? previous_total : total;
    }
    np_store_ints(job->y->dtype, job->y->data, line->first, line->step, line->length, values);
}

static nnpar_status decode_cumulative(np_call *call)
{
    NP_TRY(np_require_type(call, 1, NP_INTEGER));
    np_list axis;
    NP_TRY(np_read_list_operand(call, nullptr, 1, &axis));
    if (axis.has_known_length && axis.count != 1) {
        return NP_MALFORMED(call, "input axis must have 1 element, got %zu", axis.count);
    }
    return axis.unknown
               ? NNPAR_OK
               : np_resolve_axis(call->ctx, axis.ints[0], call->in[0]->shape.rank, call->params);
}

static nnpar_status decode_axis_attribute(np_call *call)
{
    return np_read_axis_attribute(call, "axis", 0, call->params);
}

static nnpar_status run_cumulative(np_call *call)
{
    int axis = *(const int *)call->params;
    cumulative_job job = {call->op->detail, call->x[0], call->y[0],
                          np_get_int_attribute(call, "exclusive", 0) != 0,
                          np_get_int_attribute(call, "reverse", 0) != 0};
    if (job.x->count == 0) {
        return NNPAR_OK;
    }
    return np_for_each_line(
        call->ctx, np_get_axis_lines(&job.x->shape, axis, axis + 1), sizeof(double),
        np_dtype_is(job.x->dtype, NP_FLOATING) ? accumulate_floats : accumulate_ints, &job);
}

/* Computes log(exp(a) + exp(b)) without overflow. The a == b case avoids inf - inf. */
static double add_logarithms(double a, double b)
{
    return a == b ? a + M_LN2 : fmax(a, b) + log1p(exp(-fabs(a - b)));
}

static const accumulation log_sum = {&(const np_binary){add_logarithms}, -INFINITY};
static const accumulation sum = {&np_addition, 0};
static const accumulation product = {&np_multiplication, 1};

static const np_op ops[] = {
    {"CumSum", 2, 2, NP_NUMERIC, "exclusive:i reverse:i", decode_cumulative, nullptr,
     run_cumulative, sizeof(int), .detail = &sum, .flags = NP_NAMES_AXIS,
     .layout = {NP_PROPAGATE_AXIS_INPUT, 1},
     .input_roles = {[NP_STRUCTURAL_INPUT] = NP_INPUTS_FROM(1)}, .range_rule = NP_RANGE_MIXING},
    {"CumProd", 2, 2, NP_NUMERIC, "exclusive:i reverse:i", decode_cumulative, nullptr,
     run_cumulative, sizeof(int), .detail = &product, .layout = {NP_PROPAGATE_AXIS_INPUT, 1},
     .range_rule = NP_RANGE_UNRESTRICTED},
    {"LogCumSumExp", 1, 1, NP_FLOATING, "axis:i", decode_axis_attribute, nullptr, run_cumulative,
     sizeof(int), .detail = &log_sum, .flags = NP_NAMES_AXIS, .layout = {NP_PROPAGATE_AXIS, 1},
     .range_rule = NP_RANGE_MIXING},
};

NP_DEFINE_FAMILY(cumulative, ops);
