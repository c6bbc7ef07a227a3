/* Implements Einsum. Inputs are contracted pairwise from left to right by batched matrix products.
 * A label is a letter or an ellipsis axis. Label sets are bit masks. */
#include "kernels/data_movement.h"
#include "kernels/matmul.h"
#include "ops/operands.h"

#include <string.h>

/* Labels are numbered in implicit output order. Ellipsis labels precede FIRST_LETTER. */
static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

enum {
    FIRST_LETTER = 12,
    LABEL_COUNT = FIRST_LETTER + sizeof letters - 1
};

typedef uint64_t label_set;
static_assert(LABEL_COUNT <= 64, "a set of labels must fit in a word");

typedef struct {
    int count;
    int labels[NNPAR_MAX_RANK];
} term;

typedef struct {
    term *inputs;
    term output;
    int64_t lengths[LABEL_COUNT];
    size_t uses[LABEL_COUNT];
} equation;

static label_set get_label_bit(int label)
{
    return (label_set)1 << label;
}

static label_set get_label_set(const term *axes)
{
    label_set set = 0;
    for (int i = 0; i < axes->count; i++) {
        set |= get_label_bit(axes->labels[i]);
    }
    return set;
}

static nnpar_status append_label(const np_call *call, term *axes, int label)
{
    NP_TRY(np_rank_check(call->ctx, (size_t)axes->count + 1));
    axes->labels[axes->count++] = label;
    return NNPAR_OK;
}

static const char *get_equation_text(const np_call *call)
{
    return np_get_string_attribute(call, "equation", "");
}

static nnpar_status reject_character(const np_call *call, char character)
{
    return NP_MALFORMED(call,
                        "the equation '%s' contains an unexpected character (byte 0x%02x); "
                        "expected letters, spaces and at most one '...' per term",
                        get_equation_text(call), (unsigned char)character);
}

/* Parses one term and advances `text`. An ellipsis expands to `ellipsis_rank` axes. */
static nnpar_status parse_term(const np_call *call, const char **text, int ellipsis_rank,
                               term *axes)
{
    bool has_ellipsis = false;
    for (; **text && **text != ',' && **text != '-'; ++*text) {
        const char *letter = strchr(letters, **text);
        if (letter) {
            NP_TRY(append_label(call, axes, FIRST_LETTER + (int)(letter - letters)));
        } else if (!has_ellipsis && strncmp(*text, "...", 3) == 0) {
            if (ellipsis_rank > FIRST_LETTER) {
                return NP_UNSUPPORTED(
                    call, "an ellipsis of %d axes is not supported; expected at most %d",
                    ellipsis_rank, FIRST_LETTER);
            }
            has_ellipsis = true;
            *text += 2;
            for (int back = ellipsis_rank; back > 0; back--) {
                NP_TRY(append_label(call, axes, FIRST_LETTER - back));
            }
        } else if (**text != ' ') {
            return reject_character(call, **text);
        }
    }
    return NNPAR_OK;
}

static nnpar_status parse_input(np_call *call, const char **text, size_t input)
{
    equation *parsed = call->params;
    const np_shape *shape = &call->in[input]->shape;
    term *axes = &parsed->inputs[input];
    term named = {0};
    const char *lookahead = *text;
    NP_TRY(parse_term(call, &lookahead, 0, &named));
    NP_TRY(parse_term(call, text, shape->rank - named.count, axes));
    if (axes->count != shape->rank) {
        return NP_MALFORMED(
            call,
            "term %zu of the equation '%s' has %d labels; expected %d (the rank of input %zu)",
            input, get_equation_text(call), axes->count, shape->rank, input);
    }
    for (int axis = 0; axis < shape->rank; axis++) {
        int label = axes->labels[axis];
        np_shape joint = {1, {parsed->uses[label]++ ? parsed->lengths[label] : 1}};
        int64_t expected = joint.dims[0];
        bool is_compatible =
            np_shape_broadcast(call->ctx, &joint, &(np_shape){1, {shape->dims[axis]}}) == NNPAR_OK;
        for (int other = 0; other < axis;
             other++) { /* repeated labels (diagonals) do not broadcast */
            if (axes->labels[other] == label &&
                np_dims_conflict(shape->dims[other], shape->dims[axis])) {
                is_compatible = false;
                expected = shape->dims[other];
            }
        }
        if (!is_compatible) {
            return NP_MALFORMED(call,
                                "the equation '%s' assigns one label to axes of different lengths: "
                                "axis %d of input %zu has length %lld; expected %lld",
                                get_equation_text(call), axis, input, (long long)shape->dims[axis],
                                (long long)expected);
        }
        parsed->lengths[label] = joint.dims[0];
    }
    return NNPAR_OK;
}

