// A tile program as the bytes of program.proto. Equal programs give equal
// bytes.

#pragma once

#include <string>
#include <string_view>

#include "backend/program.h"
#include "support/status.h"

namespace tilewright {

// Protobuf limits a program, with its weights, to 2 GiB.
absl::StatusOr<std::string> EncodeProgram(const Program& program);

// Checks the format, but not that the program makes sense.
absl::StatusOr<Program> DecodeProgram(std::string_view bytes);

}  // namespace tilewright
