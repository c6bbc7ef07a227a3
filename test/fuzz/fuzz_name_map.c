/* Fuzzes name map parsing and the resulting tensor pairing. */
#include "harness.h"

#include "dumps/pairing.h"

nnpar_status fuzz_name_map(fuzz_case *c)
{
    static const char *const names[] = {"conv1", "net/pool 1", "out,put", "\xC3\xA9", "7"};
    const char *path = fuzz_write_file(c, "names.csv", c->data, c->size);
    nnpar_dump *dump;
    NP_TRY(nnpar_dump_new(c->ctx, nullptr, &dump));
    for (size_t i = 0; i < NP_COUNT(names); i++) {
        fuzz_check_status(
            c, nnpar_dump_add_tensor(c->ctx, dump, names[i], nnpar_feed_get(c->feed, "x")));
    }
    np_pairing pairing = {0};
    nnpar_status status = nnpar_dump_load_names(c->ctx, dump, path);
    if (status == NNPAR_OK) {
        status = np_pair_by_name(c->ctx, c->graph, dump, &pairing);
    }
    np_arena_clear(&pairing.arena);
    nnpar_dump_free(dump);
    return status;
}
