/* Reports which causes a comparison's fault model applies. Each does nothing if none was built. */
#ifndef NP_REPORT_FAULT_MODEL_H
#define NP_REPORT_FAULT_MODEL_H

#include "compare/result/comparison.h"
#include "report/report.h"

void np_text_append_fault_model(np_text *text, const nnpar_comparison *comparison);
void np_json_write_fault_model(np_json *json, const nnpar_comparison *comparison);

#endif
