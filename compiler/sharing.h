// Decides how chips share a model: how many take a shard of each layer, and so
// how many pipeline stages the rest make. It also expands attention, whose
// caches are sharded by their heads.

#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "compiler/options.h"
#include "ir/module.h"

namespace tilewright {

struct Shared {
  Graph graph;  // That each shard runs.
  int64_t shards = 1;
  int64_t stages = 1;
  std::string reason;  // Empty if the options left nothing to say.
};

// `optimised` has been through the passes.
absl::StatusOr<Shared> ShareAmongChips(Graph optimised,
                                       const std::optional<CacheShape>& caches,
                                       const Options& options);

}  // namespace tilewright
