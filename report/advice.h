// The changes that would help most, by the profile's own numbers.

#pragma once

#include <vector>

#include "backend/profile.pb.h"
#include "report/page.pb.h"  // IWYU pragma: export

namespace tilewright {

// At most three, the best first. They are about time if the model fits, and
// otherwise about memory, with the profile's remedies before all else.
std::vector<Advice> Advise(const Profile& profile);

}  // namespace tilewright
