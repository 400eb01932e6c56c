// Builds the IR for automatic (dynamic) loss scaling, which keeps small
// gradients from underflowing in f16.

#pragma once

#include "ir/builder.h"
#include "optimizer/spec.h"
#include "support/status.h"

namespace tilewright {

// The smallest loss scale. If gradients are still not finite at this scale, the
// scale is not the cause.
inline constexpr double kLeastLossScale = 0x1p-24;

absl::Status CheckLossScaling(const LossScaling& scaling);

// A bool scalar: whether every element of every gradient is finite.
Value AllFinite(const Values& gradients);

// Updates the f32 scale, and the i64 count of updates since it last changed.
void AdjustLossScale(const LossScaling& scaling, Value all_finite, Value& scale,
                     Value& clean_updates);

}  // namespace tilewright
