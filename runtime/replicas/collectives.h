// Collectives among replicas, as IR. Links only move bytes, so each is one or
// two all-to-alls, and the tiles do the sums. Every replica gets the same bits.

#pragma once

#include <cstdint>
#include <vector>

#include "ir/builder.h"

namespace tilewright {

// A shard is a replica's run of a tensor's elements, as a vector. The last ones
// are padded.
struct Collectives {
  // Means over the replicas, in f32 or f64. All but f64 travel as `sent`.
  Values AllReduce(const Values& tensors, DType sent) const;
  // The same, but only this replica's shard of each, padded with zeros.
  Values ReduceScatter(const Values& tensors, DType sent) const;
  // Whole tensors of these shapes, from every replica's shards.
  Values AllGather(const Values& shards, const std::vector<Dims>& shapes) const;
  // The sum over the replicas of a short vector, in one round.
  Value Total(Value vector) const;

  // These use no link. `replica` is an i64 scalar.
  Value OwnShard(Value whole, Value replica) const;
  // Clears the padding in a shard of a tensor of so many elements.
  Value ZeroPadding(Value shard, int64_t elements, Value replica) const;

  int64_t replicas = 1;
  // Smaller tensors travel together, up to this size, to share the latency.
  int64_t bucket_bytes = 0;
};

}  // namespace tilewright
