// A profile or a comparison as JSON.

#pragma once

#include <string>

#include "google/protobuf/message.h"

namespace tilewright {

// Every key is present, and numbers are numbers.
std::string ToJson(const google::protobuf::Message& report);

}  // namespace tilewright
