/* Says what to supply to make an inconclusive comparison conclusive. */
#include "compare/summary/verdict_rule.h"

#define OR_ALLOW_MISSING ", or pass --allow-missing-outputs to accept the rest"

static const char *get_remedy(np_undecidable_reason reason)
{
    switch (reason) {
    case NP_REASON_NEAR_ZERO:
    case NP_REASON_NONFINITE:
        return "Use a real sample that gives it finite, nonzero values";
    case NP_REASON_TOO_FEW_VALUES:
    case NP_REASON_UNCERTAIN_SCALE:
        return "Dequantize the dump with the toolchain's own scales";
    case NP_REASON_COARSE_TEXT:
        return "Save it as .npy, or with the format %.8e";
    default:
        return "Dump the tensors directly before it too";
    }
}

static void describe_unchecked_layer(np_text *text, const nnpar_comparison *result,
                                     const np_coverage_facts *coverage, const nnpar_value *value)
{
    const np_layer_record *record = np_find_layer_record(result, value);
    if (!record) {
        np_text_printf(text,
                       "The output '%s' is a sequence, which cannot be compared. Make its elements "
                       "the model's outputs" OR_ALLOW_MISSING,
                       value->name);
        return;
    }
    bool can_allow = record->reason != NP_REASON_HIDDEN_SATURATION &&
                     record->reason != NP_REASON_UNCERTAIN_SCALE &&
                     record->reason != NP_REASON_COARSE_TEXT && !coverage->allows_missing_outputs &&
                     np_has_verified_layer(result);
    np_text_printf(text, "The %s '%s' is unchecked%s%s. %s%s",
                   value->is_output ? "output" : "layer", value->name,
                   *record->layer.note ? ": " : "", record->layer.note, get_remedy(record->reason),
                   can_allow ? OR_ALLOW_MISSING : "");
}

static void describe_missing_outputs(np_text *text, const nnpar_comparison *result,
                                     const nnpar_value *first)
{
    size_t count = 0;
    for (size_t i = 0; i < result->output_count; i++) {
        count += result->outputs[i].state == NP_OUTPUT_MISSING;
    }
    if (count == 1) {
        np_text_printf(text, "The dump lacks the output '%s'. Dump it too", first->name);
    } else {
        np_text_printf(text,
                       "The dump lacks %zu of the model's %zu outputs, such as '%s'. Dump them too",
                       count, result->output_count, first->name);
    }
    np_text_printf(text, OR_ALLOW_MISSING);
}

void np_describe_coverage_gap(np_text *text, const nnpar_comparison *result,
                              const np_coverage_facts *coverage, np_verdict_decision decision)
{
    switch (decision.gap) {
    case NP_GAP_NONE:
        break;
    case NP_GAP_UNKNOWN_PRECISION:
        np_text_printf(text,
                       "'%s' matches only under number formats for which the dump has no evidence. "
                       "State the target's formats with --precision",
                       decision.value->name);
        break;
    case NP_GAP_CONTRADICTED_LAYER:
        np_text_printf(text,
                       "The dumped '%s' differs from the model's, but its consumers match. Dump it "
                       "again before its buffer is reused, or remove it from the dump",
                       decision.value->name);
        break;
    case NP_GAP_NONFINITE_VALUE:
        np_text_printf(text,
                       "NaN or Inf leaves '%s' unverified. Use an input for which the model's "
                       "tensors are finite",
                       decision.value->name);
        break;
    case NP_GAP_NAN_OUTPUT:
        np_text_printf(text,
                       "The target's output '%s' is all NaN, and cannot be recomputed. Register "
                       "the operators that compute it, or use an input that makes it finite",
                       decision.value->name);
        break;
    case NP_GAP_MISSING_OUTPUT:
        describe_missing_outputs(text, result, decision.value);
        break;
    case NP_GAP_UNSUPPORTED_NODE:
        np_text_printf(text,
                       "%s. Register that operator or cut the model before it" OR_ALLOW_MISSING,
                       coverage->unsupported_reason);
        break;
    case NP_GAP_CONSTANT_INPUT:
        np_text_printf(text,
                       "The input is constant, so it cannot exercise %s. Run the target on a real "
                       "sample, such as a photograph, or on random values",
                       coverage->unexercised_operators);
        break;
    case NP_GAP_SATURATED_INPUT:
        np_text_printf(text,
                       "The input '%s' is far outside the calibrated range. Normalize it like the "
                       "calibration data, as with --mean and --std, or calibrate again",
                       decision.value->name);
        break;
    case NP_GAP_UNCHECKED_LAYER:
        describe_unchecked_layer(text, result, coverage, decision.value);
        break;
    }
}
