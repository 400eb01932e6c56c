// The search for the fastest program that fits a chip.
//
// An attempt's program depends on its approach and its room, and not on the
// tiles' real size. So what fits fewer or smaller tiles is a candidate for this
// chip too, and the smaller the graph, the more such candidates are tried.

#pragma once

#include <cstdint>
#include <optional>

#include "compiler/attempt.h"  // IWYU pragma: export

namespace tilewright {

enum class Effort : uint8_t {
  kFirstFit,
  kUsual,     // A few attempts.
  kThorough,  // As many as the graph's size allows.
};

// `io_tiles` is as in Options. If nothing fits, gives the attempt that came
// closest.
absl::StatusOr<Attempt> SearchForFit(const FitProblem& problem,
                                     std::optional<int64_t> io_tiles,
                                     Effort effort);

}  // namespace tilewright
