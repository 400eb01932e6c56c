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

double ToleranceFor(DType type) {
  if (!IsFloat(type)) return 0;
  const double step =
      Scalar{type, Scalar::FromInt(type, 1).bits + 1}.ToDouble() - 1;
  return std::clamp(8 * step, 1e-3, 0.25);
}

}  // namespace tilewright
