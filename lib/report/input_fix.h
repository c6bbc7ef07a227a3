/* Reports input transforms that the model compensates. */
#ifndef NP_REPORT_INPUT_FIX_H
#define NP_REPORT_INPUT_FIX_H

#include "compare/result/comparison.h"
#include "report/json.h"

void np_text_append_input_fixes(np_text *text, const nnpar_comparison *comparison);
void np_json_write_input_fixes(np_json *json, const nnpar_comparison *comparison);

#endif
