// Loops and branches, written as C++ functions of the values that they carry.

#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "ir/builder.h"

namespace tilewright {

// Calls `body` once, on an i64 iteration and values of the types of `values`,
// to update those. A body can use no other outer value. The loop carries only
// the values that change, so that what is made of the others, such as narrow
// copies of weights, can be made once, outside it.
void AddLoop(Builder& builder, int64_t trips, Values& values,
             absl::FunctionRef<void(Value, Values&)> body);

// Sends `value` to a slot of the host's tensor `slots` if `condition` holds.
Value SendIf(Value condition, Value slots, Value index, Value value);

}  // namespace tilewright
