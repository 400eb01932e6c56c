// Moves tensors that would be on the tiles all along to remote memory: weights,
// optimizer state, and the sums that a loop carries.

#pragma once

#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "ir/graph.h"
#include "support/status.h"

namespace tilewright {

struct Streamable {
  const Graph* graph;
  // A state input, a constant, what a loop starts a carried value from, or what
  // is made for a loop to read.
  ValueId value;
  int64_t bytes = 0;
  double traffic = 0;  // The bytes that one run would then read and write.
};

// The cheapest first, for the bytes that they free.
std::vector<Streamable> FindStreamable(const Graph& graph, int64_t state);

absl::StatusOr<Graph> StreamTensors(const Graph& graph,
                                    absl::Span<const Streamable> tensors);

}  // namespace tilewright
