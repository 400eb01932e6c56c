// A chip's program, reduced to what the timeline must follow: the steps that
// use a resource other than the tiles, and the summed work between them.

#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "backend/timing/clock.h"
#include "backend/timing/path.h"  // IWYU pragma: export

namespace tilewright {

// A loop's trips are all alike, so its steps are timed once, with all cycles
// multiplied by `times`. Only the loops of a pipeline go trip by trip, since
// their trips wait for other chips.
struct Script {
  struct Line {
    int64_t step = 0;
    double times = 1;
    // If set, the line stands for plain steps from `step` on, which take this.
    std::optional<PathCycles> work;
    // At the end of a loop that goes trip by trip: its role, its first line and
    // its trips.
    OpRole loop = OpRole::kPlain;
    int64_t head = 0;
    int64_t trips = 1;
    bool in_micro_batch = false;
    // If the line ends a loop that is timed once: the step that it jumps back
    // to.
    std::optional<int64_t> back_to;
  };

  std::vector<Line> lines;
};

// The trips of a training step's two loops.
struct Batching {
  int64_t batches = 1;
  int64_t micro_batches = 1;  // In a batch.
};

// `runs` says how often each step runs. With `pipeline`, the loops over batches
// and micro-batches go trip by trip.
Script ScriptOf(const Program& program, const ProgramCost& cost,
                absl::Span<const int64_t> runs,
                std::optional<Batching> pipeline);

// Whether a step uses only the tiles, so that it takes CyclesOf(cost) wherever
// it stands.
inline bool IsPlain(const Step& step, const StepCost& cost) {
  return !step.in_background && !step.awaits && !step.link && cost.host == 0;
}
PathCycles CyclesOf(const StepCost& cost);

}  // namespace tilewright
