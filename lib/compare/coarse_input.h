/* Inputs from text with so few digits that their rounding could hide a fault. */
#ifndef NP_COMPARE_COARSE_INPUT_H
#define NP_COMPARE_COARSE_INPUT_H

#include "compare/replay/comparer.h"

bool np_has_coarse_input(const nnpar_feed *feed);

/* Marks the layers as unchecked that agree only within the rounding of such an input. */
nnpar_status np_mark_coarse_input_layers(np_comparer *comparer);

/* Returns whether `exact`, which assumes that the target read the same text, confirms that
 * assumption, so that it supersedes `rounded`. */
bool np_is_exact_input_confirmed(const nnpar_comparison *exact, const nnpar_comparison *rounded);

#endif
