/* Avoids replays from the model's inputs to its outputs, each of which costs a forward pass. The
 * reference run is one already. Any other is remembered, and computes all outputs at once, since
 * they share most of their nodes and get the same tests. */
#include "compare/replay/comparer.h"

#include "numerics/thresholds.h"

constexpr size_t MAX_JOINT_OUTPUTS = 16;
constexpr size_t MAX_ENTRIES = 2 * MAX_JOINT_OUTPUTS * NP_REPLAY_COUNT;
constexpr size_t MAX_BYTES = 128 << 20;

/* What a replay depends on, apart from the model and the rounding. */
typedef enum {
    ON_FEED,
    ON_DUMPED_INPUT,
    ON_MUTABLE_STATE /* such as an injected fault, or a tensor whose scale may be refitted */
} dependence;

typedef struct {
    const nnpar_value *value;
    dependence source;
    np_rounding rounding;
    np_scheme scheme; /* what `rounding` pointed to */
    nnpar_tensor *tensor;
} memo_entry;

/* A queue of the entries [first, end), each at its index modulo MAX_ENTRIES. */
typedef struct np_replay_memo {
    memo_entry entries[MAX_ENTRIES];
    size_t first;
    size_t end;
    size_t byte_size;
} np_replay_memo;

static void remove_oldest_entry(np_replay_memo *memo)
{
    nnpar_tensor *tensor = memo->entries[memo->first++ % MAX_ENTRIES].tensor;
    memo->byte_size -= np_tensor_get_byte_size(tensor);
    nnpar_tensor_free(tensor);
}

void np_replay_memo_free(np_replay_memo *memo)
{
    while (memo && memo->first < memo->end) {
        remove_oldest_entry(memo);
    }
    np_free(memo);
}

/* Takes ownership of `tensor`. */
static void add_entry(np_replay_memo *memo, const nnpar_value *value, dependence source,
                      np_rounding rounding, nnpar_tensor *tensor)
{
    if (memo->end - memo->first == MAX_ENTRIES) {
        remove_oldest_entry(memo);
    }
    memo->entries[memo->end++ % MAX_ENTRIES] = (memo_entry){
        value, source, rounding, rounding.scheme ? *rounding.scheme : (np_scheme){}, tensor};
    memo->byte_size += np_tensor_get_byte_size(tensor);
    while (memo->byte_size > MAX_BYTES) {
        remove_oldest_entry(memo);
    }
}

static bool has_rounding(const memo_entry *entry, const np_rounding *rounding)
{
    const np_rounding *own = &entry->rounding;
    return !own->scheme == !rounding->scheme && own->seed == rounding->seed &&
           own->applies_rule == rounding->applies_rule &&
           own->weight_gain == rounding->weight_gain &&
           own->activation_gain == rounding->activation_gain &&
           own->has_exact_tables == rounding->has_exact_tables &&
           own->saturates_hidden == rounding->saturates_hidden &&
           own->dithers_dumped == rounding->dithers_dumped &&
           own->fuses_composites == rounding->fuses_composites &&
           own->breaks_ties == rounding->breaks_ties && own->weights == rounding->weights &&
           (!rounding->scheme || np_are_schemes_equal(&entry->scheme, rounding->scheme));
}

static const nnpar_tensor *find_tensor(const np_replay_memo *memo, const nnpar_value *value,
                                       dependence source, const np_rounding *rounding)
{
    for (size_t i = memo->first; i < memo->end; i++) {
        const memo_entry *entry = &memo->entries[i % MAX_ENTRIES];
        if (entry->value == value && entry->source == source && has_rounding(entry, rounding)) {
            return entry->tensor;
        }
    }
    return nullptr;
}

static dependence get_dependence(const np_comparer *comparer, const nnpar_value *const *values,
                                 size_t count)
{
    dependence found = ON_FEED;
    for (size_t i = 0; i < count; i++) {
        const np_value_state *state = values[i] ? &comparer->states[values[i]->index] : nullptr;
        if (!state) {
            continue;
        }
        if (state->hypothesis || state->output_decoding || state->skip_reason ||
            np_is_integer_format(state->own_weights) ||
            (state->substituted_layer &&
             (values[i]->producer || state->scaling.scale > 0 || state->channel_transform))) {
            return ON_MUTABLE_STATE;
        }
        found = state->substituted_layer ? ON_DUMPED_INPUT : found;
    }
    return found;
}

