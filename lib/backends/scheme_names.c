#include "backends/scheme_names.h"

#include "backends/backend.h"

#include <string.h>

static nnpar_status reject_unknown_name(nnpar_context *ctx, const char *name)
{
    np_text text = {.ctx = ctx};
    np_text_printf(&text, "unknown scheme '%s'; expected int8, int16, fp16, ", name);
    for (const np_vendor *const *vendor = np_vendors; *vendor; vendor++) {
        np_text_printf(&text, "%s%s", (*vendor)->scheme ? (*vendor)->scheme->name : "",
                       (*vendor)->scheme ? ", " : "");
    }
    np_text_printf(&text, "bf16, tf32, fp32, weights and activations such as w8a16, or weights "
                          "alone such as w8 or wfp16");
    return np_text_fail(&text, NNPAR_INVALID_ARGUMENT);
}

nnpar_status np_parse_scheme(nnpar_context *ctx, const char *text, np_scheme *scheme,
                             const np_vendor_scheme **vendor)
{
    size_t length = strcspn(text, ",");
    const np_vendor_scheme *found = np_find_vendor_scheme(text);
    found = found && strlen(found->name) == length ? found : nullptr;
    if (vendor) {
        *vendor = found;
    }
    if (found) {
        *scheme = found->scheme;
    } else if (!np_parse_scheme_name(text, length, scheme)) {
        return reject_unknown_name(ctx, text);
    }
    for (const char *comma = strchr(text, ','); comma; comma = strchr(comma + 1, ',')) {
        size_t option_length = strcspn(comma + 1, ",");
        if (!np_parse_scheme_option(comma + 1, option_length, scheme)) {
            return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                           "scheme %.*s has no option '%.*s'; expected %s", (int)length, text,
                           (int)option_length, comma + 1,
                           scheme->weights.kind == NP_FORMAT_FLOAT32 ? "none"
                           : np_is_integer_format(scheme->weights)
                               ? "asymmetric, symmetric, per-channel, per-tensor, power-of-two, "
                                 "truncate or dynamic"
                               : "truncate, dynamic or narrow-sums");
        }
    }
    return NNPAR_OK;
}

void np_backend_set_scheme(nnpar_backend *backend, const np_scheme *scheme)
{
    backend->scheme = scheme;
}
