/* Pairs model inputs and outputs by numbering or by shape alone, which is too weak for other
 * values. */
#include "compare/pairing/matcher.h"

#include "dumps/container/name_escape.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *get_item_name(const np_matcher *matcher, size_t item)
{
    return matcher->comparer->dump->items[item].entry.name;
}

static size_t parse_numeric_suffix(const char *name)
{
    return (size_t)strtoull(name + np_get_name_stem_length(name), nullptr, 10);
}

static bool has_same_stem(const char *name, const char *other)
{
    size_t stem = np_get_name_stem_length(name);
    return name[stem] && np_get_name_stem_length(other) == stem && strncmp(name, other, stem) == 0;
}

/* Majority vote: if most names differ only in a numeric suffix, returns one of them. */
static const char *find_majority_name(const np_matcher *matcher)
{
    const char *majority_name = "";
    size_t vote_margin = 0;
    for (size_t i = 0; i < matcher->item_count; i++) {
        majority_name = vote_margin == 0 ? get_item_name(matcher, i) : majority_name;
        vote_margin = vote_margin == 0 || has_same_stem(get_item_name(matcher, i), majority_name)
                          ? vote_margin + 1
                          : vote_margin - 1;
    }
    return majority_name;
}

/* Sequential names (0, 1, 2) match an old exporter's numeric names only by coincidence. A few
 * tensors may have other names, such as ncnn's inputs and outputs. */
static void unpair_sequential_names(np_matcher *matcher)
{
    const char *pattern = find_majority_name(matcher);
    size_t numbered_count = 0;
    size_t paired = 0;
    for (size_t i = 0; i < matcher->item_count; i++) {
        if (!has_same_stem(get_item_name(matcher, i), pattern)) {
            continue;
        }
        if (parse_numeric_suffix(get_item_name(matcher, i)) > matcher->item_count) {
            return;
        }
        size_t value = matcher->pairing->value_of_item[i];
        numbered_count++;
        paired += value != NP_NONE && (matcher->graph->values[value]->producer ||
                                       matcher->comparer->feed->tensors[value]);
    }
    bool is_sequential = 2 * numbered_count > matcher->item_count && paired < numbered_count;
    for (size_t i = 0; i < matcher->item_count && is_sequential; i++) {
        if (has_same_stem(get_item_name(matcher, i), pattern) && !np_is_item_unpaired(matcher, i) &&
            matcher->pairing->method[i] != NP_BY_MAP) {
            np_unpair_item(matcher->pairing, i);
        }
    }
}

/* The number in a name such as "output_1", 0 for "output", and NP_NONE for any other. */
static size_t parse_output_number(const char *name)
{
    static const char *const words[] = {"output", "outputs", "out", "result"};
    const char *slash = strrchr(name, '/');
    const char *base = slash ? slash + 1 : name;
    size_t length = np_get_name_stem_length(base);
    length -= length > 0 && strchr("_-. ", base[length - 1]);
    for (size_t i = 0; i < NP_COUNT(words); i++) {
        if (length == strlen(words[i]) && np_has_prefix_ignore_case(base, words[i])) {
            return parse_numeric_suffix(base);
        }
    }
    return NP_NONE;
}

/* Returns the only unpaired item with this number if its shape matches `value`, else NP_NONE. */
static size_t find_numbered_output(const np_matcher *matcher, size_t number, size_t value)
{
    const np_shape *shape = &matcher->plan.analysis.values[value].shape;
    size_t found = NP_NONE;
    size_t count = 0;
    for (size_t i = 0; i < matcher->item_count; i++) {
        np_shape dumped = np_dump_get_entry_shape(&matcher->comparer->dump->items[i].entry);
        if (np_is_item_unpaired(matcher, i) &&
            parse_output_number(get_item_name(matcher, i)) == number) {
            found = !np_shape_is_known(shape) || np_get_compatible_layouts(&dumped, shape)
                        ? i
                        : NP_NONE;
            count++;
        }
    }
    return count == 1 && np_is_value_unpaired(matcher, value) ? found : NP_NONE;
}

