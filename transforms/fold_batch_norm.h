// Turns arithmetic with per-channel constants after a conv or a matmul, which
// is how batch normalisation arrives, into scaled weights and one bias.

#pragma once

#include "ir/graph.h"
#include "support/status.h"

namespace tilewright {

absl::StatusOr<Graph> FoldBatchNorm(const Graph& graph);

}  // namespace tilewright
