// Chooses where in the host's memory each block of the tiles lies.

#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include "backend/program/patterns.h"

namespace tilewright {

inline constexpr int64_t kCacheLine = 64;

struct Placement {
  // How the host keeps a buffer's blocks.
  enum class Keeping : uint8_t {
    kOwn,  // Each tile has its own bytes.
    // Tiles that hear one multicast share its bytes, as no vertex writes them.
    kShared,
    // It has no place. One vertex reads it, just after its exchange.
    kFleeting,
  };

  struct Place {
    Keeping keeping = Keeping::kOwn;
    int64_t start = 0;
    const int64_t* offsets = nullptr;  // Of each instance, from the start.
  };

  IdVector<BufferId, Place> of_buffer;
  std::deque<std::vector<int64_t>> offsets;
  int64_t bytes = 0;
  std::vector<int64_t> tile_starts;  // Only from PlaceByTile.
};

// Each tile is one array of `extents[tile]` bytes, which has each block at its
// real address.
Placement PlaceByTile(const Program& program, const Patterns& patterns,
                      absl::Span<const int64_t> extents);

// Each buffer is one array, which has its blocks in the order of their tiles.
// So a step reads and writes the host's memory in a few long streams.
Placement PlaceByBuffer(const Program& program, const Patterns& patterns);

}  // namespace tilewright
