#include "optimizer/loss_scaling.h"

#include <cmath>
#include <utility>

#include "ir/compose.h"

namespace tilewright {
namespace {

// A vector of one element that is finite only if all of x is. In 32 bits a sum
// will do, which needs no copy: a gradient that overflows it is lost anyway.
Value Digest(Value x) {
  const Dims axes = Range(0, x.rank());
  return Reshape(IsHalf(x.dtype()) ? Reduce(Fn::kMax, Abs(x), axes)
                                   : Reduce(Fn::kAdd, x, axes),
                 {1});
}

}  // namespace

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
  // Small gradients, such as those of biases, share their steps.
  constexpr int64_t kSmall = 4096;
  Values small;
  int64_t joined = 0;
  Values digests;
  for (const Value gradient : gradients) {
    if (gradient.elements() > kSmall) {
      digests.push_back(Cast(Digest(gradient), DType::kF32));
      continue;
    }
    small.push_back(
        Cast(Reshape(gradient, {gradient.elements()}), DType::kF32));
    // They must all be on the tiles at once.
    joined += gradient.elements();
    if (joined < kSmall) continue;
    digests.push_back(Digest(Concat(std::exchange(small, {}), 0)));
    joined = 0;
  }
  if (!digests.empty()) small.push_back(Digest(Concat(digests, 0)));
  return Less(Abs(Reshape(Digest(Concat(small, 0)), {})), INFINITY);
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
