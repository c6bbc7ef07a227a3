/* Selects the hypothesis generators of an operator from the list in cause.h. */
#include "faults/generators.h"
#include "ops/axis_rules.h"

static const struct {
    np_hypothesis_generator *generate;
    const char *op_types; /* separated by spaces */
} generators[] = {
#define GENERATOR_ENTRY(enumerator, name, scope, ...) __VA_OPT__({__VA_ARGS__}, )
    NP_CAUSE_KINDS(GENERATOR_ENTRY){np_generate_truncated_resize_hypothesis, "Resize"},
    {np_generate_resize_tie_hypotheses, "Resize Upsample"}};

static void generate_inner_hypotheses(const np_call *inner, void *list)
{
    np_generate_hypotheses(inner, list);
}

void np_generate_hypotheses(const np_call *call, np_fault_hypothesis_list *list)
{
    if (np_is_layout_adapter(call->op)) {
        nnpar_status status = np_visit_inner_call(*call, generate_inner_hypotheses, list);
        if (list->status == NNPAR_OK && !np_is_local_failure(status)) {
            list->status = status;
        }
        return;
    }
    for (size_t i = 0; i < NP_COUNT(generators) && call->x[0] && call->x[0]->count > 0; i++) {
        if (np_call_has_op_type(call, generators[i].op_types)) {
            generators[i].generate(call, list);
        }
    }
}
