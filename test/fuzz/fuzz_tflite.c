/* Fuzzes TFLite import, and reporting, export and execution of the imported graph. */
#include "harness.h"

nnpar_status fuzz_tflite(fuzz_case *c)
{
    const char *path = fuzz_write_file(c, "model.tflite", c->data, c->size);
    nnpar_graph *graph;
    NP_TRY(nnpar_formats_open_model(c->ctx, path, -1, nullptr, &graph));
    return fuzz_use_graph(c, graph);
}
