// Describes where the parts of a concat or split lie in the whole tensor: boxes
// ("windows") that cover a shape exactly once. Unrelated to the chip's tiles.

#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "ir/permutation.h"
#include "ir/shape.h"
#include "support/status.h"

namespace tilewright {

class Tiling {
 public:
  Tiling() = default;  // A scalar's shape, with no windows.

  // Checks for windows out of bounds, overlaps and gaps.
  static absl::StatusOr<Tiling> Create(Dims shape, std::vector<Box> windows);
  // Windows of the given shapes, end to end along `axis`.
  static absl::StatusOr<Tiling> AlongAxis(absl::Span<const Dims> shapes,
                                          int64_t axis);

  const Dims& shape() const { return shape_; }
  const std::vector<Box>& windows() const { return windows_; }

  // The same windows, with the axes reordered.
  Tiling Permuted(const Permutation& permutation) const;

  bool operator==(const Tiling&) const = default;
  template <typename H>
  friend H AbslHashValue(H hash, const Tiling& tiling) {
    return H::combine(std::move(hash), tiling.shape_, tiling.windows_);
  }

 private:
  Tiling(Dims shape, std::vector<Box> windows)
      : shape_(std::move(shape)), windows_(std::move(windows)) {}

  Dims shape_;
  std::vector<Box> windows_;
};

}  // namespace tilewright
