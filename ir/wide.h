// Widening: sums and formulas of narrow floats are computed in f32.

#pragma once

#include "ir/builder.h"

namespace tilewright {

// Casts a float narrower than f32 to f32. Any other value stays as it is.
Value Widen(Value x);

}  // namespace tilewright
