/* Reports the basis of each pair in notes, warnings and errors. */
#include "compare/pairing/match.h"

#include "core/cleanup.h"
#include "dumps/container/name_escape.h"

#include <stdlib.h>
#include <string.h>

static const struct {
    const char *note;
    bool is_guess;
} bases[NP_PAIRING_METHOD_COUNT] = {
    [NP_BY_VALUE] = {"paired by value"},
    [NP_BY_CONSUMERS] = {"paired because later tensors of the dump follow from it"},
    [NP_BY_SIMILARITY] = {"paired only by similarity", true},
    [NP_BY_FUSION] = {"paired with the activation, as the dump's other fused layers are", true},
    [NP_BY_POSITION] = {"paired by its position among the outputs", true},
    [NP_BY_SHAPE] = {"paired only by shape and graph position", true},
};

static void append_name(np_text *text, const char *name)
{
    np_text_printf(text, " '");
    np_text_append_name(text, name, 0);
    np_text_printf(text, "'");
}

nnpar_status np_fail_pairing(const np_comparer *comparer)
{
    constexpr int EXAMPLE_COUNT = 3;
    const nnpar_graph *graph = comparer->feed->graph;
    np_text text = {.ctx = comparer->ctx};
    np_text_printf(&text,
                   "nothing to compare: no tensor in the dump is named after a layer of the "
                   "model, and too few match a layer's values.\n  The dump has %zu, such as",
                   comparer->dump->count);
    for (size_t i = 0; i < NP_MIN(comparer->dump->count, EXAMPLE_COUNT); i++) {
        append_name(&text, comparer->dump->items[i].entry.name);
    }
    np_text_printf(&text, ".\n  The model's tensor names include");
    for (size_t i = graph->node_count, shown = 0; i-- > 0 && shown < EXAMPLE_COUNT;) {
        const nnpar_value *key = np_node_get_first_output(graph->nodes[i]);
        if (key && graph->nodes[i]->input_count > 0) {
            append_name(&text, key->name);
            shown++;
        }
    }
    np_text_printf(&text, ".\nCheck that the toolchain was given this model and this input. If so, "
                          "save each tensor under its ONNX name (a file name may have _ for / and "
                          ":), or give a name map.");
    return np_prefix_path(comparer->ctx, comparer->dump->path,
                          np_text_fail_lines(&text, NNPAR_NOTHING_COMPARED));
}

static nnpar_status append_pairing_note(np_comparer *comparer, nnpar_layer *layer)
{
    const np_pairing *pairing = &comparer->pairing;
    nnpar_comparison *result = comparer->result;
    size_t item = pairing->item_of_value[layer->value->index];
    const char *note = item == NP_NONE ? nullptr : bases[pairing->method[item]].note;
    if (!note) {
        return NNPAR_OK;
    }
    NP_ALLOCATED(comparer->ctx, layer->note,
                 np_arena_format(comparer->ctx, &result->arena, "%s%s%s", layer->note,
                                 layer->note[0] ? "; " : "", note));
    if (pairing->alternative_value[item] != NP_NONE) {
        NP_ALLOCATED(
            comparer->ctx, layer->note,
            np_arena_format(comparer->ctx, &result->arena, "%s, but also matches '%s'", layer->note,
                            result->graph->values[pairing->alternative_value[item]]->name));
    }
    return NNPAR_OK;
}

/* Reports the shape that the dump has, instead of the converted one. */
static nnpar_status describe_axis_order(np_comparer *comparer, np_layer_record *record)
{
    nnpar_layer *layer = &record->layer;
    size_t item = comparer->pairing.item_of_value[layer->value->index];
    if (item == NP_NONE || !comparer->pairing.axis_order[item]) {
        return NNPAR_OK;
    }
    record->dumped_shape = np_dump_get_entry_shape(&comparer->dump->items[item].entry);
    record->has_axis_order = true;
    layer->channels_last = false;
    NP_ALLOCATED(
        comparer->ctx, layer->note,
        np_arena_format(comparer->ctx, &comparer->result->arena,
                        "%s%sdumped in another axis order or shape, which its consumers allow for",
                        layer->note, layer->note[0] ? "; " : ""));
    return NNPAR_OK;
}

/* Returns the numeric suffix of the dumped name of an output that is paired by its values, or
 * NP_NONE. */
static size_t get_output_number(const np_comparer *comparer, size_t output, const char **name)
{
    const nnpar_value *value = comparer->result->graph->outputs[output].value;
    size_t item = comparer->pairing.item_of_value[value->index];
    if (item == NP_NONE || comparer->pairing.method[item] < NP_BY_VALUE) {
        return NP_NONE;
    }
    *name = comparer->dump->items[item].entry.name;
    const char *digits = *name + np_get_name_stem_length(*name);
    return *digits ? (size_t)strtoull(digits, nullptr, 10) : NP_NONE;
}

