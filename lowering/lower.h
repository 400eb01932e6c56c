// Lowers a graph to a tile program.

#pragma once

#include <string>
#include <vector>

#include "backend/program.h"
#include "ir/graph.h"
#include "lowering/conv/validation.h"
#include "support/status.h"
#include "support/thread_pool.h"

namespace tilewright {

struct Lowered {
  Program program;  // It has addresses, but may not fit.
  std::vector<std::string> warnings;
};

// Why a tile program can't express `op`, if it can't.
absl::Status CanLower(const Op& op);

// The first `state` inputs last between runs, and the first `state` outputs
// replace them.
//
// No op of `graph` may take or give an empty tensor. The result is the same for
// any number of threads.
absl::StatusOr<Lowered> Lower(const Graph& graph, const Target& target,
                              const ConvOptions& options, ThreadPool& pool,
                              int64_t state = 0);

}  // namespace tilewright