static void pair_numbered_outputs(np_matcher *matcher, size_t first)
{
    const nnpar_graph *graph = matcher->graph;
    size_t numbered = 0;
    for (size_t i = 0; i < matcher->item_count; i++) {
        numbered += parse_output_number(get_item_name(matcher, i)) != NP_NONE;
    }
    bool all_fit = numbered == graph->output_count;
    for (size_t i = 0; i < graph->output_count && all_fit; i++) {
        all_fit =
            find_numbered_output(matcher, first + i, graph->outputs[i].value->index) != NP_NONE;
    }
    for (size_t i = 0; i < graph->output_count && all_fit; i++) {
        size_t value = graph->outputs[i].value->index;
        size_t item = find_numbered_output(matcher, first + i, value);
        if (item != NP_NONE) {
            np_pair_item(matcher->pairing, item, value, NP_BY_POSITION);
        }
    }
}

void np_discard_sequential_names(np_matcher *matcher)
{
    unpair_sequential_names(matcher);
    for (size_t i = 0; i < matcher->item_count; i++) {
        matcher->has_names |= !np_is_item_unpaired(matcher, i) &&
                              matcher->pairing->method[i] <= NP_BY_MAP &&
                              matcher->graph->values[matcher->pairing->value_of_item[i]]->producer;
    }
}

void np_pair_by_position(np_matcher *matcher)
{
    pair_numbered_outputs(matcher, 0);
    pair_numbered_outputs(matcher, 1);
}

static bool is_shape_compatible(const np_matcher *matcher, np_candidate *pair)
{
    const np_signature *signature = matcher->values[pair->value].signature;
    return signature && np_is_value_unpaired(matcher, pair->value) &&
           np_is_unpaired_activation(matcher, pair->item) &&
           !isnan(np_measure_similarity(matcher, signature, pair));
}

/* Returns the only item that has the shape of `value`, or NP_NONE. The item must fit no other
 * output, or for an input no other value, since a dump often lacks the inputs. */
static np_candidate find_only_candidate(const np_matcher *matcher, const nnpar_value *value)
{
    np_candidate found = {value->index, NP_NONE};
    size_t choice_count = 0;
    for (size_t item = 0; item < matcher->item_count; item++) {
        np_candidate pair = {value->index, item};
        if (is_shape_compatible(matcher, &pair)) {
            found = pair;
            choice_count++;
        }
    }
    for (size_t i = 0; i < matcher->order_count && choice_count == 1; i++) {
        const nnpar_value *other = matcher->graph->values[matcher->order[i]];
        choice_count += other != value && (other->is_output || !value->is_output) &&
                        is_shape_compatible(matcher, &(np_candidate){other->index, found.item});
    }
    found.item = choice_count == 1 ? found.item : NP_NONE;
    return found;
}

/* If layers are paired by name, a matching shape alone identifies nothing. */
nnpar_status np_pair_interface_by_shape(np_matcher *matcher, bool *found)
{
    for (size_t i = 0; i < matcher->order_count && !matcher->has_names; i++) {
        const nnpar_value *value = matcher->graph->values[matcher->order[i]];
        if (value->is_output || (!value->producer && !matcher->values[value->index].verified)) {
            np_candidate pair = find_only_candidate(matcher, value);
            *found |= pair.item != NP_NONE;
            NP_TRY(pair.item == NP_NONE ? NNPAR_OK : np_commit_pair(matcher, &pair, NP_BY_SHAPE));
        }
    }
    return NNPAR_OK;
}

static bool is_interface_value(const nnpar_value *value)
{
    return value->is_output || !value->producer;
}

static bool has_value_shape(const np_matcher *matcher, size_t item, size_t value)
{
    const np_signature *signature = matcher->values[value].signature;
    return signature && !matcher->items[item].is_constant &&
           np_get_compatible_layouts(&matcher->items[item].shape, &signature->shape);
}

