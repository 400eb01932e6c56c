// Runs the options' sample feeds on the host, in fp32, to find how large the
// operands of each conv and matmul get. That fixes their scales in fp8.
#pragma once

#include "compiler/options.h"
#include "importer/model.h"
#include "ir/module.h"

namespace tilewright {

// It runs nothing, and finds nothing, unless some layer is in fp8.
absl::StatusOr<Peaks> Calibrate(const Model& model, const Options& options);

// A graph after the passes for fp32, which settle what its weights are and
// which convs and matmuls each node has.
absl::StatusOr<Graph> OptimisedInFp32(const Graph& graph);

}  // namespace tilewright
