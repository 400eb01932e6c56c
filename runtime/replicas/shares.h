// Splits tensors on the host among the replicas, and joins them again.

#pragma once

#include <cstdint>

#include "absl/types/span.h"
#include "ir/tensor.h"

namespace tilewright {

// Returns a replica's slice of the flattened tensor. Padding repeats the last
// element, so every replica has all of a tensor of one element.
Tensor ShardOf(const Tensor& whole, int64_t replica, int64_t replicas);
Tensor JoinShards(absl::Span<const Tensor> shards, const TensorType& whole);

// Takes one replica's [slots, ...] out of [slots, replicas, ...].
Tensor SlotsOf(const Tensor& all, int64_t replica);
// Interleaves each replica's `slots` equal parts as [slots, replicas, ...], and
// gives the result `shape`.
Tensor JoinSlots(absl::Span<const Tensor> each, int64_t slots, Dims shape);

}  // namespace tilewright
