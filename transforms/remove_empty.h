// Removes work on tensors with no elements. Afterwards only inputs, constants
// and ops of data-dependent size make or take one, so tiling never meets them.

#pragma once

#include "ir/graph.h"
#include "support/status.h"

namespace tilewright {

absl::StatusOr<Graph> RemoveEmpty(const Graph& graph);

}  // namespace tilewright
