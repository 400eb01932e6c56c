// A profile as one screen of text.

#pragma once

#include <string>

#include "backend/profile.pb.h"

namespace tilewright {

std::string Summarise(const Profile& profile);

}  // namespace tilewright
