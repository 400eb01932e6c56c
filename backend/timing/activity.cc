#include "backend/timing/activity.h"

#include <algorithm>
#include <numeric>
#include <vector>

namespace tilewright {
namespace {

using Column = std::vector<int64_t> TileCycles::*;

// For each tile, the sum over all runs of all steps.
std::vector<double> SumByTile(int64_t tiles, const ProgramCost& cost,
                              absl::Span<const int64_t> runs, Column column) {
  std::vector<double> runs_alike(runs.size());
  for (size_t at = 0; at < runs.size(); ++at)
    runs_alike[cost.first_alike[at]] += static_cast<double>(runs[at]);
  std::vector<double> sums(tiles);
  for (size_t at = 0; at < runs.size(); ++at) {
    const std::vector<int64_t>& cycles = cost.tiles[at].*column;
    for (size_t tile = 0; tile < cycles.size(); ++tile)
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
    const auto& [exchange, compute] = cost.tiles[first];
    sample.add_exchange(exchange.empty() ? 0 : exchange[tile]);
    sample.add_compute(compute.empty() ? 0 : compute[tile]);
  }
}

}  // namespace

void MeasureActivity(const Program& program, const ProgramCost& cost,
                     absl::Span<const int64_t> runs,
                     Profile::ChipDetail& detail) {
  for (const Layer& layer : program.layers) detail.add_layer_names(layer.name);
  Profile::ChipDetail::Steps& steps = *detail.mutable_steps();
  for (size_t at = 0; at < runs.size(); ++at) {
    const StepCost& one = cost.steps[at];
    steps.add_layer(program.steps[at].layer.index());
    steps.add_runs(runs[at]);
    steps.add_sync(one.sync);
    steps.add_chip_link(one.chip_link);
    steps.add_host(one.host);
    steps.add_exchange(one.exchange);
    steps.add_compute(one.compute);
  }

  const std::vector<double> exchange =
      SumByTile(program.tiles, cost, runs, &TileCycles::exchange);
  const std::vector<double> compute =
      SumByTile(program.tiles, cost, runs, &TileCycles::compute);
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

}  // namespace tilewright