static bool has_all_output_shapes(const np_matcher *matcher)
{
    bool found = true;
    for (size_t i = 0; i < matcher->graph->output_count && found; i++) {
        found = false;
        for (size_t item = 0; item < matcher->item_count && !found; item++) {
            found = has_value_shape(matcher, item, matcher->graph->outputs[i].value->index);
        }
    }
    return found;
}

/* With hidden layers in the dump and the right input, some layer would have matched. */
static bool can_input_explain_dump(const np_matcher *matcher)
{
    size_t interface_count = 0;
    bool has_wrong_input = false;
    for (size_t i = 0; i < matcher->order_count; i++) {
        const nnpar_value *value = matcher->graph->values[matcher->order[i]];
        bool is_paired_input = !value->producer && !np_is_value_unpaired(matcher, value->index);
        interface_count += value->is_output || is_paired_input;
        has_wrong_input |= is_paired_input && !matcher->values[value->index].confirmed;
    }
    size_t activation_count = 0;
    for (size_t item = 0; item < matcher->item_count; item++) {
        activation_count += !matcher->items[item].is_constant;
    }
    return (has_wrong_input || activation_count == interface_count) &&
           has_all_output_shapes(matcher);
}

nnpar_status np_restrict_to_interface(np_matcher *matcher)
{
    np_pairing *pairing = matcher->pairing;
    if (!can_input_explain_dump(matcher)) {
        return NNPAR_OK;
    }
    /* These pairs are unreliable, and would let a cause be proven at an arbitrary layer. */
    for (size_t item = 0; item < matcher->item_count; item++) {
        size_t value = pairing->value_of_item[item];
        if (value != NP_NONE && !is_interface_value(matcher->graph->values[value])) {
            np_unpair_item(pairing, item);
        }
    }
    bool found = false;
    NP_TRY(np_pair_interface_by_shape(matcher, &found));
    for (size_t i = 0; i < matcher->graph->output_count; i++) {
        pairing->matches_interface |=
            !np_is_value_unpaired(matcher, matcher->graph->outputs[i].value->index);
    }
    return NNPAR_OK;
}

/* Returns the producer of `value`, skipping data movement nodes. */
static const nnpar_node *find_last_layer(const np_matcher *matcher, const nnpar_value *value)
{
    const nnpar_node *node = value->producer;
    while (node) {
        const np_op *op = matcher->plan.analysis.nodes[node->index].op;
        const nnpar_value *input = nnpar_node_input(node, 0);
        if (!op || !(op->flags & NP_DATA_MOVEMENT) || !input ||
            !np_is_value_unpaired(matcher, input->index)) {
            break;
        }
        node = input->producer;
    }
    return node;
}

/* Returns the item that would be the missing `output` if the target omitted the last layer. */
static size_t find_penultimate_item(const np_matcher *matcher, const nnpar_value *output)
{
    const np_signature *signature = matcher->values[output->index].signature;
    const nnpar_node *node = signature && np_is_value_unpaired(matcher, output->index)
                                 ? find_last_layer(matcher, output)
                                 : nullptr;
    for (size_t i = 0; node && i < node->input_count; i++) {
        const nnpar_value *input = node->inputs[i];
        if (!input || !input->producer || input->is_output ||
            matcher->values[input->index].verified) {
            continue;
        }
        np_candidate pair = {output->index, matcher->pairing->item_of_value[input->index]};
        if (pair.item != NP_NONE && matcher->pairing->method[pair.item] == NP_BY_VALUE &&
            !isnan(np_measure_similarity(matcher, signature, &pair)) &&
            !np_item_matches_tensor(matcher, signature, &pair)) {
            return pair.item;
        }
    }
    return NP_NONE;
}

