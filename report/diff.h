// What changed between two runs.

#pragma once

#include <string>

#include "backend/profile.pb.h"

namespace tilewright {

// The totals, and then each layer that differs, the greatest change first.
// Layers pair up by name and op.
std::string Diff(const Profile& a, const Profile& b);

}  // namespace tilewright
