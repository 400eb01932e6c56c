// The error for a model that doesn't fit.

#pragma once

#include <optional>

#include "backend/profile.pb.h"
#include "support/status.h"

namespace tilewright {

// Names the worst tile, its excess and what is live there, and carries
// `profile`.
absl::Status DoesNotFit(const Profile& profile);

// The profile, if `status` is such an error.
std::optional<Profile> MisfitOf(const absl::Status& status);

}  // namespace tilewright
