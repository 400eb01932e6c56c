// Cuts a graph into one or more pipeline stages, and compiles each for its own
// chip.

#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/fit.h"
#include "transforms/stages/split.h"

namespace tilewright {

struct CompiledStages {
  Stages stages;  // Their graphs are gone by now.
  std::vector<std::shared_ptr<Compiled>> chips;
  std::vector<std::string> first_layers;
};

// Unless the options name the cuts, it balances the stages by rough costs, and
// then by what their programs turn out to take.
//
// One segment of several `is_part`. It may have fewer layers than there are
// chips, and takes only those named cuts that lie in it.
absl::StatusOr<CompiledStages> CompileStages(const Graph& graph,
                                             const Options& options,
                                             const LowerOptions& how,
                                             ThreadPool& pool,
                                             bool is_part = false);

// Its cycles are those of the critical path, and its memory the fullest chip's.
Profile ProfileOf(const CompiledStages& compiled, const Target& target);

// For a model of several segments: an error if none of them had a named cut.
absl::Status CheckCuts(const Options& options, const Profile& profile);

}  // namespace tilewright
