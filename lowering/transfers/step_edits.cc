#include "lowering/transfers/step_edits.h"

#include <utility>

namespace tilewright {

void StepEdits::Insert(int64_t at, Side side, Step step) {
  step.assumed_runs = program_.steps[at].assumed_runs;
  added_[at].push_back({side, std::move(step)});
}

void StepEdits::Start(int64_t at, Side side, Step step, int64_t transfer) {
  step.in_background = true;
  Insert(at, side, std::move(step));
  added_[at].back().transfer = transfer;
}

void StepEdits::Await(int64_t at, Side side, LayerId layer, int64_t transfer) {
  Insert(at, side, {.layer = layer, .awaits = transfer});
}

std::vector<int64_t> StepEdits::Apply() {
  std::vector<Step> steps;
  std::vector<int64_t> firsts;
  std::vector<int64_t> starts(transfers_);
  std::vector<int64_t> olds;
  std::vector<size_t> new_waits;
  for (size_t at = 0; at < added_.size(); ++at) {
    auto add = [&](Side side) {
      for (Added& one : added_[at]) {
        if (one.side != side) continue;
        if (one.transfer >= 0) starts[one.transfer] = std::ssize(steps);
        if (one.step.awaits) new_waits.push_back(steps.size());
        steps.push_back(std::move(one.step));
      }
    };
    firsts.push_back(std::ssize(steps));
    add(Side::kStart);
    add(Side::kBefore);
    olds.push_back(std::ssize(steps));
    steps.push_back(std::move(program_.steps[at]));
    add(Side::kAfter);
  }
  firsts.push_back(std::ssize(steps));
  for (const int64_t at : olds) {
    Step& step = steps[at];
    if (step.jump) step.jump->to = firsts[step.jump->to];
    if (step.awaits) step.awaits = olds[*step.awaits];
  }
  for (const size_t at : new_waits)
    steps[at].awaits = starts[steps[at].awaits.value_or(0)];
  program_.steps = std::move(steps);
  return firsts;
}

}  // namespace tilewright
