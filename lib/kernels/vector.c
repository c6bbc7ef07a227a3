/* Selects the SIMD loops for the running CPU. */
#include "kernels/vector.h"

extern const np_vector_table np_table_portable;
extern const np_vector_table np_table_avx2;

const np_vector_table *np_get_vector_table(const nnpar_context *ctx)
{
#ifdef __x86_64__
    if (!ctx->portable_only && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        return &np_table_avx2;
    }
#else
    (void)ctx;
#endif
    return &np_table_portable;
}
