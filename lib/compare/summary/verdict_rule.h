/* The verdict as a pure function of a comparison's records. */
#ifndef NP_COMPARE_SUMMARY_VERDICT_RULE_H
#define NP_COMPARE_SUMMARY_VERDICT_RULE_H

#include "compare/result/comparison.h"

/* What the records do not hold. A member is NULL if it does not apply. */
typedef struct np_coverage_facts {
    const char *unsupported_reason;     /* why a node that reaches an output cannot be run */
    const nnpar_value *nonfinite_value; /* it reaches an output, and NaN leaves it unverified */
    const nnpar_value *nan_output;      /* unchecked, and all NaN in the target */
    const char *unexercised_operators;  /* a list of those that a constant input cannot exercise */
    bool allows_missing_outputs;
} np_coverage_facts;

/* Why a comparison is inconclusive. The first that applies is reported. */
typedef enum np_coverage_gap {
    NP_GAP_NONE,
    NP_GAP_UNKNOWN_PRECISION,
    NP_GAP_CONTRADICTED_LAYER,
    NP_GAP_NONFINITE_VALUE,
    NP_GAP_NAN_OUTPUT,
    NP_GAP_MISSING_OUTPUT,
    NP_GAP_UNSUPPORTED_NODE,
    NP_GAP_CONSTANT_INPUT,
    NP_GAP_SATURATED_INPUT,
    NP_GAP_UNCHECKED_LAYER /* an output's, or any if no layer is verified */
} np_coverage_gap;

typedef struct np_verdict_decision {
    nnpar_verdict verdict;
    np_coverage_gap gap;
    const nnpar_value *value; /* the first tensor with that gap, or NULL */
} np_verdict_decision;

/* Combines the test of an output's layer with the result of its task. `has_verified_layer` is
 * np_has_verified_layer() of the comparison. */
np_output_state np_get_output_state(const np_layer_record *record, np_output_state task_state,
                                    bool has_verified_layer);

bool np_has_verified_layer(const nnpar_comparison *result);

/* NP_REASON_NONE matches any reason. */
const nnpar_value *np_find_unchecked_layer(const nnpar_comparison *result,
                                           np_undecidable_reason reason);

/* Returns NULL if `value` has no layer. */
const np_layer_record *np_find_layer_record(const nnpar_comparison *result,
                                            const nnpar_value *value);

/* Reads `layers`, `outputs`, `finding_count` and `precision`. */
np_verdict_decision np_decide_verdict(const nnpar_comparison *result,
                                      const np_coverage_facts *coverage);

/* Appends what the user must supply to close the gap, with redaction marks and no final period. */
void np_describe_coverage_gap(np_text *text, const nnpar_comparison *result,
                              const np_coverage_facts *coverage, np_verdict_decision decision);

#endif
