/* Converted models as the targets of comparisons. */
#ifndef NP_FORMATS_CONVERTED_H
#define NP_FORMATS_CONVERTED_H

#include "formats/common.h"

/* By its extension, since a raw dump may start with any bytes. */
bool np_is_converted_model(const char *path);

nnpar_status np_open_converted_model(const np_source_file *origin, nnpar_dump **out);

#endif
