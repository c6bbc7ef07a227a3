/* Fuzzes a directory of TensorProto, OpenVINO, raw or TPU-MLIR files as a dump, as inputs and as
 * samples. The first file is also loaded separately. */
#include "harness.h"

static void list_samples(fuzz_case *c)
{
    nnpar_sample_list *inputs;
    nnpar_sample_list *dumps;
    fuzz_check_status(c,
                      nnpar_list_input_samples(c->ctx, c->graph, c->directory, nullptr, &inputs));
    fuzz_check_status(c, nnpar_list_dump_samples(c->ctx, c->directory, 2, inputs, &dumps));
    nnpar_sample_list_free(dumps);
    nnpar_sample_list_free(inputs);
}

nnpar_status fuzz_blobs(fuzz_case *c)
{
    const char *first = fuzz_write_parts(c);
    if (first) {
        fuzz_check_status(c, fuzz_load_input(c, first));
        list_samples(c);
    }
    return fuzz_open_dump(c, c->directory, nullptr);
}
