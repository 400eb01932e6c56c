// Tells whether a target is a preset, whatever its name.

#pragma once

#include <string>

#include "backend/target.h"

namespace tilewright {

// The first preset with all of the target's figures besides its name, its area
// and its energy. It is empty if there is none.
std::string SamePreset(const Target& target);

}  // namespace tilewright
