// Helpers that add loops and conditionals to a graph under construction. A
// loop's body is written as a C++ function.

#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "ir/builder.h"

namespace tilewright {

// Adds a loop of `trips` iterations that updates `values`. `body` is called
// once, with the i64 iteration number and stand-ins for `values`, and can use
// no other outer value. Only the values that change are loop-carried, so work
// on the others, such as casting weights to f16, can be hoisted out.
void AddLoop(Builder& builder, int64_t trips, Values& values,
             absl::FunctionRef<void(Value, Values&)> body);

// Sends `value` to a slot of the host's tensor `slots` if `condition` holds.
Value SendIf(Value condition, Value slots, Value index, Value value);

}  // namespace tilewright
