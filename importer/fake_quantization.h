// Quantisation-aware training puts a QuantizeLinear and a DequantizeLinear
// around a tensor. Rounding has no gradient, so the pair passes the gradient
// straight through, except where the value was clipped. PyTorch's
// fake_quantize does the same.

#pragma once

#include "importer/source.h"

namespace tilewright::importer {

// Has each such quantiser give its unrounded value as one more output. The
// DequantizeLinear then captures that value, and the quantised one from before
// any Clip. Views between the two nodes are repeated for both.
void PassGradientsThroughQuantizers(SourceGraph& graph);

}  // namespace tilewright::importer
