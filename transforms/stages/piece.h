// What one chip does of a graph, and the loops that repeat it.

#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "ir/builder.h"

namespace tilewright {

struct Piece {
  Graph graph;
  // For each of its inputs, what that is in the whole graph: an input, a
  // constant, or a value that the chip's forward piece stashed.
  std::vector<ValueId> takes;
  // Its first outputs are those of the whole graph at these positions.
  std::vector<int64_t> gives;
  // Its other outputs are these values, for the chip's backward piece.
  std::vector<ValueId> stashes;
};

// One chip's share of a loop. Its backward piece runs `delay` trips behind its
// forward piece, so that it need not wait for the later stages.
struct StageLoop {
  const Op* loop;
  const Piece* forward;
  const Piece* backward;  // Null if there is none.
  int64_t delay = 0;
  int64_t tiles = 1;  // That the stashes are to spread over.
};

// Adds a loop of the forward piece alone, then of both, then of the backward
// piece alone. `operand` gives the original loop's operand at a position.
// Returns the last carried values, by their positions among the body's outputs.
absl::flat_hash_map<int64_t, Value> AddStageLoop(
    Builder& builder, const StageLoop& stage,
    absl::FunctionRef<Value(size_t)> operand);

}  // namespace tilewright
