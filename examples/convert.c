/* Converts a model to channels-last layout, and saves it only if it is equivalent: convert IN OUT
 */
#include <nnparity/nnparity.h>

#include <stdio.h>

int main(int argc, char **argv)
{
    nnpar_context *ctx = NULL;
    nnpar_graph *graph = NULL;
    nnpar_feed *feed = NULL;
    nnpar_conversion *conversion = NULL;
    char *report = NULL;
    if (argc != 3) {
        fputs("usage: convert IN.onnx OUT.onnx\n", stderr);
        return 2;
    }

    nnpar_convert_options options = {sizeof options, NNPAR_CONVERT_FOLD | NNPAR_CONVERT_LAYOUT,
                                     NNPAR_CHANNELS_LAST};
    int failed = nnpar_context_new(NULL, &ctx) || nnpar_graph_load(ctx, argv[1], &graph) ||
                 nnpar_graph_guard_path(ctx, graph, argv[2]) || nnpar_feed_new(ctx, graph, &feed) ||
                 nnpar_convert(ctx, feed, &options, &conversion) ||
                 nnpar_report_conversion(ctx, conversion, 0, &report);
    int equivalent = !failed && nnpar_conversion_equivalence(conversion) == NNPAR_EQUIVALENT;
    if (!failed) {
        fputs(report, stdout);
    }
    if (equivalent) {
        failed =
            nnpar_graph_save(ctx, nnpar_conversion_graph(conversion), argv[2], NULL) != NNPAR_OK;
    }
    if (failed) {
        fprintf(stderr, "%s\n", nnpar_context_message(ctx));
    }

    nnpar_memory_free(report);
    nnpar_conversion_free(conversion);
    nnpar_feed_free(feed);
    nnpar_graph_free(graph);
    nnpar_context_free(ctx);
    return failed ? 2 : !equivalent;
}
