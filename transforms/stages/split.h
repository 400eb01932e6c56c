// Cuts a graph into one for each chip of a pipeline, joined by puts and gets.
//
// A gradient runs on its layer's chip, and an update where its gradient is. In
// the loop over micro-batches, a chip alternates one forward pass with the
// backward pass of an earlier micro-batch. It stashes what that needs or, where
// memory is short, only its inputs, and then runs its forward pass again.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ir/graph.h"
#include "support/status.h"

namespace tilewright {

struct Cuts {
  absl::flat_hash_map<std::string, int> stage_of_node;
  // For each stage, the bytes that its activations and stashes may take.
  std::vector<int64_t> stash_budgets;
  int64_t tiles = 1;
};

struct StageGraph {
  Graph graph;
  // The positions of its inputs and outputs in the whole graph. Both ascend, so
  // its state comes first.
  std::vector<int64_t> inputs;
  std::vector<int64_t> outputs;
  bool recomputes = false;  // Whether it runs its forward pass twice.
};

struct Stages {
  std::vector<StageGraph> graphs;
  int64_t batches = 1;
  int64_t micro_batches = 1;  // In a batch.
  // False where a micro-batch needs what a later stage makes of the one before.
  bool overlap = true;
};

absl::StatusOr<Stages> SplitIntoStages(const Graph& graph, const Cuts& cuts);

}  // namespace tilewright
