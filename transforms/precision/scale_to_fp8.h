// Quantises the operands of every f16 conv and matmul to fp8, each with a
// per-tensor scale 2^s, s from -32 to 31. A constant's scale is found at
// compile time. Any other is fixed in advance, or else found on the device,
// from the tensor's largest magnitude. The result is scaled back, in a map that
// is left to be fused. Products of packed weights stay in f16.
//
// The scales leave headroom: even with the largest operands, a dot product
// reaches at most 2^15, so f16 partial sums can't overflow.

#pragma once

#include <functional>
#include <optional>

#include "ir/graph.h"
#include "support/status.h"
#include "transforms/precision/roles.h"

namespace tilewright {

struct Fp8Types {
  DType forward = DType::kF8E4M3FNUZ;  // Weights and activations.
  DType gradients = DType::kF8E5M2FNUZ;
};

struct Fp8Scope {
  MayNarrow applies = [](const std::string&) { return true; };
  // The largest magnitude to expect in an operand, counted as in ir/module.h,
  // if its scale is fixed. Values that fp8 then can't hold saturate.
  std::function<std::optional<double>(const std::string& node, size_t operand)>
      peak_of = [](const std::string&, size_t) { return std::nullopt; };
};

absl::StatusOr<Graph> ScaleToFp8(const Graph& graph, Fp8Types types,
                                 const Fp8Scope& scope = {});

}  // namespace tilewright
