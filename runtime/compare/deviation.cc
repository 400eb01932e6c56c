#include "runtime/compare/deviation.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace tilewright {

void MeasureDeviation(const Tensor& result, const Tensor& reference,
                      DType narrow, Comparison::Row& row) {
  row.set_type(Info(result.dtype()).name);
  row.set_elements(result.elements());
  if (result.shape() != reference.shape()) return row.set_error(1);
  // An attention mask would drown the values that it lets through.
  constexpr double kMask = 1e30;
  const double least = Scalar{narrow, 1}.ToDouble();
  const std::vector<double> found = result.ToDoubles();
  const std::vector<double> wanted = reference.ToDoubles();
  double errors = 0;
  double squares = 0;
  for (size_t i = 0; i < found.size(); ++i) {
    const double size = std::fabs(wanted[i]);
    const double error = std::fabs(found[i] - wanted[i]);
    if (!std::isfinite(size) || (size > kMask && error < size / 100)) continue;
    if (!std::isfinite(found[i])) {
      row.set_overflows(row.overflows() + 1);
      continue;
    }
    if (found[i] == 0 && size > 0 && size < least)
      row.set_underflows(row.underflows() + 1);
    errors += error * error;
    squares += size * size;
    row.set_max_abs_error(std::max(row.max_abs_error(), error));
    row.set_max_abs_value(std::max(row.max_abs_value(), size));
  }
  row.set_error(errors == 0    ? 0
                : squares == 0 ? 1
                               : std::sqrt(errors / squares));
}

}  // namespace tilewright
