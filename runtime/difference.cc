#include "runtime/difference.h"

#include <algorithm>
#include <cmath>

namespace tilewright {

double Difference(const Tensor& result, const Tensor& reference) {
  if (result == reference) return 0;
  if (result.type() != reference.type() || !IsFloat(result.dtype()))
    return INFINITY;
  double worst = 0;
  double scale = 0;
  for (int64_t i = 0, count = result.elements(); i < count; ++i) {
    const double a = result.Get(i).ToDouble();
    const double b = reference.Get(i).ToDouble();
    if (std::isfinite(a) && std::isfinite(b)) {
      worst = std::max(worst, std::fabs(a - b));
      scale = std::max(scale, std::fabs(b));
    } else if (a != b && !(std::isnan(a) && std::isnan(b))) {
      return INFINITY;
    }
  }
  return worst == 0 ? 0 : worst / scale;
}

Tensor WithoutFlips(const Tensor& result, const Tensor& reference,
                    double tolerance) {
  const DType type = result.dtype();
  if (BitsOf(type) > 8 || result.type() != reference.type()) return result;
  double scale = 0;
  for (const double value : reference.ToDoubles())
    scale = std::fmax(scale, std::fabs(value));
  auto rank = [&](Scalar x) {
    return IsFloat(type) ? static_cast<int64_t>(x.bits) : x.ToInt();
  };
  Tensor mended = Tensor::FromBytes(result.type(), result.bytes());
  int64_t flips = 0;
  for (int64_t i = 0; i < result.elements(); ++i) {
    const Scalar found = result.Get(i);
    const Scalar wanted = reference.Get(i);
    const double gap = std::fabs(found.ToDouble() - wanted.ToDouble());
    if (!std::isfinite(gap) || std::abs(rank(found) - rank(wanted)) != 1)
      continue;
    if (gap > tolerance * scale) ++flips;
    mended.Set(i, wanted);
  }
  // An error of a part in a thousand carries about one fp8 value in a hundred
  // over a boundary.
  constexpr int64_t kOneIn = 32;
  return flips <= 2 + result.elements() / kOneIn ? mended : result;
}

double ToleranceFor(DType type) {
  if (!IsFloat(type)) return 0;
  const double step =
      Scalar{type, Scalar::FromInt(type, 1).bits + 1}.ToDouble() - 1;
  return std::clamp(8 * step, 1e-3, 0.25);
}

}  // namespace tilewright
