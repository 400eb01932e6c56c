#include "compiler/transfer_space.h"

#include <algorithm>

#include "backend/machine/machine_model.h"
#include "compiler/op_cycles.h"

namespace tilewright {
namespace {

using Transfers = std::vector<Workload::Transfer>;

// The costs are rough, so a smaller gain may be none.
constexpr double kLeastGain = 0.02;
// Each cycle that one run gets longer by must save this many in the steady
// state.
constexpr double kLatencyWeight = 1.5;

void AddLinks(const Graph& graph, const Target& target, double times,
              Workload& workload) {
  // Sums that were accumulated in a loop are complete only after it.
  const bool has_products = std::ranges::any_of(graph.ops(), IsProduct);
  for (const Op& op : graph.ops()) {
    for (const GraphRef& body : BodiesOf(op.attrs))
      AddLinks(*body, target, times * TripsOf(op), workload);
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

int64_t BytesOn(int64_t tiles, const TensorType& type) {
  return StagedBytes(
      StagedLayout(type.shape, Permutation::Identity(type.rank()), tiles),
      type.dtype);
}

int64_t PortBytes(int64_t tiles, const Workload& workload) {
  int64_t bytes = 0;
  for (const Transfers* ports : {&workload.host, &workload.messages}) {
    for (const Workload::Transfer& one : *ports)
      bytes += BytesOn(tiles, one.type);
  }
  return bytes;
}

std::vector<TransferSpace> CandidatesFor(const Target& target,
                                         const Workload& workload) {
  std::vector<TransferSpace> spaces;
  const int64_t tile = target.tile_bytes();
  if (target.has_dma()) {
    const int64_t ports = PortBytes(target.tiles(), workload);
    for (const int64_t ring : {int64_t{0}, tile / 16, tile / 8, tile / 4}) {
      if (ports + ring > 0 && ports + ring <= tile / 2)
        spaces.push_back({.bytes = ports + ring});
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
  // Gives the cycles of those transfers whose buffers take at most `room`.
  auto hide = [&](const Transfers& transfers, int64_t room, double scale = 1) {
    double hidden = 0;
    for (const auto& [type, times, cycles] : transfers) {
      const int64_t bytes = BytesOn(tiles, type);
      (bytes <= room ? hidden : on_tiles) += scale * cycles;
      if (bytes <= room)
        staging +=
            scale * times * static_cast<double>(machine.ExchangeCycles(bytes));
    }
    return hidden;
  };
  const int64_t rest = space.bytes - PortBytes(tiles, workload);
  const double host = hide(workload.host, rest >= 0 ? space.bytes : 0);
  const double added_latency = slowdown + staging;
  const double messages = hide(workload.messages, rest >= 0 ? space.bytes : 0);
  // An all-to-all has two buffers, and two of them should be under way.
  const double collectives = hide(workload.collectives, rest / 4);

  // What the space pushes off the tiles is streamed too.
  double stored = 0;
  for (const Workload::Transfer& one : workload.remote)
    stored += static_cast<double>(one.type.bytes());
  const auto lost = static_cast<double>(tiles * space.bytes);
  const double remote =
      hide(workload.remote, rest / 2, 1 + lost / std::max(stored, 1.0));
  on_tiles += staging;
  // Within a run, a queue has nothing to overlap with at its start and its end.
  const double queued = std::max(remote, collectives);
  return {std::max({std::max(on_tiles, queued) + std::min(on_tiles, queued) / 4,
                    host, messages}),
          workload.host.empty() ? 0 : added_latency};
}

}  // namespace

Workload WorkloadOf(const Graph& graph, const Target& target,
                    bool overlaps_runs) {
  Workload workload;
  for (const Op& op : graph.ops())
    workload.compute += RoughCycles(target, graph, op);
  AddLinks(graph, target, 1, workload);
  if (!overlaps_runs) return workload;
  auto add = [&](ValueId value) {
    const TensorType& type = graph.type(value);
    if (type.elements() == 0) return;
    workload.host.push_back(
        {type, 1,
         MachineModel(target).HostCycles(static_cast<double>(type.bytes()))});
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
  // Each tensor is taken to be moved equally often.
  const auto stored = static_cast<double>(profile.memory().remote_bytes());
  const double passes =
      static_cast<double>(cycles.remote()) /
      MachineModel(chip.target).RemoteCycles(std::max(stored, 1.0));
  for (const Buffer& buffer : chip.program.buffers) {
    if (buffer.kind != BufferKind::kRemote) continue;
    workload.remote.push_back({buffer.type, passes,
                               static_cast<double>(cycles.remote()) *
                                   static_cast<double>(buffer.type.bytes()) /
                                   stored});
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
                          absl::FunctionRef<bool(TransferSpace)> allowed) {
  const double serial =
      workload.compute + CyclesOf(workload.host) + CyclesOf(workload.messages) +
      CyclesOf(workload.collectives) + CyclesOf(workload.remote);
  TransferSpace best;
  double to_beat = serial * (1 - kLeastGain);
  if (workload.compute >= to_beat) return best;
  for (const TransferSpace space : CandidatesFor(target, workload)) {
    const auto [period, added_latency] = Predict(target, workload, space);
    if (period >= to_beat || serial - period < kLatencyWeight * added_latency ||
        !allowed(space))
      continue;
    best = space;
    to_beat = period * (1 - kLeastGain / 2);
  }
  return best;
}

}  // namespace tilewright
