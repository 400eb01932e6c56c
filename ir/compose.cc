#include "ir/compose.h"

#include <algorithm>

namespace tilewright {
namespace {

Dims SortedAxes(Value x, DimSpan axes) {
  Dims sorted;
  for (const int64_t axis : axes) sorted.push_back(AxisOf(x, axis));
  std::ranges::sort(sorted);
  return sorted;
}

Value WithRank(Value x, size_t rank) {
  const Dims shape = x.shape();
  return Reshape(x,
                 Join({Dims(rank - std::min(rank, shape.size()), 1), shape}));
}

Value Elementwise(Fn fn, absl::Span<const Value> operands, DType to) {
  Builder& builder = operands.front().builder();
  Dims shape;
  std::vector<DType> dtypes;
  for (const Value& operand : operands) {
    const std::optional<Dims> joint = BroadcastShapes(shape, operand.shape());
    if (!joint) {
      return builder.Fail(Invalid("the shapes ", ToString(shape), " and ",
                                  ToString(operand.shape()),
                                  " do not broadcast"));
    }
    shape = *joint;
    dtypes.push_back(operand.dtype());
  }
  const absl::StatusOr<DType> result = ResultOf(fn, dtypes, to);
  if (!result.ok()) return builder.Fail(result.status());
  Expr expr;
  Instruction instruction{fn, *result};
  Values args;
  for (int i = 0; i < std::ssize(operands); ++i) {
    instruction.operands[i] = expr.Arg(i, dtypes[i]);
    args.push_back(BroadcastTo(operands[i], shape));
  }
  expr.Add(instruction);
  return builder.Add(op::Map{std::move(expr)}, args);
}

}  // namespace

Value Full(Builder& builder, Scalar value, Dims shape) {
  const Value one = WithRank(builder.Constant(Tensor(value)), shape.size());
  if (one.shape() == shape) return one;
  return builder.Add(op::Broadcast{std::move(shape)}, {one});
}

Value Like(Value like, double value) {
  return Full(like.builder(), Scalar::FromDouble(like.dtype(), value));
}

Value Int64s(Builder& builder, absl::Span<const int64_t> values) {
  return builder.Constant(
      Tensor::FromInts({DType::kI64, {std::ssize(values)}}, values));
}

Value Iota(Builder& builder, const Dims& shape, int64_t axis) {
  if (axis < 0) axis += std::ssize(shape);
  if (const absl::Status status = CheckAxes({axis}, shape); !status.ok()) {
    return builder.Fail(status);
  }
  Dims line(shape.size(), 1);
  line[axis] = shape[axis];
  return BroadcastTo(Reshape(builder.Add(op::Iota{shape[axis]}), line), shape);
}

int64_t AxisOf(Value x, int64_t axis) {
  x.dim(axis);  // Checks the range.
  if (!x.builder().ok()) return 0;
  return axis < 0 ? axis + x.rank() : axis;
}

Value Reshape(Value x, Dims shape) {
  if (shape == x.shape()) return x;
  return x.builder().Add(op::Reshape{std::move(shape)}, {x});
}

Value Transpose(Value x, const Dims& sources) {
  if (sources == Range(0, x.rank())) return x;
  const absl::StatusOr<Permutation> from = Permutation::ComesFrom(sources);
  if (!from.ok()) return x.builder().Fail(from.status());
  return x.builder().Add(op::Permute{*from}, {x});
}

Value MoveAxis(Value x, int64_t from, int64_t to) {
  from = AxisOf(x, from);
  to = AxisOf(x, to);
  if (!x.builder().ok()) return x;
  Dims sources = Range(0, x.rank());
  sources.erase(sources.begin() + from);
  sources.insert(sources.begin() + to, from);
  return Transpose(x, sources);
}

Value BroadcastTo(Value x, const Dims& shape) {
  x = WithRank(x, shape.size());
  return shape == x.shape() ? x : x.builder().Add(op::Broadcast{shape}, {x});
}

Value Unsqueeze(Value x, int64_t axis) {
  Dims shape = x.shape();
  const int rank = x.rank() + 1;
  if (axis < -rank || axis >= rank) {
    return x.builder().Fail(
        Invalid("axis ", axis, " is out of range for rank ", rank));
  }
  shape.insert(shape.begin() + (axis < 0 ? axis + rank : axis), 1);
  return Reshape(x, shape);
}

Value Squeeze(Value x, DimSpan axes) {
  const Dims removed = SortedAxes(x, axes);
  Dims shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!std::ranges::binary_search(removed, axis)) {
      shape.push_back(x.dim(axis));
    } else if (x.dim(axis) != 1) {
      return x.builder().Fail(
          Invalid("axis ", axis, " of ", x.type(), " is not of size 1"));
    }
  }
  return Reshape(x, shape);
}

