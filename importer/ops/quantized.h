// The arithmetic that quantised ops share. A quantised value q stands for
// (q - zero point) * scale, and integer convs and matmuls are exact, in i32.

#pragma once

#include <cstdint>
#include <optional>

#include "importer/node.h"

namespace tilewright::importer {

// Reads input `index` as a scale or zero point of `x`: per tensor, per position
// along `axis`, or per block of positions.
Value QuantizerInput(const Node& node, int index, Value x, int64_t axis,
                     int64_t block = 0);

// Rounds, adds the zero point, and saturates to the zero point's type.
Value RoundTo(Value scaled, Value zero_point);

// `x` less the zero point in input `zero_point`, if the node has it, in i32.
// `axis` is as for QuantizerInput.
Value Centred(const Node& node, Value x, int zero_point, int64_t axis);

// Reads input `index` as the scale of a conv or matmul operand, shaped to
// broadcast along `axis` of the result, `sums`.
Value ScaleOfSums(const Node& node, int index, Value sums, int64_t axis);

// QLinearConv, with the image `x` in place of input 0.
Value QuantizedConv(Node& node, Value x);
// The last step of that op and of QLinearMatMul. The operands' scales lie along
// the given axes of the sums.
Value Requantize(const Node& node, Value sums, int64_t left_axis,
                 int64_t right_axis);

// `x` as u8, with the scale and the zero point that its own range gives.
struct DynamicallyQuantized {
  Value values;
  Value scale;
  Value zero_point;
};
DynamicallyQuantized QuantizeDynamically(Value x);

// Quantises the floats `x`, and multiplies them by centred i32 weights.
Value DynamicMatmul(Value x, Value weights, Value weight_scale);

// Unpacks each byte into 8 / `bits` numbers along the last axis, the low bits
// first, and keeps the first `size` of them. `bits` is 2, 4 or 8.
Value Unpack(const Node& node, Value bytes, int64_t bits, int64_t size);

// (values - zero) * scales in the scales' type, where `scales` and `zeros` have
// an element for each block along `axis`. `zeros` may be a scalar.
Value DequantizeBlocks(const Node& node, Value values, Value scales,
                       Value zeros, int64_t axis, int64_t block);

}  // namespace tilewright::importer
