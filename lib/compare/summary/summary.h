/* The steps of np_finalize_verdict(), which follow the traversal. */
#ifndef NP_COMPARE_SUMMARY_SUMMARY_H
#define NP_COMPARE_SUMMARY_SUMMARY_H

#include "compare/replay/comparer.h"
#include "compare/summary/verdict_rule.h"

/* Sets `output_error` of each finding and minor finding. */
nnpar_status np_measure_output_errors(np_comparer *comparer);

/* Fills `result->outputs` and `coverage->nan_output`. If no layer is at fault, adds a finding for
 * each output that fails. */
nnpar_status np_evaluate_outputs(np_comparer *comparer, np_coverage_facts *coverage);

/* Given only the findings of failing outputs, puts a finding first for the first tensor whose
 * calibrated range is proven to cause the failure. */
nnpar_status np_find_calibration_fault(np_comparer *comparer);

nnpar_status np_warn_about_coverage(np_comparer *comparer, bool has_unverified_node);

/* Returns the relative error; infinity if NaN or Inf differ, and NaN if `error` is NULL. */
double np_get_layer_error(const nnpar_metrics *error);

#endif
