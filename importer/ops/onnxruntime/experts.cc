// Mixtures of experts. Each token takes a weighted sum of the k experts that
// its router scores highest. Here every expert works on every token, and the
// others' results are dropped.

#include <array>
#include <cmath>
#include <optional>
#include <string>

#include "importer/ops/families.h"
#include "importer/ops/formulas.h"
#include "importer/ops/quantized.h"

namespace tilewright::importer {
namespace {

// One layer of all the experts.
struct Layer {
  Value weights;              // [experts, out, in]
  std::optional<Value> bias;  // [experts, out]

  // From [experts, tokens, in] to [experts, tokens, out].
  Value Apply(Value x) const {
    const Value y = Matmul(x, MoveAxis(weights, 1, 2));
    return bias ? y + Unsqueeze(*bias, 1) : y;
  }
};

std::optional<Value> IfGiven(const Node& node, int index) {
  return node.has_input(index) ? std::optional(node.input(index))
                               : std::nullopt;
}

// `linear` is the result of the third layer, if there is one.
Value Activate(Node& node, Value x, std::optional<Value> linear) {
  const std::string kind = node.Choice(
      "activation_type", {"relu", "gelu", "silu", "swiglu", "identity"});
  const double alpha = node.Float("activation_alpha", 1);
  const double beta = node.Float("activation_beta", 0);
  const double limit = node.Float("swiglu_limit", INFINITY);
  const int64_t fusion = node.Int("swiglu_fusion", 0);
  if (kind != "swiglu") {
    const Value y = kind == "relu"   ? Max(x, 0)
                    : kind == "gelu" ? Gelu(x, /*by_tanh=*/true)
                    : kind == "silu" ? x * Sigmoid(x)
                                     : x;
    return linear ? y * *linear : y;
  }
  // Without a third layer, the first gives both halves: in turn, or
  // interleaved.
  if (!linear) {
    const int64_t half = x.dim(2) / 2;
    const int64_t step = fusion == 2 ? 1 : 2;
    linear = Slice(x, 2, fusion == 2 ? half : 1, half, step);
    x = Slice(x, 2, 0, half, step);
  }
  const Value gate = Min(x, limit);
  return gate * Sigmoid(gate * alpha) * (Clamp(*linear, -limit, limit) + beta);
}

Value Mix(Node& node, const Layer& first, const Layer& second,
          const std::optional<Layer>& third) {
  Builder& builder = node.builder();
  const Value input = node.input(0);
  const Value x = Flatten(input, input.rank() - 1);
  const int64_t experts = first.weights.dim(0);
  const int64_t k = node.Int("k", 1);
  const bool normalises = node.Flag("normalize_routing_weights");
  if (node.Flag("use_sparse_mixer"))
    return node.Refuse("the sparse mixer is not supported");
  const Value scores = Widen(Reshape(node.input(1), {x.dim(0), experts}));
  node.Check(k >= 1 && k <= experts, "k is ", k, ", but there are ", experts,
             " experts");
  const Values sorted = builder.AddMulti(op::Sort{1, true}, {scores});
  if (!node.ok()) return input;
  const Value chosen = Reduce(Fn::kMax,
                              Equal(Iota(builder, {1, experts, 1}, 1),
                                    Unsqueeze(Slice(sorted[1], 1, 0, k), 1)),
                              {2});
  const Value is_chosen = Squeeze(chosen, {2});
  const Value shares = Softmax(
      normalises ? Select(is_chosen, scores, Like(scores, -INFINITY)) : scores,
      1);
  const Value copies = BroadcastTo(x, Join({{experts}, x.shape()}));
  const Value hidden = Widen(first.Apply(copies));
  const Value active = Activate(
      node, hidden,
      third ? std::optional(Widen(third->Apply(copies))) : std::nullopt);
  const Value terms = Widen(second.Apply(Cast(active, x.dtype()))) *
                      Unsqueeze(Transpose(shares, {1, 0}), 2);
  const Value y = Reduce(
      Fn::kAdd, Select(MoveAxis(chosen, 1, 0), terms, Like(terms, 0)), {0});
  return Cast(Reshape(y, input.shape()), input.dtype());
}

// Older files give the last two axes the other way round, over the same data.
Value WithInnerSize(const Node& node, Value weights, int64_t axis, int64_t size,
                    bool is_swapped) {
  if (!node.CheckRank(weights, "a tensor of weights", 3, 3)) return weights;
  if (is_swapped)
    weights =
        Reshape(weights, {weights.dim(0), weights.dim(2), weights.dim(1)});
  node.Check(weights.dim(axis) == size, "the weights ", weights.type(),
             " don't fit tokens of size ", size);
  return weights;
}

Value Moe(Node& node) {
  const int64_t size = node.input(0).dim(-1);
  const bool is_swapped =
      node.input(2).dim(-1) != size || node.input(4).dim(1) != size;
  auto layer = [&](int index, int64_t axis) {
    return Layer{WithInnerSize(node, node.input(index), axis, size, is_swapped),
                 IfGiven(node, index + 1)};
  };
  const Layer first = layer(2, 2);
  const Layer second = layer(4, 1);
  return Mix(node, first, second,
             node.has_input(6) ? std::optional(layer(6, 2)) : std::nullopt);
}

// A layer has packed weights, scales by row or by block, and a bias. Its zero
// points come after all the layers.
Value QMoe(Node& node) {
  const int64_t bits = node.Int("expert_weight_bits", 4);
  const int64_t block_size = node.Int("block_size", 0);
  if (!node.Check(bits == 2 || bits == 4 || bits == 8, "expert_weight_bits is ",
                  bits))
    return node.input(0);
  auto layer = [&](int which) {
    const int index = 2 + 3 * which;
    const Value bytes = node.input(index);
    Value scales = node.input(index + 1);
    if (scales.rank() == 2) scales = Unsqueeze(scales, 2);
    const int64_t size = bytes.dim(-1) * 8 / bits;
    const int64_t blocks = std::max<int64_t>(scales.dim(2), 1);
    const Value zeros =
        node.has_input(11 + which)
            ? Unpack(node, node.input(11 + which), bits, blocks)
            : Filled(node.builder(), DType::kF32, 1 << (bits - 1));
    const Value weights = DequantizeBlocks(
        node, Unpack(node, bytes, bits, size), scales, zeros, 2,
        blocks > 1 && block_size > 0 ? block_size : size / blocks);
    return Layer{Cast(weights, node.input(0).dtype()),
                 IfGiven(node, index + 2)};
  };
  const Layer first = layer(0);
  const Layer second = layer(1);
  return Mix(node, first, second,
             node.has_input(8) ? std::optional(layer(2)) : std::nullopt);
}

constexpr std::string_view kNote =
    "Every expert works on every token, so its cycles are those of a dense "
    "layer.";

constexpr auto kOps = std::to_array<OpEntry>({
    {"com.microsoft.MoE", Moe, kNote},
    {"com.microsoft.QMoE", QMoe, kNote},
});

}  // namespace

OpEntries OrtExpertOps() { return kOps; }

}  // namespace tilewright::importer
