// Estimates the cycles and memory of a whole package, with no device.

#pragma once

#include <cstdint>

#include "backend/package.h"

namespace tilewright {

// With several stages, the cycles are those of the critical path, and the
// memory is the fullest chip's.
Profile ProfileOf(const Package& package);

}  // namespace tilewright
