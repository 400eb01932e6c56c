// The convs, matmuls and activations that onnxruntime's optimisers fuse. They
// are taken apart again, and our own passes fuse what suits the tiles.

#include <array>
#include <vector>

#include "importer/ops/families.h"
#include "importer/ops/formulas.h"
#include "importer/ops/named_activations.h"
#include "importer/ops/windows.h"

namespace tilewright::importer {
namespace {

// Applies the activation that the node names, if any, with these parameters.
Value Activate(Node& node, Value x, std::optional<double> first,
               std::optional<double> second) {
  if (!node.has("activation")) return x;
  const NamedActivation* kind = FindActivation(node, node.String("activation"));
  if (kind == nullptr) return x;
  return Cast(kind->apply(Widen(x), first.value_or(kind->first.value_or(0)),
                          second.value_or(kind->second.value_or(0))),
              x.dtype());
}

// With `kChannelsLast`, the weight has its input channels last too.
template <bool kChannelsLast>
Value FusedConv(Node& node) {
  auto read = [&](int index) {
    return kChannelsLast ? MoveAxis(node.input(index), -1, 1)
                         : node.input(index);
  };
  const Value x = read(0);
  Value y = AddBias(node, Convolve(node, x, read(1)), 2);
  if (node.has_input(3)) y = y + read(3);
  const std::vector<double> given = node.Floats("activation_params");
  auto parameter = [&](size_t i) {
    return i < given.size() ? std::optional(given[i]) : std::nullopt;
  };
  y = Activate(node, y, parameter(0), parameter(1));
  return kChannelsLast ? MoveAxis(y, 1, -1) : y;
}

Value FusedGemm(Node& node) {
  auto parameter = [&](std::string_view name) {
    return node.has(name) ? std::optional(node.Float(name)) : std::nullopt;
  };
  const Value y = Gemm(node);
  // Selu calls its second parameter gamma.
  const std::optional<double> beta = parameter("activation_beta");
  const std::optional<double> gamma = parameter("activation_gamma");
  return Activate(node, y, parameter("activation_alpha"), beta ? beta : gamma);
}

Value FusedMatMul(Node& node) {
  auto operand = [&](int index, std::string_view batch, std::string_view own) {
    Value x = node.input(index);
    if (node.Flag(batch)) x = MoveAxis(x, 0, -2);
    return node.Flag(own) && x.rank() > 1 ? MoveAxis(x, -1, -2) : x;
  };
  const Value a = operand(0, "transBatchA", "transA");
  const Value b = operand(1, "transBatchB", "transB");
  return ScaledMatmul(a, b, node.Float("alpha", 1));
}

// `x` in f32 at least, plus input `index` if the node has it.
Value WithBias(const Node& node, Value x, int index) {
  x = Widen(x);
  if (!node.has_input(index)) return x;
  return x + BroadcastTo(Widen(node.input(index)), x.shape());
}

template <bool kByTanh>
Value BiasGelu(Node& node) {
  const Value x = node.input(0);
  return Cast(Gelu(WithBias(node, x, 1), kByTanh), x.dtype());
}

Value GemmFastGelu(Node& node) {
  const Value y = Matmul(node.input(0), node.input(1));
  return Cast(Gelu(WithBias(node, y, 2), /*by_tanh=*/true), y.dtype());
}

Value QuickGelu(Node& node) {
  const Value x = Widen(node.input(0));
  return Cast(x * Sigmoid(x * node.Float("alpha", 1.702)),
              node.input(0).dtype());
}

// The second half of the channels gates the first.
Value BiasSplitGelu(Node& node) {
  const Value x = WithBias(node, node.input(0), 1);
  const Values halves = Split(x, -1, {x.dim(-1) / 2, x.dim(-1) / 2});
  return Cast(halves[0] * Gelu(halves[1], /*by_tanh=*/false),
              node.input(0).dtype());
}

Value BiasAdd(Node& node) {
  const Value x = node.input(0);
  return Cast(WithBias(node, WithBias(node, x, 1), 2), x.dtype());
}

// The softmax is over all axes from `axis` on. Each row of the bias serves a
// run of rows if `is_inner_broadcast`, and otherwise the bias repeats as a
// whole.
Value BiasSoftmax(Node& node) {
  const Value x = node.input(0);
  const Value rows = Widen(Flatten(x, AxisOf(x, node.Int("axis", 1))));
  const Value bias = Widen(node.input(1));
  const bool is_inner = node.Int("is_inner_broadcast") != 0;
  if (x.elements() == 0 ||
      !node.Check(bias.elements() > 0 && x.elements() % bias.elements() == 0 &&
                      bias.elements() % rows.dim(1) == 0,
                  "the bias ", bias.type(), " does not fit ", x.type()))
    return x;
  const int64_t axis = is_inner ? 1 : 0;
  const Value own = Reshape(bias, {bias.elements() / rows.dim(1), rows.dim(1)});
  const Value repeated =
      Repeat(Unsqueeze(own, axis), axis, x.elements() / bias.elements());
  const Value y = Softmax(rows + Reshape(repeated, rows.shape()), 1);
  return Cast(Reshape(y, x.shape()), x.dtype());
}

constexpr auto kOps = std::to_array<OpEntry>({
    {"com.microsoft.BiasAdd", BiasAdd},
    {"com.microsoft.BiasGelu", BiasGelu<false>},
    {"com.microsoft.BiasSoftmax", BiasSoftmax},
    {"com.microsoft.BiasSplitGelu", BiasSplitGelu},
    {"com.microsoft.FastGelu", BiasGelu<true>},
    {"com.microsoft.FusedConv", FusedConv<false>},
    {"com.microsoft.FusedGemm", FusedGemm},
    {"com.microsoft.FusedMatMul", FusedMatMul},
    {"com.microsoft.Gelu", BiasGelu<false>},
    {"com.microsoft.GemmFastGelu", GemmFastGelu},
    {"com.microsoft.NhwcConv", FusedConv<true>},
    {"com.microsoft.QuickGelu", QuickGelu},
    {"com.microsoft.TransposeMatMul", FusedMatMul},
});

}  // namespace

OpEntries OrtFusedOps() { return kOps; }

}  // namespace tilewright::importer
