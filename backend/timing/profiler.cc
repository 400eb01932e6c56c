#include "backend/timing/profiler.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/numeric/int128.h"
#include "backend/target.h"
#include "backend/timing/activity.h"
#include "backend/timing/occupancy.h"

namespace tilewright {
namespace {

// Counts stop here, so that their total is still exact as a JSON number.
constexpr int64_t kMaxCount = int64_t{1} << 51;

std::string_view BoundOf(const StepCost& cost) {
  using Share = std::pair<std::string_view, int64_t>;
  return std::ranges::max(
             {Share("compute", cost.compute), Share("exchange", cost.exchange),
              Share("sync", cost.sync), Share("host", cost.host),
              Share("chip_link", cost.chip_link)},
             {}, &Share::second)
      .first;
}

}  // namespace

Profiler::Profiler(const Program& program, const Target& target,
                   ThreadPool& pool)
    : program_(program), target_(target) {
  const Patterns patterns = FindPatterns(program, pool);
  cost_ = TimeProgram(program, patterns, target, pool);
  MeasureMemory(program, patterns, target.tile_bytes(), cost_.code_bytes,
                detail_);
  detail_.set_clock_hz(target.clock_hz());
  detail_.set_exchange_bytes_per_cycle(
      program.tiles * MachineModel(target).MostBytesPerCycle());
}

int64_t Profiler::CyclesOf(int64_t first, int64_t end) const {
  int64_t cycles = 0;
  for (int64_t at = first; at < end; ++at) cycles += cost_.steps[at].total();
  return cycles;
}

int64_t Profiler::RecomputedCycles() const {
  std::vector<int64_t> runs;
  for (const Step& step : program_.steps)
    runs.push_back(program_.layers[step.layer].is_recomputed ? step.assumed_runs
                                                             : 0);
  return TotalsOf(runs).cycles().total();
}

std::vector<int64_t> Profiler::OrAssumed(
    absl::Span<const int64_t> step_runs) const {
  std::vector<int64_t> runs(step_runs.begin(), step_runs.end());
  if (runs.empty()) {
    for (const Step& step : program_.steps) runs.push_back(step.assumed_runs);
  }
  return runs;
}

Profile Profiler::ProfileOf(absl::Span<const int64_t> step_runs) const {
  Profile profile = TotalsOf(step_runs);
  MeasureActivity(program_, cost_, OrAssumed(step_runs),
                  *profile.add_details() = detail_);
  return profile;
}

Profile Profiler::TotalsOf(absl::Span<const int64_t> step_runs) const {
  const std::vector<int64_t> runs = OrAssumed(step_runs);
  StepCost all;
  std::map<LayerId, StepCost> layers;
  for (size_t at = 0; at < cost_.steps.size(); ++at) {
    const Step& step = program_.steps[at];
    for (StepCost* sum : {&all, &layers[step.layer]}) {
      for (const auto count : std::initializer_list<int64_t StepCost::*>{
               &StepCost::sync, &StepCost::exchange, &StepCost::host,
               &StepCost::remote, &StepCost::chip_link, &StepCost::compute,
               &StepCost::macs, &StepCost::exchanged_bytes}) {
        sum->*count = static_cast<int64_t>(std::min<absl::int128>(
            absl::int128(runs[at]) * cost_.steps[at].*count + sum->*count,
            kMaxCount));
      }
      sum->peak_cycles +=
          static_cast<double>(runs[at]) * cost_.steps[at].peak_cycles;
    }
  }
  auto utilisation = [](const StepCost& cost) {
    return cost.peak_cycles /
           static_cast<double>(std::max<int64_t>(cost.total(), 1));
  };

  Profile profile;
  profile.set_fits(fits());
  profile.set_target(target_.name());
  profile.set_tiles(target_.tiles());
  profile.set_chips(1);
  profile.set_replicas(1);
  profile.set_micro_batches(1);
  profile.set_seconds(static_cast<double>(all.total()) / target_.clock_hz());
  profile.set_macs(all.macs);
  profile.set_utilisation(utilisation(all));
  *profile.mutable_memory() = detail_.memory();
  Profile::Cycles& cycles = *profile.mutable_cycles();
  cycles.set_total(all.total());
  cycles.set_compute(all.compute);
  cycles.set_exchange(all.exchange);
  cycles.set_sync(all.sync);
  cycles.set_host(all.host);
  cycles.set_remote(all.remote);
  cycles.set_chip_link(all.chip_link);
  for (const auto& [id, cost] : layers) {
    Profile::Layer& layer = *profile.add_layers();
    layer.set_name(program_.layers[id].name);
    layer.set_op(program_.layers[id].op);
    layer.set_cycles(cost.total());
    layer.set_macs(cost.macs);
    layer.set_utilisation(utilisation(cost));
    layer.set_bound(BoundOf(cost));
    layer.set_exchanged_bytes(cost.exchanged_bytes);
  }
  return profile;
}

}  // namespace tilewright
