#include "lowering/memory/addresses.h"

#include <algorithm>
#include <tuple>

#include "lowering/memory/allocator.h"
#include "support/arithmetic.h"

namespace tilewright {

void AssignAddresses(Program& program, ThreadPool& pool) {
  std::vector<int64_t> constant_bytes(program.tiles);
  std::vector<std::pair<int64_t, BufferId>> by_size;
  for (int64_t i = 0; i < program.buffers.size(); ++i) {
    Buffer& buffer = program.buffers[BufferId(i)];
    if (!buffer.on_tiles()) continue;
    buffer.addresses.resize(buffer.layout.instance_count());
    if (!buffer.is_resident()) {
      by_size.emplace_back(
          -Product(buffer.layout.LargestBlock()) * BytesOf(buffer.type.dtype),
          i);
      continue;
    }
    buffer.layout.ForEachInstance(
        program.tiles, [&](const Block& block, int64_t instance, int64_t tile) {
          buffer.addresses[instance] = constant_bytes[tile];
          constant_bytes[tile] += RoundUp(buffer.BytesOf(block), kAlignment);
        });
  }
  std::ranges::sort(by_size);

  struct Tile {
    std::vector<Allocator::Request> requests;
    std::vector<int64_t*> addresses;
  };
  std::vector<Tile> tiles(program.tiles);
  const IdVector<BufferId, Lifetime> lives = FindLifetimes(program);
  std::vector<Lifetime> lifetimes;
  for (const auto& [size, id] : by_size) {
    Buffer& buffer = program.buffers[id];
    buffer.layout.ForEachInstance(
        program.tiles, [&](const Block& block, int64_t instance, int64_t tile) {
          tiles[tile].requests.push_back(
              {std::ssize(lifetimes), buffer.BytesOf(block)});
          tiles[tile].addresses.push_back(&buffer.addresses[instance]);
        });
    lifetimes.push_back(lives[id]);
  }

  const Allocator allocator(lifetimes);
  pool.For(program.tiles, [&](int64_t tile) {
    if (tiles[tile].requests.empty()) return;
    const std::vector<int64_t> placed = allocator.Place(tiles[tile].requests);
    for (size_t i = 0; i < placed.size(); ++i) {
      *tiles[tile].addresses[i] = constant_bytes[tile] + placed[i];
    }
  });
}

}  // namespace tilewright
