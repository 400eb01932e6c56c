// Builds one pipeline stage's loop over micro-batches. The stage's share of the
// loop body is a forward piece and, in training, a backward piece. The forward
// piece stashes (saves) the values that the backward piece needs later.

#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "ir/builder.h"

namespace tilewright {

struct Piece {
  Graph graph;
  // The value of the whole graph behind each input: an input, a constant, or a
  // value that the stage's forward piece stashed.
  std::vector<ValueId> takes;
  // Its first outputs are those of the whole graph at these positions.
  std::vector<int64_t> gives;
  // Its other outputs are these values, for the chip's backward piece.
  std::vector<ValueId> stashes;
};

// One stage's share of a loop. Its backward piece runs `delay` iterations
// behind its forward piece, so that it need not wait for the later stages.
struct StageLoop {
  const Op* loop;
  const Piece* forward;
  const Piece* backward;  // Null if there is none.
  int64_t delay = 0;
  int64_t tiles = 1;  // How many tiles to spread the stashes over.
};

// Adds up to three loops: warm-up (forward only), steady state (both pieces)
// and drain (backward only). `operand(i)` is the original loop's operand i.
// Returns the final carried values, keyed by index among the body's outputs.
absl::flat_hash_map<int64_t, Value> AddStageLoop(
    Builder& builder, const StageLoop& stage,
    absl::FunctionRef<Value(size_t)> operand);

}  // namespace tilewright