/* Returns whether the outputs' dumped names have one stem, and are numbered from 0 or 1 in another
 * order than the model's. */
static bool are_outputs_reordered(const np_comparer *comparer)
{
    size_t count = comparer->result->graph->output_count;
    const char *first_name = nullptr;
    size_t previous = 0;
    bool is_reordered = false;
    for (size_t i = 0; i < count; i++) {
        const char *name = "";
        size_t number = get_output_number(comparer, i, &name);
        size_t stem_length = np_get_name_stem_length(name);
        first_name = first_name ? first_name : name;
        if (number > count || np_get_name_stem_length(first_name) != stem_length ||
            strncmp(name, first_name, stem_length) != 0) {
            return false;
        }
        is_reordered |= number < previous;
        previous = number;
    }
    return is_reordered;
}

static nnpar_status warn_output_order(np_comparer *comparer)
{
    const nnpar_graph *graph = comparer->result->graph;
    NP_CLEANUP(np_arena_clear) np_arena arena = {};
    const char *pairs = "";
    if (!are_outputs_reordered(comparer)) {
        return NNPAR_OK;
    }
    constexpr size_t MAX_LISTED_OUTPUTS = 16;
    for (size_t i = 0; i < NP_MIN(graph->output_count, MAX_LISTED_OUTPUTS); i++) {
        const char *name = "";
        get_output_number(comparer, i, &name);
        NP_ALLOCATED(comparer->ctx, pairs,
                     np_arena_format(comparer->ctx, &arena, "%s%s'%s' is '%s'", pairs,
                                     i > 0 ? ", " : "", name, graph->outputs[i].value->name));
    }
    return np_warn(comparer->ctx, &comparer->result->warnings,
                   "the dump numbers the outputs in another order than the model: %s%s. An "
                   "application that reads them by index must use the dump's order",
                   pairs, graph->output_count > MAX_LISTED_OUTPUTS ? ", ..." : "");
}

/* An unproven finding is only as reliable as its pair. */
static nnpar_status warn_unconfirmed_pairs(np_comparer *comparer)
{
    nnpar_comparison *result = comparer->result;
    bool is_only_pair = comparer->dump->count == 1 && result->graph->output_count == 1;
    for (size_t i = 0; i < result->finding_count; i++) {
        const nnpar_finding *finding = &result->findings[i].finding;
        const nnpar_layer *layer = finding->layer;
        size_t item = comparer->pairing.item_of_value[layer->value->index];
        np_pairing_method basis = item == NP_NONE ? NP_BY_NAME : comparer->pairing.method[item];
        if (bases[basis].is_guess &&
            (basis >= NP_BY_FUSION ||
             (!finding->proven && !(is_only_pair && layer->value->is_output)))) {
            return np_warn(comparer->ctx, &result->warnings,
                           "the finding at '%s' depends on '%s', which was %s; give a name map to "
                           "confirm the pair",
                           layer->value->name, layer->dump_name, bases[basis].note);
        }
        if (comparer->states[layer->value->index].is_instance_ambiguous && !finding->proven) {
            return np_warn(
                comparer->ctx, &result->warnings,
                "the finding at '%s' depends on '%s', which may belong to another instance of that "
                "layer with shared weights; give a name map to confirm the pair",
                layer->value->name, layer->dump_name);
        }
    }
    return NNPAR_OK;
}

static nnpar_status warn_ambiguous_pairs(np_comparer *comparer)
{
    const np_pairing *pairing = &comparer->pairing;
    np_warnings *warnings = &comparer->result->warnings;
    size_t ambiguous_count = 0;
    size_t ambiguous_item = 0;
    for (size_t i = comparer->dump->count; i-- > 0;) {
        if (pairing->value_of_item[i] != NP_NONE && pairing->alternative_value[i] != NP_NONE) {
            ambiguous_item = i;
            ambiguous_count++;
        }
    }
    if (ambiguous_count == 0) {
        return NNPAR_OK;
    }
    nnpar_value *const *values = comparer->result->graph->values;
    return np_warn(
        comparer->ctx, warnings,
        "%zu unnamed tensor%s more than one layer: '%s' was paired with '%s', but may be '%s'",
        ambiguous_count, ambiguous_count == 1 ? " matches" : "s match",
        comparer->dump->items[ambiguous_item].entry.name,
        values[pairing->value_of_item[ambiguous_item]]->name,
        values[pairing->alternative_value[ambiguous_item]]->name);
}

