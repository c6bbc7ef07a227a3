/* Fuzzes stored statistics and range calibration. The arrays are a directory of .npy files, because
 * an archive's CRCs would reject nearly every mutation. */
#include "harness.h"

static void describe_all_tensors(fuzz_case *c, const nnpar_statistics *statistics)
{
    static const nnpar_calibration methods[] = {
        NNPAR_CALIBRATION_MIN_MAX, NNPAR_CALIBRATION_PERCENTILE, NNPAR_CALIBRATION_MSE};
    for (size_t i = 0; nnpar_statistics_name(statistics, i); i++) {
        for (size_t k = 0; k < NP_COUNT(methods); k++) {
            nnpar_tensor_statistics description = {sizeof description};
            fuzz_check_status(c, nnpar_statistics_describe(c->ctx, statistics,
                                                           nnpar_statistics_name(statistics, i),
                                                           methods[k], 0, &description));
        }
    }
}

nnpar_status fuzz_statistics(fuzz_case *c)
{
    fuzz_write_parts(c);
    nnpar_statistics *loaded;
    nnpar_statistics *merged;
    NP_TRY(nnpar_statistics_load(c->ctx, c->directory, &loaded));
    describe_all_tensors(c, loaded);
    if (fuzz_check_status(c, nnpar_statistics_new(c->ctx, &merged)) &&
        fuzz_check_status(
            c, nnpar_statistics_add_tensor(c->ctx, merged, "x", nnpar_feed_get(c->feed, "x"), 1)) &&
        fuzz_check_status(c, nnpar_statistics_merge(c->ctx, merged, loaded))) {
        describe_all_tensors(c, merged);
    }
    nnpar_statistics_free(merged);
    nnpar_statistics_free(loaded);
    return NNPAR_OK;
}
