// The static memory allocator: gives buffers addresses, so that no two that are
// live at once overlap.
//
// It packs the buffers once, largest first, each at the lowest address that is
// free for its lifetime. That settles which lies above which. On each tile, the
// blocks then sink as far as their real sizes allow.

#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "backend/program/first_fit.h"

namespace tilewright {

class Allocator {
 public:
  using Request = SpaceRequest;  // Its bytes are those on a typical tile.

  explicit Allocator(absl::Span<const Request> requests);

  // A value for each of a batch of tiles, which are quicker to place together.
  using ByTile = std::array<int64_t, 48>;

  // Replaces each buffer's size on each tile with its end address there.
  void Place(absl::Span<ByTile> buffers) const;

 private:
  struct Stacked {
    size_t buffer;
    std::vector<size_t> rests_on;
  };
  std::vector<Stacked> from_bottom_;
};

}  // namespace tilewright
