// The ops that onnxruntime's static and dynamic quantisers write. In the
// QLinear family, each quantised input is followed by its scale and its zero
// point.

#include "importer/ops/quantized.h"

#include <array>

#include "importer/ops/families.h"
#include "importer/ops/formulas.h"
#include "importer/ops/pool.h"
#include "importer/ops/windows.h"

namespace tilewright::importer {
namespace {

Value ScaleAt(const Node& node, int index) {
  return Cast(node.ScalarInput(index), DType::kF32);
}

Value ZeroPointAt(const Node& node, int index, DType type) {
  return node.has_input(index) ? node.ScalarInput(index)
                               : Filled(node.builder(), type, 0);
}

// Input `index` less its zero point, in f32.
Value Steps(const Node& node, int index) {
  const Value x = node.input(index);
  return Cast(x, DType::kF32) -
         Cast(ZeroPointAt(node, index + 2, x.dtype()), DType::kF32);
}

Value Dequantized(const Node& node, int index) {
  const Value steps = Steps(node, index);
  return steps * ScaleAt(node, index + 1);
}

// By the scale in input `scale` and the zero point after it.
Value Quantized(const Node& node, Value y, int scale, DType type) {
  const Value scaled = y / ScaleAt(node, scale);
  return RoundTo(scaled, ZeroPointAt(node, scale + 1, type));
}

// Some of onnxruntime's kernels round after they add the zero point, which
// decides ties.
Value RoundWithZeroPoint(Value scaled, Value zero_point) {
  return SaturatingCast(
      Apply(Fn::kRound, {scaled + Cast(zero_point, scaled.dtype())}),
      zero_point.dtype());
}

template <Value (*kFormula)(Node&, Value)>
Value Unary(Node& node) {
  return Quantized(node, kFormula(node, Dequantized(node, 0)), 3,
                   node.input(0).dtype());
}

Value SigmoidOf(Node&, Value x) { return Sigmoid(x); }

Value LeakyReluOf(Node& node, Value x) {
  return LeakyRelu(x, node.Float("alpha", 0.01));
}

// Before opset 13, a softmax sees its input as a matrix.
Value SoftmaxOf(Node& node, Value x) {
  const int64_t axis = AxisOf(x, node.Int("axis", -1));
  if (node.Int("opset") >= 13) return Softmax(x, axis);
  return Reshape(Softmax(Flatten(x, axis), 1), x.shape());
}

Value ReduceMeanOf(Node& node, Value x) {
  const Dims axes = AxesOrAll(node, x, node.Ints("axes"));
  const Value y = Mean(x, axes);
  return node.Int("keepdims") != 0 ? y : Squeeze(y, axes);
}

// Applies a formula for images with their channels on axis 1.
template <typename Formula>
Value OnImage(bool channels_last, Value x, Formula formula) {
  return channels_last ? MoveAxis(formula(MoveAxis(x, -1, 1)), 1, -1)
                       : formula(x);
}

Value QLinearAveragePool(Node& node) {
  const Value y = OnImage(node.Flag("channels_last"), Dequantized(node, 0),
                          [&](Value x) { return Pool(node, x).Average(node); });
  const Value scaled = y / ScaleAt(node, 3);
  return RoundWithZeroPoint(scaled,
                            ZeroPointAt(node, 4, node.input(0).dtype()));
}

Value QLinearGlobalAveragePool(Node& node) {
  const Value x = Centred(node, node.input(0), 2, 0);
  return OnImage(node.Flag("channels_last"), x, [&](Value image) {
    const Value sums = Reduce(Fn::kAdd, image, Range(2, image.rank()));
    const auto count = static_cast<double>(Product(SubShape(image, 2)));
    const Value scale = ScaleAt(node, 1);
    const Value factor = scale / (ScaleAt(node, 3) * count);
    return RoundTo(Cast(sums, DType::kF32) * factor,
                   ZeroPointAt(node, 4, node.input(0).dtype()));
  });
}

Value NhwcMaxPool(Node& node) {
  return OnImage(/*channels_last=*/true, node.input(0),
                 [&](Value x) { return Pool(node, x).Apply(Fn::kMax, x); });
}

Value QLinearConv(Node& node) {
  return OnImage(node.Flag("channels_last"), node.input(0),
                 [&](Value x) { return QuantizedConv(node, x); });
}

Value QLinearAdd(Node& node) {
  auto term = [&](int index) {
    const Value steps = Steps(node, index);
    const Value scale = ScaleAt(node, index + 1);
    return steps * (scale / ScaleAt(node, 6));
  };
  const Value a = term(0);
  const Value sum = a + term(3);
  return RoundWithZeroPoint(sum, ZeroPointAt(node, 7, node.input(0).dtype()));
}

Value QLinearMul(Node& node) {
  const Value a = Steps(node, 0);
  const Value product = a * Steps(node, 3);
  const Value scale = ScaleAt(node, 1);
  const Value both = scale * ScaleAt(node, 4);
  const Value scaled = product * (both / ScaleAt(node, 6));
  return RoundWithZeroPoint(scaled,
                            ZeroPointAt(node, 7, node.input(0).dtype()));
}

// The result's scale and zero point come first.
Value QLinearConcat(Node& node) {
  Values parts;
  for (int i = 2; i == 2 || i < node.input_count(); i += 3) {
    parts.push_back(
        Quantized(node, Dequantized(node, i), 0, node.input(i).dtype()));
  }
  return Concat(parts, node.Int("axis"));
}

Value QLinearWhere(Node& node) {
  const Value yes = Dequantized(node, 1);
  const Value no = Dequantized(node, 4);
  return Quantized(node, Select(node.input(0), yes, no), 7,
                   node.input(1).dtype());
}

// Without a scale for the result, it gives floats.
Value QGemm(Node& node) {
  auto operand = [&](int index, std::string_view flag) {
    const Value x = node.input(index);
    node.CheckRank(x, "each operand", 2, 2);
    return Centred(node, node.Flag(flag) ? Transpose(x, {1, 0}) : x, index + 2,
                   1);
  };
  const Value a = operand(0, "transA");
  Value sums = Matmul(a, operand(3, "transB"));
  if (node.has_input(6)) sums = sums + BroadcastTo(node.input(6), sums.shape());
  const Value left = ScaleAt(node, 1) * node.Float("alpha", 1);
  const Value scale = left * ScaleOfSums(node, 4, sums, 1);
  if (!node.has_input(7)) return Cast(sums, DType::kF32) * scale;
  const Value factor = scale / ScaleAt(node, 7);
  return RoundTo(Cast(sums, DType::kF32) * factor,
                 ZeroPointAt(node, 8, node.input(0).dtype()));
}

Value MatMulIntegerToFloat(Node& node) {
  const Value a = Centred(node, node.input(0), 4, -2);
  const Value sums = Matmul(a, Centred(node, node.input(1), 5, -1));
  // Both scales are just multiplied in, so either may be the columns'.
  const Value left = ScaleOfSums(node, 2, sums, -1);
  const Value scale = left * ScaleOfSums(node, 3, sums, -1);
  Value y = Cast(sums, scale.dtype()) * scale;
  if (node.has_input(6)) y = y + Widen(node.input(6));
  return Cast(y, node.input(2).dtype());
}

Value DynamicQuantizeMatMul(Node& node) {
  const Value weights = Centred(node, node.input(1), 3, -1);
  const Value scale = node.input(2);
  const Value y =
      DynamicMatmul(node.input(0), weights,
                    scale.elements() == 1 ? Reshape(scale, {}) : scale);
  return node.has_input(4) ? y + node.input(4) : y;
}

constexpr auto kOps = std::to_array<OpEntry>({
    {"com.microsoft.DynamicQuantizeMatMul", DynamicQuantizeMatMul},
    {"com.microsoft.MatMulIntegerToFloat", MatMulIntegerToFloat},
    {"com.microsoft.NhwcMaxPool", NhwcMaxPool},
    {"com.microsoft.QGemm", QGemm},
    {"com.microsoft.QLinearAdd", QLinearAdd},
    {"com.microsoft.QLinearAveragePool", QLinearAveragePool},
    {"com.microsoft.QLinearConcat", QLinearConcat},
    {"com.microsoft.QLinearConv", QLinearConv},
    {"com.microsoft.QLinearGlobalAveragePool", QLinearGlobalAveragePool},
    {"com.microsoft.QLinearLeakyRelu", Unary<LeakyReluOf>},
    {"com.microsoft.QLinearMul", QLinearMul},
    {"com.microsoft.QLinearReduceMean", Unary<ReduceMeanOf>},
    {"com.microsoft.QLinearSigmoid", Unary<SigmoidOf>},
    {"com.microsoft.QLinearSoftmax", Unary<SoftmaxOf>},
    {"com.microsoft.QLinearWhere", QLinearWhere},
});

}  // namespace

OpEntries OrtQuantizedOps() { return kOps; }

}  // namespace tilewright::importer
