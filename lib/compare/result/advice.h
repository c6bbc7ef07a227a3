/* The next step for a finding that no change to a layer resolves. */
#ifndef NP_COMPARE_RESULT_ADVICE_H
#define NP_COMPARE_RESULT_ADVICE_H

#include "compare/result/comparison.h"

/* Returns what to change in the application or the calibration, as sentences, or NULL. */
const char *np_get_finding_advice(const np_finding_record *record);

/* Whether the first finding is a fault of a vendor's layer, located well enough for a bug report.
 */
bool np_is_comparison_reducible(const nnpar_comparison *comparison);

/* Whether the first cause is one of quantization, which a repair may remove. */
bool np_is_comparison_repairable(const nnpar_comparison *comparison);

#endif
