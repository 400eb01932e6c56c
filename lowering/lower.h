// The entry point of lowering, which turns an IR graph into a tile program. It
// plans the convs and matmuls, lays tensors out on the tiles, emits the steps
// and assigns addresses.

#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backend/program/plan_record.h"
#include "backend/program/program.h"
#include "ir/graph.h"
#include "lowering/conv/plan_cache.h"
#include "lowering/conv/plan_options.h"
#include "lowering/conv/validation.h"
#include "lowering/transfers/staging.h"
#include "support/status.h"
#include "support/thread_pool.h"

namespace tilewright {

struct LowerOptions {
  ConvOptions conv;
  ByGlob<ConvOptions> layer_conv;
  PlanOptions planning;
  // The bytes of each tile to plan tensors and temporaries for. The rest is for
  // code and uneven layouts. By default it is estimated from the graph.
  std::optional<int64_t> room;
  // If false, inputs are taken to be on the tiles already, and outputs stay
  // there. Such a program can be timed, but not run.
  bool uses_host = true;
  // Set aside for transfers in the background, which the rest plans without.
  TransferSpace space;
  // Whether one run's transfers with the host may overlap with the next run.
  bool overlaps_runs = false;
  int64_t shards = 1;  // As in Program.
  bool logs = false;   // Whether to fill in Lowered::log.
  // Copies of the options share it.
  std::shared_ptr<PlanCache> plan_cache = std::make_shared<PlanCache>();
};

struct Lowered {
  Program program;  // It has addresses, but may not fit.
  std::vector<PlanRecord> plans;
  std::vector<std::string> warnings;
  // The tasks in the order that they ran, and who chose each new layout.
  std::string log;
};

// Returns an error that says why, if a tile program can't express `op`.
absl::Status CanLower(const Op& op);

// What is left of a target to compute with, besides a transfer space.
Target Without(Target target, TransferSpace space);

// No op of `graph` may take or give an empty tensor. The result is the same for
// any number of threads.
absl::StatusOr<Lowered> Lower(const Graph& graph, const Target& whole,
                              const LowerOptions& options, ThreadPool& pool);

}  // namespace tilewright
