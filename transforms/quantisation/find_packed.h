// Finds the tensors that a model has quantised itself, and turns their
// dequantisation into Unpack ops, which later passes leave whole. It does so
// for the operands of convs and matmuls, and for the weights that gathers and
// loops read.
//
// A float conv or matmul of two integer tensors becomes one of integers, with
// the scales applied to its sums, if no scale varies along a sum.
#pragma once

#include "absl/status/statusor.h"
#include "ir/graph.h"

namespace tilewright {

// Whether a graph or a body of it has any tensor that could be codes.
bool HasCodes(const Graph& graph);

absl::StatusOr<Graph> FindPacked(const Graph& graph);

}  // namespace tilewright
