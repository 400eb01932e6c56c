// Liveness analysis: the steps during which each buffer of a tile program holds
// data that is still needed.

#pragma once

#include <cstdint>
#include <vector>

#include "backend/program/program.h"

namespace tilewright {

// An inclusive range of steps. It is empty for a buffer that no step uses.
struct Lifetime {
  int64_t first = 0;
  int64_t last = -1;
  TW_FIELDS(Lifetime, first, last)

  bool Contains(int64_t step) const { return first <= step && step <= last; }
};

// Constants and state are always live. A buffer that is written before a loop
// and used in it lives to the loop's end. A transfer's buffers live until it is
// awaited. If that is in the next run or trip they always do, or for a stream
// of slices throughout its loop.
IdVector<BufferId, Lifetime> FindLifetimes(const Program& program);

// For each step, the steps of the innermost loop around it, or else all steps.
std::vector<Lifetime> FindInnermostLoops(const Program& program);

// Returns the first step of each basic block, and then the number of steps. No
// jump leaves a block before its last step, or enters it after its first.
std::vector<int64_t> FindBasicBlocks(const Program& program);

}  // namespace tilewright
