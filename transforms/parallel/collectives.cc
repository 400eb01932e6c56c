#include "transforms/parallel/collectives.h"

#include <map>
#include <ranges>

#include "ir/compose.h"
#include "ir/wide.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

using Bucket = std::vector<size_t>;

// Groups neighbours of one element type.
std::vector<Bucket> Buckets(const Values& tensors, int64_t most_bytes) {
  struct Open {
    size_t bucket;
    int64_t bytes;
  };
  std::vector<Bucket> buckets;
  std::map<DType, Open> open;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const TensorType type = tensors[i].type();
    const auto last = open.find(type.dtype);
    if (last != open.end() && last->second.bytes + type.bytes() <= most_bytes) {
      buckets[last->second.bucket].push_back(i);
      last->second.bytes += type.bytes();
      continue;
    }
    if (type.bytes() < most_bytes)
      open[type.dtype] = {buckets.size(), type.bytes()};
    buckets.push_back({i});
  }
  return buckets;
}

Values AsSent(Values tensors, absl::Span<const DType> sent) {
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i].dtype() != DType::kF64)
      tensors[i] = Cast(tensors[i], sent[i]);
  }
  return tensors;
}

Value Flat(Value x) { return Reshape(x, {x.elements()}); }

// A row for each replica's shard.
Value Rows(Value x, int64_t replicas) {
  const int64_t size = CeilDiv(x.elements(), replicas);
  return Reshape(Pad(Flat(x), {0}, {size * replicas - x.elements()},
                     Scalar::FromInt(x.dtype(), 0)),
                 {replicas, size});
}

// An all-to-all of n peers puts up to n * n / 4 slices on one link of a ring.
// So many replicas work in rounds of a few peers, the nearest first.
std::vector<op::AllToAll> RoundsOf(int64_t replicas) {
  constexpr int64_t kMostInLastRound = 8;
  std::vector<op::AllToAll> rounds;
  int64_t stride = 1;
  do {
    const int64_t left = replicas / stride;
    int64_t peers = left <= kMostInLastRound ? left : left % 4 == 0 ? 4 : 2;
    while (left % peers != 0) ++peers;
    rounds.push_back({peers, stride});
    stride *= peers;
  } while (stride < replicas);
  return rounds;
}

// From [a * b, n] to [b * a, n].
Value Interleaved(Value rows, int64_t a) {
  return Reshape(
      Transpose(Reshape(rows, {a, rows.dim(0) / a, rows.dim(1)}), {1, 0, 2}),
      rows.shape());
}

Value SumOfRows(Value rows) { return Flat(Reduce(Fn::kAdd, Widen(rows), {0})); }

// The sum or the mean of the rows that the replicas have for this one. After
// each round, a replica has only the rows of those at its own position among
// their peers.
Value CombineOwnRow(Value rows, bool averages) {
  const DType sent = rows.dtype();
  for (const op::AllToAll& round : RoundsOf(rows.dim(0))) {
    const int64_t left = rows.dim(0) / round.peers;
    const Value slices = Reshape(Interleaved(Cast(rows, sent), left),
                                 {round.peers, left * rows.dim(1)});
    const Value sum = SumOfRows(rows.builder().Add(round, {slices}));
    rows = Reshape(averages ? sum / static_cast<double>(round.peers) : sum,
                   {left, rows.dim(1)});
  }
  return Flat(rows);
}

// Each replica's vector, as a row.
Value Gathered(Value vector, int64_t replicas) {
  const int64_t size = vector.elements();
  Value rows = Reshape(vector, {1, size});
  const std::vector<op::AllToAll> rounds = RoundsOf(replicas);
  for (const op::AllToAll& round : std::views::reverse(rounds)) {
    const Value heard =
        rows.builder().Add(round, {Reshape(rows, {1, rows.elements()})});
    rows = Interleaved(Reshape(heard, {round.peers * rows.dim(0), size}),
                       round.peers);
  }
  return rows;
}

}  // namespace

Values Collectives::AllReduce(const Values& tensors,
                              absl::Span<const DType> sent) const {
  Values all = AsSent(tensors, sent);
  for (const Bucket& bucket : Buckets(all, bucket_bytes)) {
    Values parts;
    for (const size_t i : bucket) parts.push_back(Flat(all[i]));
    const Value rows = Rows(Concat(parts, 0), replicas);
    const Value means = Flat(Gathered(
        Cast(CombineOwnRow(rows, /*averages=*/true), rows.dtype()), replicas));
    int64_t start = 0;
    for (const size_t i : bucket) {
      const TensorType type = all[i].type();
      all[i] =
          Widen(Reshape(Slice(means, 0, start, type.elements()), type.shape));
      start += type.elements();
    }
  }
  return all;
}

Values Collectives::ReduceScatter(const Values& tensors,
                                  absl::Span<const DType> sent) const {
  Values all = AsSent(tensors, sent);
  for (const Bucket& bucket : Buckets(all, bucket_bytes)) {
    Values parts;
    for (const size_t i : bucket) parts.push_back(Rows(all[i], replicas));
    const Value means = CombineOwnRow(Concat(parts, 1), /*averages=*/true);
    int64_t start = 0;
    for (const size_t i : bucket) {
      const int64_t size = CeilDiv(all[i].elements(), replicas);
      all[i] = Slice(means, 0, start, size);
      start += size;
    }
  }
  return all;
}

Values Collectives::AllGather(const Values& shards,
                              const std::vector<Dims>& shapes) const {
  Values all = shards;
  for (const Bucket& bucket : Buckets(shards, bucket_bytes / replicas)) {
    Values parts;
    for (const size_t i : bucket) parts.push_back(shards[i]);
    const Value rows = Gathered(Concat(parts, 0), replicas);
    int64_t start = 0;
    for (const size_t i : bucket) {
      const Value padded = Flat(Slice(rows, 1, start, shards[i].elements()));
      all[i] = Reshape(Slice(padded, 0, 0, Product(shapes[i])), shapes[i]);
      start += shards[i].elements();
    }
  }
  return all;
}

Value Collectives::Total(Value vector) const {
  return SumOfRows(Gathered(vector, replicas));
}

Value Collectives::Sum(Value tensor) const {
  // Links carry about this much in the time that a second round would add.
  constexpr int64_t kWorthTwoRounds = 1 << 20;
  if (tensor.type().bytes() * (replicas - 2) < kWorthTwoRounds)
    return Reshape(Total(Flat(tensor)), tensor.shape());
  const Value own = CombineOwnRow(Rows(tensor, replicas), /*averages=*/false);
  return Widen(AllGather({Cast(own, tensor.dtype())}, {tensor.shape()})[0]);
}

Value Collectives::OwnShard(Value whole, Value replica) const {
  return Take(Rows(whole, replicas), replica, 0);
}

Value Collectives::ZeroPadding(Value shard, int64_t elements,
                               Value replica) const {
  if (elements % replicas == 0) return shard;
  const Value position = Iota(shard.builder(), shard.shape(), 0) +
                         replica * static_cast<double>(shard.elements());
  return Select(Less(position, static_cast<double>(elements)), shard,
                Like(shard, 0));
}

}  // namespace tilewright
