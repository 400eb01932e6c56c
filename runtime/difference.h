// How far a result is from a reference.

#pragma once

#include "ir/tensor.h"

namespace tilewright {

// The largest difference, as a share of the reference's largest finite
// magnitude. Infinite where the types differ, an integer differs, or only one
// is not finite.
double Difference(const Tensor& result, const Tensor& reference);

// What rounding may explain: eight of the type's steps at 1, but from 1e-3 to
// 1/4.
double ToleranceFor(DType type);

}  // namespace tilewright
