// A tile program, with its measurements and the story of how it was made.

#pragma once

#include <string>
#include <vector>

#include "absl/types/span.h"
#include "lowering/lower.h"
#include "simulator/profiler.h"

namespace tilewright {

// It can't move, since the profiler refers to the program.
struct Compiled {
  Compiled(Lowered from, const Target& target, ThreadPool& pool)
      : lowered(std::move(from)), profiler(lowered.program, target, pool) {}
  Compiled(const Compiled&) = delete;
  Compiled& operator=(const Compiled&) = delete;

  // `step_runs` says how often each step ran. Without it, this is an estimate.
  Profile ProfileOf(absl::Span<const int64_t> step_runs = {}) const;

  Lowered lowered;
  Profiler profiler;
  std::vector<std::string> decisions;
  // What an estimate takes for granted about loops and branches.
  std::vector<std::string> assumptions;
  // These two are of this process alone, and are not stored.
  bool from_cache = false;
  std::string cache_warning;
};

// An error if a plan is pinned under a name that the report has no plan for.
absl::Status CheckPins(const PlanOptions& options, const Profile& profile);

}  // namespace tilewright
