// The gather and scatter families.

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "importer/ops/families.h"
#include "importer/ops/formulas.h"

namespace tilewright::importer {
namespace {

Value Gather(Node& node) {
  const Value x = node.input(0);
  const Value indices = node.input(1);
  const int64_t axis = AxisOf(x, node.Int("axis"));
  const std::optional<Tensor> known =
      IsInteger(indices.dtype()) && indices.elements() <= kMaxTableSize
          ? node.IfConstant(indices)
          : std::nullopt;
  if (!known) return Take(x, indices, axis);
  const int64_t size = x.dim(axis);
  std::vector<int64_t> positions = known->ToInts();
  for (int64_t& position : positions) {
    if (!node.Check(position >= -size && position < size, "index ", position,
                    " is out of range for an axis of size ", size)) {
      return x;
    }
    if (position < 0) position += size;
  }
  return Reshape(
      TakeKnown(x, positions, axis),
      Join({SubShape(x, 0, axis), indices.shape(), SubShape(x, axis + 1)}));
}

// The part of `x` that indices along `axis` reach, which may be less than all
// of it on the other axes.
Value Reached(const Node& node, Value x, Value indices, int64_t axis) {
  node.CheckRank(indices, "the tensor of indices", x.rank(), x.rank());
  for (int other = 0; other < x.rank(); ++other) {
    if (other != axis) x = Slice(x, other, 0, indices.dim(other));
  }
  return x;
}

Value GatherElements(Node& node) {
  const Value x = node.input(0);
  const Value indices = node.input(1);
  const int64_t axis = AxisOf(x, node.Int("axis"));
  const Value table = MoveAxis(Reached(node, x, indices, axis), axis, -1);
  return MoveAxis(GatherRows(table, MoveAxis(indices, axis, -1), x.rank() - 1),
                  -1, axis);
}

std::optional<Fn> ReadReduction(Node& node) {
  return ParseFn(
      node.Choice("reduction", {"none", "add", "mul", "max", "min"}));
}

Value ScatterElements(Node& node) {
  const Value x = node.input(0);
  const Value indices = node.input(1);
  const int64_t axis = AxisOf(x, node.Int("axis"));
  const Value table = MoveAxis(Reached(node, x, indices, axis), axis, -1);
  Value y = MoveAxis(ScatterRows(table, MoveAxis(indices, axis, -1),
                                 MoveAxis(node.input(2), axis, -1),
                                 x.rank() - 1, ReadReduction(node)),
                     -1, axis);
  // Puts back what the indices don't reach, an axis at a time.
  for (int short_axis = 0; short_axis < y.rank(); ++short_axis) {
    const int64_t done = y.dim(short_axis);
    if (done == x.dim(short_axis)) continue;
    Value rest = Slice(x, short_axis, done, x.dim(short_axis) - done);
    for (int later = short_axis + 1; later < y.rank(); ++later) {
      rest = Slice(rest, later, 0, y.dim(later));
    }
    y = Concat({y, rest}, short_axis);
  }
  return y;
}

// A table and indices in which the axes that tuples index have become one.
struct Rows {
  Value table;
  Value indices;
};

Rows FlattenTuples(const Node& node, int64_t batch) {
  const Value x = node.input(0);
  const Value tuples = node.input(1);
  const int64_t length = tuples.dim(-1);
  if (!node.Check(batch >= 0 && batch < tuples.rank() &&
                      batch + length <= x.rank() && IsInteger(tuples.dtype()) &&
                      SubShape(x, 0, batch) == SubShape(tuples, 0, batch),
                  "cannot index ", x.type(), " with ", tuples.type())) {
    return {x, tuples};
  }
  if (length == 1) return {x, Squeeze(tuples, {-1})};
  Builder& builder = node.builder();
  const Dims shape = SubShape(tuples, 0, tuples.rank() - 1);
  Value flat = Filled(builder, DType::kI64, 0, shape);
  Value valid = Filled(builder, DType::kBool, 1);
  for (int64_t i = 0; i < length; ++i) {
    const auto size = static_cast<double>(x.dim(batch + i));
    const Value index =
        Cast(Reshape(Slice(tuples, -1, i, 1), shape), DType::kI64);
    valid = valid & LessEqual(-size, index) & Less(index, size);
    flat = flat * size + Select(Less(index, 0), index + size, index);
  }
  // An index beyond its own axis must not land in the next row.
  const int64_t rows = Product(SubShape(x, batch, batch + length));
  return {
      Reshape(
          x,
          Join({SubShape(x, 0, batch), {rows}, SubShape(x, batch + length)})),
      Select(valid, flat, Like(flat, static_cast<double>(rows)))};
}

Value GatherNd(Node& node) {
  const int64_t batch = node.Int("batch_dims", 0);
  const auto [table, indices] = FlattenTuples(node, batch);
  return node.ok() ? GatherRows(table, indices, batch) : table;
}

Value ScatterNd(Node& node) {
  const auto [table, indices] = FlattenTuples(node, 0);
  return Reshape(
      ScatterRows(table, indices, node.input(2), 0, ReadReduction(node)),
      node.input(0).shape());
}

Value TensorScatter(Node& node) {
  const int64_t axis = AxisOf(node.input(0), node.Int("axis"));
  node.Check(axis > 0, "the axis of the sequence is the batch's");
  const Value cache = MoveAxis(node.input(0), axis, 1);
  const Value update = MoveAxis(node.input(1), axis, 1);
  Value positions = Iota(node.builder(), {cache.dim(0), update.dim(1)}, 1);
  if (node.has_input(2)) positions = positions + Unsqueeze(node.input(2), 1);
  if (node.Choice("mode", {"linear", "circular"}) == "circular") {
    positions = positions % static_cast<double>(cache.dim(1));
  }
  return MoveAxis(ScatterRows(cache, positions, update, 1), 1, axis);
}

Value ReverseSequence(Node& node) {
  const int64_t batch_axis = node.Int("batch_axis");
  const int64_t time_axis = node.Int("time_axis");
  node.Check((batch_axis == 0 && time_axis == 1) ||
                 (batch_axis == 1 && time_axis == 0),
             "one of batch_axis and time_axis must be 0, and the other 1");
  const Value x = MoveAxis(node.input(0), batch_axis, 0);
  const Value lengths = Reshape(node.input(1), {x.dim(0), 1});
  const Value time = Iota(node.builder(), {x.dim(0), x.dim(1)}, 1);
  const Value sources = Select(Less(time, lengths), lengths - 1 - time, time);
  return MoveAxis(GatherRows(x, sources, 1), 0, batch_axis);
}

constexpr auto kOps = std::to_array<OpEntry>({
    {"Gather", Gather, "A view, for evenly spaced constant indices."},
    {"GatherElements", GatherElements},
    {"GatherND", GatherNd},
    {"ReverseSequence", ReverseSequence},
    {"Scatter", ScatterElements},
    {"ScatterElements", ScatterElements},
    {"ScatterND", ScatterNd},
    {"TensorScatter", TensorScatter},
});

}  // namespace

OpEntries IndexingOps() { return kOps; }

}  // namespace tilewright::importer
