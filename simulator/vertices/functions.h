// The scalar functions, on runs of lanes.

#pragma once

#include <array>
#include <cstdint>

#include "ir/expr.h"

namespace tilewright {

// Computes `count` lanes of `step`, which is neither an argument nor a
// constant, rounded to its type. `from` is the type of its last operand.
void ApplyFunction(const Instruction& step, DType from,
                   const std::array<const void*, 3>& operands, int64_t count,
                   void* result);

// Fn::kStochasticCast, of the elements at `positions` in their tensor.
void CastStochastically(DType to, const float* lanes, const uint64_t* keys,
                        const int64_t* positions, int64_t count, float* result);

}  // namespace tilewright
