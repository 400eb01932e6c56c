// From an imported graph to a tile program.

#pragma once

#include "ir/graph.h"
#include "lowering/lower.h"
#include "runtime/options.h"
#include "support/status.h"
#include "support/thread_pool.h"

namespace tilewright {

absl::StatusOr<Lowered> CompileGraph(const Graph& graph, const Options& options,
                                     ThreadPool& pool, int64_t state = 0);

}  // namespace tilewright
