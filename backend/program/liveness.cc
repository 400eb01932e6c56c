#include "backend/program/liveness.h"

#include <algorithm>

namespace tilewright {

IdVector<BufferId, Lifetime> FindLifetimes(const Program& program) {
  IdVector<BufferId, Lifetime> lives(program.buffers.size());
  const int64_t steps = std::ssize(program.steps);
  std::vector<std::vector<BufferId>> used(steps);
  for (int64_t at = 0; at < steps; ++at) {
    const Step& step = program.steps[at];
    used[at] = program.BuffersOf(step);
    for (const BufferId id : used[at]) {
      lives[id] = {lives[id].last < 0 ? at : lives[id].first, at};
    }
    if (!step.jump) continue;
    for (int64_t inside = step.jump->to; inside <= at; ++inside) {
      for (const BufferId id : used[inside]) {
        if (lives[id].first < step.jump->to) lives[id].last = at;
      }
    }
  }
  for (int64_t i = 0; i < program.buffers.size(); ++i) {
    if (program.buffers[BufferId(i)].is_resident())
      lives[BufferId(i)] = {0, std::max<int64_t>(steps - 1, 0)};
  }
  return lives;
}

}  // namespace tilewright
