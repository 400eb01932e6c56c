#include "simulator/profiler.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "absl/numeric/int128.h"
#include "backend/liveness.h"
#include "backend/target.h"
#include "simulator/memory.h"

namespace tilewright {
namespace {

constexpr size_t kListedBuffers = 8;
// Counts stop here, so that their total is still exact as a JSON number.
constexpr int64_t kMaxCount = int64_t{1} << 51;

std::string_view NameOf(BufferKind kind) {
  if (kind == BufferKind::kConstant) return "constant";
  if (kind == BufferKind::kState) return "state";
  return kind == BufferKind::kActivation ? "activation" : "temporary";
}

// Fills in what is live on the worst tile at the step where that is most.
void DescribePeak(const Program& program, Profile::Memory& memory) {
  if (program.steps.empty()) return;
  const IdVector<BufferId, Lifetime> lives = FindLifetimes(program);
  std::vector<std::pair<BufferId, int64_t>> held;
  std::vector<int64_t> live_bytes(program.steps.size() + 1);
  for (int64_t i = 0; i < program.buffers.size(); ++i) {
    const BufferId id(i);
    const Buffer& buffer = program.buffers[id];
    if (!buffer.on_tiles()) continue;
    buffer.layout.ForEachInstance(
        program.tiles, [&](const Block& block, int64_t, int64_t tile) {
          if (tile != memory.worst_tile()) return;
          held.emplace_back(id, buffer.BytesOf(block));
          live_bytes[lives[id].first] += buffer.BytesOf(block);
          live_bytes[lives[id].last + 1] -= buffer.BytesOf(block);
        });
  }
  std::partial_sum(live_bytes.begin(), live_bytes.end(), live_bytes.begin());
  const int64_t peak =
      std::ranges::max_element(live_bytes) - live_bytes.begin();
  memory.set_peak_layer(program.layers[program.steps[peak].layer].name);
  memory.set_gap_bytes(memory.peak_tile_bytes() - memory.code_bytes() -
                       live_bytes[peak]);

  std::map<BufferKind, int64_t> totals;
  std::map<std::pair<LayerId, BufferKind>, int64_t> by_layer;
  for (const auto& [id, bytes] : held) {
    if (!lives[id].Contains(peak)) continue;
    const Buffer& buffer = program.buffers[id];
    totals[buffer.kind] += bytes;
    by_layer[{buffer.layer, buffer.kind}] += bytes;
  }
  memory.set_constant_bytes(totals[BufferKind::kConstant]);
  memory.set_state_bytes(totals[BufferKind::kState]);
  memory.set_activation_bytes(totals[BufferKind::kActivation]);
  memory.set_temporary_bytes(totals[BufferKind::kTemporary]);
  std::vector<std::pair<std::pair<LayerId, BufferKind>, int64_t>> largest(
      by_layer.begin(), by_layer.end());
  std::ranges::stable_sort(largest, std::greater(),
                           [](const auto& entry) { return entry.second; });
  for (const auto& [owner, bytes] :
       absl::MakeSpan(largest).subspan(0, kListedBuffers)) {
    Profile::LiveBuffer& listed = *memory.add_largest();
    listed.set_name(program.layers[owner.first].name);
    listed.set_kind(NameOf(owner.second));
    listed.set_bytes(bytes);
  }
}

}  // namespace

Profiler::Profiler(const Program& program, const Target& target,
                   ThreadPool& pool)
    : program_(program), target_(target) {
  ProgramCost cost = TimeProgram(program, target, pool);
  costs_ = std::move(cost.steps);
  const std::vector<int64_t> extents = DataExtents(program);
  memory_.set_tile_bytes(target.tile_bytes());
  for (int64_t tile = 0; tile < program.tiles; ++tile) {
    const int64_t code_bytes = cost.code_bytes[tile];
    if (extents[tile] + code_bytes <= memory_.peak_tile_bytes()) continue;
    memory_.set_peak_tile_bytes(extents[tile] + code_bytes);
    memory_.set_worst_tile(tile);
    memory_.set_code_bytes(code_bytes);
  }
  DescribePeak(program, memory_);
  memory_.set_fragmentation(
      static_cast<double>(memory_.gap_bytes()) /
      static_cast<double>(std::max<int64_t>(memory_.peak_tile_bytes(), 1)));
  for (const Buffer& buffer : program.buffers) {
    if (buffer.kind == BufferKind::kRemote)
      memory_.set_remote_bytes(memory_.remote_bytes() + buffer.type.bytes());
  }
}

int64_t Profiler::CyclesOf(int64_t first, int64_t end) const {
  int64_t cycles = 0;
  for (int64_t at = first; at < end; ++at) cycles += costs_[at].total();
  return cycles;
}

Profile Profiler::ProfileOf(absl::Span<const int64_t> step_runs) const {
  StepCost all;
  std::map<LayerId, StepCost> layers;
  for (size_t at = 0; at < costs_.size(); ++at) {
    const Step& step = program_.steps[at];
    const int64_t runs = step_runs.empty() ? step.assumed_runs : step_runs[at];
    for (StepCost* sum : {&all, &layers[step.layer]}) {
      for (const auto count :
           {&StepCost::sync, &StepCost::exchange, &StepCost::host,
            &StepCost::remote, &StepCost::chip_link, &StepCost::compute,
            &StepCost::macs}) {
        sum->*count = static_cast<int64_t>(std::min<absl::int128>(
            absl::int128(runs) * costs_[at].*count + sum->*count, kMaxCount));
      }
      sum->peak_cycles += static_cast<double>(runs) * costs_[at].peak_cycles;
    }
  }
  auto utilisation = [](const StepCost& cost) {
    return cost.peak_cycles /
           static_cast<double>(std::max<int64_t>(cost.total(), 1));
  };

  Profile profile;
  profile.set_fits(fits());
  profile.set_target(target_.name());
  profile.set_tiles(target_.tiles());
  profile.set_chips(1);
  profile.set_replicas(1);
  profile.set_seconds(static_cast<double>(all.total()) / target_.clock_hz());
  profile.set_macs(all.macs);
  profile.set_utilisation(utilisation(all));
  *profile.mutable_memory() = memory_;
  Profile::Cycles& cycles = *profile.mutable_cycles();
  cycles.set_total(all.total());
  cycles.set_compute(all.compute);
  cycles.set_exchange(all.exchange);
  cycles.set_sync(all.sync);
  cycles.set_host(all.host);
  cycles.set_remote(all.remote);
  cycles.set_chip_link(all.chip_link);
  for (const auto& [id, cost] : layers) {
    Profile::Layer& layer = *profile.add_layers();
    layer.set_name(program_.layers[id].name);
    layer.set_op(program_.layers[id].op);
    layer.set_cycles(cost.total());
    layer.set_macs(cost.macs);
    layer.set_utilisation(utilisation(cost));
  }
  return profile;
}

}  // namespace tilewright
