// The size of a tile program's code on each tile, and where to cut a program
// whose code must be loaded in parts.

#pragma once

#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "backend/timing/traffic.h"

namespace tilewright {

class CodeSizes {
 public:
  // `traffic` is that of each pattern of exchange. All must outlive this.
  CodeSizes(const Program& program, const Patterns& patterns,
            const Target& target, absl::Span<const Traffic> traffic)
      : program_(program),
        patterns_(patterns),
        target_(target),
        traffic_(traffic) {}

  // For each tile, the code of the steps in [first, end), without the resident
  // code. Exchanges that differ only in their buffers' addresses share theirs.
  std::vector<int64_t> Of(int64_t first, int64_t end) const;

  // The first steps of parts that each fit beside the data, and that cut no
  // loop unless it is too long for one. None if a single step doesn't fit.
  std::vector<int64_t> Cut() const;

 private:
  const Program& program_;
  const Patterns& patterns_;
  const Target& target_;
  absl::Span<const Traffic> traffic_;
};

}  // namespace tilewright