Value Slice(Value x, int64_t axis, int64_t start, int64_t size, int64_t step) {
  axis = AxisOf(x, axis);
  if (!x.builder().ok()) return x;
  const op::Slice whole = SliceOf(Box{Dims(x.rank()), x.shape()});
  op::Slice slice = whole;
  slice.starts[axis] = start;
  slice.sizes[axis] = size;
  slice.steps[axis] = size > 1 ? step : 1;
  return slice == whole ? x : x.builder().Add(slice, {x});
}

Value Reverse(Value x, DimSpan axes) {
  if (axes.empty()) return x;
  return x.builder().Add(op::Reverse{SortedAxes(x, axes)}, {x});
}

Value Pad(Value x, Dims low, Dims high, Scalar value) {
  const Dims zeros(x.rank());
  // Lists of the wrong length go on to the op, which names them.
  if (low.size() == zeros.size() && high.size() == zeros.size()) {
    for (int axis = 0; axis < std::ssize(zeros); ++axis) {
      const int64_t front = -std::clamp<int64_t>(low[axis], -kMaxElements, 0);
      const int64_t back = -std::clamp<int64_t>(high[axis], -kMaxElements, 0);
      x = Slice(x, axis, front, x.dim(axis) - front - back);
      low[axis] += front;
      high[axis] += back;
    }
  }
  if (low == zeros && high == zeros) return x;
  return x.builder().Add(op::Pad{std::move(low), std::move(high), zeros, value},
                         {x});
}

Value Concat(absl::Span<const Value> parts, int64_t axis) {
  Builder& builder = parts.front().builder();
  std::vector<Dims> shapes;
  for (const Value& part : parts) shapes.push_back(part.shape());
  const auto tiling = Tiling::AlongAxis(shapes, AxisOf(parts.front(), axis));
  if (!tiling.ok()) return builder.Fail(tiling.status());
  return parts.size() == 1 ? parts[0] : builder.Add(op::Concat{*tiling}, parts);
}

Values Split(Value x, int64_t axis, DimSpan sizes) {
  Builder& builder = x.builder();
  axis = AxisOf(x, axis);
  std::vector<Dims> shapes(sizes.size(), x.shape());
  for (size_t i = 0; builder.ok() && i < sizes.size(); ++i) {
    shapes[i][axis] = sizes[i];
  }
  const auto tiling = Tiling::AlongAxis(shapes, axis);
  if (!tiling.ok() || tiling->shape() != x.shape()) {
    builder.Fail(Invalid("cannot split axis ", axis, " of ", x.type(), " into ",
                         ToString(sizes)));
  }
  const Values parts =
      builder.ok() ? builder.AddMulti(op::Split{*tiling}, {x}) : Values();
  return builder.ok() ? parts : Values(sizes.size(), x);
}

Value ConcatWindows(absl::Span<const Value> parts, Dims shape,
                    absl::Span<const Dims> origins) {
  Builder& builder = parts.front().builder();
  if (origins.size() != parts.size()) {
    return builder.Fail(Invalid("there are ", parts.size(), " parts, but ",
                                origins.size(), " origins"));
  }
  std::vector<Box> windows;
  windows.reserve(parts.size());
  for (size_t i = 0; i < parts.size(); ++i)
    windows.push_back({origins[i], parts[i].shape()});
  const auto tiling = Tiling::Create(std::move(shape), std::move(windows));
  return tiling.ok() ? builder.Add(op::Concat{*tiling}, parts)
                     : builder.Fail(tiling.status());
}

