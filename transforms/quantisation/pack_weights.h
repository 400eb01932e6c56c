// Rounds float weights to a packed format. Each becomes an Unpack of constant
// codes and scales, which are worked out only when the model is loaded.
//
// A weight is a named constant that a conv or matmul multiplies, or that a
// gather takes rows of. Its groups are those that suit the first such op.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "ir/graph.h"

namespace tilewright {

struct WeightPacking {
  // By the names of the weight and of the node that reads it.
  std::function<std::optional<Packing>(const std::string& weight,
                                       const std::string& node)>
      format_of;
  int64_t group_size = 1;  // For int8 and int4.
  DType fp8 = CodeType(Packing::kFp8);
  DType scales =
      DType::kF32;  // For int8 and int4, unless the weight is narrower.

  // How `format` packs the first or the second operand of a conv or a matmul.
  op::Pack ForFactor(Packing format, bool is_conv, size_t operand,
                     const TensorType& type) const;
};

absl::StatusOr<Graph> PackWeights(const Graph& graph, const WeightPacking& how);

// The named constant that an op is, or only reshapes and casts. Else null.
const Parameter* NamedConstantOf(const Graph& graph, const Op& op);

// The op that makes a value a weight, if any, and what it reads it as.
struct WeightUse {
  const Op* reader = nullptr;
  size_t operand = 0;
  TensorType type;
  // The views from the value to that operand, the last first, each with the
  // shape of its own operand.
  std::vector<std::pair<const Op*, Dims>> views;
};
std::optional<WeightUse> FindWeightUse(const Graph& graph, ValueId value);

}  // namespace tilewright
