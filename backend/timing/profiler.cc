#include "backend/timing/profiler.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "backend/grid.h"
#include "backend/machine/area.h"
#include "backend/target.h"
#include "backend/timing/activity.h"
#include "backend/timing/energy.h"
#include "backend/timing/network_detail.h"
#include "backend/timing/occupancy.h"

namespace tilewright {
namespace {

// Sums over all runs of some steps.
struct Totals {
  PathCycles cycles;
  double streaming =
      0;  // The cycles of its transfers to and from remote memory.
  double macs = 0;
  double exchanged_bytes = 0;
  double peak_cycles = 0;
  Picojoules energy;

  double utilisation() const {
    return peak_cycles / std::max(cycles.total(), 1.0);
  }

  // Where the tiles wait for remote memory, the compute that overlaps its
  // transfers is not what bounds them.
  std::string_view Bound(bool has_dram) const {
    PathCycles work = cycles;
    if (has_dram && work[Cause::kRemote] > 0)
      work[Cause::kRemote] =
          std::max(work[Cause::kRemote], std::min(streaming, cycles.total()));
    return BoundOf(ToCycles(work), has_dram);
  }
};

// Counts stop where they are still exact as JSON numbers.
int64_t Count(double sum) { return std::llround(std::min(sum, 0x1p51)); }

}  // namespace

Profiler::Profiler(const Program& program, const Target& target,
                   ThreadPool& pool)
    : program_(program), target_(target) {
  const Patterns patterns = FindPatterns(program, pool);
  cost_ = TimeProgram(program, patterns, target, pool);
  MeasureMemory(program, patterns, target.tile_bytes(), cost_.code_bytes,
                detail_);
  detail_.mutable_memory()->set_remote_capacity_bytes(target.remote_bytes());
  detail_.set_clock_hz(target.clock_hz());
  detail_.set_idle_watts(AreaOf(target).total() *
                         target.energy().idle_watts_per_mm2());
  detail_.set_io_tiles(program.io_tiles);
  detail_.set_exchange_bytes_per_cycle(
      program.tiles * MachineModel(target).MostBytesPerCycle());
}

int64_t Profiler::CyclesOf(int64_t first, int64_t end) const {
  int64_t cycles = 0;
  for (int64_t at = first; at < end; ++at) {
    if (!program_.steps[at].in_background) cycles += cost_.steps[at].total();
  }
  return cycles;
}

double Profiler::CyclesWhere(
    absl::FunctionRef<bool(const Step&)> counts) const {
  double cycles = 0;
  for (int64_t at = 0; at < std::ssize(program_.steps); ++at) {
    const Step& step = program_.steps[at];
    if (counts(step))
      cycles += static_cast<double>(step.assumed_runs) *
                static_cast<double>(CyclesOf(at, at + 1));
  }
  return cycles;
}

int64_t Profiler::LoadingCycles() const {
  return Count(CyclesWhere([](const Step& step) { return step.loads_code; }));
}

double Profiler::WaitsWhere(absl::FunctionRef<bool(const Step&)> counts,
                            Cause cause) const {
  const Timeline timeline = TimelineOf({Timed(0)}, 1, {}, target_);
  double cycles = 0;
  for (int64_t at = 0; at < std::ssize(program_.steps); ++at) {
    if (counts(program_.steps[program_.steps[at].awaits.value_or(at)]))
      cycles += timeline.steps[at][cause];
  }
  return cycles;
}

int64_t Profiler::SlicingCycles() const {
  return Count(WaitsWhere(&Step::streams_slices, Cause::kHost) +
               WaitsWhere(&Step::streams_slices, Cause::kRemote));
}

int64_t Profiler::StreamingCycles() const {
  return Count(WaitsWhere(
      [](const Step& step) {
        return !step.streams_slices() && !step.loads_code;
      },
      Cause::kRemote));
}

int64_t Profiler::RecomputedCycles() const {
  return Count(CyclesWhere([&](const Step& step) {
    return program_.layers[step.layer].is_recomputed;
  }));
}

TimedChip Profiler::Timed(int64_t stage,
                          absl::Span<const int64_t> step_runs) const {
  TimedChip chip{
      stage, &program_, &cost_, {step_runs.begin(), step_runs.end()}};
  if (chip.runs.empty()) {
    for (const Step& step : program_.steps)
      chip.runs.push_back(step.assumed_runs);
  }
  return chip;
}

Profile Profiler::ProfileOf(absl::Span<const int64_t> step_runs,
                            Seat seat) const {
  const TimedChip chip = Timed(seat.stage, step_runs);
  const Timeline timeline = TimelineOf({chip}, seat.stages, {}, target_);
  Totals all;
  double launches = 0;
  std::map<LayerId, Totals> layers;
  for (size_t at = 0; at < cost_.steps.size(); ++at) {
    const StepCost& cost = cost_.steps[at];
    const auto runs = static_cast<double>(chip.runs[at]);
    if (cost.launch > 0) launches += runs;
    for (Totals* sum : {&all, &layers[program_.steps[at].layer]}) {
      sum->cycles.Add(timeline.steps[at]);
      sum->streaming += runs * static_cast<double>(cost.remote);
      sum->macs += runs * static_cast<double>(cost.macs);
      sum->exchanged_bytes += runs * static_cast<double>(cost.exchanged_bytes);
      sum->peak_cycles += runs * cost.peak_cycles;
      sum->energy.Add(cost.energy, runs);
    }
  }

  Profile profile;
  profile.set_fits(fits());
  profile.set_target(target_.name());
  profile.set_tiles(target_.tiles());
  profile.set_has_dram(target_.has_memory());
  profile.set_io_tiles(program_.io_tiles);
  profile.set_idle_tiles(target_.tiles() - program_.all_tiles());
  profile.set_chips(1);
  profile.set_replicas(1);
  profile.set_shards(program_.shards);
  profile.set_micro_batches(1);
  profile.set_macs(Count(all.macs));
  profile.set_launches(Count(launches));
  profile.set_utilisation(all.utilisation());
  *profile.mutable_memory() = detail_.memory();
  for (const auto& [id, sum] : layers) {
    Profile::Layer& layer = *profile.add_layers();
    layer.set_name(program_.layers[id].name);
    layer.set_op(program_.layers[id].op);
    layer.set_cycles(ToCycles(sum.cycles).total());
    layer.set_macs(Count(sum.macs));
    layer.set_utilisation(sum.utilisation());
    layer.set_bound(sum.Bound(target_.has_memory()));
    layer.set_exchanged_bytes(Count(sum.exchanged_bytes));
    layer.set_energy(sum.energy.total() * kJoulesInPicojoule);
  }
  MeasureActivity(program_, cost_, chip.runs, timeline,
                  *profile.add_details() = detail_);
  if (HasGrid(target_)) {
    *profile.mutable_details(0)->mutable_network() =
        MeasureNetwork(target_, cost_, chip.runs);
  }
  ShowTimeline(timeline, target_.clock_hz(), profile);
  *profile.mutable_area() = AreaOf(target_);
  AddEnergy(all.energy, profile);
  SettleEnergy(profile);
  return profile;
}

}  // namespace tilewright
