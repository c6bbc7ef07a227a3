/* Detects dumped tensors that contain the output of a fused layer under the name of its first node.
 */
#include "compare/verdict/verdict.h"

#include "core/float16.h"

#include <math.h>

/* Accepts an activation, a BatchNormalization, or a separate bias or scale node. */
static bool may_be_folded(const np_comparer *comparer, const nnpar_node *node,
                          const nnpar_value *value)
{
    const np_analysis *analysis = &comparer->plan.analysis;
    const np_op *op =
        comparer->plan.needed[node->index] ? analysis->nodes[node->index].op : nullptr;
    bool is_fusible = op && op->flags & NP_FUSIBLE && node->inputs[0] == value;
    bool can_fold = is_fusible || (op && np_find_word("Add Div Mul Sub", op->type) >= 0);
    for (size_t i = 0; i < node->input_count && can_fold; i++) {
        const nnpar_value *operand = node->inputs[i];
        can_fold = !operand || operand == value ||
                   (comparer->isolated[operand->index] &&
                    (is_fusible || analysis->values[operand->index].origin != NP_FROM_DATA));
    }
    return can_fold;
}

static const nnpar_value *get_fused_successor(const np_comparer *comparer, const nnpar_value *value)
{
    const nnpar_node *next = np_get_sole_consumer(value);
    return next && may_be_folded(comparer, next, value) ? next->outputs[0] : nullptr;
}

/* Raw integers are rescaled for each interpretation. */
static nnpar_status measure_error(const np_layer_check *check, const nnpar_tensor *expected,
                                  double *error)
{
    np_layer_check trial = {check->comparer, check->value,
                            .dumped = nnpar_tensor_retain(check->dumped),
                            .raw = nnpar_tensor_retain(check->raw)};
    nnpar_status status = trial.raw ? np_dequantize_raw(&trial, expected) : NNPAR_OK;
    if (status == NNPAR_OK) {
        status =
            np_measure_difference(check->comparer->ctx, expected, trial.dumped, &trial.isolated);
        *error = np_get_relative_error(&trial.isolated.total);
    }
    np_layer_check_clear(&trial);
    return status;
}

/* Computes `output` early in the isolated run, and measures the dump against it. */
static nnpar_status measure_fused_error(const np_layer_check *check, const nnpar_value *output,
                                        double *error)
{
    np_comparer *comparer = check->comparer;
    size_t step = comparer->step_of_node[output->producer->index];
    NP_TRY(np_plan_run_step(&comparer->executor, &comparer->plan, step, comparer->isolated));
    const nnpar_tensor *fused = comparer->isolated[output->index];
    return np_are_shapes_equal(&fused->shape, &check->dumped->shape)
               ? measure_error(check, fused, error)
               : NNPAR_OK;
}

/* Tests whether `item` has the current tensor's elements, in any shape and to float16 precision. */
static nnpar_status detect_duplicate(const np_layer_check *check, size_t item, bool *repeated)
{
    np_comparer *comparer = check->comparer;
    nnpar_tensor *other;
    NP_TRY(nnpar_dump_read(comparer->ctx, comparer->dump, item, &other));
    *repeated = other->count == check->stored->count && np_dtype_is(other->dtype, NP_NUMERIC);
    for (size_t i = 0; i < other->count && *repeated; i++) {
        *repeated = np_round_to_float16((float)np_tensor_get_double(other, i)) ==
                    np_round_to_float16((float)np_tensor_get_double(check->stored, i));
    }
    nnpar_tensor_free(other);
    return NNPAR_OK;
}

static bool is_named(const np_layer_check *check)
{
    const np_pairing *pairing = &check->comparer->pairing;
    return pairing->method[pairing->item_of_value[check->value->index]] <= NP_BY_MAP;
}

/* Returns the item paired with `value`, unless that pair is a guess and the current tensor is
 * paired by name. */
static size_t get_paired_item(const np_layer_check *check, const nnpar_value *value)
{
    const np_pairing *pairing = &check->comparer->pairing;
    size_t item = pairing->item_of_value[value->index];
    return item != NP_NONE && is_named(check) && pairing->method[item] > NP_BY_VALUE ? NP_NONE
                                                                                     : item;
}

/* The value that best matches the dumped tensor. */
typedef struct {
    const nnpar_value *value;
    double error;
    bool is_claimed; /* that value, or one before it in the fused layer, is dumped separately */
} fusion_match;

/* A tensor that is also dumped under the later name belongs to that value, unless it clearly
 * differs: the layer's noise or fault may exceed the effect of the folded node. */
static nnpar_status find_best_match(const np_layer_check *check, const nnpar_value *first,
                                    fusion_match *best)
{
    const np_comparer *comparer = check->comparer;
    double gain = check->qparams.count > 0 ? NP_CONSISTENT_RATIO : 1 / NP_LARGE_ERROR;
    bool is_claimed = false;
    const nnpar_value *next = first;
    for (size_t i = 0; next && i < NP_MAX_SEARCH_DEPTH;
         i++, next = get_fused_successor(comparer, next)) {
        size_t item = get_paired_item(check, next);
        double error = INFINITY;
        is_claimed |= item != NP_NONE;
        NP_TRY(measure_fused_error(check, next, &error));
        bool is_better = error < best->error / gain && !(is_claimed && is_named(check));
        if (!is_better && item != NP_NONE && error < best->error * NP_CONSISTENT_RATIO) {
            NP_TRY(detect_duplicate(check, item, &is_better));
        }
        if (is_better) {
            *best = (fusion_match){next, error, is_claimed};
        }
    }
    return NNPAR_OK;
}

nnpar_status np_pair_with_fused_end(const np_layer_check *check, bool *moved)
{
    np_comparer *comparer = check->comparer;
    const nnpar_value *value = check->value;
    fusion_match best = {value, check->record->isolated.relative};
    const nnpar_value *first = value->producer && best.error > NP_FLOAT32_TOLERANCE
                                   ? get_fused_successor(comparer, value)
                                   : nullptr;
    nnpar_status status = find_best_match(check, first, &best);
    const nnpar_value *next = first;
    for (size_t i = 0; next && i < NP_MAX_SEARCH_DEPTH;
         i++, next = get_fused_successor(comparer, next)) {
        np_tensor_replace(&comparer->isolated[next->index], nullptr);
    }
    np_pairing *pairing = &comparer->pairing;
    size_t item = pairing->item_of_value[value->index];
    *moved = best.value != value;
    if (best.is_claimed) {
        np_supersede_item(pairing, item);
    } else if (*moved) {
        size_t guess = pairing->item_of_value[best.value->index];
        if (guess != NP_NONE) {
            np_unpair_item(pairing, guess);
        }
        pairing->item_of_value[value->index] = NP_NONE;
        np_pair_item(pairing, item, best.value->index, pairing->method[item]);
    }
    return np_is_local_failure(status) ? NNPAR_OK : status;
}
