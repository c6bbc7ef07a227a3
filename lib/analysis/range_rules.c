#include "analysis/range_rules.h"

#include <float.h>
#include <math.h>

static constexpr np_value_range unbounded = {-INFINITY, INFINITY};

typedef np_value_range range_rule(const np_range_query *query);

/* Returns `fallback` for an omitted input. */
static np_value_range get_input_or(const np_range_query *query, size_t index,
                                   np_value_range fallback)
{
    const nnpar_value *input = nnpar_node_input(query->node, index);
    return input ? query->ranges[input->index] : fallback;
}

static np_value_range get_input(const np_range_query *query, size_t index)
{
    return get_input_or(query, index, np_make_finite_range(0, 0));
}

static np_value_range get_attribute_or(const np_range_query *query, const char *name,
                                       np_value_range fallback)
{
    const nnpar_attribute *attribute = nnpar_node_find_attribute(query->node, name);
    if (attribute && attribute->tensor) {
        return np_measure_constant_range(attribute->tensor);
    }
    if (!attribute || !attribute->floats || attribute->count == 0) {
        return fallback;
    }
    return np_measure_constant_range(&(nnpar_tensor){.dtype = NNPAR_FLOAT32,
                                                     .nominal = NNPAR_FLOAT32,
                                                     .shape = {1, {(int64_t)attribute->count}},
                                                     .count = attribute->count,
                                                     .data = (void *)attribute->floats});
}

static bool is_data_dependent(const np_range_query *query, const nnpar_value *value)
{
    return value &&
           (!query->value_infos || query->value_infos[value->index].origin == NP_FROM_DATA);
}

/* The input of the node that computes `value`, if that is one of `op_types`. */
static const nnpar_value *find_operand(const nnpar_value *value, const char *op_types, size_t index)
{
    const nnpar_node *node = value ? value->producer : nullptr;
    return node && np_is_default_domain(node->domain) && np_find_word(op_types, node->op_type) >= 0
               ? nnpar_node_input(node, index)
               : nullptr;
}

/* Matches x - ReduceMax(x), the first step of a decomposed softmax. */
static bool is_max_shifted(const nnpar_value *value)
{
    const nnpar_value *x = find_operand(value, "Sub", 0);
    return x && find_operand(find_operand(value, "Sub", 1), "ReduceMax", 0) == x;
}

static np_value_range fold_inputs(const np_range_query *query,
                                  np_value_range (*combine)(np_value_range, np_value_range))
{
    np_value_range y = get_input(query, 0);
    for (size_t i = 1; i < query->node->input_count; i++) {
        y = combine(y, get_input(query, i));
    }
    return y;
}

/* Mixes elements with weights of any sign, which keeps only moderate inputs finite. */
static np_value_range infer_mixing(const np_range_query *query)
{
    for (size_t i = 0; i < query->node->input_count; i++) {
        np_value_range x = get_input(query, i);
        if (!np_range_is_finite(&x) || np_range_can_overflow(&x, query->dtype)) {
            return np_make_unrestricted_range();
        }
    }
    return unbounded;
}

/* A sum of products, as in linear attention, is nonnegative if all operands are. */
static np_value_range infer_contraction(const np_range_query *query)
{
    np_value_range y = infer_mixing(query);
    return fold_inputs(query, np_join_ranges).min >= 0 ? np_range_take_absolute(y) : y;
}

/* An empty tensor has no values that a division by its size could affect. */
static np_value_range infer_size([[maybe_unused]] const np_range_query *query)
{
    return np_make_finite_range(1, INFINITY);
}

/* Moderate values of a wider type can exceed the range of float16. */
static bool narrows_to_float16(const np_range_query *query)
{
    const nnpar_value *input = nnpar_node_input(query->node, 0);
    return query->dtype == NNPAR_FLOAT16 && input &&
           (nnpar_dtype_size(query->value_infos[input->index].dtype) >
                nnpar_dtype_size(NNPAR_FLOAT16) ||
            query->value_infos[input->index].dtype == NNPAR_BFLOAT16);
}

static np_value_range infer_copy(const np_range_query *query)
{
    return np_range_mark_overflow(get_input(query, 0),
                                  narrows_to_float16(query) ? NP_MAX_FLOAT16 : INFINITY);
}

/* The other inputs choose among the elements of `y`. */
static np_value_range mark_selection(const np_range_query *query, np_value_range y, size_t selector)
{
    y.has_dynamic_infinity |= is_data_dependent(query, nnpar_node_input(query->node, selector));
    return y;
}

static np_value_range infer_gather(const np_range_query *query)
{
    return mark_selection(query, get_input(query, 0), 1);
}

