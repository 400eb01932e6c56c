// The timeline of a run: when the tiles, the host link, remote memory and the
// links between chips each work. Latency, throughput and the critical path all
// come from it. The clock says what each step costs, and the program says which
// of them overlap.

#pragma once

#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "backend/timing/script.h"  // IWYU pragma: export

namespace tilewright {

// One stage of a package.
struct TimedChip {
  int64_t stage = 0;
  const Program* program = nullptr;
  const ProgramCost* cost = nullptr;
  std::vector<int64_t> runs;  // How often each step runs.
};

struct Timeline {
  PathCycles latency;  // The critical path of one run.
  // The cycles from one run's end to the next, when they follow back to back.
  double period = 0;
  // The cycles of one run for which the busiest of its kind works.
  ByResource busy{};
  // Only for a lone chip: what each step adds to the latency, in all its runs.
  std::vector<PathCycles> steps;
  // The activities of one run. Of a pipeline, they show one batch of
  // `drawn_micro_batches`, which may be fewer than it has.
  std::vector<Activity> activities;
  int64_t drawn_micro_batches = 1;
};

// `chips` is all `stages` of a package, or one of them alone. That one then
// finds each message from another stage waiting.
Timeline TimelineOf(absl::Span<const TimedChip> chips, int64_t stages,
                    Batching batching, const Target& target);

}  // namespace tilewright
