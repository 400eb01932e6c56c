// Says how far estimates like a report's have been checked against hardware.

#pragma once

#include <string>

#include "backend/profile.pb.h"

namespace tilewright {

// One sentence, by the report's preset and its kind of work. It is empty for a
// report with no chip.
std::string ValidationOf(const Profile& profile);

}  // namespace tilewright
