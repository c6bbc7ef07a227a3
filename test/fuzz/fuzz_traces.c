/* Fuzzes TIDL traces with layer_info.txt, and RKNN snapshots with their name map. */
#include "harness.h"

nnpar_status fuzz_traces(fuzz_case *c)
{
    fuzz_write_parts(c);
    return fuzz_open_dump(c, c->directory, nullptr);
}
