// The straight-through estimator, which lets gradients bypass an op that has no
// useful gradient, such as rounding.

#pragma once

#include "ir/compose.h"

namespace tilewright {

// Gives `value`, but sends its gradient to `carrier`, of the same type.
inline Value StraightThrough(Value value, Value carrier) {
  Builder& builder = value.builder();
  const Origin origin = builder.origin();
  builder.set_origin(
      {origin.node, "StraightThrough", OpRole::kStraightThrough});
  const Value result =
      Select(Full(builder, Scalar::FromInt(DType::kBool, 1)), value, carrier);
  builder.set_origin(origin);
  return result;
}

}  // namespace tilewright
