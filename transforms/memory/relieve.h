// Finds the cheapest mix of streaming, recomputing and spilling that keeps a
// graph's tensors within a number of bytes.

#pragma once

#include <cstdint>

#include "transforms/memory/evict.h"  // IWYU pragma: export

namespace tilewright {

// Its `peak` counts what is always on the tiles and the new code too, and its
// `cycles` the streaming.
struct Relieved : Evicted {
  int64_t streamed_tensors = 0;
  int64_t streamed_bytes = 0;
};

// If no mix gets there, it gives one that comes close.
absl::StatusOr<Relieved> Relieve(const Graph& graph, int64_t state,
                                 int64_t limit, const EvictionCosts& costs);

}  // namespace tilewright
