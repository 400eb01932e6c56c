// Arithmetic, comparisons and logic.

#include <array>
#include <cmath>
#include <optional>

#include "importer/ops/families.h"
#include "importer/ops/formulas.h"

namespace tilewright::importer {
namespace {

template <Fn kFn>
Value Direct(Node& node) {
  return Apply(kFn, node.inputs());
}

template <Fn kFn>
Value Swapped(Node& node) {
  return Apply(kFn, {node.input(1), node.input(0)});
}

template <Fn kFn>
Value Variadic(Node& node) {
  return Combine(kFn, node.inputs());
}

Value MeanOfInputs(Node& node) {
  Values operands = node.inputs();
  for (Value& operand : operands) operand = Widen(operand);
  return Cast(
      Combine(Fn::kAdd, operands) / static_cast<double>(operands.size()),
      node.input(0).dtype());
}

Value Reciprocal(Node& node) { return 1 / node.input(0); }

Value Sign(Node& node) {
  const Value x = node.input(0);
  // Only NaN stays itself, so there is no gradient at zero either.
  const Value rest = Select(IsNan(x), x, Like(x, 0));
  return Select(Less(0, x), Like(x, 1), Select(Less(x, 0), Like(x, -1), rest));
}

Value Mod(Node& node) {
  const Value divisor = node.input(1);
  const Value rest = node.input(0) % divisor;
  if (node.Flag("fmod")) return rest;
  // The result takes the divisor's sign.
  const Value opposed =
      (Less(rest, 0) & Less(0, divisor)) | (Less(0, rest) & Less(divisor, 0));
  return Select(opposed, rest + divisor, rest);
}

Value Power(Node& node) {
  const Value x = node.input(0);
  const Value exponent = node.input(1);
  // Exporters write the squares of norms and the cubes of GELU this way.
  if (exponent.elements() == 1 && exponent.rank() <= x.rank()) {
    if (const std::optional<Tensor> known = node.IfConstant(exponent)) {
      if (known->Get(0).ToDouble() == 2) return x * x;
      if (known->Get(0).ToDouble() == 3) return x * x * x;
    }
  }
  if (x.dtype() == exponent.dtype()) return Pow(x, exponent);
  if (IsInteger(x.dtype())) {
    // A whole power of an integer must come out whole.
    const DType type = IsFloat(exponent.dtype()) ? DType::kF64 : DType::kI64;
    return Cast(Pow(Cast(x, type), Cast(exponent, type)), x.dtype());
  }
  const Value base =
      exponent.dtype() == DType::kF64 ? Cast(x, DType::kF64) : Widen(x);
  const Value rounded = Cast(exponent, base.dtype());
  const Value y = Pow(base, rounded);
  if (IsFloat(exponent.dtype()) || BitsOf(exponent.dtype()) < 32)
    return Cast(y, x.dtype());
  // A large odd exponent rounds to an even float, which loses the sign.
  const Value flips =
      Less(base, 0) & Equal(exponent & 1, 1) & Equal(rounded % 2, 0);
  return Cast(Select(flips, -y, y), x.dtype());
}

Value BitShift(Node& node) {
  const bool left = node.Choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  return Apply(left ? Fn::kShl : Fn::kShr, node.inputs());
}

Value Clip(Node& node) {
  Value x = node.input(0);
  if (node.version() < 11) {
    return Clamp(x, node.Float("min"), node.Float("max"));
  }
  if (node.has_input(1)) x = Max(x, node.ScalarInput(1));
  if (node.has_input(2)) x = Min(x, node.ScalarInput(2));
  return x;
}

Value IsNaN(Node& node) { return IsNan(node.input(0)); }

Value IsInf(Node& node) {
  const Value x = Widen(node.input(0));
  Value found = Filled(node.builder(), DType::kBool, 0, x.shape());
  if (node.Flag("detect_negative")) found = found | Equal(x, -INFINITY);
  if (node.Flag("detect_positive")) found = found | Equal(x, INFINITY);
  return found;
}

constexpr auto kOps = std::to_array<OpEntry>({
    {"Abs", Direct<Fn::kAbs>},
    {"Acos", Direct<Fn::kAcos>},
    {"Acosh", Direct<Fn::kAcosh>},
    {"Add", Direct<Fn::kAdd>},
    {"And", Direct<Fn::kAnd>},
    {"Asin", Direct<Fn::kAsin>},
    {"Asinh", Direct<Fn::kAsinh>},
    {"Atan", Direct<Fn::kAtan>},
    {"Atanh", Direct<Fn::kAtanh>},
    {"BitShift", BitShift},
    {"BitwiseAnd", Direct<Fn::kAnd>},
    {"BitwiseNot", Direct<Fn::kNot>},
    {"BitwiseOr", Direct<Fn::kOr>},
    {"BitwiseXor", Direct<Fn::kXor>},
    {"Ceil", Direct<Fn::kCeil>},
    {"Clip", Clip},
    {"Cos", Direct<Fn::kCos>},
    {"Cosh", Direct<Fn::kCosh>},
    {"Div", Direct<Fn::kDiv>, "An integer divided by zero gives zero."},
    {"Equal", Direct<Fn::kEq>},
    {"Erf", Direct<Fn::kErf>},
    {"Exp", Direct<Fn::kExp>},
    {"Floor", Direct<Fn::kFloor>},
    {"Greater", Swapped<Fn::kLt>},
    {"GreaterOrEqual", Swapped<Fn::kLe>},
    {"IsInf", IsInf},
    {"IsNaN", IsNaN},
    {"Less", Direct<Fn::kLt>},
    {"LessOrEqual", Direct<Fn::kLe>},
    {"Log", Direct<Fn::kLog>},
    {"Max", Variadic<Fn::kMax>},
    {"Mean", MeanOfInputs},
    {"Min", Variadic<Fn::kMin>},
    {"Mod", Mod},
    {"Mul", Direct<Fn::kMul>},
    {"Neg", Direct<Fn::kNeg>},
    {"Not", Direct<Fn::kNot>},
    {"Or", Direct<Fn::kOr>},
    {"Pow", Power},
    {"Reciprocal", Reciprocal},
    {"Round", Direct<Fn::kRound>},
    {"Sigmoid", Direct<Fn::kSigmoid>},
    {"Sign", Sign},
    {"Sin", Direct<Fn::kSin>},
    {"Sinh", Direct<Fn::kSinh>},
    {"Sqrt", Direct<Fn::kSqrt>},
    {"Sub", Direct<Fn::kSub>},
    {"Sum", Variadic<Fn::kAdd>},
    {"Tan", Direct<Fn::kTan>},
    {"Tanh", Direct<Fn::kTanh>},
    {"Where", Direct<Fn::kSelect>},
    {"Xor", Direct<Fn::kXor>},
});

}  // namespace

OpEntries ElementwiseOps() { return kOps; }

}  // namespace tilewright::importer
