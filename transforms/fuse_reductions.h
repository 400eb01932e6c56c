// Fuses elementwise work into the reductions beside it, as a hand-written norm
// or softmax would. A variance, for example, becomes one op that subtracts,
// squares and sums, and never stores the squares. It must be the last pass, as
// the others know only plain reductions.

#pragma once

#include "ir/graph.h"
#include "support/status.h"

namespace tilewright {

absl::StatusOr<Graph> FuseReductions(const Graph& graph);

}  // namespace tilewright
