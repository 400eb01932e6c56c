// Turns weights that are a broadcast of one number into full-size constants. A
// model may use ConstantOfShape as a placeholder for a real weight, and it must
// take as much chip memory as the real one. FoldConstants does this while the
// host has room; this pass does the rest, using almost no host memory.

#pragma once

#include "ir/graph.h"
#include "support/status.h"

namespace tilewright {

absl::StatusOr<Graph> StoreUniformWeights(const Graph& graph);

}  // namespace tilewright
