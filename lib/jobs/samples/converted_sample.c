/* Runs, compares and, if its pairs need a revision, again compares a converted model. */
#include "jobs/samples/converted_sample.h"

#include "core/cleanup.h"

/* One for the outputs, and one for the other layers. */
constexpr int MAX_REVISION_COUNT = 2;

static nnpar_status compare_run(np_comparison_set *comparison_set, np_converted_run *run,
                                double time_fraction, np_sample_result *result)
{
    result->feed = np_get_converted_feed(run);
    bool is_revised = true;
    for (int i = 0; is_revised; i++) {
        np_comparison_set_remove(comparison_set, NP_STEAL(result->comparison));
        NP_TRY(np_comparison_set_compare(comparison_set, result->feed, np_get_converted_dump(run),
                                         time_fraction, nullptr, &result->comparison));
        is_revised = false;
        NP_TRY(i < MAX_REVISION_COUNT
                   ? np_revise_converted_run(run, result->comparison, &is_revised)
                   : NNPAR_OK);
    }
    result->dump = np_get_converted_dump(run);
    return NNPAR_OK;
}

nnpar_status np_compare_converted_sample(np_comparison_set *comparison_set,
                                         np_converted_request request, double time_fraction,
                                         np_converted_run **run, np_sample_result *result)
{
    nnpar_context *ctx = request.ctx = comparison_set->ctx;
    request.options = comparison_set->options;
    request.options.seconds *= time_fraction;
    NP_TRY(np_open_converted_run(&request, run));
    nnpar_status status = compare_run(comparison_set, *run, time_fraction, result);
    NP_TRY(status == NNPAR_NOTHING_COMPARED ? np_explain_empty_run(*run) : status);
    /* Only the warnings of the final result are logged. */
    nnpar_callbacks callbacks = ctx->callbacks;
    ctx->callbacks.log = nullptr;
    status = np_finish_converted_comparison(*run, result->comparison);
    ctx->callbacks = callbacks;
    return status;
}
