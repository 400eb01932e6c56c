// Builds collectives among replicas, such as all-reduce, as IR. Links only move
// bytes, so each is a few all-to-alls, and the tiles do the sums. Every
// replica gets the same bits.

#pragma once

#include <cstdint>
#include <vector>

#include "ir/builder.h"

namespace tilewright {

// A shard is one replica's contiguous slice of a flattened tensor. The last
// ones are padded.
struct Collectives {
  // Averages each tensor over the replicas, in f32 or f64. All but f64 are sent
  // in their types in `sent`.
  Values AllReduce(const Values& tensors, absl::Span<const DType> sent) const;
  // Like AllReduce, but returns only this replica's shards, padded with zeros.
  Values ReduceScatter(const Values& tensors,
                       absl::Span<const DType> sent) const;
  // Whole tensors of these shapes, from every replica's shards.
  Values AllGather(const Values& shards, const std::vector<Dims>& shapes) const;
  // The sum over the replicas of a short vector, in one round.
  Value Total(Value vector) const;

  // The sum over the replicas, in f32 at least if it is of floats. A small
  // tensor goes whole to each, and a large one is summed in shards and then
  // gathered.
  Value Sum(Value tensor) const;

  // These two don't communicate. `replica` is an i64 scalar.
  Value OwnShard(Value whole, Value replica) const;
  // Clears the padding in a shard of a tensor of so many elements.
  Value ZeroPadding(Value shard, int64_t elements, Value replica) const;

  int64_t replicas = 1;
  // Smaller tensors travel together, up to this size, to share the latency.
  int64_t bucket_bytes = 0;
};

}  // namespace tilewright
