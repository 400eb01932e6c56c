// The IR's scalar functions, applied to arrays of lanes (elements widened to
// the type that vertices compute in).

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

// Rounds stochastically to `to` (Fn::kStochasticCast). `positions` are the
// elements' indices in their whole tensor.
void CastStochastically(DType to, const float* lanes, const uint64_t* keys,
                        const int64_t* positions, int64_t count, float* result);

}  // namespace tilewright
