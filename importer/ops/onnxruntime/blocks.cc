// Weights of a few bits each, with a scale for each block of them. They are
// imported as plain dequantisation, which the compiler keeps packed.

#include <array>

#include "importer/ops/families.h"
#include "importer/ops/formulas.h"
#include "importer/ops/quantized.h"
#include "support/arithmetic.h"

namespace tilewright::importer {
namespace {

// Of a weight matrix [columns, depth], whose rows are cut into blocks.
struct Sizes {
  int64_t columns;
  int64_t depth;
  int64_t block;
};

Sizes ReadSizes(Node& node) {
  const Sizes sizes{node.Int("N"), node.Int("K"), node.Int("block_size")};
  if (node.Check(sizes.columns > 0 && sizes.depth > 0 && sizes.block > 0 &&
                     CheckShape({sizes.columns, sizes.depth}).ok(),
                 "N, K and block_size are ", sizes.columns, ", ", sizes.depth,
                 " and ", sizes.block))
    return sizes;
  return {1, 1, 1};
}

// The middle of the range, where there are no zero points.
Value MiddleOf(const Node& node, int64_t bits) {
  return Filled(node.builder(), DType::kF32, node.ok() ? 1 << (bits - 1) : 0);
}

Value MatMulNBits(Node& node) {
  const Value x = node.input(0);
  const auto [columns, depth, block] = ReadSizes(node);
  const int64_t bits = node.Int("bits", 4);
  node.Ignore({"accuracy_level"});  // The least that the product may have.
  const int64_t blocks = CeilDiv(depth, block);
  auto rows = [&](int index) {
    const Value all = node.input(index);
    return Reshape(all, {columns, all.elements() / columns});
  };
  const Value values = Unpack(node, rows(1), bits, depth);
  Value scales = rows(2);
  Value zeros = !node.has_input(3) ? MiddleOf(node, bits)
                : node.input(3).dtype() == DType::kU8
                    ? Unpack(node, rows(3), bits, blocks)
                    : rows(3);
  // GPTQ reorders the depth, and then says which block each position is in.
  const bool is_reordered = node.has_input(4);
  if (is_reordered) {
    const Value order = Slice(node.input(4), 0, 0, depth);
    scales = Take(scales, order, 1);
    if (zeros.rank() > 0) zeros = Take(zeros, order, 1);
  }
  const Value weights = DequantizeBlocks(node, values, scales, zeros, 1,
                                         is_reordered ? 1 : block);
  const Value y = Matmul(x, Transpose(weights, {1, 0}));
  return node.has_input(5) ? y + node.input(5) : y;
}

// The values of bitsandbytes' two 4-bit types, FP4 and NF4.
constexpr std::array<std::array<double, 16>, 2> kCodebooks = {{
    {0, 1.0 / 192, 2.0 / 3, 1, 1.0 / 3, 0.5, 1.0 / 6, 0.25, -0.0, -1.0 / 192,
     -2.0 / 3, -1, -1.0 / 3, -0.5, -1.0 / 6, -0.25},
    {-1, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453,
     -0.28444138169288635, -0.18477343022823334, -0.09105003625154495, 0,
     0.07958029955625534, 0.16093020141124725, 0.24611230194568634,
     0.33791524171829224, 0.44070982933044434, 0.5626170039176941,
     0.7229568362236023, 1},
}};

// Its blocks run on from row to row, and a byte's high bits come first.
Value MatMulBnb4(Node& node) {
  const auto [columns, depth, block] = ReadSizes(node);
  const int64_t kind = node.Int("quant_type");
  node.Ignore({"training_mode"});
  const bool transposes = node.Int("transB", 1) != 0;
  if (!node.Check(kind == 0 || kind == 1, "quant_type is ", kind))
    return node.input(0);
  const Value pairs = Unpack(node, Unsqueeze(node.input(1), -1), 4, 2);
  const Value codes = Slice(Reshape(Reverse(pairs, {-1}), {pairs.elements()}),
                            0, 0, columns * depth);
  // A tree of selects looks a code up where it lies.
  Values choices;
  for (const double value : kCodebooks[kind])
    choices.push_back(Filled(node.builder(), DType::kF32, value));
  for (double bit = 1; choices.size() > 1; bit *= 2) {
    const Value is_clear = Equal(codes & bit, 0);
    for (size_t i = 0; i < choices.size() / 2; ++i)
      choices[i] = Select(is_clear, choices[2 * i], choices[2 * i + 1]);
    choices.resize(choices.size() / 2);
  }
  const Value weights =
      Reshape(DequantizeBlocks(node, choices[0], node.input(2),
                               Like(choices[0], 0), 0, block),
              {columns, depth});
  return Matmul(node.input(0),
                transposes ? Transpose(weights, {1, 0}) : weights);
}

Value GatherBlockQuantized(Node& node) {
  Value data = node.input(0);
  const Value indices = node.input(1);
  Value scales = node.input(2);
  const int64_t bits = node.Int("bits", 4);
  const int64_t block = node.Int("block_size", 128);
  const int64_t gathered = AxisOf(data, node.Int("gather_axis", 0));
  int64_t quantised = AxisOf(data, node.Int("quantize_axis", 1));
  // Bytes hold several numbers along the last axis. Other types hold one each.
  const bool is_packed = data.dtype() == DType::kU8;
  if (!node.Check(bits == 2 || bits == 4 || bits == 8, "bits is ", bits))
    return data;
  Value zeros = node.has_input(3) ? node.input(3)
                : is_packed       ? MiddleOf(node, bits)
                                  : Filled(node.builder(), DType::kF32, 0);
  if (is_packed && zeros.rank() > 0)
    zeros = Unpack(node, zeros, bits, scales.dim(-1));
  // Where it can, only the rows that are asked for are made floats.
  const bool gathers_first =
      gathered != quantised && (!is_packed || gathered < data.rank() - 1);
  if (gathers_first) {
    for (Value* table : {&data, &scales, &zeros}) {
      if (table->rank() > 0) *table = Take(*table, indices, gathered);
    }
    if (quantised > gathered) quantised += indices.rank() - 1;
  }
  if (is_packed) data = Unpack(node, data, bits, data.dim(-1) * 8 / bits);
  const Value y = DequantizeBlocks(node, data, scales, zeros, quantised, block);
  return gathers_first ? y : Take(y, indices, gathered);
}

constexpr auto kOps = std::to_array<OpEntry>({
    {"com.microsoft.GatherBlockQuantized", GatherBlockQuantized},
    {"com.microsoft.MatMulBnb4", MatMulBnb4},
    {"com.microsoft.MatMulNBits", MatMulNBits,
     "2, 4 or 8 bits. The product is in floats at any `accuracy_level`."},
});

}  // namespace

OpEntries OrtBlockOps() { return kOps; }

}  // namespace tilewright::importer
