// Applies the rules of transforms/view_algebra.h throughout a graph. Also
// flattens nested concats, runs an elementwise op before a broadcast that all
// its operands share, and turns zero padding into a conv's own.

#pragma once

#include "ir/graph.h"
#include "support/status.h"

namespace tilewright {

absl::StatusOr<Graph> SimplifyViews(const Graph& graph);

}  // namespace tilewright
