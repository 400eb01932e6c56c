// Estimates the cycles and memory of a whole package, with no device.

#pragma once

#include <cstdint>

#include "backend/package.h"

namespace tilewright {

// With several stages, the cycles are those of the critical path, and the
// memory is the fullest chip's. `runs` says how often each stage's steps run,
// in place of what their programs assume.
Profile ProfileOf(const Package& package,
                  absl::Span<const std::vector<int64_t>> runs = {});

}  // namespace tilewright
