// Reports as JSON.

#pragma once

#include <string>
#include <string_view>

#include "backend/profile.pb.h"
#include "google/protobuf/message.h"
#include "support/status.h"

namespace tilewright {

// Every key is present, and numbers are numbers.
std::string ToJson(const google::protobuf::Message& report);

// The same, without the details.
std::string ToJson(Profile profile);

// The whole message on one line, for programs to read.
std::string ToCompactJson(const google::protobuf::Message& message);

// Reads what ToJson wrote. Keys of later releases are passed over.
absl::StatusOr<Profile> ParseProfile(std::string_view json);

}  // namespace tilewright
