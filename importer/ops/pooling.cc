// Pools.

#include <algorithm>
#include <array>

#include "importer/ops/families.h"
#include "importer/ops/formulas.h"
#include "importer/ops/pool.h"
#include "importer/ops/windows.h"

namespace tilewright::importer {
namespace {

Value AveragePool(Node& node) {
  return Pool(node, node.input(0)).Average(node);
}

// Each element's position in its flattened plane, as [1, 1, field...].
Value PlanePositions(Builder& builder, Dims field, bool column_major) {
  const Value flat = Iota(builder, {Product(field)}, 0);
  if (!column_major) return Reshape(flat, Join({{1, 1}, field}));
  Dims order = Range(0, std::ssize(field) + 2);
  std::ranges::reverse(field);
  std::reverse(order.begin() + 2, order.end());
  return Transpose(Reshape(flat, Join({{1, 1}, field})), order);
}

Values MaxPool(Node& node) {
  const Value x = node.input(0);
  const Pool pool(node, x);
  const bool column_major = node.Flag("storage_order");
  const Value y = pool.Apply(Fn::kMax, x);
  if (!node.wants(1) || !node.ok()) return {y};
  for (const int64_t size : node.Ints("kernel_shape")) {
    if (size <= kMaxTaps) continue;
    return {node.Refuse(absl::StrCat("its kernel has an axis of ", size,
                                     ", but with indices the limit is ",
                                     kMaxTaps))};
  }
  // There is a candidate for every tap, so they are kept narrow, and all planes
  // share their positions.
  Builder& builder = node.builder();
  const Dims field = SubShape(x, 2);
  const int64_t plane = Product(field);
  const DType type =
      plane < Scalar::Highest(DType::kI32).ToInt() ? DType::kI32 : DType::kI64;
  const Scalar none = Scalar::Highest(type);
  const Value taps = pool.Unfold(x, IdentityOf(Fn::kMax, x.dtype()));
  const Value positions = Cast(PlanePositions(builder, field, false), type);
  const Value candidates =
      Select(Equal(taps, y) | IsNan(taps), pool.Unfold(positions, none),
             Full(builder, none));
  Value first = Squeeze(Reduce(Fn::kMin, candidates, {0}), {0});
  if (column_major) {
    first =
        Take(Reshape(PlanePositions(builder, field, true), {plane}), first, 0);
  }
  const Value planes =
      Reshape(Iota(builder, {x.dim(0) * x.dim(1)}, 0), SubShape(x, 0, 2));
  return {y, Cast(first, DType::kI64) +
                 AlignAt(planes * static_cast<double>(plane), 0, x.rank())};
}

Value MaxUnpool(Node& node) {
  const Value x = node.input(0);
  const WindowAxes axes =
      ReadWindow(node, SubShape(x, 2), node.Ints("kernel_shape"));
  Dims shape = SubShape(x, 0, 2);
  for (int i = 0; i < std::ssize(axes); ++i) {
    shape.push_back((x.dim(2 + i) - 1) * axes[i].stride + axes[i].size -
                    axes[i].low - axes[i].high);
  }
  Dims whole = node.has_input(2) ? node.KnownInts(2) : shape;
  if (!node.Check(whole.size() == shape.size() && CheckShape(whole).ok(),
                  "cannot unpool ", x.type(), " to ", ToString(whole))) {
    return x;
  }
  // To ONNX, the indices are of the smallest image, which is then padded.
  if (!node.source().follows_onnx) shape = whole;
  const Scalar zero{x.dtype()};
  const Value y =
      Reshape(ScatterRows(Full(node.builder(), zero, {Product(shape)}),
                          node.input(1), x, 0),
              shape);
  for (size_t i = 0; i < shape.size(); ++i) whole[i] -= shape[i];
  return Pad(y, Dims(shape.size()), whole, zero);
}

Dims SpatialAxes(const Node& node) {
  node.CheckRank(node.input(0), "the input", 2);
  return Range(2, node.input(0).rank());
}

Value GlobalAveragePool(Node& node) {
  return Mean(node.input(0), SpatialAxes(node));
}

Value GlobalMaxPool(Node& node) {
  return Reduce(Fn::kMax, node.input(0), SpatialAxes(node));
}

template <bool kGlobal>
Value LpPool(Node& node) {
  const Value x = node.input(0);
  const auto p = static_cast<double>(node.Int("p"));
  const Value powers = Pow(Abs(Widen(x)), p);
  const Value sums = kGlobal ? Reduce(Fn::kAdd, powers, SpatialAxes(node))
                             : Pool(node, x).Apply(Fn::kAdd, powers);
  return Cast(Pow(sums, 1 / p), x.dtype());
}

constexpr auto kOps = std::to_array<OpEntry>({
    {"AveragePool", AveragePool},
    {"GlobalAveragePool", GlobalAveragePool},
    {"GlobalLpPool", LpPool<true>},
    {"GlobalMaxPool", GlobalMaxPool},
    {"LpPool", LpPool<false>},
    {"MaxPool", MaxPool},
    {"MaxUnpool", MaxUnpool,
     "See [where ONNX differs](models.md#where-onnx-differs)."},
});

}  // namespace

OpEntries PoolingOps() { return kOps; }

}  // namespace tilewright::importer
