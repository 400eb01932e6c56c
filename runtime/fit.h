// Lowers a graph so that it fits a chip, at as little cost as it can find.

#pragma once

#include <memory>

#include "runtime/compiled.h"  // IWYU pragma: export
#include "runtime/options.h"

namespace tilewright {

// Takes what the passes give, and fills in `how` from the options. Their target
// must outlive the result, which may not fit. A reserve in `how` is tried
// first.
absl::StatusOr<std::unique_ptr<Compiled>> LowerGraph(const Graph& graph,
                                                     const Options& options,
                                                     LowerOptions how,
                                                     ThreadPool& pool);

// Of the ops that run a second time.
int64_t RecomputedCycles(const Profile& profile);

}  // namespace tilewright
