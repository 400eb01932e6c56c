#include "report/stage_schedule.h"

#include <algorithm>

#include "report/numbers.h"

namespace tilewright {

bool StagesOverlap(const Profile& profile) {
  int64_t sum = 0;
  int64_t slowest = 0;
  int64_t once_sum = 0;
  int64_t once_slowest = 0;
  for (const Profile::Stage& stage : profile.stages()) {
    sum += stage.cycles();
    slowest = std::max(slowest, stage.cycles());
    once_sum += stage.once_cycles();
    once_slowest = std::max(once_slowest, stage.once_cycles());
  }
  int64_t work = 0;
  for (const Profile::Layer& layer : profile.layers()) work += layer.cycles();
  if (work == 0) return true;
  // The layers have all work of all batches, which gives one batch's time.
  const int64_t count = std::max<int64_t>(profile.micro_batches(), 1);
  const double batch = Share(profile.cycles().total(), work) *
                       static_cast<double>(count * sum + once_sum);
  const int64_t overlapped = sum + (count - 1) * slowest + once_slowest;
  const int64_t in_turns = count * sum + once_slowest;
  return count == 1 || 2 * batch <= static_cast<double>(overlapped + in_turns);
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
