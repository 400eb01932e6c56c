#include "backend/program/liveness.h"

#include <algorithm>

namespace tilewright {

IdVector<BufferId, Lifetime> FindLifetimes(const Program& program) {
  IdVector<BufferId, Lifetime> lives(program.buffers.size());
  const int64_t steps = std::ssize(program.steps);
  std::vector<std::vector<BufferId>> used(steps);
  std::vector<BufferId> always;
  for (int64_t at = 0; at < steps; ++at) {
    const Step& step = program.steps[at];
    used[at] = program.BuffersOf(step);
    if (step.awaits) {
      const Step& transfer = program.steps[*step.awaits];
      const bool is_brief = *step.awaits < at || transfer.streams_slices();
      for (const BufferId id : program.BuffersOf(transfer))
        (is_brief ? used[at] : always).push_back(id);
    }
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
  const std::vector<Lifetime> loops = FindInnermostLoops(program);
  for (int64_t at = 0; at < steps; ++at) {
    const Step& step = program.steps[at];
    if (!step.in_background || !step.streams_slices()) continue;
    for (const BufferId id : used[at]) {
      if (id == step.stream->index) continue;
      lives[id] = {std::min(lives[id].first, loops[at].first),
                   std::max(lives[id].last, loops[at].last)};
    }
  }
  for (int64_t i = 0; i < program.buffers.size(); ++i) {
    if (program.buffers[BufferId(i)].is_resident()) always.emplace_back(i);
  }
  for (const BufferId id : always)
    lives[id] = {0, std::max<int64_t>(steps - 1, 0)};
  return lives;
}

std::vector<Lifetime> FindInnermostLoops(const Program& program) {
  std::vector<Lifetime> loops(program.steps.size());
  std::vector<Lifetime> open = {{0, std::ssize(loops) - 1}};
  for (int64_t at = std::ssize(loops) - 1; at >= 0; --at) {
    while (open.back().first > at) open.pop_back();
    if (const std::optional<Jump>& jump = program.steps[at].jump;
        jump && jump->to <= at)
      open.push_back({jump->to, at});
    loops[at] = open.back();
  }
  return loops;
}

std::vector<int64_t> FindBasicBlocks(const Program& program) {
  std::vector<int64_t> firsts = {0, std::ssize(program.steps)};
  for (int64_t at = 0; at < std::ssize(program.steps); ++at) {
    if (const std::optional<Jump>& jump = program.steps[at].jump)
      firsts.insert(firsts.end(), {at + 1, jump->to});
  }
  std::ranges::sort(firsts);
  firsts.erase(std::ranges::unique(firsts).begin(), firsts.end());
  return firsts;
}

}  // namespace tilewright
