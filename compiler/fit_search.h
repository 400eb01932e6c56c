// The search for the fastest program that fits a chip.
//
// Each attempt plans for some room on a tile, taken from one fixed ladder of
// sizes. Its program doesn't depend on the tiles' real size. So whatever fits
// smaller tiles is also a candidate for larger ones.

#pragma once

#include <cstdint>
#include <optional>

#include "compiler/attempt.h"  // IWYU pragma: export

namespace tilewright {

struct SearchOptions {
  std::optional<int64_t> io_tiles;  // As in Options.
  bool takes_first_fit = false;
};

// If nothing fits, gives the attempt that came closest.
absl::StatusOr<Attempt> SearchForFit(const FitProblem& problem,
                                     const SearchOptions& options);

}  // namespace tilewright
