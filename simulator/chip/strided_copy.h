// Copies elements along a loop nest.

#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/types/span.h"
#include "backend/program/nest.h"

namespace tilewright {

// `width` is the bytes of an element: 1, 2, 4 or 8.
using Copier = void (*)(absl::Span<const Loop> nest, int64_t width,
                        const std::byte* from, std::byte* to);

// The quickest function for that nest and width.
Copier CopierFor(absl::Span<const Loop> nest, int64_t width);

inline void StridedCopy(absl::Span<const Loop> nest, int64_t width,
                        const std::byte* from, std::byte* to) {
  CopierFor(nest, width)(nest, width, from, to);
}

}  // namespace tilewright
