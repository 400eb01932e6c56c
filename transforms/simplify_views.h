// Simplifies views (reshapes, permutes, slices and so on) throughout a graph,
// by the rules of transforms/view_algebra.h. Also flattens nested concats, runs
// an elementwise op before a broadcast that all its operands share, and folds
// zero padding into the conv that reads it.

#pragma once

#include "ir/graph.h"
#include "support/status.h"

namespace tilewright {

absl::StatusOr<Graph> SimplifyViews(const Graph& graph);

}  // namespace tilewright
