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
  // Tensors and temporaries have `room` bytes on each tile. It assumes that
  // tensors are spread evenly.
  Budgets(const Graph& graph, const Target& target, int64_t room);

  // Returns the budget of an op of the graph or of its bodies.
  int64_t Of(const Op& op) const;

 private:
  int64_t tiles_;
  int64_t room_;
  int64_t least_;  // That an op gets.
  int64_t resident_;
  absl::flat_hash_map<const Op*, int64_t> live_;  // Only looked up.
};

// First guesses, before there is a program to measure: at the bytes of code on
// a tile, and at the room that they and uneven layouts leave.
int64_t GuessCode(const Graph& graph, const Target& target);
int64_t GuessRoom(const Graph& graph, const Target& target);

}  // namespace tilewright
