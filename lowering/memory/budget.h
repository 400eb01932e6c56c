// Estimates each op's memory budget for temporaries: the bytes of a tile that
// live tensors leave free.

#pragma once

#include <cstdint>

#include "absl/container/flat_hash_map.h"
#include "ir/graph.h"

namespace tilewright {

class Target;

class Budgets {
 public:
  // It assumes that tensors are spread evenly, and that `reserve` bytes of each
  // tile go to code and imbalance. The first `state` inputs are always live.
  Budgets(const Graph& graph, const Target& target, int64_t reserve);

  // Returns the budget of an op of the graph or of its bodies.
  int64_t Of(const Op& op) const;

 private:
  const Target& target_;
  int64_t reserve_;
  int64_t resident_;
  absl::flat_hash_map<const Op*, int64_t> live_;  // Only looked up.
};

// A first guess at that reserve, before there is a program to measure.
int64_t GuessReserve(const Graph& graph, const Target& target);

}  // namespace tilewright
