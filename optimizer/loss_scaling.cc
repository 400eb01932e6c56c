#include "optimizer/loss_scaling.h"

#include <cmath>

#include "ir/compose.h"

namespace tilewright {

absl::Status CheckLossScaling(const LossScaling& scaling) {
  if (std::isnan(scaling.scale) || scaling.scale < kLeastLossScale ||
      scaling.scale > 0x1p127) {
    return Invalid("the loss scale is ", scaling.scale,
                   ", but must be from 2^-24 to 2^127");
  }
  if (scaling.growth_interval < 1) {
    return Invalid("the loss scale's growth interval is ",
                   scaling.growth_interval, ", but must be 1 or more");
  }
  return absl::OkStatus();
}

Value AllFinite(const Values& gradients) {
  // A maximum passes NaN on.
  Values peaks;
  for (const Value gradient : gradients) {
    const Value peak =
        Reduce(Fn::kMax, Abs(gradient), Range(0, gradient.rank()));
    peaks.push_back(Cast(Reshape(peak, {1}), DType::kF32));
  }
  return Less(Reshape(Reduce(Fn::kMax, Concat(peaks, 0), {0}), {}), INFINITY);
}

void AdjustLossScale(const LossScaling& scaling, Value all_finite, Value& scale,
                     Value& clean_updates) {
  const Value run = clean_updates + 1;
  const Value is_due =
      LessEqual(Full(run.builder(),
                     Scalar::FromInt(DType::kI64, scaling.growth_interval)),
                run);
  const Value doubled = scale * 2;
  const Value grown = Select(is_due & Less(doubled, INFINITY), doubled, scale);
  scale = Select(all_finite, grown, scale * 0.5);
  clean_updates = Select(all_finite & Not(is_due), run, Like(run, 0));
}

}  // namespace tilewright
