#include "report/stage_schedule.h"

#include <algorithm>

#include "report/numbers.h"

namespace tilewright {

StageTotals TotalsOf(const Profile& profile) {
  StageTotals totals{.micro_batches =
                         std::max<int64_t>(profile.micro_batches(), 1)};
  for (const Profile::Stage& stage : profile.stages()) {
    totals.sum += stage.cycles();
    totals.slowest = std::max(totals.slowest, stage.cycles());
    totals.once_sum += stage.once_cycles();
    totals.once_slowest = std::max(totals.once_slowest, stage.once_cycles());
  }
  return totals;
}

bool StagesOverlap(const Profile& profile) {
  const StageTotals totals = TotalsOf(profile);
  int64_t work = 0;
  for (const Profile::Layer& layer : profile.layers()) work += layer.cycles();
  if (work == 0 || totals.micro_batches == 1) return true;
  // The layers have all work of all batches, which gives one batch's time.
  const int64_t passes = totals.micro_batches * totals.sum;
  const double batch = Share(profile.cycles().total(), work) *
                       static_cast<double>(passes + totals.once_sum);
  const int64_t in_turns = passes + totals.once_slowest;
  return 2 * batch <= static_cast<double>(totals.Overlapped() + in_turns);
}

std::vector<std::vector<int64_t>> StageStarts(const Profile& profile) {
  const bool overlap = StagesOverlap(profile);
  std::vector<std::vector<int64_t>> starts(profile.stages_size());
  int64_t now = 0;
  for (int64_t i = 0; i < std::max<int64_t>(profile.micro_batches(), 1); ++i) {
    if (overlap) now = 0;
    for (int stage = 0; stage < profile.stages_size(); ++stage) {
      const int64_t cycles = profile.stages(stage).cycles();
      if (i > 0) now = std::max(now, starts[stage].back() + cycles);
      starts[stage].push_back(now);
      now += cycles;
    }
  }
  for (std::vector<int64_t>& own : starts) own.push_back(now);
  return starts;
}

}  // namespace tilewright
