// Takes one set of feeds through a model's segments, with the caller running
// each segment's graph.
#pragma once

#include <vector>

#include "absl/functional/function_ref.h"
#include "importer/model.h"
#include "ir/module.h"

namespace tilewright {

// Gives the graph's outputs. Any more than those are ignored.
using SegmentRunner = absl::FunctionRef<absl::StatusOr<std::vector<Tensor>>(
    const Module& module, std::vector<Tensor> inputs)>;

// Adds every segment's outputs to `bindings`. Random ops draw as in a session's
// first run.
absl::Status WalkSegments(Model model, uint64_t seed, Bindings& bindings,
                          SegmentRunner run);

}  // namespace tilewright
