#include "backend/timing/joint_profile.h"

#include <algorithm>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "backend/timing/energy.h"

namespace tilewright {

namespace {

// Segments run in turn, so each one's gain counts by its share of the time.
void JoinWhatIfs(absl::Span<const Profile> segments, Profile& all) {
  for (Profile::WhatIf& change : *all.mutable_what_if()) {
    double seconds = 0;
    for (const Profile& one : segments) {
      const auto own = std::ranges::find(one.what_if(), change.field(),
                                         &Profile::WhatIf::field);
      seconds += one.seconds() /
                 (own == one.what_if().end() ? 1 : 1 + own->latency_gain());
    }
    change.set_latency_gain(all.seconds() / seconds - 1);
    change.set_gain(change.latency_gain());
  }
  RankWhatIfs(*all.mutable_what_if());
}

}  // namespace

void RankWhatIfs(google::protobuf::RepeatedPtrField<Profile::WhatIf>& changes) {
  std::ranges::stable_sort(
      changes, std::greater(), [](const Profile::WhatIf& one) {
        return std::pair(
            one.area_mm2() > 0,
            one.gain() / (one.area_mm2() > 0 ? one.area_mm2() : 1));
      });
}

Profile JoinChips(absl::Span<const Profile> parts) {
  Profile all;
  all.set_fits(true);
  Profile::Cycles& cycles = *all.mutable_cycles();
  Profile::Memory& memory = *all.mutable_memory();
  double busy_cycles = 0;
  int64_t weight_bytes = 0;
  for (const Profile& one : parts) {
    all.set_fits(all.fits() && one.fits());
    all.set_seconds(all.seconds() + one.seconds());
    all.set_compile_seconds(all.compile_seconds() + one.compile_seconds());
    all.set_macs(all.macs() + one.macs());
    all.set_launches(all.launches() + one.launches());
    weight_bytes += one.memory().weight_bytes();
    AddEnergy(one.energy(), all);
    if (all.what_if().empty()) *all.mutable_what_if() = one.what_if();
    busy_cycles +=
        one.utilisation() * static_cast<double>(one.cycles().total());
    cycles.set_total(cycles.total() + one.cycles().total());
    cycles.set_compute(cycles.compute() + one.cycles().compute());
    cycles.set_exchange(cycles.exchange() + one.cycles().exchange());
    cycles.set_sync(cycles.sync() + one.cycles().sync());
    cycles.set_chip_link(cycles.chip_link() + one.cycles().chip_link());
    cycles.set_remote(cycles.remote() + one.cycles().remote());
    cycles.set_host(cycles.host() + one.cycles().host());
    if (one.tiles() > 0 &&
        one.memory().peak_tile_bytes() >= memory.peak_tile_bytes()) {
      memory = one.memory();
      all.set_target(one.target());
      all.set_tiles(one.tiles());
      all.set_has_dram(one.has_dram());
      all.set_preset(one.preset());
      *all.mutable_area() = one.area();
    }
    all.mutable_layers()->MergeFrom(one.layers());
    all.set_chips(std::max(all.chips(), one.chips()));
    all.set_io_tiles(std::max(all.io_tiles(), one.io_tiles()));
    all.set_idle_tiles(std::max(all.idle_tiles(), one.idle_tiles()));
    all.set_replicas(std::max(all.replicas(), one.replicas()));
    all.set_shards(std::max(all.shards(), one.shards()));
    if (all.sharing().empty()) all.set_sharing(one.sharing());
    all.mutable_stages()->MergeFrom(one.stages());
    all.set_micro_batches(std::max(all.micro_batches(), one.micro_batches()));
    all.mutable_details()->MergeFrom(one.details());
    all.mutable_plans()->MergeFrom(one.plans());
    all.mutable_host_ops()->MergeFrom(one.host_ops());
    all.mutable_host_op_reasons()->MergeFrom(one.host_op_reasons());
    all.mutable_specialised_on()->MergeFrom(one.specialised_on());
    all.mutable_decisions()->MergeFrom(one.decisions());
    all.mutable_remedies()->MergeFrom(one.remedies());
    for (const std::string& warning : one.warnings()) {
      if (!absl::c_linear_search(all.warnings(), warning))
        all.add_warnings(warning);
    }
  }
  memory.set_weight_bytes(weight_bytes);
  all.set_from_cache(all.tiles() > 0 &&
                     absl::c_all_of(parts, [](const Profile& one) {
                       return one.tiles() == 0 || one.from_cache();
                     }));
  all.set_utilisation(
      busy_cycles / static_cast<double>(std::max<int64_t>(cycles.total(), 1)));
  return all;
}

Profile JoinProfiles(absl::Span<const Profile> segments) {
  Profile all = JoinChips(segments);
  Profile::Busy& busy = *all.mutable_busy();
  // The host works between segments, so their runs don't overlap.
  const double rate = segments.size() == 1 ? segments[0].runs_per_second()
                      : all.seconds() > 0  ? 1 / all.seconds()
                                           : 0;
  all.set_runs_per_second(rate);
  int64_t on_chip = 0;
  for (const Profile& one : segments) {
    if (one.runs_per_second() == 0) continue;
    ++on_chip;
    const double weight = rate / one.runs_per_second();
    busy.set_tiles(busy.tiles() + weight * one.busy().tiles());
    busy.set_network(busy.network() + weight * one.busy().network());
    busy.set_memory(busy.memory() + weight * one.busy().memory());
    busy.set_host(busy.host() + weight * one.busy().host());
    busy.set_chip_link(busy.chip_link() + weight * one.busy().chip_link());
  }
  if (const int ops = all.host_ops_size(); ops > 0)
    all.add_not_timed(
        absl::StrCat(ops, ops == 1 ? " op" : " ops", " on the host"));
  if (on_chip > 1)
    all.add_not_timed(
        absl::StrCat("loading each of ", on_chip, " programs in turn"));
  if (segments.size() > 1) JoinWhatIfs(segments, all);
  SettleEnergy(all);
  return all;
}

}  // namespace tilewright
