/* Formats what the user should do about the first finding, for the text and the HTML page. */
#include "compare/result/advice.h"
#include "report/comparison_parts.h"

static void append_suspects(np_text *text, const nnpar_finding *finding)
{
    if (finding->suspect_count > NP_MAX_LISTED_SUSPECTS) {
        np_text_printf(text, "Any of %zu nodes could be at fault. Dump more tensors from ",
                       finding->suspect_count);
        np_text_append_node(text, finding->suspects[0]);
        np_text_printf(text, " on to narrow it down.\n");
    } else if (finding->suspect_count > 1) {
        const nnpar_node *node = finding->node ? finding->node : finding->suspects[0];
        np_text_printf(text, "The fault at ");
        np_text_append_node(text, node);
        np_text_printf(text, " may instead be in ");
        for (size_t i = 0, listed_count = 0; i < finding->suspect_count; i++) {
            if (finding->suspects[i] != node) {
                np_text_printf(text, "%s", listed_count++ > 0 ? " or " : "");
                np_text_append_node(text, finding->suspects[i]);
            }
        }
        np_text_printf(text, ", because no tensor between them was compared.\n");
    }
}

void np_text_append_next_step(np_text *text, const nnpar_comparison *comparison)
{
    const nnpar_finding *finding = np_get_first_finding(comparison);
    if (!finding) {
        return;
    }
    const char *advice = np_get_finding_advice(comparison->findings);
    size_t layer_index = np_get_layer_index(comparison, finding);
    if (comparison->layers[layer_index].has_decisions) {
        np_text_printf(text, "Check the application's preprocessing and the order of the samples. "
                             "To get a cause, dump the output's values for the worst sample.\n");
    } else if (advice) {
        np_text_printf(text, "%s\n", advice);
    } else if (!finding->proven) {
        if (!finding->node ||
            (layer_index == 0 && !comparison->engine && !comparison->is_fed_directly)) {
            np_text_printf(text, "First make sure that the target got the same input: the same "
                                 "normalization, channel order and layout.\n");
        }
        append_suspects(text, finding);
    }
}

void np_json_write_next_step(np_json *json, const nnpar_comparison *comparison)
{
    np_text text = {.ctx = json->text->ctx};
    np_text_append_next_step(&text, comparison);
    for (size_t i = 0; i < text.length; i++) {
        if (text.data[i] == '\n') {
            text.data[i] = i + 1 < text.length ? ' ' : '\0';
        }
    }
    np_json_write_text(json, "next_step", text);
    np_json_write_bool(json, "is_reducible", np_is_comparison_reducible(comparison));
    np_json_write_bool(json, "is_repairable", np_is_comparison_repairable(comparison));
}
