#include "importer/ops/quantized.h"

#include <algorithm>

#include "importer/ops/formulas.h"
#include "importer/ops/windows.h"
#include "support/arithmetic.h"

namespace tilewright::importer {

namespace {

// A constant's bytes as the u2 or u4 numbers that they hold, the low bits
// first.
std::optional<Value> AsNumbers(Value bytes, int64_t bits) {
  const Graph& graph = bytes.builder().graph();
  const Op* root = &graph.producer(bytes.id());
  while (root->Is<op::Reshape>()) root = &graph.producer(root->operands[0]);
  const auto* constant = root->As<op::Constant>();
  if (constant == nullptr) return std::nullopt;
  TensorType type{bits == 2 ? DType::kU2 : DType::kU4, bytes.shape()};
  type.shape.back() *= 8 / bits;
  auto split = [=](absl::Span<const Tensor> in) {
    Tensor numbers(type);
    auto* next = reinterpret_cast<uint8_t*>(numbers.mutable_data());
    for (const uint8_t byte : in[0].As<uint8_t>()) {
      for (int64_t shift = 0; shift < 8; shift += bits)
        *next++ = byte >> shift & ((1 << bits) - 1);
    }
    return numbers;
  };
  return bytes.builder().Constant(
      Parameter::Derived(type, {"split bytes", {constant->value}, split}));
}

// Gives each of the first `size` positions along `axis` its block's value.
Value SpreadOverBlocks(Value values, int64_t axis, int64_t block,
                       int64_t size) {
  return Slice(Repeat(values, axis, std::min(block, size)), axis, 0, size);
}

}  // namespace

Value QuantizerInput(const Node& node, int index, Value x, int64_t axis,
                     int64_t block) {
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
  return SpreadOverBlocks(values, axis, block, x.dim(axis));
}

Value RoundTo(Value scaled, Value zero_point) {
  return SaturatingCast(
      Apply(Fn::kRound, {scaled}) + Cast(zero_point, scaled.dtype()),
      zero_point.dtype());
}

Value Centred(const Node& node, Value x, int zero_point, int64_t axis) {
  x = Cast(x, DType::kI32);
  if (!node.has_input(zero_point)) return x;
  // A batch of matrices may have a batch of zero points.
  const Value zero = node.input(zero_point).rank() > 1
                         ? node.input(zero_point)
                         : QuantizerInput(node, zero_point, x, axis);
  return x - Cast(zero, DType::kI32);
}

Value ScaleOfSums(const Node& node, int index, Value sums, int64_t axis) {
  const Value values = node.input(index);
  return Widen(values.rank() > 1 ? values
                                 : QuantizerInput(node, index, sums, axis));
}

Value Requantize(const Node& node, Value sums, int64_t left_axis,
                 int64_t right_axis) {
  const Value left = ScaleOfSums(node, 1, sums, left_axis);
  const Value right = ScaleOfSums(node, 4, sums, right_axis);
  const Value factor = left * right / Widen(node.ScalarInput(6));
  return RoundTo(Cast(sums, factor.dtype()) * factor, node.ScalarInput(7));
}

Value QuantizedConv(Node& node, Value x) {
  x = Centred(node, x, 2, 1);
  const Value sums = Convolve(node, x, Centred(node, node.input(3), 5, 0));
  return Requantize(node, AddBias(node, sums, 8), 1, 1);
}

// ONNX's function body divides by zero where the input is all zeros.
DynamicallyQuantized QuantizeDynamically(Value x) {
  const Dims axes = Range(0, x.rank());
  const Value low = Min(Reshape(Reduce(Fn::kMin, x, axes), {}), 0);
  const Value high = Max(Reshape(Reduce(Fn::kMax, x, axes), {}), 0);
  const Value scale = Select(Equal(low, high), Like(x, 1), (high - low) / 255);
  const Value zero_point =
      RoundTo(-low / scale, Filled(x.builder(), DType::kU8, 0));
  return {RoundTo(x / scale, zero_point), scale, zero_point};
}

Value DynamicMatmul(Value x, Value weights, Value weight_scale) {
  const auto [values, scale, zero_point] = QuantizeDynamically(Widen(x));
  const Value sums = Matmul(
      Cast(values, DType::kI32) - Cast(zero_point, DType::kI32), weights);
  return Cast(Cast(sums, scale.dtype()) * (scale * Widen(weight_scale)),
              x.dtype());
}

Value Unpack(const Node& node, Value bytes, int64_t bits, int64_t size) {
  if (!node.Check(bits == 2 || bits == 4 || bits == 8, "it has ", bits,
                  " bits to a weight, but must have 2, 4 or 8") ||
      !node.Check(bytes.dtype() == DType::kU8 && bytes.rank() > 0 &&
                      bytes.dim(-1) * 8 / bits >= size,
                  "the rows of ", bytes.type(), " don't hold ", size,
                  " numbers of ", bits, " bits"))
    return bytes;
  if (bits < 8) {
    if (const std::optional<Value> numbers = AsNumbers(bytes, bits))
      return Slice(*numbers, -1, 0, size);
    const int64_t each = 8 / bits;
    const Value shifts = Cast(Iota(node.builder(), {each}, 0), DType::kU8) *
                         static_cast<double>(bits);
    const Value parts = Apply(Fn::kShr, {Unsqueeze(bytes, -1), shifts}) &
                        static_cast<double>((1 << bits) - 1);
    Dims shape = bytes.shape();
    shape.back() *= each;
    bytes = Reshape(parts, shape);
  }
  return Slice(bytes, -1, 0, size);
}

Value DequantizeBlocks(const Node& node, Value values, Value scales,
                       Value zeros, int64_t axis, int64_t block) {
  axis = AxisOf(values, axis);
  if (!node.Check(block > 0, "the block size is ", block)) return values;
  Dims expected = values.shape();
  expected[axis] = CeilDiv(expected[axis], block);
  auto spread = [&](Value x, std::string_view what) {
    node.Check(x.shape() == expected, "the ", what, " are ", x.type(),
               ", but must have the shape ", ToString(expected));
    return Cast(SpreadOverBlocks(x, axis, block, values.dim(axis)),
                DType::kF32);
  };
  const Value zero = zeros.rank() == 0 ? Cast(zeros, DType::kF32)
                                       : spread(zeros, "zero points");
  const Value centred = Cast(values, DType::kF32) - zero;
  return Cast(centred * spread(scales, "scales"), scales.dtype());
}

}  // namespace tilewright::importer
