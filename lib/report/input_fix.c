/* Reports input transforms that the model compensates. */
#include "report/input_fix.h"

#include "faults/input_transform_record.h"

static bool is_fix_verified(const nnpar_comparison *comparison)
{
    return !comparison->is_fed_directly && !comparison->is_input_as_given &&
           np_is_target_verified(comparison);
}

void np_text_append_input_fixes(np_text *text, const nnpar_comparison *comparison)
{
    const nnpar_graph *graph = comparison->graph;
    if (comparison->is_fed_directly || comparison->is_input_as_given) {
        return;
    }
    for (size_t i = 0; i < graph->input_count; i++) {
        if (!np_find_input_fix(graph, graph->inputs[i])) {
            continue;
        }
        np_text_printf(text, "The fix of the input '");
        np_text_append_name(text, graph->inputs[i]->name, 0);
        np_text_printf(text, "' %s.\n",
                       is_fix_verified(comparison)
                           ? "works: the target still applies the transform that the model "
                             "compensates"
                           : "is taken into account: the reference ran on that input with the "
                             "transform that the model compensates");
    }
}

void np_json_write_input_fixes(np_json *json, const nnpar_comparison *comparison)
{
    const nnpar_graph *graph = comparison->graph;
    np_json_open(json, "input_fixes", '[');
    for (size_t i = 0; i < graph->input_count; i++) {
        const char *records = np_find_input_fix(graph, graph->inputs[i]);
        if (records) {
            np_json_open(json, nullptr, '{');
            np_json_write_string(json, "input", graph->inputs[i]->name);
            np_json_write_string(json, "transform", records);
            np_json_write_bool(json, "verified", is_fix_verified(comparison));
            np_json_close(json, '}');
        }
    }
    np_json_close(json, ']');
}
