// Quantised ops. Products of integers are exact, in i32.

#include <array>

#include "importer/ops/families.h"
#include "importer/ops/formulas.h"
#include "importer/ops/windows.h"
#include "support/arithmetic.h"

namespace tilewright::importer {
namespace {

// A scale or a zero point of `x`: one for all of it, one for each position
// along `axis`, or one for each block of positions.
Value Parameter(const Node& node, int index, Value x, int64_t axis,
                int64_t block = 0) {
  const Value values = node.input(index);
  if (values.elements() == 1) return Reshape(values, {});
  axis = AxisOf(x, axis);
  Dims expected = {x.dim(axis)};
  if (block > 0 && node.ok()) {
    expected = x.shape();
    expected[axis] = CeilDiv(expected[axis], block);
  }
  node.Check(values.shape() == expected, "input ", index, " is ", values.type(),
             ", but must have one element or the shape ", ToString(expected));
  if (block <= 0) return AlignAt(values, axis, x.rank());
  return Slice(Repeat(values, axis, block), axis, 0, x.dim(axis));
}

// The same, by the attributes of QuantizeLinear and DequantizeLinear.
Value LinearParameter(Node& node, int index) {
  return Parameter(node, index, node.input(0), node.Int("axis", 1),
                   node.Int("block_size", 0));
}

Value RoundTo(Value scaled, Value zero_point) {
  return SaturatingCast(
      Apply(Fn::kRound, {scaled}) + Cast(zero_point, scaled.dtype()),
      zero_point.dtype());
}

Value QuantizeLinear(Node& node) {
  const Value scale = LinearParameter(node, 1);
  const DType precision = node.Type(
      "precision", BitsOf(scale.dtype()) == 16 ? scale.dtype() : DType::kF32);
  const Value scaled =
      Widen(Cast(node.input(0), precision) / Cast(scale, precision));
  const DType to = node.Type(
      "output_dtype", node.has_input(2) ? node.input(2).dtype() : DType::kU8);
  const Value zero_point = node.has_input(2) ? LinearParameter(node, 2)
                                             : Filled(node.builder(), to, 0);
  node.Check(zero_point.dtype() == to, "output_dtype is ", to,
             ", but the zero point is ", zero_point.dtype());
  const bool saturate = node.Int("saturate", 1) != 0;
  if (!IsFloat(to)) return RoundTo(scaled, zero_point);
  const Value shifted = scaled + Cast(zero_point, scaled.dtype());
  return saturate ? SaturatingCast(shifted, to) : Cast(shifted, to);
}

Value DequantizeLinear(Node& node) {
  const Value scale = LinearParameter(node, 1);
  Value x = Cast(node.input(0), DType::kF32);
  if (node.has_input(2)) x = x - Cast(LinearParameter(node, 2), DType::kF32);
  return Cast(x * Cast(scale, DType::kF32),
              node.Type("output_dtype", scale.dtype()));
}

// Input `index` less its zero point, if it has one, in i32.
Value Centred(const Node& node, int index, int zero_point, int64_t axis) {
  const Value x = Cast(node.input(index), DType::kI32);
  if (!node.has_input(zero_point)) return x;
  // A batch of matrices may have a batch of zero points.
  const Value zero = node.input(zero_point).rank() > 1
                         ? node.input(zero_point)
                         : Parameter(node, zero_point, x, axis);
  return x - Cast(zero, DType::kI32);
}

Value MatMulInteger(Node& node) {
  const Value a = Centred(node, 0, 2, -2);
  return Matmul(a, Centred(node, 1, 3, -1));
}

Value ConvInteger(Node& node) {
  const Value x = Centred(node, 0, 2, 1);
  return Convolve(node, x, Centred(node, 1, 3, 0));
}

// Scales the sums of a QLinear op, whose two operands' scales lie along the
// given axes of the sums.
Value Requantize(const Node& node, Value sums, int64_t left_axis,
                 int64_t right_axis) {
  auto scale = [&](int index, int64_t axis) {
    const Value values = node.input(index);
    return Widen(values.rank() > 1 ? values
                                   : Parameter(node, index, sums, axis));
  };
  const Value left = scale(1, left_axis);
  const Value right = scale(4, right_axis);
  const Value factor = left * right / Widen(node.ScalarInput(6));
  return RoundTo(Cast(sums, factor.dtype()) * factor, node.ScalarInput(7));
}

Value QLinearMatMul(Node& node) {
  const Value a = Centred(node, 0, 2, -2);
  return Requantize(node, Matmul(a, Centred(node, 3, 5, -1)), -2, -1);
}

Value QLinearConv(Node& node) {
  const Value x = Centred(node, 0, 2, 1);
  const Value sums = Convolve(node, x, Centred(node, 3, 5, 0));
  return Requantize(node, AddBias(node, sums, 8), 1, 1);
}

// ONNX's function body divides by zero where the input is all zeros.
Values DynamicQuantizeLinear(Node& node) {
  const Value x = node.input(0);
  const Dims axes = Range(0, x.rank());
  const Value low = Min(Reshape(Reduce(Fn::kMin, x, axes), {}), 0);
  const Value high = Max(Reshape(Reduce(Fn::kMax, x, axes), {}), 0);
  const Value scale = Select(Equal(low, high), Like(x, 1), (high - low) / 255);
  const Value zero_point =
      RoundTo(-low / scale, Filled(node.builder(), DType::kU8, 0));
  return {RoundTo(x / scale, zero_point), scale, zero_point};
}

constexpr auto kOps = std::to_array<OpEntry>({
    {"ConvInteger", ConvInteger},
    {"DequantizeLinear", DequantizeLinear},
    {"DynamicQuantizeLinear", DynamicQuantizeLinear},
    {"MatMulInteger", MatMulInteger},
    {"QLinearConv", QLinearConv},
    {"QLinearMatMul", QLinearMatMul},
    {"QuantizeLinear", QuantizeLinear},
});

}  // namespace

OpEntries QuantizationOps() { return kOps; }

}  // namespace tilewright::importer
