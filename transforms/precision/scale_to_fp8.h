// Gives every f16 product fp8 factors, each with one scale 2^s, s from -32 to
// 31. A constant's scale is found now, and any other on the device, from the
// tensor's largest magnitude. The result is scaled back, in a map that is left
// to be fused.
//
// The scales leave room for the sum: n terms of the largest factors reach 2^15
// at most, so f16 partials can't overflow.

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
