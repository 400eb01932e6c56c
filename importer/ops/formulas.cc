#include "importer/ops/formulas.h"

#include <algorithm>
#include <cmath>
#include <numbers>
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

Value Scaled(Value x, double factor) {
  if (factor == 1) return x;
  if (IsFloat(x.dtype())) return Cast(Widen(x) * factor, x.dtype());
  return Cast(Cast(x, DType::kF64) * factor, x.dtype());
}

}  // namespace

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
  // As for LeakyRelu, zero takes the gradient of the negative side.
  return Select(LessEqual(x, 0), alpha * Apply(Fn::kExpm1, {x}), x);
}

Value HardSigmoid(Value x, double alpha, double beta) {
  return Clamp(x * alpha + beta, 0, 1);
}

Value Gelu(Value x, bool by_tanh) {
  const Value odd =
      by_tanh
          ? Tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))
          : Apply(Fn::kErf, {x * (1 / std::numbers::sqrt2)});
  return 0.5 * x * (1 + odd);
}

Value Softmax(Value x, int64_t axis) {
  const Value powers = Exp(x - Reduce(Fn::kMax, x, {axis}));
  return powers / Reduce(Fn::kAdd, powers, {axis});
}

Moments MomentsOf(Value x, DimSpan axes) {
  x = Widen(x);
  const Value mean = Mean(x, axes);
  const Value centred = x - mean;
  return {mean, centred, Mean(centred * centred, axes)};
}

Value InGroups(const Node& node, Value x, int64_t groups) {
  if (!node.Check(groups > 0 && x.dim(1) % groups == 0, groups,
                  " groups do not divide ", x.dim(1), " channels")) {
    return x;
  }
  return Reshape(x,
                 Join({{x.dim(0), groups, x.dim(1) / groups}, SubShape(x, 2)}));
}

Value ScaledMatmul(Value a, Value b, double factor) {
  if (a.dtype() != DType::kF16 || std::abs(factor) >= 1 || factor == 0)
    return Scaled(Matmul(a, b), factor);
  // The operands share the factor's exponent, which rounds nothing.
  const int exponent = std::ilogb(factor);
  const Value left = Scaled(a, std::ldexp(1.0, exponent - exponent / 2));
  const Value right = Scaled(b, std::ldexp(1.0, exponent / 2));
  return Scaled(Matmul(left, right), std::ldexp(factor, -exponent));
}

Value Gemm(Node& node) {
  Value a = node.input(0);
  Value b = node.input(1);
  node.CheckRank(a, "A", 2, 2);
  node.CheckRank(b, "B", 2, 2);
  if (node.Flag("transA")) a = Transpose(a, {1, 0});
  if (node.Flag("transB")) b = Transpose(b, {1, 0});
  const Value y = ScaledMatmul(a, b, node.Float("alpha", 1));
  const double beta = node.Float("beta", 1);
  node.IgnoreInput(2);
  if (!node.has_input(2) || beta == 0) return y;
  return y + BroadcastTo(Scaled(node.input(2), beta), y.shape());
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
  // As in numpy, bools add by "or" and multiply by "and".
  if (x.dtype() == DType::kBool && (fn == Fn::kAdd || fn == Fn::kMul))
    fn = fn == Fn::kAdd ? Fn::kMax : Fn::kMin;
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