static np_value_range infer_where(const np_range_query *query)
{
    return mark_selection(query, np_join_ranges(get_input(query, 1), get_input(query, 2)), 0);
}

static np_value_range infer_scatter(const np_range_query *query)
{
    return nnpar_node_find_attribute(query->node, "reduction")
               ? infer_mixing(query)
               : mark_selection(query, np_join_ranges(get_input(query, 0), get_input(query, 2)), 1);
}

static np_value_range infer_concat(const np_range_query *query)
{
    return fold_inputs(query, np_join_ranges);
}

static np_value_range infer_pad(const np_range_query *query)
{
    return np_join_ranges(get_input(query, 0),
                          get_attribute_or(query, "value", get_input(query, 2)));
}

static np_value_range infer_zero_fill(const np_range_query *query)
{
    return np_join_ranges(get_input(query, 0), np_make_finite_range(0, 0));
}

static np_value_range infer_constant(const np_range_query *query)
{
    np_value_range list = get_attribute_or(query, "value_floats", unbounded);
    return get_attribute_or(query, "value", get_attribute_or(query, "value_float", list));
}

static np_value_range infer_resize(const np_range_query *query)
{
    const nnpar_attribute *mode = nnpar_node_find_attribute(query->node, "mode");
    np_value_range y = get_input(query, 0);
    int initial = mode && mode->strings && mode->count > 0 ? mode->strings[0].data[0] : 'n';
    if (initial == 'c') {
        y = infer_mixing(query);
    }
    y.has_nan |= initial != 'n' && np_range_has_infinity(y);
    return np_join_ranges(y, get_attribute_or(query, "extrapolation_value", y));
}

static np_value_range infer_sum(const np_range_query *query)
{
    return fold_inputs(query, np_range_add);
}

static np_value_range infer_product(const np_range_query *query)
{
    bool is_square = nnpar_node_input(query->node, 0) == nnpar_node_input(query->node, 1);
    return is_square ? np_range_raise_to_power(get_input(query, 0), 2)
                     : fold_inputs(query, np_range_multiply);
}

static np_value_range infer_difference(const np_range_query *query)
{
    np_value_range x = get_input(query, 0);
    if (is_max_shifted(nnpar_node_output(query->node, 0))) {
        return (np_value_range){-INFINITY,
                                0,
                                x.negative,
                                {},
                                x.has_nan || x.positive.has_infinity ||
                                    (x.negative.has_infinity && x.has_dynamic_infinity),
                                x.has_dynamic_infinity};
    }
    return np_range_add(x, np_range_negate(get_input(query, 1)));
}

static np_value_range infer_quotient(const np_range_query *query)
{
    return np_range_multiply(get_input(query, 0), np_range_invert(get_input(query, 1)));
}

static np_value_range infer_reciprocal(const np_range_query *query)
{
    return np_range_invert(get_input(query, 0));
}

static np_value_range infer_power(const np_range_query *query)
{
    np_value_range x = get_input(query, 0);
    np_value_range exponent = get_input(query, 1);
    if (exponent.min == exponent.max && np_range_is_finite(&exponent)) {
        return np_range_raise_to_power(x, exponent.min);
    }
    bool is_bounded = x.min > 0 && isfinite(x.max) && np_range_is_finite(&exponent) &&
                      isfinite(exponent.min) && isfinite(exponent.max);
    if (!is_bounded) {
        return np_make_unrestricted_range();
    }
    return np_join_ranges(np_range_raise_to_power(x, exponent.min),
                          np_range_raise_to_power(x, exponent.max));
}

static np_value_range infer_root(const np_range_query *query)
{
    return np_range_raise_to_power(get_input(query, 0), 0.5);
}

static np_value_range infer_exponential(const np_range_query *query)
{
    np_value_range x = get_input(query, 0);
    double limit = np_get_max_finite(query->dtype);
    bool overflows = x.max > log(limit);
    double min = exp(fmin(x.min, log(limit)));
    return (np_value_range){min > 1 / limit ? min : 0,
                            overflows ? INFINITY : exp(x.max),
                            {},
                            {0, overflows},
                            x.has_nan,
                            overflows};
}

static np_value_range infer_logarithm(const np_range_query *query)
{
    return np_range_take_logarithm(get_input(query, 0));
}

static np_value_range infer_expm1(const np_range_query *query)
{
    return np_range_add(infer_exponential(query), np_make_finite_range(-1, -1));
}

static np_value_range infer_log1p(const np_range_query *query)
{
    return np_range_take_logarithm(np_range_add(get_input(query, 0), np_make_finite_range(1, 1)));
}

