// ONNX's quantised ops.

#include <array>

#include "importer/ops/families.h"
#include "importer/ops/formulas.h"
#include "importer/ops/quantized.h"
#include "importer/ops/windows.h"
#include "ir/straight_through.h"

namespace tilewright::importer {
namespace {

// A scale or a zero point of QuantizeLinear or DequantizeLinear.
Value LinearParameter(Node& node, int index) {
  return QuantizerInput(node, index, node.input(0), node.Int("axis", 1),
                        node.Int("block_size", 0));
}

// The second output is for importer/fake_quantization.h. It is the value before
// rounding, where that is in range.
Values QuantizeLinear(Node& node) {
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
  const Value zero = Cast(zero_point, scaled.dtype());
  const Value shifted = scaled + zero;
  const Value y = !IsFloat(to) ? RoundTo(scaled, zero_point)
                  : saturate   ? SaturatingCast(shifted, to)
                               : Cast(shifted, to);
  if (!node.wants(1) || !node.frame().is_training()) return {y};
  const Value nearest =
      IsFloat(to) ? shifted : Apply(Fn::kRound, {scaled}) + zero;
  const Value in_range = LessEqual(Scalar::Lowest(to).ToDouble(), nearest) &
                         LessEqual(nearest, Scalar::Highest(to).ToDouble());
  return {y, Cast(Select(in_range, shifted, Like(shifted, 0)), DType::kF32)};
}

Value DequantizeLinear(Node& node) {
  const Value scale = LinearParameter(node, 1);
  Value x = Cast(node.input(0), DType::kF32);
  if (!node.captured().empty()) {
    const Values shadows = TensorsOf(node.captured());
    const Value is_unclipped = Equal(x, Cast(shadows[1], DType::kF32));
    x = StraightThrough(x, Select(is_unclipped, shadows[0], Like(x, 0)));
  }
  if (node.has_input(2)) x = x - Cast(LinearParameter(node, 2), DType::kF32);
  return Cast(x * Cast(scale, DType::kF32),
              node.Type("output_dtype", scale.dtype()));
}

Value MatMulInteger(Node& node) {
  const Value a = Centred(node, node.input(0), 2, -2);
  return Matmul(a, Centred(node, node.input(1), 3, -1));
}

Value ConvInteger(Node& node) {
  const Value x = Centred(node, node.input(0), 2, 1);
  return Convolve(node, x, Centred(node, node.input(1), 3, 0));
}

Value QLinearMatMul(Node& node) {
  const Value a = Centred(node, node.input(0), 2, -2);
  return Requantize(node, Matmul(a, Centred(node, node.input(3), 5, -1)), -2,
                    -1);
}

Value QLinearConv(Node& node) { return QuantizedConv(node, node.input(0)); }

// The fourth output is as QuantizeLinear's second. The scale is observed, and
// passes no gradient back.
Values DynamicQuantizeLinear(Node& node) {
  const auto [values, scale, zero_point] = QuantizeDynamically(node.input(0));
  if (!node.wants(3) || !node.frame().is_training())
    return {values, scale, zero_point};
  const Value observed = StraightThrough(scale, Like(scale, 0));
  return {values, observed, zero_point, node.input(0) / observed};
}

constexpr auto kOps = std::to_array<OpEntry>({
    {"ConvInteger", ConvInteger},
    {"DequantizeLinear", DequantizeLinear},
    {"DynamicQuantizeLinear", DynamicQuantizeLinear},
    {"MatMulInteger", MatMulInteger},
    {"QLinearConv", QLinearConv},
    {"QLinearMatMul", QLinearMatMul},
    {"QuantizeLinear", QuantizeLinear,
     "In training, the gradient passes straight through to a "
     "DequantizeLinear."},
    {"com.microsoft.DequantizeLinear", DequantizeLinear},
    {"com.microsoft.QuantizeLinear", QuantizeLinear},
});

}  // namespace

OpEntries QuantizationOps() { return kOps; }

}  // namespace tilewright::importer
