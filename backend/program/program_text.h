// A tile program as text, for dumps and for tests. This one streams four floats
// to two tiles, negates them there, and streams them back:
//
//   tiles 2
//   %b0 = host f32[4]
//   %b1 = activation f32[4] axes=[[0:2@0, 2:4@1]] addresses=[0]
//   %b2 = host f32[4]
//   inputs [%b0]
//   outputs [%b2]
//   step
//     %b1 = exchange(%b0)
//     %b1 = map(%b1) expr={neg($0:f32)}
//   step
//     %b2 = exchange(%b1)
//
// Layers (%l), buffers (%b) and sources (%s) are each numbered from 0, in the
// order of their lines. "2:4@1" is the range from 2 up to 4, on tile 1. One
// address stands for the same on every tile. Fields at their defaults are left
// out, and an exchange may name a buffer as its source.

#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "backend/program/program.h"
#include "support/status.h"

namespace tilewright {

// An initial value of more than `max_elements` becomes a comment. The program
// that is read back can then be timed, but lacks that constant.
std::string ToText(const Program& program, int64_t max_elements = kMaxElements);

// Checks only the syntax. VerifyProgram checks the rest.
absl::StatusOr<Program> ParseProgram(std::string_view text);

}  // namespace tilewright
