// A profile as a Chrome trace, which Perfetto opens.

#pragma once

#include <string>

#include "backend/profile.pb.h"

namespace tilewright {

// Each chip is a process. Its threads are the layers, the phases and a few
// tiles. A step that runs several times is one slice, as long as all of them.
std::string ToTrace(const Profile& profile);

}  // namespace tilewright
