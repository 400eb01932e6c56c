#include "backend/timing/assumed_runs.h"

#include <cmath>

namespace tilewright {

std::vector<int64_t> StepRunsFor(const Program& program,
                                 const LanguageWork& work) {
  const std::vector<Step>& steps = program.steps;
  std::vector<int64_t> runs(steps.size());
  for (size_t at = 0; at < steps.size(); ++at)
    runs[at] = steps[at].assumed_runs * work.runs;
  // Steps that run `from` times, or a multiple of it, now run `to` times.
  auto scale = [&](int64_t first, int64_t end, int64_t from, int64_t to) {
    for (int64_t at = first; at < end; ++at) runs[at] = runs[at] / from * to;
  };
  double owed = 0;  // What rounding has left out of the experts' runs so far.
  for (int64_t at = 0; at < std::ssize(steps); ++at) {
    const std::optional<Jump>& jump = steps[at].jump;
    if (!jump || !jump->unless.valid()) continue;
    const OpRole role = program.layers[steps[at].layer].role;
    // This step leaves a loop or skips a branch. Either ends with a jump.
    const int64_t last = jump->to - 1;
    const int64_t other_end = steps[last].jump.value_or(Jump()).to;
    const int64_t all = runs[last];
    if (all == 0) continue;
    if (WalksCache(role)) {
      const int64_t trips =
          role == OpRole::kCacheLoop ? work.blocks : work.window_blocks;
      scale(other_end, at + 1, 2 * work.runs, trips + work.runs);
      scale(at + 1, last + 1, work.runs, trips);
    } else if (role == OpRole::kExpert) {
      owed += static_cast<double>(all) * work.expert_share;
      const int64_t taken = std::min<int64_t>(std::llround(owed), all);
      owed -= static_cast<double>(taken);
      scale(at + 1, last + 1, all, taken);
      scale(last + 1, other_end, all, all - taken);
    }
  }
  return runs;
}

}  // namespace tilewright
