// Composes elementwise ops, across reshapes, into one op or into the epilogue
// of a conv or a matmul. Nothing is computed twice, and no value changes.

#pragma once

#include "ir/graph.h"
#include "support/status.h"

namespace tilewright {

absl::StatusOr<Graph> FuseElementwise(const Graph& graph);

// For each op, the origin of the one that FuseElementwise makes it part of.
IdVector<OpId, Origin> OriginsAfterFusion(const Graph& graph);

}  // namespace tilewright
