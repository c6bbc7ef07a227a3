/* Formats the layer table of a comparison. */
#include "report/comparison_parts.h"

static void append_metrics(np_text *text, const nnpar_layer *layer)
{
    const nnpar_metrics *isolated = layer->isolated;
    const nnpar_metrics *accumulated = layer->accumulated;
    if (isolated) {
        np_text_printf(text, "%8.1e %8.1e %6.1f %7.4f ", isolated->relative, isolated->max_abs,
                       isolated->sqnr_db, isolated->cosine);
    } else {
        np_text_printf(text, "%8s %8s %6s %7s ", "-", "-", "-", "-");
    }
    if (isolated && isolated->worst_channel >= 0) {
        np_text_printf(text, "%7lld ", (long long)isolated->worst_channel);
    } else {
        np_text_printf(text, "%7s ", "-");
    }
    if (accumulated) {
        np_text_printf(text, " %8.1e %6.1f  ", accumulated->relative, accumulated->sqnr_db);
    } else {
        np_text_printf(text, " %8s %6s  ", "-", "-");
    }
}

static void append_row(np_text *text, const nnpar_comparison *comparison, const nnpar_layer *layer,
                       unsigned flags)
{
    static const struct {
        const char *label;
        np_color color;
    } states[] = {{"ok", NP_GREEN}, {"DIVERGES", NP_RED}, {"unchecked", NP_YELLOW}};
    const nnpar_metrics *metrics = layer->isolated ? layer->isolated : layer->accumulated;
    np_text_append_highlighted(text, flags, states[layer->state].color, states[layer->state].label,
                               10);
    append_metrics(text, layer);
    np_text_append_name(text, layer->value->name, 0);
    np_text_printf(text, " (");
    np_text_append_name(text, layer->value->producer ? layer->value->producer->op_type : "input",
                        0);
    if (layer->span > 1) {
        np_text_printf(text, ", spanning %zu nodes", layer->span);
    }
    np_text_printf(text, ")");
    np_text_append_vendor_layer(text, comparison, layer);
    if (metrics && metrics->nan_count + metrics->inf_count > 0) {
        np_text_printf(text, " %llu NaN, %llu Inf", (unsigned long long)metrics->nan_count,
                       (unsigned long long)metrics->inf_count);
    }
    np_text_printf(text, "\n");
}

void np_text_append_layer_table(np_text *text, const nnpar_comparison *comparison, unsigned flags)
{
    np_text_printf(text, "\n%10s%-42s%s\n", "", "--------------- isolated ---------------",
                   "- accumulated -");
    np_text_printf(text, "%10s%8s %8s %6s %7s %7s  %8s %6s  %s\n", "", "relative", "max diff",
                   "SQNR", "cosine", "channel", "relative", "SQNR", "layer");
    for (size_t i = 0; i < comparison->layer_count; i++) {
        append_row(text, comparison, &comparison->layers[i].layer, flags);
    }
}
