/* Fuzzes Polygraphy inputs and outputs, and comparison reports, whose fixes are then applied. */
#include "harness.h"

static nnpar_status apply_fixes(fuzz_case *c, const char *path)
{
    const nnpar_fix **fixes;
    nnpar_convert_options options = {sizeof options};
    NP_TRY(nnpar_formats_load_fixes(c->ctx, path, c->graph, &options.fix_count, &fixes));
    options.fixes = fixes;
    nnpar_conversion *conversion;
    nnpar_status status = nnpar_convert(c->ctx, c->feed, &options, &conversion);
    nnpar_conversion_free(conversion);
    nnpar_memory_free(fixes);
    return status;
}

nnpar_status fuzz_json(fuzz_case *c)
{
    const char *path = fuzz_write_file(c, "file.json", c->data, c->size);
    if (fuzz_check_status(c, apply_fixes(c, path))) {
        return NNPAR_OK;
    }
    NP_TRY(fuzz_open_dump(c, path, nullptr));
    fuzz_check_status(c, fuzz_load_input(c, path));
    return NNPAR_OK;
}
