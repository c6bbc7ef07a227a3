/* Finds the dumped tensors that hold an application's decisions instead of an output's values. */
#include "core/cleanup.h"
#include "jobs/samples/withheld_items.h"
#include "kernels/metrics.h"
#include "tasks/options.h"
#include "tasks/saved_decisions.h"

typedef struct {
    np_withheld_items *items;
    nnpar_tier tier;
    nnpar_task_options tasks;
    bool is_data_set;
    bool has_inner_layers;
    bool has_run;
} decision_search;

/* If the model cannot be run, there are no references, and the comparison says why. */
static nnpar_status run_reference(decision_search *search)
{
    np_withheld_items *items = search->items;
    const nnpar_graph *graph = items->feed.graph;
    NP_AUTO(session) *session = nullptr;
    search->has_run = true;
    nnpar_session_options options = {sizeof options, search->tier};
    NP_TRY(nnpar_session_new(items->ctx, graph, &options, &session));
    nnpar_status status = nnpar_session_run(items->ctx, session, &items->feed);
    for (size_t i = 0; status == NNPAR_OK && i < graph->output_count; i++) {
        const nnpar_tensor *result = nnpar_session_result(session, graph->outputs[i].value->name);
        NP_TRY(result ? np_tensor_widen(items->ctx, nullptr, result, &items->references[i])
                      : NNPAR_OK);
    }
    return np_is_local_failure(status) ? NNPAR_OK : status;
}

static nnpar_status try_output(decision_search *search, const nnpar_tensor *saved,
                               size_t output_index, np_output_task *task, nnpar_tensor **out)
{
    np_withheld_items *items = search->items;
    const nnpar_graph *graph = items->feed.graph;
    if (!items->references[output_index]) {
        return NNPAR_OK;
    }
    NP_TRY(
        np_resolve_task(items->ctx, graph, &search->tasks, items->references, output_index, task));
    /* Among other layers, floats in the output's own shape are a layer too, however saturated. */
    if (search->has_inner_layers && !task->is_specified && np_dtype_is(saved->dtype, NP_FLOATING) &&
        saved->count == items->references[output_index]->count) {
        return NNPAR_OK;
    }
    return np_read_decisions(items->ctx, graph->outputs[output_index].value,
                             items->references[output_index], saved, search->is_data_set, task,
                             out);
}

/* Describes a lone tensor of integers, in case it pairs with nothing as a layer either. */
static nnpar_status describe_other_integers(decision_search *search, const nnpar_tensor *saved)
{
    np_withheld_items *items = search->items;
    const nnpar_graph *graph = items->feed.graph;
    if (items->dump->count > 1 || np_dtype_is(saved->dtype, NP_FLOATING)) {
        return NNPAR_OK;
    }
    NP_TRY(search->has_run ? NNPAR_OK : run_reference(search));
    for (size_t i = 0; i < graph->output_count && !items->decision_hint; i++) {
        np_output_task task = {};
        NP_TRY(items->references[i]
                   ? np_resolve_task(items->ctx, graph, &search->tasks, items->references, i, &task)
                   : NNPAR_OK);
        np_range range = np_measure_range(saved);
        if (task.class_count > 0 && !np_has_labels(&task) &&
            saved->count != items->references[i]->count) {
            NP_ALLOCATED(
                items->ctx, items->decision_hint,
                np_arena_format(items->ctx, &items->arena,
                                "nothing to compare: a sample's dump has integers from %g to %g "
                                "in the shape %s; expected the values of '%s' (%s), or for each of "
                                "its decisions %s%zu",
                                range.min, range.max, NP_SHAPE_TEXT(&saved->shape),
                                graph->outputs[i].value->name,
                                NP_SHAPE_TEXT(&items->references[i]->shape),
                                task.is_mask ? "0, and either 255 or " : "one class from 0 to ",
                                task.class_count - 1));
        }
    }
    return NNPAR_OK;
}

/* An item without an output's name may be any output that the dump lacks, if it fits only one. */
static nnpar_status examine_item(decision_search *search, size_t item)
{
    np_withheld_items *items = search->items;
    const nnpar_graph *graph = items->feed.graph;
    NP_AUTO(tensor) *saved = nullptr;
    NP_TRY(nnpar_dump_read(items->ctx, items->dump, item, &saved));
    if (!np_may_hold_decisions(saved)) {
        return describe_other_integers(search, saved);
    }
    NP_TRY(search->has_run ? NNPAR_OK : run_reference(search));
    size_t found = NP_NONE;
    np_output_task found_task = {};
    NP_AUTO(tensor) *found_decisions = nullptr;
    size_t expected_item = items->pairing.value_of_item[item] == NP_NONE ? NP_NONE : item;
    for (size_t i = 0; i < graph->output_count; i++) {
        np_output_task task;
        NP_AUTO(tensor) *decisions = nullptr;
        if (items->pairing.item_of_value[graph->outputs[i].value->index] == expected_item &&
            items->outputs[i].item == NP_NONE) {
            NP_TRY(try_output(search, saved, i, &task, &decisions));
        }
        if (decisions && found != NP_NONE) {
            return NP_FAIL(items->ctx, NNPAR_INVALID_ARGUMENT,
                           "'%s' may hold the decisions of '%s' or of '%s'; expected the name of "
                           "an output, so rename it, or give a name map",
                           items->dump->items[item].entry.name, graph->outputs[found].value->name,
                           graph->outputs[i].value->name);
        }
        if (decisions) {
            found = i;
            found_task = task;
            found_decisions = NP_STEAL(decisions);
        }
    }
    if (found == NP_NONE) {
        return describe_other_integers(search, saved);
    }
    items->is_withheld[item] = true;
    items->outputs[found] = (np_withheld_output){item, .task = found_task};
    items->decisions[found] = NP_STEAL(found_decisions);
    return NNPAR_OK;
}

nnpar_status np_withhold_decisions(np_withheld_items *items, const nnpar_compare_options *options,
                                   bool is_data_set)
{
    const nnpar_graph *graph = items->feed.graph;
    const nnpar_dump *dump = items->dump;
    decision_search search = {items, options->tier, .is_data_set = is_data_set};
    NP_TRY(np_import_struct(items->ctx, &search.tasks, sizeof search.tasks, options->tasks));
    size_t unnamed_count = 0;
    for (size_t item = 0; item < dump->count; item++) {
        size_t value = items->pairing.value_of_item[item];
        unnamed_count += value == NP_NONE;
        search.has_inner_layers |=
            value != NP_NONE && graph->values[value]->producer && !graph->values[value]->is_output;
    }
    for (size_t item = 0; item < dump->count; item++) {
        size_t value = items->pairing.value_of_item[item];
        bool is_candidate = value == NP_NONE ? unnamed_count <= graph->output_count
                                             : graph->values[value]->is_output;
        if (is_candidate && !items->is_withheld[item] && !dump->items[item].scales &&
            !dump->items[item].entry.sign_unknown) {
            NP_TRY(np_prefix_path(items->ctx, dump->path, examine_item(&search, item)));
        }
    }
    return NNPAR_OK;
}
