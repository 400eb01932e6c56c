// Cuts a graph into one or more pipeline stages, and compiles each for its own
// chip.

#pragma once

#include "compiler/fit.h"

namespace tilewright {

// Unless the options name the cuts, it balances the stages by rough costs, and
// then by what their programs turn out to take.
//
// `is_segment` marks one segment of several. It may have fewer layers than
// there are chips, and takes only those named cuts that lie in it.
absl::StatusOr<Package> CompileStages(const Graph& graph,
                                      const Options& options, LowerOptions how,
                                      ThreadPool& pool,
                                      bool is_segment = false);

// For a model of several segments: an error if none of them had a named cut.
absl::Status CheckCuts(const Options& options, const Profile& profile);

}  // namespace tilewright
