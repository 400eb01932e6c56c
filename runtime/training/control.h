// Loops and branches, written as C++ functions of the values that they carry.

#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "ir/builder.h"

namespace tilewright {

// Calls `body` once, on an i64 iteration and values of the types of `carried`,
// to update those. One trip needs no loop. A body can use no other outer value.
void Repeat(int64_t trips, Values& carried,
            absl::FunctionRef<void(Value, Values&)> body);

// Sends `value` to a slot of the host's tensor `slots` if `condition` holds.
Value SendIf(Value condition, Value slots, Value index, Value value);

}  // namespace tilewright
