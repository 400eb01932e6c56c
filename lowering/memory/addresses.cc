#include "lowering/memory/addresses.h"

#include <algorithm>
#include <vector>

#include "backend/program/patterns.h"
#include "lowering/memory/allocator.h"
#include "support/arithmetic.h"

namespace tilewright {

void AssignAddresses(Program& program, ThreadPool& pool) {
  const Patterns patterns = FindPatterns(program, pool);
  const IdVector<BufferId, Lifetime> lives = FindLifetimes(program);
  std::vector<int64_t> resident_bytes(program.tiles);
  std::vector<BufferId> passing;
  std::vector<Allocator::Request> requests;
  for (int64_t i = 0; i < program.buffers.size(); ++i) {
    const BufferId id(i);
    Buffer& buffer = program.buffers[id];
    if (!buffer.on_tiles()) continue;
    if (!buffer.is_resident()) {
      passing.push_back(id);
      requests.push_back(
          {lives[id], PackedBytes(buffer.type.dtype,
                                  Product(buffer.layout.LargestBlock()))});
      continue;
    }
    buffer.addresses.resize(buffer.layout.instance_count());
    const TileMap& map = patterns.MapOf(id);
    map.ForEach([&](int64_t tile, TileMap::Slot slot) {
      buffer.addresses[slot.instance] = resident_bytes[tile];
      resident_bytes[tile] += RoundUp(map.BytesOf(slot), kAlignment);
    });
    buffer.ShrinkAddresses();
  }
  const Allocator allocator(requests);
  // On a very large chip, an address for each block would fill the host's
  // memory. So each buffer gets one, with room for its largest block.
  constexpr int64_t kMostTilesToPlaceApart = 1 << 16;
  if (program.tiles > kMostTilesToPlaceApart) {
    std::vector<Allocator::ByTile> ends(passing.size());
    for (size_t i = 0; i < passing.size(); ++i) ends[i][0] = requests[i].bytes;
    allocator.Place(absl::MakeSpan(ends));
    const int64_t floor = std::ranges::max(resident_bytes);
    for (size_t i = 0; i < passing.size(); ++i)
      program.buffers[passing[i]].addresses = {floor + ends[i][0] -
                                               requests[i].bytes};
    return;
  }
  pool.For(std::ssize(passing), [&](int64_t i) {
    Buffer& buffer = program.buffers[passing[i]];
    buffer.addresses.resize(buffer.layout.instance_count());
  });

  constexpr int64_t kGroup = Allocator::ByTile().size();
  pool.For(CeilDiv(program.tiles, kGroup), [&](int64_t group) {
    // Calls visit(request, lane, map, slot) for each block on these tiles.
    auto each_block = [&, first = group * kGroup](auto visit) {
      for (size_t i = 0; i < passing.size(); ++i) {
        const TileMap& map = patterns.MapOf(passing[i]);
        const int64_t end = std::min(first + kGroup, map.end());
        for (int64_t tile = std::max(first, map.begin()); tile < end; ++tile) {
          if (const TileMap::Slot slot = map[tile]; slot.is_held())
            visit(i, tile - first, map, slot);
        }
      }
    };
    std::vector<Allocator::ByTile> ends(passing.size());
    each_block([&](size_t i, int64_t lane, const TileMap& map,
                   TileMap::Slot slot) { ends[i][lane] = map.BytesOf(slot); });
    allocator.Place(absl::MakeSpan(ends));
    each_block(
        [&](size_t i, int64_t lane, const TileMap& map, TileMap::Slot slot) {
          program.buffers[passing[i]].addresses[slot.instance] =
              resident_bytes[group * kGroup + lane] + ends[i][lane] -
              map.BytesOf(slot);
        });
  });
  for (const BufferId id : passing) program.buffers[id].ShrinkAddresses();
}

}  // namespace tilewright
