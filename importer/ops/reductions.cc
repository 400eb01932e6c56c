// Reductions, running reductions and sorting.

#include <array>
#include <cmath>

#include "importer/ops/families.h"
#include "importer/ops/formulas.h"

namespace tilewright::importer {
namespace {

template <Value (*kFormula)(Value, DimSpan)>
Value Reduction(Node& node) {
  const Value x = node.input(0);
  Dims axes = node.IntsOrInput("axes", 1);
  if (!node.Flag("noop_with_empty_axes") || !axes.empty()) {
    axes = AxesOrAll(node, x, axes);
  }
  const Value y = Cast(kFormula(x, axes), x.dtype());
  return node.Flag("keepdims") ? y : Squeeze(y, axes);
}

template <Fn kFn>
Value Plain(Value x, DimSpan axes) {
  return Reduce(kFn, x, axes);
}

Value Real(Value x) {
  return IsFloat(x.dtype()) ? Widen(x) : Cast(x, DType::kF64);
}

Value L1(Value x, DimSpan axes) { return Reduce(Fn::kAdd, Abs(x), axes); }

Value SumSquare(Value x, DimSpan axes) {
  x = Widen(x);
  return Reduce(Fn::kAdd, x * x, axes);
}

Value L2(Value x, DimSpan axes) { return Sqrt(SumSquare(Real(x), axes)); }

Value LogSum(Value x, DimSpan axes) {
  return Log(Reduce(Fn::kAdd, Real(x), axes));
}

Value LogSumExp(Value x, DimSpan axes) {
  x = Real(x);
  const Value peak = Reduce(Fn::kMax, x, axes);
  // Taking an infinite peak off would give NaN.
  const Value shift = Select(Less(Abs(peak), INFINITY), peak, Like(x, 0));
  return LogSum(Exp(x - shift), axes) + shift;
}

template <Fn kFn>
Value Arg(Node& node) {
  const Value x = node.input(0);
  const int64_t axis = node.Int("axis");
  node.Check(x.dim(axis) > 0, "axis ", axis, " of ", x.type(), " is empty");
  const Value y = ArgExtreme(kFn, x, axis, node.Flag("select_last_index"));
  return node.Flag("keepdims") ? y : Squeeze(y, {axis});
}

template <Fn kFn>
Value Cumulative(Node& node) {
  Value x = node.input(0);
  const int64_t axis = AxisOf(x, node.KnownInt(1));
  const Dims reversed = node.Flag("reverse") ? Dims{axis} : Dims();
  x = Reverse(x, reversed);
  if (node.Flag("exclusive") && x.dim(axis) > 0) {
    x = PadAxis(x, axis, 1, -1, IdentityOf(kFn, x.dtype()));
  }
  return Reverse(node.builder().Add(op::Scan{kFn, axis}, {x}), reversed);
}

Values TopK(Node& node) {
  const Value x = node.input(0);
  const int64_t axis = AxisOf(x, node.Int("axis"));
  const int64_t k = node.version() < 10 ? node.Int("k") : node.KnownInt(1);
  node.Check(k >= 0 && k <= x.dim(axis), "k is ", k, ", but axis ", axis,
             " has ", x.dim(axis), " elements");
  node.Ignore({"sorted"});
  Values results =
      node.builder().AddMulti(op::Sort{axis, node.Int("largest", 1) != 0}, {x});
  for (Value& result : results) result = Slice(result, axis, 0, k);
  return results;
}

constexpr auto kOps = std::to_array<OpEntry>({
    {"ArgMax", Arg<Fn::kMax>},
    {"ArgMin", Arg<Fn::kMin>},
    {"CumProd", Cumulative<Fn::kMul>},
    {"CumSum", Cumulative<Fn::kAdd>},
    {"ReduceL1", Reduction<L1>},
    {"ReduceL2", Reduction<L2>},
    {"ReduceLogSum", Reduction<LogSum>},
    {"ReduceLogSumExp", Reduction<LogSumExp>},
    {"ReduceMax", Reduction<Plain<Fn::kMax>>},
    {"ReduceMean", Reduction<Mean>},
    {"ReduceMin", Reduction<Plain<Fn::kMin>>},
    {"ReduceProd", Reduction<Plain<Fn::kMul>>},
    {"ReduceSum", Reduction<Plain<Fn::kAdd>>},
    {"ReduceSumSquare", Reduction<SumSquare>},
    {"TopK", TopK, "Sorts the whole axis."},
});

}  // namespace

OpEntries ReductionOps() { return kOps; }

}  // namespace tilewright::importer
