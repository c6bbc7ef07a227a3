/* Fuzzes .npy and .npz data: from memory, as a dump file, and as an input with stacked samples. */
#include "harness.h"

static nnpar_status load_second_sample(fuzz_case *c, const char *path)
{
    nnpar_feed *feed;
    size_t count;
    NP_TRY(nnpar_feed_new(c->ctx, c->graph, &feed));
    nnpar_status status = nnpar_feed_load_sample(c->ctx, feed, nullptr, path, 1, &count);
    nnpar_feed_free(feed);
    return status;
}

nnpar_status fuzz_numpy(fuzz_case *c)
{
    nnpar_dump *dump;
    if (fuzz_check_status(c, nnpar_dump_parse(c->ctx, c->data, c->size, &dump))) {
        fuzz_check_status(c, fuzz_use_dump(c, dump));
    }
    bool is_archive = c->size > 0 && c->data[0] == 'P';
    const char *path = fuzz_write_file(c, is_archive ? "y.npz" : "y.npy", c->data, c->size);
    fuzz_check_status(c, load_second_sample(c, path));
    NP_TRY(nnpar_dump_open(c->ctx, path, nullptr, &dump));
    return fuzz_use_dump(c, dump);
}
