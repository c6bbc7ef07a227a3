/* The names of quantization schemes, as `--target` and `--precision` take them. */
#ifndef NP_BACKENDS_SCHEME_NAMES_H
#define NP_BACKENDS_SCHEME_NAMES_H

#include "vendors/vendor.h"

#include <nnparity/backend.h>

/* Parses a generic or a vendor's scheme, with its comma-separated options. `vendor` may be NULL.
 * `*vendor` is NULL for a generic scheme. */
nnpar_status np_parse_scheme(nnpar_context *ctx, const char *text, np_scheme *scheme,
                             const np_vendor_scheme **vendor);

/* Marks a backend as built in. `scheme` must live as long as it does. */
void np_backend_set_scheme(nnpar_backend *backend, const np_scheme *scheme);

#endif
