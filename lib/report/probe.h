/* Formats the README of a probe's finding. */
#ifndef NP_REPORT_PROBE_H
#define NP_REPORT_PROBE_H

#include "jobs/probe/prober.h"

/* `engine` may be NULL. */
void np_text_append_finding_readme(np_text *text, const np_probe_record *record,
                                   const char *engine);

#endif
