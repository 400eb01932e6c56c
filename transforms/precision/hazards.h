// Judges from an expression's form what 16 bits would do to it.

#pragma once

#include <cstdint>

#include "absl/types/span.h"
#include "ir/graph.h"

namespace tilewright {

// In rising order.
enum class Hazard : uint8_t {
  kNone,  // It is on the scale of the activations that it comes from.
  // It may be far larger or smaller: a sum, a square, a power or a reciprocal.
  // A tensor that is only scaled or shifted by such a statistic is not.
  kRange,
  // A mask, a maximum or a logarithm. What is computed from it needs f32 too,
  // until an exponential or a product ends that.
  kContagious,
};

// Of a constant with this largest magnitude.
Hazard HazardOf(double magnitude, DType narrow);

// Of an expression's result, given those of its arguments.
Hazard HazardOf(const Expr& expr, absl::Span<const Hazard> args, DType narrow);

// Whether the f32 steps are only sums, choices and comparisons, with constants
// that `narrow` holds. With `scaling`, multiplications and divisions by
// constants count too.
bool IsPlain(const Expr& expr, DType narrow, bool scaling);

}  // namespace tilewright
