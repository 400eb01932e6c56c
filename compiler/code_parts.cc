#include "compiler/code_parts.h"

#include <algorithm>
#include <utility>

#include "backend/timing/code.h"

namespace tilewright {

bool LoadCodeInParts(Program& program, std::vector<PlanRecord>& plans,
                     const Target& target, ThreadPool& pool) {
  const Patterns patterns = FindPatterns(program, pool);
  const std::vector<Traffic> traffic =
      TrafficOfPatterns(program, patterns, target, pool);
  const std::vector<int64_t> firsts =
      CodeSizes(program, patterns, target, traffic).Cut();
  if (firsts.size() < 2) return false;
  auto loads_up_to = [&](int64_t at) {
    return std::ranges::upper_bound(firsts, at) - firsts.begin();
  };
  auto moved = [&](int64_t at) { return at + loads_up_to(at); };
  std::vector<Step> steps;
  for (int64_t at = 0; at < std::ssize(program.steps); ++at) {
    Step& step = program.steps[at];
    if (std::ranges::binary_search(firsts, at))
      steps.push_back({.layer = step.layer,
                       .assumed_runs = step.assumed_runs,
                       .loads_code = true});
    if (step.awaits) step.awaits = moved(*step.awaits);
    if (step.jump) {
      const int64_t to = step.jump->to;
      const bool is_loaded =
          loads_up_to(to) == loads_up_to(at) || to == std::ssize(program.steps);
      step.jump->to = moved(to) - (is_loaded ? 0 : 1);
      // A loop that lies in one part loads it only on entry.
      if (is_loaded && to <= at && std::ranges::binary_search(firsts, to))
        steps[moved(to) - 1].assumed_runs -= step.assumed_runs;
    }
    steps.push_back(std::move(step));
  }
  program.steps = std::move(steps);
  for (PlanRecord& plan : plans) {
    plan.first_step = moved(plan.first_step);
    plan.end_step = std::max(plan.first_step, moved(plan.end_step - 1) + 1);
  }
  return true;
}

}  // namespace tilewright
