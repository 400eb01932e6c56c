// Pools: padding with a value that changes nothing, then a windowed reduction.

#include <algorithm>
#include <array>
#include <vector>

#include "importer/ops/families.h"
#include "importer/ops/formulas.h"
#include "importer/ops/windows.h"
#include "support/arithmetic.h"

namespace tilewright::importer {
namespace {

class Pool {
 public:
  explicit Pool(Node& node) : field_(SubShape(node.input(0), 2)) {
    node.CheckRank(node.input(0), "the input", 3);
    axes_ = ReadWindow(node, field_, node.Ints("kernel_shape"));
    const bool ceil = node.Flag("ceil_mode") && ReadAutoPad(node) == "NOTSET";
    if (!node.ok()) axes_.clear();
    padded_ = axes_;
    for (size_t i = 0; ceil && i < axes_.size(); ++i) {
      WindowAxis& axis = padded_[i];
      // A last, partial window counts unless it starts in the end padding.
      axis.high += axis.stride - 1;
      int64_t count = axis.Count(field_[i]);
      if ((count - 1) * axis.stride >= field_[i] + axis.low) --count;
      axis.high =
          (count - 1) * axis.stride + axis.span() - field_[i] - axis.low;
    }
  }

  Value Apply(Fn fn, Value x) const {
    op::Window window{fn, {1, 1}, {1, 1}, {1, 1}};
    for (const WindowAxis& axis : axes_) {
      window.sizes.push_back(axis.size);
      window.strides.push_back(axis.stride);
      window.dilations.push_back(axis.dilation);
    }
    return x.builder().Add(window, {Padded(x, IdentityOf(fn, x.dtype()))});
  }

  // The elements of each window, along a new first axis.
  Value Unfold(Value x, Scalar padding) const {
    x = Unsqueeze(Padded(x, padding), 0);
    for (int i = 0; i < std::ssize(padded_); ++i) {
      const WindowAxis& axis = padded_[i];
      Values taps;
      for (int64_t tap = 0; tap < axis.size; ++tap) {
        taps.push_back(Slice(x, 3 + i, tap * axis.dilation,
                             axis.Count(field_[i]), axis.stride));
      }
      x = Concat(taps, 0);
    }
    return x;
  }

  // How many elements each window of `sums` averages.
  Value Divisor(Value sums, bool count_padding) const {
    Value divisor = Like(sums, 1);
    for (int i = 0; i < std::ssize(axes_); ++i) {
      const WindowAxis& axis = axes_[i];
      const int64_t begin = count_padding ? 0 : axis.low;
      const int64_t end =
          axis.low + field_[i] + (count_padding ? axis.high : 0);
      divisor =
          divisor * AlignAt(TapsWithin(sums, sums.dim(2 + i), axis, begin, end),
                            2 + i, sums.rank());
    }
    return divisor;
  }

 private:
  static int64_t TapsBefore(const WindowAxis& axis, int64_t offset) {
    return std::clamp<int64_t>((offset + axis.dilation - 1) / axis.dilation, 0,
                               axis.size);
  }

  // How many taps of each window lie from `begin` to `end` of the padded axis.
  // Only windows at the edges lose any, so only they need a table.
  static Value TapsWithin(Value like, int64_t windows, const WindowAxis& axis,
                          int64_t begin, int64_t end) {
    const int64_t first = std::min(CeilDiv(begin, axis.stride), windows);
    const int64_t last = std::clamp(
        (end - axis.span() + axis.stride) / axis.stride, first, windows);
    auto edge = [&](int64_t from, int64_t to) {
      std::vector<double> counts;
      for (int64_t at = from; at < to; ++at) {
        const int64_t start = at * axis.stride;
        counts.push_back(static_cast<double>(TapsBefore(axis, end - start) -
                                             TapsBefore(axis, begin - start)));
      }
      return Vector(like.builder(), like.dtype(), counts);
    };
    const Value whole = Like(like, static_cast<double>(axis.size));
    if (last - first == windows) return Reshape(whole, {1});
    return Concat({edge(0, first), BroadcastTo(whole, {last - first}),
                   edge(last, windows)},
                  0);
  }

  Value Padded(Value x, Scalar value) const {
    Dims low = {0, 0};
    Dims high = {0, 0};
    for (const WindowAxis& axis : padded_) {
      low.push_back(axis.low);
      high.push_back(axis.high);
    }
    return Pad(x, low, high, value);
  }

  Dims field_;
  WindowAxes axes_;
  WindowAxes padded_;  // With the padding that ceil_mode adds.
};

Value AveragePool(Node& node) {
  const Value x = node.input(0);
  const Pool pool(node);
  const Value sums = pool.Apply(Fn::kAdd, Widen(x));
  if (!node.ok()) return x;
  return Cast(sums / pool.Divisor(sums, node.Flag("count_include_pad")),
              x.dtype());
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
  const Pool pool(node);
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
  const Scalar zero{x.dtype()};
  const Value y =
      Reshape(ScatterRows(Full(node.builder(), zero, {Product(shape)}),
                          node.input(1), x, 0),
              shape);
  if (!node.has_input(2)) return y;
  Dims growth = node.KnownInts(2);
  if (!node.Check(growth.size() == shape.size() && CheckShape(growth).ok(),
                  "cannot grow ", y.type(), " to ", ToString(growth))) {
    return y;
  }
  for (size_t i = 0; i < shape.size(); ++i) growth[i] -= shape[i];
  return Pad(y, Dims(shape.size()), growth, zero);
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
                             : Pool(node).Apply(Fn::kAdd, powers);
  return Cast(Pow(sums, 1 / p), x.dtype());
}

constexpr auto kOps = std::to_array<OpEntry>({
    {"AveragePool", AveragePool},
    {"GlobalAveragePool", GlobalAveragePool},
    {"GlobalLpPool", LpPool<true>},
    {"GlobalMaxPool", GlobalMaxPool},
    {"LpPool", LpPool<false>},
    {"MaxPool", MaxPool},
    {"MaxUnpool", MaxUnpool},
});

}  // namespace

OpEntries PoolingOps() { return kOps; }

}  // namespace tilewright::importer
