#include "backend/timing/occupancy.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>
#include <vector>

#include "backend/program/liveness.h"

namespace tilewright {
namespace {

constexpr int kListedInReport = 8;
constexpr size_t kListedInDetail = 40;

std::string_view NameOf(BufferKind kind) {
  if (kind == BufferKind::kConstant) return "constant";
  if (kind == BufferKind::kState) return "state";
  return kind == BufferKind::kActivation ? "activation" : "temporary";
}

// A buffer's block on the worst tile.
struct Held {
  const Buffer* buffer;
  Lifetime life;
  int64_t bytes;
};

std::vector<Held> HeldOn(const Program& program, const Patterns& patterns,
                         int64_t wanted) {
  const IdVector<BufferId, Lifetime> lives = FindLifetimes(program);
  std::vector<Held> held;
  for (int64_t i = 0; i < program.buffers.size(); ++i) {
    const Buffer& buffer = program.buffers[BufferId(i)];
    const TileMap& map = patterns.MapOf(BufferId(i));
    if (buffer.on_tiles() && map[wanted].is_held())
      held.push_back({&buffer, lives[BufferId(i)], map.BytesOf(map[wanted])});
  }
  return held;
}

void ListLiveAtPeak(const Program& program, const std::vector<Held>& held,
                    Profile::ChipDetail& detail) {
  std::map<std::pair<LayerId, BufferKind>, int64_t> by_layer;
  for (const auto& [buffer, life, bytes] : held) {
    if (life.Contains(detail.peak_step()))
      by_layer[{buffer->layer, buffer->kind}] += bytes;
  }
  std::vector<std::pair<std::pair<LayerId, BufferKind>, int64_t>> largest(
      by_layer.begin(), by_layer.end());
  std::ranges::stable_sort(largest, std::greater(),
                           [](const auto& entry) { return entry.second; });
  for (const auto& [owner, bytes] :
       absl::MakeSpan(largest).subspan(0, kListedInDetail)) {
    Profile::LiveBuffer& listed = *detail.add_live();
    listed.set_name(program.layers[owner.first].name);
    listed.set_kind(NameOf(owner.second));
    listed.set_bytes(bytes);
    if (detail.live_size() <= kListedInReport)
      *detail.mutable_memory()->add_largest() = listed;
  }
}

// Fills in what is live on the worst tile at each step, and where that is most.
void DescribeWorstTile(const Program& program, const Patterns& patterns,
                       Profile::ChipDetail& detail) {
  Profile::Memory& memory = *detail.mutable_memory();
  const std::vector<Held> held = HeldOn(program, patterns, memory.worst_tile());
  std::vector<int64_t> all(program.steps.size());
  auto follow = [&](BufferKind kind,
                    google::protobuf::RepeatedField<int64_t>* column) {
    std::vector<int64_t> live(all.size() + 1);
    for (const auto& [buffer, life, bytes] : held) {
      if (buffer->kind != kind) continue;
      live[life.first] += bytes;
      live[life.last + 1] -= bytes;
    }
    std::partial_sum(live.begin(), live.end(), live.begin());
    column->Assign(live.begin(), live.end() - 1);
    for (size_t at = 0; at < all.size(); ++at) all[at] += live[at];
  };
  Profile::ChipDetail::Steps& steps = *detail.mutable_steps();
  follow(BufferKind::kConstant, steps.mutable_constant_bytes());
  follow(BufferKind::kState, steps.mutable_state_bytes());
  follow(BufferKind::kActivation, steps.mutable_activation_bytes());
  follow(BufferKind::kTemporary, steps.mutable_temporary_bytes());

  const auto peak =
      static_cast<int>(std::ranges::max_element(all) - all.begin());
  detail.set_peak_step(peak);
  memory.set_peak_layer(program.layers[program.steps[peak].layer].name);
  memory.set_gap_bytes(memory.peak_tile_bytes() - memory.code_bytes() -
                       all[peak]);
  memory.set_constant_bytes(steps.constant_bytes(peak));
  memory.set_state_bytes(steps.state_bytes(peak));
  memory.set_activation_bytes(steps.activation_bytes(peak));
  memory.set_temporary_bytes(steps.temporary_bytes(peak));
  ListLiveAtPeak(program, held, detail);
}

// The most that is live at once. A window is no memory of its own.
int64_t RemoteBytes(const Program& program) {
  if (std::ranges::count(program.buffers, BufferKind::kRemote, &Buffer::kind) ==
      0)
    return 0;
  IdVector<BufferId, Lifetime> lives = FindLifetimes(program);
  const int64_t steps = std::ssize(program.steps);
  for (const BufferId id : program.state) lives[id] = {0, steps};
  for (const auto& [id, value] : program.initial_values) lives[id] = {0, steps};
  for (const Step& step : program.steps) {
    if (step.stream) lives[step.stream->window] = {};
    if (step.pick) lives[step.pick->window] = {};
  }
  std::vector<int64_t> live(steps + 2);
  for (int64_t i = 0; i < program.buffers.size(); ++i) {
    const Buffer& buffer = program.buffers[BufferId(i)];
    if (buffer.kind != BufferKind::kRemote) continue;
    live[lives[BufferId(i)].first] += buffer.type.packed_bytes();
    live[lives[BufferId(i)].last + 1] -= buffer.type.packed_bytes();
  }
  std::partial_sum(live.begin(), live.end(), live.begin());
  return std::ranges::max(live);
}

}  // namespace

void MeasureMemory(const Program& program, const Patterns& patterns,
                   int64_t tile_bytes, absl::Span<const int64_t> code_bytes,
                   Profile::ChipDetail& detail) {
  Profile::Memory& memory = *detail.mutable_memory();
  const std::vector<int64_t> extents = DataExtents(program, patterns);
  memory.set_tile_bytes(tile_bytes);
  for (int64_t tile = 0; tile < program.all_tiles(); ++tile) {
    const int64_t bytes = extents[tile] + code_bytes[tile];
    memory.set_data_bytes(memory.data_bytes() + extents[tile]);
    detail.mutable_tiles()->add_bytes(bytes);
    detail.mutable_tiles()->add_code_bytes(code_bytes[tile]);
    if (bytes <= memory.peak_tile_bytes()) continue;
    memory.set_peak_tile_bytes(bytes);
    memory.set_worst_tile(tile);
    memory.set_code_bytes(code_bytes[tile]);
  }
  if (!program.steps.empty()) DescribeWorstTile(program, patterns, detail);
  memory.set_fragmentation(
      static_cast<double>(memory.gap_bytes()) /
      static_cast<double>(std::max<int64_t>(memory.peak_tile_bytes(), 1)));
  memory.set_remote_bytes(RemoteBytes(program));
  for (const auto& [buffer, value] : program.initial_values) {
    const int64_t bytes = value.type().packed_bytes();
    if (value.is_cache()) {
      detail.set_cache_bytes(detail.cache_bytes() + bytes);
    } else {
      memory.set_weight_bytes(memory.weight_bytes() + bytes);
    }
  }
}

}  // namespace tilewright
