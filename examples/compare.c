/* Compares a model with a dump. Exits with 0 if the dump is verified, 2 on failure, and else 1. A
 * real program should also print the warnings: see nnpar_comparison_warning(). */
#include <nnparity/nnparity.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    nnpar_context *ctx = NULL;
    nnpar_graph *graph = NULL;
    nnpar_feed *feed = NULL;
    nnpar_dump *dump = NULL;
    nnpar_comparison *result = NULL;
    char *report = NULL;
    int failed = argc != 4 || nnpar_context_new(NULL, &ctx) ||
                 nnpar_graph_load(ctx, argv[1], &graph) || nnpar_feed_new(ctx, graph, &feed) ||
                 nnpar_feed_load(ctx, feed, NULL, argv[2]) ||
                 nnpar_dump_open(ctx, argv[3], NULL, &dump) ||
                 nnpar_compare(ctx, feed, dump, NULL, &result) ||
                 nnpar_report_comparison(ctx, result, 0, &report);
    const char *error = ctx ? nnpar_context_message(ctx) : "usage: compare MODEL INPUT DUMP";
    fprintf(failed ? stderr : stdout, "%s\n", failed ? error : report);
    int status = failed ? 2 : nnpar_comparison_verdict(result) > NNPAR_VERDICT_NOISE;
    nnpar_memory_free(report);
    nnpar_comparison_free(result);
    nnpar_dump_free(dump);
    nnpar_feed_free(feed);
    nnpar_graph_free(graph);
    nnpar_context_free(ctx);
    return status;
}
