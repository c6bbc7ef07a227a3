/* Exports a simulation as an ONNX model with QuantizeLinear and DequantizeLinear nodes. */
#ifndef NP_BACKENDS_QDQ_H
#define NP_BACKENDS_QDQ_H

#include "backends/simulation.h"
#include "transform/edit/rewriter.h"
#include "transform/opset/opset.h"

/* Uses the quantization parameters and weights of the last update; `exact` tensors stay float.
 * A dequantized tensor keeps the original name, except that inputs become NAME_dequantized. */
nnpar_status np_export_qdq(const np_simulation *simulation, nnpar_graph **out);

#endif
