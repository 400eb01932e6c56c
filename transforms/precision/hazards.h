// Numerical hazards for mixed precision: judges from an expression's form
// whether its result could overflow, underflow or lose accuracy in 16 bits.
// `narrow` is the low-precision type, f16 or bf16.

#pragma once

#include <cstdint>

#include "absl/types/span.h"
#include "ir/graph.h"

namespace tilewright {

// From least to most severe.
enum class Hazard : uint8_t {
  kNone,  // It is on the scale of the activations that it comes from.
  // It may be far larger or smaller: a sum, a square, a power or a reciprocal.
  // A tensor that is only scaled or shifted by such a statistic is not.
  kRange,
  // An out-of-range mask (-1e9 in f16), a maximum or a logarithm. Values
  // computed from it need f32 too, up to an exponential, conv or matmul.
  kContagious,
};

// Returns the hazard of a constant whose largest magnitude is `magnitude`.
Hazard HazardOf(double magnitude, DType narrow);

// Returns the hazard of an expression's result, given those of its arguments.
Hazard HazardOf(const Expr& expr, absl::Span<const Hazard> args, DType narrow);

// Whether `expr` is simple enough to run in 16 bits: its f32 steps only add,
// subtract, select and compare, with constants that fit `narrow`. `scaling`
// also allows multiplications other than squares, divisions by constants,
// and in f16 the error function.
bool IsPlain(const Expr& expr, DType narrow, bool scaling);

}  // namespace tilewright
