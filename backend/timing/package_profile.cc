#include "backend/timing/package_profile.h"

#include <algorithm>
#include <cmath>

#include "backend/timing/activity.h"
#include "backend/timing/energy.h"
#include "backend/timing/joint_profile.h"

namespace tilewright {
namespace {

// Splits a chip's own time into that of a micro-batch, and the rest of a batch.
void MeasureStage(const TimedChip& chip, const Profile::ChipDetail::Steps& took,
                  Batching batching, Profile::Stage& stage) {
  const std::vector<Step>& steps = chip.program->steps;
  std::vector<bool> is_within(steps.size(), batching.micro_batches == 1);
  for (int64_t end = 0; end < std::ssize(steps); ++end) {
    // A loop ends with its jump back.
    const std::optional<Jump>& jump = steps[end].jump;
    if (!jump ||
        chip.program->layers[steps[end].layer].role != OpRole::kMicroBatchLoop)
      continue;
    for (int64_t at = jump->to; at <= end; ++at) is_within[at] = true;
  }
  double within = 0;
  double remote = 0;
  double outside = 0;
  for (int at = 0; at < took.runs_size(); ++at) {
    const double runs = static_cast<double>(took.runs(at)) /
                        static_cast<double>(batching.batches);
    (is_within[at] ? within : outside) +=
        runs *
        static_cast<double>(took.sync(at) + took.chip_link(at) + took.host(at) +
                            took.exchange(at) + took.compute(at));
    if (is_within[at])
      remote += runs * static_cast<double>(chip.cost->steps[at].remote);
  }
  const auto count = static_cast<double>(batching.micro_batches);
  stage.set_cycles(std::llround(within / count));
  stage.set_remote_cycles(std::llround(std::min(remote, within) / count));
  stage.set_once_cycles(std::llround(outside));
}

Profile ProfileOfStages(const Package& package,
                        absl::Span<const std::vector<int64_t>> runs) {
  const auto& [stages, batches, micro_batches, overlap, sharing] = package;
  auto runs_of = [&](int64_t stage) {
    return runs.empty() ? absl::Span<const int64_t>() : runs[stage];
  };
  if (stages.size() == 1) return stages[0].chip->ProfileOf(runs_of(0));
  std::vector<Profile> profiles;
  std::vector<TimedChip> chips;
  for (const auto& [chip, inputs, outputs, first_layer, recomputes] : stages) {
    const int64_t index = std::ssize(chips);
    Profile& profile = profiles.emplace_back(
        chip->ProfileOf(runs_of(index), {index, std::ssize(stages)}));
    Profile::Stage& stage = *profile.add_stages();
    stage.set_first_layer(first_layer);
    stage.set_peak_tile_bytes(profile.memory().peak_tile_bytes());
    MeasureStage(
        chips.emplace_back(chip->profiler.Timed(index, runs_of(index))),
        profile.details(0).steps(), {batches, micro_batches}, stage);
    if (recomputes) {
      profile.add_decisions(
          absl::StrCat("Stashed only the inputs of each micro-batch, and ran "
                       "its forward pass again, at a cost of ",
                       chip->profiler.RecomputedCycles(), " cycles"));
    }
    for (std::string& decision : *profile.mutable_decisions())
      decision = absl::StrCat("On stage ", index, ": ", decision);
  }
  Profile all = JoinChips(profiles);
  const double busy =
      all.utilisation() * static_cast<double>(all.cycles().total());
  ShowTimeline(TimelineOf(chips, std::ssize(chips), {batches, micro_batches},
                          package.target()),
               package.target().clock_hz(), all);
  if (!overlap) {
    all.add_warnings(
        "each micro-batch needs what a later stage makes of the one before, so "
        "the stages take turns");
  }
  all.set_chips(std::ssize(profiles));
  all.set_micro_batches(micro_batches);
  all.set_utilisation(busy / static_cast<double>(std::max<int64_t>(
                                 1, all.cycles().total() * all.chips())));
  return all;
}

// The shards work in step, so they multiply the work and not the time.
void CountAllShards(int64_t shards, Profile& profile) {
  profile.set_chips(profile.chips() * shards);
  profile.set_macs(profile.macs() * shards);
  MultiplyEnergy(shards, profile);
  SettleEnergy(profile);
  profile.mutable_memory()->set_weight_bytes(profile.memory().weight_bytes() *
                                             shards);
  for (Profile::Layer& layer : *profile.mutable_layers()) {
    layer.set_macs(layer.macs() * shards);
    layer.set_exchanged_bytes(layer.exchanged_bytes() * shards);
  }
}

}  // namespace

Profile ProfileOf(const Package& package,
                  absl::Span<const std::vector<int64_t>> runs) {
  Profile profile = ProfileOfStages(package, runs);
  CountAllShards(package.shards(), profile);
  if (package.sharing.empty()) return profile;
  profile.set_sharing(package.sharing);
  profile.add_decisions(package.sharing);
  auto& decisions = *profile.mutable_decisions();
  std::rotate(decisions.begin(), decisions.end() - 1, decisions.end());
  return profile;
}

}  // namespace tilewright
