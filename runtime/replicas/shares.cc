#include "runtime/replicas/shares.h"

#include <algorithm>
#include <utility>

#include "support/arithmetic.h"

namespace tilewright {

Tensor ShardOf(const Tensor& whole, int64_t replica, int64_t replicas) {
  const int64_t size = CeilDiv(whole.elements(), replicas);
  const int64_t width = BytesOf(whole.dtype());
  const int64_t start = std::min(replica * size, whole.elements());
  const int64_t real = std::min(size, whole.elements() - start);
  Tensor shard(TensorType{whole.dtype(), {size}});
  std::copy_n(whole.data() + start * width, real * width, shard.mutable_data());
  for (int64_t i = real; i < size; ++i)
    shard.Set(i, whole.Get(whole.elements() - 1));
  return shard;
}

Tensor JoinShards(absl::Span<const Tensor> shards, const TensorType& whole) {
  Tensor joined(whole);
  int64_t done = 0;
  for (const Tensor& shard : shards) {
    const int64_t bytes = std::min(shard.type().bytes(), whole.bytes() - done);
    std::copy_n(shard.data(), bytes, joined.mutable_data() + done);
    done += bytes;
  }
  return joined;
}

Tensor SlotsOf(const Tensor& all, int64_t replica) {
  Dims shape = all.shape();
  const int64_t slots = shape[0];
  const int64_t replicas = shape[1];
  shape.erase(shape.begin() + 1);
  if (replicas == 1) return all.Reshaped(shape);
  Tensor own({all.dtype(), shape});
  const int64_t bytes = own.type().bytes() / slots;
  for (int64_t slot = 0; slot < slots; ++slot) {
    std::copy_n(all.data() + (slot * replicas + replica) * bytes, bytes,
                own.mutable_data() + slot * bytes);
  }
  return own;
}

Tensor JoinSlots(absl::Span<const Tensor> each, int64_t slots, Dims shape) {
  if (each.size() == 1) return each[0].Reshaped(std::move(shape));
  Tensor all({each[0].dtype(), std::move(shape)});
  CHECK_EQ(all.elements(), each[0].elements() * std::ssize(each));
  const int64_t bytes = each[0].type().bytes() / slots;
  std::byte* next = all.mutable_data();
  for (int64_t slot = 0; slot < slots; ++slot) {
    for (const Tensor& one : each)
      next = std::copy_n(one.data() + slot * bytes, bytes, next);
  }
  return all;
}

}  // namespace tilewright
