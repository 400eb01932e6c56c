// Fits a graph's tensors into a memory limit, by the cheapest mix of streaming
// weights and state from remote memory, and recomputing or spilling
// activations.

#pragma once

#include <cstdint>

#include "transforms/memory/evict.h"  // IWYU pragma: export

namespace tilewright {

// Here `peak` also counts resident tensors and the code of recomputed ops, and
// `cycles` also counts streaming.
struct Relieved : Evicted {
  int64_t streamed_tensors = 0;
  int64_t streamed_bytes = 0;
};

// If nothing meets `limit` bytes, returns a result that comes close: check its
// `peak`. With `takes_first`, any mix that meets it will do.
absl::StatusOr<Relieved> Relieve(const Graph& graph, int64_t limit,
                                 const EvictionCosts& costs,
                                 bool takes_first = false);

}  // namespace tilewright
