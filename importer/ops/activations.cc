// Activation functions, and dropout.

#include <array>
#include <cmath>
#include <numbers>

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

Value LeakyRelu(Node& node) {
  const Value x = node.input(0);
  return Select(Less(x, 0), x * node.Float("alpha"), x);
}

Value PRelu(Node& node) {
  const Value x = node.input(0);
  return Select(Less(x, 0), x * BroadcastTo(node.input(1), x.shape()), x);
}

Value ThresholdedRelu(Node& node) {
  const Value x = node.input(0);
  return Select(Less(node.Float("alpha"), x), x, Like(x, 0));
}

Value Elu(Node& node, Value x) {
  return Select(Less(x, 0), node.Float("alpha") * Apply(Fn::kExpm1, {x}), x);
}

Value Selu(Node& node, Value x) { return node.Float("gamma") * Elu(node, x); }

Value Celu(Node& node, Value x) {
  const double alpha = node.Float("alpha");
  return Select(Less(x, 0), alpha * Apply(Fn::kExpm1, {x / alpha}), x);
}

Value Gelu(Node& node, Value x) {
  const Value odd =
      node.Choice("approximate", {"none", "tanh"}) == "tanh"
          ? Tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))
          : Apply(Fn::kErf, {x * (1 / std::numbers::sqrt2)});
  return 0.5 * x * (1 + odd);
}

Value HardSigmoid(Node& node, Value x) {
  return Clamp(x * node.Float("alpha") + node.Float("beta"), 0, 1);
}

Value HardSwish(Node&, Value x) { return x * Clamp(x * (1.0 / 6) + 0.5, 0, 1); }

Value Mish(Node&, Value x) { return x * Tanh(Softplus(x)); }

Value SoftplusOf(Node&, Value x) { return Softplus(x); }

Value Softsign(Node&, Value x) { return x / (1 + Abs(x)); }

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

Value Softmax(Value x, int64_t axis) {
  const Value powers = Exp(x - Reduce(Fn::kMax, x, {axis}));
  return powers / Reduce(Fn::kAdd, powers, {axis});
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

Values Dropout(Node& node) {
  const Value x = node.input(0);
  node.Ignore({"ratio", "seed"});
  if (node.has_input(2) && node.KnownInt(2) != 0 &&
      (!node.has_input(1) ||
       node.Known(node.ScalarInput(1)).Get(0).ToDouble() != 0)) {
    node.Refuse(
        "in training mode it draws random numbers, which is not "
        "supported. Export the model in evaluation mode");
  }
  return {x,
          Filled(node.builder(), node.version() < 10 ? x.dtype() : DType::kBool,
                 1, x.shape())};
}

constexpr auto kOps = std::to_array<OpEntry>({
    {"Celu", Wide<Celu>},
    {"Dropout", Dropout, "In training mode, only with a ratio of zero."},
    {"Elu", Wide<Elu>},
    {"Gelu", Wide<Gelu>},
    {"HardSigmoid", Wide<HardSigmoid>},
    {"HardSwish", Wide<HardSwish>},
    {"Hardmax", Wide<OverAxis<Hardmax>>},
    {"LeakyRelu", LeakyRelu},
    {"LogSoftmax", Wide<OverAxis<LogSoftmax>>},
    {"Mish", Wide<Mish>},
    {"PRelu", PRelu},
    {"Relu", Relu},
    {"Selu", Wide<Selu>},
    {"Shrink", Wide<Shrink>},
    {"Softmax", Wide<OverAxis<Softmax>>},
    {"Softplus", Wide<SoftplusOf>},
    {"Softsign", Wide<Softsign>},
    {"Swish", Wide<Swish>},
    {"ThresholdedRelu", ThresholdedRelu},
});

}  // namespace

OpEntries ActivationOps() { return kOps; }

}  // namespace tilewright::importer
