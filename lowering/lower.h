// Lowers a graph to a tile program.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "backend/program.h"
#include "ir/graph.h"
#include "lowering/conv/validation.h"
#include "support/status.h"
#include "support/thread_pool.h"

namespace tilewright {

struct LowerOptions {
  ConvOptions conv;
  // This many inputs, from the first, last between runs, and as many outputs
  // replace them.
  int64_t state = 0;
  // The bytes of a tile that one op's temporaries should stay within. By
  // default, most of what the graph's tensors leave.
  std::optional<int64_t> budget;
};

struct Lowered {
  Program program;  // It has addresses, but may not fit.
  int64_t budget = 0;
  std::vector<std::string> warnings;
};

// Why a tile program can't express `op`, if it can't.
absl::Status CanLower(const Op& op);

// No op of `graph` may take or give an empty tensor. The result is the same for
// any number of threads.
absl::StatusOr<Lowered> Lower(const Graph& graph, const Target& target,
                              const LowerOptions& options, ThreadPool& pool);

}  // namespace tilewright
