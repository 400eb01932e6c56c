// The straight-through estimator, which lets gradients bypass an op that has no
// useful gradient, such as rounding.

#pragma once

#include <string_view>

#include "ir/compose.h"

namespace tilewright {

// The op type in the origin of the select below, by which autodiff knows it.
inline constexpr std::string_view kStraightThrough = "StraightThrough";

// Gives `value`, but sends its gradient to `carrier`, of the same type.
inline Value StraightThrough(Value value, Value carrier) {
  Builder& builder = value.builder();
  const Origin origin = builder.origin();
  builder.set_origin({origin.node, std::string(kStraightThrough)});
  const Value result =
      Select(Full(builder, Scalar::FromInt(DType::kBool, 1)), value, carrier);
  builder.set_origin(origin);
  return result;
}

}  // namespace tilewright