static nnpar_status build_implicit_output(np_call *call)
{
    equation *parsed = call->params;
    for (int label = 0; label < LABEL_COUNT; label++) {
        if (label < FIRST_LETTER ? parsed->uses[label] > 0 : parsed->uses[label] == 1) {
            NP_TRY(append_label(call, &parsed->output, label));
        }
    }
    return NNPAR_OK;
}

static nnpar_status parse_output(np_call *call, const char *text)
{
    equation *parsed = call->params;
    int ellipsis_rank = 0;
    for (int label = 0; label < FIRST_LETTER; label++) {
        ellipsis_rank += parsed->uses[label] > 0;
    }
    NP_TRY(parse_term(call, &text, ellipsis_rank, &parsed->output));
    label_set seen = 0;
    for (int i = 0; i < parsed->output.count; i++) {
        int label = parsed->output.labels[i];
        if (parsed->uses[label] == 0 || seen & get_label_bit(label)) {
            return NP_MALFORMED(call,
                                "the equation '%s' has an unknown or repeated output label at axis "
                                "%d; expected unique labels that occur in an input term",
                                get_equation_text(call), i);
        }
        seen |= get_label_bit(label);
    }
    return *text ? reject_character(call, *text) : NNPAR_OK;
}

static nnpar_status decode_einsum(np_call *call)
{
    equation *parsed = call->params;
    const char *text = np_get_string_attribute(call, "equation", nullptr);
    if (!text) {
        return NP_MALFORMED(
            call, "attribute 'equation' is missing; expected a string such as 'ij,jk->ik'");
    }
    NP_CALL_NEW(call, parsed->inputs, call->node->input_count);
    for (size_t i = 0; i < call->node->input_count; i++) {
        if (i > 0 && *text++ != ',') {
            return NP_MALFORMED(
                call, "the equation '%s' has too few terms: expected %zu (one per input), got %zu",
                get_equation_text(call), call->node->input_count, i);
        }
        NP_TRY(parse_input(call, &text, i));
    }
    if (strncmp(text, "->", 2) == 0) {
        return parse_output(call, text + 2);
    }
    return *text ? NP_MALFORMED(call,
                                "the equation '%s' has trailing characters '%s' after the last "
                                "input term; expected '->' or the end of the string",
                                get_equation_text(call), text)
                 : build_implicit_output(call);
}

static np_shape get_term_shape(const equation *parsed, const term *axes)
{
    np_shape shape = {.rank = axes->count};
    for (int i = 0; i < axes->count; i++) {
        shape.dims[i] = parsed->lengths[axes->labels[i]];
    }
    return shape;
}

static nnpar_status infer_einsum(np_call *call)
{
    const equation *parsed = call->params;
    call->out[0].shape = get_term_shape(parsed, &parsed->output);
    return NNPAR_OK;
}

/* A tensor indexed by label. It is broadcast along labels that are not in `labels`. */
typedef struct {
    const nnpar_tensor *tensor;
    label_set labels;
    int64_t strides[LABEL_COUNT];
} factor;

static factor make_factor(const nnpar_tensor *tensor, const term *axes)
{
    factor result = {.tensor = tensor};
    np_view view = np_make_dense_view(&tensor->shape);
    for (int i = 0; i < axes->count; i++) {
        if (tensor->shape.dims[i] != 1) {
            result.labels |= get_label_bit(axes->labels[i]);
            result.strides[axes->labels[i]] += view.strides[i];
        }
    }
    return result;
}

static void copy_factor(np_call *call, const factor *source, const term *axes, nnpar_tensor *y)
{
    np_view from = {0};
    np_view to = np_make_dense_view(&y->shape);
    for (int i = 0; i < axes->count; i++) {
        from.strides[i] = source->strides[axes->labels[i]];
    }
    np_copy_view(call->ctx, &y->shape, source->tensor, &from, y, &to);
}

/* A batch of matrices, allocated from the call's arena. */
typedef struct {
    term axes;
    int64_t counts[3]; /* matrix, row and column counts */
    nnpar_tensor *tensor;
} matrix_batch;

