#include "runtime/not_finite.h"

#include <cmath>
#include <cstdint>
#include <limits>

namespace tilewright {
namespace {

// In IEEE's formats, magnitudes order as their bits do: infinity comes after
// all numbers, and NaN after infinity.
template <typename Bits>
bool HasBitsFrom(const Tensor& tensor, uint64_t least) {
  const auto bound = static_cast<Bits>(least);
  constexpr Bits kMagnitude = std::numeric_limits<Bits>::max() >> 1;
  Bits found = 0;
  for (const Bits bits : tensor.As<Bits>())
    found |= static_cast<Bits>((bits & kMagnitude) >= bound);
  return found != 0;
}

bool HasNanOrInfinity(const Tensor& tensor, bool only_nan) {
  const DType type = tensor.dtype();
  if (!IsFloat(type)) return false;
  const uint64_t least =
      Scalar::FromDouble(type, INFINITY).bits + (only_nan ? 1 : 0);
  if (BitsOf(type) == 16) return HasBitsFrom<uint16_t>(tensor, least);
  if (BitsOf(type) == 32) return HasBitsFrom<uint32_t>(tensor, least);
  if (BitsOf(type) == 64) return HasBitsFrom<uint64_t>(tensor, least);
  for (const double value : tensor.ToDoubles()) {
    if (only_nan ? std::isnan(value) : !std::isfinite(value)) return true;
  }
  return false;
}

}  // namespace

bool HasNan(const Tensor& tensor) {
  return HasNanOrInfinity(tensor, /*only_nan=*/true);
}

bool IsFinite(const Tensor& tensor) {
  return !HasNanOrInfinity(tensor, /*only_nan=*/false);
}

}  // namespace tilewright
