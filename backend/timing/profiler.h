// Measures one chip's program without running it: its cycles, and whether it
// fits.

#pragma once

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "backend/profile.pb.h"
#include "backend/timing/timeline.h"
#include "support/thread_pool.h"

namespace tilewright {

// Where a chip stands in its pipeline, which decides the routes of its
// messages.
struct Seat {
  int64_t stage = 0;
  int64_t stages = 1;
};

class Profiler {
 public:
  // The program and the target must outlive the profiler.
  Profiler(const Program& program, const Target& target, ThreadPool& pool);

  bool fits() const {
    const Profile::Memory& memory = detail_.memory();
    return memory.peak_tile_bytes() <= memory.tile_bytes() &&
           memory.remote_bytes() <= memory.remote_capacity_bytes();
  }

  // The chip's profile by itself, with no waiting for other stages. `step_runs`
  // says how many times each step ran. If it is empty, each step's
  // `assumed_runs` is used.
  Profile ProfileOf(absl::Span<const int64_t> step_runs = {},
                    Seat seat = {}) const;

  // The chip as a timeline takes it. The result points into the profiler.
  TimedChip Timed(int64_t stage,
                  absl::Span<const int64_t> step_runs = {}) const;

  // Returns the tiles' cycles to run each of the steps in [first, end) once.
  int64_t CyclesOf(int64_t first, int64_t end) const;

  // These return the cycles that the tiles wait for code in parts, for slices,
  // and for whole tensors in remote memory.
  int64_t LoadingCycles() const;
  int64_t SlicingCycles() const;
  int64_t StreamingCycles() const;

  // Returns the cycles spent recomputing activations that were dropped to save
  // memory.
  int64_t RecomputedCycles() const;

 private:
  double CyclesWhere(absl::FunctionRef<bool(const Step&)> counts) const;
  // That part of the critical path which belongs to those steps.
  double WaitsWhere(absl::FunctionRef<bool(const Step&)> counts,
                    Cause cause) const;

  const Program& program_;
  const Target& target_;
  ProgramCost cost_;
  Profile::ChipDetail detail_;  // What doesn't depend on the runs.
};

}  // namespace tilewright
