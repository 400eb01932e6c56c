#include "backend/timing/script.h"

#include <algorithm>

namespace tilewright {
namespace {

struct Loop {
  int64_t first = 0;
  int64_t last = 0;
  OpRole role = OpRole::kPlain;
  int64_t trips = 1;
};

// Inner loops come before outer ones. No loop lies within another of its own
// role, which bounds the timeline's work whatever a stored program holds.
std::vector<Loop> FindLoops(const Program& program,
                            absl::Span<const int64_t> runs, Batching batching) {
  std::vector<Loop> loops;
  int64_t last_batch = -1;
  for (int64_t at = 0; at < std::ssize(program.steps); ++at) {
    const Step& step = program.steps[at];
    if (!step.jump || step.jump->to > at) continue;
    const int64_t first = step.jump->to;
    const OpRole role = program.layers[step.layer].role;
    if (role == OpRole::kBatchLoop && first > last_batch) {
      loops.push_back({first, last_batch = at, role, batching.batches});
    } else if (role == OpRole::kMicroBatchLoop &&
               (loops.empty() || first > loops.back().last)) {
      loops.push_back({first, at, role,
                       std::clamp<int64_t>(runs[at] / batching.batches, 1,
                                           batching.micro_batches)});
    }
  }
  return loops;
}

}  // namespace

PathCycles CyclesOf(const StepCost& cost) {
  PathCycles cycles;
  cycles[Cause::kCompute] = static_cast<double>(cost.compute);
  cycles[Cause::kExchange] = static_cast<double>(cost.exchange);
  cycles[Cause::kSync] = static_cast<double>(cost.sync);
  return cycles;
}

Script ScriptOf(const Program& program, const ProgramCost& cost,
                absl::Span<const int64_t> runs,
                std::optional<Batching> pipeline) {
  const std::vector<Loop> loops =
      pipeline ? FindLoops(program, runs, *pipeline) : std::vector<Loop>();
  std::vector<double> times(runs.begin(), runs.end());
  std::vector<bool> is_head(runs.size());
  std::vector<bool> in_micro_batch(runs.size(),
                                   pipeline && pipeline->micro_batches == 1);
  for (const Loop& loop : loops) {
    is_head[loop.first] = true;
    for (int64_t at = loop.first; at <= loop.last; ++at) {
      times[at] /= static_cast<double>(loop.trips);
      if (loop.role == OpRole::kMicroBatchLoop) in_micro_batch[at] = true;
    }
  }

  Script script;
  std::vector<Script::Line>& lines = script.lines;
  std::vector<int64_t> line_of(runs.size());
  auto loop = loops.begin();
  for (int64_t at = 0; at < std::ssize(runs); ++at) {
    const bool is_plain = IsPlain(program.steps[at], cost.steps[at]);
    if (!is_plain || is_head[at] || lines.empty() || !lines.back().work ||
        lines.back().back_to) {
      lines.push_back({.step = at,
                       .times = times[at],
                       .in_micro_batch = in_micro_batch[at]});
      if (is_plain) lines.back().work.emplace();
    }
    if (std::optional<PathCycles>& work = lines.back().work)
      work->Add(CyclesOf(cost.steps[at]), times[at]);
    line_of[at] = std::ssize(lines) - 1;
    if (loop == loops.end() || loop->last != at) {
      if (const std::optional<Jump>& jump = program.steps[at].jump;
          jump && jump->to <= at)
        lines.back().back_to = jump->to;
      continue;
    }
    lines.push_back({.step = at,
                     .loop = loop->role,
                     .head = line_of[loop->first],
                     .trips = loop->trips});
    ++loop;
  }
  return script;
}

}  // namespace tilewright
