// Constant folding: computes at compile time what depends only on constants,
// unless the result would take more memory than they do. So broadcasts, iotas,
// pads and dequantisation of weights stay, as do views of large constants,
// which are free on the device. A weight or gather table that the model
// generates, as with ConstantOfShape, stands in for a real one, so it is stored
// in full.
//
// Also inlines an if whose condition is constant, drops a loop that never runs,
// and moves small constants into the bodies that use them. An op that fails is
// left to fail if it is ever run.

#pragma once

#include "ir/graph.h"
#include "support/status.h"

namespace tilewright {

absl::StatusOr<Graph> FoldConstants(const Graph& graph);

}  // namespace tilewright
