/* Maps an opset to the IR version that was released with it. */
#ifndef NP_ONNX_IR_VERSION_H
#define NP_ONNX_IR_VERSION_H

#include "core/memory.h"

/* Never returns less than 4, from which an initializer need not be an input. */
static inline int64_t np_get_min_ir_version(int64_t opset)
{
    static const int64_t first_opsets[] = {10, 11, 12, 15, 19, 21, 23, 24, 25, 28};
    int64_t version = 4;
    for (size_t i = 0; i < NP_COUNT(first_opsets); i++) {
        version += opset >= first_opsets[i];
    }
    return version;
}

#endif
