// Turns arithmetic with per-channel constants after a conv or a matmul, which
// is how batch normalisation arrives, into scaled weights and one bias.

#pragma once

#include "ir/graph.h"
#include "support/status.h"

namespace tilewright {

absl::StatusOr<Graph> FoldBatchNorm(const Graph& graph);

// The same for a graph whose f32 weights and results will be stored as
// `narrow`. It leaves a chain alone where folding would take a value out of
// that range.
absl::StatusOr<Graph> FoldBatchNormFor(const Graph& graph, DType narrow);

}  // namespace tilewright
