// Cuts the messages between stages that are too large for a chip into pieces,
// which wait in remote memory.

#pragma once

#include <cstdint>

#include "ir/graph.h"
#include "support/status.h"

namespace tilewright {

// Messages of over `most` bytes go in pieces of at most half that, or else in
// 256 pieces. The sender's and the receiver's graph must get the same `most`.
absl::StatusOr<Graph> CutMessages(const Graph& graph, int64_t most);

}  // namespace tilewright