static nnpar_status allocate_matrix_batch(np_call *call, label_set batch, label_set rows,
                                          label_set columns, matrix_batch *result)
{
    const equation *parsed = call->params;
    const label_set groups[] = {batch, rows, columns};
    *result = (matrix_batch){.counts = {1, 1, 1}};
    for (size_t group = 0; group < NP_COUNT(groups); group++) {
        for (int label = 0; label < LABEL_COUNT; label++) {
            if (groups[group] & get_label_bit(label)) {
                NP_TRY(append_label(call, &result->axes, label));
                result->counts[group] =
                    np_dim_multiply(result->counts[group], parsed->lengths[label]);
            }
        }
    }
    NP_CALL_NEW(call, result->tensor, 1);
    nnpar_tensor *tensor = result->tensor;
    tensor->dtype = call->y[0]->dtype;
    tensor->shape = get_term_shape(parsed, &result->axes);
    NP_TRY(np_shape_check(call->ctx, &tensor->shape));
    tensor->count = (size_t)np_shape_count_elements(&tensor->shape);
    NP_ALLOCATED(call->ctx, tensor->data,
                 np_arena_alloc(call->ctx, &call->executor->arena, tensor->count,
                                nnpar_dtype_size(tensor->dtype)));
    return NNPAR_OK;
}

/* Multiplies `a` by `b` in place, and sums over the labels that are not in `kept`. */
static nnpar_status contract_factors(np_call *call, factor *a, const factor *b, label_set kept)
{
    label_set batch = a->labels & b->labels & kept;
    label_set rows = a->labels & kept & ~batch;
    label_set columns = b->labels & kept & ~batch;
    label_set summed = (a->labels | b->labels) & ~kept;
    matrix_batch left;
    matrix_batch right;
    matrix_batch result;
    NP_TRY(allocate_matrix_batch(call, batch, rows, summed, &left));
    NP_TRY(allocate_matrix_batch(call, batch, summed, columns, &right));
    NP_TRY(allocate_matrix_batch(call, batch, rows, columns, &result));
    copy_factor(call, a, &left.axes, left.tensor);
    copy_factor(call, b, &right.axes, right.tensor);
    np_shape matrices = {1, {result.counts[0]}};
    np_matmul product = {left.tensor,
                         right.tensor,
                         result.tensor,
                         matrices,
                         matrices,
                         matrices,
                         .m = result.counts[1],
                         .n = result.counts[2],
                         .k = left.counts[2],
                         .alpha = 1};
    np_matmul_run(call->ctx, call->executor->tier, &product);
    *a = make_factor(result.tensor, &result.axes);
    return NNPAR_OK;
}

/* The sum is computed as a product with a tensor of ones. */
static nnpar_status sum_unused_labels(np_call *call, factor *a, label_set kept)
{
    int64_t element = 0; /* storage for any dtype */
    nnpar_tensor one = {.dtype = call->y[0]->dtype, .count = 1, .data = &element};
    np_tensor_set_int(&one, 0, 1);
    return a->labels & ~kept ? contract_factors(call, a, &(factor){.tensor = &one}, kept)
                             : NNPAR_OK;
}

static label_set get_live_labels(const np_call *call, size_t input)
{
    const equation *parsed = call->params;
    label_set live_labels = get_label_set(&parsed->output);
    for (size_t i = input + 1; i < call->node->input_count; i++) {
        live_labels |= get_label_set(&parsed->inputs[i]);
    }
    return live_labels;
}

static nnpar_status run_einsum(np_call *call)
{
    const equation *parsed = call->params;
    for (size_t i = 0; i < call->node->input_count; i++) {
        if (call->x[i]->count == 0) {
            memset(call->y[0]->data, 0, np_tensor_get_byte_size(call->y[0]));
            return NNPAR_OK;
        }
    }
    factor total = make_factor(call->x[0], &parsed->inputs[0]);
    NP_TRY(sum_unused_labels(call, &total, get_live_labels(call, 0)));
    for (size_t i = 1; i < call->node->input_count; i++) {
        label_set live_labels = get_live_labels(call, i);
        factor next = make_factor(call->x[i], &parsed->inputs[i]);
        NP_TRY(sum_unused_labels(call, &next, live_labels | total.labels));
        NP_TRY(contract_factors(call, &total, &next, live_labels));
    }
    copy_factor(call, &total, &parsed->output, call->y[0]);
    return NNPAR_OK;
}

static const np_op ops[] = {
    {"Einsum", 1, NP_VARIADIC, NP_NUMERIC, "equation:s", decode_einsum, infer_einsum, run_einsum,
     sizeof(equation), .same_type = NP_ALL_INPUTS, .range_rule = NP_RANGE_CONTRACTION},
};

NP_DEFINE_FAMILY(einsum, ops);
