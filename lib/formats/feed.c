/* Sets a feed's inputs from a dump that this library read. */
#include "formats/dump_format.h"

#include <string.h>

nnpar_status np_set_inputs_from_dump(const np_source_file *origin, nnpar_feed *feed,
                                     const char *name, nnpar_dump *dump)
{
    nnpar_context *ctx = origin->ctx;
    size_t count = nnpar_dump_count(dump);
    size_t set_count = 0;
    for (size_t i = 0; i < count; i++) {
        const char *tensor_name = nnpar_dump_entry_at(dump, i)->name;
        nnpar_input_spec spec = {.size = sizeof spec};
        bool is_requested =
            name ? strcmp(tensor_name, name) == 0
                 : !nnpar_feed_get(feed, tensor_name) &&
                       nnpar_feed_describe(ctx, feed, tensor_name, &spec) == NNPAR_OK;
        if (is_requested || count == 1) {
            nnpar_tensor *tensor;
            TRY(nnpar_dump_read(ctx, dump, i, &tensor));
            nnpar_status status =
                nnpar_feed_set(ctx, feed, is_requested ? tensor_name : name, tensor);
            nnpar_tensor_free(tensor);
            TRY(np_prefix_source_path(origin, status));
            set_count++;
        }
    }
    return set_count > 0
               ? NNPAR_OK
               : FAIL(origin, NNPAR_INVALID_ARGUMENT,
                      "none of the file's %zu tensors, such as '%s', is named after an unset "
                      "input; expected at least 1 tensor with the name of a model input",
                      count, nnpar_dump_entry_at(dump, 0)->name);
}