static nnpar_status warn_superseded_items(np_comparer *comparer)
{
    const char *first = nullptr;
    size_t count = 0;
    for (size_t i = 0; i < comparer->dump->count; i++) {
        if (comparer->pairing.superseded[i] && count++ == 0) {
            first = comparer->dump->items[i].entry.name;
        }
    }
    return first ? np_warn(comparer->ctx, &comparer->result->warnings,
                           "skipped %zu tensor%s that the dump also contains in another form, such "
                           "as '%s'",
                           count, np_get_plural_suffix(count), first)
                 : NNPAR_OK;
}

static nnpar_status fail_missing_output(const np_comparer *comparer)
{
    size_t paired_value = comparer->pairing.value_of_item[comparer->last_item];
    const char *output = comparer->uncertain_output->name;
    const char *name = comparer->dump->items[comparer->last_item].entry.name;
    if (paired_value == NP_NONE) {
        np_set_message(comparer->ctx,
                       "no paired layer diverges, but no dumped tensor matches the output '%s', "
                       "and the dump's '%s' has its shape but different values. Give the target's "
                       "output that name, or remove tensors that belong to no layer",
                       output, name);
    } else {
        np_set_message(
            comparer->ctx,
            "no paired layer diverges, but no dumped tensor matches the output '%s', and the "
            "dump's '%s' has its shape and matches '%s'. Either the target omitted the last layer, "
            "or the dump is truncated. Give that tensor one of the two names, or give a name map",
            output, name, comparer->result->graph->values[paired_value]->name);
    }
    return np_prefix_path(comparer->ctx, comparer->dump->path, NNPAR_NOTHING_COMPARED);
}

/* Returns whether the first fault has a proven cause, including one from an earlier comparison. */
static bool has_proof(const np_comparer *comparer)
{
    const nnpar_comparison *result = comparer->result;
    if (result->finding_count > 0) {
        return result->findings[0].finding.proven;
    }
    for (size_t i = 0; i < result->graph->value_count; i++) {
        if (comparer->states[i].hypothesis || comparer->states[i].output_decoding) {
            return true;
        }
    }
    return false;
}

/* NaN or Inf prevents an output from correlating with the reference. The pair is still accepted,
 * unless enough finite elements contradict it. */
static bool has_nonfinite_output(const nnpar_comparison *result)
{

    for (size_t i = 0; i < result->layer_count; i++) {
        const np_layer_record *record = &result->layers[i];
        const nnpar_metrics *error = record->layer.accumulated;
        uint64_t nonfinite_count =
            record->layer.value->is_output && error ? error->nonfinite_mismatches : 0;
        if (nonfinite_count > 0 &&
            (error->cosine > NP_MIN_PAIR_CORRELATION ||
             2 * nonfinite_count > (uint64_t)np_shape_count_elements(&record->dumped_shape))) {
            return result->finding_count > 0;
        }
    }
    return false;
}

nnpar_status np_report_pairing(np_comparer *comparer)
{
    nnpar_comparison *result = comparer->result;
    bool proven = has_proof(comparer);
    if (comparer->pairing.unconfirmed && !proven && !has_nonfinite_output(result)) {
        if (!comparer->pairing.matches_interface || result->finding_count == 0) {
            return np_fail_pairing(comparer);
        }
        NP_TRY(np_warn(
            comparer->ctx, &result->warnings,
            "the dump has the shapes of the model's outputs, but no tensor matches a "
            "layer's values; check that the toolchain was given this model and this input"));
    }
    if (comparer->uncertain_output && result->finding_count == 0 && !proven) {
        return fail_missing_output(comparer);
    }
    if (comparer->pairing.map_warning) {
        NP_TRY(np_warn(comparer->ctx, &result->warnings, "%s", comparer->pairing.map_warning));
    }
    for (size_t i = 0; i < result->layer_count; i++) {
        NP_TRY(append_pairing_note(comparer, &result->layers[i].layer));
        NP_TRY(describe_axis_order(comparer, &result->layers[i]));
    }
    for (size_t i = 0; i < comparer->dump->count; i++) {
        result->constant_count += comparer->pairing.is_constant[i];
    }
    NP_TRY(warn_output_order(comparer));
    NP_TRY(np_has_unproven_finding(result) ? warn_superseded_items(comparer) : NNPAR_OK);
    NP_TRY(result->finding_count > 0 ? warn_ambiguous_pairs(comparer) : NNPAR_OK);
    return warn_unconfirmed_pairs(comparer);
}
