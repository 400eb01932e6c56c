// The profile of a model that runs as several segments, one after another.

#pragma once

#include "absl/types/span.h"
#include "backend/profile.pb.h"

namespace tilewright {

// Cycles and layers add up. Each segment has the chip to itself, so the memory
// is that of the one that needs most.
Profile JoinProfiles(absl::Span<const Profile> segments);

}  // namespace tilewright
