#include "ir/packing.h"

#include <algorithm>
#include <cmath>

#include "support/arithmetic.h"
#include "support/status.h"

namespace tilewright {

std::optional<Packing> ParsePacking(std::string_view name) {
  constexpr auto kNames = WordsOf(Packing());
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end()) return std::nullopt;
  return static_cast<Packing>(found - kNames.begin());
}

Dims GroupedShape(Dims shape, DimSpan groups) {
  for (size_t i = 0; i < shape.size(); ++i)
    shape[i] = groups[i] == kWholeAxis ? 1 : CeilDiv(shape[i], groups[i]);
  return shape;
}

Unpacking Unpacking::Of(Packing format, DType from, PerGroup scales, DType to) {
  Unpacking how{.from = from, .to = to, .scales = std::move(scales)};
  // A block float's exponent is that of its magnitudes' highest bit.
  if (IsBlockFloat(format))
    how.scale = Scalar::FromDouble(DType::kF32, std::exp2(2 - BitsOf(from)));
  return how;
}

absl::InlinedVector<PerGroup, 2> Unpacking::operands() const {
  absl::InlinedVector<PerGroup, 2> all;
  if (scales) all.push_back(*scales);
  if (zeros) all.push_back(*zeros);
  return all;
}

std::optional<Packing> Unpacking::block_format() const {
  if (!scales || scales->type != DType::kF8E8M0 || zeros || zero != 0)
    return std::nullopt;
  for (const Packing format :
       {Packing::kBfp8, Packing::kBfp4, Packing::kMxfp8, Packing::kMxfp4}) {
    if (CodeType(format) == from) return format;
  }
  return std::nullopt;
}

int64_t Unpacking::largest() const {
  const int64_t low = Scalar::Lowest(from).ToInt();
  const int64_t high = Scalar::Highest(from).ToInt();
  return zeros ? high - low : std::max(high - zero, zero - low);
}

absl::Status Unpacking::Verify(int rank) const {
  if (BitsOf(from) > 8 || from == DType::kBool || from == DType::kF8E8M0)
    return Invalid(from, " is no type for codes");
  if (zero != 0 && (IsFloat(from) || zeros || zero_code().ToInt() != zero))
    return Invalid("codes of ", from, " can't have the zero point ", zero);
  const bool is_valid =
      to == DType::kI32
          ? IsInteger(from) && !scales && scale == Unpacking().scale &&
                (!zeros || zeros->type == from)
          : (to == DType::kF32 || IsHalf(to)) && scale.type == DType::kF32;
  if (!is_valid) return Invalid("cannot unpack ", from, " to ", to, " so");
  for (const auto& [type, groups] : operands()) {
    if (rank == 0 || std::ssize(groups) != rank || !CheckShape(groups).ok() ||
        BitsOf(type) > 32)
      return Invalid("codes of rank ", rank, " can't have ", type,
                     " for groups of ", ToString(groups));
  }
  return absl::OkStatus();
}

}  // namespace tilewright
