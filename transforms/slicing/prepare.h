// Readies a graph for slicing. Large inputs and constants move off the tiles.
// Where a large tensor must come to lie in a certain place, such as an output,
// a copy is added, which is then sliced along with the op before it.

#pragma once

#include <cstdint>

#include "ir/graph.h"
#include "support/status.h"

namespace tilewright::slicing {

// What a graph's outputs are for.
struct Outputs {
  int64_t carried = 0;      // So many overwrite as many inputs.
  bool go_to_host = false;  // Whether the others do.
};

// Tensors of `large` bytes are large. It doesn't enter bodies.
absl::StatusOr<Graph> Prepare(const Graph& graph, Outputs outputs,
                              int64_t large);

}  // namespace tilewright::slicing
