#include "backend/timing/package_profile.h"

#include <algorithm>
#include <cmath>

#include "backend/timing/joint_profile.h"

namespace tilewright {
namespace {

// A chip's cycles within the loops over micro-batches, and outside them.
struct Shares {
  Profile::Cycles within;
  Profile::Cycles outside;
};

Shares SharesOf(const ChipProgram& chip, bool has_micro_batches) {
  const std::vector<Step>& steps = chip.program.steps;
  std::vector<int64_t> within(steps.size());
  std::vector<int64_t> outside(steps.size());
  for (size_t at = 0; at < steps.size(); ++at)
    (has_micro_batches ? outside : within)[at] = steps[at].assumed_runs;
  for (size_t end = 0; has_micro_batches && end < steps.size(); ++end) {
    // A loop ends with its jump back.
    const Layer& layer = chip.program.layers[steps[end].layer];
    const std::optional<Jump>& jump = steps[end].jump;
    if (!jump || layer.role != OpRole::kMicroBatchLoop) continue;
    for (auto at = static_cast<size_t>(jump->to); at <= end; ++at)
      within[at] += std::exchange(outside[at], 0);
  }
  return {chip.profiler.TotalsOf(within).cycles(),
          chip.profiler.TotalsOf(outside).cycles()};
}

void Add(const Profile::Cycles& part, double times, Profile::Cycles& sum) {
  auto scaled = [&](int64_t cycles) {
    return std::llround(static_cast<double>(cycles) * times);
  };
  sum.set_compute(sum.compute() + scaled(part.compute()));
  sum.set_exchange(sum.exchange() + scaled(part.exchange()));
  sum.set_sync(sum.sync() + scaled(part.sync()));
  sum.set_chip_link(sum.chip_link() + scaled(part.chip_link()));
  sum.set_host(sum.host() + scaled(part.host()));
  sum.set_remote(sum.remote() + scaled(part.remote()));
  sum.set_total(sum.compute() + sum.exchange() + sum.sync() + sum.chip_link() +
                sum.host());
}

}  // namespace

Profile ProfileOf(const Package& package) {
  const auto& [stages, batches, micro_batches, overlap] = package;
  if (stages.size() == 1) return stages[0].chip->ProfileOf();
  std::vector<Profile> profiles;
  std::vector<Shares> shares;
  for (const auto& [chip, inputs, outputs, first_layer, recomputes] : stages) {
    Profile& profile = profiles.emplace_back(chip->ProfileOf());
    const Shares& own = shares.emplace_back(SharesOf(*chip, micro_batches > 1));
    const size_t index = profiles.size() - 1;
    Profile::Stage& stage = *profile.add_stages();
    stage.set_first_layer(first_layer);
    stage.set_cycles(own.within.total() / (batches * micro_batches));
    stage.set_remote_cycles(own.within.remote() / (batches * micro_batches));
    stage.set_once_cycles(own.outside.total() / batches);
    stage.set_peak_tile_bytes(profile.memory().peak_tile_bytes());
    if (recomputes) {
      profile.add_decisions(
          absl::StrCat("Stashed only the inputs of each micro-batch, and ran "
                       "its forward pass again, at a cost of ",
                       chip->profiler.RecomputedCycles(), " cycles"));
    }
    for (std::string& decision : *profile.mutable_decisions())
      decision = absl::StrCat("On stage ", index, ": ", decision);
  }
  Profile all = JoinProfiles(profiles);
  const double busy =
      all.utilisation() * static_cast<double>(all.cycles().total());

  // A batch takes one micro-batch through every stage, the others through the
  // slowest, and then the slowest update.
  Profile::Cycles cycles;
  const double one = 1 / static_cast<double>(micro_batches);
  for (const Shares& own : shares) Add(own.within, overlap ? one : 1, cycles);
  if (overlap) {
    Add(std::ranges::max(shares, {},
                         [](const Shares& own) { return own.within.total(); })
            .within,
        1 - one, cycles);
  } else {
    all.add_warnings(
        "each micro-batch needs what a later stage makes of the one before, so "
        "the stages take turns");
  }
  Add(std::ranges::max(shares, {},
                       [](const Shares& own) { return own.outside.total(); })
          .outside,
      1, cycles);
  *all.mutable_cycles() = cycles;
  all.set_seconds(static_cast<double>(cycles.total()) /
                  package.target().clock_hz());
  all.set_chips(std::ssize(profiles));
  all.set_micro_batches(micro_batches);
  all.set_utilisation(busy / static_cast<double>(std::max<int64_t>(
                                 1, cycles.total() * all.chips())));
  return all;
}

}  // namespace tilewright
