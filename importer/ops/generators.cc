// Ops that make a tensor from attributes, shapes or a few numbers.

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/numeric/int128.h"
#include "importer/ops/families.h"
#include "importer/ops/formulas.h"

namespace tilewright::importer {
namespace {

Value Constant(Node& node) {
  Builder& builder = node.builder();
  for (const char* name : {"value", "sparse_value"}) {
    if (node.has(name))
      return builder.Constant(
          node.TensorAttribute(name).OrNamed(builder.origin().node));
  }
  if (node.has("value_int")) {
    return Full(builder, Scalar::FromInt(DType::kI64, node.Int("value_int")));
  }
  if (node.has("value_ints")) return Int64s(builder, node.Ints("value_ints"));
  if (node.has("value_float")) {
    return Filled(builder, DType::kF32, node.Float("value_float"));
  }
  if (node.has("value_floats")) {
    return Vector(builder, DType::kF32, node.Floats("value_floats"));
  }
  return node.Refuse("it has no numeric value");
}

Value ConstantOfShape(Node& node) {
  Scalar value;
  if (node.has("value")) {
    const Tensor tensor =
        node.Known(node.builder().Constant(node.TensorAttribute("value")));
    if (node.Check(tensor.elements() == 1, "the value is ", tensor.type(),
                   ", but must have one element")) {
      value = tensor.Get(0);
    }
  }
  // It may stand in for a weight, which options find by its name.
  Builder& builder = node.builder();
  const Dims shape = node.KnownInts(0);
  return BroadcastTo(builder.Constant({Tensor(value), builder.origin().node}),
                     shape);
}

Value Shape(Node& node) {
  const Value x = node.input(0);
  auto resolve = [&](int64_t axis) {
    return axis < 0 ? axis + x.rank() : axis;
  };
  return Int64s(node.builder(), SubShape(x, resolve(node.Int("start", 0)),
                                         resolve(node.Int("end", x.rank()))));
}

Value Size(Node& node) {
  return Full(node.builder(),
              Scalar::FromInt(DType::kI64, node.input(0).elements()));
}

// How many steps lead from the start to the limit, whose distance need not fit
// their own type.
double CountSteps(Scalar start, Scalar limit, Scalar delta) {
  if (IsFloat(start.type) || delta.ToInt() == 0)
    return std::ceil((limit.ToDouble() - start.ToDouble()) / delta.ToDouble());
  const absl::int128 length = absl::int128(limit.ToInt()) - start.ToInt();
  const int64_t step = delta.ToInt();
  return static_cast<double>((length + step + (step > 0 ? -1 : 1)) / step);
}

Value RangeOf(Node& node) {
  node.Ignore({"stash_type"});  // Narrow floats are always computed in f32.
  const Value start = Widen(node.ScalarInput(0));
  const Value delta = Widen(node.ScalarInput(2));
  const Scalar first = node.Known(start).Get(0);
  const Scalar limit = node.Known(node.ScalarInput(1)).Get(0);
  const double count = CountSteps(first, limit, node.Known(delta).Get(0));
  if (!node.Check(count <= kMaxElements && std::isfinite(count),
                  "the range has no end, or is too long")) {
    return start;
  }
  const Value steps =
      Iota(node.builder(), {static_cast<int64_t>(std::max(count, 0.0))}, 0);
  return Cast(start + Cast(steps, start.dtype()) * delta,
              node.input(0).dtype());
}

// For each element of the matrices in `x`, the diagonal that it lies on.
Value Diagonals(Value x) {
  const Dims matrix = {x.dim(-2), x.dim(-1)};
  return Iota(x.builder(), matrix, 1) - Iota(x.builder(), matrix, 0);
}

Value EyeLike(Node& node) {
  const Value x = node.input(0);
  node.CheckRank(x, "the input", 2, 2);
  return Cast(Equal(Diagonals(x), static_cast<double>(node.Int("k"))),
              node.Type("dtype", x.dtype()));
}

Value Trilu(Node& node) {
  const Value x = node.input(0);
  const Value diagonals = Diagonals(x);
  const Value k = node.has_input(1) ? node.ScalarInput(1) : Like(diagonals, 0);
  return Select(
      node.Flag("upper") ? LessEqual(k, diagonals) : LessEqual(diagonals, k), x,
      Like(x, 0));
}

Value OneHot(Node& node) {
  const int64_t depth = node.KnownInt(1);
  const Value values = Reshape(node.input(2), {2});
  const Value indices =
      Unsqueeze(Cast(node.input(0), DType::kI64), node.Int("axis"));
  const Value classes =
      AlignAt(Iota(node.builder(), {depth}, 0),
              AxisOf(indices, node.Int("axis")), indices.rank());
  const Value wrapped =
      Select(Less(indices, 0), indices + static_cast<double>(depth), indices);
  return Select(Equal(wrapped, classes), Slice(values, 0, 1, 1),
                Slice(values, 0, 0, 1));
}

constexpr auto kOps = std::to_array<OpEntry>({
    {"Constant", Constant},
    {"ConstantOfShape", ConstantOfShape},
    {"EyeLike", EyeLike, "", OpKind::kReadsOnlyShapes},
    {"OneHot", OneHot},
    {"Range", RangeOf},
    {"Shape", Shape, "", OpKind::kReadsOnlyShapes},
    {"Size", Size, "", OpKind::kReadsOnlyShapes},
    {"Trilu", Trilu},
});

}  // namespace

OpEntries GeneratorOps() { return kOps; }

}  // namespace tilewright::importer
