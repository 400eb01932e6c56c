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

// `io_tiles` is as in Options. A search that is not thorough makes only a few
// attempts. If nothing fits, gives the attempt that came closest.
absl::StatusOr<Attempt> SearchForFit(const FitProblem& problem,
                                     std::optional<int64_t> io_tiles,
                                     bool is_thorough);

}  // namespace tilewright
