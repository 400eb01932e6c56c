#include "ir/minifloat.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "absl/log/log.h"

namespace tilewright {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// What a format does with the codes above its largest value.
enum class Specials : uint8_t {
  kIeee,          // Infinity, then NaNs.
  kNan,           // One NaN for each sign.
  kNegativeZero,  // There are none: the code of -0 is the only NaN.
  kNone,
};

struct Format {
  int mantissa_bits;
  int bias;
  uint32_t max_code;
  Specials specials;
};

Format FormatOf(DType type) {
  switch (type) {
    case DType::kF4E2M1:
      return {1, 1, 0x7, Specials::kNone};
    case DType::kF8E4M3FN:
      return {3, 7, 0x7e, Specials::kNan};
    case DType::kF8E4M3FNUZ:
      return {3, 8, 0x7f, Specials::kNegativeZero};
    case DType::kF8E5M2:
      return {2, 15, 0x7b, Specials::kIeee};
    case DType::kF8E5M2FNUZ:
      return {2, 16, 0x7f, Specials::kNegativeZero};
    case DType::kBF16:
      return {7, 127, 0x7f7f, Specials::kIeee};
    case DType::kF16:
      return {10, 15, 0x7bff, Specials::kIeee};
    default:
      LOG(FATAL) << "not a minifloat: " << type;
  }
}

// E8M0 is a bare exponent, with no sign and no zero. Ties round up.
constexpr int kE8M0Bias = 127;
constexpr uint32_t kE8M0Nan = 0xff;

// ldexp and ilogb would take most of the time of converting a model's weights.
constexpr int kDoubleMantissaBits = 52;
constexpr int kDoubleBias = 1023;

double PowerOfTwo(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + kDoubleBias)
                               << kDoubleMantissaBits);
}

int ExponentOf(double magnitude) {
  return static_cast<int>(std::bit_cast<uint64_t>(magnitude) >>
                          kDoubleMantissaBits) -
         kDoubleBias;
}

uint32_t EncodeE8M0(double value) {
  if (!std::isfinite(value) || value <= 0) return kE8M0Nan;
  const int exponent = std::ilogb(value);
  const int up = std::ldexp(value, -exponent) >= 1.5 ? 1 : 0;
  return std::clamp<int>(exponent + up + kE8M0Bias, 0, kE8M0Nan);
}

}  // namespace

double DecodeMinifloat(DType type, uint32_t code) {
  if (type == DType::kF8E8M0) {
    return code == kE8M0Nan ? kNan
                            : std::ldexp(1, static_cast<int>(code) - kE8M0Bias);
  }
  const Format format = FormatOf(type);
  const uint32_t sign_bit = 1U << (BitsOf(type) - 1);
  const uint32_t magnitude = code & (sign_bit - 1);
  const double sign = (code & sign_bit) != 0 ? -1 : 1;
  if (format.specials == Specials::kNegativeZero && code == sign_bit) {
    return kNan;
  }
  if (magnitude > format.max_code) {
    const bool infinite =
        format.specials == Specials::kIeee && magnitude == format.max_code + 1;
    return infinite ? sign * INFINITY : std::copysign(kNan, sign);
  }
  const int exponent =
      std::max(1, static_cast<int>(magnitude >> format.mantissa_bits));
  const uint32_t significand =
      magnitude - ((exponent - 1) << format.mantissa_bits);
  return sign * significand *
         PowerOfTwo(exponent - format.bias - format.mantissa_bits);
}

uint32_t EncodeMinifloat(DType type, double value) {
  if (type == DType::kF8E8M0) return EncodeE8M0(value);
  const Format format = FormatOf(type);
  const uint32_t sign_bit = 1U << (BitsOf(type) - 1);
  const uint32_t sign = std::signbit(value) ? sign_bit : 0;
  if (std::isfinite(value)) {
    const double size = std::fabs(value);
    const int exponent = std::max(ExponentOf(size), 1 - format.bias);
    // The sum has no bits left for a fraction, so it rounds, with ties to even.
    const auto significand = static_cast<uint32_t>(std::bit_cast<uint64_t>(
        size * PowerOfTwo(format.mantissa_bits - exponent) +
        PowerOfTwo(kDoubleMantissaBits)));
    // A significand that rounded up to a power of two carries by itself.
    const uint32_t magnitude =
        ((exponent + format.bias - 1) << format.mantissa_bits) + significand;
    if (magnitude == 0 && format.specials == Specials::kNegativeZero) return 0;
    if (magnitude <= format.max_code) return sign | magnitude;
  }
  const uint32_t overflow = sign | (format.max_code + 1);
  switch (format.specials) {
    case Specials::kIeee:
      return overflow |
             (std::isnan(value) ? 1U << (format.mantissa_bits - 1) : 0);
    case Specials::kNan:
      return overflow;
    case Specials::kNegativeZero:
      return sign_bit;
    case Specials::kNone:
      break;
  }
  return std::isnan(value) ? sign ^ sign_bit : sign | format.max_code;
}

double MinifloatMax(DType type) {
  return DecodeMinifloat(
      type, type == DType::kF8E8M0 ? kE8M0Nan - 1 : FormatOf(type).max_code);
}

}  // namespace tilewright
