// Reorders the nodes of a schedule so that transfers start as soon as they can,
// and other work runs until each has ended. Like the scheduler, it knows
// nothing of the IR.

#pragma once

#include <vector>

#include "absl/types/span.h"
#include "transforms/memory/scheduler.h"

namespace tilewright {

struct Durations {
  double work = 0;      // On the tiles.
  double transfer = 0;  // After that, on a queue that all transfers share.
};

// Returns an order of the nodes. Those that are `eager` go as soon as what they
// read has arrived, and the others keep their order.
std::vector<int> HideLatency(const ScheduleProblem& problem,
                             absl::Span<const Durations> durations,
                             const std::vector<bool>& eager);

}  // namespace tilewright
