#include "backend/timing/energy.h"

#include <algorithm>

namespace tilewright {

void AddEnergy(const Picojoules& more, Profile& profile) {
  Profile::Energy parts;
  parts.set_compute(more.compute);
  parts.set_tile_memory(more.tile_memory);
  parts.set_network(more.network);
  parts.set_remote_memory(more.remote_memory);
  parts.set_links(more.links);
  AddEnergy(parts, profile, kJoulesInPicojoule);
}

void AddEnergy(const Profile::Energy& more, Profile& profile, double times) {
  Profile::Energy& sum = *profile.mutable_energy();
  sum.set_compute(sum.compute() + more.compute() * times);
  sum.set_tile_memory(sum.tile_memory() + more.tile_memory() * times);
  sum.set_network(sum.network() + more.network() * times);
  sum.set_remote_memory(sum.remote_memory() + more.remote_memory() * times);
  sum.set_links(sum.links() + more.links() * times);
}

void MultiplyEnergy(int64_t copies, Profile& profile) {
  AddEnergy(profile.energy(), profile, static_cast<double>(copies - 1));
  for (Profile::Layer& layer : *profile.mutable_layers())
    layer.set_energy(layer.energy() * static_cast<double>(copies));
}

void SettleEnergy(Profile& profile) {
  const auto chips = static_cast<double>(profile.chips());
  const double rate = profile.runs_per_second();
  Profile::Energy& energy = *profile.mutable_energy();
  energy.set_idle(rate > 0 && !profile.details().empty()
                      ? chips * profile.details(0).idle_watts() / rate
                      : 0);
  energy.set_total(energy.compute() + energy.tile_memory() + energy.network() +
                   energy.remote_memory() + energy.links() + energy.idle());
  profile.set_watts(energy.total() * rate);
  profile.set_area_mm2(chips * profile.mutable_area()->total());
  profile.set_samples(std::max<int64_t>(profile.samples(), 1));
  profile.set_joules_per_sample(energy.total() /
                                static_cast<double>(profile.samples()));
}

}  // namespace tilewright
