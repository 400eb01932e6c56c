// A chip's area, from the parts of its target. docs/energy.md has the formula.

#pragma once

#include "backend/profile.pb.h"
#include "backend/target.h"

namespace tilewright {

Profile::Area AreaOf(const Target& target);

}  // namespace tilewright
