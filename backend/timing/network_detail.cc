#include "backend/timing/network_detail.h"

#include "backend/machine/network_load.h"

namespace tilewright {

Profile::ChipDetail::Network MeasureNetwork(const Target& target,
                                            const ProgramCost& cost,
                                            absl::Span<const int64_t> runs) {
  const Grid grid(target);
  Profile::ChipDetail::Network network;
  network.set_kind(target.network().kind());
  network.set_width(grid.width);
  network.set_height(grid.height);
  network.mutable_tile_xs()->Assign(grid.tile_xs.begin(), grid.tile_xs.end());
  network.mutable_tile_ys()->Assign(grid.tile_ys.begin(), grid.tile_ys.end());

  const int64_t latency = MachineModel(target).RemoteLatency();
  double streaming = 0;
  std::vector<double> runs_alike(runs.size());
  for (size_t at = 0; at < runs.size(); ++at) {
    const auto times = static_cast<double>(runs[at]);
    runs_alike[cost.first_alike[at]] += times;
    streaming += times * static_cast<double>(std::max<int64_t>(
                             0, cost.steps[at].remote - latency));
  }
  auto& links = *network.mutable_links();
  links.resize(static_cast<int>(kDirections * grid.width * grid.height), 0);
  for (size_t at = 0; at < runs.size(); ++at) {
    const TileValues<float>& own = cost.tiles[at].links;
    for (int i = 0; i < own.size(); ++i)
      links[i] += static_cast<float>(runs_alike[at]) * own[i];
  }
  for (const Place place :
       target.has_memory() ? grid.channels : std::vector<Place>()) {
    Profile::ChipDetail::Network::Channel& channel = *network.add_channels();
    channel.set_x(place.x);
    channel.set_y(place.y);
    channel.set_cycles(streaming);
  }
  return network;
}

}  // namespace tilewright
