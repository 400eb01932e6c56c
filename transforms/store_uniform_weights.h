// A model may make a weight by ConstantOfShape, to stand for a real one. It
// must take the chip's memory as the real one would. FoldConstants stores such
// weights while the host has room for them, and this pass stores the rest, in
// tensors that take next to none of the host's memory.

#pragma once

#include "ir/graph.h"
#include "support/status.h"

namespace tilewright {

absl::StatusOr<Graph> StoreUniformWeights(const Graph& graph);

}  // namespace tilewright
