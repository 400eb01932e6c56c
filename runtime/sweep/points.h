// The axes of a design-space sweep, such as chips or precision, and the options
// for each combination of their values.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "runtime/feeds.h"  // IWYU pragma: export

namespace tilewright {

inline constexpr int64_t kMaxSweepPoints = 10000;

struct SweepAxis {
  // "target", "precision", "chips", "io_tiles", a field of the target, an open
  // dimension of the model, or "batch" for axis 0 of every input.
  std::string name;
  // As the user typed them. A target field's may end in KiB, MiB or GiB.
  std::vector<std::string> values;
};

struct SweepPoint {
  std::vector<std::string> values;  // One for each axis.
  Options options;
};

// Every combination, with the last axis changing fastest.
absl::StatusOr<std::vector<SweepPoint>> SweepPoints(
    const Model& model, const Options& base, absl::Span<const SweepAxis> axes);

}  // namespace tilewright
