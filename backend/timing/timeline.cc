#include "backend/timing/timeline.h"

#include <algorithm>
#include <utility>

#include "absl/functional/function_ref.h"
#include "backend/timing/playback.h"

namespace tilewright {
namespace {

constexpr int64_t kMaxActivities = 100'000;

// The critical path of `trips` trips of a loop. Past `settled` trips each adds
// the same, so a long loop is measured from two short ones.
PathCycles Extended(int64_t trips, int64_t settled,
                    absl::FunctionRef<PathCycles(int64_t)> path_of) {
  if (trips <= 3 * settled) return path_of(trips);
  PathCycles path = path_of(2 * settled);
  PathCycles growth = path;
  growth.Add(path_of(settled), -1);
  const double total = growth.total();
  // Of two equal paths, the shorter loop may have taken the other.
  for (double& part : growth.parts) part = std::max(part, 0.0);
  if (total > 0) {
    path.Add(growth, total / growth.total() *
                         static_cast<double>(trips - 2 * settled) /
                         static_cast<double>(settled));
  }
  return path;
}

ByResource BusyCycles(absl::Span<const TimedChip> chips,
                      absl::Span<const Player> players, int64_t link_count,
                      int64_t remote_latency) {
  ByResource most{};
  std::vector<double> links(link_count);
  for (size_t i = 0; i < chips.size(); ++i) {
    const auto& [stage, program, costs, runs] = chips[i];
    ByResource own{};
    for (size_t at = 0; at < runs.size(); ++at) {
      const Step& step = program->steps[at];
      const StepCost& cost = costs->steps[at];
      const Message& message = players[i].messages[at];
      const auto times = static_cast<double>(runs[at]);
      auto add = [&](Resource resource, int64_t cycles) {
        own[static_cast<size_t>(resource)] +=
            times * static_cast<double>(std::max<int64_t>(cycles, 0));
      };
      if (!step.in_background) {
        add(Resource::kTiles, cost.sync + cost.compute);
        add(Resource::kTiles, cost.exchange - message.cycles);
      } else {
        add(Resource::kTiles, cost.launch);
      }
      add(Resource::kHost, cost.host - cost.remote);
      add(Resource::kMemory, cost.remote - remote_latency);
      if (!step.link || !step.link->sent.valid()) continue;
      for (const auto& [link, count] : message.load->links)
        links[link] += times * static_cast<double>(count * message.cycles_each);
    }
    std::ranges::transform(most, own, most.begin(), std::ranges::max);
  }
  most[static_cast<size_t>(Resource::kChipLink)] = std::ranges::max(links);
  return most;
}

// A run that changes state must end before the next can start.
bool RunsOverlap(absl::Span<const TimedChip> chips) {
  return std::ranges::all_of(chips,
                             [](const TimedChip& chip) {
                               return !chip.program->carries_over();
                             }) &&
         (chips.size() > 1 ||
          std::ranges::any_of(chips[0].program->steps, &Step::in_background));
}

// With two buffers, the ends of runs may alternate between two spacings. The
// last run is unlike the others, as it fetches no input for a next.
double MeasurePeriod(absl::Span<const Player> players, const Target& target,
                     int64_t link_count) {
  double period = 0;
  for (const std::vector<double>& ends :
       Play(players, target, link_count, {.runs = 7}).ends)
    period = std::max(period, (ends[5] - ends[3]) / 2);
  return period;
}

}  // namespace

Timeline TimelineOf(absl::Span<const TimedChip> chips, int64_t stages,
                    Batching batching, const Target& target) {
  const bool is_pipeline = chips.size() > 1;
  if (!is_pipeline) batching = {};
  std::vector<const Program*> programs(stages);
  for (const TimedChip& chip : chips) programs[chip.stage] = chip.program;
  LinkPlan links(target, programs);
  std::vector<Player> players;
  for (const auto& [stage, program, cost, runs] : chips) {
    Player& player = players.emplace_back(
        Player{stage, program, cost,
               ScriptOf(*program, *cost, runs,
                        is_pipeline ? std::optional(batching) : std::nullopt)});
    for (const Step& step : program->steps) {
      player.messages.push_back(step.link ? links.MessageOf(stage, *step.link)
                                          : Message());
    }
  }
  auto play = [&](Batching trips, int64_t most_activities) {
    return Play(players, target, links.link_count(),
                {.skipped = {batching.batches - trips.batches,
                             batching.micro_batches - trips.micro_batches},
                 .most_activities = most_activities});
  };

  // A pipeline is full once a micro-batch has been there and back.
  const int64_t settled = std::max<int64_t>(32, 4 * stages);
  Timeline timeline{
      .busy = BusyCycles(chips, players, links.link_count(),
                         MachineModel(target).RemoteLatency()),
      .drawn_micro_batches = std::min(batching.micro_batches, settled)};
  Played drawn = play({1, timeline.drawn_micro_batches}, kMaxActivities);
  timeline.activities = std::move(drawn.activities);
  timeline.latency = Extended(batching.batches, 1, [&](int64_t batches) {
    return Extended(batching.micro_batches, settled, [&](int64_t count) {
      return batches == 1 && count == timeline.drawn_micro_batches
                 ? drawn.critical_path
                 : play({batches, count}, 0).critical_path;
    });
  });

  timeline.period = timeline.latency.total();
  if (RunsOverlap(chips) && batching.batches * batching.micro_batches == 1) {
    timeline.period =
        std::min(timeline.period,
                 std::max(MeasurePeriod(players, target, links.link_count()),
                          std::ranges::max(timeline.busy)));
  }
  if (is_pipeline) return timeline;
  timeline.steps = std::move(drawn.spent);
  const TimedChip& chip = chips[0];
  for (size_t at = 0; at < chip.runs.size(); ++at) {
    if (IsPlain(chip.program->steps[at], chip.cost->steps[at]))
      timeline.steps[at].Add(CyclesOf(chip.cost->steps[at]),
                             static_cast<double>(chip.runs[at]));
  }
  return timeline;
}

}  // namespace tilewright
