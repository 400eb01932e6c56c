// Common subexpression elimination: merges ops with equal attributes and
// operands. Large constants merge only where they share storage: weights that
// happen to be equal, as in a benchmark model, must each be charged memory.

#pragma once

#include "ir/graph.h"
#include "support/status.h"

namespace tilewright {

absl::StatusOr<Graph> MergeCommon(const Graph& graph);

}  // namespace tilewright
