// From an imported graph to a tile program.

#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "ir/graph.h"
#include "ir/pass_manager.h"
#include "lowering/lower.h"
#include "runtime/options.h"
#include "simulator/profiler.h"
#include "support/status.h"
#include "support/thread_pool.h"

namespace tilewright {

// It can't move, since the profiler refers to the program.
struct Compiled {
  Compiled(Lowered from, const Target& target, ThreadPool& pool)
      : lowered(std::move(from)), profiler(lowered.program, target, pool) {}
  Compiled(const Compiled&) = delete;
  Compiled& operator=(const Compiled&) = delete;

  Lowered lowered;
  Profiler profiler;
  std::vector<std::string> decisions;
  // What an estimate takes for granted about loops and branches.
  std::vector<std::string> assumptions;
};

// The passes that `graph` goes through. `state` is as in LowerOptions.
std::vector<Pass> PassesFor(const Graph& graph, const Options& options,
                            int64_t state = 0);

// Takes what the passes give. The options' target must outlive the result,
// which may not fit.
absl::StatusOr<std::unique_ptr<Compiled>> LowerGraph(const Graph& graph,
                                                     const Options& options,
                                                     ThreadPool& pool,
                                                     int64_t state = 0);

}  // namespace tilewright
