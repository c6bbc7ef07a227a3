/* Connects the result of a rewrite to the output of the replaced node. */
#include "transform/rewrites/rewrite.h"

bool np_site_set_result(np_rewrite_site *site, const char *name)
{
    if (site->violation) {
        return np_site_reject(site, site->violation);
    }
    const char *output_name = site->node->outputs[0]->name;
    np_rewriter *rw = site->rw;
    np_pending_node *last = rw->node_count > 0 ? rw->nodes[rw->node_count - 1] : nullptr;
    /* The last new node inherits the node and output names, by which users identify the layer. */
    if (last && last->output_count == 1 && last->outputs[0] == name &&
        !nnpar_graph_find_value(rw->source, name)) {
        last->outputs[0] = output_name;
        last->name = site->node->name;
        last->source = last->source ? last->source : site->node;
    } else {
        np_add_alias(rw, output_name, name);
    }
    return true;
}
