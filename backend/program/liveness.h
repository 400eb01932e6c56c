// Liveness analysis: the steps during which each buffer of a tile program holds
// data that is still needed.

#pragma once

#include <cstdint>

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
// and used in it lives to the loop's end.
IdVector<BufferId, Lifetime> FindLifetimes(const Program& program);

}  // namespace tilewright
