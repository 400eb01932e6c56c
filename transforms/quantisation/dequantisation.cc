#include "transforms/quantisation/dequantisation.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "transforms/matching.h"

namespace tilewright {
namespace {

// The operands of `x`, if a map that does only `fn` makes it.
std::optional<Values> OperandsOf(Value x, Fn fn) {
  const auto* map = MadeBy<op::Map>(x);
  if (map == nullptr || map->expr.code.back().fn != fn) return std::nullopt;
  const Values sources = SourcesOf(x);
  Values operands;
  for (int i = 0; i < Info(fn).operands; ++i) {
    const Instruction& read = map->expr.code[map->expr.code.back().operands[i]];
    if (read.fn != Fn::kArg) return std::nullopt;
    operands.push_back(sources[read.immediate]);
  }
  return operands;
}

// Whether a type holds any code less any zero point.
bool IsRoomy(DType type) {
  return BitsOf(type) >= 16 && (IsFloat(type) || IsSigned(type));
}

bool IsExactCast(DType from, DType to) {
  if (from == DType::kBool || !IsRoomy(to)) return false;
  if (!IsFloat(from)) return BitsOf(from) <= 8;
  return to == DType::kF32
             ? BitsOf(from) < 32
             : IsHalf(to) && BitsOf(from) <= 8 && from != DType::kF8E8M0;
}

Value BeforeExactCasts(Value x) {
  while (const std::optional<Values> cast = OperandsOf(x, Fn::kCast)) {
    if (!IsExactCast(cast->front().dtype(), x.dtype())) break;
    x = cast->front();
  }
  return x;
}

// A scale or a zero point without its repeats.
struct Grouped {
  Value value;
  PerGroup operand;
  std::optional<double> uniform;  // Its one value, if it is a known number.
};

std::optional<double> UniformValue(Value x) {
  const auto* constant = MadeBy<op::Constant>(x);
  if (constant == nullptr || !constant->value.is_held()) return std::nullopt;
  const Tensor values = *constant->value.Read();
  for (int64_t i = 1; i < values.elements(); ++i) {
    if (values.Get(i) != values.Get(0)) return std::nullopt;
  }
  return values.Get(0).ToDouble();
}

// Nothing, unless elements share each value. Otherwise `x` is just data.
std::optional<Grouped> WithoutRepeats(Value x) {
  const int64_t elements = x.elements();
  std::vector<GroupView> views;
  for (Value last; std::exchange(last, x) != x;)
    x = BeforeExactCasts(BeforeViews(x, views));
  const bool is_padded = std::ranges::any_of(views, [](const GroupView& view) {
    return std::holds_alternative<op::Pad>(view);
  });
  if (is_padded || BitsOf(x.dtype()) > 32 || x.dtype() == DType::kBool)
    return std::nullopt;
  Grouped grouped{x,
                  {},
                  x.elements() == 1 || !IsFloat(x.dtype()) ? UniformValue(x)
                                                           : std::nullopt};
  Groups groups(x.shape(), {x.dtype(), Dims(x.rank(), 1)});
  for (const GroupView& view : std::views::reverse(views)) {
    groups.Follow(view, [&](const GroupView& own) {
      grouped.value = Viewed(grouped.value, own);
    });
  }
  grouped.operand = groups.operand();
  if (grouped.value.elements() * 2 > elements && !grouped.uniform)
    return std::nullopt;
  return grouped;
}

std::optional<Packed> AsCodes(Value x) {
  const Value codes = BeforeExactCasts(x);
  const Unpacking how{codes.dtype()};
  if (codes == x || !how.Verify(codes.rank()).ok()) return std::nullopt;
  return Packed{how, codes};
}

std::optional<Packed> AsCentred(Value x) {
  Value inner = x;
  if (const std::optional<Values> cast = OperandsOf(x, Fn::kCast);
      cast && IsSigned(cast->front().dtype()) && IsRoomy(x.dtype()))
    inner = cast->front();
  const std::optional<Values> terms = OperandsOf(inner, Fn::kSub);
  if (!terms) return AsCodes(x);
  std::optional<Packed> packed = AsCodes(terms->front());
  if (!packed) return std::nullopt;
  const std::optional<Grouped> zeros = WithoutRepeats(terms->back());
  if (!zeros) return std::nullopt;
  Unpacking& how = packed->how;
  const double zero = zeros->uniform.value_or(NAN);
  if (zero == 0 || (IsInteger(how.from) &&
                    Scalar::FromDouble(how.from, zero).ToDouble() == zero)) {
    how.zero = static_cast<int64_t>(zero);
  } else {
    how.zeros = zeros->operand;
    packed->zeros = zeros->value;
  }
  return packed;
}

std::optional<Packed> AsScaled(Value x) {
  const std::optional<Values> factors = OperandsOf(x, Fn::kMul);
  if (!factors) return AsCentred(x);
  for (const size_t i : {0, 1}) {
    std::optional<Packed> packed = AsCentred((*factors)[i]);
    if (!packed) continue;
    const std::optional<Grouped> scales = WithoutRepeats((*factors)[1 - i]);
    if (!scales) continue;
    if (scales->uniform) {
      packed->how.scale = Scalar::FromDouble(DType::kF32, *scales->uniform);
    } else {
      packed->how.scales = scales->operand;
      packed->scales = scales->value;
    }
    return packed;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Packed> AsDequantised(Value x) {
  std::vector<GroupView> views;
  x = BeforeViews(x, views);
  const DType to = x.dtype();
  if (const std::optional<Values> cast = OperandsOf(x, Fn::kCast);
      cast && IsHalf(to) && cast->front().dtype() == DType::kF32)
    x = cast->front();
  std::optional<Packed> packed = AsScaled(x);
  if (!packed) return std::nullopt;
  packed->how.to = to;
  if (!packed->how.Verify(x.rank()).ok()) return std::nullopt;
  for (const GroupView& view : std::views::reverse(views)) packed->Follow(view);
  return packed;
}

}  // namespace tilewright