/* Returns an unpaired item with the shape of the missing `output`, or NP_NONE. */
static size_t find_unpaired_item(const np_matcher *matcher, const nnpar_value *output)
{
    for (size_t item = 0; item < matcher->item_count; item++) {
        if (is_shape_compatible(matcher, &(np_candidate){output->index, item})) {
            return item;
        }
    }
    return NP_NONE;
}

/* Returns the first value that has the elements of `value`, through Reshape, Transpose and such. */
static const nnpar_value *find_copy_source(const np_matcher *matcher, const nnpar_value *value)
{
    while (value->producer && np_node_type_has_flag(value->producer, NP_DATA_MOVEMENT)) {
        const nnpar_value *input = nnpar_node_input(value->producer, 0);
        const np_signature *source = input ? matcher->values[input->index].signature : nullptr;
        const np_signature *copy = matcher->values[value->index].signature;
        if (!source || !copy || source->sketches[0].count != copy->sketches[0].count) {
            break;
        }
        value = input;
    }
    return value;
}

/* An unpaired item with the shape or the elements of `output` may be the target's wrong output. */
static bool has_output_candidate(const np_matcher *matcher, const nnpar_value *output)
{
    const np_sketch *sketch = &matcher->values[output->index].signature->sketches[0];
    for (size_t item = 0; item < matcher->item_count; item++) {
        const np_match_item *info = &matcher->items[item];
        if (np_is_unpaired_activation(matcher, item) && np_may_have_same_elements(info, sketch) &&
            (!info->raw || np_are_dims_permuted(
                               &info->shape, &matcher->values[output->index].signature->shape))) {
            return true;
        }
    }
    return find_unpaired_item(matcher, output) != NP_NONE;
}

void np_prefer_outputs(np_matcher *matcher)
{
    np_pairing *pairing = matcher->pairing;
    for (size_t i = 0; i < matcher->graph->output_count; i++) {
        const nnpar_value *output = matcher->graph->outputs[i].value;
        np_match_value *state = &matcher->values[output->index];
        if (!state->signature || !np_is_value_unpaired(matcher, output->index) ||
            has_output_candidate(matcher, output)) {
            continue;
        }
        const nnpar_value *source = find_copy_source(matcher, output);
        for (size_t k = matcher->order_count; k-- > 0;) {
            const nnpar_value *value = matcher->graph->values[matcher->order[k]];
            np_candidate pair = {output->index, pairing->item_of_value[value->index]};
            if (pair.item != NP_NONE && pairing->method[pair.item] >= NP_BY_VALUE &&
                !is_interface_value(value) && !pairing->axis_order[pair.item] &&
                np_item_matches_tensor(matcher, state->signature, &pair) &&
                find_copy_source(matcher, value) == source) {
                np_unpair_item(pairing, pair.item);
                np_pair_item(pairing, pair.item, output->index, pairing->method[pair.item]);
                state->confirmed = matcher->values[value->index].confirmed;
                state->distance = matcher->values[value->index].distance;
                state->channels_last = pair.channels_last;
                break;
            }
        }
    }
}

/* Values cannot distinguish a skipped layer from a truncated dump, but a dump with exactly one
 * tensor per output is assumed to contain the outputs. */
void np_find_missing_outputs(np_matcher *matcher)
{
    const nnpar_graph *graph = matcher->graph;
    bool has_outputs = matcher->item_count == graph->output_count;
    for (size_t i = 0; i < graph->output_count && !matcher->has_names; i++) {
        const nnpar_value *output = graph->outputs[i].value;
        size_t item = find_penultimate_item(matcher, output);
        if (item != NP_NONE && has_outputs) {
            np_unpair_item(matcher->pairing, item);
            np_pair_item(matcher->pairing, item, output->index, NP_BY_SHAPE);
            continue;
        }
        item = item != NP_NONE ? item : find_unpaired_item(matcher, output);
        if (item != NP_NONE) {
            matcher->comparer->uncertain_output = output;
            matcher->comparer->last_item = item;
        }
    }
}