/* Faults are injected after the region was found, so its flags don't tell. */
static dependence get_region_dependence(const np_comparer *comparer)
{
    dependence found = comparer->region.step_count > 0 ? ON_FEED : ON_MUTABLE_STATE;
    for (size_t i = 0; i < comparer->region.step_count && found != ON_MUTABLE_STATE; i++) {
        const np_plan_step *step = &comparer->plan.steps[comparer->region.steps[i]];
        dependence by_reads = get_dependence(comparer, step->reads, step->read_count);
        dependence by_writes = get_dependence(comparer, step->writes, step->write_count);
        found = NP_MAX(found, NP_MAX(by_reads, by_writes));
    }
    return found;
}

/* Runs the region together with those of the other pending outputs, unless they more than double
 * it. `values` starts with the region's end. */
static nnpar_status run_joint_region(np_comparer *comparer, np_rounding rounding,
                                     const nnpar_value **values, nnpar_tensor **tensors)
{
    const nnpar_graph *graph = comparer->feed->graph;
    np_layer_record *records[MAX_JOINT_OUTPUTS];
    np_region own = comparer->region;
    size_t count = 1;
    for (size_t i = 0; i < graph->output_count && graph->output_count <= MAX_JOINT_OUTPUTS; i++) {
        const nnpar_value *output = graph->outputs[i].value;
        np_value_state *state = &comparer->states[output->index];
        if (state->is_pending && state->substituted_layer && np_is_final_output(output)) {
            records[count] = state->substituted_layer;
            values[count++] = output;
            state->substituted_layer = nullptr;
            np_extend_region(comparer, output);
        }
    }
    bool is_joint = count > 1 && comparer->region.span <= 2 * own.span &&
                    get_region_dependence(comparer) != ON_MUTABLE_STATE;
    nnpar_status status =
        is_joint ? np_run_region(comparer, values, count, rounding, tensors) : NNPAR_OK;
    for (size_t i = 1; i < count; i++) {
        comparer->states[values[i]->index].substituted_layer = records[i];
    }
    np_find_region(comparer, own.end);
    own.search = comparer->region.search;
    comparer->region = own;
    /* Another output's nodes may have failed. */
    return status != NNPAR_OK || tensors[0] ? status
                                            : np_run_region(comparer, values, 1, rounding, tensors);
}

nnpar_status np_replay_rounded(np_comparer *comparer, const nnpar_value *value,
                               np_rounding rounding, nnpar_tensor **out)
{
    dependence found = value->is_output && value == comparer->region.end
                           ? get_region_dependence(comparer)
                           : ON_MUTABLE_STATE;
    if (found == ON_FEED && !rounding.scheme && comparer->reference[value->index]) {
        *out = nnpar_tensor_retain(comparer->reference[value->index]);
        return NNPAR_OK;
    }
    if (found == ON_MUTABLE_STATE || comparer->region.span <= NP_MAX_SEARCH_DEPTH) {
        return np_run_region(comparer, &value, 1, rounding, out);
    }
    if (!comparer->memo) {
        NP_NEW(comparer->ctx, comparer->memo, 1);
    }
    *out = nnpar_tensor_retain(find_tensor(comparer->memo, value, found, &rounding));
    const nnpar_value *values[MAX_JOINT_OUTPUTS] = {value};
    nnpar_tensor *tensors[MAX_JOINT_OUTPUTS] = {};
    nnpar_status status = *out ? NNPAR_OK : run_joint_region(comparer, rounding, values, tensors);
    *out = *out ? *out : nnpar_tensor_retain(tensors[0]);
    for (size_t i = 0; i < MAX_JOINT_OUTPUTS; i++) {
        if (tensors[i]) {
            add_entry(comparer->memo, values[i], found, rounding, tensors[i]);
        }
    }
    return status;
}
