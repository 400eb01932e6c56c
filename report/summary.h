// A profile as one screen of text.

#pragma once

#include <string>

#include "backend/profile.pb.h"

namespace tilewright {

std::string Summarise(const Profile& measured);

// A table of the plans of the convs and matmuls.
std::string ListPlans(const Profile& profile);

}  // namespace tilewright
