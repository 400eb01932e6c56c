#include "lowering/memory/addresses.h"

#include <vector>

#include "lowering/memory/allocator.h"
#include "support/arithmetic.h"

namespace tilewright {

void AssignAddresses(Program& program, ThreadPool& pool) {
  struct Held {
    size_t request;
    int64_t bytes;
    int64_t* address;
  };
  std::vector<std::vector<Held>> tiles(program.tiles);
  std::vector<int64_t> resident_bytes(program.tiles);
  std::vector<Allocator::Request> requests;
  const IdVector<BufferId, Lifetime> lives = FindLifetimes(program);
  for (int64_t i = 0; i < program.buffers.size(); ++i) {
    Buffer& buffer = program.buffers[BufferId(i)];
    if (!buffer.on_tiles()) continue;
    buffer.addresses.resize(buffer.layout.instance_count());
    buffer.layout.ForEachInstance(
        program.tiles, [&](const Block& block, int64_t instance, int64_t tile) {
          if (buffer.is_resident()) {
            buffer.addresses[instance] = resident_bytes[tile];
            resident_bytes[tile] += RoundUp(buffer.BytesOf(block), kAlignment);
          } else {
            tiles[tile].push_back({requests.size(), buffer.BytesOf(block),
                                   &buffer.addresses[instance]});
          }
        });
    if (buffer.is_resident()) continue;
    requests.push_back(
        {lives[BufferId(i)],
         Product(buffer.layout.LargestBlock()) * BytesOf(buffer.type.dtype)});
  }

  const Allocator allocator(requests);
  pool.For(program.tiles, [&](int64_t tile) {
    if (tiles[tile].empty()) return;
    std::vector<int64_t> bytes(requests.size());
    for (const Held& held : tiles[tile]) bytes[held.request] = held.bytes;
    const std::vector<int64_t> addresses = allocator.Place(bytes);
    for (const Held& held : tiles[tile])
      *held.address = resident_bytes[tile] + addresses[held.request];
  });
}

}  // namespace tilewright