static np_value_range infer_unrestricted(const np_range_query *)
{
    return np_make_unrestricted_range();
}

static np_value_range infer_negation(const np_range_query *query)
{
    return np_range_negate(get_input(query, 0));
}

static np_value_range infer_absolute(const np_range_query *query)
{
    return np_range_take_absolute(get_input(query, 0));
}

static np_value_range infer_relu(const np_range_query *query)
{
    return np_range_take_maximum(get_input(query, 0), np_make_finite_range(0, 0));
}

static np_value_range infer_maximum(const np_range_query *query)
{
    return fold_inputs(query, np_range_take_maximum);
}

static np_value_range infer_minimum(const np_range_query *query)
{
    return fold_inputs(query, np_range_take_minimum);
}

static np_value_range infer_clip(const np_range_query *query)
{
    np_value_range x = get_input(query, 0);
    x = np_range_take_maximum(x, get_attribute_or(query, "min", get_input_or(query, 1, x)));
    return np_range_take_minimum(x, get_attribute_or(query, "max", get_input_or(query, 2, x)));
}

static np_value_range infer_unit_interval(const np_range_query *query)
{
    return (np_value_range){0, 1, .has_nan = get_input(query, 0).has_nan};
}

static np_value_range infer_signed_unit_interval(const np_range_query *query)
{
    return (np_value_range){-1, 1, .has_nan = get_input(query, 0).has_nan};
}

static np_value_range infer_periodic(const np_range_query *query)
{
    np_value_range x = get_input(query, 0);
    return (np_value_range){-1, 1, .has_nan = !np_range_is_finite(&x)};
}

/* The domain is [-1, 1] or [1, Inf). */
static np_value_range infer_restricted_domain(const np_range_query *query)
{
    np_value_range x = get_input(query, 0);
    bool is_inside = np_node_is_op(query->node, "Acosh")   ? x.min >= 1
                     : np_node_is_op(query->node, "Atanh") ? x.min > -1 && x.max < 1
                                                           : x.min >= -1 && x.max <= 1;
    return is_inside ? infer_mixing(query) : np_make_unrestricted_range();
}

static np_value_range infer_hyperbolic(const np_range_query *query)
{
    bool overflows =
        np_range_take_absolute(get_input(query, 0)).max > log(np_get_max_finite(query->dtype));
    return overflows ? np_make_unrestricted_range() : infer_mixing(query);
}

static np_value_range infer_remainder(const np_range_query *query)
{
    return np_range_has_zero(get_input(query, 1)) ? np_make_unrestricted_range()
                                                  : infer_mixing(query);
}

/* A row of only -Inf gives NaN. A constant mask with such a row would do so on every input. */
static np_value_range infer_softmax(const np_range_query *query)
{
    np_value_range x = get_input(query, 0);
    np_value_range y = np_node_is_op(query->node, "LogSoftmax")
                           ? (np_value_range){-INFINITY, 0, x.negative,
                                              .has_dynamic_infinity = x.has_dynamic_infinity}
                           : np_make_finite_range(0, 1);
    y.has_nan =
        x.has_nan || x.positive.has_infinity || (x.negative.has_infinity && x.has_dynamic_infinity);
    return y;
}

static np_value_range infer_softplus(const np_range_query *query)
{
    np_value_range y = infer_relu(query);
    y.min = 0;
    y.max += 1;
    return y;
}

static np_value_range infer_mean(const np_range_query *query)
{
    np_value_range x = get_input(query, 0);
    np_value_range sum = np_range_add(x, x);
    bool can_overflow =
        np_range_can_overflow(&x, query->dtype); /* the sum comes first, and may overflow */
    x = can_overflow ? np_range_accumulate(x) : x;
    x.has_nan = sum.has_nan;
    return np_node_is_op_in_any_layout(query->node, "AveragePool")
               ? np_join_ranges(x, np_make_finite_range(0, 0))
               : x;
}

static np_value_range infer_total(const np_range_query *query)
{
    const nnpar_value *input = nnpar_node_input(query->node, 0);
    np_value_range y = np_range_accumulate(get_input(query, 0));
    /* The largest term of a decomposed softmax is exp(0). */
    y.min = is_max_shifted(find_operand(input, "Exp", 0)) ? 1 : y.min;
    return y;
}

static np_value_range infer_norm(const np_range_query *query)
{
    return np_range_take_absolute(infer_mixing(query));
}

static np_value_range infer_log_sum(const np_range_query *query)
{
    return np_range_take_logarithm(np_range_accumulate(get_input(query, 0)));
}

