// Quantises the operands of every f16 conv and matmul to fp8, each with a
// per-tensor scale 2^s, s from -32 to 31. A constant's scale is found at
// compile time, and any other on the device, from the tensor's largest
// magnitude. The result is scaled back, in a map that is left to be fused.
//
// The scales leave headroom: even with the largest operands, a dot product
// reaches at most 2^15, so f16 partial sums can't overflow.

#pragma once

#include "ir/graph.h"
#include "support/status.h"

namespace tilewright {

struct Fp8Types {
  DType forward = DType::kF8E4M3FNUZ;  // Weights and activations.
  DType gradients = DType::kF8E5M2FNUZ;
};

absl::StatusOr<Graph> ScaleToFp8(const Graph& graph, Fp8Types types);

}  // namespace tilewright
