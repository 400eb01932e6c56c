// Merges ops that have equal attributes and operands. Large constants merge
// only where they share storage: weights that happen to be equal, as in a model
// made for measurement, must each be charged their memory.

#pragma once

#include "ir/graph.h"
#include "support/status.h"

namespace tilewright {

absl::StatusOr<Graph> MergeCommon(const Graph& graph);

}  // namespace tilewright
