// Gives addresses to buffers whose lifetimes are known. Every tile has the same
// lifetimes and its own sizes, so the conflicts are found once.

#pragma once

#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "backend/liveness.h"

namespace tilewright {

class Allocator {
 public:
  // Buffers are placed in this order, and the largest first works best.
  explicit Allocator(absl::Span<const Lifetime> lifetimes);

  struct Request {
    int64_t buffer;  // A position in `lifetimes`.
    int64_t bytes;
  };

  // Puts each at the lowest aligned address that is free throughout its life.
  // The requests ascend by buffer, and may leave some buffers out.
  std::vector<int64_t> Place(absl::Span<const Request> requests) const;

 private:
  // For each buffer, the earlier ones that are live with it.
  std::vector<std::vector<int32_t>> conflicts_;
};

}  // namespace tilewright
