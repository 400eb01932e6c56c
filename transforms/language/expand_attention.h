// Replaces each attend op by ops that can be lowered. They store the new keys
// and values in the cache, and then loop over its filled blocks with a running
// softmax. So one program serves every length, and takes time in proportion to
// it. It comes after all other passes, and fuses what it adds.

#pragma once

#include "absl/status/statusor.h"
#include "ir/module.h"
#include "transforms/quantisation/pack_weights.h"

namespace tilewright {

struct CachePlan {
  CacheShape shape;
  bool is_remote = false;  // Or else the caches lie on the tiles.
  WeightPacking packing;   // For the groups and the scales of a packed cache.
};

absl::StatusOr<Graph> ExpandAttention(const Graph& graph,
                                      const CachePlan& plan);

}  // namespace tilewright
