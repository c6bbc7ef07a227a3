/* Checks that the inputs of a comparison and the dumps of each stage have equal sample counts. */
#include "jobs/samples/comparison_set.h"

nnpar_status nnpar_match_sample_count(nnpar_context *ctx, nnpar_sample_role role,
                                      const char *source, size_t count, size_t *sample_count)
{
    NP_REQUIRE(ctx, (role == NNPAR_SAMPLE_INPUTS || role == NNPAR_SAMPLE_DUMPS) && source &&
                        sample_count);
    if (role == NNPAR_SAMPLE_INPUTS && count > 1 && *sample_count > 1 && count != *sample_count) {
        return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                       "%s has %zu samples, but another input has %zu; expected equal sample "
                       "counts, or 1 sample that all share",
                       source, count, *sample_count);
    }
    if (role == NNPAR_SAMPLE_DUMPS && count > 0 && *sample_count > 0 && count != *sample_count) {
        return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                       "%s has dumps of %zu sample%s, but the comparison has %zu; every stage "
                       "requires one dump per sample",
                       source, count, np_get_plural_suffix(count), *sample_count);
    }
    *sample_count = NP_MAX(*sample_count, count > 0 ? count : 1);
    return NNPAR_OK;
}
