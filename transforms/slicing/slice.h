// Runs the ops on tensors that are too large for the chip in loops over slices.
// Those tensors lie in remote memory or, if only ops of one loop use them, are
// never whole anywhere.

#pragma once

#include <cstdint>
#include <optional>

#include "ir/graph.h"
#include "support/status.h"
#include "transforms/slicing/limits.h"  // IWYU pragma: export

namespace tilewright {

// The size from which tensors must be sliced so that every op's operands and
// results fit in `room` bytes, or none if they do. A conv or matmul can fetch
// its weights in so many `steps` without a loop.
std::optional<int64_t> LeastBytesToSlice(const Graph& graph, int64_t room,
                                         int64_t steps);

// Takes a scheduled graph. An op that can't be cut finely enough, such as a
// sort of one long line, stays as large as it must.
absl::StatusOr<Graph> SliceLargeOps(const Graph& graph,
                                    const slicing::Limits& limits);

}  // namespace tilewright
