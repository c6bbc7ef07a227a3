/* Updates the layout metadata when the inputs or outputs of a layout-converted graph change. */
#include "transform/edit/declare_io.h"

#include <string.h>

static const char *format_metadata_key(np_rewriter *rw, const char *name)
{
    return np_rewriter_format(rw, "nnparity.transposed.%s", name);
}

static bool is_graph_io(const np_rewriter *rw, const char *name)
{
    bool found = false;
    for (size_t i = 0; i < rw->input_count; i++) {
        found = found || strcmp(rw->inputs[i].name, name) == 0;
    }
    for (size_t i = 0; i < rw->output_count; i++) {
        found = found || strcmp(rw->outputs[i].name, name) == 0;
    }
    return found;
}

/* A file does not record the layout of intermediate tensors; converting to NCHW recovers it. */
static void find_orders_in_file(np_rewriter *rw, np_permutation *orders)
{
    nnpar_graph *nchw_graph;
    if (!np_rewriter_check(
            rw, nnpar_pass_layout(rw->ctx, rw->source, NNPAR_CHANNELS_FIRST, &nchw_graph))) {
        return;
    }
    for (size_t i = 0; i < nchw_graph->value_count; i++) {
        const nnpar_value *value = nchw_graph->values[i];
        if (value->source && value->order) {
            orders[value->source->index] = np_invert_permutation(value->order);
        }
    }
    nnpar_graph_free(nchw_graph);
}

static bool is_loaded_as_nhwc(const nnpar_graph *graph)
{
    while (graph->source) {
        graph = graph->source;
    }
    const char *layout = np_find_metadata(graph, "nnparity.layout");
    return layout && strcmp(layout, "nhwc") == 0;
}

static void record_permutation(np_rewriter *rw, const char *name, const np_permutation *order)
{
    np_permutation last = np_make_channels_last_permutation(NP_MAX(order->rank, 2));
    np_permutation first = np_invert_permutation(&last);
    if (order->rank < 3 ||
        !(np_is_same_permutation(order, &last) || np_is_same_permutation(order, &first))) {
        return;
    }
    const char *text = "0";
    for (int axis = 1; axis < order->rank; axis++) {
        text = np_rewriter_format(rw, "%s,%d", text, order->axes[axis]);
    }
    np_set_metadata(rw, format_metadata_key(rw, name), text);
}

void np_record_io_layouts(np_rewriter *rw)
{
    const nnpar_graph *graph = rw->source;
    if (rw->status != NNPAR_OK || !np_find_metadata(graph, "nnparity.layout")) {
        return;
    }
    np_permutation *orders = np_rewriter_alloc(rw, graph->value_count, sizeof *orders);
    bool from_file = is_loaded_as_nhwc(graph);
    if (orders && from_file) {
        find_orders_in_file(rw, orders);
    }
    for (size_t i = 0; orders && i < graph->value_count; i++) {
        const nnpar_value *value = graph->values[i];
        bool was_graph_io = value->is_output || value->role == NP_INPUT;
        if (was_graph_io == is_graph_io(rw, value->name)) {
            continue;
        }
        if (was_graph_io) {
            np_set_metadata(rw, format_metadata_key(rw, value->name), nullptr);
        } else if (from_file || np_trace_value(graph, value, nullptr, &orders[i])) {
            record_permutation(rw, value->name, &orders[i]);
        }
    }
}
