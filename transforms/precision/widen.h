// Upcasts an imported graph to compute in f32 wherever it has f16 or bf16, so
// that every precision mode starts from f32, whatever types the model came in.

#pragma once

#include "ir/builder.h"
#include "support/status.h"

namespace tilewright {

constexpr DType Widened(DType type) {
  return IsHalf(type) ? DType::kF32 : type;
}

// Inputs and outputs keep their types. Recurses into if and loop bodies.
absl::StatusOr<Graph> Widen(const Graph& graph);

// Copies `graph` into `builder`. Its inputs and outputs are widened too.
Values InlineWidened(Builder& builder, const Graph& graph,
                     const Values& inputs);

}  // namespace tilewright
