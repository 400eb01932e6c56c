#include "simulator/chip/delivery.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "backend/program/copies.h"
#include "simulator/chip/memory.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

// Past this, fetching a block again is as quick as finding it in memory.
constexpr int64_t kMaxStagedBytes = 8 << 20;

void AssignSlots(const Buffer& buffer, const TileMap& map, Delivery& delivery) {
  delivery.slot_bytes = RoundUp(
      PackedBytes(buffer.type.dtype, Product(buffer.layout.LargestBlock())),
      kCacheLine);
  const int64_t most =
      std::max<int64_t>(1, kMaxStagedBytes / delivery.slot_bytes);
  delivery.slot_of_block.resize(buffer.layout.block_count());
  std::vector<size_t> heard(delivery.slot_of_block.size());
  std::vector<int32_t> spare;
  int32_t used = 0;
  map.ForEach([&](int64_t, TileMap::Slot held) {
    int32_t& slot = delivery.slot_of_block[held.block];
    if (heard[held.block]++ == 0) {
      if (spare.empty()) spare.push_back(static_cast<int32_t>(used++ % most));
      slot = spare.back();
      spare.pop_back();
    }
    if (heard[held.block] == buffer.layout.replicas.size())
      spare.push_back(slot);
  });
  delivery.slots = std::min<int64_t>(used, most);
}

}  // namespace

Delivery PlanDelivery(const Program& program, const Exchange& exchange,
                      const TileMap& map) {
  const Buffer& buffer = program.buffers[exchange.to];
  Delivery delivery{.bits = PackedBits(buffer.type.dtype),
                    .replicas = std::ssize(buffer.layout.replicas),
                    .starts = {0}};
  absl::flat_hash_map<BufferId, int32_t> positions;
  for (const BufferId id : program.BuffersOf(exchange.from))
    positions.try_emplace(id, positions.size());
  absl::flat_hash_map<Nest, int32_t> nests;
  BufferId last;
  Delivery::Piece piece{.buffer = Delivery::kFill, .nest = -1};
  auto add = [&](const Copy& copy) {
    if (piece.nest < 0 || delivery.nests[piece.nest] != copy.nest) {
      const auto [entry, is_new] = nests.try_emplace(copy.nest, nests.size());
      if (is_new) delivery.nests.push_back(copy.nest);
      piece.nest = entry->second;
    }
    if (std::exchange(last, copy.buffer) != copy.buffer)
      piece.buffer = last.valid() ? positions.at(last) : Delivery::kFill;
    piece.from = last.valid() ? copy.from * delivery.bits
                              : static_cast<int64_t>(copy.fill->bits);
    piece.to = copy.to * delivery.bits;
    piece.block = static_cast<int32_t>(copy.block);
    delivery.pieces.push_back(piece);
  };
  CopyFinder finder(program);
  buffer.layout.ForEachBlock([&](const Block& block) {
    finder.ForEachCopy(exchange.from, buffer.layout, block.box, add);
    delivery.starts.push_back(std::ssize(delivery.pieces));
  });
  delivery.pieces.shrink_to_fit();
  for (const Nest& nest : delivery.nests) {
    delivery.copiers.push_back(CopierFor(nest, delivery.bits / 8));
    const int64_t run = nest.back().from == 1 ? nest.back().count : 1;
    delivery.run_bytes.push_back(PackedBytes(buffer.type.dtype, run));
  }
  AssignSlots(buffer, map, delivery);
  return delivery;
}

}  // namespace tilewright
