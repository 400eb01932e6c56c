// Exact conversion between double and the float types narrower than f32.

#pragma once

#include <cstdint>

#include "ir/dtype.h"

namespace tilewright {

double DecodeMinifloat(DType type, uint32_t code);

// Rounds to nearest, ties to even. Overflow gives infinity where the type has
// it, else NaN where it has that, else the largest value.
uint32_t EncodeMinifloat(DType type, double value);

// The largest finite value.
double MinifloatMax(DType type);

}  // namespace tilewright
