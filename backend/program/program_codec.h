// Serialises a tile program to and from program.proto. Equal programs give
// equal bytes. The bytes say which buffers have initial values, but leave the
// values out.

#pragma once

#include <string>
#include <string_view>

#include "backend/program/program.h"
#include "support/status.h"

namespace tilewright {

// Protobuf limits a program to 2 GiB.
absl::StatusOr<std::string> EncodeProgram(const Program& program);

// Checks only the encoding. VerifyProgram checks the rest.
absl::StatusOr<Program> DecodeProgram(std::string_view bytes);

}  // namespace tilewright
