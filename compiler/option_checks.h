// Checks the options that every entry point shares.

#pragma once

#include "backend/profile.pb.h"
#include "compiler/options.h"
#include "ir/graph.h"
#include "support/status.h"

namespace tilewright {

// Those that mean the same for any model, before any work is done.
absl::Status CheckCommonOptions(const Options& options);

// An error if a glob in the options matches none of a model's names.
absl::Status CheckGlobs(const Options& options,
                        const std::vector<std::string>& weights,
                        const std::vector<std::string>& nodes);

// After compiling: an error if a plan is pinned under a name that the report
// has no plan for.
absl::Status CheckPins(const PlanOptions& options, const Profile& profile);

// Warns of options for types that did not have their full effect on a graph,
// which has been through the passes.
std::vector<std::string> WarningsOfTypes(const Options& options,
                                         const Graph& optimised);

}  // namespace tilewright
