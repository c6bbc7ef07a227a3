/* Fuzzes Hailo import, and reporting, export and execution of the imported graph. The input is a
 * .har, or a multipart input with an .hn and its .npz files. Its size selects the stage and the
 * reading. */
#include "harness.h"

nnpar_status fuzz_hailo_model(fuzz_case *c)
{
    const char *path = fuzz_write_parts(c);
    int stage_index = path ? -1 : (int)(c->size % 3) - 1;
    path = path ? path : fuzz_write_file(c, "net.har", c->data, c->size);
    static const char *const selectors[] = {"conv", "deconv", "dw", "ew_mult", "resize"};
    const size_t indices[] = {c->size, c->size, c->size, c->size, c->size};
    nnpar_graph *graph;
    NP_TRY(nnpar_formats_open_hailo_reading(c->ctx, path, stage_index, NP_COUNT(selectors),
                                            selectors, indices, &graph));
    return fuzz_use_graph(c, graph);
}
