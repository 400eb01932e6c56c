// Checks a graph's invariants.

#pragma once

#include "ir/graph.h"
#include "support/status.h"

namespace tilewright {

// How deeply bodies may nest.
inline constexpr int kMaxNesting = 32;

// Checks that values are made before they are used, that types follow the
// rules, and that results of data-dependent size go only to the outermost
// graph's outputs.
absl::Status Verify(const Graph& graph);

}  // namespace tilewright
