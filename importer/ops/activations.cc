// Activation functions.

#include <array>

#include "importer/ops/families.h"
#include "importer/ops/formulas.h"

namespace tilewright::importer {
namespace {

// Computes a formula of several steps in f32 at least, and rounds once.
template <Value (*kFormula)(Node&, Value)>
Value Wide(Node& node) {
  const Value x = node.input(0);
  return Cast(kFormula(node, Widen(x)), x.dtype());
}

Value Relu(Node& node) { return Max(node.input(0), 0); }

template <Value (*kFormula)(Value)>
Value Plain(Node&, Value x) {
  return kFormula(x);
}

template <Value (*kFormula)(Value, double)>
Value WithAlpha(Node& node, Value x) {
  return kFormula(x, node.Float("alpha"));
}

Value PRelu(Node& node) {
  const Value x = node.input(0);
  return Select(LessEqual(x, 0), x * BroadcastTo(node.input(1), x.shape()), x);
}

Value Selu(Node& node, Value x) {
  return node.Float("gamma") * Elu(x, node.Float("alpha"));
}

Value Celu(Node& node, Value x) {
  const double alpha = node.Float("alpha");
  return Select(Less(x, 0), alpha * Apply(Fn::kExpm1, {x / alpha}), x);
}

Value GeluOf(Node& node, Value x) {
  return Gelu(x, node.Choice("approximate", {"none", "tanh"}) == "tanh");
}

Value HardSigmoidOf(Node& node, Value x) {
  return HardSigmoid(x, node.Float("alpha"), node.Float("beta"));
}

Value HardSwish(Value x) { return x * HardSigmoid(x, 1.0 / 6, 0.5); }

Value Mish(Value x) { return x * Tanh(Softplus(x)); }

Value Swish(Node& node, Value x) {
  return x * Sigmoid(x * node.Float("alpha"));
}

Value Shrink(Node& node, Value x) {
  if (!IsFloat(x.dtype())) x = Cast(x, DType::kF64);
  const double bias = node.Float("bias");
  const double limit = node.Float("lambd");
  return Select(Less(x, -limit), x + bias,
                Select(Less(limit, x), x - bias, Like(x, 0)));
}

// Before opset 13, these ops see their input as a matrix.
template <Value (*kFormula)(Value, int64_t)>
Value OverAxis(Node& node, Value x) {
  const int64_t axis = AxisOf(x, node.Int("axis"));
  if (node.version() >= 13 || axis == x.rank() - 1) return kFormula(x, axis);
  return Reshape(kFormula(Flatten(x, axis), 1), x.shape());
}

Value LogSoftmax(Value x, int64_t axis) {
  const Value shifted = x - Reduce(Fn::kMax, x, {axis});
  return shifted - Log(Reduce(Fn::kAdd, Exp(shifted), {axis}));
}

Value Hardmax(Value x, int64_t axis) {
  return Cast(
      Equal(Iota(x.builder(), x.shape(), axis), ArgExtreme(Fn::kMax, x, axis)),
      x.dtype());
}

constexpr auto kOps = std::to_array<OpEntry>({
    {"Celu", Wide<Celu>},
    {"Elu", Wide<WithAlpha<Elu>>},
    {"Gelu", Wide<GeluOf>},
    {"HardSigmoid", Wide<HardSigmoidOf>},
    {"HardSwish", Wide<Plain<HardSwish>>},
    {"Hardmax", Wide<OverAxis<Hardmax>>},
    {"LeakyRelu", Wide<WithAlpha<LeakyRelu>>},
    {"LogSoftmax", Wide<OverAxis<LogSoftmax>>},
    {"Mish", Wide<Plain<Mish>>},
    {"PRelu", PRelu},
    {"Relu", Relu},
    {"Selu", Wide<Selu>},
    {"Shrink", Wide<Shrink>},
    {"Softmax", Wide<OverAxis<Softmax>>},
    {"Softplus", Wide<Plain<Softplus>>},
    {"Softsign", Wide<Plain<Softsign>>},
    {"Swish", Wide<Swish>},
    {"ThresholdedRelu", Wide<WithAlpha<ThresholdedRelu>>},
});

}  // namespace

OpEntries ActivationOps() { return kOps; }

}  // namespace tilewright::importer
