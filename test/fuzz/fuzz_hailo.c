/* Fuzzes a .hn file or .har archive, as the sidecar of a dump keyed by layer name. */
#include "harness.h"

nnpar_status fuzz_hailo(fuzz_case *c)
{
    bool is_json = c->size > 0 && c->data[0] == '{';
    const char *path = fuzz_write_file(c, is_json ? "net.hn" : "net.har", c->data, c->size);
    const nnpar_layer_name **names;
    size_t count;
    fuzz_check_status(c, nnpar_formats_load_layer_names(c->ctx, path, &count, &names));
    nnpar_memory_free(names);
    return fuzz_open_dump(c, FUZZ_DATA "/hailo_layers.npz", path);
}
