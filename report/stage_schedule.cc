#include "report/stage_schedule.h"

#include <algorithm>

namespace tilewright {

std::vector<std::vector<int64_t>> StageStarts(const Profile& profile) {
  std::vector<std::vector<int64_t>> starts;
  std::vector<int64_t> ready(std::max<int64_t>(profile.micro_batches(), 1));
  for (const Profile::Stage& stage : profile.stages()) {
    std::vector<int64_t>& own = starts.emplace_back();
    int64_t free = 0;
    for (int64_t& cycle : ready) {
      own.push_back(std::max(free, cycle));
      cycle = free = own.back() + stage.cycles();
    }
  }
  for (std::vector<int64_t>& own : starts) own.push_back(ready.back());
  return starts;
}

}  // namespace tilewright
