/* What the readers of JSON reports share. */
#ifndef NP_FORMATS_REPORT_FILE_H
#define NP_FORMATS_REPORT_FILE_H

#include "formats/document.h"

/* fixes.c: fails unless `report` has a verdict and findings, in a supported schema. */
nnpar_status np_check_report_file(const np_source_file *origin, const cJSON *report);

#endif
