// Elementwise fusion: merges elementwise ops, even across reshapes, into one
// map or into the epilogue of a conv or matmul. For example, matmul, add and
// relu become one op. Nothing is computed twice, and no value changes.

#pragma once

#include "ir/graph.h"
#include "support/status.h"

namespace tilewright {

absl::StatusOr<Graph> FuseElementwise(const Graph& graph);

// For each op, returns the origin of the fused op that it would end up in.
IdVector<OpId, Origin> OriginsAfterFusion(const Graph& graph);

}  // namespace tilewright
