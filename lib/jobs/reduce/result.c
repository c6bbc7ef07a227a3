/* Implements the accessors and the destructor of nnpar_reproducer. */
#include "jobs/reduce/reduce.h"

void np_reproducer_candidate_clear(np_reproducer_candidate *candidate)
{
    nnpar_comparison_free(candidate->comparison);
    np_engine_outputs_clear(&candidate->observed);
    np_engine_outputs_clear(&candidate->predicted);
    np_partial_run_clear(&candidate->reference);
    nnpar_graph_free(candidate->graph);
    *candidate = (np_reproducer_candidate){0};
}

void nnpar_reproducer_free(nnpar_reproducer *reproducer)
{
    if (reproducer) {
        np_reproducer_candidate_clear(&reproducer->candidate);
        nnpar_comparison_free(reproducer->comparison);
        np_free(reproducer);
    }
}

nnpar_confirmation nnpar_reproducer_confirmation(const nnpar_reproducer *reproducer)
{
    return reproducer->confirmation;
}

int nnpar_reproducer_keeps_data(const nnpar_reproducer *reproducer)
{
    return reproducer->keeps_data;
}

const nnpar_graph *nnpar_reproducer_graph(const nnpar_reproducer *reproducer)
{
    return reproducer->candidate.graph;
}
