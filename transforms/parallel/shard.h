// Tensor parallelism: turns a graph into the one that each of several chips
// runs on its own shard of the weights.
//
// A conv, matmul or gather of a weight gives each chip a part of its result's
// channels. Later ops keep to their parts for as long as they can: elementwise
// ops, views and attention's heads. A matmul that sums over the sharded axis
// ends that with an all-reduce, and any other op with an all-gather. So an MLP
// becomes
//
//   all_reduce(matmul(relu(matmul(x, columns of w1)), rows of w2))
//
// Inputs and outputs are whole on every chip.

#pragma once

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "ir/graph.h"

namespace tilewright {

// With `sent`, wider partial sums are rounded to it before they cross the
// links.
absl::StatusOr<Graph> ShardGraph(const Graph& graph, int64_t shards,
                                 std::optional<DType> sent = std::nullopt);

}  // namespace tilewright
