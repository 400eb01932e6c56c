#include "backend/timing/clock.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "backend/machine/cycle_model.h"
#include "backend/timing/code.h"
#include "backend/timing/routing.h"

namespace tilewright {
namespace {

// Halos and multicast count on each tile that gets them.
int64_t DeliveredBytes(const Buffer& buffer) {
  int64_t elements = std::ssize(buffer.layout.replicas);
  for (const Parts& parts : buffer.layout.axes) {
    int64_t size = 0;
    for (const Part& part : parts) size += part.size;
    elements *= size;
  }
  return PackedBytes(buffer.type.dtype, elements);
}

// All but what Charge knows of. On a crossbar, a byte goes a third of the way
// across the chip on average.
MovedBytes BytesMovedBy(const Program& program, const Step& step,
                        const Target& target, int64_t delivered) {
  MovedBytes bytes{.delivered = static_cast<double>(delivered)};
  if (!HasGrid(target))
    bytes.hops = bytes.delivered * (std::sqrt(target.tiles()) - 1) / 3;
  if (!step.link || !step.link->received.valid()) return bytes;
  const TensorType& type = program.buffers[step.link->received].type;
  // In an all-to-all, one of the slices is the chip's own.
  const int64_t own =
      step.link->sent.valid() ? type.packed_bytes() / type.shape[0] : 0;
  bytes.linked = static_cast<double>(type.packed_bytes() - own);
  return bytes;
}

// Adds the cost of one step's exchanges, which on a grid are also `routed`.
void Charge(const Program& program, const Target& target,
            const std::vector<Traffic>& traffic,
            const std::vector<int>& patterns,
            const std::optional<RoutedStep>& routed, StepCost& cost,
            TileValues<int64_t>& each) {
  std::vector<TileLoad<int64_t>> tiles(program.all_tiles());
  std::vector<int64_t> by_tile(program.all_tiles());
  const MachineModel machine(target);
  StepTraffic step;
  for (const int pattern : patterns) {
    step.host_bytes += traffic[pattern].host_bytes;
    step.remote_bytes += traffic[pattern].remote_bytes;
    step.crosses_tiles |= traffic[pattern].crosses_tiles;
    traffic[pattern].ForEachTile([&](int64_t tile, const Traffic::Tile& one) {
      TileLoad<int64_t>& sum = tiles[tile];
      sum.send += one.send;
      sum.receive += one.receive;
      sum.local += one.local;
      by_tile[tile] = machine.CyclesOf(sum);
      step.busiest_tile = std::max(step.busiest_tile, by_tile[tile]);
    });
  }
  each = TileValues(std::move(by_tile));
  if (routed) {
    step.busiest_tile =
        std::llround(std::ceil(routed->cycles)) +
        std::ranges::max(tiles, {}, &TileLoad<int64_t>::local).local;
    step.crosses_tiles |= routed->passes_on;
    step.hops = routed->hops;
  }
  static_cast<TransferCycles&>(cost) = machine.CyclesOf(step);
  const double busy =
      routed ? std::accumulate(routed->links.begin(), routed->links.end(), 0.0)
             : 0;
  cost.energy.Add(EnergyOf(
      target,
      {.hops = busy * static_cast<double>(target.exchange_bytes_per_cycle()),
       .remote = static_cast<double>(step.remote_bytes),
       .linked = static_cast<double>(step.host_bytes)}));
}

StepCost TimeCompute(const Program& program, const Patterns& patterns,
                     const Target& target, const Compute& compute,
                     TileValues<int64_t>& each) {
  StepCost cost;
  std::vector<int64_t> by_tile(program.all_tiles());
  std::vector<BufferId> operands = {compute.outputs[0]};
  operands.insert(operands.end(), compute.inputs.begin(), compute.inputs.end());
  std::vector<const TileMap*> maps;
  for (const BufferId id : operands) maps.push_back(&patterns.MapOf(id));

  // A step has only a few distinct block shapes, so each is costed once.
  absl::flat_hash_map<std::vector<int32_t>, std::pair<VertexCost, Picojoules>>
      known;
  std::vector<int32_t> shapes(maps.size(), -1);
  VertexCost one;
  Picojoules energy;
  maps[0]->ForEach([&](int64_t tile, TileMap::Slot) {
    bool differs = false;
    for (size_t i = 0; i < maps.size(); ++i) {
      const int32_t shape = (*maps[i])[tile].shape;
      differs |= std::exchange(shapes[i], shape) != shape;
    }
    if (differs) {
      const auto [entry, is_new] = known.try_emplace(shapes);
      if (is_new) {
        std::vector<TensorType> types;
        for (size_t i = 0; i < maps.size(); ++i)
          types.push_back({program.buffers[operands[i]].type.dtype,
                           maps[i]->shapes()[shapes[i]]});
        const auto inputs = absl::MakeSpan(types).subspan(1);
        one = CostOf(target, compute.vertex, inputs, types[0]);
        entry->second = {
            one, EnergyOf(target, compute.vertex, inputs, types[0], one.macs)};
      }
      std::tie(one, energy) = entry->second;
    }
    by_tile[tile] = one.cycles;
    cost.compute = std::max(cost.compute, one.cycles);
    cost.macs += one.macs;
    cost.energy.Add(energy);
    cost.peak_cycles += one.peak_cycles;
  });
  each = TileValues(std::move(by_tile));
  cost.peak_cycles /= static_cast<double>(target.tiles());
  return cost;
}

// A layer is launched whenever the tiles go on to compute for it. That comes
// before it can fetch its operands. A loop over slices or over a cache is one
// kernel, whatever layers it has, and a loop over layers is none.
void AddLaunches(const Program& program, int64_t cycles, ProgramCost& cost) {
  std::vector<bool> is_fused(program.steps.size());
  for (int64_t at = 0; at < std::ssize(is_fused); ++at) {
    const Step& step = program.steps[at];
    const OpRole role = program.layers[step.layer].role;
    if (role == OpRole::kLayerLoop) is_fused[at] = true;
    if (step.jump && step.jump->to <= at &&
        (role == OpRole::kSliceLoop || WalksCache(role)))
      std::fill(is_fused.begin() + step.jump->to, is_fused.begin() + at + 1,
                true);
  }
  LayerId running;
  for (size_t at = 0; at < program.steps.size(); ++at) {
    const Step& step = program.steps[at];
    if (!step.compute || is_fused[at] ||
        std::exchange(running, step.layer) == step.layer)
      continue;
    size_t first = at;
    for (; first > 0; --first) {
      const Step& before = program.steps[first - 1];
      const StepCost& its = cost.steps[first - 1];
      if (before.layer != step.layer || before.stream || before.link ||
          before.jump || is_fused[first - 1] || before.loads_code ||
          its.host > its.remote || before.assumed_runs != step.assumed_runs)
        break;
    }
    cost.steps[first].launch = cycles;
    cost.steps[first].sync += cycles;
  }
}

// A tile needs room for the largest part of the code, and each load takes time.
void AddCode(const Program& program, const Target& target,
             const CodeSizes& sizes, ProgramCost& cost) {
  cost.code_bytes.assign(program.all_tiles(), target.resident_code_bytes());
  const int64_t steps = std::ssize(program.steps);
  for (int64_t first = 0, end = 1; first < steps; first = end++) {
    while (end < steps && !program.steps[end].loads_code) ++end;
    const std::vector<int64_t> bytes = sizes.Of(first, end);
    StepTraffic load;
    const MachineModel machine(target);
    for (size_t tile = 0; tile < bytes.size(); ++tile) {
      cost.code_bytes[tile] = std::max(
          cost.code_bytes[tile], target.resident_code_bytes() + bytes[tile]);
      load.remote_bytes += bytes[tile];
      load.busiest_tile =
          std::max(load.busiest_tile, machine.RunCycles(bytes[tile]));
    }
    if (!program.steps[first].loads_code) continue;
    const TransferCycles loading = machine.CyclesOf(load);
    StepCost& step = cost.steps[first];
    step.sync += loading.sync;
    step.exchange += loading.exchange;
    step.host += loading.host;
    step.remote += loading.remote;
    step.energy.Add(
        EnergyOf(target, {.remote = static_cast<double>(load.remote_bytes)}));
  }
}

}  // namespace

ProgramCost TimeProgram(const Program& program, const Patterns& patterns,
                        const Target& target, ThreadPool& pool) {
  const std::vector<Traffic> traffic =
      TrafficOfPatterns(program, patterns, target, pool);

  // Steps that are alike are timed once.
  absl::flat_hash_map<
      std::tuple<std::vector<int>, std::optional<Vertex>, std::vector<int>>,
      size_t>
      firsts;
  std::vector<size_t> first_of;
  for (const Step& step : program.steps) {
    std::vector<int> buffers;
    if (step.compute) {
      for (const auto* ids : {&step.compute->inputs, &step.compute->outputs}) {
        for (const BufferId id : *ids)
          buffers.push_back(patterns.of_buffer[id]);
      }
    }
    const size_t at = first_of.size();
    first_of.push_back(
        firsts
            .try_emplace({patterns.of_step[at],
                          step.compute ? std::optional(step.compute->vertex)
                                       : std::nullopt,
                          std::move(buffers)},
                         at)
            .first->second);
  }
  std::vector<StepCost> costs(program.steps.size());
  std::vector<TileCycles> tiles(costs.size());
  std::optional<Grid> grid;
  if (HasGrid(target)) grid.emplace(target);
  pool.For(std::ssize(costs), [&](int64_t at) {
    if (std::cmp_not_equal(first_of[at], at)) return;
    const Step& step = program.steps[at];
    if (step.compute)
      costs[at] = TimeCompute(program, patterns, target, *step.compute,
                              tiles[at].compute);
    if (step.exchanges.empty()) return;
    std::optional<RoutedStep> routed;
    if (grid) routed = RouteStep(program, step, target, *grid);
    Charge(program, target, traffic, patterns.of_step[at], routed, costs[at],
           tiles[at].exchange);
    if (routed) tiles[at].links = TileValues(std::move(routed->links));
  });
  ProgramCost cost{.first_alike = first_of, .tiles = std::move(tiles)};
  for (size_t at = 0; at < costs.size(); ++at) {
    StepCost& one = cost.steps.emplace_back(costs[first_of[at]]);
    for (const Exchange& exchange : program.steps[at].exchanges)
      one.exchanged_bytes += DeliveredBytes(program.buffers[exchange.to]);
    one.energy.Add(EnergyOf(target, BytesMovedBy(program, program.steps[at],
                                                 target, one.exchanged_bytes)));
    if (program.steps[at].link) one.sync += MachineModel(target).SyncCycles();
    // Every tile must learn the condition.
    const std::optional<Jump>& jump = program.steps[at].jump;
    if (jump && jump->unless.valid())
      one.sync += MachineModel(target).SyncCycles();
  }
  if (const int64_t cycles = target.control().launch_cycles(); cycles > 0)
    AddLaunches(program, cycles, cost);
  AddCode(program, target, CodeSizes(program, patterns, target, traffic), cost);
  return cost;
}

}  // namespace tilewright
