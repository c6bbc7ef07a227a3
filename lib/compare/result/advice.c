#include "compare/result/advice.h"

#include "faults/host/host_faults.h"

#include <string.h>

static const char *get_input_advice(np_cause_kind kind)
{
    switch (kind) {
    case NP_CAUSE_INPUT_CHANNEL_ORDER:
    case NP_CAUSE_INPUT_LAYOUT:
    case NP_CAUSE_INPUT_NORMALIZATION:
        return "Correct the preprocessing in the application, or in the toolchain's settings, so "
               "that the target gets the input that was given here.";
    case NP_CAUSE_INPUT_SIGNEDNESS:
        return "In the application, quantize the input with the type, scale and zero point of the "
               "target's input: uint8 becomes int8 by subtracting 128, not by a cast.";
    case NP_CAUSE_INPUT_GEOMETRY:
        return "In the application, resize, crop, pad and orient the frame as for the input that "
               "was given here, and map the output's coordinates back accordingly.";
    case NP_CAUSE_INPUT_COLOR_SPACE:
        return "In the application, convert the frame to RGB with the range, matrix and chroma "
               "order that the camera or decoder produces.";
    case NP_CAUSE_INPUT_PADDING:
        return "Export the model with a mask input, and set the mask to 0 for the padding, or "
               "compile the model for the sequence's real length.";
    case NP_CAUSE_INPUT_OTHER_SAMPLE:
        return "In the application, wait until each inference is complete and invalidate the cache "
               "before reading its output buffer. Also check that inputs and dumps are listed in "
               "the "
               "same order.";
    case NP_CAUSE_INPUT_IGNORED:
        return "In the application, copy each input into the buffer that the target reads, and "
               "flush the cache before the inference.";
    case NP_CAUSE_TENSOR_PERMUTATION:
        return "In the application, write the input buffer with the layout and row stride that the "
               "target's runtime reports for it.";
    case NP_CAUSE_TENSOR_REINTERPRET:
        return "In the application, convert the input to the element type that the target's "
               "runtime reports for its buffer.";
    default:
        return nullptr;
    }
}

static const char *get_output_advice(np_cause_kind kind)
{
    switch (kind) {
    case NP_CAUSE_ACTIVATION_MISSING:
        return "The compiled model may end before this node. If so, move its end node, or apply "
               "the activation in the application.";
    case NP_CAUSE_TENSOR_POINTWISE:
        return "This is an output, so the function may be an activation that the toolchain's model "
               "script adds, or the application's postprocessing. If so, remove it there.";
    default:
        return "This is an output, so the node may be right. Check that the application reads the "
               "buffer with the layout, element type and scale that the target's runtime reports.";
    }
}

const char *np_get_finding_advice(const np_finding_record *record)
{
    const nnpar_finding *finding = &record->finding;
    np_cause_kind kind =
        finding->proven ? np_find_cause_kind(finding->cause) : NP_CAUSE_UNEXPLAINED;
    if (kind == NP_CAUSE_QUANT_CLIPPING || kind == NP_CAUSE_QUANT_RANGE_TOO_WIDE) {
        return finding->node
                   ? "Calibrate again, on typical samples with the application's preprocessing. If "
                     "this tensor's range stays wrong, set it by hand, or give the tensor 16 bits."
                   : "Calibrate again, on typical samples with the same normalization as this "
                     "input.";
    }
    if (kind == NP_CAUSE_QUANT_SHARED_SCALE) {
        return "End the model before this Concat, so that each operand is an output with its own "
               "scale, or give the tensor 16 bits.";
    }
    if (kind == NP_CAUSE_QUANT_BIAS) {
        return "Keep this layer in float, or give its input and weights fewer bits, so that the "
               "bias fits in int32.";
    }
    if (record->is_output_failure) {
        return "Change the precision or the calibration. No rewrite or bug report applies.";
    }
    if (!finding->node) {
        return get_input_advice(kind);
    }
    return np_may_be_host_fault(kind, finding->node) ? get_output_advice(kind) : nullptr;
}

bool np_is_comparison_reducible(const nnpar_comparison *comparison)
{
    const nnpar_finding *finding = np_get_first_finding(comparison);
    return finding && finding->node && !comparison->is_fed_directly &&
           !np_get_finding_advice(comparison->findings) &&
           (finding->proven || finding->suspect_count <= 1 || comparison->engine);
}

/* A repair takes a float model. */
bool np_is_comparison_repairable(const nnpar_comparison *comparison)
{
    const nnpar_finding *finding = np_get_first_finding(comparison);
    return finding && finding->proven && comparison->numerics.source != NP_SCHEME_FROM_MODEL &&
           strncmp(finding->cause, "quant.", strlen("quant.")) == 0;
}
