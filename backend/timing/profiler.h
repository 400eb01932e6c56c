// Measures a program without running it: its cycles, and whether it fits.

#pragma once

#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "backend/profile.pb.h"
#include "backend/timing/clock.h"
#include "support/thread_pool.h"

namespace tilewright {

class Profiler {
 public:
  // The program and the target must outlive the profiler.
  Profiler(const Program& program, const Target& target, ThreadPool& pool);

  bool fits() const {
    return detail_.memory().peak_tile_bytes() <= detail_.memory().tile_bytes();
  }

  // `step_runs` says how many times each step ran. If it is empty, each step's
  // `assumed_runs` is used.
  Profile ProfileOf(absl::Span<const int64_t> step_runs = {}) const;

  // Like ProfileOf, but faster, because it leaves out the details.
  Profile TotalsOf(absl::Span<const int64_t> step_runs = {}) const;

  // Returns the cycles to run each of the steps in [first, end) once.
  int64_t CyclesOf(int64_t first, int64_t end) const;

  // Returns the cycles spent recomputing activations that were dropped to save
  // memory.
  int64_t RecomputedCycles() const;

 private:
  std::vector<int64_t> OrAssumed(absl::Span<const int64_t> step_runs) const;

  const Program& program_;
  const Target& target_;
  ProgramCost cost_;
  Profile::ChipDetail detail_;  // What doesn't depend on the runs.
};

}  // namespace tilewright
