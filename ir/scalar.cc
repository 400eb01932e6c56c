#include "ir/scalar.h"

#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <limits>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "ir/minifloat.h"

namespace tilewright {
namespace {

uint64_t Mask(DType type) { return ~uint64_t{0} >> (64 - BitsOf(type)); }

// The integer part modulo 2^64, saturating outside [-2^63, 2^64).
int64_t Truncate(double value) {
  if (std::isnan(value)) return 0;
  if (value >= 0x1p64) return std::numeric_limits<int64_t>::max();
  if (value >= 0x1p63)
    return static_cast<int64_t>(static_cast<uint64_t>(value));
  return static_cast<int64_t>(std::fmax(value, -0x1p63));
}

// Rounding to double and then to a narrower type would round twice. So what a
// double can't hold is cut off, and leaves a one behind to break ties.
double ForConversion(DType to, uint64_t magnitude) {
  const int excess =
      std::bit_width(magnitude) - std::numeric_limits<double>::digits;
  if (to != DType::kF64 && excess > 0) {
    const uint64_t last = uint64_t{1} << excess;
    if (magnitude % last != 0)
      magnitude = (magnitude - magnitude % last) | last;
  }
  return static_cast<double>(magnitude);
}

template <typename Float>
std::string Shortest(Float value) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.begin(), text.end(), value).ptr};
}

}  // namespace

Scalar Scalar::FromDouble(DType type, double value) {
  if (type == DType::kF32) {
    return {type, std::bit_cast<uint32_t>(static_cast<float>(value))};
  }
  if (type == DType::kF64) return {type, std::bit_cast<uint64_t>(value)};
  if (IsFloat(type)) return {type, EncodeMinifloat(type, value)};
  if (type == DType::kBool) return {type, value != 0 ? 1U : 0U};
  return FromInt(type, Truncate(value));
}

Scalar Scalar::FromInt(DType type, int64_t value) {
  if (IsInteger(type)) return {type, static_cast<uint64_t>(value) & Mask(type)};
  const auto bits = static_cast<uint64_t>(value);
  return FromDouble(type, value < 0 ? -ForConversion(type, -bits)
                                    : ForConversion(type, bits));
}

Scalar Scalar::Highest(DType type) {
  if (!IsFloat(type)) return {type, Mask(type) >> (IsSigned(type) ? 1 : 0)};
  if (BitsOf(type) < 32) return FromDouble(type, MinifloatMax(type));
  return FromDouble(type, type == DType::kF32
                              ? std::numeric_limits<float>::max()
                              : std::numeric_limits<double>::max());
}

Scalar Scalar::Lowest(DType type) {
  if (IsSigned(type)) return {type, Highest(type).bits + 1};
  if (!IsFloat(type) || type == DType::kF8E8M0) return {type, 0};
  return FromDouble(type, -Highest(type).ToDouble());
}

std::optional<Scalar> Scalar::Parse(DType type, std::string_view text) {
  if (float value = 0; type == DType::kF32 && absl::SimpleAtof(text, &value)) {
    return FromDouble(type, value);
  }
  if (double value = 0; IsFloat(type) && absl::SimpleAtod(text, &value)) {
    return FromDouble(type, value);
  }
  if (uint64_t bits = 0; type == DType::kU64 && absl::SimpleAtoi(text, &bits)) {
    return Scalar{type, bits};
  }
  if (int64_t value = 0; type != DType::kU64 &&
                         absl::SimpleAtoi(text, &value) &&
                         FromInt(type, value).ToInt() == value) {
    return FromInt(type, value);
  }
  return std::nullopt;
}

double Scalar::ToDouble() const {
  if (type == DType::kF32) {
    return std::bit_cast<float>(static_cast<uint32_t>(bits));
  }
  if (type == DType::kF64) return std::bit_cast<double>(bits);
  if (IsFloat(type)) return DecodeMinifloat(type, bits);
  if (type == DType::kU64) return static_cast<double>(bits);
  return static_cast<double>(ToInt());
}

int64_t Scalar::ToInt() const {
  if (IsFloat(type)) return Truncate(ToDouble());
  if (type == DType::kBool) return bits != 0 ? 1 : 0;
  if (!IsSigned(type)) return static_cast<int64_t>(bits & Mask(type));
  const int unused = 64 - BitsOf(type);
  return static_cast<int64_t>(bits << unused) >> unused;
}

Scalar Scalar::Cast(DType to) const {
  if (type == DType::kU64 && IsFloat(to)) {
    return FromDouble(to, ForConversion(to, bits));
  }
  return IsInteger(type) ? FromInt(to, ToInt()) : FromDouble(to, ToDouble());
}

std::string Scalar::ToString() const {
  if (type == DType::kF64) return Shortest(ToDouble());
  if (IsFloat(type)) return Shortest(static_cast<float>(ToDouble()));
  return type == DType::kU64 ? absl::StrCat(bits) : absl::StrCat(ToInt());
}

}  // namespace tilewright