static range_rule *const rules[] = {
    [NP_RANGE_UNSPECIFIED] = infer_unrestricted,
    [NP_RANGE_UNRESTRICTED] = infer_unrestricted,
    [NP_RANGE_MIXING] = infer_mixing,
    [NP_RANGE_COPY] = infer_copy,
    [NP_RANGE_GATHER] = infer_gather,
    [NP_RANGE_WHERE] = infer_where,
    [NP_RANGE_CONTRACTION] = infer_contraction,
    [NP_RANGE_SIZE] = infer_size,
    [NP_RANGE_SCATTER] = infer_scatter,
    [NP_RANGE_CONCAT] = infer_concat,
    [NP_RANGE_PAD] = infer_pad,
    [NP_RANGE_ZERO_FILL] = infer_zero_fill,
    [NP_RANGE_CONSTANT] = infer_constant,
    [NP_RANGE_RESIZE] = infer_resize,
    [NP_RANGE_SUM] = infer_sum,
    [NP_RANGE_DIFFERENCE] = infer_difference,
    [NP_RANGE_PRODUCT] = infer_product,
    [NP_RANGE_QUOTIENT] = infer_quotient,
    [NP_RANGE_RECIPROCAL] = infer_reciprocal,
    [NP_RANGE_POWER] = infer_power,
    [NP_RANGE_ROOT] = infer_root,
    [NP_RANGE_EXPONENTIAL] = infer_exponential,
    [NP_RANGE_LOGARITHM] = infer_logarithm,
    [NP_RANGE_EXPM1] = infer_expm1,
    [NP_RANGE_LOG1P] = infer_log1p,
    [NP_RANGE_NEGATION] = infer_negation,
    [NP_RANGE_ABSOLUTE] = infer_absolute,
    [NP_RANGE_RELU] = infer_relu,
    [NP_RANGE_MAXIMUM] = infer_maximum,
    [NP_RANGE_MINIMUM] = infer_minimum,
    [NP_RANGE_CLIP] = infer_clip,
    [NP_RANGE_UNIT_INTERVAL] = infer_unit_interval,
    [NP_RANGE_SIGNED_UNIT_INTERVAL] = infer_signed_unit_interval,
    [NP_RANGE_PERIODIC] = infer_periodic,
    [NP_RANGE_RESTRICTED_DOMAIN] = infer_restricted_domain,
    [NP_RANGE_HYPERBOLIC] = infer_hyperbolic,
    [NP_RANGE_REMAINDER] = infer_remainder,
    [NP_RANGE_SOFTMAX] = infer_softmax,
    [NP_RANGE_SOFTPLUS] = infer_softplus,
    [NP_RANGE_MEAN] = infer_mean,
    [NP_RANGE_TOTAL] = infer_total,
    [NP_RANGE_NORM] = infer_norm,
    [NP_RANGE_LOG_SUM] = infer_log_sum,
};
static_assert(NP_COUNT(rules) == NP_RANGE_RULE_COUNT);

/* A peak above the maximum of `dtype` becomes Inf; a moderate one is reset to 0. */
static bool round_side(np_range_side *side, nnpar_dtype dtype)
{
    double limit = np_get_max_finite(dtype);
    bool overflows = side->peak > limit * (1 + FLT_EPSILON);
    side->has_infinity |= overflows;
    side->peak = side->peak < NP_MIN_PEAK ? 0 : fmin(side->peak, limit);
    return overflows;
}

static np_value_range round_to_dtype(np_value_range y, nnpar_dtype dtype)
{
    if (!np_dtype_is(dtype, NP_FLOATING)) {
        return dtype == NNPAR_BOOL ? np_make_finite_range(0, 1)
                                   : np_make_finite_range(floor(y.min), ceil(y.max));
    }
    y.has_dynamic_infinity |= round_side(&y.negative, dtype);
    y.has_dynamic_infinity |= round_side(&y.positive, dtype);
    y.has_dynamic_infinity &= np_range_has_infinity(y);
    y.min = y.negative.has_infinity ? -INFINITY : y.min;
    y.max = y.positive.has_infinity ? INFINITY : y.max;
    return y;
}

np_value_range np_infer_output_range(const np_range_query *query)
{
    const nnpar_node *node = query->node;
    bool is_standard = np_node_is_op_in_any_layout(node, node->op_type);
    const np_op *op = np_find_op(is_standard ? "" : node->domain, node->op_type);
    range_rule *infer = rules[op ? op->range_rule : NP_RANGE_UNSPECIFIED];
    return round_to_dtype(infer(query), query->dtype);
}
