// Moves an f16 weight that an if or a loop multiplies into that op's bodies.
// ScaleToFp8 sees one body at a time, so it would otherwise take the weight for
// an activation, and quantise it on the device in every iteration.

#pragma once

#include "ir/graph.h"
#include "support/status.h"
#include "transforms/precision/roles.h"

namespace tilewright {

// `is_fp8` tells the nodes that count. The pass enters bodies itself.
absl::StatusOr<Graph> SinkWeights(const Graph& graph, const MayNarrow& is_fp8);

}  // namespace tilewright
