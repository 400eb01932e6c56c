// Conversions between element types.

#include <array>
#include <string>

#include "importer/ops/families.h"
#include "importer/ops/formulas.h"

namespace tilewright::importer {
namespace {

// E8M0 is the exponent of an f32, so adding to the fraction rounds it.
Value ToExponent(Value x, const std::string& rounding, bool saturate) {
  constexpr double kUnit = 1 << 23;
  constexpr double kNanCode = 255;
  const Value bits = Bitcast(Abs(Cast(x, DType::kF32)), DType::kU32);
  const double carry = rounding == "up"        ? kUnit - 1
                       : rounding == "nearest" ? kUnit / 2
                                               : 0;
  const Value code =
      Min((bits + carry) / kUnit, saturate ? kNanCode - 1 : kNanCode);
  return Bitcast(Cast(Select(IsNan(x), Like(code, kNanCode), code), DType::kU8),
                 DType::kF8E8M0);
}

Value Convert(Node& node, DType to) {
  const Value x = node.input(0);
  const bool saturate = node.Int("saturate", 1) != 0;
  const std::string rounding =
      node.Choice("round_mode", {"up", "down", "nearest"});
  if (to == x.dtype()) return x;
  if (to == DType::kF8E8M0) return ToExponent(x, rounding, saturate);
  if (!IsFp8(to) || !saturate) return Cast(x, to);
  return SaturatingCast(IsFloat(x.dtype()) ? x : Cast(x, DType::kF32), to);
}

DType TargetOf(Node& node) {
  node.Check(node.Int("to") != 0, "the type to cast to is undefined");
  return node.Type("to", DType::kF32);
}

Value CastTo(Node& node) { return Convert(node, TargetOf(node)); }

Value CastLike(Node& node) { return Convert(node, node.input(1).dtype()); }

Value BitCast(Node& node) {
  Value x = node.input(0);
  const DType to = TargetOf(node);
  // To ONNX a bool is a byte.
  if (x.dtype() == DType::kBool) x = Cast(x, DType::kU8);
  return Cast(Bitcast(x, to == DType::kBool ? DType::kU8 : to), to);
}

constexpr auto kOps = std::to_array<OpEntry>({
    {"BitCast", BitCast},
    {"Cast", CastTo, "Not to or from strings."},
    {"CastLike", CastLike},
});

}  // namespace

OpEntries CastOps() { return kOps; }

}  // namespace tilewright::importer
