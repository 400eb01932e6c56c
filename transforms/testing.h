// Helpers for tests of passes that are written in the IR's text form.

#pragma once

#include <cstdint>
#include <string_view>

#include "ir/pass_manager.h"  // IWYU pragma: export
#include "support/testing.h"  // IWYU pragma: export

namespace tilewright {

using PassFunction = absl::StatusOr<Graph> (*)(const Graph&);

// Parses `text`, in which "RAMP(f32[2,3])" is a tensor of 0, 1, 2 and so on.
Graph Parse(std::string_view text);

// Runs a pass through the pass manager.
Graph Transformed(PassFunction pass, const Graph& graph);

// Small whole numbers, on which arithmetic is exact in any order.
Tensor SeededTensor(const TensorType& type, uint32_t seed);

// A graph of one random grouped conv of its two inputs, with one or two spatial
// axes. At least some of its outputs are not padding.
Graph SeededConv(DType dtype, uint32_t seed);

// Expects the graphs to give exactly equal values on the host evaluator.
void ExpectSameValues(const Graph& a, const Graph& b);

// Expects `pass` to keep the values and to give `after`, in any order of ops.
void ExpectRewrite(PassFunction pass, std::string_view before,
                   std::string_view after);

inline void ExpectUnchanged(PassFunction pass, std::string_view text) {
  ExpectRewrite(pass, text, text);
}

}  // namespace tilewright
