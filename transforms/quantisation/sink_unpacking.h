// Moves each Unpack to where less must be unpacked at once: after the gather
// that takes rows of its result, and into the loop or branch that reads it.
#pragma once

#include "absl/status/statusor.h"
#include "ir/graph.h"

namespace tilewright {

// It enters bodies itself.
absl::StatusOr<Graph> SinkUnpacking(const Graph& graph);

}  // namespace tilewright
