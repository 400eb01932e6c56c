// A profile as the JSON report.

#pragma once

#include <string>

#include "backend/profile.pb.h"

namespace tilewright {

// Every key is present, and numbers are numbers.
std::string ToJson(const Profile& profile);

}  // namespace tilewright
