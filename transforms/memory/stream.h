// Streaming: moves long-lived tensors (weights, optimizer state and loop
// accumulators) from tile memory to remote memory, to be read in when used.

#pragma once

#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "ir/graph.h"
#include "support/status.h"

namespace tilewright {

struct Streamable {
  const Graph* graph;
  // A state input, a constant, the initial value of a loop-carried value, or a
  // loop-invariant value computed for a loop.
  ValueId value;
  int64_t bytes = 0;
  double traffic = 0;  // Remote bytes read and written per run, if streamed.
};

// Returns the candidates for streaming, least traffic per byte freed first.
std::vector<Streamable> FindStreamable(const Graph& graph);

// Those of them that last between runs: the constants and the state.
std::vector<Streamable> FindWeights(const Graph& graph);

absl::StatusOr<Graph> StreamTensors(const Graph& graph,
                                    absl::Span<const Streamable> tensors);

}  // namespace tilewright
