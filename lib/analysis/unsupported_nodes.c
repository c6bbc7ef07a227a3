/* Lists all unsupported nodes in one message. */
#include "analysis/shape_inference.h"

#include <string.h>

constexpr size_t MAX_KINDS = 40;

typedef struct {
    const nnpar_node *first;
    const char *problem;
    size_t count;
} problem_kind;

static bool is_of_kind(const problem_kind *kind, const nnpar_node *node, const char *problem)
{
    return strcmp(kind->first->op_type, node->op_type) == 0 &&
           strcmp(kind->first->domain, node->domain) == 0 && strcmp(kind->problem, problem) == 0;
}

static void append_kind(np_text *text, const problem_kind *kind)
{
    const char *domain = nnpar_node_domain(kind->first);
    np_text_printf(text, "\n  ");
    np_text_append_name(text, domain, 0);
    np_text_printf(text, "%s", domain[0] ? "." : "");
    np_text_append_name(text, kind->first->op_type, 0);
    np_text_printf(text, " at ");
    np_text_append_name(text, np_node_get_label(kind->first), 0);
    if (kind->count > 1) {
        np_text_printf(text, " and %zu more", kind->count - 1);
    }
    np_text_printf(text, ": %s", kind->problem);
}

nnpar_status np_append_problems(np_text *text, const np_analysis *analysis, const bool *selected)
{
    problem_kind kinds[MAX_KINDS];
    size_t kind_count = 0;
    size_t unlisted = 0;
    for (size_t i = 0; i < analysis->graph->node_count; i++) {
        const char *problem = analysis->nodes[i].problem;
        if (!problem || (selected && !selected[i])) {
            continue;
        }
        size_t k = 0;
        while (k < kind_count && !is_of_kind(&kinds[k], analysis->graph->nodes[i], problem)) {
            k++;
        }
        if (k < kind_count) {
            kinds[k].count++;
        } else if (k < MAX_KINDS) {
            kinds[kind_count++] = (problem_kind){analysis->graph->nodes[i], problem, 1};
        } else {
            unlisted++;
        }
    }
    for (size_t k = 0; k < kind_count; k++) {
        append_kind(text, &kinds[k]);
    }
    if (unlisted > 0) {
        np_text_printf(text, "\n  and %zu other nodes", unlisted);
    }
    return kind_count > 0 ? analysis->nodes[kinds[0].first->index].status : NNPAR_OK;
}
