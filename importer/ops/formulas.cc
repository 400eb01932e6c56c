#include "importer/ops/formulas.h"

#include <algorithm>
#include <set>

namespace tilewright::importer {
namespace {

Value AsTable(Value x, int64_t batch) {
  return Reshape(x, {Product(SubShape(x, 0, batch)), x.dim(batch),
                     Product(SubShape(x, batch + 1))});
}

Value AsIndices(Value indices, int64_t batch) {
  if (!IsInteger(indices.dtype())) {
    return indices.builder().Fail(
        Invalid("the indices are ", indices.dtype(), ", not integers"));
  }
  return Flatten(Cast(indices, DType::kI64), batch);
}

}  // namespace

Value Widen(Value x) {
  return IsFloat(x.dtype()) && BitsOf(x.dtype()) < 32 ? Cast(x, DType::kF32)
                                                      : x;
}

Value Vector(Builder& builder, DType type, absl::Span<const double> values) {
  return builder.Constant(
      Tensor::FromDoubles({type, {std::ssize(values)}}, values));
}

Value Filled(Builder& builder, DType type, double value, const Dims& shape) {
  return Full(builder, Scalar::FromDouble(type, value), shape);
}

Dims SubShape(Value x, int64_t begin, int64_t end) {
  const Dims shape = x.shape();
  end = std::clamp<int64_t>(end, 0, x.rank());
  return {shape.begin() + std::clamp<int64_t>(begin, 0, end),
          shape.begin() + end};
}

Value AlignAt(Value x, int64_t axis, int64_t rank) {
  if (axis + x.rank() > rank) {
    return x.builder().Fail(Invalid(x.type(), " does not fit at axis ", axis,
                                    " of a tensor of rank ", rank));
  }
  return Reshape(
      x, Join({Dims(axis, 1), x.shape(), Dims(rank - axis - x.rank(), 1)}));
}

Value Flatten(Value x, int64_t axis) {
  return Reshape(x,
                 {Product(SubShape(x, 0, axis)), Product(SubShape(x, axis))});
}

Value PadAxis(Value x, int64_t axis, int64_t low, int64_t high, Scalar value) {
  axis = AxisOf(x, axis);
  if (!x.builder().ok()) return x;
  Dims lows(x.rank());
  Dims highs(x.rank());
  lows[axis] = low;
  highs[axis] = high;
  return Pad(x, lows, highs, value);
}

Value Repeat(Value x, int64_t axis, int64_t times) {
  if (times == 1) return x;
  const Dims before = SubShape(x, 0, axis);
  const Dims after = SubShape(x, axis + 1);
  const Dims runs = {x.dim(axis), times};
  return Reshape(
      BroadcastTo(Unsqueeze(x, axis + 1), Join({before, runs, after})),
      Join({before, {Product(runs)}, after}));
}

Dims AxesOrAll(const Node& node, Value x, DimSpan axes) {
  if (axes.empty()) return Range(0, x.rank());
  Dims resolved;
  for (const int64_t axis : axes) resolved.push_back(AxisOf(x, axis));
  node.Check(std::set(resolved.begin(), resolved.end()).size() == axes.size(),
             "the axes ", ToString(axes), " name one axis twice");
  return resolved;
}

Value Combine(Fn fn, const Values& operands) {
  Value result = operands.front();
  for (size_t i = 1; i < operands.size(); ++i) {
    result = Apply(fn, {result, operands[i]});
  }
  return result;
}

Value Clamp(Value x, double low, double high) { return Min(Max(x, low), high); }

Value IsNan(Value x) { return Not(Equal(x, x)); }

Value Sigmoid(Value x) { return Apply(Fn::kSigmoid, {x}); }

Value Tanh(Value x) { return Apply(Fn::kTanh, {x}); }

Value Softplus(Value x) {
  return Max(x, 0) + Apply(Fn::kLog1p, {Exp(-Abs(x))});
}

Value Softsign(Value x) { return x / (1 + Abs(x)); }

Value LeakyRelu(Value x, double alpha) {
  // At zero, the gradient is then alpha, as in PyTorch.
  return Select(LessEqual(x, 0), x * alpha, x);
}

Value ThresholdedRelu(Value x, double alpha) {
  return Select(Less(alpha, x), x, Like(x, 0));
}

Value Elu(Value x, double alpha) {
  return Select(Less(x, 0), alpha * Apply(Fn::kExpm1, {x}), x);
}

Value HardSigmoid(Value x, double alpha, double beta) {
  return Clamp(x * alpha + beta, 0, 1);
}

Value SaturatingCast(Value x, DType to) {
  return Cast(Clamp(Widen(x), Scalar::Lowest(to).ToDouble(),
                    Scalar::Highest(to).ToDouble()),
              to);
}

Value ArgExtreme(Fn fn, Value x, int64_t axis, bool last) {
  const Value position = Iota(x.builder(), x.shape(), AxisOf(x, axis));
  Value hit = Equal(x, Reduce(fn, x, {axis}));
  if (IsFloat(x.dtype())) hit = hit | IsNan(x);
  const Value miss =
      Like(position, last ? -1 : static_cast<double>(x.dim(axis)));
  return Reduce(last ? Fn::kMax : Fn::kMin, Select(hit, position, miss),
                {axis});
}

Value TakeKnown(Value x, DimSpan positions, int64_t axis) {
  if (positions.empty()) return Slice(x, axis, 0, 0);
  const int64_t count = std::ssize(positions);
  int64_t run = 1;
  while (run < count && positions[run] == positions[0]) ++run;
  const int64_t step = run < count ? positions[run] - positions[0] : 1;
  bool even = count % run == 0;
  for (int64_t i = 0; even && i < count; ++i) {
    even = positions[i] == positions[0] + i / run * step;
  }
  if (!even) return Take(x, Int64s(x.builder(), positions), axis);
  const Value slice =
      Slice(x, axis, std::min(positions.front(), positions.back()), count / run,
            std::abs(step));
  return Repeat(step < 0 ? Reverse(slice, {axis}) : slice, axis, run);
}

Value GatherRows(Value x, Value indices, int64_t batch) {
  return Reshape(x.builder().Add(op::Gather(), {AsTable(x, batch),
                                                AsIndices(indices, batch)}),
                 Join({indices.shape(), SubShape(x, batch + 1)}));
}

Value ScatterRows(Value x, Value indices, Value updates, int64_t batch,
                  std::optional<Fn> fn) {
  const Dims expected = Join({indices.shape(), SubShape(x, batch + 1)});
  if (updates.shape() != expected) {
    return x.builder().Fail(Invalid("the updates are ", updates.type(),
                                    ", but the indices need the shape ",
                                    ToString(expected)));
  }
  const Value table = AsTable(x, batch);
  const Value rows = AsIndices(indices, batch);
  return Reshape(
      x.builder().Add(
          op::Scatter{fn},
          {table, rows,
           Reshape(updates, Join({rows.shape(), SubShape(table, 2)}))}),
      x.shape());
}

}  // namespace tilewright::importer
