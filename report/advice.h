// The changes to a model that would help most, by bounds from its own profile.
// Changes to the chip are measured instead, in the profile's `what_if`.

#pragma once

#include <vector>

#include "backend/profile.pb.h"
#include "report/page.pb.h"  // IWYU pragma: export

namespace tilewright {

// At most three, the best first. They are about time if the model fits, and
// otherwise about memory, with the profile's remedies before all else.
std::vector<Advice> Advise(const Profile& profile);

}  // namespace tilewright
