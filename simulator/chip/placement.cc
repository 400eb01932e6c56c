#include "simulator/chip/placement.h"

#include <algorithm>
#include <map>
#include <utility>

#include "backend/program/first_fit.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

using Keeping = Placement::Keeping;

IdVector<BufferId, Keeping> FindKeepings(
    const Program& program, const IdVector<BufferId, Lifetime>& lives) {
  IdVector<BufferId, Keeping> keepings(program.buffers.size());
  for (int64_t i = 0; i < program.buffers.size(); ++i) {
    if (program.buffers[BufferId(i)].layout.replicas.size() > 1)
      keepings[BufferId(i)] = Keeping::kShared;
  }
  for (const Step& step : program.steps) {
    if (!step.compute) continue;
    for (const BufferId id : program.WritesOf({.compute = step.compute}))
      keepings[id] = Keeping::kOwn;
    const std::vector<BufferId> used = program.BuffersOf(step);
    for (const auto& [from, to] : step.exchanges) {
      const int64_t reads = std::ranges::count(step.compute->inputs, to);
      if (reads > 0 && !program.buffers[to].is_resident() &&
          lives[to].first == lives[to].last &&
          std::ranges::count(used, to) == reads + 1)
        keepings[to] = Keeping::kFleeting;
    }
  }
  return keepings;
}

// The offset of each instance, and then the end.
std::vector<int64_t> InTileOrder(const Layout& layout, const TileMap& map,
                                 bool is_shared) {
  std::vector<int64_t> offsets(layout.instance_count() + 1);
  std::vector<int64_t> of_block(layout.block_count(), -1);
  int64_t& end = offsets.back();
  map.ForEach([&](int64_t, TileMap::Slot slot) {
    int64_t& offset = of_block[slot.block];
    if (offset < 0 || !is_shared) {
      const int64_t bytes = map.BytesOf(slot);
      offset = RoundUp(end, bytes < 4 * kCacheLine ? kAlignment : kCacheLine);
      end = offset + bytes;
    }
    offsets[slot.instance] = offset;
  });
  return offsets;
}

}  // namespace

Placement PlaceByTile(const Program& program, const Patterns& patterns,
                      absl::Span<const int64_t> extents) {
  Placement placement{
      IdVector<BufferId, Placement::Place>(program.buffers.size())};
  for (const int64_t extent : extents) {
    placement.tile_starts.push_back(placement.bytes);
    placement.bytes += RoundUp(extent, kCacheLine);
  }
  for (int64_t i = 0; i < program.buffers.size(); ++i) {
    const BufferId id(i);
    const Buffer& buffer = program.buffers[id];
    if (!buffer.on_tiles()) continue;
    std::vector<int64_t>& offsets =
        placement.offsets.emplace_back(buffer.layout.instance_count());
    patterns.MapOf(id).ForEach([&](int64_t tile, TileMap::Slot slot) {
      offsets[slot.instance] =
          placement.tile_starts[tile] + buffer.AddressOf(slot.instance);
    });
    placement.of_buffer[id].offsets = offsets.data();
  }
  return placement;
}

Placement PlaceByBuffer(const Program& program, const Patterns& patterns) {
  Placement placement{
      IdVector<BufferId, Placement::Place>(program.buffers.size())};
  const IdVector<BufferId, Lifetime> lives = FindLifetimes(program);
  const IdVector<BufferId, Keeping> keepings = FindKeepings(program, lives);
  std::map<std::pair<int, Keeping>, const std::vector<int64_t>*> of_pattern;
  std::vector<BufferId> placed;
  std::vector<SpaceRequest> requests;
  for (int64_t i = 0; i < program.buffers.size(); ++i) {
    const BufferId id(i);
    const Buffer& buffer = program.buffers[id];
    if (!buffer.on_tiles()) continue;
    const Keeping keeping = placement.of_buffer[id].keeping = keepings[id];
    if (keeping == Keeping::kFleeting) continue;
    const auto*& offsets = of_pattern[{patterns.of_buffer[id], keeping}];
    if (offsets == nullptr) {
      offsets = &placement.offsets.emplace_back(InTileOrder(
          buffer.layout, patterns.MapOf(id), keeping == Keeping::kShared));
    }
    placement.of_buffer[id].offsets = offsets->data();
    placed.push_back(id);
    requests.push_back({lives[id], offsets->back()});
  }
  const std::vector<int64_t> starts = FirstFit(requests, kCacheLine);
  for (size_t i = 0; i < placed.size(); ++i) {
    placement.of_buffer[placed[i]].start = starts[i];
    placement.bytes = std::max(placement.bytes, starts[i] + requests[i].bytes);
  }
  return placement;
}

}  // namespace tilewright
