// Packs buffers into one range of addresses, so that no two that are live at
// once overlap.

#pragma once

#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "backend/program/liveness.h"  // IWYU pragma: export

namespace tilewright {

struct SpaceRequest {
  Lifetime lifetime;
  int64_t bytes = 0;
};

// Takes the largest first, and gives each the lowest multiple of `alignment`
// that is free for its lifetime.
std::vector<int64_t> FirstFit(absl::Span<const SpaceRequest> requests,
                              int64_t alignment);

}  // namespace tilewright
