// From an imported graph to a tile program.

#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "ir/graph.h"
#include "runtime/fit.h"
#include "runtime/options.h"
#include "simulator/profiler.h"
#include "support/status.h"
#include "support/thread_pool.h"

namespace tilewright {

// The options' target must outlive the result, which may not fit. `state` is as
// in LowerOptions.
absl::StatusOr<std::unique_ptr<Compiled>> CompileGraph(const Graph& graph,
                                                       const Options& options,
                                                       LowerOptions how,
                                                       ThreadPool& pool);

}  // namespace tilewright
