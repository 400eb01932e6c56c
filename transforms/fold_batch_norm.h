// Folds batch normalisation into the conv or matmul before it. Batch norm
// arrives as arithmetic with per-channel constants, and becomes scaled weights
// and one bias: conv(x, w) * s + b turns into conv(x, w * s) + b.

#pragma once

#include "ir/graph.h"
#include "support/status.h"

namespace tilewright {

absl::StatusOr<Graph> FoldBatchNorm(const Graph& graph);

// The same for a graph whose f32 weights and results will be stored in the
// low-precision type `narrow`. Skips a fold that would take a value out of that
// type's range.
absl::StatusOr<Graph> FoldBatchNormFor(const Graph& graph, DType narrow);

}  // namespace tilewright
