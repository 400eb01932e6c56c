// The axes of a design-space sweep, such as chips or precision, and the options
// for each combination of their values.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "runtime/feeds.h"  // IWYU pragma: export
#include "runtime/sweep/subject.h"

namespace tilewright {

inline constexpr int64_t kMaxSweepPoints = 10000;

struct SweepAxis {
  // "target", a field of the target, or an option such as "precision" or
  // "chips". An ONNX model adds its open dimensions, and "batch" for axis 0 of
  // every input. A language model adds its own options.
  std::string name;
  // As the user typed them. A target field's may end in KiB, MiB or GiB.
  std::vector<std::string> values;
};

// Every combination, with the last axis changing fastest.
absl::StatusOr<std::vector<SweepPoint>> SweepPoints(
    const SweepSubject& subject, const SweepPoint& base,
    absl::Span<const SweepAxis> axes);

}  // namespace tilewright
