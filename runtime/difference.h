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

// For types of 8 bits or fewer, where a value near a boundary may round either
// way: `result`, with the reference's value wherever its own is the next one up
// or down. It changes nothing if so many differ by over `tolerance` that chance
// can't be the cause.
Tensor WithoutFlips(const Tensor& result, const Tensor& reference,
                    double tolerance);

}  // namespace tilewright
