// Gradients for fake quantisation. Quantisation-aware training passes a tensor
// through a QuantizeLinear and a DequantizeLinear. Rounding has no gradient, so
// the pair passes the gradient straight through, except where the value was
// clipped. PyTorch's fake_quantize does the same.

#pragma once

#include "importer/source.h"

namespace tilewright::importer {

// Adds the unrounded value as an extra output of each such QuantizeLinear. The
// DequantizeLinear then captures that value, and the quantised one from before
// any Clip. Views between the two nodes are repeated for both.
void PassGradientsThroughQuantizers(SourceGraph& graph);

}  // namespace tilewright::importer
