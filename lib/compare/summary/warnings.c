/* Warns about what a dump leaves unverified. */
#include "compare/summary/summary.h"

static nnpar_status list_unpaired_items(np_comparer *comparer, bool warns)
{
    nnpar_context *ctx = comparer->ctx;
    nnpar_comparison *result = comparer->result;
    const char *first_ambiguous = nullptr;
    size_t ambiguous = 0;
    NP_ARENA_NEW(ctx, &result->arena, result->unpaired, comparer->dump->count);
    for (size_t i = 0; i < comparer->dump->count; i++) {
        const char *name = comparer->dump->items[i].entry.name;
        if (np_is_item_available(&comparer->pairing, i) && !comparer->pairing.is_duplicate[i]) {
            NP_ALLOCATED(ctx, result->unpaired[result->unpaired_count++],
                         np_arena_copy_string(ctx, &result->arena, name));
        }
        if (comparer->pairing.ambiguous[i] && ambiguous++ == 0) {
            first_ambiguous = name;
        }
    }
    size_t count = result->unpaired_count;
    if (count > 0 && warns) {
        NP_TRY(np_warn(ctx, &result->warnings,
                       "%zu dumped tensor%s paired with nothing in the model, such as '%s'", count,
                       np_get_plural_suffix(count), result->unpaired[0]));
    }
    if (ambiguous > 0 && warns) {
        NP_TRY(
            np_warn(ctx, &result->warnings,
                    "%zu of those, such as '%s', match several tensors or were dumped twice; save "
                    "them once, under their exact names",
                    ambiguous, first_ambiguous));
    }
    return NNPAR_OK;
}

static nnpar_status warn_about_text_digits(np_comparer *comparer)
{
    nnpar_comparison *result = comparer->result;
    for (size_t i = 0; i < result->layer_count; i++) {
        const nnpar_layer *layer = &result->layers[i].layer;
        size_t value = layer->value->index;
        if (layer->state == NNPAR_LAYER_AGREES && comparer->states[value].uses_reference &&
            layer->isolated && layer->isolated->relative > NP_FLOAT32_TOLERANCE) {
            return np_warn(comparer->ctx, &result->warnings,
                           "'%s' was tested only to the last digit of its text, which is coarser "
                           "than float32",
                           layer->value->name);
        }
    }
    return NNPAR_OK;
}

static nnpar_status warn_quantization_limits(np_comparer *comparer)
{
    nnpar_comparison *result = comparer->result;
    size_t fitted = 0;
    for (size_t i = 0; i < result->layer_count; i++) {
        fitted += comparer->states[result->layers[i].layer.value->index].scaling.scale > 0;
    }
    if (fitted > 0) {
        NP_TRY(
            np_warn(comparer->ctx, &result->warnings,
                    "fitted the scale and zero point of %zu tensor%s of raw integers; a fault "
                    "that only scales or shifts a layer would not show there, or only in a later "
                    "layer. Dequantize the dump with the toolchain's own scales to check that",
                    fitted, np_get_plural_suffix(fitted)));
    }
    const nnpar_layer *worst = nullptr;
    size_t clipped = 0;
    for (size_t i = 0; i < result->layer_count; i++) {
        const nnpar_layer *layer = &result->layers[i].layer;
        if (result->layers[i].clipped && layer->state == NNPAR_LAYER_AGREES) {
            worst = worst && worst->isolated->relative > layer->isolated->relative ? worst : layer;
            clipped++;
        }
    }
    /* The ranges were not calibrated for a generated input. */
    return worst && !comparer->dump->is_input_generated
               ? np_warn(comparer->ctx, &result->warnings,
                         "the calibrated range is too narrow for this input" NP_DETAIL(
                             " in %zu layer%s, worst in '%s': %s"),
                         clipped, np_get_plural_suffix(clipped), worst->value->name, worst->note)
               : NNPAR_OK;
}

/* In a dump without names, an unpaired tensor may be that of a faulty layer. */
static bool is_mostly_paired_by_value(const np_comparer *comparer)
{
    size_t pair_count = 0;
    size_t unnamed_count = 0;
    for (size_t i = 0; i < comparer->dump->count; i++) {
        if (comparer->pairing.value_of_item[i] != NP_NONE) {
            pair_count++;
            unnamed_count += comparer->pairing.method[i] >= NP_BY_VALUE;
        }
    }
    return 2 * unnamed_count > pair_count;
}

nnpar_status np_warn_about_coverage(np_comparer *comparer, bool has_unverified_node)
{
    nnpar_comparison *result = comparer->result;
    /* More pairs would help only to verify the rest, or to narrow a finding down. */
    bool is_incomplete = has_unverified_node || result->verdict == NNPAR_VERDICT_INCONCLUSIVE;
    /* A converter adds tensors of its own, which the user can neither rename nor omit. */
    NP_TRY(list_unpaired_items(
        comparer, (is_incomplete || np_has_unproven_finding(result) ||
                   (result->finding_count == 0 && is_mostly_paired_by_value(comparer))) &&
                      !comparer->dump->holds_converted_layers));
    if (comparer->guessed_layout_count > 0) {
        NP_TRY(np_warn(
            comparer->ctx, &result->warnings,
            "assumed %zu layer%s to be dumped in another axis order than the rest; a wrong "
            "Transpose there would not show",
            comparer->guessed_layout_count, np_get_plural_suffix(comparer->guessed_layout_count)));
    }
    NP_TRY(warn_quantization_limits(comparer));
    NP_TRY(warn_about_text_digits(comparer));
    size_t count = np_count_layers(result, result->layer_count, NNPAR_LAYER_UNCHECKED);
    for (size_t i = 0; i < result->layer_count; i++) {
        const nnpar_layer *layer = &result->layers[i].layer;
        if (layer->state == NNPAR_LAYER_UNCHECKED && is_incomplete) {
            return np_warn(comparer->ctx, &result->warnings,
                           "%zu layer%s unchecked, first '%s': %s", count,
                           count == 1 ? " is" : "s are", layer->value->name, layer->note);
        }
    }
    return NNPAR_OK;
}
