#include "transforms/quantisation/pack_rows.h"

#include <cmath>

#include "ir/compose.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

constexpr double kFractionBits = 23;  // Of f32.

// The scales for groups whose largest magnitudes are `most`, where the largest
// code is `top`.
Value ScalesFor(const op::Pack& pack, Value most, double top) {
  if (pack.scales.type != DType::kF8E8M0)
    return Cast(most / top, pack.scales.type);
  // The MX formats round the scale down and clip, whereas fp8 rounds it up.
  const Value bits =
      IsMx(pack.format)
          ? Bitcast(most * std::exp2(-std::ilogb(top)), DType::kI32)
          : Bitcast(most / top, DType::kI32) + (std::exp2(kFractionBits) - 1);
  const Value exponent = Apply(Fn::kShr, {bits, Like(bits, kFractionBits)});
  return Bitcast(Cast(Max(exponent, 1), DType::kU8), DType::kF8E8M0);
}

}  // namespace

Packed PackRows(Value x, const op::Pack& pack) {
  const Unpacking how =
      Unpacking::Of(pack.format, pack.codes, pack.scales, x.dtype());
  if (IsBlockFloat(pack.format)) {
    const Values parts = x.builder().AddMulti(pack, {x});
    return parts.empty() ? Packed{how, x, x} : Packed{how, parts[0], parts[1]};
  }
  const int64_t width = x.dim(-1);
  const int64_t rows = x.elements() / width;
  const int64_t group = pack.scales.groups.back() == kWholeAxis
                            ? width
                            : pack.scales.groups.back();
  const int64_t padded = RoundUp(width, group);
  const Value groups = Cast(Reshape(Pad(Reshape(x, {rows, width}), {0, 0},
                                        {0, padded - width}, {x.dtype()}),
                                    {rows * padded / group, group}),
                            DType::kF32);
  const double top = Scalar::Highest(pack.codes).ToDouble();
  const Value scales = ScalesFor(pack, Reduce(Fn::kMax, Abs(groups), {1}), top);
  const Value by = Cast(scales, DType::kF32);
  Value codes =
      Select(Less(0, by), Min(Max(groups / by, -top), top), Like(by, 0));
  if (IsInteger(pack.codes)) codes = Apply(Fn::kRound, {codes});
  codes = Reshape(Cast(codes, pack.codes), {rows, padded});
  return {how, Reshape(Slice(codes, 1, 0, width), x.shape()),
          Reshape(scales, GroupedShape(x.shape(), pack.scales.groups))};
}

}  // namespace tilewright