Values SplitWindows(Value x, std::vector<Box> windows) {
  Builder& builder = x.builder();
  const size_t count = windows.size();
  const auto tiling = Tiling::Create(x.shape(), std::move(windows));
  if (!tiling.ok()) builder.Fail(tiling.status());
  const Values parts =
      builder.ok() ? builder.AddMulti(op::Split{*tiling}, {x}) : Values();
  return builder.ok() ? parts : Values(count, x);
}

Value Apply(Fn fn, absl::Span<const Value> operands) {
  return Elementwise(fn, operands, operands.front().dtype());
}

Value Cast(Value x, DType to) {
  return x.dtype() == to ? x : Elementwise(Fn::kCast, {x}, to);
}

Value Bitcast(Value x, DType to) {
  return x.dtype() == to ? x : Elementwise(Fn::kBitcast, {x}, to);
}

Value StochasticCast(Value x, DType to, Value key) {
  return Elementwise(Fn::kStochasticCast, {x, key}, to);
}

Value Reduce(Fn fn, Value x, DimSpan axes) {
  if (axes.empty()) return x;
  return x.builder().Add(op::Reduce{fn, SortedAxes(x, axes)}, {x});
}

Value Mean(Value x, DimSpan axes) {
  double count = 1;
  for (const int64_t axis : axes) count *= static_cast<double>(x.dim(axis));
  // Neither the sum nor the count need fit a narrow type.
  DType wide = x.dtype();
  if (IsFloat(wide)) {
    wide = WideType(wide);
  } else if (BitsOf(wide) < 64) {
    wide = DType::kI64;
  }
  return Cast(Reduce(Fn::kAdd, Cast(x, wide), axes) / count, x.dtype());
}

Value Matmul(Value a, Value b) {
  Builder& builder = a.builder();
  if (a.rank() == 1 && b.rank() > 0) {
    return Squeeze(Matmul(Unsqueeze(a, 0), b), {b.rank() == 1 ? -1 : -2});
  }
  if (b.rank() == 1 && a.rank() > 0) {
    return Squeeze(Matmul(a, Unsqueeze(b, 1)), {-1});
  }
  const Dims a_shape = a.shape();
  const Dims b_shape = b.shape();
  std::optional<Dims> batch;
  if (a.rank() >= 2 && b.rank() >= 2 && a.dim(-1) == b.dim(-2)) {
    batch = BroadcastShapes(DimSpan(a_shape).first(a.rank() - 2),
                            DimSpan(b_shape).first(b.rank() - 2));
  }
  if (!batch) {
    return builder.Fail(
        Invalid("cannot multiply ", a.type(), " by ", b.type()));
  }
  const int64_t m = a.dim(-2);
  const int64_t k = a.dim(-1);
  const int64_t n = b.dim(-1);
  const int64_t groups = Product(*batch);
  if (Product(DimSpan(b_shape).first(b.rank() - 2)) == 1) {
    // One right operand serves every group, so the groups are just more rows.
    a = Reshape(a, {1, groups * m, k});
    b = Reshape(b, {1, k, n});
  } else {
    a = Reshape(BroadcastTo(a, Join({*batch, {m, k}})), {groups, m, k});
    b = Reshape(BroadcastTo(b, Join({*batch, {k, n}})), {groups, k, n});
  }
  return Reshape(builder.Add(op::Matmul(), {a, b}), Join({*batch, {m, n}}));
}

Value Take(Value x, Value indices, int64_t axis) {
  Builder& builder = x.builder();
  axis = AxisOf(x, axis);
  if (!IsInteger(indices.dtype())) {
    builder.Fail(
        Invalid("the indices are ", indices.dtype(), ", not integers"));
  }
  if (!builder.ok()) return x;
  const Value table = MoveAxis(x, axis, 0);
  const Dims table_shape = table.shape();
  const DimSpan row = DimSpan(table_shape).subspan(1);
  const Value rows = builder.Add(
      op::Gather(),
      {Reshape(table, {1, x.dim(axis), Product(row)}),
       Reshape(Cast(indices, DType::kI64), {1, indices.elements()})});
  const Value taken =
      MoveAxis(Reshape(rows, Join({{indices.elements()}, row})), 0, axis);
  return Reshape(taken,
                 Join({row.first(axis), indices.shape(), row.subspan(axis)}));
}

}  // namespace tilewright
