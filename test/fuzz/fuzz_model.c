/* Fuzzes ONNX import, reporting, export, and execution on synthetic inputs in both tiers. */
#include "harness.h"

static void report_graph(fuzz_case *c, const nnpar_graph *graph)
{
    nnpar_shapes *shapes;
    if (fuzz_check_status(c, nnpar_shapes_infer(c->ctx, graph, nullptr, &shapes))) {
        char *report;
        fuzz_check_report(c, nnpar_report_graph(c->ctx, shapes, NNPAR_REPORT_JSON, &report),
                          NNPAR_REPORT_JSON, &report);
    }
    nnpar_shapes_free(shapes);
}

static void check_round_trip(fuzz_case *c, const nnpar_graph *graph)
{
    void *bytes;
    size_t size;
    nnpar_graph *reloaded = nullptr;
    if (fuzz_check_status(c, nnpar_graph_serialize(c->ctx, graph, &size, &bytes)) &&
        nnpar_graph_parse(c->ctx, bytes, size, nullptr, &reloaded) == NNPAR_MALFORMED) {
        fuzz_fail(c, "a serialized model must parse");
    }
    nnpar_graph_free(reloaded);
    nnpar_memory_free(bytes);
}

static nnpar_status run_graph(fuzz_case *c, const nnpar_graph *graph, const nnpar_feed *feed,
                              nnpar_tier tier)
{
    nnpar_session_options options = {sizeof options, tier};
    nnpar_session *session;
    NP_TRY(nnpar_session_new(c->ctx, graph, &options, &session));
    nnpar_status status = nnpar_session_run(c->ctx, session, feed);
    nnpar_session_free(session);
    return status;
}

static nnpar_status run_both_tiers(fuzz_case *c, const nnpar_graph *graph)
{
    nnpar_feed *feed;
    NP_TRY(nnpar_feed_new(c->ctx, graph, &feed));
    nnpar_status status = nnpar_feed_synthesize(c->ctx, feed, 1);
    status = status == NNPAR_OK ? run_graph(c, graph, feed, NNPAR_TIER_FAST) : status;
    status = status == NNPAR_OK ? run_graph(c, graph, feed, NNPAR_TIER_EXACT) : status;
    nnpar_feed_free(feed);
    return status;
}

nnpar_status fuzz_use_graph(fuzz_case *c, nnpar_graph *graph)
{
    report_graph(c, graph);
    check_round_trip(c, graph);
    nnpar_status status = run_both_tiers(c, graph);
    nnpar_graph_free(graph);
    return status;
}

static nnpar_status set_limits(fuzz_case *c, uint64_t elements, uint64_t memory)
{
    NP_TRY(nnpar_context_set_limit(c->ctx, NNPAR_LIMIT_ELEMENTS, elements));
    return nnpar_context_set_limit(c->ctx, NNPAR_LIMIT_MEMORY, memory);
}

nnpar_status fuzz_model(fuzz_case *c)
{
    /* Before execution, a small file must use little memory regardless of its declared tensor
     * sizes. */
    uint64_t elements = c->ctx->limits[NNPAR_LIMIT_ELEMENTS];
    uint64_t memory = c->ctx->limits[NNPAR_LIMIT_MEMORY];
    NP_TRY(set_limits(c, UINT64_C(1) << 33, UINT64_C(1) << 31));
    nnpar_graph *graph;
    NP_TRY(nnpar_graph_parse(c->ctx, c->data, c->size, FUZZ_DATA, &graph));
    report_graph(c, graph);
    check_round_trip(c, graph);
    fuzz_check_status(c, set_limits(c, elements, memory));
    nnpar_status status = run_both_tiers(c, graph);
    nnpar_graph_free(graph);
    return status;
}
