#include "compiler/transfer_space.h"

#include <algorithm>
#include <bit>
#include <iterator>
#include <set>

#include "backend/machine/machine_model.h"
#include "backend/program/liveness.h"
#include "compiler/op_cycles.h"

namespace tilewright {
namespace {

using Transfers = std::vector<Workload::Transfer>;

void AddTransfers(const Graph& graph, const Target& target, double times,
                  Workload& workload) {
  // Sums that were accumulated in a loop are complete only after it.
  const bool has_products = std::ranges::any_of(graph.ops(), IsProduct);
  for (const Op& op : graph.ops()) {
    for (const GraphRef& body : BodiesOf(op.attrs))
      AddTransfers(*body, target, times * TripsOf(op), workload);
    if (op.Is<op::Receive>() && times > 1) {
      const TensorType& slot = graph.type(op.results[0]);
      workload.host.push_back(
          {slot, times,
           times * MachineModel(target).HostCycles(
                       static_cast<double>(slot.packed_bytes()))});
    }
    const double cycles = times * RoughLinkCycles(target, graph, op);
    if (cycles == 0) continue;
    const TensorType& type =
        graph.type(op.results.empty() ? op.operands[0] : op.results[0]);
    if (!op.Is<op::AllToAll>()) {
      workload.messages.push_back({type, times, cycles});
    } else if (has_products) {
      workload.collectives.push_back({type, times, cycles});
    } else {
      workload.compute += cycles;
    }
  }
}

double CyclesOf(const Transfers& transfers) {
  double cycles = 0;
  for (const Workload::Transfer& one : transfers) cycles += one.cycles;
  return cycles;
}

int64_t PortBytes(int64_t tiles, const Workload& workload) {
  int64_t bytes = 0;
  for (const Transfers* ports : {&workload.host, &workload.messages}) {
    for (const Workload::Transfer& one : *ports)
      bytes += Stage(one.type, tiles).bytes;
  }
  return bytes;
}

std::vector<TransferSpace> CandidatesFor(const Target& target,
                                         const Workload& workload) {
  std::vector<TransferSpace> spaces;
  if (target.has_dma()) {
    // So that a slightly larger tile has the same candidates.
    const auto tile = static_cast<int64_t>(
        std::bit_floor<uint64_t>(target.tile_bytes() * 5 / 4));
    const int64_t ports = PortBytes(target.tiles(), workload);
    for (const int64_t ring : {int64_t{0}, tile / 16, tile / 8, tile / 4}) {
      const int64_t bytes =
          ring + (ports + ring <= target.tile_bytes() / 2 ? ports : 0);
      if (bytes > 0) spaces.push_back({.bytes = bytes});
    }
    return spaces;
  }
  for (const int64_t groups : {1, 2, 3, 4, 6, 8}) {
    const int64_t count = groups * target.io_tile_group();
    if (count > 0 && count <= target.tiles() / 2)
      spaces.push_back(SpaceOf(target, count));
  }
  return spaces;
}

struct Forecast {
  double period = 0;
  double added_latency = 0;
};

Forecast Predict(const Target& target, const Workload& workload,
                 TransferSpace space) {
  const MachineModel machine(target);
  const int64_t tiles = space.io_tiles > 0 ? space.io_tiles : target.tiles();
  const double slowdown = workload.compute *
                          static_cast<double>(space.io_tiles) /
                          static_cast<double>(target.tiles() - space.io_tiles);
  double on_tiles = workload.compute + slowdown;
  double staging = 0;
  // A second buffer is spread evenly, as most tensors are, so little of it
  // travels far.
  auto exchanging = [&](int64_t bytes) {
    return static_cast<double>(machine.ExchangeCycles() +
                               machine.WithGaps(machine.RunCycles(bytes)));
  };
  // Gives the cycles of those transfers whose buffers `have_room`.
  auto hide = [&](const Transfers& transfers, auto have_room,
                  double scale = 1) {
    double hidden = 0;
    for (const auto& [type, times, cycles] : transfers) {
      const int64_t bytes = Stage(type, tiles).bytes;
      const bool is_staged = have_room(bytes);
      (is_staged ? hidden : on_tiles) += scale * cycles;
      if (is_staged) staging += scale * times * exchanging(bytes);
    }
    return hidden;
  };
  const int64_t limit = BytesForPorts(
      space, !workload.remote.empty() || !workload.collectives.empty() ||
                 machine.StreamsWeights());
  int64_t ports = 0;
  auto take = [&](int64_t bytes) {
    if (ports + bytes > limit) return false;
    ports += bytes;
    return true;
  };
  auto ring_of = [&](int64_t buffers) {
    return [room = (space.bytes - ports) / buffers](int64_t bytes) {
      return bytes <= room;
    };
  };
  const double host = hide(workload.host, take);
  const double added_latency = slowdown + staging;
  const double messages = hide(workload.messages, take);
  // An all-to-all has two buffers, and two of them should be under way.
  const double collectives = hide(workload.collectives, ring_of(4));

  // What the space pushes off the tiles is streamed too.
  double stored = 0;
  for (const Workload::Transfer& one : workload.remote)
    stored += static_cast<double>(one.type.packed_bytes());
  const auto lost = static_cast<double>(tiles * space.bytes);
  const double remote =
      hide(workload.remote, ring_of(2), 1 + lost / std::max(stored, 1.0)) +
      workload.slice_cycles;
  if (workload.slice_cycles > 0) {
    staging += workload.slice_bytes / lost * exchanging(space.bytes);
  }
  on_tiles += staging;
  // Within a run, a queue has nothing to overlap with at its start and its end.
  const double overlapped = std::min(
      on_tiles, std::min(remote, workload.remote_beside_compute) + collectives);
  return {std::max({on_tiles + remote + collectives - 0.75 * overlapped, host,
                    messages}),
          workload.host.empty() ? 0 : added_latency};
}

}  // namespace

Workload WorkloadOf(const Graph& graph, const Target& target,
                    bool overlaps_runs) {
  Workload workload;
  for (const Op& op : graph.ops())
    workload.compute += RoughCycles(target, graph, op);
  AddTransfers(graph, target, 1, workload);
  if (!overlaps_runs) return workload;
  auto add = [&](ValueId value) {
    const TensorType& type = graph.type(value);
    if (type.elements() == 0) return;
    workload.host.push_back({type, 1,
                             MachineModel(target).HostCycles(
                                 static_cast<double>(type.packed_bytes()))});
  };
  for (const ValueId input : graph.inputs()) {
    if (!graph.users(input).empty()) add(input);
  }
  for (const Output& output : graph.outputs()) add(output.value);
  return workload;
}

void Measure(const ChipProgram& chip, const Profile& profile,
             Workload& workload) {
  const Profile::Cycles& cycles = profile.cycles();
  workload.compute =
      static_cast<double>(cycles.compute() + cycles.exchange() + cycles.sync());
  const TimedChip timed = chip.profiler.Timed(0);
  const std::vector<int64_t> blocks = FindBasicBlocks(chip.program);
  std::set<BufferId> moved;
  double whole = 0;  // The cycles of streaming whole tensors.
  for (size_t i = 0; i + 1 < blocks.size(); ++i) {
    int64_t remote = 0;
    int64_t on_tiles = 0;
    for (int64_t at = blocks[i]; at < blocks[i + 1]; ++at) {
      const StepCost& cost = timed.cost->steps[at];
      const Step& step = chip.program.steps[at];
      const auto runs = static_cast<double>(step.assumed_runs);
      // A pipelined plan's fetch is hidden already.
      if (step.in_background) continue;
      if (step.streams_slices()) {
        workload.slice_bytes +=
            runs *
            static_cast<double>(
                chip.program.buffers[step.stream->window].type.packed_bytes());
        workload.slice_cycles += runs * static_cast<double>(cost.host);
        remote += cost.host;
      } else if (!step.loads_code) {
        whole += runs * static_cast<double>(cost.remote);
        remote += cost.remote;
        if (cost.remote > 0)
          std::ranges::copy(chip.program.BuffersOf(step),
                            std::inserter(moved, moved.end()));
      }
      on_tiles += cost.total() - cost.host;
    }
    workload.remote_beside_compute +=
        static_cast<double>(timed.runs[blocks[i]]) *
        static_cast<double>(std::min(remote, on_tiles));
  }
  workload.compute += static_cast<double>(chip.profiler.LoadingCycles());
  if (workload.slice_cycles > 0) workload.host.clear();
  std::erase_if(moved, [&](BufferId id) {
    return chip.program.buffers[id].kind != BufferKind::kRemote;
  });
  // Each tensor is taken to be moved equally often.
  double stored = 0;
  for (const BufferId id : moved)
    stored += static_cast<double>(chip.program.buffers[id].type.packed_bytes());
  const double passes =
      whole / MachineModel(chip.target).RemoteCycles(std::max(stored, 1.0));
  for (const BufferId id : moved) {
    const TensorType& type = chip.program.buffers[id].type;
    workload.remote.push_back(
        {type, passes,
         whole * static_cast<double>(type.packed_bytes()) / stored});
  }
}

TransferSpace SpaceOf(const Target& target, int64_t io_tiles) {
  if (io_tiles == 0) return {};
  // The rest is for the code of the exchanges.
  return {io_tiles,
          std::max<int64_t>(
              0, (target.tile_bytes() - target.resident_code_bytes()) * 7 / 8)};
}

TransferSpace ChooseSpace(const Target& target, const Workload& workload,
                          double least_gain,
                          absl::FunctionRef<bool(TransferSpace)> allowed) {
  const double serial = workload.compute + CyclesOf(workload.host) +
                        CyclesOf(workload.messages) +
                        CyclesOf(workload.collectives) +
                        CyclesOf(workload.remote) + workload.slice_cycles;
  TransferSpace best;
  double to_beat = serial * (1 - least_gain);
  if (workload.compute >= to_beat) return best;
  for (const TransferSpace space : CandidatesFor(target, workload)) {
    const auto [period, added_latency] = Predict(target, workload, space);
    // One run may get longer, but by no more than the steady state saves.
    if (period >= to_beat || serial - period < added_latency || !allowed(space))
      continue;
    best = space;
    to_beat = period * 0.99;  // A larger space must be clearly better.
  }
  return best;
}

}  // namespace tilewright
