#include "backend/timing/activity.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <string_view>
#include <utility>
#include <vector>

namespace tilewright {
namespace {

using Column = TileValues<int64_t> TileCycles::*;

// For each tile, the sum over all runs of all steps.
std::vector<double> SumByTile(int64_t tiles, const ProgramCost& cost,
                              absl::Span<const int64_t> runs, Column column) {
  std::vector<double> runs_alike(runs.size());
  for (size_t at = 0; at < runs.size(); ++at)
    runs_alike[cost.first_alike[at]] += static_cast<double>(runs[at]);
  std::vector<double> sums(tiles);
  for (size_t at = 0; at < runs.size(); ++at) {
    if (runs_alike[at] == 0) continue;
    const TileValues<int64_t>& cycles = cost.tiles[at].*column;
    for (int64_t tile = 0; tile < cycles.size(); ++tile)
      sums[tile] += runs_alike[at] * static_cast<double>(cycles[tile]);
  }
  return sums;
}

void AddSample(const ProgramCost& cost, int64_t tile, std::string_view role,
               Profile::ChipDetail& detail) {
  for (Profile::ChipDetail::Sample& known : *detail.mutable_samples()) {
    if (known.tile() != tile) continue;
    known.add_roles(role);
    return;
  }
  Profile::ChipDetail::Sample& sample = *detail.add_samples();
  sample.set_tile(tile);
  sample.add_roles(role);
  for (const size_t first : cost.first_alike) {
    const auto& [exchange, compute, links] = cost.tiles[first];
    sample.add_exchange(exchange.size() == 0 ? 0 : exchange[tile]);
    sample.add_compute(compute.size() == 0 ? 0 : compute[tile]);
  }
}

}  // namespace

void MeasureActivity(const Program& program, const ProgramCost& cost,
                     absl::Span<const int64_t> runs, const Timeline& timeline,
                     Profile::ChipDetail& detail) {
  for (const Layer& layer : program.layers) detail.add_layer_names(layer.name);
  Profile::ChipDetail::Steps& steps = *detail.mutable_steps();
  for (size_t at = 0; at < runs.size(); ++at) {
    PathCycles once;
    once.Add(timeline.steps[at],
             1 / static_cast<double>(std::max<int64_t>(runs[at], 1)));
    const Profile::Cycles one = ToCycles(once);
    steps.add_layer(program.steps[at].layer.index());
    steps.add_runs(runs[at]);
    steps.add_sync(one.sync());
    steps.add_chip_link(one.chip_link());
    steps.add_host(one.host());
    steps.add_exchange(one.exchange());
    steps.add_compute(one.compute());
    steps.add_in_background(program.steps[at].in_background);
  }

  const std::vector<double> exchange =
      SumByTile(program.all_tiles(), cost, runs, &TileCycles::exchange);
  const std::vector<double> compute =
      SumByTile(program.all_tiles(), cost, runs, &TileCycles::compute);
  detail.mutable_tiles()->mutable_exchange()->Assign(exchange.begin(),
                                                     exchange.end());
  detail.mutable_tiles()->mutable_compute()->Assign(compute.begin(),
                                                    compute.end());

  std::vector<int64_t> order(program.tiles);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int64_t tile) {
    return exchange[tile] + compute[tile];
  });
  AddSample(cost, order.front(), "slowest", detail);
  AddSample(cost, order[order.size() / 2], "median", detail);
  AddSample(cost, order.back(), "least busy", detail);
  AddSample(cost, detail.memory().worst_tile(), "fullest", detail);
}

Profile::Cycles ToCycles(const PathCycles& path) {
  // Counts stop here, so that their total is still exact as a JSON number.
  auto count = [&](Cause cause) {
    return std::llround(std::min(path[cause], 0x1p50));
  };
  Profile::Cycles cycles;
  cycles.set_compute(count(Cause::kCompute));
  cycles.set_exchange(count(Cause::kExchange));
  cycles.set_sync(count(Cause::kSync));
  cycles.set_chip_link(count(Cause::kChipLink));
  cycles.set_remote(count(Cause::kRemote));
  cycles.set_host(count(Cause::kHost) + cycles.remote());
  cycles.set_total(cycles.compute() + cycles.exchange() + cycles.sync() +
                   cycles.chip_link() + cycles.host());
  return cycles;
}

std::string_view BoundOf(const Profile::Cycles& cycles, bool has_dram) {
  const int64_t remote = has_dram ? cycles.remote() : 0;
  using Share = std::pair<std::string_view, int64_t>;
  return std::ranges::max(
             {Share("compute", cycles.compute()),
              Share("exchange", cycles.exchange()),
              Share("sync", cycles.sync()),
              Share("host", cycles.host() - remote), Share("remote", remote),
              Share("chip_link", cycles.chip_link())},
             {}, &Share::second)
      .first;
}

void ShowTimeline(const Timeline& timeline, double clock_hz, Profile& profile) {
  *profile.mutable_cycles() = ToCycles(timeline.latency);
  const auto total = static_cast<double>(profile.cycles().total());
  profile.set_seconds(total / clock_hz);
  const double period = timeline.period < timeline.latency.total()
                            ? std::min(timeline.period, total)
                            : total;
  profile.set_runs_per_second(period > 0 ? 1 / (period / clock_hz) : 0);

  auto share = [&](double cycles) {
    return std::min(1.0, cycles / std::max(timeline.period, 1.0));
  };
  auto busy = [&](Resource resource) {
    return share(timeline.busy[static_cast<size_t>(resource)]);
  };
  Profile::Busy& shares = *profile.mutable_busy();
  shares.set_tiles(busy(Resource::kTiles));
  shares.set_host(busy(Resource::kHost));
  shares.set_memory(busy(Resource::kMemory));
  shares.set_chip_link(busy(Resource::kChipLink));
  shares.set_network(0);
  for (Profile::ChipDetail& detail : *profile.mutable_details()) {
    const double network = detail.has_network()
                               ? std::ranges::max(detail.network().links())
                               : std::ranges::max(detail.tiles().exchange());
    shares.set_network(std::max(shares.network(), share(network)));
    detail.clear_activities();
    detail.mutable_activities()->set_micro_batches(
        timeline.drawn_micro_batches);
  }

  constexpr std::array<std::string_view, 5> kNames = {"tiles", "host", "memory",
                                                      "chip_link", "network"};
  for (const Activity& one : timeline.activities) {
    Profile::ChipDetail::Activities& all =
        *profile
             .mutable_details(
                 profile.details_size() > 1 ? static_cast<int>(one.stage) : 0)
             ->mutable_activities();
    all.add_resource(kNames[static_cast<size_t>(one.resource)]);
    all.add_step(one.step);
    all.add_micro_batch(one.micro_batch);
    all.add_start(std::llround(std::min(one.start, total)));
    all.add_end(std::llround(std::min(one.end, total)));
    all.add_is_critical(one.is_critical);
  }
}

}  // namespace tilewright
