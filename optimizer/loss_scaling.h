// Automatic loss scaling, as IR.

#pragma once

#include "ir/builder.h"
#include "optimizer/spec.h"
#include "support/status.h"

namespace tilewright {

// Gradients that are not finite even here have not overflowed by the scale.
inline constexpr double kLeastLossScale = 0x1p-24;

absl::Status CheckLossScaling(const LossScaling& scaling);

// A bool scalar: whether every element of every gradient is finite.
Value AllFinite(const Values& gradients);

// Updates the f32 scale, and the i64 count of updates since it last changed.
void AdjustLossScale(const LossScaling& scaling, Value all_finite, Value& scale,
                     Value& clean_updates);

}  // namespace tilewright
