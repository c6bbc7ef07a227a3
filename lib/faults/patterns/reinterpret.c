/* The fault pattern of a buffer whose bytes are read as another element type. ONNX can't express it
 * before opset 26, so it has no edit. */
#include "core/cleanup.h"
#include "faults/edit_interpreter.h"
#include "faults/patterns/value_patterns.h"

#include <math.h>

nnpar_status np_reinterpret_values(nnpar_context *ctx, const np_reinterpretation *settings,
                                   const float *values, size_t count, float *out)
{
    NP_AUTO_FREE uint64_t *buffer = nullptr;
    NP_NEW(ctx, buffer, count);
    if (np_dtype_is(settings->written, NP_FLOATING)) {
        np_convert_elements(NNPAR_FLOAT32, values, settings->written, buffer, count);
    } else {
        for (size_t i = 0; i < count; i++) {
            double code = rint(values[i] / settings->scale) + settings->zero_point;
            np_store_doubles(settings->written, buffer, (int64_t)i, 1, 1, &code);
        }
    }
    np_convert_elements(settings->read, buffer, NNPAR_FLOAT32, out, count);
    return NNPAR_OK;
}

static nnpar_status run_reinterpreted(np_patched_call *patched)
{
    const nnpar_tensor *original;
    NP_TRY(np_run_for_rewrite(patched, nullptr, &original));
    return np_reinterpret_values(patched->call.ctx, patched->hypothesis->settings, original->data,
                                 original->count, patched->call.y[0]->data);
}

void np_add_reinterpretation(np_fault_hypothesis_list *list, const np_reinterpretation *settings)
{
    np_text detail = {list->ctx};
    np_text_printf(&detail, "the target writes the result as %s",
                   nnpar_dtype_name(settings->written));
    if (!np_dtype_is(settings->written, NP_FLOATING)) {
        np_text_printf(&detail,
                       " with scale " NP_PARAMETER("%.5g")
                       " and zero point " NP_PARAMETER("%g"),
                       settings->scale, settings->zero_point);
    }
    np_text_printf(&detail, ", and its bytes are read as %s", nnpar_dtype_name(settings->read));
    np_add_value_hypothesis(list,
                            (np_fault_hypothesis){NP_CAUSE_TENSOR_REINTERPRET,
                                                  .run = run_reinterpreted, .settings = settings,
                                                  .emit = np_decline_emit},
                            sizeof *settings, &detail);
}
